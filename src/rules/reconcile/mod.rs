//! The controller's decision: compare the ledger with the present, and say what to write, if anything.
//!
//! It is level-based. It runs on the cache to raise suspicion, and again on uncached reads to act.

mod act;
mod effect;
mod follow;
mod next;
mod purpose;
mod situation;
mod wait;

use jiff::Timestamp;

pub use self::{
    act::{Choice, choose},
    purpose::{Motive, Purpose},
};
use self::{
    effect::Effect,
    next::{Next, Step},
    situation::Situation,
};
use super::{
    pacing::{Attempt, Candidate, Verdict, pods},
    quiet::Timer,
    reload::{Mode, Progress},
};
use crate::model::{
    brake::Brakes,
    config::{Config, Reading},
    digest::Tag,
    ledger::{Ledger, Stored},
    notice::Notice,
    status::{Outcome, Status, WaitReason},
    tracking::{Limits, Policy, Tracking, Untracked},
    workload::{Records, Workload},
};

/// All that one decision is made from.
pub struct Facts<'a> {
    pub workload: &'a Workload,
    /// Its own, unless the controller only pretends to have written some.
    pub records: &'a Records,
    pub tracking: &'a Tracking,
    pub config: Result<&'a Config, Untracked>,
    pub policy: &'a Policy,
    pub brakes: &'a Brakes,
    pub notes: &'a Notes,
    /// What a step of its reload or eviction has just found.
    pub progress: Option<&'a Progress>,
    pub now: Timestamp,
}

/// What the controller carries from one decision to the next. Losing it costs time and nothing else.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// Set while a change has not been acted on.
    pub timer: Option<Timer>,
    /// When a canary was first seen to be healthy.
    pub healthy_since: Option<Timestamp>,
    pub turn: Option<Turn>,
    pub pods: pods::Report,
}

/// Pacing's answer to a candidate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub verdict: Verdict,
    /// The changes that it was given for.
    pub changes: Vec<Tag>,
    /// When to start, which spreads out those that are let go together.
    pub start: Timestamp,
}

impl Turn {
    /// Whether this turn is still valid for `changes`. One that was granted because other
    /// changes were proven is not.
    pub fn is_for(&self, changes: &[Tag], limits: &Limits) -> bool {
        self.changes == changes
            || matches!(self.verdict, Verdict::Go { canary } if canary || limits.canaries == 0)
    }
}

/// Why a decision is what it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Why {
    #[default]
    Untracked,
    NewerLedger,
    NoLedger,
    Unchanged,
    QuietPeriod,
    AwaitingTurn,
    Waiting(WaitReason),
    Changed,
    InPlace,
}

/// What to do about one workload.
#[derive(Debug, Default)]
pub struct Decision {
    pub why: Why,
    pub write: Option<Write>,
    /// Decide again then, even if nothing happens.
    pub wake: Option<Timestamp>,
    pub timer: Option<Timer>,
    pub healthy_since: Option<Timestamp>,
    pub attempt: Option<Attempt>,
    pub candidate: Option<Candidate>,
    /// Look at its pods, and decide again.
    pub needs_pods: bool,
    /// Take a step of this, and decide again.
    pub step: Option<Mode>,
    /// Standing problems, to be reported once.
    pub warnings: Vec<Notice>,
}

/// Stamp, ledger and status, to be changed in one write.
#[derive(Debug)]
pub struct Write {
    pub purpose: Purpose,
    pub records: Records,
    /// To be reported once the write has succeeded.
    pub notices: Vec<Notice>,
    /// How the last action ended, if this write is the first to say so.
    pub outcome: Option<Outcome>,
}

pub fn decide(facts: &Facts) -> Decision {
    let only = |why, purpose, records| {
        let write = Write { purpose, records, notices: Vec::new(), outcome: None };
        Decision {
            why,
            write: Some(write).filter(|write| write.records != *facts.records),
            ..Decision::default()
        }
    };
    let mut decision = match (facts.config, Stored::parse(facts.records.ledger.as_deref())) {
        (Err(Untracked::NamespaceOff | Untracked::Deleting | Untracked::OwnedByWorkload), _) => {
            Decision::default()
        }
        (_, Stored::Newer(version)) => Decision {
            why: Why::NewerLedger,
            warnings: vec![Notice::newer_ledger(version)],
            ..Decision::default()
        },
        // Its owner may be a stamped workload that hands its annotations down, and would put them back.
        (Err(Untracked::Owned), _) => Decision::default(),
        (Err(_), _) => only(
            Why::Untracked,
            Purpose::Untrack,
            Records { stamp: facts.records.stamp.clone(), ..Records::default() },
        ),
        (Ok(config), stored) => match stored.under(config.key_id) {
            Some(ledger) => tracked(facts, config, &ledger),
            None => {
                let ledger = Ledger::new(config, facts.records.stamp.as_deref());
                only(
                    Why::NoLedger,
                    Purpose::Adopt,
                    Records { ledger: Some(ledger.encode()), ..facts.records.clone() },
                )
            }
        },
    };
    decision.warnings.extend(facts.tracking.warnings.iter().cloned());
    decision
}

/// For a workload whose ledger can be compared with the present.
fn tracked(facts: &Facts, config: &Config, ledger: &Ledger) -> Decision {
    let live = facts.records;
    let stored = Status::parse(live.status.as_deref()).believable_at(facts.now);
    let followed = stored.last.as_ref().and_then(|last| follow::follow(facts, last));
    let status = stored.followed(followed.as_ref().map(|found| found.outcome), &live.stamp);
    let situation = Situation { facts, config, ledger, changes: ledger.changes(config), status };

    let Next { step, timer, candidate, wake } = next::choose(&situation);
    let unchanged = || Effect::of(situation.status.clone());
    let (why, effect) = match step {
        Step::Rest => {
            (Why::Unchanged, Effect::of(Status { waiting: None, ..situation.status.clone() }))
        }
        Step::Settle => (Why::QuietPeriod, unchanged()),
        Step::Queue => (Why::AwaitingTurn, unchanged()),
        Step::Wait(wait) => (Why::Waiting(wait.reason), wait.effect(&situation)),
        Step::Start(start) => (Why::Changed, act::begin(&situation, start)),
        Step::Continue => (Why::InPlace, act::continue_in_place(&situation)),
    };

    let Effect { status, delivered, purpose, notices, warnings, in_place, .. } = effect;
    let (stamp, ledger) = delivered
        .unwrap_or_else(|| (live.stamp.clone(), ledger.settled(config, live.stamp.as_deref())));
    let text = if status == stored { live.status.clone() } else { status.encode() };
    let records = Records { stamp, ledger: Some(ledger.encode()), status: text };
    // While a change settles, a write for the ledger alone would only race the one that follows.
    let can_wait = timer.is_some() && status == stored && status.waiting.is_none();
    // An action that is yet to be written holds its slot as a candidate.
    let last = if matches!(purpose, Purpose::Act(..)) { &stored.last } else { &status.last };
    let attempt = last.as_ref().and_then(Attempt::of);
    let followed = followed.unwrap_or(Outcome::Unproven.into());
    let write = (records != *live && !can_wait).then(|| Write {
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
        needs_pods: followed.needs_pods,
        step: in_place,
        warnings,
    }
}

/// For a config from the cache, which lacks unwatched Secrets: one that was ignored is not missing.
pub fn excuse_unwatched(config: &mut Config, records: &Records) {
    if config.missing.is_empty() {
        return;
    }
    let Stored::Ledger(ledger) = Stored::parse(records.ledger.as_deref()) else { return };
    config.missing.retain(|missing| {
        !(missing.keys.is_empty() && ledger.ignores(&missing.source.to_string()))
    });
    for (source, reading) in &mut config.readings {
        if matches!(reading, Reading::Missing) && ledger.ignores(source) {
            *reading = Reading::Ignored;
        }
    }
}

#[cfg(test)]
mod tests;
