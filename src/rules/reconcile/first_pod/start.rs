//! Whether a change may have a first pod, and the terms on which its trial begins.

use jiff::{SignedDuration, Timestamp};

use super::attempt;
use crate::{
    model::{
        change::{
            first_pod::{FirstPod, Way},
            ledger::{config_digest, highest_version},
            new_value::NewValue,
            status::{Action, Last, Outcome, Status, WaitReason, to_the_millisecond},
        },
        digest::Tag,
        settings::OnFailure,
        workload::vitals::{Condition, Vitals},
    },
    rules::{
        gates::{LOOP_STREAK, certificate_deadline},
        holdings::Holdings,
        pacing::{Fitness, STALL, first_pod, terms::Terms},
        reconcile::{
            Purpose, act,
            effect::Effect,
            inspection::{is_changed, last_write},
            situation::Situation,
        },
    },
};

/// A pod can be ready again before a check has seen its crash.
pub(super) const CHECK_LAG: SignedDuration = SignedDuration::from_secs(15);

/// How it can try the values that wait on one pod now, if it can.
pub fn way(situation: &Situation) -> Option<Way> {
    way_for_any(situation).filter(|_| !needs_repair(situation))
}

/// Likewise, however its other pods are doing.
fn way_for_any(situation: &Situation) -> Option<Way> {
    // A rollout under way would go on making pods.
    way_at_rest(situation).filter(|_| !situation.facts.workload.health.is_rolling)
}

fn way_at_rest(situation: &Situation) -> Option<Way> {
    let facts = situation.facts;
    first_pod::way(facts.workload, &facts.tracking.settings).ok().filter(|_| is_fit(situation))
}

/// Whether the change is one that a first pod can try.
fn is_fit(situation: &Situation) -> bool {
    let facts = situation.facts;
    facts.policy.pacing.canaries > 0
        && !situation.values.is_empty()
        && (!situation.is_lingering || is_undelivered(situation))
        && *facts.annotations == facts.workload.annotations
        && situation.status.run.is_none()
        && act::chosen(situation).action == Action::Rollout
        && !is_restless(situation)
        && !situation.status.first_pod.as_ref().is_some_and(|first| first.has_given_up())
}

/// Whether the ledger has values that no pod is known to hold, as after a release that failed to start one.
fn is_undelivered(situation: &Situation) -> bool {
    let lack_them = |found: &Holdings| found.lingering == found.pods;
    situation.status.is_first_pod_of(situation.config)
        || situation.inspection.holdings().is_some_and(lack_them)
}

/// Until when the values wait for a rollout of proven ones to end, so that they can have a first pod.
/// They may be what a stalled rollout needs, and a revert is how a person stops one.
pub fn awaits_rollout(situation: &Situation) -> Option<Timestamp> {
    let Situation { facts, config, ledger, status, .. } = situation;
    let last = status.last.as_ref();
    let is_proven = last.is_none_or(|last| {
        !last.is_open() || (last.proves && !last.canary && last.outcome == Some(Outcome::Running))
    });
    let began = last.map_or(facts.notes.released, |last| last.at.max(facts.notes.released));
    let stalls = began.max(facts.notes.progressed) + STALL;
    let mut pods = situation.last_seen_pods();
    let waits = facts.workload.health.is_rolling
        && is_proven
        && !pods.any(|pod| pod.has_stamp && (pod.is_broken() || pod.crashes > 0 && pod.is_down()))
        && facts.now < stalls
        && !ledger.is_previous(config)
        && way_at_rest(situation).is_some();
    waits.then_some(stalls)
}

/// Whether its last rollout is failing, so that the next cannot wait for a first pod. It can while
/// only one pod is in trouble, or enough serve and one has soaked, or their alert has ended, or all
/// are up for now. A revert does not wait for those.
pub fn needs_repair(situation: &Situation) -> bool {
    let Situation { facts, config, ledger, status, .. } = situation;
    let failing = status.last.as_ref().filter(|last| last.is_failing() && !last.rolled_back);
    let (Some(last), health) = (failing, facts.workload.health) else { return false };
    let lasted = SignedDuration::from_secs(last.crash.map_or(0, |crash| crash.lasted.into()));
    let pods = situation.last_seen_pods();
    // A pod that is ready may only be between two crashes, or serve errors.
    let is_sound = |pod: &&Vitals| {
        let is_spared =
            pod.crashes == 0 || last.crash.is_some_and(|it| pod.since + CHECK_LAG < it.at);
        pod.is_ready()
            && last.alerted.is_none()
            && (is_spared || pod.since + lasted * 2 <= facts.notes.checked())
    };
    let (sound, shaky): (Vec<_>, Vec<_>) = pods.partition(is_sound);
    // Config on which it was broken is none to go back to.
    let is_revert = ledger.is_previous(config) && last.proves && last.repairs.is_empty();
    let is_victim = |pod: &&&Vitals| !pod.is_first_pod() && pod.condition != Condition::CannotStart;
    let has_one_victim =
        shaky.iter().filter(is_victim).count() <= 1 && !sound.is_empty() && !is_revert;
    let ready = health.counts.ready + u32::from(situation.has_pod_aside(SignedDuration::ZERO));
    let enough = health.least_ready.min(health.counts.total.saturating_sub(1)).max(2);
    let calm = last.alerted.and_then(|it| it.ended).filter(|_| last.crash.is_none());
    let has_calmed = calm.is_some_and(|at| at + facts.tracking.settings.canary_soak <= facts.now);
    let is_serving = last.soaked && ready >= if situation.may_cure() { enough } else { 1 };
    let is_up = health.is_replaced && Some(ready.into()) >= health.desired;
    let has_recovered = is_up && last.crash.is_some_and(|crash| crash.lasted == 0 || !is_revert);
    !(has_one_victim || has_calmed || is_serving || has_recovered)
}

/// A key that never rests would never be tried to the end. A person who corrects one a few times
/// does not take that long, and keeps the first pod.
fn is_restless(situation: &Situation) -> bool {
    let Status { first_pod, waiting, .. } = &situation.status;
    let (now, timeout) = (situation.facts.now, situation.facts.policy.pacing.timeout);
    let is_overdue = waiting.as_ref().is_some_and(|it| it.since + timeout <= now);
    // It has rested if a first pod has had its verdict on these values, or would have but for Prometheus.
    let is_judged = first_pod.as_deref().is_some_and(|FirstPod { trial, config, .. }| {
        (config.is_some() && trial.has_failed()) || trial.no_signal || trial.alerted.is_some()
    });
    // A program that writes its own config rests only because it is slowed.
    let is_still = last_write(situation.facts, situation.ledger) + timeout / 2 <= now
        && situation.waits_for() != Some(WaitReason::Slowed);
    !(is_judged || is_still) && situation.streak() >= LOOP_STREAK && is_overdue
}

/// Like [`way`], for values that have failed on this workload. They may cost it that one pod again.
pub fn way_to_retry(situation: &Situation) -> Option<Way> {
    let has_ready_pod = situation.facts.workload.health.counts.ready > 0;
    way_for_stuck_pod(situation)
        .or(way_for_any(situation).filter(|_| has_ready_pod || can_put_back(situation)))
}

/// A pod that is down on old pins has nothing to lose, and without pins would be trying the values.
pub fn way_for_stuck_pod(situation: &Situation) -> Option<Way> {
    let facts = situation.facts;
    let is_stuck = |pod: &Vitals| pod.has_stamp && pod.is_down() && pod.old_pins.is_some();
    let (last, health) = (situation.status.last.as_ref(), facts.workload.health);
    // That very pod can keep a rollback from ending.
    let is_at_rest = last.is_some_and(|it| it.rolled_back)
        || !(health.is_rolling || last.is_some_and(|it| it.is_failing() || it.is_under_way()));
    let may_replace = situation.last_seen_pods().any(is_stuck)
        && is_at_rest
        && first_pod::refusal(facts.workload, &facts.tracking.settings).is_none()
        && !health.is_complete
        && is_fit(situation)
        && can_put_back(situation);
    may_replace.then_some(Way::Replace)
}

/// Whether a first pod that it gets in this way can be taken away again.
pub fn is_harmless(situation: &Situation, way: Way) -> bool {
    way == Way::Extra || can_put_back(situation)
}

/// Whether the successor of a first pod that is taken away gets the old config, and may.
pub fn can_put_back(situation: &Situation) -> bool {
    let Situation { facts, config, changes, .. } = situation;
    changes.iter().all(|change| config.pinning.held.contains_key(&change.source))
        && facts.tracking.settings.on_failure == OnFailure::Rollback
        && certificate_deadline(changes).is_none_or(|deadline| facts.now < deadline)
}

/// Begins the trial. `retries` are those of its values that have failed before.
pub fn begin(situation: &Situation, way: Way, canary: bool, retries: &[Tag]) -> Effect {
    let Situation { facts, config, changes, values, status, .. } = situation;
    let (workload, now) = (facts.workload, to_the_millisecond(facts.now));
    let trial = Last {
        outcome: Some(Outcome::Running),
        streak: situation.streak(),
        release: Some(workload.release),
        version: Some(highest_version(config)),
        images: Some(workload.images),
        ..Last::new(Action::Rollout, now, situation.cause(), facts.annotations.stamp.clone())
    };
    let rolled_back = status.last.as_ref().filter(|last| last.rolled_back && last.is_open());
    let before = status.first_pod.as_ref().map(|first| &first.trial).or(rolled_back);
    let (fitness, report) = (Fitness::Sound, situation.report);
    // A source that is back at what most of its pods run on is not to share the blame.
    let is_back = |value: &NewValue| {
        let timeline = situation.ledger.past().timelines.get(&value.source);
        timeline.is_some_and(|it| it.is_back_at_first() && !is_changed(changes, &value.source))
    };
    let values: &Vec<_> = &values.iter().filter(|value| !is_back(value)).cloned().collect();
    let mut trial =
        Terms { workload, fitness, canary, values, present: &[], report }.apply(trial, before);
    // With nothing replaced, a failure goes on being those values', and no other's.
    let is_kept = |before: &&Last| {
        before.is_failing() && before.changes.iter().all(|id| trial.changes.contains(id))
    };
    let kept = before.filter(is_kept);
    let suspects = kept.map_or(retries, |before| &before.changes);
    if !suspects.is_empty() {
        trial.failure = kept.and_then(|before| before.failure.clone());
        trial.excused = kept.map_or(Vec::new(), |before| before.excused.clone());
        trial.alerted = kept.and_then(|before| before.alerted);
        trial.retries =
            kept.map_or(0, |it| it.retries).saturating_add((!retries.is_empty()).into());
        (trial.proves, trial.repairs) = (false, suspects.into());
    }
    let is_pinned = changes.iter().any(|change| config.pinning.pins.has(&change.source));
    let first = FirstPod {
        trial,
        config: Some(config_digest(config)),
        pins: is_pinned.then(|| config.pinning.next_pins().unwrap_or_default()),
        way,
        attempts: 0,
        began: now,
        ended: Some(now),
        replicas: 0,
        after: status.first_pod.as_ref().map_or(now, |first| first.after),
        displaced: None,
        pod: None,
        soaks_at: None,
    };
    let (first, _) = attempt::begin(situation, first);
    let waiting = Some(super::tell::wait(situation, &first).stored(situation));
    let status = Status { first_pod: Some(first.into()), waiting, ..status.clone() };
    Effect { purpose: Purpose::FirstPod, ..Effect::of(status) }
}
