//! Follows the last action to its outcome.

use jiff::SignedDuration;

use super::tracked::Tracked;
use crate::model::{
    kinds::Stall,
    notice::{Notice, Reason},
    status::{Action, Last, Outcome},
};

/// How long a workload that was already unhealthy keeps a slot, and a broken pod has to be replaced.
const SHORT_PATIENCE: SignedDuration = SignedDuration::from_secs(10);

pub(super) fn last_action(tracked: &mut Tracked) {
    let Some(mut last) = tracked.status.last.take() else { return tracked.status.run = None };
    let is_superseded = last.stamp != tracked.facts.records.stamp;
    // New pods get everything, so there is nothing left to do in place.
    tracked.status.run.take_if(|_| is_superseded);
    last.outcome = last.outcome.map(|outcome| match outcome {
        Outcome::Unproven => outcome,
        // What it showed still holds. An undo in particular does not make a bad config good.
        Outcome::Healthy | Outcome::Failed if is_superseded => outcome,
        _ if is_superseded => Outcome::Unproven,
        Outcome::Running if last.action != Action::Rollout => running(tracked, &last),
        _ if last.action != Action::Rollout => outcome,
        _ => of_rollout(tracked, &last, outcome),
    });
    tracked.status.last = Some(last);
}

fn of_rollout(tracked: &mut Tracked, last: &Last, outcome: Outcome) -> Outcome {
    let (facts, health) = (tracked.facts, tracked.facts.workload.health);
    let is_under_way = matches!(outcome, Outcome::Running | Outcome::TimedOut);
    match (outcome, health.stall) {
        // Pods can be ready for a while before they start to crash.
        (Outcome::Healthy, None)
            if !health.is_complete && facts.now < last.at + facts.policy.pacing.timeout =>
        {
            failure(tracked, last).unwrap_or(outcome)
        }
        (Outcome::Healthy, _) | (Outcome::Failed, Some(Stall::NoReplicas)) => outcome,
        (_, Some(Stall::NoReplicas)) => Outcome::Unproven,
        _ if health.is_observed && health.is_complete => {
            let since = *tracked
                .decision
                .healthy_since
                .insert(facts.notes.healthy_since.unwrap_or(facts.now));
            let trusted = if last.canary { since + facts.policy.pacing.soak } else { since };
            if facts.now < trusted {
                tracked.wake_at(trusted);
                return outcome;
            }
            Outcome::Healthy
        }
        (_, Some(_)) if is_under_way => Outcome::Blocked,
        (Outcome::Running, _) => failure(tracked, last)
            .or_else(|| stuck(tracked, last))
            .unwrap_or_else(|| running(tracked, last)),
        (Outcome::TimedOut, _) => failure(tracked, last).unwrap_or(outcome),
        _ => outcome,
    }
}

fn running(tracked: &mut Tracked, last: &Last) -> Outcome {
    let timeout = tracked.facts.policy.pacing.timeout;
    let (patience, ending) = if last.proves {
        (timeout, Outcome::TimedOut)
    } else {
        (timeout.min(SHORT_PATIENCE), Outcome::Unproven)
    };
    if tracked.facts.now >= last.at + patience {
        return ending;
    }
    tracked.wake_at(last.at + patience);
    Outcome::Running
}

/// A workload that was broken before fails nothing by being broken after.
fn failure(tracked: &mut Tracked, last: &Last) -> Option<Outcome> {
    let (facts, health) = (tracked.facts, tracked.facts.workload.health);
    last.proves.then_some(())?;
    tracked.decision.needs_pods |= last.outcome != Some(Outcome::TimedOut);
    // Conditions have whole seconds, and an earlier one belongs to an earlier rollout.
    let has_given_up = health.is_observed
        && health.failed_at.is_some_and(|at| at.as_second() >= last.at.as_second());
    let why = facts
        .notes
        .pods
        .broken_new
        .as_deref()
        .or(has_given_up.then_some("its controller gave up on it"))?;
    let message =
        format!("the rollout failed after {} changed: {why}; fix or revert the config", last.cause);
    tracked.notices.push(Notice::new(Reason::RolloutFailed, message).about(&last.cause));
    Some(Outcome::Failed)
}

fn stuck(tracked: &mut Tracked, last: &Last) -> Option<Outcome> {
    let facts = tracked.facts;
    facts.workload.id.kind.is_ordered.then_some(())?;
    tracked.decision.needs_pods = true;
    let pod = facts.notes.pods.broken_old.as_ref()?;
    let due = last.at + SHORT_PATIENCE.min(facts.policy.pacing.timeout);
    if facts.now < due {
        tracked.wake_at(due);
        return None;
    }
    let message = format!(
        "{pod} with the old config, and its controller waits for it to turn ready; delete that pod"
    );
    tracked.notices.push(Notice::new(Reason::PodStuck, message).about(&last.cause));
    Some(Outcome::Stuck)
}
