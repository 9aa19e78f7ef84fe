//! Keeps a workload's pins what they should be between rollouts, and says where they cannot be.
//!
//! A pin never stops a pod that would have started or recovered without it.

use jiff::Timestamp;

use super::{
    inspection::is_changed,
    rollback,
    situation::Situation,
    stuck::{LONG_BACK_OFF, Stuck},
};
use crate::{
    model::{
        change::status::{Last, Outcome, WaitReason},
        source::copy::Copy,
        text::{clipped, listed},
        workload::{
            kinds::Stall,
            pins::Repin,
            vitals::{Condition, OldPins, Vitals},
        },
    },
    rules::pacing::Need,
};

/// It keeps the status small.
const MAX_TEXT: usize = 400;

/// The copies of the sources that its settings ask to pin, and that its new pods read live.
fn unheld<'a>(situation: &'a Situation) -> impl Iterator<Item = &'a Copy> {
    let pinning = &situation.config.pinning;
    pinning.next.iter().filter(|copy| !pinning.held.contains_key(&*copy.source.to_string()))
}

/// Pins the sources that its pods hold as they are now, and that its template does not pin, as
/// when pins have just been turned on, or the source came after the workload.
pub fn repin(situation: &Situation) -> Option<Repin> {
    let (annotations, present) = (situation.facts.annotations, &situation.config.pinning.pins);
    let mut late = unheld(situation)
        .filter(|copy| present.0.get(&copy.source) != Some(&copy.name))
        .filter(|copy| !has_changed(situation, copy))
        .peekable();
    late.peek()?;
    let mut pins = present.clone();
    pins.0.extend(late.map(|copy| (copy.source.clone(), copy.name.clone())));
    let (stamp, over) = (annotations.stamp.clone(), annotations.pins.clone());
    Some(Repin { stamp, over, pins: pins.encode() })
}

/// A folded ledger does not say which source has changed.
fn has_changed(situation: &Situation, copy: &Copy) -> bool {
    let Situation { changes, config, is_lingering, .. } = situation;
    let is_unnamed = changes.iter().any(|change| !config.readings.contains_key(&change.source));
    !is_lingering && (is_unnamed || is_changed(changes, &copy.source.to_string()))
}

/// Which sources its new pods read live although its settings ask for pins, and why.
pub fn unprotected(situation: &Situation) -> Option<String> {
    let (notes, pinning) = (situation.facts.notes, &situation.config.pinning);
    let unheld = unheld(situation).filter_map(|copy| {
        let why = match (has_changed(situation, copy), pinning.pins.0.contains_key(&copy.source)) {
            (true, true) => "the copy is gone, and the source has changed since",
            (true, false) => "it changed before it was pinned, or pods failed on the copy",
            (false, _) => &notes.refused_copy.as_ref()?.0,
        };
        Some((&copy.source, why))
    });
    let all: Vec<_> = unheld.chain(pinning.refused.iter().map(|(id, why)| (id, *why))).collect();
    let (_, why) = *all.first()?;
    let sources = listed(all.iter().filter(|(_, other)| *other == why).map(|(source, _)| source));
    Some(clipped(&format!("new pods read {sources} live: {why}"), MAX_TEXT))
}

/// Finds a pod that is down, and whose successor would get other config:
///
/// - its copy is gone, or lacks a key;
/// - it has kept failing on an old copy, where without pins a restart would have read the source;
/// - it started without pins, and fails on a value that has been turned down.
pub fn find_stuck(situation: &Situation) -> Stuck {
    let (facts, pinning) = (situation.facts, &situation.config.pinning);
    let (health, soak) = (facts.workload.health, facts.tracking.settings.canary_soak);
    let is_paused =
        || situation.gates(false).brake().is_some_and(|it| it.reason == WaitReason::Paused);
    if health.is_complete || !health.is_observed || is_paused() {
        return Stuck::default();
    }
    let due = |pod| Some((due(situation, pod)?, pod));
    let mut pods = facts.notes.report.iter().flat_map(|it| it.pods());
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
        (None, _) if may_get_stuck => Stuck { need: Need::Watch, ..Stuck::default() },
        (None, report) if report.is_some() || !was_pinned => Stuck::default(),
        // Most pods that are not ready are only starting, so one check is made once nothing moves.
        (None, _) => match facts.notes.pods_moved + soak {
            wake if facts.now < wake => Stuck { wake, ..Stuck::default() },
            _ => Stuck { need: Need::Watch, ..Stuck::default() },
        },
        (Some((due, pod)), Some(report)) if due <= report.at => match freed(situation, pod) {
            Some(repin) => Stuck { repin: Some(repin), ..Stuck::default() },
            None => Stuck::on(pod),
        },
        (Some(_), _) => Stuck { need: Need::Watch, ..Stuck::default() },
    }
}

/// When a pod counts as stuck if it stays as it is. `None` if it need not be watched either.
fn due(situation: &Situation, pod: &Vitals) -> Option<Timestamp> {
    let (facts, pinning) = (situation.facts, &situation.config.pinning);
    let (soak, health) = (facts.tracking.settings.canary_soak, facts.workload.health);
    let retry = situation.status.last.as_ref().and_then(|last| last.retry);
    let is_turned_down = situation.ledger.declines(situation.config)
        || matches!(situation.waits_for(), Some(WaitReason::Halted | WaitReason::FirstPodFailed));
    let is_suspect = match &pod.old_pins {
        _ if pod.is_ready() => false,
        Some(old) if has_lost_copy(situation, old) => {
            let is_waiting = matches!(pod.condition, Condition::StartError | Condition::Starting);
            return Some(if is_waiting { pod.since + soak } else { Timestamp::MAX });
        }
        // Its copy is older than a key that it needs.
        Some(_) if pod.lacks_config() && pod.is_stale && situation.config.missing.is_empty() => {
            return Some(pod.since + soak);
        }
        // A rollout that moves replaces the pods of other revisions. Once a retry is due, its
        // values are no longer turned down, and it is their turn that they wait for.
        Some(_) => {
            let has_stopped = |last: &Last| {
                // One that blames no value may never get a verdict.
                let is_hopeless = last.crash.is_some_and(|it| it.is_loop) && !last.can_blame();
                last.has_failed() || is_hopeless || last.outcome == Some(Outcome::Stuck)
            };
            let has_stopped = situation.status.last.as_ref().is_some_and(has_stopped);
            // What is missing may be only what a later release reads, which then replaces nothing.
            let is_left = match situation.config.missing.is_empty() {
                true => pod.has_stamp || health.stall.is_some() || has_stopped,
                false => facts.workload.id.is_deployment() && !health.is_replaced,
            };
            // Pins on which no pod has ever soaked are nothing to fall back on.
            let has_never_worked = situation.status.last.as_ref().is_some_and(|last| {
                pod.has_stamp && last.has_failed() && !(last.soaked || last.rolled_back)
            });
            let is_kept = is_turned_down
                && retry.is_none_or(|at| facts.now < at + soak)
                && freed(situation, pod).is_some();
            is_left && (has_never_worked || !is_kept) && rollback::due(situation).is_none()
        }
        None => {
            let is_held = |change: &_| pinning.held.contains_key(change);
            pod.has_stamp
                && !pod.is_pinned
                && is_turned_down
                // Its successor may get no pins either, as when another webhook widens what it reads.
                && situation.status.waiting.as_ref().is_some_and(|it| pod.created < it.since)
                && situation.changes.iter().any(|change| is_held(&change.source))
        }
    };
    is_suspect.then(|| match pod.condition {
        // The kubelet waits this long only after a run of crashes that a short outage does not cause.
        Condition::Crashed if pod.is_in_crash_loop() => {
            // Its successor would run a user's release, which may be broken too.
            let is_risky = pod.created < facts.notes.released && !facts.workload.id.is_deployment();
            pod.since + (soak * if is_risky { 8 } else { 2 }).min(LONG_BACK_OFF)
        }
        Condition::Unready if pod.is_stale => pod.since + facts.policy.pacing.timeout,
        _ => Timestamp::MAX,
    })
}

fn has_lost_copy(situation: &Situation, old: &OldPins) -> bool {
    old.copies.0.values().any(|copy| situation.facts.notes.gone_copies.contains(copy))
}

/// What its revision's pins have to become for its successor to read the sources, unless they are that.
fn freed(situation: &Situation, pod: &Vitals) -> Option<Repin> {
    let (facts, old) = (situation.facts, pod.old_pins.as_ref()?);
    // No pod is given a copy that is gone, and its other copies may do.
    if has_lost_copy(situation, old) {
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
