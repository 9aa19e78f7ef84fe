//! A pin never stops a pod that would have started or recovered without it.

use jiff::Timestamp;

use super::{LONG_BACK_OFF, Stuck};
use crate::{
    model::{
        change::status::{Last, Outcome, WaitReason},
        workload::{
            kinds::Stall,
            pins::Repin,
            vitals::{Condition, Vitals},
        },
    },
    rules::{
        gates::Passage,
        pacing::Need,
        reconcile::{Facts, first_pod, inspection::last_write, rollback, situation::Situation},
    },
};

/// Finds a pod that is down, and whose successor would get other config:
///
/// - its copy is gone, or lacks a key;
/// - it has kept failing on an old copy, where without pins a restart would have read the source;
/// - it started without pins, and fails on a value that has been turned down.
pub fn find(situation: &Situation) -> Stuck {
    let (facts, pinning) = (situation.facts, &situation.config.pinning);
    let (health, soak) = (facts.workload.health, facts.tracking.settings.canary_soak);
    let is_paused =
        || situation.gates(false).brake().is_some_and(|it| it.reason == WaitReason::Paused);
    if health.is_complete || !health.is_observed || is_paused() {
        return Stuck::default();
    }
    let due = |pod| Some((due(situation, pod)?, pod));
    let mut pods = situation.last_seen_pods();
    let first = pods.clone().filter_map(due).min_by_key(|it| it.0);
    let may_get_stuck = match pinning.held.is_empty() {
        true => pods.clone().any(|pod| pod.is_pinned && !pod.is_ready()),
        false => situation.report.is_some() && !situation.changes.is_empty(),
    };
    let was_pinned = facts.annotations.pins.is_some()
        || !pinning.pins.is_empty()
        || pods.any(|pod| pod.is_pinned);
    match (first, situation.report) {
        // A pod can be replaced, start to crash or miss its copy, and no count of the workload's moves.
        (None, _) if may_get_stuck => Stuck::needing(Need::Watch),
        (None, report) if report.is_some() || !was_pinned => Stuck::default(),
        // Most pods that are not ready are only starting, so one check is made once nothing moves.
        (None, _) => match facts.notes.pods_moved + soak {
            wake if facts.now < wake => Stuck::waking_at(wake),
            _ => Stuck::needing(Need::Watch),
        },
        (Some((due, pod)), Some(report)) if due <= report.at => match freed(situation, pod) {
            Some(repin) => Stuck { repin: Some(repin), ..Stuck::default() },
            None => Stuck::on(pod),
        },
        (Some(_), _) => Stuck::needing(Need::Watch),
    }
}

/// When a pod counts as stuck if it stays as it is. `None` if it need not be watched either.
fn due(situation: &Situation, pod: &Vitals) -> Option<Timestamp> {
    let Situation { facts, config, changes, status, .. } = situation;
    let soak = facts.tracking.settings.canary_soak;
    let is_suspect = match &pod.old_pins {
        _ if pod.is_ready() => false,
        Some(old) if situation.has_lost_copy(&old.copies) => {
            let is_waiting = matches!(pod.condition, Condition::StartError | Condition::Starting);
            return Some(if is_waiting { pod.since + soak } else { Timestamp::MAX });
        }
        // Its copy is older than a key that it needs.
        Some(_) if pod.lacks_config() && pod.is_stale && config.missing.is_empty() => {
            return Some(pod.since + soak);
        }
        Some(_) => {
            is_left(situation, pod)
                && !keeps_pins(situation, pod)
                && rollback::due(situation).is_none()
        }
        None => {
            pod.has_stamp
                && !pod.is_pinned
                && is_turned_down(situation)
                // Its successor may get no pins either, as when another webhook widens what it reads.
                && status.waiting.as_ref().is_some_and(|it| pod.created < it.since)
                && changes.iter().any(|change| config.pinning.held.contains_key(&change.source))
        }
    };
    let due = match pod.condition {
        _ if !is_suspect => return None,
        // The kubelet waits this long only after a run of crashes that a short outage does not cause.
        Condition::Crashed if pod.is_in_crash_loop() => {
            // Its successor would run a user's release, which may be broken too.
            let is_risky = pod.created < facts.notes.released && !facts.workload.id.is_deployment();
            pod.since + (soak * if is_risky { 8 } else { 2 }).min(LONG_BACK_OFF)
        }
        Condition::Unready if pod.is_stale => pod.since + facts.policy.pacing.timeout,
        _ => Timestamp::MAX,
    };
    // It may only be sick, and its revision's pins protect the other pods from values on trial.
    let is_beside_trial = pod.has_stamp
        && facts.workload.health.counts.ready > 0
        && matches!(situation.gates(false).check(), Passage::Open { .. })
        && freed(situation, pod).is_some();
    let verdict = last_write(facts, situation.ledger) + facts.policy.pacing.timeout;
    Some(if is_beside_trial { due.max(verdict) } else { due })
}

/// Whether no rollout is about to replace a pod.
fn is_left(situation: &Situation, pod: &Vitals) -> bool {
    let Situation { facts, config, status, .. } = situation;
    let health = facts.workload.health;
    // What is missing may be only what a later release reads, which then replaces nothing.
    if !config.missing.is_empty() {
        return facts.workload.id.is_deployment() && !health.is_replaced;
    }
    let has_stopped = |last: &Last| {
        // One that blames no value may never get a verdict.
        let is_hopeless = last.crash.is_some_and(|it| it.is_loop) && !last.can_blame();
        last.has_failed() || is_hopeless || last.outcome == Some(Outcome::Stuck)
    };
    // Only a Deployment makes it again from its own template.
    let mut pods = situation.last_seen_pods();
    let has_sound_successor =
        facts.workload.id.is_deployment() || !pods.any(|it| it.has_stamp && it.is_down());
    pod.has_stamp
        || health.stall.is_some()
        || status.last.as_ref().is_some_and(has_stopped)
        || (is_at_standstill(facts) && has_sound_successor)
}

/// Whether no pod has come, gone or changed readiness for longer than a rollout or an outage may take.
fn is_at_standstill(facts: &Facts) -> bool {
    facts.notes.pods_moved + facts.policy.pacing.timeout <= facts.now
}

/// Whether the present values have failed, here or elsewhere, or a person has taken them back.
fn is_turned_down(situation: &Situation) -> bool {
    situation.ledger.declines(situation.config)
        || situation.waits_for() == Some(WaitReason::Halted)
        || first_pod::tell::failure(situation).is_some()
}

/// Whether a pod stays on its old pins, since freeing them would spread values that were turned down.
fn keeps_pins(situation: &Situation, pod: &Vitals) -> bool {
    let Situation { facts, status, .. } = situation;
    let (last, soak) = (status.last.as_ref(), facts.tracking.settings.canary_soak);
    // Pins on which no pod has ever soaked are nothing to fall back on.
    let has_never_worked =
        last.is_some_and(|it| pod.has_stamp && it.has_failed() && !(it.soaked || it.rolled_back));
    // Once a retry is due, it is only their turn that the values wait for.
    let failed = first_pod::tell::failure(situation).map(|first| &first.trial).or(last);
    let is_retry_due = failed.and_then(|it| it.retry).is_some_and(|at| at + soak <= facts.now);
    let mut pods = situation.last_seen_pods();
    let is_no_cure = pods.any(|other| other.has_stamp && other.is_down() && !other.is_stale);
    // It has long been down, and no first pod can try the values.
    let is_stranded = situation.waits_for() == Some(WaitReason::Halted)
        && facts.workload.health.counts.ready == 0
        && is_at_standstill(facts)
        && first_pod::start::way_for_stuck_pod(situation).is_none();
    is_turned_down(situation)
        && (is_no_cure || !(is_retry_due || is_stranded))
        && !has_never_worked
        && freed(situation, pod).is_some()
}

/// What its revision's pins have to become for its successor to read the sources, unless they are that.
fn freed(situation: &Situation, pod: &Vitals) -> Option<Repin> {
    let (facts, old) = (situation.facts, pod.old_pins.as_ref()?);
    // No pod is given a copy that is gone, and its other copies may do.
    if situation.has_lost_copy(&old.copies) {
        return None;
    }
    let mut pins = facts.annotations.pins_of(old.stamp.as_deref(), old.pins.as_deref());
    let count = pins.0.len();
    pins.0.retain(|source, copy| old.copies.0.get(source) != Some(copy));
    // Its controller makes the successor from the present revision.
    let is_replaced = !pod.has_stamp && facts.workload.health.stall == Some(Stall::OnDelete);
    (pins.0.len() < count && !is_replaced).then(|| Repin {
        stamp: old.stamp.clone(),
        over: old.pins.clone(),
        pins: pins.encode(),
    })
}
