//! What pacing and people hear of the trial of a first pod.

use jiff::Timestamp;

use crate::{
    model::{
        change::{
            brake::Order,
            first_pod::{FirstPod, Way},
            new_value::NewValue,
            status::{Outcome, WaitReason},
        },
        notice::{Notice, Reason},
    },
    rules::{
        pacing::{Trial, first_pod},
        reconcile::{Facts, situation::Situation, wait::Wait},
    },
};

/// The trial as pacing knows it, and when that changes by itself.
pub fn trial(facts: &Facts, first: &FirstPod) -> (Trial, Timestamp) {
    let (standing, slot, wake) = first_pod::standing(first, facts.now, facts.policy.pacing.timeout);
    let last = first.trial.clone();
    let is_told = last.is_failing() || last.outcome == Some(Outcome::CannotStart);
    let pod = first.pod.as_ref().map(|pod| format!("first pod {}", pod.name));
    let (is_retry, failure) = (last.retries > 0, last.failure.clone().filter(|_| is_told).or(pod));
    // A pod that is still on a value when it is written again tries that write too.
    let version = last.version.filter(|_| !first.is_under_way()).unwrap_or(u64::MAX);
    (Trial { is_retry, failure, version, ..Trial::of(last, standing, slot) }, wake)
}

/// The wait of a workload whose first pod has no verdict yet.
pub fn wait(situation: &Situation, first: &FirstPod) -> Wait {
    let (trial, cause) = (&first.trial, situation.cause());
    if trial.no_signal && !trial.is_failing() {
        let message = format!(
            "{cause} changed, and its first pod has soaked, but Prometheus does not answer; see restamp doctor"
        );
        return Wait::new(WaitReason::NoSignal, message);
    }
    let failure = trial.failure.as_deref().unwrap_or_default();
    let progress = match (trial.outcome, &first.pod, &first.displaced) {
        (Some(Outcome::Crashing), ..) => format!("{failure}; waiting to see whether it recovers"),
        (Some(Outcome::CannotStart), ..) => format!("its first pod cannot start: {failure}"),
        (_, Some(pod), _) if first.ended.is_none() => format!("trying it on {}", pod.name),
        (_, _, Some(pod)) if first.ended.is_none() && first.way == Way::Replace => {
            format!("replacing {}, to try it on one pod", pod.name)
        }
        _ => "starting one pod to try it on".into(),
    };
    let message = format!("{cause} changed: {progress}");
    Wait { until: first.soaks_at, ..Wait::new(WaitReason::FirstPod, message) }
}

/// The trial whose failure keeps its values out: none has been replaced, written again or released.
pub fn failure<'a>(situation: &'a Situation) -> Option<&'a FirstPod> {
    let first = situation.status.first_pod.as_deref().filter(|first| first.trial.has_failed())?;
    let is_rewritten = |value: &NewValue| {
        value.replaces.is_some()
            && value.written.as_ref().map(|it| it.version) > first.trial.version
    };
    let values = situation.values.iter().zip(super::orders(situation, Order::Release));
    let kept = values.filter(|(value, is_released)| {
        first.trial.changes.contains(&value.id) && !is_released && !is_rewritten(value)
    });
    (kept.count() == first.trial.changes.len() && !situation.gates(false).is_released)
        .then_some(first)
}

/// The wait of a workload whose first pod has failed. It is tried again at `retry`.
pub fn wait_after_failure(
    situation: &Situation,
    first: &FirstPod,
    retry: Option<Timestamp>,
) -> Wait {
    let (cause, why) = (&first.trial.cause, first.trial.failure.as_deref().unwrap_or_default());
    let (reason, message) = match first.trial.retry {
        Some(_) => (
            WaitReason::FirstPod,
            format!(
                "{cause} failed on its first pod, but the old config has the same trouble, so it will be tried again"
            ),
        ),
        None => (
            WaitReason::FirstPodFailed,
            format!(
                "{cause} failed on its first pod, and was not rolled out: {why}; fix or revert it, or run restamp release {}",
                situation.facts.workload.id.as_arguments()
            ),
        ),
    };
    Wait { until: retry, ..Wait::new(reason, message) }
}

/// What people should hear of a trial that has come from `before` to `first`.
pub fn notice(facts: &Facts, before: Option<&FirstPod>, first: &FirstPod) -> Option<Notice> {
    let (trial, cause) = (&first.trial, &first.trial.cause);
    let before = before.filter(|before| before.trial.at == trial.at);
    let (reason, message) = match (trial.outcome?, &trial.failure, &first.pod) {
        (outcome, Some(why), _)
            if before.is_none_or(|it| it.trial.outcome != trial.outcome)
                && outcome != Outcome::Running =>
        {
            match outcome {
                Outcome::Crashing => (
                    Reason::Crashing,
                    format!(
                        "{why} after {cause} changed; no other pod is given the change until that is settled"
                    ),
                ),
                Outcome::CannotStart => (
                    Reason::CannotStart,
                    format!(
                        "{cause} changed, and its first pod cannot start: {why}; the change goes on by itself once it can"
                    ),
                ),
                // The first failure has been told of.
                Outcome::Failed | Outcome::TimedOut if trial.retries == 0 => (
                    Reason::FirstPodFailed,
                    format!(
                        "{cause} failed on its first pod, and was not rolled out: {why}; fix or revert the config"
                    ),
                ),
                _ => return None,
            }
        }
        (_, _, Some(pod))
            if first.is_under_way() && before.is_none_or(|it| it.pod != first.pod) =>
        {
            let soak = facts.tracking.settings.canary_soak;
            let message = format!(
                "{cause} changed: trying it on {}; the rollout starts once that pod has been ready for {soak:#}",
                pod.name
            );
            (Reason::FirstPod, message)
        }
        _ => return None,
    };
    Some(Notice::new(reason, message).about(cause))
}
