//! A history, for people.

use super::{Change, History, diff::KeyDiff};
use crate::{
    cli::{
        commands::status::last_action,
        output::{Cell, Report, Table, Tone, counted, when, word},
        records::change_name,
    },
    model::change::config_change::{Phase, Reader, ReaderOutcome, Tally},
};

impl Report for History {
    fn text(&self, is_wide: bool) -> String {
        let mut text = Tone::Strong.line(format!("{} in {}", self.object, self.namespace));
        if let Some(status) = &self.status {
            if let Some(last) = &status.last {
                let action = last_action(last, is_wide);
                text += &Tone::Plain.line(format!("Last action: {action}, for {}", last.cause));
            }
            if let Some(waiting) = &status.waiting {
                let reason = waiting.reason.as_str();
                text += &Tone::Plain.line(format!("Waits for: {reason}: {}", waiting.message));
            }
        }
        if self.changes.is_empty() {
            text += "No change is recorded. A record is made when a key that a tracked workload reads changes, \
                     and is kept for 30 days.\n";
        }
        for change in &self.changes {
            text += "\n";
            text += &change.text(self.status.is_some(), is_wide);
        }
        text
    }
}

impl Change {
    fn text(&self, is_of_workload: bool, is_wide: bool) -> String {
        let tone = match self.phase {
            Phase::Complete => Tone::Good,
            Phase::Halted | Phase::RolledBack => Tone::Bad,
            Phase::Superseded => Tone::Faint,
            _ => Tone::Warning,
        };
        let mut title = format!(
            "{}, written {}",
            change_name(&self.source, &self.keys),
            when(self.time, is_wide)
        );
        title.extend(self.manager.as_ref().map(|manager| format!(" by {manager}")));
        if is_wide {
            title += &format!(" (configchange/{})", self.record);
        }
        let mut text = format!("{}: {}", tone.paint(word(&self.phase)), Tone::Strong.line(title));
        let note = |note: &str| Tone::Plain.line(format!("  {note}"));
        text.extend(self.diff.iter().map(KeyDiff::text));
        text += &note(&tally(self.counts));
        if let Some(group) = &self.group {
            text += &note(&format!(
                "The group {group} shares its canaries and halts; only this namespace is shown."
            ));
        }

        let mut readers = Table::default().indented();
        for reader in &self.readers {
            readers.row(cells(reader, is_wide));
        }
        text += &readers.render();
        let unlisted = self.counts.readers.saturating_sub(self.readers.len());
        if is_of_workload && self.readers.is_empty() {
            text += &note("It reads this, and is not among the readers that the record lists.");
        } else if !is_of_workload && unlisted > 0 {
            text += &note(&format!("and {unlisted} more"));
        }
        for intervention in &self.interventions {
            let time = when(intervention.time, is_wide);
            text += &note(&format!("{} {time}: {}", intervention.r#type, intervention.message));
        }
        text
    }
}

/// `5 readers: 2 failed, 3 waiting`.
fn tally(Tally { readers, waiting, trying, succeeded, failed, unproven }: Tally) -> String {
    let counts = [
        (failed, "failed"),
        (trying, "trying"),
        (succeeded, "succeeded"),
        (waiting, "waiting"),
        (unproven, "unproven"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<String> = counts.map(|(count, word)| format!("{count} {word}")).collect();
    if parts.is_empty() {
        return counted(readers, "reader");
    }
    format!("{}: {}", counted(readers, "reader"), parts.join(", "))
}

fn cells(reader: &Reader, is_wide: bool) -> [Cell; 4] {
    let tone = match reader.outcome {
        ReaderOutcome::Failed => Tone::Bad,
        ReaderOutcome::Succeeded | ReaderOutcome::Recovered => Tone::Good,
        _ => Tone::Warning,
    };
    let mut notes = Vec::new();
    notes.extend(reader.canary.then(|| "canary".to_owned()));
    notes.extend(reader.repair.then(|| "repair".to_owned()));
    notes.extend((reader.wave != 0).then(|| format!("wave {}", reader.wave)));
    notes.extend((!reader.reason.is_empty()).then(|| reader.reason.clone()));
    [
        reader.workload.as_str().into(),
        tone.cell(word(&reader.outcome).to_lowercase()),
        reader.time.map_or("-".into(), |time| when(time, is_wide)).into(),
        notes.join(", ").into(),
    ]
}
