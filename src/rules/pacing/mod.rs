//! Pacing: why a change goes on, waits or halts.
//!
//! A *value* is what one write gave one key. A *trial* is one workload's attempt at the values that
//! it has never been healthy on. A *victim* is a workload whose trial failed and was blamed on them.
//!
//! | file | question |
//! | --- | --- |
//! | [`terms`] | which values does a trial try, and can its failure count against them? |
//! | [`verdict`] | what do the pods show: a proof, a crash, a failure, or nothing? |
//! | [`trial`] | how does the trial stand, and does it hold a slot? |
//! | [`first_pod`] | how does a workload get one pod on the values before it rolls, and how does that stand? |
//! | [`log`], [`record`], [`reports`] | what have all the trials of a value shown? |
//! | [`evidence`] | is the value halted, and who may take it next? |
//! | [`schedule`], [`slots`] | whose turn is it? |

mod alerts;
mod evidence;
pub mod first_pod;
mod log;
mod record;
mod reports;
mod scene;
mod schedule;
mod slots;
pub mod terms;
mod trial;
mod verdict;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use self::{
    log::{ChangeLog, Halt},
    scene::Scene,
    schedule::schedule,
    trial::{Followed, Need, STALL, follow},
};
use crate::model::{
    Name,
    change::{
        first_pod::Way,
        new_value::NewValue,
        status::{Last, WaitReason},
    },
    digest::Tag,
    workload::WorkloadId,
};

/// The most new values that one trial names. It keeps the status small.
pub const MAX_ON_TRIAL: usize = 64;

pub type Members = BTreeMap<WorkloadId, Member>;

/// What pacing knows of one workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub group: Option<Name>,
    pub wave: i32,
    /// It stands for the images of its template.
    pub images: Tag,
    /// It is scaled to zero.
    pub is_idle: bool,
    /// The PodDisruptionBudgets that cover its pods.
    pub budgets: Vec<Name>,
    /// That of its last action.
    pub trial: Option<Trial>,
    /// That of its first pod, which is the later.
    pub first_pod: Option<Box<Trial>>,
    pub has_extra_pod: bool,
    pub pending: Option<Pending>,
    /// It has been told to go, and the write has not been seen yet.
    pub is_starting: bool,
}

/// One workload's trial of some values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub at: Timestamp,
    /// Writes after this resource version are not on trial.
    pub version: u64,
    pub values: Vec<Tag>,
    pub images: Option<Tag>,
    pub standing: Standing,
    pub slot: Slot,
    /// The workload had something to lose, so a failure counts against all the values.
    pub proves: bool,
    /// The values whose key had broken it before. A failure always counts against those.
    pub repairs: Vec<Tag>,
    pub canary: bool,
    /// It tries values again that have failed, here or elsewhere.
    pub is_retry: bool,
    pub failure: Option<String>,
    /// The values that reached its pods with no turn, as by a user's write, while they may have no record yet.
    pub carried: Vec<NewValue>,
}

/// What a trial says of its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Its pods are being replaced, and none has soaked.
    Rolling,
    /// All its pods are up, and none has soaked.
    Soaking,
    /// A pod has crashed, and there is no verdict yet.
    Crashing,
    /// Its pods have been unable to start for a while, for reasons that config cannot cause.
    CannotStart,
    /// No pod is known to have the values, or to be about to.
    Absent,
    /// A pod has soaked, and others are still being replaced.
    Finishing,
    /// Its first pod has soaked, and its rollout is yet to come or to end.
    Passed,
    Succeeded,
    Failed,
    /// It failed, and so did a fresh pod on the old config.
    Cleared,
    /// It was well before the change, and fails with the values and without them. Or a person undid it.
    Unclear,
    /// A revert has found its old pods well. That clears the values which they hold, and proves none.
    Returned,
    /// It has the values, and shows nothing about them.
    Unproven,
}

impl Trial {
    pub fn of(last: Last, standing: Standing, slot: Slot) -> Self {
        Self {
            at: last.at,
            version: last.version.unwrap_or(u64::MAX),
            values: last.changes,
            images: last.images,
            standing,
            slot,
            proves: last.proves,
            repairs: last.repairs,
            canary: last.canary,
            is_retry: false,
            failure: last.failure,
            carried: Vec::new(),
        }
    }
}

impl Standing {
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Rolling | Self::Soaking | Self::Crashing)
    }

    /// What it says of a value that its failure would not count against.
    pub fn without_blame(self) -> Self {
        match self {
            Self::Rolling | Self::Soaking | Self::CannotStart => Self::Absent,
            Self::Crashing | Self::Failed | Self::Cleared => Self::Unproven,
            _ => self,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Free,
    Held,
    /// It has made no progress for a while, and holds a slot only of its own namespace.
    Stalled,
}

/// What a workload has yet to do: take some values or, with none, be rolled back.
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
    /// It is failing, and one of the values replaces one that it was given.
    pub is_cure: bool,
    /// Those of the values that replace one which it is a victim of.
    pub repairs: Vec<Tag>,
    /// Those that replace one which it is still trying as a canary.
    pub continues: Vec<Tag>,
    /// Those that its status says are halted. A new record imports that, since 0.1.0 kept no records.
    pub halted: Vec<Tag>,
    /// How it can try the values on one pod, if it can.
    pub first_pod: Option<Way>,
    pub tried: Tried,
    /// Those of the values that have failed, and are due to be tried again.
    pub retries: Vec<Tag>,
}

/// What a workload has already shown of the values that it has yet to take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tried {
    #[default]
    Never,
    /// Its first pod has soaked on them.
    Passed,
    /// It has failed on them, and no pod is left on them. With `again`, on a retry too, and the old config was sound.
    Failed { again: bool },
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
    /// Some of its pods are not available.
    Short,
    /// Its new pods fail already, and older ones serve.
    Broken,
    /// It has no healthy pod, and so nothing to lose.
    Down,
}

impl Fitness {
    /// Whether a failure of its new pods would be news.
    pub fn can_prove(self) -> bool {
        self < Self::Broken
    }
}

impl Pending {
    /// Whether its rollout will say something about the values.
    pub fn proves(&self) -> bool {
        self.moves
            && self.tried != Tried::Passed
            && (self.fitness.can_prove() || !self.repairs.is_empty())
    }

    /// Whether it is broken, and these values may mend it.
    pub fn is_repair(&self) -> bool {
        self.is_cure || !self.repairs.is_empty()
    }

    /// A repair, or what `restamp release` asked for, needs no slot.
    pub fn is_urgent(&self) -> bool {
        self.is_released || self.is_repair()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// With `canary`, others will wait for the outcome. With `first_pod`, one pod goes and no more.
    Go { canary: bool, first_pod: bool },
    /// With the values that it waits behind, all of one source.
    Wait(WaitReason, Vec<NewValue>),
}

impl Member {
    /// Oldest first.
    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.trial.iter().chain(self.first_pod.as_deref())
    }

    pub fn slot(&self) -> Slot {
        let starts = self.is_starting && self.pending.as_ref().is_some_and(|pending| pending.moves);
        let taken = self.trials().map(|trial| trial.slot).filter(|slot| *slot != Slot::Free);
        if starts { Slot::Held } else { taken.last().unwrap_or(Slot::Free) }
    }

    pub fn holds_slot(&self) -> bool {
        self.slot() != Slot::Free
    }

    /// Whether a trial is under way, and so will be written of again.
    pub fn is_trying(&self) -> bool {
        self.trials().any(|trial| trial.standing.is_under_way())
    }
}

#[cfg(test)]
mod tests;
