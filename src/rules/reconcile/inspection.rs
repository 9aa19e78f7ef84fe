//! Decides when a workload's pods have to be checked, and what a check has shown.

use std::hash::{DefaultHasher, Hash as _, Hasher};

use jiff::{SignedDuration, Timestamp};

use super::Facts;
use crate::{
    model::{
        Name,
        change::{
            config::{Config, Reading},
            ledger::{Change, Ledger},
            status::{Last, Mixed, Outcome, Status},
        },
        digest::Digest,
    },
    rules::{
        holdings::Holdings,
        pods::{PodCheck, Report},
    },
};

/// How long after a write a kubelet may take to report a container that started before it.
const REPORT_DELAY: SignedDuration = SignedDuration::from_secs(3);

/// What is known of the pods of a workload.
#[derive(Debug, Default)]
pub enum Inspection {
    /// There is no doubt about them, or none that a check would settle now.
    #[default]
    NotNeeded,
    /// A source has only just been written, so a check could miss a container's start.
    TooEarly(Timestamp),
    Awaited,
    /// They could not be listed or found yet, or some are still starting.
    Inconclusive,
    Found(Holdings),
}

impl Inspection {
    /// `report` is the last check of its pods, if it still holds.
    pub fn of(
        facts: &Facts,
        ledger: &Ledger,
        changes: &[Change],
        report: Option<&Report>,
        status: &Status,
    ) -> Self {
        let (health, timelines) = (facts.workload.health, &ledger.past().timelines);
        let is_over = is_over(facts, status);
        if timelines.is_empty() {
            return Self::NotNeeded;
        }
        if changes.is_empty() {
            // The check at the end of the soak serves for both.
            if status.outcome() == Some(Outcome::Running) && report.is_none() {
                return Self::NotNeeded;
            }
            let delay = facts
                .tracking
                .settings
                .quiet_period
                .clamp(SignedDuration::from_secs(2), REPORT_DELAY);
            let ready = last_write(facts, ledger) + delay;
            if facts.now < ready {
                return Self::TooEarly(ready);
            }
            // While old pods serve, the workload's own status says all there is to say.
            if !health.is_observed || !(is_over || health.counts.ready == 0) {
                return Self::NotNeeded;
            }
        } else {
            let changed = ledger.timelines_of(changes);
            // Pods that an undo kept may hold just what the source has gone back to.
            let is_back =
                ledger.past().undone && changed.clone().any(|timeline| timeline.has_returned());
            let first = changed.map(|timeline| timeline.first_change()).min();
            let has_moved = first.is_some_and(|first| {
                facts.notes.pods_moved.as_second()
                    >= first.min(facts.notes.sources_moved.as_second())
            });
            let may_linger = is_over && timelines.keys().any(|source| !is_changed(changes, source));
            // A first pod's own checks may find that every pod holds the values.
            let is_checked = status.first_pod.is_some() && report.is_some();
            if !(has_moved || may_linger || is_back || is_checked) || health.desired == Some(0) {
                return Self::NotNeeded;
            }
        }
        let Some(report) = report else { return Self::Awaited };
        // A list can lag, and an operator can be slow to make its pods. Later, looking again finds no more.
        let is_custom = facts.workload.id.kind.is_custom;
        let patience = if is_custom { facts.policy.pacing.timeout } else { REPORT_DELAY };
        let moved = facts.notes.pods_moved.max(facts.notes.sources_moved);
        match &report.holdings {
            Some(holdings) if !holdings.is_provisional => Self::Found(holdings.clone()),
            None if report.pods.is_some() && report.at >= moved + patience => Self::NotNeeded,
            _ => Self::Inconclusive,
        }
    }

    pub fn holdings(&self) -> Option<&Holdings> {
        match self {
            Self::Found(holdings) => Some(holdings),
            _ => None,
        }
    }

    /// Whether every running pod holds the present config, or is about to be replaced by a rollout
    /// that `is_moving`, so that the ledger can say so.
    pub fn confirms(
        &self,
        config: &Config,
        ledger: &Ledger,
        changes: &[Change],
        is_moving: bool,
    ) -> bool {
        let Some(holdings) = self.holdings() else { return false };
        if changes.is_empty() {
            return holdings.stale == 0;
        }
        // Whatever its pods hold, a pinned template would give the next one the old config.
        let is_settled = |change: &Change| {
            ledger.past().timelines.contains_key(&change.source)
                && !config.pinning.held.contains_key(&change.source)
        };
        holdings.are_all_new(is_moving) && changes.iter().all(is_settled)
    }

    /// The count for the status, which stays as it was `before` until a check says otherwise.
    pub fn mixed(
        &self,
        ledger: &Ledger,
        changes: &[Change],
        before: Option<Mixed>,
    ) -> Option<Mixed> {
        let Some(&Holdings { stale, pods, .. }) = self.holdings() else {
            return if ledger.is_confirmed() { None } else { before };
        };
        // That all pods lack a change which waits is no news.
        (stale > 0 && (stale < pods || changes.is_empty())).then_some(Mixed { stale, pods })
    }

    /// Pods that hold other content of a source whose entry is up to date need it as much as a change.
    pub fn lingering(
        &self,
        facts: &Facts,
        config: &Config,
        ledger: &Ledger,
        changes: &[Change],
        status: &Status,
    ) -> Vec<Change> {
        let past = ledger.past();
        // A user's release replaces the pods that a first pod was tried beside.
        let is_of_template = status.first_pod.as_ref().is_some_and(|it| it.is_of(facts.workload));
        let sources: Vec<&Name> = match self.holdings() {
            // A check cannot tell what an undo left them lacking from what has changed since.
            _ if past.undone && !changes.is_empty() => past.timelines.keys().collect(),
            // They were found to lack it when that trial began.
            _ if changes.is_empty() && is_of_template && status.is_first_pod_of(config) => {
                past.timelines.keys().collect()
            }
            Some(holdings) if is_over(facts, status) => {
                holdings.sources.iter().filter(|source| !is_changed(changes, source)).collect()
            }
            _ => Vec::new(),
        };
        let is_read =
            |source: &&Name| matches!(config.readings.get(*source), Some(Reading::Data(_)));
        let change = |source: &Name| Change { source: source.clone(), ..Change::default() };
        sources.into_iter().filter(is_read).map(change).collect()
    }
}

/// Whether no rollout is going to replace more of its pods. New pods that never became ready may have
/// been given a value that came and went, and then only a new stamp helps.
fn is_over(facts: &Facts, status: &Status) -> bool {
    let has_timed_out = |last: &Last| {
        last.outcome == Some(Outcome::TimedOut) && last.stamp == facts.annotations.stamp
    };
    let health = facts.workload.health;
    health.is_replaced
        || (health.is_observed && health.failed_at.is_some())
        || status.last.as_ref().is_some_and(has_timed_out)
}

pub fn is_changed(changes: &[Change], source: &str) -> bool {
    changes.iter().any(|change| change.source == source)
}

/// When one of the sources that are in doubt was last written.
pub fn last_write(facts: &Facts, ledger: &Ledger) -> Timestamp {
    let second = ledger.past().timelines.values().map(|timeline| timeline.last_change()).max();
    let written = Timestamp::from_second(second.unwrap_or_default()).unwrap_or_default();
    // The API server's clock may be ahead of this one.
    written.min(facts.notes.sources_moved)
}

/// Whether some pod has values that are not proven, or that an alert counts against.
fn is_on_trial(status: &Status) -> bool {
    let first = status.first_pod.as_ref();
    let is_followed = |last: &Last| {
        !last.rolled_back && (last.is_open() || last.outcome == Some(Outcome::Running))
    };
    first.is_some_and(|first| first.is_under_way() || first.trial.has_failed())
        || status.last.as_ref().is_some_and(is_followed)
}

/// The check that would tell what the pods hold now.
pub fn pod_check(
    facts: &Facts,
    config: &Config,
    ledger: &Ledger,
    changes: &[Change],
    status: &Status,
) -> PodCheck {
    let mut past = ledger.past().clone();
    // What the template no longer reads matters again only if a rollback brings it back.
    past.timelines.retain(|source, timeline| {
        let is_read = config.readings.contains_key(source);
        if !is_read {
            timeline.clear_doubt(i64::MIN);
        }
        is_read || !facts.workload.health.is_replaced
    });
    let dropped =
        past.timelines.keys().filter(|it| !config.readings.contains_key(*it)).cloned().collect();
    let mut pins = config.pinning.pins.clone();
    pins.0.retain(|source, _| config.pinning.held.contains_key(&*source.to_string()));
    // A copy for more keys than are read has another name.
    let unchanged = pins.0.iter().filter(|(source, _)| !is_changed(changes, &source.to_string()));
    let present_copies: Vec<Name> =
        config.pinning.present.iter().chain(unchanged.map(|(_, copy)| copy)).cloned().collect();
    let lost_copies: Vec<Name> = config.pinning.lost.iter().map(|copy| copy.name.clone()).collect();
    let mut hasher = DefaultHasher::new();
    (
        &past.timelines,
        past.unverified.as_ref().filter(|sources| !sources.is_empty()),
        &present_copies,
        &lost_copies,
        &pins.0,
        facts.workload.template,
        facts.workload.health.counts,
        facts.notes.pods_moved,
        status.first_pod.as_ref().map(|first| first.began),
    )
        .hash(&mut hasher);
    PodCheck {
        basis: Some(Digest::of([hasher.finish().to_be_bytes()])),
        past,
        dropped,
        present_copies,
        lost_copies,
        pins,
        first_pod: status.first_pod.clone(),
        wants_signal: facts.policy.pacing.has_alerts && is_on_trial(status),
        ..PodCheck::default()
    }
}
