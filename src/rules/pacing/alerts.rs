//! What the team's alerts show of the values on trial.
//!
//! An alert stops the spread as a first crash does, and a proof waits for an answer that would show one.

use jiff::{SignedDuration, Timestamp};

use super::{scene::Scene, verdict::Sample};
use crate::{
    model::{
        change::{
            alert::Alert,
            first_pod::FirstPod,
            status::{Alerted, Last, Outcome, to_the_millisecond},
        },
        digest::Tag,
        workload::vitals::Vitals,
    },
    rules::{gates::LOOP_STREAK, pods::Report},
};

/// A request may take this long, with the check that hears of its answer.
const ANSWER_GRACE: SignedDuration = SignedDuration::from_secs(20);

/// It keeps the status small.
const MAX_EXCUSED: usize = 32;

/// An alert that names no pod, and that began well after a first pod which alerts had failed was taken away.
pub fn recurring(first: &FirstPod, scene: &Scene, report: &Report) -> Option<Tag> {
    let is_gone = first.trial.alerted.is_some() && !report.pods().any(Vitals::is_first_pod);
    let signal = report.signal.as_deref().filter(|_| is_gone)?;
    let calm = first.ended? + signal.lag + scene.soak * 2;
    let is_new = |alert: &&Alert| alert.pod.is_none() && alert.since > calm;
    signal.alerts.iter().find(is_new).map(|alert| alert.id)
}

impl Sample<'_> {
    fn grace(&self) -> SignedDuration {
        ANSWER_GRACE.min(self.scene.soak)
    }

    /// The trial with what the last answer shows. Also returns whether an alert stands against it now.
    pub(super) fn weigh_alerts(&self, mut last: Last) -> (Last, bool) {
        let Some(signal) = self.signal.filter(|_| !self.tried.is_empty()) else {
            return (last, false);
        };
        let is_on = |pods: &[&Vitals], alert: &Alert| {
            pods.iter().any(|pod| alert.pod.as_ref() == Some(&pod.name))
        };
        // Without pins, a pod that has restarted holds the values too.
        let lacks_values = |pod: &&Vitals| (pod.is_stale || !pod.has_stamp) && !pod.is_unclear;
        let controls: Vec<_> = self.others.iter().copied().filter(lacks_values).collect();
        // A pod may have started on the values by itself, before their trial.
        let pods = self.tried.iter().chain(&self.others);
        let early = pods.filter(|pod| pod.is_first_pod() || (pod.is_unclear && last.retries == 0));
        let began = early.filter_map(|pod| pod.started).fold(last.at, Ord::min).as_second();
        // The alert that failed an earlier try would hide the same harm in this one. By the second
        // retry it has lasted twenty minutes with no pod on the values, and is not theirs.
        let earlier = last.alerted.filter(|it| it.since <= last.at && last.retries < 2);
        let is_earlier =
            |alert: &Alert| alert.pod.is_none() && Some(alert.since) == earlier.map(|it| it.since);
        let is_old = |alert: &Alert| alert.since.as_second() <= began;
        let is_excused = |alert: &&Alert| match alert.pod {
            Some(_) => is_on(&controls, alert),
            None => is_old(alert) && !is_earlier(alert),
        };
        for alert in signal.alerts.iter().filter(is_excused) {
            if !last.excused.contains(&alert.id) && last.excused.len() < MAX_EXCUSED {
                last.excused.push(alert.id);
            }
        }
        // An alert that names no pod may be about one that an earlier trial left on its values.
        let has_suspect = controls.iter().any(|pod| last.is_of_earlier_trial(pod.created));
        let counts = |alert: &&Alert| {
            let is_own = is_on(&self.tried, alert) || (alert.pod.is_none() && !has_suspect);
            is_own && !is_old(alert) && !last.excused.contains(&alert.id)
        };
        let counted = signal.alerts.iter().filter(counts);
        let Some(alert) = counted.max_by_key(|alert| alert.is_firing) else {
            if signal.alerts.iter().any(is_earlier) {
                return (last, true);
            }
            // One answer after a silence could fall between two alerts, so the soak starts again.
            if last.no_signal && !last.soaked && signal.at + self.grace() > self.at {
                let since = last.alerted.map_or(last.at, |it| it.since);
                last.alerted = Some(Alerted { since, ended: None });
            }
            if let Some(alerted) = &mut last.alerted {
                alerted.ended.get_or_insert(to_the_millisecond(signal.at));
            }
            return (last, false);
        };
        // One that comes and goes counts from its first time.
        let since =
            last.alerted.map(|it| it.since).filter(|at| *at > last.at).unwrap_or(alert.since);
        last.alerted = Some(Alerted { since, ended: None });
        // The other pods' alerts for the same trouble may come one evaluation later.
        let is_alone = signal.covers(since) || alert.pod.is_none() || controls.is_empty();
        let is_due = alert.is_firing || signal.at >= since + self.scene.soak * 2;
        last = match is_due && is_alone {
            _ if last.has_failed() => last,
            true => last.with_trouble(Outcome::Failed, alert.describe()),
            false => last.with_trouble(Outcome::Crashing, alert.describe()),
        };
        (last, true)
    }

    /// When a pod that has soaked at `soaked` proves the values, and whether it has.
    pub(super) fn await_signal(&self, last: &mut Last, soaked: Timestamp) -> (Timestamp, bool) {
        let is_repair = !last.proves && last.retries == 0 && last.alerted.is_none();
        let is_proven = last.soaked && last.alerted.is_none();
        if !self.scene.has_alerts || is_repair || is_proven || soaked == Timestamp::MAX {
            return (soaked, soaked <= self.at);
        }
        let due = soaked + self.signal.map_or(SignedDuration::ZERO, |signal| signal.lag);
        let is_heard = self.signal.is_some_and(|signal| signal.covers(soaked));
        let is_silent = self.at >= due + self.grace();
        // A key that changes more often than the timeout would never get past a long silence.
        let is_late =
            self.at >= soaked + self.scene.timeout || (is_silent && last.streak >= LOOP_STREAK);
        if !self.is_over {
            last.no_signal = !is_heard && (is_late || is_silent);
        }
        // Silence does not clear values that an alert stood against when Prometheus last spoke.
        (due, is_heard || (is_late && last.alerted.is_none_or(|it| it.ended.is_some())))
    }
}
