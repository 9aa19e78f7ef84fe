//! A plan, for a terminal or for a comment on a pull request.

use std::collections::BTreeMap;

use serde::Serialize;

use super::forecast::{Effect, Forecast};
use crate::{
    cli::output::{Cell, Report, Table, Tone, counted, escape::markdown, word},
    model::{change::ledger::Change, text::clipped},
};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_MARKDOWN_TABLE: usize = 50_000;
const MAX_MARKDOWN_WARNINGS: usize = 10;

/// The report that `plan` prints.
#[derive(Serialize)]
pub struct Plan {
    pub workloads: Vec<Forecast>,
    /// Whether something that may matter was not seen or not understood. A warning says what.
    pub incomplete: bool,
    #[serde(skip)]
    pub has_namespaces: bool,
}

impl Effect {
    fn tone(self) -> Tone {
        match self {
            Self::Roll | Self::Evict | Self::MayRoll => Tone::Warning,
            Self::Reload | Self::Create => Tone::Good,
            Self::Wait | Self::Stale => Tone::Bad,
            Self::Notify => Tone::Plain,
        }
    }

    fn phrase(self) -> &'static str {
        match self {
            Self::Roll => "would roll",
            Self::Reload => "would reload",
            Self::Evict => "would be evicted",
            Self::MayRoll => "may roll",
            Self::Wait => "would wait",
            Self::Notify => "would only be announced",
            Self::Stale => "would keep old config",
            Self::Create => "would be created",
        }
    }
}

impl Forecast {
    fn causes(&self) -> impl Iterator<Item = String> {
        let changes = self.changes.iter().map(|changed| {
            Change {
                source: changed.source.clone(),
                keys: changed.keys.clone(),
                ..Change::default()
            }
            .to_string()
        });
        self.template_field
            .iter()
            .map(|field| format!("pod template ({})", clipped(field, 120)))
            .chain(changes)
    }

    fn pod_count(&self) -> String {
        self.pods.map_or("?".into(), |pods| pods.to_string())
    }
}

impl Plan {
    fn summary(&self) -> String {
        let mut groups: BTreeMap<Effect, Vec<Option<u64>>> = BTreeMap::new();
        for found in &self.workloads {
            groups.entry(found.effect).or_default().push(found.pods);
        }
        let clause = |(effect, pods): (Effect, Vec<Option<u64>>)| {
            let known = counted(
                pods.iter().flatten().fold(0_u64, |sum, n| sum.saturating_add(*n)) as usize,
                "pod",
            );
            let total = match pods.iter().filter(|pods| pods.is_none()).count() {
                0 => format!(" ({known})"),
                unknown if unknown == pods.len() => String::new(),
                _ => format!(" (at least {known})"),
            };
            format!("{}{total} {}", counted(pods.len(), "workload"), effect.phrase())
        };
        let found = groups.into_iter().map(clause).collect::<Vec<_>>().join("; ");
        match (found.is_empty(), self.incomplete) {
            (true, false) => "Nothing would restart.".into(),
            (true, true) => {
                "No restart was found, but the plan is incomplete; see the warnings.".into()
            }
            (false, false) => found + ".",
            (false, true) => found + ". The plan is incomplete; see the warnings.",
        }
    }

    pub fn markdown(&self, warnings: &[String]) -> String {
        let mut text = format!("**restamp:** {}\n", self.summary());
        if !self.workloads.is_empty() {
            text += "\n| Namespace | Workload | Effect | Pods | Because of | Notes |\n";
            text += "| --- | --- | --- | ---: | --- | --- |\n";
        }
        for (shown, found) in self.workloads.iter().enumerate() {
            let cells = [
                markdown(&found.subject.namespace),
                markdown(&found.subject.to_string()),
                word(&found.effect),
                found.pod_count(),
                found.causes().map(|cause| markdown(&cause)).collect::<Vec<_>>().join("<br>"),
                found.notes.iter().map(|note| markdown(note)).collect::<Vec<_>>().join("<br>"),
            ];
            let row = format!("| {} |\n", cells.join(" | "));
            if text.len() + row.len() > MAX_MARKDOWN_TABLE {
                text +=
                    &format!("\n{} more do not fit in a comment.\n", self.workloads.len() - shown);
                break;
            }
            text += &row;
        }
        for warning in warnings.iter().take(MAX_MARKDOWN_WARNINGS) {
            text += &format!("\n> Warning: {}\n", markdown(&clipped(warning, 300)));
        }
        if warnings.len() > MAX_MARKDOWN_WARNINGS {
            text += &format!("\n> And {} more.\n", warnings.len() - MAX_MARKDOWN_WARNINGS);
        }
        text
    }
}

impl Report for Plan {
    fn text(&self, is_wide: bool) -> String {
        if self.workloads.is_empty() {
            return if self.incomplete { Tone::Warning } else { Tone::Good }.line(self.summary());
        }
        let mut table = Table::new(&["NAMESPACE", "WORKLOAD", "EFFECT", "PODS", "BECAUSE OF"])
            .showing("NAMESPACE", self.has_namespaces || is_wide);
        for found in &self.workloads {
            let notes = found.notes.iter().map(|note| Tone::Faint.cell(note));
            let mut lines = found.causes().map(Cell::from).chain(notes);
            table.row([
                found.subject.namespace.as_str().into(),
                found.subject.to_string().into(),
                found.effect.tone().cell(word(&found.effect)),
                found.pod_count().into(),
                lines.next().unwrap_or(Tone::Faint.cell("-")),
            ]);
            for line in lines {
                table.row([""; 4].map(Cell::from).into_iter().chain([line]));
            }
        }
        format!("{}\n{}", table.render(), Tone::Strong.line(self.summary()))
    }
}
