//! Values that have failed stay out, and are tried again now and then in case they have started to work.

use jiff::Timestamp;

use super::{first_pod, pending, rollback, situation::Situation, wait::Wait};
use crate::{
    model::{
        change::{
            first_pod::Way,
            status::{Last, WaitReason},
        },
        digest::Tag,
    },
    rules::pacing::{Fitness, Pending, Stage, Tried, first_pod::retry_at},
};

/// Values that a workload has turned down.
pub struct Refused<'a> {
    pub wait: Wait,
    /// The trial that failed on them, and when they are due again. `None` if a person took them back.
    pub retry: Option<(&'a Last, Timestamp)>,
}

/// What keeps the values that wait out of this workload, whatever other readers make of them.
pub fn refused<'a>(situation: &'a Situation) -> Option<Refused<'a>> {
    if let Some(first) = first_pod::tell::failure(situation) {
        // A pod that is left on them restarts by itself.
        let mut pods = situation.last_seen_pods();
        let is_left = pods.any(|pod| {
            pod.started.is_some() && (pod.is_first_pod() || (pod.is_down() && !pod.is_stale))
        });
        let retry = first.ended.filter(|_| !is_left).map(|at| retry_at(Some(&first.trial), at));
        let wait = first_pod::tell::wait_after_failure(situation, first, retry);
        return Some(Refused { wait, retry: retry.map(|at| (&first.trial, at)) });
    }
    let wait = rollback::sticks(situation)?;
    let last = situation.status.last.as_ref().filter(|last| last.retry.is_none());
    let retry = last.and_then(|last| Some((last, retry_at(Some(last), last.went_back?))));
    Some(Refused { wait, retry })
}

/// For a workload that failed on some of these values, and is due to try them again.
pub fn after_failure(situation: &Situation, failed: &Last) -> Pending {
    let pending = pending::pending(situation, Timestamp::MIN);
    let ids = situation.values.iter().map(|value| value.id);
    let retries: Vec<Tag> = ids.filter(|id| failed.changes.contains(id)).collect();
    let others = |ids: &[Tag]| ids.iter().filter(|id| !retries.contains(id)).copied().collect();
    Pending {
        stage: Stage::Ready,
        repairs: Vec::new(),
        continues: others(&pending.continues),
        first_pod: first_pod::start::way_to_retry(situation),
        tried: Tried::Failed { again: failed.retries > 0 && failed.retry.is_none() },
        retries,
        ..pending
    }
}

/// A reader that has waited long behind a halt offers to try those values. Also returns when it will.
pub fn behind_halt(situation: &Situation, pending: Pending) -> (Pending, Timestamp) {
    let halted = situation.status.waiting.as_ref().filter(|it| it.reason == WaitReason::Halted);
    let Some(waiting) = halted.filter(|_| pending.tried == Tried::Never && !pending.is_repair())
    else {
        return (pending, Timestamp::MAX);
    };
    // Its wait began before the canaries' trials. While it serves, it leaves them their ten minutes.
    let head_start =
        situation.facts.tracking.settings.max_wait * i32::from(pending.fitness.can_prove());
    let due = retry_at(None, waiting.since + head_start);
    if situation.facts.now < due {
        return (pending, due);
    }
    let harmless = pending.first_pod.filter(|way| {
        let has_room = *way == Way::Extra || pending.fitness != Fitness::Short;
        has_room && first_pod::start::is_harmless(situation, *way)
    });
    match first_pod::start::way_for_stuck_pod(situation).or(harmless) {
        None => (pending, Timestamp::MAX),
        first_pod => {
            (Pending { retries: pending.halted.clone(), first_pod, ..pending }, Timestamp::MAX)
        }
    }
}
