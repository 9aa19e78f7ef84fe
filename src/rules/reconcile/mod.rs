//! The controller's decision: compare the ledger with the present, and say what to write, if anything.
//!
//! It is level-based. It runs on the cache to raise suspicion, and again on uncached reads to act.

mod act;
mod effect;
mod evidence;
mod follow;
mod next;
mod purpose;
mod situation;
mod tracked;
mod wait;

use jiff::Timestamp;

pub use self::{
    act::choose,
    purpose::{Motive, Purpose},
};
use super::{
    pacing::{Attempt, Candidate, Verdict},
    pods,
    pods::PodCheck,
    quiet::Timer,
    reload::{Mode, Progress},
};
use crate::model::{
    Name,
    brake::Brakes,
    config::Config,
    digest::Tag,
    ledger::{Ledger, Stored},
    notice::Notice,
    status::{Outcome, WaitReason},
    timeline::Observation,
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
    /// When its pods last came, went or changed readiness, or when it was first seen.
    pub pods_moved: Timestamp,
    /// When one of its sources was last seen to change, or when it was first seen.
    pub sources_moved: Timestamp,
    /// The versions of its sources that watches have delivered and the ledger may lack.
    pub versions: Vec<(Name, Observation)>,
    /// The second since which nobody may have watched it, until its ledger has allowed for that.
    pub unwatched_since: Option<i64>,
    /// It was created in an enabled namespace, and the webhook never saw it.
    pub missed_creation: bool,
}

impl Notes {
    /// Drops what the ledger now says, or has no need to.
    pub fn forget_past(&mut self) {
        self.versions = Vec::new();
        self.unwatched_since = None;
        self.missed_creation = false;
    }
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
    Settling,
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
    /// Check its pods, and decide again.
    pub pod_check: Option<PodCheck>,
    /// The stored ledger has, or needs none of, what the notes say of its sources' past.
    pub is_past_stored: bool,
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
            Some(ledger) => tracked::decide(facts, config, ledger),
            None => {
                let mut ledger = Ledger::new(config, facts.records.stamp.as_deref());
                if facts.notes.missed_creation {
                    ledger = ledger.doubting(config, facts.workload.created);
                }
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

#[cfg(test)]
mod tests;
