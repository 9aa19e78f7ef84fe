//! Finds a broken pod that only its deletion mends.
//!
//! An ordered controller waits for a pod to turn ready before it replaces it, which may be never.
//! A revert can return to a revision whose pod sits out the kubelet's back-off. And a container
//! that restarted into a value on which it hangs is never restarted again.

use jiff::Timestamp;

use super::situation::Situation;
use crate::{
    model::{
        Name,
        change::status::{Action, Last, WaitReason},
        workload::{
            kinds::Stall,
            vitals::{Condition, Vitals},
        },
    },
    rules::pacing::Need,
};

/// What to do about the pods of one workload that are stuck, or may be.
pub struct Stuck {
    /// The name and uid of the pod to delete.
    pub pod: Option<Box<[Name; 2]>>,
    pub need: Need,
    pub wake: Timestamp,
}

pub fn find(situation: &Situation) -> Stuck {
    let (facts, mut pod, mut need) = (situation.facts, None, Need::None);
    let mut wake = Timestamp::MAX;
    if let Some(last) = held_up(situation) {
        (pod, need) = (blocker(situation, last), Need::Watch);
    } else if let Some(found) = stranded(situation) {
        match found.since + facts.policy.pacing.timeout {
            due if facts.now < due => wake = due,
            due if facts.notes.checked() < due => need = Need::Now,
            _ => pod = Some(found),
        }
    }
    Stuck { pod: pod.map(|pod| Box::new([pod.name.clone(), pod.uid.clone()])), need, wake }
}

/// A pod that is not ready on a value which has been replaced since, beside others that are ready,
/// in a workload that waits for other readers. Its successor reads the present config.
fn stranded<'a>(situation: &'a Situation) -> Option<&'a Vitals> {
    use WaitReason::{Canary, Halted, Wave};
    let health = situation.facts.workload.health;
    let may_be = matches!(situation.waits_for()?, Canary | Halted | Wave)
        && situation.config.missing.is_empty()
        && situation.gates(false).brake().is_none()
        && health.is_replaced
        && health.counts.ready > 0;
    let is_between = |started: Timestamp| {
        let mut changed = situation.timelines();
        changed.any(|it| (it.first_change() + 1..it.last_change()).contains(&started.as_second()))
    };
    situation.report.filter(|_| may_be)?.pods().find(|pod| {
        pod.condition == Condition::Unready && !pod.is_pinned && pod.started.is_some_and(is_between)
    })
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
        && situation.config.missing.is_empty()
        && situation.gates(false).brake().is_none();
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
    // Nor would it make any pod again but the first that is not ready.
    let unready = report.pods().filter(|pod| !pod.is_ready());
    let first = unready.min_by_key(|pod| (pod.name.len(), &pod.name));
    report.pods().find(|pod| match is_outdated(pod) && can_go_on && first == Some(pod) {
        false => {
            let is_in_back_off = pod.has_stamp && pod.is_broken() && pod.started <= Some(began);
            is_repair && last.returns && is_older(pod) && is_in_back_off
        }
        true if is_repair && is_older(pod) => pod.is_down(),
        // One that is only slow to start is left alone.
        true => {
            let has_hung = report.at >= pod.since + facts.policy.pacing.timeout;
            pod.is_broken() || (pod.condition == Condition::Unready && has_hung)
        }
    })
}
