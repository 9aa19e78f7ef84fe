//! A pod that is down on a value which has been replaced, with no rollout to replace the pod.
//!
//! A revert can leave one to sit out the kubelet's back-off. And a container that restarted into a
//! value on which it hangs is never restarted again.

use super::{LONG_BACK_OFF, Stuck, first_unready};
use crate::{
    model::{
        change::status::WaitReason,
        workload::vitals::{Condition, Vitals},
    },
    rules::{pacing::Need, pods::Report, reconcile::situation::Situation},
};

/// Finds a pod that last started, and crashed, while a value that was reverted was in force.
pub fn in_back_off(situation: &Situation) -> Stuck {
    if !may_be_in_back_off(situation) {
        return Stuck::default();
    }
    let Some(report) = situation.report else { return Stuck::needing(Need::Now) };
    let has_read_it = |pod: &&Vitals| {
        let started = pod.started.map_or(i64::MIN, |time| time.as_second());
        let mut timelines = situation.ledger.past().timelines.values();
        (pod.is_in_crash_loop() && !pod.is_pinned)
            && timelines.any(|it| {
                it.has_returned() && (it.first_change()..it.last_change()).contains(&started)
            })
    };
    let found = match situation.facts.workload.is_ordered {
        true => first_unready(report).filter(has_read_it),
        false => report.pods().find(has_read_it),
    };
    found.map(Stuck::on).unwrap_or_default()
}

/// Whether a revert has left it short of pods, with no rollout to replace them.
fn may_be_in_back_off(situation: &Situation) -> bool {
    let health = situation.facts.workload.health;
    situation.ledger.past().timelines.values().any(|timeline| timeline.has_returned())
        && situation.changes.is_empty()
        && (health.is_observed && health.is_replaced && !health.is_complete)
        && health.stall.is_none()
        && situation.is_free_to_act()
}

/// Finds a pod that no restart will mend, once it has been down for long.
pub fn stranded(situation: &Situation) -> Stuck {
    let facts = situation.facts;
    if !may_be_stranded(situation) {
        return Stuck::default();
    }
    let found = situation.report.and_then(|report| stranded_pod(situation, report));
    let timeout = facts.policy.pacing.timeout;
    let moved = situation.report.is_none().then_some(facts.notes.pods_moved + timeout);
    let patience = |pod: &Vitals| match pod.condition {
        Condition::Crashed => timeout.min(LONG_BACK_OFF),
        _ => timeout,
    };
    match found.map(|pod| pod.since + patience(pod)).or(moved) {
        // A pod restarts, and no count of the workload's moves.
        Some(wake) if facts.now < wake && found.is_some_and(|pod| pod.reads_dropped) => {
            Stuck::needing(Need::Watch)
        }
        Some(wake) if facts.now < wake => Stuck::waking_at(wake),
        Some(due) if found.is_none() || facts.notes.checked() < due => Stuck::needing(Need::Now),
        _ => found.map(Stuck::on).unwrap_or_default(),
    }
}

/// Whether a pod may be down on a value that has been replaced since, with no rollout to replace it:
/// the workload waits for other readers, or its controller waits for that very pod.
fn may_be_stranded(situation: &Situation) -> bool {
    use WaitReason::{Canary, CannotMove, CannotStart, Halted, Wave};
    let health = situation.facts.workload.health;
    let is_left = match situation.waits_for() {
        Some(Canary | Halted | Wave) if health.has_new_ready_pod() => true,
        Some(CannotMove | CannotStart) | None => {
            !health.is_replaced && situation.changes.is_empty()
        }
        _ => false,
    };
    is_left
        && !(health.is_complete || situation.ledger.is_confirmed())
        && health.stall.is_none()
        && situation.is_free_to_act()
}

/// A pod that hangs on a value which came and went, or that is down on a source which its template
/// has dropped, so that no change to it starts a repair. Its successor reads the present config.
fn stranded_pod<'a>(situation: &Situation, report: &'a Report) -> Option<&'a Vitals> {
    let timelines = situation.ledger.past().timelines.values();
    let first_change = timelines.map(|timeline| timeline.first_change()).min()?;
    let hangs = |pod: &&Vitals| {
        pod.condition == Condition::Unready
            && pod.is_stale
            && !pod.is_pinned
            && pod.started.is_some_and(|started| started.as_second() >= first_change)
    };
    let blocker = first_unready(report).filter(|pod| pod.reads_dropped && pod.is_down());
    report.pods().find(hangs).or(blocker.filter(|_| situation.facts.workload.is_ordered))
}
