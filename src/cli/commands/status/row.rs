//! One workload's state and status, as a line of a table or an object of a document.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cli::{
        halts::Halt,
        output::{Cell, Table, Tone, time_left, when, word},
        pins::Pinned,
        states::States,
        target::Subject,
        tracking::TrackingView,
    },
    model::{
        change::{
            ledger::Change,
            status::{Last, Status},
        },
        settings::Settings,
        workload::Workload,
    },
    rules::{
        gates::{Gates, Obstacle, Passage},
        state::{Assessment, State},
    },
};

#[derive(Clone, PartialEq, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub subject: Subject,
    /// As `kubectl get -o name` prints it.
    #[serde(skip)]
    pub full_name: String,
    #[serde(flatten)]
    pub assessment: Assessment,
    #[serde(flatten)]
    pub status: Status,
    #[serde(flatten)]
    pub pinned: Pinned,
    #[serde(rename = "protectedBy", skip_serializing_if = "Option::is_none")]
    pub protection: Option<Vec<&'static str>>,
    /// Why it can have no first pod.
    #[serde(rename = "noFirstPod", skip_serializing_if = "Option::is_none")]
    pub no_first_pod: Option<&'static str>,
}

impl Row {
    pub fn new(workload: &Workload, states: &States) -> Self {
        let (id, mut status) = (&workload.id, states.bulletins.status(workload));
        let assessment = states.assess(workload, &status);
        if assessment.state == State::Untracked {
            // It is left over from when the namespace was enabled.
            status.waiting = None;
        }
        let protection =
            states.protection(workload).filter(|_| assessment.state != State::Untracked);
        Self {
            subject: id.into(),
            full_name: format!("{}.{}/{}", id.kind.kind.to_lowercase(), id.kind.group, id.name),
            protection: protection.map(|(found, _)| found.words().collect()),
            no_first_pod: protection.and_then(|(_, why)| why),
            assessment,
            status,
            pinned: Pinned::of(workload, &states.unpinned),
        }
    }

    pub fn state(&self) -> State {
        self.assessment.state
    }

    pub fn state_cell(&self) -> Cell {
        let tone = match self.state() {
            State::Current => Tone::Good,
            State::Failed | State::Refused => Tone::Bad,
            State::Untracked => Tone::Faint,
            _ => Tone::Warning,
        };
        tone.cell(word(&self.state()))
    }

    /// Why it is not current, or not pinned. A wait leads with its reason.
    pub fn why(&self) -> Option<String> {
        let Assessment { state, reason, why } = &self.assessment;
        let why = match (state, reason, why) {
            (State::Waiting, Some(reason), Some(why)) => Some(format!("{reason}: {why}")),
            (State::Updating, _, Some(why)) => {
                Some(format!("{why}{}", time_left(self.status.waiting.as_ref())))
            }
            _ => why.clone(),
        };
        why.into_iter()
            .chain(self.pinned.notes(&self.status))
            .reduce(|all, more| format!("{all}; {more}"))
    }

    /// As it is shown below these halts, which it need not repeat.
    pub fn below(&self, halts: &[Halt]) -> Self {
        let (mut row, name) = (self.clone(), self.subject.to_string());
        for halt in halts.iter().filter(|halt| halt.namespace == self.subject.namespace) {
            let verb = match self.assessment.reason {
                Some("halted") if halt.waiting.iter().any(|it| *it == name) => "behind",
                Some("first-pod-failed") if halt.has_victim(&name) => "its first pod failed on",
                _ => continue,
            };
            row.assessment.why = Some(format!("{verb} {}; see above", halt.what()));
        }
        row
    }

    /// A status also holds pacing's own notes, whose changes a table would not show.
    pub fn looks_like(&self, other: &Self) -> bool {
        let acted = |row: &Self| row.status.last.as_ref().map(|last| last.at);
        (&self.assessment, &self.status.waiting, acted(self))
            == (&other.assessment, &other.status.waiting, acted(other))
    }

    pub fn table(has_namespaces: bool, is_wide: bool) -> Table {
        Table::new(&[
            "NAMESPACE",
            "WORKLOAD",
            "STATE",
            "PROTECTED BY",
            "SINCE",
            "UNTIL",
            "LAST ACTION",
            "CAUSE",
            "WHY",
        ])
        .showing("NAMESPACE", has_namespaces)
        .showing("CAUSE", is_wide)
    }

    pub fn cells(&self, is_wide: bool) -> [Cell; 9] {
        let (waiting, last) = (self.status.waiting.as_ref(), self.status.last.as_ref());
        let or_dash = |text: Option<String>| text.map_or(Tone::Faint.cell("-"), Cell::from);
        [
            self.subject.namespace.as_str().into(),
            self.subject.to_string().into(),
            self.state_cell(),
            match self.protection.as_deref() {
                Some([]) => Tone::Warning.cell("nothing"),
                words => or_dash(words.map(|words| words.join(","))),
            },
            or_dash(waiting.map(|waiting| when(waiting.since, is_wide))),
            or_dash(waiting.and_then(|waiting| waiting.until).map(|until| when(until, is_wide))),
            or_dash(last.map(|last| last_action(last, is_wide))),
            or_dash(last.map(|last| last.cause.clone())),
            or_dash(self.why()),
        ]
    }
}

pub fn last_action(last: &Last, is_exact: bool) -> String {
    let whose = if last.by_user { "a user's " } else { "" };
    let fate = if last.rolled_back { ", rolled back" } else { "" };
    format!("{whose}{} {}{fate}", last.action.as_str(), when(last.at, is_exact))
}

/// What would keep these changes waiting, by the controller's own gates.
pub fn next_change(
    workload: &Workload,
    settings: &Settings,
    view: &TrackingView,
    changes: &[Change],
) -> Option<Obstacle> {
    let gates = Gates {
        workload,
        status: &Status::parse(workload.annotations.status.as_deref()),
        settings,
        pause: view.pause(&workload.id),
        paused_until: None,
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
