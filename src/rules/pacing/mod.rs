//! Pacing the fleet: which of the workloads that are ready to act may start now.
//!
//! Every input comes from status annotations and the cluster, so a new leader decides the same.

pub mod budget;
mod evidence;
pub mod pods;
mod schedule;

use jiff::{SignedDuration, Timestamp};

pub use self::schedule::schedule;
use super::{
    Name,
    digest::Tag,
    status::{Outcome, WaitReason},
};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// 0 for no limit.
    pub max_rollouts: usize,
    /// 0 for no limit and no halts.
    pub canaries: usize,
    /// When a rollout that neither finishes nor fails gives up its slot.
    pub timeout: SignedDuration,
    /// How long a canary must stay healthy. Without a readiness probe, a pod is ready until it crashes.
    pub soak: SignedDuration,
    /// Somebody wants to hear of failures, even if nothing waits on them.
    pub reports_outcomes: bool,
}

impl Default for Limits {
    fn default() -> Self {
        let (timeout, soak) = (SignedDuration::from_mins(10), SignedDuration::from_secs(5));
        Self { max_rollouts: 10, canaries: 2, timeout, soak, reports_outcomes: false }
    }
}

impl Limits {
    pub fn is_on(&self) -> bool {
        self.max_rollouts > 0 || self.canaries > 0
    }

    pub fn follows_rollouts(&self) -> bool {
        self.is_on() || self.reports_outcomes
    }
}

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
