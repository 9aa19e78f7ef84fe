//! Follows the last action to its outcome.

use jiff::{SignedDuration, Timestamp};

use super::Facts;
use crate::model::{
    kinds::Stall,
    notice::{Notice, Reason},
    status::{Action, Last, Outcome},
};

/// How long a workload that was already unhealthy keeps a slot, and a broken pod has to be replaced.
const SHORT_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);

/// Where an action stands now.
pub struct Followed {
    pub outcome: Outcome,
    pub notice: Option<Notice>,
    pub healthy_since: Option<Timestamp>,
    pub needs_pods: bool,
    pub wake: Timestamp,
}

impl From<Outcome> for Followed {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, notice: None, healthy_since: None, needs_pods: false, wake: Timestamp::MAX }
    }
}

/// `None` if the action was taken with pacing off, and so is not followed.
pub fn follow(facts: &Facts, last: &Last) -> Option<Followed> {
    let (outcome, is_superseded) = (last.outcome?, last.stamp != facts.records.stamp);
    Some(match outcome {
        Outcome::Unproven | Outcome::Unknown => outcome.into(),
        // What it showed still holds. An undo in particular does not make a bad config good.
        Outcome::Healthy | Outcome::Failed if is_superseded => outcome.into(),
        _ if is_superseded => Outcome::Unproven.into(),
        Outcome::Running if last.action != Action::Rollout => running(facts, last),
        _ if last.action != Action::Rollout => outcome.into(),
        _ => of_rollout(facts, last, outcome),
    })
}

fn of_rollout(facts: &Facts, last: &Last, outcome: Outcome) -> Followed {
    let (health, limits) = (facts.workload.health, &facts.policy.pacing);
    let is_under_way = matches!(outcome, Outcome::Running | Outcome::TimedOut);
    match (outcome, health.stall) {
        // Pods can be ready for a while before they start to crash.
        (Outcome::Healthy, None) if !health.is_complete && facts.now < last.at + limits.timeout => {
            failure(facts, last).unwrap_or(Followed { needs_pods: last.proves, ..outcome.into() })
        }
        (Outcome::Healthy, _) | (Outcome::Failed, Some(Stall::NoReplicas)) => outcome.into(),
        (_, Some(Stall::NoReplicas)) => Outcome::Unproven.into(),
        _ if health.is_observed && health.is_complete => {
            let since = facts.notes.healthy_since.unwrap_or(facts.now);
            let trusted = if last.canary { since + limits.soak } else { since };
            if facts.now < trusted {
                return Followed { healthy_since: Some(since), wake: trusted, ..outcome.into() };
            }
            Followed { healthy_since: Some(since), ..Outcome::Healthy.into() }
        }
        (_, Some(_)) if is_under_way => Outcome::Blocked.into(),
        (Outcome::Running, _) => failure(facts, last).unwrap_or_else(|| unfinished(facts, last)),
        (Outcome::TimedOut, _) => failure(facts, last).unwrap_or(outcome.into()),
        _ => outcome.into(),
    }
}

fn running(facts: &Facts, last: &Last) -> Followed {
    let timeout = facts.policy.pacing.timeout;
    let (deadline, ending) = if last.proves {
        (last.at + timeout, Outcome::TimedOut)
    } else {
        (last.at + timeout.min(SHORT_TIMEOUT), Outcome::Unproven)
    };
    if facts.now >= deadline {
        return ending.into();
    }
    Followed { wake: deadline, ..Outcome::Running.into() }
}

/// A workload that was broken before fails nothing by being broken after.
fn failure(facts: &Facts, last: &Last) -> Option<Followed> {
    if !last.proves {
        return None;
    }
    let health = facts.workload.health;
    // Conditions have whole seconds, and an earlier one belongs to an earlier rollout.
    let has_given_up = health.is_observed
        && health.failed_at.is_some_and(|at| at.as_second() >= last.at.as_second());
    let broken = facts.notes.pods.broken_new.as_deref();
    let why = broken.or(has_given_up.then_some("its controller gave up on it"))?;
    let message =
        format!("the rollout failed after {} changed: {why}; fix or revert the config", last.cause);
    let notice = Notice::new(Reason::RolloutFailed, message).about(&last.cause);
    Some(Followed { notice: Some(notice), needs_pods: true, ..Outcome::Failed.into() })
}

/// A rollout that has neither finished nor failed. An old, broken pod may be what holds it up.
fn unfinished(facts: &Facts, last: &Last) -> Followed {
    let is_ordered = facts.workload.id.kind.is_ordered;
    let running = Followed { needs_pods: last.proves || is_ordered, ..running(facts, last) };
    let (true, Some(pod)) = (is_ordered, &facts.notes.pods.broken_old) else { return running };
    let due = last.at + SHORT_TIMEOUT.min(facts.policy.pacing.timeout);
    if facts.now < due {
        return Followed { wake: running.wake.min(due), ..running };
    }
    let message = format!(
        "{pod} with the old config, and its controller waits for it to turn ready; delete that pod"
    );
    let notice = Notice::new(Reason::PodStuck, message).about(&last.cause);
    Followed { notice: Some(notice), needs_pods: true, ..Outcome::Stuck.into() }
}
