//! Chooses what happens next to a tracked workload.

use jiff::{SignedDuration, Timestamp};

use super::{
    act::{self, Start},
    evidence::Evidence,
    situation::Situation,
    wait::Wait,
};
use crate::{
    model::{
        digest::Tag,
        ledger::config_digest,
        status::{Action, Outcome, WaitReason},
        text::listed,
    },
    rules::{
        gates::{Obstacle, Passage},
        pacing::{Candidate, Verdict},
        quiet::Timer,
    },
};

/// Tools delete and create a source within moments; a warning about that would be noise.
const MISSING_GRACE: SignedDuration = SignedDuration::from_secs(3);
/// A quiet period that is over sooner is not worth a write.
const SHORTEST_WAIT: SignedDuration = SignedDuration::from_secs(1);
/// A wait for a slot that is over sooner is not worth a write.
const TURN_GRACE: SignedDuration = SignedDuration::from_secs(2);

pub enum Step {
    /// Nothing has changed.
    Rest,
    /// A source is still being written, or has only just been.
    Settle,
    /// The scheduler has not answered yet, or has named a later start.
    Queue,
    Wait(Wait),
    Start(Start),
    /// A reload or an eviction is under way.
    Continue,
}

/// The step, and what the controller has to carry to the next decision.
pub struct Next {
    pub step: Step,
    pub timer: Option<Timer>,
    pub candidate: Option<Candidate>,
    pub wake: Timestamp,
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        Self { step, timer: None, candidate: None, wake: Timestamp::MAX }
    }
}

pub fn choose(situation: &Situation) -> Next {
    let Situation { facts, config, changes, status, .. } = situation;
    if !config.missing.is_empty() {
        return for_missing_sources(situation);
    }
    if changes.is_empty() && status.run.is_none() {
        return match (unmoved(situation), &situation.evidence) {
            (Some(wait), _) => Step::Wait(wait).into(),
            (None, Evidence::TooEarly(ready)) => Next { wake: *ready, ..Step::Settle.into() },
            (None, Evidence::Awaited) => Step::Settle.into(),
            (None, _) => Step::Rest.into(),
        };
    }
    if let Some(wait) = undone(situation) {
        return Step::Wait(wait).into();
    }
    let (settings, digest) = (&facts.tracking.settings, config_digest(config));
    if status.run.is_some_and(|run| run.config == digest) {
        return match situation.gates(false).brake() {
            Some(obstacle) => Step::Wait(Wait::behind(situation, obstacle)).into(),
            None => Step::Continue.into(),
        };
    }
    let timer = Timer::observe(facts.notes.timer, digest, facts.now, settings.quiet_period);
    // Pods that linger are found well after the write that left them behind.
    let quiet_period =
        if situation.is_lingering { SignedDuration::ZERO } else { settings.quiet_period };
    let due = timer.due(quiet_period, settings.max_wait);
    let next = if facts.now < due {
        Next { wake: due, ..in_quiet_period(situation, due).into() }
    } else {
        for_settled_change(situation, timer.since(), due)
    };
    Next { timer: Some(timer), ..next }
}

/// The status says so once, unless it already tells of a wait or this one is nearly over.
fn in_quiet_period(situation: &Situation, due: Timestamp) -> Step {
    if situation.status.waiting.is_some() || due < situation.facts.now + SHORTEST_WAIT {
        return Step::Settle;
    }
    let obstacle = Obstacle::new(WaitReason::QuietPeriod, "its quiet period has not passed");
    Step::Wait(Wait::behind(situation, obstacle))
}

/// An undo sticks: the pods that survived it stay until the config changes again, or a release.
fn undone(situation: &Situation) -> Option<Wait> {
    if !(situation.is_lingering && situation.ledger.past().undone)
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
    let grace = facts.tracking.settings.quiet_period.min(MISSING_GRACE);
    let timer = Timer::observe(facts.notes.timer, config_digest(config), facts.now, grace);
    let due = timer.due(grace, MISSING_GRACE);
    let next =
        if facts.now < due { Next { wake: due, ..Step::Settle.into() } } else { wait.into() };
    Next { timer: Some(timer), ..next }
}

/// The change was first seen at `seen`, and its quiet period ended at `due`.
fn for_settled_change(situation: &Situation, seen: Timestamp, due: Timestamp) -> Next {
    let Situation { facts, status, .. } = situation;
    let (health, limits) = (facts.workload.health, &facts.policy.pacing);
    // Where the last action stands, if it began on a healthy workload.
    let last = status.last.as_ref().filter(|last| last.proves).and_then(|last| last.outcome);
    let is_repair = matches!(last, Some(Outcome::Failed | Outcome::Stuck | Outcome::TimedOut))
        && (!health.is_complete || status.run.is_some());
    let gates = situation.gates(is_repair);
    let closes = match gates.check() {
        Passage::Open { until } => until,
        Passage::Closed(obstacle) => return Step::Wait(Wait::behind(situation, obstacle)).into(),
    };

    let moves = health.stall.is_none() || act::chosen(situation).action != Action::Rollout;
    let proves = moves && (health.is_sound() || is_repair || last == Some(Outcome::Running));
    let start = Start { is_repair, proves, canary: false };
    // The pods may turn out to need nothing.
    let begin = |start| match situation.evidence {
        Evidence::Awaited => Step::Queue,
        _ => Step::Start(start),
    };
    if !limits.is_on() {
        return begin(start).into();
    }
    let waiting = status.waiting.as_ref();
    let halt = waiting.filter(|waiting| waiting.content == Some(situation.content()));
    let candidate = Candidate {
        since: waiting.map_or(seen, |waiting| waiting.since),
        changes: situation.change_ids(),
        proves,
        moves,
        is_urgent: is_repair || gates.is_released,
        halted_by: halt.and_then(|waiting| waiting.change),
    };
    let turn = facts.notes.turn.as_ref().filter(|turn| turn.is_for(&candidate.changes, limits));
    let (step, wake) = match turn.map(|turn| (turn.verdict, turn.start)) {
        None => (Step::Queue, Timestamp::MAX),
        Some((Verdict::Go { .. }, at)) if facts.now < at => (Step::Queue, at),
        Some((Verdict::Go { canary }, _)) => (begin(Start { canary, ..start }), closes),
        Some((Verdict::Wait(reason, _), _))
            if reason != WaitReason::Halted && facts.now < due + TURN_GRACE =>
        {
            (Step::Queue, due + TURN_GRACE)
        }
        Some((Verdict::Wait(reason, change), _)) => {
            (Step::Wait(for_turn(situation, reason, change)), closes)
        }
    };
    Next { candidate: Some(candidate), wake: wake.min(closes), ..step.into() }
}

fn for_turn(situation: &Situation, reason: WaitReason, change: Option<Tag>) -> Wait {
    let why = match reason {
        WaitReason::Halted => &format!(
            "the change is halted, because it broke other workloads; fix or revert it, or run restamp release -n {} --halted",
            situation.facts.workload.id.namespace
        ),
        WaitReason::Canary => "no consumer of the change has rolled out healthy yet",
        WaitReason::DisruptionBudget => {
            "another workload under its PodDisruptionBudget is rolling out"
        }
        _ => "as many rollouts as --max-rollouts allows are in flight",
    };
    Wait { change, ..Wait::behind(situation, Obstacle::new(reason, why)) }
}
