//! The decision for a workload whose ledger can be compared with the present.

use jiff::Timestamp;

use super::{
    Decision, Facts, PodTask, Purpose, Unwatched, Why, Write, act, carried,
    effect::{Delivery, Effect},
    first_pod,
    follow::{self, follow},
    inspection::{Inspection, pod_check},
    next::{self, Next, Step},
    pending, pins, rollback,
    situation::Situation,
    stuck::{self, Stuck},
};
use crate::{
    model::{
        change::{
            config::Config,
            first_pod::Way,
            ledger::{Change, Ledger, Vantage, highest_version},
            new_value::NewValue,
            status::{Outcome, Status, WaitReason},
        },
        notice::Notice,
        workload::{Annotations, vitals::Role},
    },
    rules::{
        pacing::{Followed, Member, Need, Standing, Trial},
        pods::{PodCheck, Report},
    },
};

/// A request in flight, a read, a dry run and a write, if each takes until its timeout.
const SLOW_WRITE_SECONDS: i64 = 60;

/// A workload's annotations, with all that its sources and pods have shown since they were stored.
struct Findings {
    ledger: Ledger,
    /// The sources that differ from the ledger.
    changes: Vec<Change>,
    status: Status,
    inspection: Inspection,
    followed: Option<Followed>,
    /// The values that reached its pods with no turn.
    carried: Vec<NewValue>,
}

pub fn decide(facts: &Facts, config: &Config, stored_ledger: Ledger) -> Decision {
    let stored = Status::parse(facts.annotations.status.as_deref()).believable_at(facts.now);
    let ledger = up_to_date(facts, config, stored_ledger.clone(), &stored);
    let changes = ledger.changes(config);
    let check = pod_check(facts, config, &ledger, &changes, &stored);
    let report = facts.notes.report.as_deref().filter(|report| report.basis == check.basis);
    let holdings = report.and_then(|report| report.holdings.as_ref());
    let ledger = match holdings {
        Some(holdings) => ledger.verifying(|source| holdings.unverified.contains(source)),
        None => ledger,
    };

    let findings = follow_trial(facts, config, (&stored_ledger, &stored), ledger, changes, report);
    let Findings { ledger, changes, status, inspection, followed, carried } =
        confirm(facts, config, findings);
    let lingering = inspection.lingering(facts, config, &ledger, &changes, &status);
    let is_lingering = changes.is_empty() && !lingering.is_empty();
    let mut situation = Situation {
        facts,
        config,
        ledger: &ledger,
        values: pending::lacking(
            facts,
            config,
            &ledger,
            &changes,
            &lingering,
            status.last.as_ref(),
        ),
        changes: if is_lingering { lingering } else { changes },
        is_lingering,
        inspection,
        report,
        status,
    };

    let (first, course) = first_pod::follow(&situation);
    let is_trying = first.as_ref().is_some_and(|first| first.is_under_way());
    let has_extra_pod = first.as_ref().is_some_and(|it| it.way == Way::Extra) && is_trying;
    let (first_trial, first_wake) =
        first.as_ref().map(|it| first_pod::tell::trial(facts, it)).unzip();
    situation.status.first_pod = first;

    let Next { step, timer, pending, needs_pods, wake } = next::choose(&situation, course.is_busy);
    let (why, mut effect) = take(&situation, step);
    let stuck = match is_trying || course.is_busy || effect.purpose == Purpose::FirstPod {
        true => Stuck::default(),
        false => stuck::find(&situation),
    };
    if effect.delivered.is_none() {
        effect.repin = stuck.repin.or_else(|| pins::repin(&situation));
        effect.status.unprotected = pins::unprotected(&situation);
    }
    let settling = (why == Why::Settling && pending.is_some() && stored.waiting.is_none())
        .then(|| (situation.cause(), wake))
        .filter(|_| config.missing.is_empty());
    let wake = followed.iter().map(|it| it.wake).fold(wake.min(effect.wake), Timestamp::min);
    let wake = course.wake.into_iter().chain(first_wake).fold(wake.min(stuck.wake), Timestamp::min);
    let is_quiet = why == Why::Settling && timer.is_some();
    let need = need(&situation, needs_pods, is_quiet)
        .max(stuck.need)
        .max(course.need)
        .max(followed.as_ref().map_or(Need::None, |it| it.pods));
    // A check comes before a write, and the time of an attempt is new at each decision until it is stored.
    let times = |status: &Status| status.first_pod.as_ref().map(|first| (first.began, first.ended));
    let need =
        if times(&situation.status) == times(&stored) { need } else { need.min(Need::Watch) };
    let is_unverified =
        why == Why::Unchanged && holdings.is_none() && ledger.unverified().next().is_some();
    let (workload, settings) = (facts.workload, &facts.tracking.settings);
    let (step, warnings) = (effect.in_place, effect.warnings.clone());
    let (write, is_past_stored) = write(&situation, (&stored_ledger, &stored), why, effect);
    Decision {
        why,
        write,
        wake: Some(wake).filter(|at| *at < Timestamp::MAX),
        timer,
        member: Member {
            group: settings.group.clone(),
            wave: settings.wave,
            images: workload.images,
            is_idle: workload.health.desired == Some(0),
            trial: followed.map(|followed| trial(&situation, followed, carried)),
            first_pod: first_trial.map(Box::new),
            has_extra_pod,
            pending,
            ..Member::default()
        },
        pod_check: (need > Need::None || is_unverified).then_some(PodCheck {
            is_urgent: need == Need::Now,
            is_routine: need == Need::None,
            ..check
        }),
        is_verifying: is_unverified && report.is_none(),
        settling,
        pod_task: course.task.or(stuck.pod.map(PodTask::Delete)).map(Box::new),
        is_past_stored,
        step,
        warnings,
    }
}

/// Finds how its last trial stands, and what is known of the config that its pods hold.
fn follow_trial(
    facts: &Facts,
    config: &Config,
    (stored_ledger, stored): (&Ledger, &Status),
    ledger: Ledger,
    changes: Vec<Change>,
    report: Option<&Report>,
) -> Findings {
    let (by_user, carried) = carried::by_user(facts, config, stored_ledger, stored).unzip();
    let last = by_user.or_else(|| stored.last.clone());
    let followed = last.map(|last| follow(facts, config, (&ledger, &changes), last, report));
    let status =
        stored.followed(followed.as_ref().map(|it| it.last.clone()), &facts.annotations.stamp);
    let inspection = match config.missing.is_empty() && status.run.is_none() {
        true => Inspection::of(facts, &ledger, &changes, report, &status),
        false => Inspection::default(),
    };
    Findings { ledger, changes, status, inspection, followed, carried: carried.unwrap_or_default() }
}

/// Lets the ledger say that every pod holds the present config, if they were found to.
fn confirm(facts: &Facts, config: &Config, mut found: Findings) -> Findings {
    let (health, last) = (facts.workload.health, found.status.last.as_ref());
    let is_moving = last.is_some_and(|last| last.stamp == facts.annotations.stamp)
        && found.status.outcome() == Some(Outcome::Running)
        && health.promotion.is_none();
    // A pod's resource version can be all that shows it to be stale, and setting it aside raises that.
    let mut pods = facts.notes.report.iter().flat_map(|report| report.pods());
    let began = found.status.first_pod.as_ref().map(|first| first.began);
    let has_patched_pod = found.changes.is_empty()
        && found.status.is_first_pod_of(config)
        && pods.any(|pod| matches!(pod.role, Role::Aside | Role::Displaced) && pod.started < began);
    if found.inspection.confirms(config, &found.ledger, &found.changes, is_moving)
        && !has_patched_pod
    {
        let changes = std::mem::take(&mut found.changes);
        if let Some((last, values)) =
            carried::by_pods(facts, config, (&found.ledger, &changes), &found.status)
        {
            let followed = follow(facts, config, (&found.ledger, &[]), last, None);
            found.status.last = Some(followed.last.clone());
            found.followed = Some(followed);
            found.carried.extend(values);
        }
        if !changes.is_empty() || found.status.is_first_pod_of(config) {
            found.status.first_pod = None;
        }
        if !changes.is_empty() {
            found.ledger = found.ledger.found_on_pods(config, facts.annotations.stamp.as_deref());
        }
        // Pods of an earlier template read a source whose changes restamp no longer sees.
        let mut doubted = found.ledger.past().timelines.keys();
        if (health.is_replaced || doubted.all(|it| config.readings.contains_key(it)))
            && found.inspection.holdings().is_some_and(|holdings| holdings.stale == 0)
        {
            let before = found.status.last.as_ref().and_then(|last| last.before.as_deref());
            found.ledger = found.ledger.confirmed().without_old_repins(before);
        }
    }
    // That a first pod differs from the others is no news.
    if found.status.first_pod.as_ref().is_none_or(|first| first.trial.has_failed()) {
        found.status.mixed =
            found.inspection.mixed(&found.ledger, &found.changes, found.status.mixed);
    }
    found
}

/// How much anything but its trial needs a check of its pods.
fn need(situation: &Situation, needs_pods: bool, is_quiet: bool) -> Need {
    match &situation.inspection {
        _ if needs_pods => Need::Now,
        Inspection::Awaited if !is_quiet => Need::Now,
        Inspection::Inconclusive => Need::Watch,
        // Its status will not change when these go, as with a Knative Service's earlier revision.
        Inspection::Found(found)
            if found.has_stale_predecessor && situation.facts.workload.health.is_replaced =>
        {
            Need::Watch
        }
        _ => Need::None,
    }
}

/// What pacing is to know of a trial. An action that is yet to be written counts as pending.
fn trial(situation: &Situation, followed: Followed, mut carried: Vec<NewValue>) -> Trial {
    let (Situation { facts, config, values, .. }, Followed { last, standing, slot, .. }) =
        (situation, followed);
    let is_down_on_them = standing == Standing::Failed
        && !last.rolled_back
        && facts.workload.health.desired != Some(0)
        && values.iter().all(|value| !last.changes.contains(&value.id));
    // Pods that are still on a value when it is written again try that write too.
    let version = last.version.filter(|_| !(standing.is_under_way() || is_down_on_them));
    if version != last.version && last.version < Some(highest_version(config)) {
        carried.extend(NewValue::given(&last.changes, config, facts.recent));
    }
    Trial { version: version.unwrap_or(u64::MAX), carried, ..Trial::of(last, standing, slot) }
}

/// The write that a step calls for now, and whether the stored annotations already say all of it.
fn write(
    situation: &Situation,
    (stored_ledger, stored): (&Ledger, &Status),
    why: Why,
    effect: Effect,
) -> (Option<Write>, bool) {
    let (live, Effect { status, delivered, repin, purpose, notices, .. }) =
        (situation.facts.annotations, effect);
    let Delivery { stamp, pins, ledger } = delivered.unwrap_or_else(|| Delivery {
        stamp: live.stamp.clone(),
        pins: live.pins.clone(),
        ledger: (repin.into_iter()).fold(
            situation.ledger.settled(situation.config, live.stamp.as_deref()),
            Ledger::repinned,
        ),
    });
    let annotations = Annotations {
        stamp,
        pins,
        ledger: if ledger == *stored_ledger {
            live.ledger.clone()
        } else {
            Some(ledger.encode_over(live.ledger.as_deref()))
        },
        status: if status == *stored {
            live.status.clone()
        } else {
            status.encode_over(live.status.as_deref())
        },
    };
    if annotations == *live {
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
            (Purpose::Annotate, Why::Unchanged)
                | (
                    Purpose::Wait(
                        WaitReason::Canary
                            | WaitReason::Wave
                            | WaitReason::MaxRollouts
                            | WaitReason::CannotStart
                            | WaitReason::FirstPod
                    ),
                    _
                )
        );
    // An action replaces the trial whose end this tells of.
    let ended = situation.status.last.as_ref();
    let notice = ended.and_then(|last| follow::notice(situation.facts, stored.last.as_ref(), last));
    let (first, first_before) = (status.first_pod.as_deref(), stored.first_pod.as_deref());
    let of_first_pod =
        first.and_then(|it| first_pod::tell::notice(situation.facts, first_before, it));
    let trials = |status: &'_ Status| {
        let first = status.first_pod.as_ref().map(|first| &first.trial);
        [first, status.last.as_ref()].map(|it| it.is_some_and(|it| it.no_signal && it.soaked))
    };
    let pairs = trials(&situation.status).into_iter().zip(trials(stored));
    let unheard = pairs.filter(|(now, before)| *now && !before).map(|_| Notice::no_signal());
    let [first, first_before] = [first, first_before].map(|first| first?.trial.outcome);
    let write = Write {
        purpose,
        annotations,
        needs_read: !has_no_news_of_config,
        notices: notice.into_iter().chain(of_first_pod).chain(unheard).chain(notices).collect(),
        outcome: (status.outcome().filter(|now| Some(*now) != stored.outcome()))
            .or(first.filter(|_| first != first_before)),
    };
    (Some(write), false)
}

/// The ledger with all that has happened to its sources since it was stored.
fn up_to_date(facts: &Facts, config: &Config, ledger: Ledger, status: &Status) -> Ledger {
    let waiting_since =
        status.waiting.as_ref().map_or(i64::MAX, |waiting| waiting.since.as_second());
    let Unwatched { since, unsaved_since, settled } =
        facts.notes.unwatched.clone().unwrap_or_default();
    // No change goes unsaved for longer than it takes to settle and to be written, unless one waits.
    let oldest = since - facts.tracking.settings.max_wait.as_secs() - SLOW_WRITE_SECONDS;
    let since = since.min(unsaved_since.max(oldest.min(waiting_since)));
    let unwatched_since = facts.notes.unwatched.as_ref().map(|_| since);
    let settled = settled.as_deref().filter(|_| status.waiting.is_none());
    let vantage = Vantage { now: facts.now.as_second(), unwatched_since, settled };
    let ledger = ledger.carrying(None).with_pins_of(config).with_rewrites(facts.recent);
    let ledger = ledger.with_unverified(config, facts.workload.created, status.last.is_some());
    ledger.with_versions(&facts.notes.versions).with_present(config, vantage)
}

/// Whether pods are in doubt while the stored annotations would still pass for current.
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
        Step::FirstPod(way, canary, retries) => {
            (Why::Changed, first_pod::start::begin(situation, way, canary, &retries))
        }
        Step::Start(start) => (Why::Changed, act::begin(situation, start)),
        Step::RollBack(before) => (Why::Failed, rollback::roll_back(situation, *before)),
        Step::Continue => (Why::InPlace, act::continue_in_place(situation)),
    }
}
