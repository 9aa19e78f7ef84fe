//! The controller's decision: compare the ledger with the present, and say what to write, if anything.
//!
//! It is level-based. It runs on the cache to raise suspicion, and again on uncached reads to act.

mod act;
mod follow;
mod gates;
mod tracked;

use jiff::Timestamp;

pub use self::act::{Choice, choose};
use self::tracked::Tracked;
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
    status::{Action, Outcome, WaitReason},
    tracking::{Limits, Policy, Tracking, Untracked},
    workload::{Records, Workload},
};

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
    /// Leave to go that rested on other content's proof does not carry over to this.
    pub fn is_for(&self, changes: &[Tag], limits: &Limits) -> bool {
        self.changes == changes
            || matches!(self.verdict, Verdict::Go { canary } if canary || limits.canaries == 0)
    }
}

#[derive(Debug, Default)]
pub struct Decision {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The first ledger.
    Adopt,
    /// The ledger or status follows something that needs no restart.
    Record,
    /// The status says why a change waits.
    Hold(WaitReason),
    Act(Action, Motive),
    /// The workload is no longer tracked: its ledger and status go, and its stamp stays.
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motive {
    Change,
    /// The last action left it broken.
    Repair,
    /// It could not be done in place.
    Fallback,
}

impl Purpose {
    pub fn all() -> impl Iterator<Item = Self> {
        let motives = [Motive::Change, Motive::Repair, Motive::Fallback];
        let acts = Action::ALL
            .iter()
            .flat_map(move |action| motives.map(|motive| Self::Act(*action, motive)));
        [Self::Adopt, Self::Record, Self::Release]
            .into_iter()
            .chain(WaitReason::ALL.iter().copied().map(Self::Hold))
            .chain(acts)
    }

    /// The `action` and `reason` of `restamp_actions_total`.
    pub fn labels(self) -> (&'static str, &'static str) {
        match self {
            Self::Adopt => ("adopt", "no-ledger"),
            Self::Record => ("record", "no-restart-needed"),
            Self::Hold(reason) => ("hold", reason.as_str()),
            Self::Act(action, Motive::Change) => (action.as_str(), "config-changed"),
            Self::Act(action, Motive::Repair) => (action.as_str(), "repair"),
            Self::Act(action, Motive::Fallback) => (action.as_str(), "fallback"),
            Self::Release => ("release", "untracked"),
        }
    }
}

pub fn decide(facts: &Facts) -> Decision {
    let only = |purpose, records| {
        let write = Write { purpose, records, notices: Vec::new(), outcome: None };
        Decision {
            write: Some(write).filter(|write| write.records != *facts.records),
            ..Decision::default()
        }
    };
    let mut decision = match (facts.config, Stored::parse(facts.records.ledger.as_deref())) {
        (Err(Untracked::NamespaceOff | Untracked::Deleting | Untracked::OwnedByWorkload), _) => {
            Decision::default()
        }
        (_, Stored::Newer(version)) => {
            Decision { warnings: vec![Notice::newer_ledger(version)], ..Decision::default() }
        }
        // Its owner may be a stamped workload that hands its annotations down, and would put them back.
        (Err(Untracked::Owned), _) => Decision::default(),
        (Err(_), _) => only(
            Purpose::Release,
            Records { stamp: facts.records.stamp.clone(), ..Records::default() },
        ),
        (Ok(config), stored) => match stored.under(config.key_id) {
            Some(ledger) => Tracked::new(facts, config, &ledger).decide(),
            None => {
                let ledger = Ledger::new(config, facts.records.stamp.as_deref());
                only(
                    Purpose::Adopt,
                    Records { ledger: Some(ledger.encode()), ..facts.records.clone() },
                )
            }
        },
    };
    decision.warnings.extend(facts.tracking.warnings.iter().cloned());
    decision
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
