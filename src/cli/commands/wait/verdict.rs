//! What a workload's state and pods mean for a pipeline.

use jiff::{SignedDuration, Timestamp};

use crate::{
    cli::commands::status::Row,
    model::{
        change::status::WaitReason,
        workload::vitals::{CRASH_LOOP, Vitals},
    },
    rules::{
        pods::{Report, soaked_at},
        state::{Assessment, State},
    },
};

/// A workload that has made a pod this recently has just changed.
const RECENT: SignedDuration = SignedDuration::from_mins(10);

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
            Some((WaitReason::Hold | WaitReason::Paused | WaitReason::RolledBack, Some(_))) => true,
            Some((reason, _)) => !reason.needs_person() && reason != WaitReason::CannotMove,
            None => false,
        };
        match (row.state(), row.assessment.reason.unwrap_or_default()) {
            (State::Current, _) => Self::Delivered,
            // A change that waits at a failed workload may be its repair.
            (State::Waiting | State::Failed | State::RolledBack, _) if ends_by_itself => {
                Self::Pending
            }
            (State::Updating, _) | (_, "mixed" | "no-ledger" | "not-running" | "unseen") => {
                Self::Pending
            }
            _ => Self::Failed,
        }
    }
}

/// What the pods of a workload that is `current` have yet to show, if anything.
///
/// restamp follows only the rollouts that carry a change, so its status says nothing of a first
/// deploy, nor of old pods that drain. A workload that was not named and has not just changed is
/// not held to a soak: its troubles are not the pipeline's.
pub fn doubt(
    report: &Report,
    is_named: bool,
    soak: SignedDuration,
    now: Timestamp,
) -> Option<Assessment> {
    if let Some(pod) = &report.draining {
        return Some(
            State::Updating.because("draining", format!("pod {pod} is still shutting down")),
        );
    }
    let youngest = report.pods().map(|pod| pod.created).max()?;
    if !is_named && now >= youngest + RECENT {
        return None;
    }
    let has_soaked = |pod: &&Vitals| {
        // Only the last run of a crash loop is known, and something else may have cut that short.
        let least = soak * if pod.crashes >= CRASH_LOOP { 2 } else { 1 };
        pod.is_ready() && soaked_at(pod.since, least.max(pod.lasted().min(RECENT / 2) * 2)) <= now
    };
    let is_proven = report.pods().any(|pod| has_soaked(&pod));
    // A pod can be ready between two crashes.
    let is_failing = |pod: &&Vitals| pod.is_down() || (pod.crashes > 1 && !has_soaked(pod));
    let failing =
        report.pods().filter(is_failing).max_by_key(|pod| (pod.is_in_crash_loop(), pod.crashes));
    match failing {
        Some(pod) if pod.is_in_crash_loop() && !is_proven => {
            Some(State::Failed.because("crashing", pod.describe()))
        }
        Some(pod) if pod.crashes > 0 => Some(State::Updating.because("crashing", pod.describe())),
        Some(pod) => Some(State::Updating.because("soaking", pod.describe())),
        None if is_proven => None,
        None => Some(
            State::Updating.because("soaking", "none of its pods has been ready for the soak yet"),
        ),
    }
}
