//! A broken pod that holds up a rollout.
//!
//! An ordered controller waits for a pod to turn ready before it replaces it, which may be never.
//! And a rollout to an earlier stamp keeps the pods that have it, though they are in back-off.

use super::{Stuck, first_unready};
use crate::{
    model::{
        change::status::{Action, Last},
        workload::{
            kinds::{Health, Stall},
            pod::ordinal,
            vitals::{Condition, Vitals},
        },
    },
    rules::{pacing::Need, reconcile::situation::Situation},
};

/// `None` if there is no rollout that a pod could hold up.
pub fn find(situation: &Situation) -> Option<Stuck> {
    let found = blocker(situation, rollout(situation)?).map(Stuck::on).unwrap_or_default();
    Some(Stuck { need: Need::Watch, ..found })
}

/// The action that may be held up by a broken pod.
fn rollout<'a>(situation: &'a Situation) -> Option<&'a Last> {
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
        && situation.is_free_to_act();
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
        counts.updated > 0
            || (is_whole && report.pods().max_by_key(|it| ordinal(&it.name)) == Some(pod))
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
