//! The decision for a workload whose ledger can be compared with the present.

use jiff::Timestamp;

use super::{
    Decision, Facts, Purpose, Why, Write, act,
    effect::Effect,
    evidence::{Evidence, pod_check},
    follow::follow,
    next::{self, Next, Step},
    situation::Situation,
};
use crate::{
    model::{
        config::Config,
        ledger::{Ledger, Vantage},
        status::{Outcome, Status, WaitReason},
        workload::Records,
    },
    rules::{pacing::Attempt, pods::PodCheck},
};

pub fn decide(facts: &Facts, config: &Config, stored_ledger: Ledger) -> Decision {
    let live = facts.records;
    let stored = Status::parse(live.status.as_deref()).believable_at(facts.now);
    let followed = stored.last.as_ref().and_then(|last| follow(facts, last));
    let mut status = stored.followed(followed.as_ref().map(|found| found.outcome), &live.stamp);
    let followed = followed.unwrap_or(Outcome::Unproven.into());

    let mut ledger = up_to_date(facts, config, stored_ledger.clone(), &stored);
    let mut changes = ledger.changes(config);
    let check = pod_check(facts, config, &ledger);
    let mut evidence = Evidence::default();
    if config.missing.is_empty() && status.run.is_none() {
        evidence = Evidence::of(facts, &ledger, &changes, &check);
    }
    if evidence.confirms(&ledger, &changes) {
        ledger = ledger.renewed(config, live.stamp.as_deref()).confirmed();
        changes.clear();
    }
    status.mixed = evidence.mixed(&ledger, &changes, status.mixed);
    let lingering = if changes.is_empty() { evidence.lingering(facts, config) } else { Vec::new() };
    let is_lingering = !lingering.is_empty();
    changes.extend(lingering);
    let situation =
        Situation { facts, config, ledger: &ledger, changes, is_lingering, evidence, status };

    let Next { step, timer, candidate, wake } = next::choose(&situation);
    let is_settling = matches!(step, Step::Settle);
    let (why, effect) = take(&situation, step);
    let Effect { status, delivered, purpose, notices, warnings, in_place, .. } = effect;
    let (stamp, new_ledger) = delivered
        .unwrap_or_else(|| (live.stamp.clone(), ledger.settled(config, live.stamp.as_deref())));
    let records = Records {
        stamp,
        ledger: Some(new_ledger.encode_over(live.ledger.as_deref())),
        status: if status == stored {
            live.status.clone()
        } else {
            status.encode_over(live.status.as_deref())
        },
    };
    // A write for the ledger alone would only race the one that follows: that for the change which
    // settles or waits for its turn, or that for the end of the rollout.
    let is_followed_by_write = is_settling
        || why == Why::AwaitingTurn
        || (new_ledger.is_confirmed()
            && status.outcome() == Some(Outcome::Running)
            && new_ledger.has_entries_of(&stored_ledger));
    let can_wait = is_followed_by_write
        && status == stored
        && !(is_settling && has_new_doubt(&stored_ledger, &new_ledger, &stored));

    // An action that is yet to be written holds its slot as a candidate.
    let last = if matches!(purpose, Purpose::Act(..)) { &stored.last } else { &status.last };
    let attempt = last.as_ref().and_then(Attempt::of);
    let is_urgent = matches!(situation.evidence, Evidence::Awaited)
        && !(is_settling && timer.is_some())
        && why != Why::Waiting(WaitReason::QuietPeriod);
    let needs_pods =
        is_urgent || followed.needs_pods || matches!(situation.evidence, Evidence::Inconclusive);
    let is_stored = records == *live;
    let write = (!is_stored && !can_wait).then(|| Write {
        purpose,
        records,
        notices: followed.notice.into_iter().chain(notices).collect(),
        outcome: status.outcome().filter(|now| Some(*now) != stored.outcome()),
    });
    Decision {
        why,
        write,
        wake: Some(wake.min(effect.wake).min(followed.wake)).filter(|at| *at < Timestamp::MAX),
        timer,
        healthy_since: followed.healthy_since,
        attempt,
        candidate,
        pod_check: needs_pods.then_some(PodCheck { is_urgent, ..check }),
        is_past_stored: is_stored,
        step: in_place,
        warnings,
    }
}

/// The ledger with all that has happened to its sources since it was stored.
fn up_to_date(facts: &Facts, config: &Config, ledger: Ledger, status: &Status) -> Ledger {
    // While a change waited, later versions of it were not all stored.
    let waiting_since =
        status.waiting.as_ref().map_or(i64::MAX, |waiting| waiting.since.as_second());
    let unwatched_since = facts.notes.unwatched_since.map(|since| since.min(waiting_since));
    let vantage = Vantage { now: facts.now.as_second(), unwatched_since };
    ledger.with_versions(&facts.notes.versions).with_present(config, vantage)
}

/// Whether pods are in doubt while the stored records would still pass for current.
fn has_new_doubt(stored: &Ledger, new: &Ledger, status: &Status) -> bool {
    stored.is_confirmed()
        && status.waiting.is_none()
        && new.past().timelines.values().any(|timeline| timeline.is_reverted())
}

fn take(situation: &Situation, step: Step) -> (Why, Effect) {
    let status = situation.status.clone();
    match step {
        Step::Rest => (Why::Unchanged, Effect::of(Status { waiting: None, ..status })),
        Step::Settle => (Why::Settling, Effect::of(status)),
        Step::Queue => (Why::AwaitingTurn, Effect::of(status)),
        Step::Wait(wait) => (Why::Waiting(wait.reason), wait.effect(situation)),
        Step::Start(start) => (Why::Changed, act::begin(situation, start)),
        Step::Continue => (Why::InPlace, act::continue_in_place(situation)),
    }
}
