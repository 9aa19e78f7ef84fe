//! One workload's state, from the records that restamp keeps on it.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cli::{
        output::{Cell, Table, Tone, when, word},
        target::Subject,
        tracking::{TrackingState, TrackingView},
    },
    model::{
        ledger::{Change, Stored},
        notice::Notice,
        settings::Settings,
        status::{Action, Last, Outcome, Status},
        workload::Workload,
    },
    rules::gates::{Gates, Obstacle, Passage},
};

const NOT_ADOPTED: &str = "restamp has not adopted it yet; if this lasts, restamp is down, \
                           does not cover this namespace, or says why in the workload's Events";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Current,
    /// restamp has acted, and the pods are not all there yet.
    Updating,
    Waiting,
    /// The last action did not end with healthy pods.
    Failed,
    Unadopted,
    Unknown,
    Untracked,
}

impl State {
    pub fn tone(self) -> Tone {
        match self {
            Self::Current => Tone::Good,
            Self::Updating | Self::Waiting | Self::Unadopted | Self::Unknown => Tone::Warning,
            Self::Failed => Tone::Bad,
            Self::Untracked => Tone::Faint,
        }
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub subject: Subject,
    pub state: State,
    /// For the states that restamp's own status does not explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(flatten)]
    pub status: Status,
}

impl Row {
    pub fn new(workload: &Workload, tracking_state: TrackingState) -> Self {
        let records = &workload.records;
        let mut status = Status::parse(records.status.as_deref());
        let (state, why) = match (tracking_state, Stored::parse(records.ledger.as_deref())) {
            (TrackingState::Untracked(why), _) => {
                // It is left over from when the namespace was enabled.
                status.waiting = None;
                (State::Untracked, Some(why))
            }
            (_, Stored::Newer(version)) => {
                (State::Unknown, Some(Notice::newer_ledger(version).message))
            }
            (_, Stored::Ledger(_)) if status.waiting.is_some() => (State::Waiting, None),
            (TrackingState::Unsure(why), _) => (State::Unknown, Some(why.into())),
            (TrackingState::Tracked, Stored::Nothing) => {
                (State::Unadopted, Some(NOT_ADOPTED.into()))
            }
            (TrackingState::Tracked, Stored::Ledger(_)) => progress(workload, &status),
        };
        Self { subject: (&workload.id).into(), state, why, status }
    }

    /// A status also holds pacing's own notes, whose changes a table would not show.
    pub fn looks_like(&self, other: &Self) -> bool {
        let acted = |row: &Self| row.status.last.as_ref().map(|last| last.at);
        (self.state, &self.why, &self.status.waiting, acted(self))
            == (other.state, &other.why, &other.status.waiting, acted(other))
    }

    pub fn table(has_namespaces: bool, is_wide: bool) -> Table {
        Table::new(&[
            "NAMESPACE",
            "WORKLOAD",
            "STATE",
            "SINCE",
            "UNTIL",
            "LAST ACTION",
            "CAUSE",
            "WHY",
        ])
        .showing("NAMESPACE", has_namespaces)
        .showing("CAUSE", is_wide)
    }

    pub fn cells(&self, is_wide: bool) -> [Cell; 8] {
        let (waiting, last) = (self.status.waiting.as_ref(), self.status.last.as_ref());
        let or_dash = |text: Option<String>| text.map_or(Tone::Faint.cell("-"), Cell::from);
        let why =
            waiting.map(|waiting| format!("{}: {}", waiting.reason.as_str(), waiting.message));
        [
            self.subject.namespace.as_str().into(),
            self.subject.to_string().into(),
            self.state.tone().cell(word(&self.state)),
            or_dash(waiting.map(|waiting| when(waiting.since, is_wide))),
            or_dash(waiting.and_then(|waiting| waiting.until).map(|until| when(until, is_wide))),
            or_dash(last.map(|last| last_action(last, is_wide))),
            or_dash(last.map(|last| last.cause.clone())),
            or_dash(why.or(self.why.clone())),
        ]
    }
}

/// Of a workload that restamp has nothing left to do for.
fn progress(workload: &Workload, status: &Status) -> (State, Option<String>) {
    let last = status.last.as_ref().filter(|last| last.stamp == workload.records.stamp);
    let outcome = last
        .and_then(|last| last.outcome)
        .filter(|_| !(workload.health.is_observed && workload.health.is_complete));
    let (state, why) = match (outcome, workload.health.stall) {
        (_, Some(stall))
            if stall.is_silent() && last.is_some_and(|last| last.action == Action::Rollout) =>
        {
            return (State::Unknown, Some(format!("its pods may hold old config: {stall}")));
        }
        (Some(Outcome::Running | Outcome::Blocked), _) => {
            (State::Updating, "its pods are being replaced")
        }
        (Some(Outcome::Failed), _) => {
            (State::Failed, "its new pods did not become healthy; fix or revert the change")
        }
        (Some(Outcome::TimedOut), _) => {
            (State::Failed, "its rollout did not finish in time, and may yet")
        }
        (Some(Outcome::Stuck), _) => {
            (State::Failed, "a broken pod keeps its rollout from starting; delete that pod")
        }
        (Some(Outcome::Healthy | Outcome::Unproven | Outcome::Unknown) | None, _) => {
            return (State::Current, None);
        }
    };
    (state, Some(why.into()))
}

pub fn last_action(last: &Last, is_exact: bool) -> String {
    format!("{} {}", last.action.as_str(), when(last.at, is_exact))
}

/// What would keep these changes waiting, by the controller's own gates.
pub fn next_change(
    workload: &Workload,
    settings: &Settings,
    view: &TrackingView,
    changes: &[Change],
) -> Option<Obstacle> {
    let gates = Gates {
        id: &workload.id,
        settings,
        pause: view.pause(&workload.id),
        paused_until: None,
        last_action: Status::parse(workload.records.status.as_deref()).last.map(|last| last.at),
        changes,
        is_released: false,
        is_repair: false,
        streak: 0,
        now: Timestamp::now(),
    };
    match gates.check() {
        Passage::Open { .. } => None,
        Passage::Closed(obstacle) => Some(obstacle),
    }
}
