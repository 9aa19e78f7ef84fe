//! What a workload's pods show of the values on trial.
//!
//! A pod is evidence only if it ran with those values. One that soaks proves them. One that keeps
//! failing counts against them, unless the pods without them fail too.

use jiff::{SignedDuration, Timestamp};

use super::scene::Scene;
use crate::{
    model::{
        change::{
            alert::Signal,
            status::{Crash, Last, Outcome, to_the_millisecond},
        },
        workload::{
            pod::MAX_SKEW,
            vitals::{Condition, Role, Vitals},
        },
    },
    rules::pods::{Report, soaked_at},
};

/// Doubling stops here.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_hours(1);

/// For how long the pods of a dead node are still reported ready.
const NODE_GRACE: SignedDuration = SignedDuration::from_secs(50);

/// The pods of one check, split by whether they were given the values on trial.
pub struct Sample<'a> {
    pub(super) scene: &'a Scene<'a>,
    pub(super) signal: Option<&'a Signal>,
    /// No alert can count, since it may be about later values, or about no trial.
    pub(super) is_over: bool,
    /// No soak counts from before this.
    watched: Timestamp,
    pub at: Timestamp,
    pub tried: Vec<&'a Vitals>,
    pub others: Vec<&'a Vitals>,
}

/// What the pods without the values say of a failure.
#[derive(PartialEq)]
enum Control {
    /// One was healthy meanwhile, or there is none.
    Healthy,
    /// All are down, but they have restarted and so read the values too, or hold unproven ones.
    Unclear,
    Failing,
}

impl<'a> Sample<'a> {
    pub fn of(last: &Last, scene: &'a Scene<'a>, report: &'a Report) -> Self {
        // Under a stamp that is not new, only a start shows that a pod has read the values.
        // Once the images that failed are gone, any pod with the stamp can show that they were at fault.
        let is_anothers = last.images.is_some_and(|images| images != scene.workload.images);
        let is_stamp_new = last.stamp == *scene.stamp && (!last.returns || is_anothers);
        let began = last.at.as_second() - MAX_SKEW;
        // A pod that lacks its copy says nothing of the values. Nor does one that tries later values.
        let says_nothing = |pod: &&Vitals| pod.lacks_copy() || pod.is_first_pod();
        let (tried, others) = report.pods().filter(|pod| !says_nothing(pod)).partition(|pod| {
            let started = pod.started.unwrap_or(pod.created);
            let is_unproven = last.is_of_earlier_trial(pod.created);
            let is_left_by_undo =
                last.stamp != *scene.stamp && pod.created.as_second() >= last.at.as_second();
            match pod.has_stamp {
                true => is_stamp_new || is_unproven || started.as_second() >= began,
                false => is_left_by_undo,
            }
        });
        let has_later = |pod: &Vitals| {
            let times = pod.started.zip(scene.overtaken).filter(|_| !pod.is_pinned);
            pod.is_first_pod() || times.is_some_and(|(started, from)| started.as_second() >= from)
        };
        let is_over =
            (last.ended.is_some() && last.alerted.is_none()) || report.pods().any(has_later);
        Self {
            scene,
            signal: report.signal.as_deref().filter(|_| !is_over),
            is_over,
            watched: Timestamp::MIN,
            at: report.at,
            tried,
            others,
        }
    }

    pub fn of_first_pod(scene: &'a Scene<'a>, report: &'a Report) -> Self {
        let (tried, others) =
            report.pods().filter(|pod| !pod.lacks_copy()).partition(|pod| pod.is_first_pod());
        Self {
            scene,
            signal: report.signal.as_deref(),
            is_over: false,
            // An alert may have come and gone before this leader first saw the workload.
            watched: if scene.has_alerts { scene.progressed } else { Timestamp::MIN },
            at: report.at,
            tried,
            others,
        }
    }

    /// The trial after this check, and when another check could change it though no pod moves.
    pub fn weigh(&self, last: Last) -> (Last, Timestamp) {
        let scene = self.scene;
        if scene.lacks_source {
            return (last, Timestamp::MAX);
        }
        let (mut last, is_alerting) = self.weigh_alerts(last);
        let calm = last.alerted.and_then(|alerted| alerted.ended).unwrap_or(last.at);
        let calm = calm.max(last.at).max(self.watched);
        let crashed = self.crashed(&last);
        let known = last.crash.map_or(0, |crash| crash.lasted.into());
        let lasted = crashed.iter().map(|pod| pod.lasted().as_secs()).fold(known, i64::max);
        let lasted = SignedDuration::from_secs(lasted).min(scene.timeout / 2);

        let since =
            |pod: &Vitals| if pod.is_ahead { scene.pods_moved } else { pod.since }.max(calm);
        let can_prove = scene.can_prove() && !is_alerting;
        let ready = self.tried.iter().filter(|pod| pod.is_ready() && can_prove);
        let first_to_last = |time: SignedDuration| {
            // Where a pod has crashed sooner, one on a dead node would only seem to outlast it.
            let is_in_doubt = lasted.is_positive() && lasted < time;
            let doubt = (lasted + NODE_GRACE.min(scene.soak * 2)) * i32::from(is_in_doubt);
            let ends = ready.clone().map(|pod| soaked_at(since(pod), time.max(doubt)));
            ends.min().unwrap_or(Timestamp::MAX)
        };
        let proof = first_to_last(scene.soak_for(&last).max(lasted * 2));
        // A pod that has lasted a soak, and longer than its own last run, will prove the values, or
        // turn out to be on a dead node.
        let has_lasted =
            ready.clone().any(|pod| since(pod) + scene.soak.max(pod.lasted()) <= self.at);
        // One soak ends the way back, even where it takes longer to end a failure.
        if self.await_signal(&mut last, first_to_last(scene.soak)).1 || self.has_other_soaked(&last)
        {
            last.before = None;
        }
        let (proof, is_proven) = self.await_signal(&mut last, proof);
        if is_proven {
            return (last.proven(scene.workload.images), Timestamp::MAX);
        }

        if let Some(pod) = crashed.iter().max_by_key(|pod| (pod.is_down(), pod.crashes)) {
            let first = Crash { at: to_the_millisecond(self.at), ..Crash::default() };
            last.crash.get_or_insert(first).lasted =
                lasted.as_secs().try_into().unwrap_or(u16::MAX);
            if !last.is_failing() {
                last = last.with_trouble(Outcome::Crashing, pod.describe());
            }
        }
        if let Some(crash) = last.crash.as_mut().filter(|_| last.before.is_some()) {
            let has_lost_node = self.tried.iter().any(|it| it.condition == Condition::CannotStart);
            crash.outlasted = has_lasted || (crash.outlasted && !has_lost_node);
        }
        if last.has_failed() || has_lasted {
            return (last, proof);
        }
        let (last, verdict) = self.judge(last, &crashed);
        (last, proof.min(verdict))
    }

    /// Whether a pod from before the trial has soaked on the values: a first pod, one that a revert has
    /// returned to, or one from before pins that has restarted into them.
    fn has_other_soaked(&self, last: &Last) -> bool {
        let has_soaked = |pod: &&Vitals| {
            // Its pins are those on trial, whatever has been written since.
            let is_returned_to = last.returns && pod.has_stamp && pod.is_pinned;
            let is_current =
                pod.old_pins.is_none() && !pod.is_stale && self.scene.overtaken.is_none();
            (is_returned_to || is_current)
                && pod.is_ready()
                && pod.since.max(last.at) + self.scene.soak <= self.at
        };
        // A pod that serves errors stays ready.
        last.alerted.is_none() && self.others.iter().any(has_soaked)
    }

    /// The pods that have crashed on the values. One crash after four soaks is an accident.
    fn crashed(&self, last: &Last) -> Vec<&'a Vitals> {
        let is_own = |pod: &Vitals| {
            let ran_since = pod.last_run.is_some_and(|(began, _)| began > last.at);
            ran_since || pod.created > last.at || (!last.returns && last.stamp == *self.scene.stamp)
        };
        let accidents =
            |pod: &Vitals| u64::from(last.soaked && pod.lasted() >= self.scene.soak * 4);
        let has_crashed = |pod: &&&Vitals| pod.crashes > accidents(pod) && is_own(pod);
        self.tried.iter().filter(has_crashed).copied().collect()
    }

    /// Fails the trial if some pod's time is up, and otherwise says when the first will be.
    fn judge(&self, mut last: Last, crashed: &[&'a Vitals]) -> (Last, Timestamp) {
        let mut deadlines = Vec::new();
        if let Some(crash) = last.crash {
            for pod in crashed.iter().filter(|pod| pod.is_in_crash_loop()) {
                let deadline = self.crash_deadline(&last, crash, pod);
                let is_loop = crash.is_loop || deadline < crash.at + self.scene.timeout;
                last.crash = Some(Crash { is_loop, ..crash });
                deadlines.push((deadline, Outcome::Failed, *pod));
            }
            // Scaling or an undo has taken the pods away. Neither makes a crash loop good.
            // A pod that was lost, and has yet to be replaced, leaves the matter to its successor.
            let health = self.scene.workload.health;
            let is_awaited = !health.is_complete && last.stamp == *self.scene.stamp && last.soaked;
            if self.tried.is_empty() && last.is_failing() && (crash.is_loop || !is_awaited) {
                last.outcome = Some(if crash.is_loop { Outcome::Failed } else { Outcome::Running });
                last.crash.take_if(|crash| !crash.is_loop);
            }
        }
        if self.tried.is_empty() && last.crash.is_none() && last.outcome == Some(Outcome::Crashing)
        {
            last.outcome = Some(Outcome::Running);
        }
        for pod in self.tried.iter().filter(|_| !last.soaked) {
            deadlines.extend(self.start_deadline(&last, pod).map(|(at, end)| (at, end, *pod)));
        }
        match deadlines.into_iter().min_by_key(|(deadline, ..)| *deadline) {
            Some((deadline, outcome, pod)) if deadline <= self.at => {
                (last.with_trouble(outcome, pod.describe()), Timestamp::MAX)
            }
            first => (last, first.map_or(Timestamp::MAX, |(deadline, ..)| deadline)),
        }
    }

    /// When a pod in a crash loop fails the trial.
    fn crash_deadline(&self, last: &Last, crash: Crash, pod: &Vitals) -> Timestamp {
        let (scene, health) = (self.scene, self.scene.workload.health);
        // The workload's counts leave out a pod that is aside.
        let has_spare = self.others.iter().any(|pod| pod.role == Role::Aside && pod.is_ready());
        let is_short = health.counts.ready + u32::from(has_spare) < health.least_ready;
        // A hasty verdict that did not hold up is not repeated.
        let is_urgent = is_short && !last.soaked && last.retries == 0;
        match self.control(last, pod.started.unwrap_or(pod.since)) {
            Control::Failing => Timestamp::MAX,
            Control::Unclear => crash.at + scene.timeout,
            Control::Healthy if last.sick.contains(&pod.place) => crash.at + scene.timeout,
            Control::Healthy if is_urgent => crash.at,
            Control::Healthy => crash.at + scene.soak * 2,
        }
    }

    /// When a pod that does not come up fails the trial, and as what.
    fn start_deadline(&self, last: &Last, pod: &Vitals) -> Option<(Timestamp, Outcome)> {
        let (scene, since) = (self.scene, pod.since.max(last.at));
        match pod.condition {
            // A kubelet takes a while to try again with a source that has just been written.
            Condition::StartError => {
                Some((since.max(scene.sources_moved) + scene.soak, Outcome::Failed))
            }
            // The older pods of a repair are down for the value that it replaces.
            Condition::Unready
                if !last.repairs.is_empty()
                    || self.control(last, self.at - scene.soak) != Control::Failing =>
            {
                let given_up =
                    scene.workload.health.failed_at.filter(|at| *at >= since + scene.soak);
                Some((
                    given_up.unwrap_or(Timestamp::MAX).min(since + scene.timeout),
                    Outcome::TimedOut,
                ))
            }
            _ => None,
        }
    }

    /// Compares a failure at `time` with the pods that lack the values. Those that were sick before
    /// the trial, or cannot start, say nothing.
    fn control(&self, last: &Last, time: Timestamp) -> Control {
        let has_run = |pod: &&&Vitals| pod.is_ready() || pod.is_down();
        let others =
            self.others.iter().filter(has_run).filter(|pod| !last.sick.contains(&pod.place));
        // Times are whole seconds, so a tie goes against a pod that has had trouble of its own.
        let was_healthy = |pod: &&Vitals| {
            pod.is_ready()
                && (pod.since < time || (pod.crashes == 0 && pod.since <= time.max(last.at)))
        };
        let has_old_config = |pod: &&Vitals| {
            (pod.is_pinned || pod.started < Some(last.at)) && !last.is_of_earlier_trial(pod.created)
        };
        if others.clone().next().is_none() || others.clone().any(was_healthy) {
            Control::Healthy
        } else if others.clone().any(has_old_config) {
            Control::Failing
        } else {
            Control::Unclear
        }
    }
}

/// Checks the verdict on a trial that restamp rolled back. If a pod on the old config fails
/// too, the values are not to blame, and this is when to try them again.
pub fn retry_time(last: &Last, scene: &Scene, report: &Report) -> Option<Timestamp> {
    // A pod that was sick before can overturn only a verdict that no other pod bore out.
    let is_weak = last.crash.is_some_and(|crash| !crash.is_loop);
    let starts_cleanly = report.pods().any(|pod| pod.is_ready() && pod.crashes == 0);
    let fails = |pod: &Vitals| match last.outcome {
        _ if pod.is_in_crash_loop() => is_weak || !last.sick.contains(&pod.place),
        _ if pod.created.as_second() < last.at.as_second() => false,
        _ if pod.condition == Condition::Unready && report.at >= pod.since + scene.timeout / 2 => {
            true
        }
        Some(Outcome::TimedOut) => false,
        // The first verdict on a crash may have been hasty, so any crash at the start overturns it.
        // A later one stands only for a program that may crash whenever it starts.
        _ => (last.retries == 0 || starts_cleanly) && pod.crashes > 0 && pod.lasted() < scene.soak,
    };
    let delay =
        scene.soak.max(SignedDuration::from_secs(1)).saturating_mul(2 << last.retries.min(16));
    report
        .pods()
        .any(|pod| pod.has_stamp && pod.is_pinned && fails(pod))
        .then(|| to_the_millisecond(report.at + delay.min(LONGEST_RETRY)))
}
