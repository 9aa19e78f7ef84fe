//! What a workload's state means for a pipeline.

use crate::{
    cli::commands::status::Row,
    model::status::{Outcome, WaitReason},
    rules::state::State,
};

/// In rising order: that of several workloads is the highest of theirs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Delivered,
    Pending,
    Failed,
}

impl Verdict {
    /// For a row that accounts for every change made before the call.
    pub fn of(row: &Row) -> Self {
        let waiting = row.status.waiting.as_ref().map(|waiting| (waiting.reason, waiting.until));
        let ends_by_itself = match waiting {
            Some((WaitReason::Hold | WaitReason::Paused, Some(_))) => true,
            Some((reason, _)) => !reason.needs_person() && reason != WaitReason::CannotMove,
            None => false,
        };
        let outcome = row.status.last.as_ref().and_then(|last| last.outcome);
        match (row.state(), row.assessment.reason.unwrap_or_default()) {
            // New pods can still crash during their soak.
            (State::Current, _) if outcome == Some(Outcome::Running) => Self::Pending,
            (State::Current, _) => Self::Delivered,
            // A change that waits at a failed workload may be its repair.
            (State::Waiting | State::Failed, _) if ends_by_itself => Self::Pending,
            (
                _,
                "rolling-out" | "unconfirmed" | "mixed" | "no-ledger" | "not-running" | "unseen",
            ) => Self::Pending,
            _ => Self::Failed,
        }
    }
}
