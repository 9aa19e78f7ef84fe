//! Rolls a failed rollout back to its previous pins, and keeps it there.

use super::{Purpose, effect::Delivery, effect::Effect, pending, situation::Situation, wait::Wait};
use crate::model::{
    Name,
    digest::Tag,
    notice::{Notice, Reason},
    pins::Pins,
    settings::OnFailure,
    source_id::SourceId,
    status::{Action, Last, Outcome, Revision, Status, WaitReason},
};

/// What a rollout that begins now could go back to. `None` unless all that changed is pinned.
pub fn fallback(situation: &Situation) -> Option<Box<Revision>> {
    let Situation { facts, config, changes, status, .. } = situation;
    if situation.is_lingering
        || !changes.iter().all(|change| config.pinning.held.contains_key(&change.source))
    {
        return None;
    }
    let (records, release) = (facts.records, facts.workload.release);
    let is_unsettled = |last: &&Last| {
        last.stamp == records.stamp
            && matches!(
                last.outcome,
                Some(Outcome::Running | Outcome::Failed | Outcome::TimedOut | Outcome::Stuck)
            )
    };
    let present = || {
        Some(Box::new(Revision {
            stamp: records.stamp.clone(),
            pins: records.pins.clone()?,
            release,
        }))
    };
    match status.last.as_ref().filter(is_unsettled) {
        // The pins that it has now never proved good, so those before them stay the way back.
        Some(last) => last
            .before
            .clone()
            .filter(|before| before.release == release)
            .or_else(|| present().filter(|_| last.outcome == Some(Outcome::Running))),
        None => present(),
    }
}

/// The values that the failed rollout before `repair` took along without being blamed for them.
/// They stay in its pods and are rolled back with it, so one of them may be why it fails too.
pub fn untried(situation: &Situation, repair: &Last) -> Vec<Tag> {
    let facts = situation.facts;
    let Some(failed) = situation.status.last.as_ref().filter(|failed| {
        matches!(failed.outcome, Some(Outcome::Failed | Outcome::TimedOut))
            && failed.before.is_some()
            && failed.before == repair.before
            && repair.ready == Some(0)
    }) else {
        return Vec::new();
    };
    let in_force =
        facts.recent.iter().map(|value| value.id).filter(|id| failed.changes.contains(id));
    let is_blamed = |id: &Tag| facts.notes.injuries.iter().any(|injury| injury.id == *id);
    in_force
        .filter(|id| !is_blamed(id) && !repair.changes.contains(id))
        .take(pending::MAX_VALUES)
        .collect()
}

/// The revision to go back to now, if its last rollout has failed.
pub fn due(situation: &Situation) -> Option<Box<Revision>> {
    let (facts, last) = (situation.facts, situation.status.last.as_ref()?);
    let before = last.before.as_ref().filter(|before| before.release == facts.workload.release)?;
    let is_due = last.action == Action::Rollout
        && matches!(last.outcome, Some(Outcome::Failed | Outcome::TimedOut))
        && last.stamp == facts.records.stamp
        && !last.rolled_back
        && facts.tracking.settings.on_failure == OnFailure::Rollback
        && situation.gates(false).brake().is_none()
        // A repair is on its way, and takes one rollout where a rollback first would take two.
        && (situation.waits_for() == Some(WaitReason::Halted) || pending::pending(situation, facts.now).repairs.is_empty());
    is_due.then(|| before.clone())
}

pub fn roll_back(situation: &Situation, before: Revision) -> Effect {
    let Situation { facts, config, status, .. } = situation;
    let [restored, failed] = [Some(&*before.pins), facts.records.pins.as_deref()].map(Pins::parse);
    // A source that has changed again since has content that nobody has tried.
    let has_failed = |source: &&SourceId| {
        situation.changes.iter().all(|change| change.source != source.to_string())
    };
    let ledger = situation
        .ledger
        .rolled_back(config, before.stamp.as_deref())
        .declining(config, restored.differing(&failed).filter(has_failed));
    let last = status.last.clone().map(|last| Last { rolled_back: true, before: None, ..last });
    let cause = last.as_ref().map_or("", |last| &last.cause);
    let message = format!(
        "rolled back to the config that its pods had before {cause} changed; the source still has the new value, so fix or revert it there"
    );
    let notices = vec![Notice::new(Reason::RolledBack, message).about(cause)];
    let waiting = Some(wait(situation, cause).stored(situation));
    Effect {
        delivered: Some(Delivery { stamp: before.stamp, pins: Some(before.pins), ledger }),
        purpose: Purpose::RollBack,
        notices,
        ..Effect::of(Status { last, waiting, ..Status::default() })
    }
}

/// A rollback to older pins sticks until what it turned down changes again, or a release. It gives
/// way to the repair of another source, unless a person made it and the workload is well.
pub fn sticks(situation: &Situation) -> Option<Wait> {
    let Situation { facts, config, ledger, values, .. } = situation;
    let may_give_way = !facts.workload.health.is_complete
        || situation.status.last.as_ref().is_some_and(|last| last.rolled_back);
    let has_repair = || {
        let repairs = pending::pending(situation, facts.now).repairs;
        values.iter().any(|value| {
            repairs.contains(&value.id) && !ledger.past().declined.contains_key(&value.source)
        })
    };
    let is_kept = ledger.declines(config)
        && !situation.gates(false).is_released
        && !(may_give_way && has_repair());
    is_kept.then(|| wait(situation, &situation.cause()))
}

fn wait(situation: &Situation, cause: &str) -> Wait {
    let message = format!(
        "it was rolled back, and its pods are pinned to older content of {cause}; change the source, or run restamp release {}",
        situation.facts.workload.id.as_arguments()
    );
    Wait::new(WaitReason::RolledBack, message)
}

/// Whether it may be stuck on a pod of the revision that a rollback or a repair is to replace. An
/// ordered controller waits for that pod to turn ready before it replaces it, which is never.
pub fn may_be_stuck(situation: &Situation) -> bool {
    let workload = situation.facts.workload;
    let is_recovering = |last: &Last| {
        last.rolled_back
            || (!last.repairs.is_empty()
                && matches!(last.outcome, Some(Outcome::Running | Outcome::Stuck)))
    };
    workload.is_ordered
        && workload.records.pins.is_some()
        && workload.health.is_observed
        && workload.health.stall.is_none()
        && !workload.health.is_complete
        && (situation.ledger.declines(situation.config)
            || situation.status.last.as_ref().is_some_and(is_recovering))
        && situation.gates(false).brake().is_none()
}

/// The name and uid of the pod to delete, so that its rollout can go on.
pub fn stuck_pod(situation: &Situation) -> Option<Box<[Name; 2]>> {
    situation.report.filter(|_| may_be_stuck(situation))?.unready_old.clone()
}
