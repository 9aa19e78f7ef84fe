//! Rolls a failed rollout back to its previous pins, and keeps it there.
//!
//! By itself, restamp takes back only values that the workload never proved, and only to config
//! that can still work.

use jiff::Timestamp;

use super::{Purpose, effect::Delivery, effect::Effect, situation::Situation, wait::Wait};
use crate::{
    model::{
        Name,
        change::{
            brake::Order,
            config::Pinning,
            status::{Action, Last, Revision, Status, WaitReason, to_the_millisecond},
        },
        notice::{Notice, Reason},
        settings::OnFailure,
        workload::{Workload, pins::Pins, vitals::Vitals},
    },
    rules::{gates::certificate_deadline, holdings::Holdings, pods::Report},
};

/// What the trial `new` could go back to. `None` unless all that changed is pinned.
pub fn fallback(situation: &Situation, new: &Last) -> Option<Box<Revision>> {
    let Situation { facts, config, changes, status, .. } = situation;
    let is_pinned = changes.iter().all(|change| config.pinning.held.contains_key(&change.source));
    if situation.is_lingering || !is_pinned || situation.gates(false).is_released {
        return None;
    }
    let (annotations, &Workload { release, health, .. }) = (facts.annotations, facts.workload);
    let open =
        status.last.as_ref().filter(|last| last.is_open() && last.stamp == annotations.stamp);
    let earlier =
        open.and_then(|last| last.before.clone()).filter(|before| before.release == release);
    let present = |unproven: bool| {
        let (stamp, pins) = (annotations.stamp.clone(), config.pinning.pins.encode()?);
        Some(Box::new(Revision { stamp, pins, release, until: None, unproven }))
    };
    let is_failing = open.is_some_and(|last| {
        last.is_failing() && last.images == new.images && !last.has_got_over_crashes(health)
    });
    let is_revert = match &earlier {
        Some(to) => !to.unproven && config.pinning.next_pins().as_ref() == Some(&to.pins),
        None => open.is_some_and(|last| !last.soaked) && new.returns,
    };
    let mut pods = situation.report.iter().flat_map(|report| report.pods());
    // Pods of other templates can have the same stamp, but none that was made for the open trial.
    let began = open.filter(|last| last.release == Some(release)).map(|last| last.at.as_second());
    let is_new = |pod: &Vitals| began.is_some_and(|began| pod.created.as_second() >= began);
    let has_ready_pod = health.has_new_ready_pod()
        || pods.any(|pod| pod.has_stamp && pod.is_ready() && is_new(pod));
    let was_revert = open.is_some_and(|last| last.returns);
    let mut before = match earlier {
        // A revert puts the proven pins on trial, and their password may have been revoked meanwhile.
        _ if is_revert && health.is_complete && !is_failing => present(true),
        // It had been reverted, so the earlier pins hold a value that a person has taken back.
        Some(earlier) if !is_failing && (earlier.unproven || (was_revert && has_ready_pod)) => {
            present(false)
        }
        Some(earlier) => Some(Box::new(Revision { unproven: false, ..*earlier })),
        // Pins that are still on trial will do if a pod is ready on them.
        None if is_revert || (open.is_some() && !has_ready_pod) => None,
        None => present(false).filter(|_| new.can_blame()),
    }?;
    before.until = before.until.into_iter().chain(certificate_deadline(changes)).min();
    Some(before)
}

/// The revision to go back to now, if its last rollout has failed.
pub fn due(situation: &Situation) -> Option<Box<Revision>> {
    let facts = situation.facts;
    let last = situation.status.last.as_ref().filter(|last| last.has_failed())?;
    let before = last.before.as_ref().filter(|before| before.release == facts.workload.release)?;
    let before = soaked_since(situation, last, before).unwrap_or_else(|| before.clone());
    let health = facts.workload.health;
    let is_released = || {
        let mut tried = facts.recent.iter().filter(|value| last.changes.contains(&value.id));
        let namespace = &facts.workload.id.namespace;
        tried
            .any(|value| facts.brakes.order_on(namespace, value, facts.now) == Some(Order::Release))
    };
    // A repair takes one rollout, where a rollback first would take two.
    let has_repair = || {
        situation.waits_for() != Some(WaitReason::Halted)
            && situation.config.missing.is_empty()
            && situation.may_cure()
    };
    // Going back does nothing for a pod of an earlier revision that is starting, or down.
    let is_short = |report: &Report| {
        let old = report.pods().filter(|pod| !(pod.has_stamp || pod.is_ready()));
        health.counts.ready as usize + old.count() < health.least_ready as usize
    };
    let is_due = last.action == Action::Rollout
        && last.can_blame()
        && last.stamp == facts.annotations.stamp
        && !last.rolled_back
        && !last.crash.is_some_and(|crash| crash.outlasted)
        // After a revert, it is back already.
        && situation.config.pinning.pins.encode().as_ref() != Some(&before.pins)
        // While enough pods serve, a user's own gate will fail, and going back would turn it green.
        && (!last.by_user || situation.report.is_some_and(is_short))
        && facts.tracking.settings.on_failure == OnFailure::Rollback
        && before.until.is_none_or(|until| facts.now < until)
        && can_pin(situation, &before)
        && situation.gates(false).brake().is_none()
        // An alert about values that the canaries have proven is more likely about something else.
        && (last.canary || last.alerted.is_none() || last.crash.is_some())
        && !is_released()
        && !has_repair();
    is_due.then_some(before)
}

/// A later revision than `before`, which `last` overtook, and on which a pod has soaked since.
fn soaked_since(situation: &Situation, last: &Last, before: &Revision) -> Option<Box<Revision>> {
    let (facts, report) = (situation.facts, situation.facts.notes.report.as_ref()?);
    let (began, soak) = (last.since?.as_second(), facts.tracking.settings.canary_soak);
    let has_soaked = |pod: &&Vitals| {
        pod.is_ready() && pod.created.as_second() >= began && pod.since + soak <= report.at
    };
    let old = report.pods().filter(has_soaked).find_map(|pod| pod.old_pins.as_ref())?;
    let pins = facts.annotations.pins_of(old.stamp.as_deref(), old.pins.as_deref()).encode()?;
    Some(Box::new(Revision { stamp: old.stamp.clone(), pins, ..before.clone() }))
}

/// Whether new pods would get the copies of that revision, of all the sources in which it differs.
fn can_pin(situation: &Situation, before: &Revision) -> bool {
    let (pins, Pinning { pins: present, next, .. }) =
        (Pins::parse(Some(&before.pins)), &situation.config.pinning);
    !situation.has_lost_copy(&pins)
        && pins.differing(present).all(|source| {
            next.iter().any(|copy| copy.source == *source)
                || !situation.config.readings.contains_key(&*source.to_string())
                || situation.config.missing.iter().any(|missing| missing.source == *source)
        })
}

pub fn roll_back(situation: &Situation, before: Revision) -> Effect {
    let Situation { facts, config, status, .. } = situation;
    let Some(failed) = &status.last else { return Effect::of(status.clone()) };
    let (restored, left) = (Pins::parse(Some(&before.pins)), &config.pinning.pins);
    // With one of the values replaced, the source holds something that nobody has tried.
    let is_replaced = situation.may_cure();
    let ledger = situation.ledger.rolled_back(config, before.stamp.as_deref()).declining(
        config,
        restored.differing(left).filter(|_| !is_replaced),
        &failed.changes,
    );
    let (pins, ledger) = ledger.pinning(&before.stamp, Some(before.pins));
    let cause = &failed.cause;
    let message = format!(
        "rolled back to the config that its pods had before {cause} changed; the source still has the new value, so fix or revert it there"
    );
    let went_back = Some(to_the_millisecond(facts.now));
    let last = Some(Last { rolled_back: true, went_back, before: None, ..failed.clone() });
    let waiting = Some(wait(situation, cause).stored(situation));
    Effect {
        delivered: Some(Delivery { stamp: before.stamp, pins, ledger }),
        purpose: Purpose::RollBack,
        notices: vec![Notice::new(Reason::RolledBack, message).about(cause)],
        ..Effect::of(Status { last, waiting, ..Status::default() })
    }
}

/// A rollback to older pins sticks until a value that it turned down is replaced or released, or
/// is due to be tried again. Changes to other keys wait behind it.
pub fn sticks(situation: &Situation) -> Option<Wait> {
    let Situation { facts, config, ledger, status, .. } = situation;
    let retry = status.last.as_ref().and_then(|last| last.retry);
    // A person's undo stands, unless its own pods are broken.
    let mut pods = situation.last_seen_pods();
    let has_not_helped = pods.any(|pod| pod.has_stamp && pod.is_broken());
    // The pins that it went back to may hold one of the values that failed.
    let replaces_one = |last: &Last| {
        (last.went_back.is_some() || has_not_helped)
            && situation.values.iter().any(|value| value.replaces_one_of(last))
    };
    if !ledger.declines(config)
        || is_moot(situation)
        || status.last.as_ref().is_some_and(replaces_one)
        || situation.gates(false).is_released
        || retry.unwrap_or(Timestamp::MAX) <= facts.now
    {
        return None;
    }
    let cause = situation.cause();
    Some(match retry {
        None => wait(situation, &cause),
        Some(_) => {
            let message = format!(
                "it was rolled back, but its pods fail on the old config too, so the change to {cause} will be tried again"
            );
            Wait { until: retry, ..Wait::new(WaitReason::RolledBack, message) }
        }
    })
}

/// Whether every pod is up on what was turned down, as where no pin could keep it out, and the
/// rollback only keeps something else waiting.
fn is_moot(situation: &Situation) -> bool {
    let Situation { facts, config, ledger, changes, inspection, .. } = situation;
    let is_declined = |source: &Name| ledger.past().declined.contains_key(source);
    let has_all = |found: &Holdings| found.outdated == 0 && !found.sources.iter().any(is_declined);
    facts.workload.health.is_sound()
        && inspection.holdings().is_some_and(has_all)
        && (!config.pinning.held.keys().any(is_declined)
            || changes.iter().any(|it| !is_declined(&it.source)))
}

fn wait(situation: &Situation, cause: &str) -> Wait {
    let message = format!(
        "it was rolled back, and its pods are pinned to older content of {cause}; change the source, or run restamp release {}",
        situation.facts.workload.id.as_arguments()
    );
    Wait::new(WaitReason::RolledBack, message)
}
