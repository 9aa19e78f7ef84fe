//! Finds a broken pod that only its deletion mends.
//!
//! An ordered controller waits for a pod to turn ready before it replaces it, which may be never.
//! A revert can leave a pod to sit out the kubelet's back-off. And a container
//! that restarted into a value on which it hangs is never restarted again.

use jiff::{SignedDuration, Timestamp};

use super::situation::Situation;
use crate::{
    model::{
        change::status::{Action, Last, WaitReason},
        workload::{
            kinds::{Health, Stall},
            pins::Repin,
            pod::PodId,
            vitals::{Condition, Vitals},
        },
    },
    rules::{pacing::Need, pods::Report},
};

/// The kubelet restarts a container after five minutes at the latest.
pub const LONG_BACK_OFF: SignedDuration = SignedDuration::from_mins(4);

/// What to do about the pods of one workload that are stuck, or may be.
pub struct Stuck {
    /// The pod to delete.
    pub pod: Option<PodId>,
    /// What has to be in the ledger before a pod is deleted.
    pub repin: Option<Repin>,
    pub need: Need,
    pub wake: Timestamp,
}

impl Default for Stuck {
    fn default() -> Self {
        Self { pod: None, repin: None, need: Need::None, wake: Timestamp::MAX }
    }
}

impl Stuck {
    pub fn on(pod: &Vitals) -> Self {
        Self { pod: Some(pod.id()), ..Self::default() }
    }

    pub fn or(self, other: Self) -> Self {
        let (need, wake) = (self.need.max(other.need), self.wake.min(other.wake));
        Self { need, wake, ..if self.pod.is_some() { self } else { other } }
    }
}

pub fn find(situation: &Situation) -> Stuck {
    if let Some(last) = held_up(situation) {
        let found = blocker(situation, last).map(Stuck::on).unwrap_or_default();
        return Stuck { need: Need::Watch, ..found }.or(find_stranded(situation));
    }
    if may_be_in_back_off(situation) {
        let Some(report) = situation.report else {
            return Stuck { need: Need::Now, ..Stuck::default() };
        };
        if let Some(pod) = in_back_off(situation, report) {
            return Stuck::on(pod);
        }
    }
    find_stranded(situation)
}

fn find_stranded(situation: &Situation) -> Stuck {
    let facts = situation.facts;
    if !may_be_stranded(situation) {
        return Stuck::default();
    }
    let found = situation.report.and_then(|report| stranded(situation, report));
    let timeout = facts.policy.pacing.timeout;
    let moved = situation.report.is_none().then_some(facts.notes.pods_moved + timeout);
    let patience = |pod: &Vitals| match pod.condition {
        Condition::Crashed => timeout.min(LONG_BACK_OFF),
        _ => timeout,
    };
    match found.map(|pod| pod.since + patience(pod)).or(moved) {
        // A pod restarts, and no count of the workload's moves.
        Some(wake) if facts.now < wake && found.is_some_and(|pod| pod.reads_dropped) => {
            Stuck { need: Need::Watch, ..Stuck::default() }
        }
        Some(wake) if facts.now < wake => Stuck { wake, ..Stuck::default() },
        Some(due) if found.is_none() || facts.notes.checked() < due => {
            Stuck { need: Need::Now, ..Stuck::default() }
        }
        _ => found.map(Stuck::on).unwrap_or_default(),
    }
}

/// Whether a revert has left it short of pods, with no rollout to replace them.
fn may_be_in_back_off(situation: &Situation) -> bool {
    let health = situation.facts.workload.health;
    situation.ledger.past().timelines.values().any(|timeline| timeline.has_returned())
        && situation.changes.is_empty()
        && (health.is_observed && health.is_replaced && !health.is_complete)
        && health.stall.is_none()
        && is_free_to_act(situation)
}

/// A pod that last started, and crashed, while the value that was reverted was in force.
fn in_back_off<'a>(situation: &Situation, report: &'a Report) -> Option<&'a Vitals> {
    let has_read_it = |pod: &&Vitals| {
        let started = pod.started.map_or(i64::MIN, |time| time.as_second());
        let mut timelines = situation.ledger.past().timelines.values();
        (pod.is_in_crash_loop() && !pod.is_pinned)
            && timelines.any(|it| {
                it.has_returned() && (it.first_change()..it.last_change()).contains(&started)
            })
    };
    match situation.facts.workload.is_ordered {
        true => first_unready(report).filter(has_read_it),
        false => report.pods().find(has_read_it),
    }
}

/// Whether a pod may be down on a value that has been replaced since, with no rollout to replace it:
/// the workload waits for other readers, or its ordered controller waits for that very pod.
fn may_be_stranded(situation: &Situation) -> bool {
    use WaitReason::{Canary, CannotMove, CannotStart, Halted, Wave};
    let (workload, health) = (situation.facts.workload, situation.facts.workload.health);
    let is_left = match situation.waits_for() {
        Some(Canary | Halted | Wave) if health.has_new_ready_pod() => true,
        Some(CannotMove | CannotStart) | None => {
            workload.is_ordered && !health.is_replaced && situation.changes.is_empty()
        }
        _ => false,
    };
    is_left
        && !(health.is_complete || situation.ledger.is_confirmed())
        && health.stall.is_none()
        && is_free_to_act(situation)
}

fn is_free_to_act(situation: &Situation) -> bool {
    situation.config.missing.is_empty() && situation.gates(false).brake().is_none()
}

/// A pod that hangs on a value which came and went, or that is down on a source which its template
/// has dropped, so that no change to it starts a repair. Its successor reads the present config.
fn stranded<'a>(situation: &Situation, report: &'a Report) -> Option<&'a Vitals> {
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

/// An ordered controller makes no pod again but this one.
fn first_unready(report: &Report) -> Option<&Vitals> {
    report.pods().filter(|pod| !pod.is_ready()).min_by_key(|pod| (pod.name.len(), &pod.name))
}

/// The action that may be held up by a broken pod.
fn held_up<'a>(situation: &'a Situation) -> Option<&'a Last> {
    let (facts, last) = (situation.facts, situation.status.last.as_ref()?);
    let health = facts.workload.health;
    let is_in_force = match last.rolled_back {
        true => situation.ledger.declines(situation.config),
        false => {
            last.stamp == facts.annotations.stamp && last.outcome.is_some() && last.ended.is_none()
        }
    };
    let may_be = is_in_force
        && last.action == Action::Rollout
        && ((facts.workload.is_ordered && !health.is_replaced)
            || (last.returns && !last.is_failing()))
        && health.is_observed
        && matches!(health.stall, None | Some(Stall::NoReplicas))
        && !health.is_complete
        && is_free_to_act(situation);
    may_be.then_some(last)
}

/// The pod that holds this action up.
fn blocker<'a>(situation: &'a Situation, last: &Last) -> Option<&'a Vitals> {
    let (facts, report) = (situation.facts, situation.report?);
    let is_repair = last.rolled_back || (!last.repairs.is_empty() && !last.is_failing());
    // A pod that was made since has had its chance, and would only come back the same.
    let began = if last.rolled_back { last.went_back.unwrap_or(facts.now) } else { last.at };
    let is_older = |pod: &Vitals| pod.created <= began;
    // A user's release keeps the stamp, so only the counts say that no pod has its template.
    let is_outdated = |pod: &Vitals| !pod.has_stamp || facts.workload.health.counts.updated == 0;
    // While a new pod is not ready, an ordered controller would not make the next.
    let can_go_on =
        facts.workload.is_ordered && report.pods().all(|it| is_outdated(it) || it.is_ready());
    let ordinal = |pod: &&'a Vitals| (pod.name.len(), &pod.name);
    let first = first_unready(report);
    let Health { counts, desired, .. } = facts.workload.health;
    let may_recover = |pod: &Vitals| {
        let has_served_alone =
            !(last.can_blame() || last.sick.is_empty() || last.sick.contains(&pod.place));
        // Its successor would run a user's release, which has yet to get through.
        !pod.is_stale || has_served_alone || pod.created < facts.notes.released
    };
    let is_due = |pod: &Vitals| {
        // Its counts include a pod that is stopping.
        let is_whole = report.holdings.as_ref().map(|found| found.pods as u64) >= desired;
        counts.updated > 0 || (is_whole && report.pods().max_by_key(ordinal) == Some(pod))
    };
    report.pods().find(|pod| match is_outdated(pod) && can_go_on && first == Some(pod) {
        false => {
            let is_in_back_off = pod.has_stamp && pod.is_broken() && pod.started <= Some(began);
            // A person's undo has no time, so every successor would pass for older.
            let is_dated = !last.rolled_back || last.went_back.is_some();
            is_repair && last.returns && is_dated && is_older(pod) && is_in_back_off
        }
        true if is_repair && is_older(pod) => pod.is_down(),
        // It may recover, and no pod has shown yet that the new template works.
        true if pod.condition == Condition::Crashed && may_recover(pod) && !is_due(pod) => false,
        // One that is only slow to start is left alone.
        true => {
            let has_hung = report.at >= pod.since + facts.policy.pacing.timeout;
            pod.is_broken() || (pod.condition == Condition::Unready && has_hung)
        }
    })
}
