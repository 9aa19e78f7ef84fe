//! Pacing the fleet: which of the workloads that are ready to act may start now.
//!
//! Every input comes from status annotations and the cluster, so a new leader decides the same.

mod evidence;
mod schedule;

use jiff::Timestamp;

pub use self::schedule::schedule;
use crate::model::{
    Name,
    digest::Tag,
    status::{Last, Outcome, WaitReason},
};

/// What pacing knows of one workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub namespace: Name,
    /// The PodDisruptionBudgets of that namespace that cover its pods.
    pub budgets: Vec<Name>,
    pub attempt: Option<Attempt>,
    pub candidate: Option<Candidate>,
    /// Its candidate has been told to go, and the write has not been seen yet.
    pub is_starting: bool,
}

/// Its last action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub at: Timestamp,
    pub changes: Vec<Tag>,
    pub outcome: Outcome,
    pub proves: bool,
}

impl Attempt {
    /// `None` if the action is not followed.
    pub fn of(last: &Last) -> Option<Self> {
        let Last { at, proves, .. } = *last;
        Some(Self { at, changes: last.changes.clone(), outcome: last.outcome?, proves })
    }
}

/// An action that waits for nothing but its turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub since: Timestamp,
    pub changes: Vec<Tag>,
    /// It is healthy and has running pods, so its outcome will say something about the changes.
    pub proves: bool,
    /// A workload whose pods will not be replaced needs no slot.
    pub moves: bool,
    /// A repair, or what `restamp release` asked for: it waits for nobody.
    pub is_urgent: bool,
    /// The change that its status says has halted it, if it has had no new content since.
    pub halted_by: Option<Tag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// With `canary`, others will wait for the outcome.
    Go { canary: bool },
    /// With the change that is halted or unproven.
    Wait(WaitReason, Option<Tag>),
}

impl Member {
    pub fn holds_slot(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.outcome == Outcome::Running)
            || (self.is_starting
                && self.candidate.as_ref().is_some_and(|candidate| candidate.moves))
    }
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
