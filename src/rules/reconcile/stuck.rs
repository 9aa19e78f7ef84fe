//! Finds a broken pod that keeps a rollout from going on, and that only its deletion mends.
//!
//! An ordered controller waits for a pod to turn ready before it replaces it, which may be never.
//! And a revert can return to a revision whose pod sits out the kubelet's back-off.

use super::situation::Situation;
use crate::model::{
    Name,
    change::status::{Action, Last},
    workload::vitals::{Condition, Vitals},
};

/// The action that may be held up by such a pod.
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
        && health.stall.is_none()
        && !health.is_complete
        && situation.config.missing.is_empty()
        && situation.gates(false).brake().is_none();
    may_be.then_some(last)
}

pub fn may_be_stuck(situation: &Situation) -> bool {
    held_up(situation).is_some()
}

/// The name and uid of the pod to delete.
pub fn pod(situation: &Situation) -> Option<Box<[Name; 2]>> {
    let (facts, last, report) = (situation.facts, held_up(situation)?, situation.report?);
    let is_repair = last.rolled_back || (!last.repairs.is_empty() && !last.is_failing());
    // A pod that was made since has had its chance, and would only come back the same.
    let began = if last.rolled_back { last.went_back.unwrap_or(facts.now) } else { last.at };
    let is_stuck = |pod: &&Vitals| match pod.has_stamp {
        true => is_repair && last.returns && pod.is_broken() && pod.started <= Some(began),
        false if !facts.workload.is_ordered => false,
        false if is_repair => pod.is_down(),
        // One that is only slow to start is left alone.
        false => {
            let has_hung = report.at >= pod.since + facts.policy.pacing.timeout;
            pod.is_broken() || (pod.condition == Condition::Unready && has_hung)
        }
    };
    let pod = report.pods().filter(|pod| pod.created <= began).find(is_stuck)?;
    Some(Box::new([pod.name.clone(), pod.uid.clone()]))
}
