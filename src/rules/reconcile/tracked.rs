//! The decision for a workload whose ledger can be compared with the present.

use jiff::Timestamp;

use super::{
    Decision, Facts, Purpose, Unwatched, Why, Write, act,
    carried::carried,
    effect::{Delivery, Effect},
    evidence::{Evidence, is_over, pod_check},
    follow::{Followed, Need, follow},
    next::{self, Next, Step},
    pending, rollback,
    situation::Situation,
};
use crate::{
    model::{
        config::Config,
        ledger::{Ledger, Vantage},
        status::{Outcome, Status, WaitReason},
        workload::Records,
    },
    rules::{
        pacing::{Attempt, Member},
        pods::PodCheck,
    },
};

/// A request in flight, a read, a dry run and a write, if each takes until its timeout.
const SLOW_WRITE_SECONDS: i64 = 60;

pub fn decide(facts: &Facts, config: &Config, stored_ledger: Ledger) -> Decision {
    let live = facts.records;
    let stored = Status::parse(live.status.as_deref()).believable_at(facts.now);
    let (by_user, carried) = carried(facts, config, &stored_ledger, &stored).unzip();
    let ledger = stored_ledger.clone().carrying(None).with_pins_of(config);
    let ledger = ledger.with_unverified(config, facts.workload.created, stored.last.is_some());
    let mut ledger = up_to_date(facts, config, ledger, &stored);
    let mut changes = ledger.changes(config);
    let check = pod_check(facts, config, &ledger, &changes);
    let report = facts.notes.report.as_deref().filter(|report| report.basis == check.basis);

    let holdings = report.and_then(|report| report.holdings.as_ref());
    if let Some(holdings) = holdings {
        ledger = ledger.verifying(|source| holdings.unverified.contains(source));
    }

    let mut last = by_user.or_else(|| stored.last.clone());
    let followed = last.as_ref().and_then(|last| follow(facts, last, report));
    if let (Some(last), Some(followed)) = (&mut last, &followed) {
        *last = followed.applied_to(last, facts.now);
        last.rolled_back |= last.stamp != live.stamp && ledger.declines(config);
        // The source is back at what its pods hold, so no value of it is a repair any more.
        last.proves &= !(last.rolled_back
            && changes.is_empty()
            && config.missing.is_empty()
            && !ledger.declines(config));
    }
    let followed = followed.unwrap_or(Followed::from(Outcome::Unproven));
    let mut status = stored.followed(last, &live.stamp);

    let (mut evidence, is_over) = (Evidence::default(), is_over(facts, &status));
    if config.missing.is_empty() && status.run.is_none() {
        evidence = Evidence::of(facts, &ledger, &changes, report, is_over);
    }
    let mut carried = carried.unwrap_or_default();
    if evidence.confirms(config, &ledger, &changes) {
        // All its pods were created after these values, so a rollout under way is a trial of them.
        if let Some(last) = status.last.as_mut().filter(|last| last.stamp == live.stamp)
            && stored.outcome() == Some(Outcome::Running)
        {
            let mut values = pending::values(facts, config, &changes, ledger.past().seen);
            values.retain(|value| last.replace_value(value.key_id(), value.id));
            carried.extend(values);
        }
        // With nothing to renew, `seen` stays, so that a version which a slow watch has yet to bring still counts.
        if !std::mem::take(&mut changes).is_empty() {
            ledger = ledger.renewed(config, live.stamp.as_deref());
        }
        ledger = ledger.confirmed();
    }
    status.mixed = evidence.mixed(&ledger, &changes, status.mixed);
    status.pinning = config.pinning.change;
    let recovering = pending::recovering(facts, config, &ledger, &changes);
    let lingering = evidence.lingering(config, &ledger, &changes, is_over);
    let values = pending::lacking(facts, config, &ledger, &changes, &lingering);
    let is_lingering = changes.is_empty() && !lingering.is_empty();
    if is_lingering {
        changes = lingering;
    }
    let situation = Situation {
        facts,
        config,
        ledger: &ledger,
        changes,
        is_lingering,
        values,
        evidence,
        report,
        status,
    };

    let Next { step, timer, pending, needs_pods, wake } = next::choose(&situation);
    let (why, effect) = take(&situation, step);
    let settling = (why == Why::Settling && pending.is_some() && stored.waiting.is_none())
        .then(|| (situation.cause(), wake));
    let wake = wake.min(effect.wake).min(followed.wake);
    let is_quiet = why == Why::Settling && timer.is_some();
    let need = followed.pods.max(match situation.evidence {
        _ if needs_pods => Need::Now,
        Evidence::Awaited if !is_quiet => Need::Now,
        Evidence::Inconclusive => Need::Watch,
        // Its status will not change when these go, as with a Knative Service's earlier revision.
        Evidence::Found(ref found)
            if found.has_stale_predecessor && facts.workload.health.is_replaced =>
        {
            Need::Watch
        }
        _ if rollback::may_be_stuck(&situation) => Need::Watch,
        _ => Need::None,
    });
    let is_unverified =
        why == Why::Unchanged && holdings.is_none() && ledger.unverified().next().is_some();
    // An action that is yet to be written holds its slot as a pending one.
    let acting = matches!(effect.purpose, Purpose::Act(..));
    let attempt = if acting { &situation.status.last } else { &effect.status.last }
        .as_ref()
        .map(|last| Attempt { is_stalled: followed.is_stalled, carried, ..Attempt::of(last) });
    let settings = &facts.tracking.settings;
    let (step, warnings) = (effect.in_place, effect.warnings.clone());
    let (write, is_stored) = write(&situation, (&stored_ledger, &stored), why, effect, followed);
    Decision {
        why,
        write,
        wake: Some(wake).filter(|at| *at < Timestamp::MAX),
        timer,
        member: Member {
            group: settings.group.clone(),
            wave: settings.wave,
            attempt,
            pending,
            recovering,
            ..Member::default()
        },
        pod_check: (need > Need::None || is_unverified).then_some(PodCheck {
            is_urgent: need == Need::Now,
            is_routine: need == Need::None,
            ..check
        }),
        is_verifying: is_unverified && report.is_none(),
        settling,
        stuck_pod: rollback::stuck_pod(&situation),
        is_past_stored: is_stored,
        step,
        warnings,
    }
}

/// The write that a step calls for now, and whether the stored records already say all of it.
fn write(
    situation: &Situation,
    (stored_ledger, stored): (&Ledger, &Status),
    why: Why,
    effect: Effect,
    followed: Followed,
) -> (Option<Write>, bool) {
    let (live, Effect { status, delivered, purpose, notices, .. }) =
        (situation.facts.records, effect);
    let Delivery { stamp, pins, ledger } = delivered.unwrap_or_else(|| Delivery {
        stamp: live.stamp.clone(),
        pins: live.pins.clone(),
        ledger: situation.ledger.settled(situation.config, live.stamp.as_deref()),
    });
    let records = Records {
        stamp,
        pins,
        ledger: Some(ledger.encode_over(live.ledger.as_deref())),
        status: if status == *stored {
            live.status.clone()
        } else {
            status.encode_over(live.status.as_deref())
        },
    };
    if records == *live {
        return (None, true);
    }
    let has_same_entries = ledger.has_entries_of(stored_ledger);
    // A write for the ledger alone would only race the one that follows: that for the change which
    // settles or waits for its turn, or that for the end of the rollout.
    let is_followed_by_write = match why {
        Why::Settling => !has_new_doubt(stored_ledger, &ledger, stored),
        Why::AwaitingTurn => true,
        _ => {
            ledger.is_confirmed() && status.outcome() == Some(Outcome::Running) && has_same_entries
        }
    };
    if is_followed_by_write && status == *stored {
        return (None, false);
    }
    let has_no_news_of_config = has_same_entries
        && (ledger.is_confirmed() || ledger.past() == stored_ledger.past())
        && stored_ledger.past().carried.is_none()
        && matches!(
            (purpose, why),
            (Purpose::Record, Why::Unchanged)
                | (
                    Purpose::Wait(WaitReason::Canary | WaitReason::Wave | WaitReason::MaxRollouts),
                    _
                )
        );
    let write = Write {
        purpose,
        records,
        needs_read: !has_no_news_of_config,
        notices: followed.notice.into_iter().chain(notices).collect(),
        outcome: status.outcome().filter(|now| Some(*now) != stored.outcome()),
    };
    (Some(write), false)
}

/// The ledger with all that has happened to its sources since it was stored.
fn up_to_date(facts: &Facts, config: &Config, ledger: Ledger, status: &Status) -> Ledger {
    // While a change waited, later versions of it were not all stored.
    let waiting_since =
        status.waiting.as_ref().map_or(i64::MAX, |waiting| waiting.since.as_second());
    let Unwatched { since, unsaved_since, settled } =
        facts.notes.unwatched.clone().unwrap_or_default();
    // No change goes unsaved for longer than it takes to settle and to be written.
    let oldest = since - facts.tracking.settings.max_wait.as_secs() - SLOW_WRITE_SECONDS;
    let since = since.min(unsaved_since.max(oldest)).min(waiting_since);
    let unwatched_since = facts.notes.unwatched.as_ref().map(|_| since);
    let settled = settled.as_deref().filter(|_| status.waiting.is_none());
    let vantage = Vantage { now: facts.now.as_second(), unwatched_since, settled };
    ledger.with_versions(&facts.notes.versions).with_present(config, vantage)
}

/// Whether pods are in doubt while the stored records would still pass for current.
fn has_new_doubt(stored: &Ledger, new: &Ledger, status: &Status) -> bool {
    stored.is_confirmed()
        && status.waiting.is_none()
        && new.past().timelines.values().any(|timeline| timeline.has_returned())
}

fn take(situation: &Situation, step: Step) -> (Why, Effect) {
    let status = situation.status.clone();
    match step {
        Step::Rest => (Why::Unchanged, Effect::of(Status { waiting: None, ..status })),
        Step::Settle => (Why::Settling, Effect::of(status)),
        Step::Queue => (Why::AwaitingTurn, Effect::of(status)),
        Step::Wait(wait) => (Why::Waiting(wait.reason), wait.effect(situation)),
        Step::Start(start) => (Why::Changed, act::begin(situation, start)),
        Step::RollBack(before) => (Why::Failed, rollback::roll_back(situation, *before)),
        Step::Continue => (Why::InPlace, act::continue_in_place(situation)),
    }
}
