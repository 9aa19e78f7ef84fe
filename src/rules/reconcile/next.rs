//! Chooses what happens next to a tracked workload.

use jiff::{SignedDuration, Timestamp};

use super::{
    act::Start,
    first_pod,
    inspection::{Inspection, last_write},
    pending,
    retry::{self, Refused},
    rollback,
    situation::Situation,
    wait::Wait,
};
use crate::{
    model::{
        change::{
            first_pod::Way,
            ledger::config_digest,
            status::{Outcome, Revision, WaitReason},
        },
        digest::Tag,
        text::listed,
    },
    rules::{
        gates::{Obstacle, Passage},
        pacing::{Answer, Fitness, Pending, STALL, Stage, Tried},
        quiet::Timer,
    },
};

/// Tools delete and create a source within moments; a warning about that would be noise.
const MISSING_GRACE: SignedDuration = SignedDuration::from_secs(3);
/// Time for a pod to be scheduled and to mount its volume, at which the driver makes its `secretObjects`.
const CSI_GRACE: SignedDuration = SignedDuration::from_mins(2);
/// The longest quiet period of a repair.
const REPAIR_QUIET: SignedDuration = SignedDuration::from_secs(1);
/// That of a change that is part of a release. A tool writes its files within moments of each other.
const RELEASE_QUIET: SignedDuration = SignedDuration::from_millis(250);
const WATCH_SKEW: SignedDuration = SignedDuration::from_secs(2);
/// A wait for a slot that is over sooner is not worth a write.
const TURN_GRACE: SignedDuration = SignedDuration::from_secs(2);

/// Nor is the change from a wait for canaries to one for a slot, which most readers go through.
const SLOT_GRACE: SignedDuration = SignedDuration::from_secs(60);

pub enum Step {
    /// Nothing has changed.
    Rest,
    /// A source is still being written, or has only just been. A deployment tool may be about to
    /// write the workload, and a write of restamp's would make that conflict.
    Settle,
    /// The scheduler has not answered yet, or has named a later start.
    Queue,
    Wait(Wait),
    /// With whether it is a canary, and the values that it tries again.
    FirstPod(Way, bool, Vec<Tag>),
    Start(Start),
    RollBack(Box<Revision>),
    /// A reload or an eviction is under way.
    Continue,
}

/// The step, and what the controller has to carry to the next decision.
pub struct Next {
    pub step: Step,
    pub timer: Option<Timer>,
    pub pending: Option<Pending>,
    /// Only a check of its pods can say how good a canary it is.
    pub needs_pods: bool,
    pub wake: Timestamp,
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        Self { step, timer: None, pending: None, needs_pods: false, wake: Timestamp::MAX }
    }
}

/// While it `is_busy` with the pods of a first pod's trial, nothing else starts.
pub fn choose(situation: &Situation, is_busy: bool) -> Next {
    if let Some(first) = situation.status.first_pod.as_ref().filter(|first| first.is_under_way()) {
        return Step::Wait(first_pod::tell::wait(situation, first)).into();
    }
    match choose_freely(situation) {
        next @ Next { step: Step::Wait(_) | Step::Settle, .. } => next,
        next if is_busy => Next { step: Step::Queue, ..next },
        next => next,
    }
}

fn choose_freely(situation: &Situation) -> Next {
    let Situation { facts, config, changes, status, .. } = situation;
    if let Some(before) = rollback::due(situation) {
        let pending = pending::rollback(situation);
        // A pod may have soaked on the values while the rollback waited for its turn.
        let is_check_old = facts.notes.checked() + STALL < facts.now;
        let begin = |_, _| if is_check_old { Step::Queue } else { Step::RollBack(before) };
        let (step, wake) = take_turn(situation, &pending, Timestamp::MIN, begin);
        let needs_pods = is_check_old && matches!(step, Step::Queue);
        return Next { pending: Some(pending), needs_pods, wake, ..step.into() };
    }
    if !config.missing.is_empty() {
        let pending = pending::kept_out(situation, WaitReason::MissingSource);
        return Next { pending, ..for_missing_sources(situation) };
    }
    if changes.is_empty() && status.run.is_none() {
        return match (unmoved(situation), &situation.inspection) {
            (Some(wait), _) => Step::Wait(wait).into(),
            (None, Inspection::TooEarly(ready)) => Next { wake: *ready, ..Step::Settle.into() },
            (None, Inspection::Awaited) => Step::Settle.into(),
            // The write that recorded the wait has yet to be observed. Clearing it now would start a loop.
            (None, _) if status.mixed.is_some() && !facts.workload.health.is_observed => {
                Step::Settle.into()
            }
            (None, _) => Step::Rest.into(),
        };
    }
    if let Some(first) = status.first_pod.as_ref().filter(|it| it.has_passed() || it.has_given_up())
    {
        let due = first.ended.unwrap_or(facts.now);
        return for_settled_change(situation, pending::pending(situation, due), due);
    }
    let undone = || Some(Refused { wait: undone(situation)?, retry: None });
    if let Some(refused) = retry::refused(situation).or_else(undone) {
        return for_refused_values(situation, refused);
    }
    let (settings, digest) = (&facts.tracking.settings, config_digest(config));
    if status.run.is_some_and(|run| run.config == digest) {
        return match situation.gates(false).brake() {
            Some(obstacle) => Step::Wait(Wait::behind(situation, obstacle)).into(),
            None => Step::Continue.into(),
        };
    }
    let timer = Timer::observe(facts.notes.timer, digest, facts.now, settings.quiet_period);
    let pending = pending::pending(situation, timer.since());
    let by_user = is_part_of_release(situation, timer);
    let longest = match pending.is_repair() {
        _ if by_user => RELEASE_QUIET,
        true => REPAIR_QUIET,
        false => SignedDuration::MAX,
    };
    let quiet = settings.quiet_period.min(longest);
    let mut due = timer.due(quiet, settings.max_wait);
    if situation.is_lingering {
        // They are found some time after the write that left them behind, from which the quiet period counts.
        due = due.min(last_write(facts, situation.ledger) + quiet);
    }
    let next = if facts.now < due {
        let pending = Some(Pending { stage: Stage::Settling, ..pending });
        Next { wake: due, pending, ..Step::Settle.into() }
    } else if by_user {
        let start = Start { fitness: pending.fitness, canary: true, is_repair: false, by_user };
        Next { pending: Some(pending), ..Step::Start(start).into() }
    } else {
        let (pending, offers_at) = retry::behind_halt(situation, pending);
        let next = for_settled_change(situation, pending, due);
        Next { wake: next.wake.min(offers_at), ..next }
    };
    Next { timer: Some(timer), ..next }
}

/// The workload waits as it did until a retry has begun.
fn for_refused_values(situation: &Situation, Refused { wait, retry }: Refused) -> Next {
    let next = match retry {
        Some((failed, due)) if due <= situation.facts.now => {
            for_settled_change(situation, retry::after_failure(situation, failed), due)
        }
        _ => {
            let wake = retry.map_or(Timestamp::MAX, |(_, due)| due);
            Next { pending: pending::kept_out(situation, wait.reason), wake, ..Step::Queue.into() }
        }
    };
    match next.step {
        Step::Start(_) | Step::FirstPod(..) => next,
        _ => Next { step: Step::Wait(wait), ..next },
    }
}

/// Whether these changes came within the quiet period after a user's release, as from a file that
/// sorts after the workload's. Its new pods are pinned to the config from before them, so it follows
/// at once. A release whose pods are all up on that config is in no hurry.
fn is_part_of_release(situation: &Situation, timer: Timer) -> bool {
    let Situation { facts, config, changes, .. } = situation;
    let notes = facts.notes;
    // The two watches are not in step.
    notes.released <= notes.sources_moved + WATCH_SKEW
        && timer.since().max(notes.sources_moved)
            <= notes.released + facts.tracking.settings.quiet_period
        && !(situation.is_lingering || situation.ledger.past().undone)
        && situation.waits_for().is_none()
        && changes.iter().any(|change| config.pinning.held.contains_key(&change.source))
        && situation.gates(false).brake().is_none()
}

/// An undo sticks: the pods that survived it stay until the config changes again, or a release.
fn undone(situation: &Situation) -> Option<Wait> {
    let past = situation.ledger.past();
    if !(situation.is_lingering && past.undone)
        || situation.timelines().any(|timeline| timeline.has_changed_after(past.seen))
        || situation.gates(false).is_released
    {
        return None;
    }
    let message = format!(
        "a rollback kept pods that hold older content of {}; to replace them, run restamp release {}",
        situation.cause(),
        situation.facts.workload.id.as_arguments()
    );
    Some(Wait::new(WaitReason::RolledBack, message))
}

/// The wait of a workload whose stamp has moved while its pods have not.
fn unmoved(situation: &Situation) -> Option<Wait> {
    let last = situation.status.last.as_ref()?;
    let why = match (last.outcome?, situation.facts.workload.health.stall) {
        (Outcome::CannotStart, _) => {
            let why = last.failure.as_deref().unwrap_or_default();
            let message = format!("{} changed, but its new pods cannot start: {why}", last.cause);
            return Some(Wait::new(WaitReason::CannotStart, message));
        }
        (Outcome::Stuck, _) => "a broken pod keeps the rollout from starting; delete it".into(),
        (Outcome::Blocked, Some(stall)) => stall.to_string(),
        (Outcome::Blocked, None) => "the rollout has not finished".into(),
        _ => return None,
    };
    let message = format!("{} changed, and pods still hold the old: {why}", last.cause);
    Some(Wait::new(WaitReason::CannotMove, message))
}

fn for_missing_sources(situation: &Situation) -> Next {
    let Situation { facts, config, .. } = situation;
    let message = format!(
        "required config is missing, so new pods could not start and no rollout will begin: {}",
        listed(&config.missing)
    );
    let wait = Step::Wait(Wait::new(WaitReason::MissingSource, message));
    // Once it is reported the timer goes, so that what comes back gets a quiet period of its own.
    if situation.waits_for() == Some(WaitReason::MissingSource) {
        return wait.into();
    }
    let (grace, longest) = match config.may_await_csi() {
        // The driver deletes what it synced along with the last pod.
        true if facts.workload.health.desired == Some(0) => return Step::Rest.into(),
        true => (CSI_GRACE, CSI_GRACE),
        false => (facts.tracking.settings.quiet_period.min(MISSING_GRACE), MISSING_GRACE),
    };
    let timer = Timer::observe(facts.notes.timer, config_digest(config), facts.now, grace);
    let due = timer.due(grace, longest);
    let next =
        if facts.now < due { Next { wake: due, ..Step::Settle.into() } } else { wait.into() };
    Next { timer: Some(timer), ..next }
}

/// Its quiet period ended at `due`.
fn for_settled_change(situation: &Situation, mut pending: Pending, due: Timestamp) -> Next {
    let (facts, limits) = (situation.facts, &situation.facts.policy.pacing);
    let closes = match situation.gates(pending.is_repair()).check() {
        Passage::Open { until } => until,
        Passage::Closed(obstacle) => {
            pending.stage = Stage::Gated(obstacle.reason, obstacle.why.clone());
            return Next {
                pending: Some(pending),
                ..Step::Wait(Wait::behind(situation, obstacle)).into()
            };
        }
    };
    if let Some(wake) = first_pod::start::awaits_rollout(situation).filter(|_| !pending.is_urgent())
    {
        let why = "one pod tries it only once the rollout under way has ended";
        pending.stage = Stage::Gated(WaitReason::FirstPod, why.into());
        let wait = Wait::behind(situation, Obstacle::new(WaitReason::FirstPod, why));
        return Next { pending: Some(pending), wake, ..Step::Wait(wait).into() };
    }
    // The pods may turn out to need nothing.
    let start = facts.notes.turn.as_ref().map_or(due, |turn| turn.start.max(due));
    // A pod that has restarted or gone since they were checked may have moved none of its counts.
    let turn = facts.notes.turn.as_ref().map(|turn| &turn.answer);
    let picks_pod = matches!(turn, Some(Answer::Go { first_pod: true, .. }));
    let goes_by_pods = situation.is_lingering || situation.inspection.holdings().is_some();
    let is_check_old = start <= facts.now
        && match pending.tried {
            _ if picks_pod => situation.report.is_none() || facts.notes.checked() < start,
            Tried::Passed => false,
            _ => goes_by_pods && facts.notes.checked() < start,
        };
    let begin = |canary, on_first_pod| match (&situation.inspection, pending.first_pod) {
        (Inspection::Awaited, _) => Step::Queue,
        _ if is_check_old => Step::Queue,
        (_, Some(way)) if on_first_pod => Step::FirstPod(way, canary, pending.retries.clone()),
        _ => Step::Start(Start {
            fitness: pending.fitness,
            canary,
            is_repair: pending.is_repair(),
            by_user: false,
        }),
    };
    // An earlier check will do meanwhile, or a workload whose pods never rest would never get a turn.
    let needs_pods =
        limits.is_on() && pending.tried != Tried::Passed && pending::needs_pods(situation);
    if needs_pods && facts.notes.checked() < due {
        pending.stage = Stage::Settling;
        return Next { pending: Some(pending), needs_pods, ..Step::Queue.into() };
    }

    let (step, wake) = take_turn(situation, &pending, due, begin);
    let needs_pods = needs_pods || (is_check_old && matches!(step, Step::Queue));
    let is_sinking = pending.fitness == Fitness::Short && facts.workload.health.counts.ready == 0;
    let down = Some(pending::down_from(facts)).filter(|at| is_sinking && facts.now < *at);
    let wake = wake.min(closes).min(down.unwrap_or(Timestamp::MAX));
    Next { pending: Some(pending), needs_pods, wake, ..step.into() }
}

/// The step that the scheduler's answer calls for, and when to look again. It has been ready since
/// `due`, and `begin` takes whether it goes as a canary, and whether on a first pod.
fn take_turn(
    situation: &Situation,
    pending: &Pending,
    due: Timestamp,
    begin: impl FnOnce(bool, bool) -> Step,
) -> (Step, Timestamp) {
    let (facts, limits) = (situation.facts, &situation.facts.policy.pacing);
    if !limits.is_on() {
        return (begin(false, false), Timestamp::MAX);
    }
    let Some(turn) = facts.notes.turn.as_ref().filter(|turn| turn.is_for(pending, limits)) else {
        return (Step::Queue, Timestamp::MAX);
    };
    match &turn.answer {
        Answer::Go { .. } if facts.now < turn.start => (Step::Queue, turn.start),
        Answer::Go { canary, first_pod } => (begin(*canary, *first_pod), Timestamp::MAX),
        Answer::Wait(reason, values) => {
            // It offers to retry the halt that its status names. If it named another wait, it would
            // stop offering, be told of the halt again, and so on.
            let mut offered = situation.values.clone();
            offered
                .retain(|it| pending.retries.contains(&it.id) && pending.halted.contains(&it.id));
            let (reason, values) = match offered.is_empty() {
                true => (reason, &values[..]),
                false => (&WaitReason::Halted, &offered[..]),
            };
            let written_from = match (reason, situation.waits_for()) {
                (WaitReason::Halted, _) => due,
                (WaitReason::MaxRollouts, Some(WaitReason::Canary)) => turn.start + SLOT_GRACE,
                _ => due + TURN_GRACE,
            };
            if facts.now < written_from {
                (Step::Queue, written_from)
            } else {
                (Step::Wait(Wait::for_turn(situation, *reason, values)), Timestamp::MAX)
            }
        }
    }
}
