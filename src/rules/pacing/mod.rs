//! Pacing: which of the workloads that are ready to act may start now.
//!
//! Each workload reports what it waits to take and how its last action went. The [`ChangeLog`]
//! keeps those reports with each change, and [`schedule`] decides from the log.

mod evidence;
mod log;
mod record;
mod reports;
mod schedule;
mod slots;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

pub use self::{
    log::{ChangeLog, Halt, Injury},
    schedule::schedule,
};
use crate::model::{
    Name,
    digest::Tag,
    new_value::NewValue,
    status::{Last, Outcome, WaitReason},
    workload::WorkloadId,
};

/// A victim has recovered once it has stayed healthy for this many soaks.
pub const RECOVERY_SOAKS: i32 = 10;

/// How long pacing allows for the cache to catch up with a read.
pub const MAX_CACHE_LAG: SignedDuration = SignedDuration::from_secs(10);

pub type Members = BTreeMap<WorkloadId, Member>;

/// What pacing knows of one workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub group: Option<Name>,
    pub wave: i32,
    /// The PodDisruptionBudgets that cover its pods.
    pub budgets: Vec<Name>,
    pub attempt: Option<Attempt>,
    pub pending: Option<Pending>,
    /// Values that had broken it, on which it is healthy now, and when that will count as a recovery.
    pub recovering: Option<(Vec<Tag>, Timestamp)>,
    /// It has been told to go, and the write has not been seen yet.
    pub is_starting: bool,
    /// The sources that have changed for it since it last reported.
    pub unreported: Vec<Name>,
}

/// Its last action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub at: Timestamp,
    pub changes: Vec<Tag>,
    /// `None` with pacing off.
    pub outcome: Option<Outcome>,
    pub proves: bool,
    pub canary: bool,
    pub by_user: bool,
    /// Those of the changes that replace a value which had broken it.
    pub repairs: Vec<Tag>,
    /// It was broken before, so a failure says nothing of the changes that are not repairs.
    pub was_broken: bool,
    pub failure: Option<String>,
    /// It has made no progress for a while, and holds a slot only of its own namespace.
    pub is_stalled: bool,
    /// It was rolled back, and the source has since returned to what its pods hold.
    pub is_cured: bool,
    /// The values that reached its pods with no turn, as by a user's write, while they may have no record yet.
    pub carried: Vec<NewValue>,
}

impl Attempt {
    pub fn of(last: &Last) -> Self {
        Self {
            at: last.at,
            changes: last.changes.clone(),
            outcome: last.outcome,
            proves: last.proves,
            canary: last.canary,
            by_user: last.by_user,
            repairs: last.repairs.clone(),
            was_broken: last.ready == Some(0),
            failure: last.failure.clone(),
            is_stalled: false,
            is_cured: last.rolled_back && !last.proves,
            carried: Vec::new(),
        }
    }
}

/// The changes that a workload has yet to take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pending {
    pub since: Timestamp,
    pub values: Vec<NewValue>,
    pub stage: Stage,
    pub fitness: Fitness,
    /// A workload whose pods will not be replaced needs no slot, and shows nothing.
    pub moves: bool,
    /// `restamp release` has named it.
    pub is_released: bool,
    /// Those of the values that replace one which has broken it.
    pub repairs: Vec<Tag>,
    /// Those that replace one which it is still trying as a canary.
    pub continues: Vec<Tag>,
    /// Those that its status says are halted, which is all that is left of a halt that has no record.
    pub halted: Vec<Tag>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It will be ready by itself soon.
    Settling,
    /// A gate keeps it, for this reason and in these words.
    Gated(WaitReason, String),
    /// It waits for nothing but its turn.
    Ready,
}

/// How good a canary a workload is, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    Sound,
    /// It is sound, and its rollout will stop for a person.
    Manual,
    /// Some of its pods are not available, and none is crashing.
    Short,
    Broken,
}

impl Pending {
    /// Whether its rollout will say something about the values.
    pub fn proves(&self) -> bool {
        self.moves && (self.fitness != Fitness::Broken || !self.repairs.is_empty())
    }

    /// A repair, or what `restamp release` asked for, needs no slot.
    pub fn is_urgent(&self) -> bool {
        self.is_released || !self.repairs.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// With `canary`, others will wait for the outcome.
    Go { canary: bool },
    /// With the values that it waits behind, all of one source.
    Wait(WaitReason, Vec<NewValue>),
}

impl Member {
    pub fn is_rolling(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.outcome == Some(Outcome::Running))
    }

    pub fn holds_slot(&self) -> bool {
        self.is_rolling()
            || (self.is_starting && self.pending.as_ref().is_some_and(|pending| pending.moves))
    }
}

#[cfg(test)]
mod tests;
