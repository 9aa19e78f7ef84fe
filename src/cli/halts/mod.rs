//! Halted changes: what each broke, who waits behind it, and the ways out.
//!
//! They come from ConfigChanges. Statuses add who waits, also where the user may not list those.

mod damage;
mod group;
mod statuses;
mod text;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

pub use self::{statuses::Statuses, text::text};
use super::{
    invocation::Flags,
    records,
    survey::{Found, Survey},
    target::Target,
};
use crate::{
    model::{
        Name,
        change::{
            config_change::{ConfigChange, ReaderOutcome, Value},
            status::WaitReason,
        },
        digest::Tag,
        settings::pattern::is_source_name,
        source_id::SourceKind,
        workload::Workload,
    },
    ops::Result,
};

/// The halted values of one source.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Halt {
    pub namespace: Name,
    pub source: Name,
    pub keys: BTreeSet<Name>,
    /// When the source was written, and by which field manager.
    time: Option<Timestamp>,
    manager: Option<Name>,
    /// The names of its ConfigChanges.
    records: Vec<Name>,
    group: Option<Name>,
    victims: Vec<Victim>,
    /// Those of its victims and of the readers behind it that lack ready pods now, in words.
    down: Vec<String>,
    /// Its group may have victims in namespaces that the user cannot see.
    may_have_hidden_victims: bool,
    /// Those that wait behind it, whichever key of theirs has changed.
    pub waiting: Vec<Name>,
    commands: Commands,
    /// The resource version of the last write that is halted, where a record tells.
    #[serde(skip)]
    pub version: Option<u64>,
    /// What a release has to name where none does.
    #[serde(skip)]
    pub ids: BTreeSet<Tag>,
    /// What its values are known by throughout its group.
    #[serde(skip)]
    shared: BTreeSet<Tag>,
}

/// A workload that the change broke.
#[derive(Clone, Serialize)]
struct Victim {
    namespace: Name,
    workload: Name,
    /// Its pod's own.
    reason: Option<String>,
    /// Whether it still has a pod that fails. `None` if that cannot be seen.
    #[serde(skip)]
    is_failing: Option<bool>,
}

#[derive(Default, Serialize)]
struct Commands {
    /// `None` unless the source is one object that holds its data.
    fix: Option<String>,
    release: String,
    history: Option<String>,
    /// For a victim's pod that has crashed, while it is there.
    logs: Option<String>,
    /// Where a victim is down, and has older pins to go back to.
    rollback: Option<String>,
}

/// The halts in a survey's scope. Under a label selector, only those that touch its `workloads`.
pub async fn read(survey: &Survey, workloads: &[Workload]) -> Result<Vec<Halt>> {
    let records = match records::read(survey, |record| halted(record).next().is_some()).await? {
        Found::Present(records) => records,
        Found::Absent | Found::Unknown => Vec::new(),
    };
    let statuses = Statuses::of(workloads);
    let mut halts = gather(&records, &statuses);
    if survey.selector.is_some() {
        halts.retain(|halt| {
            let is_selected = |victim: &Victim| statuses.has(&victim.namespace, &victim.workload);
            !halt.waiting.is_empty() || halt.victims.iter().any(is_selected)
        });
    }
    group::add_victims(survey, &mut halts).await;
    for halt in &mut halts {
        halt.commands = halt.commands(&survey.flags);
        damage::add(survey, workloads, halt).await;
    }
    Ok(halts)
}

/// The values of a record that are halted now.
fn halted(record: &ConfigChange) -> impl Iterator<Item = &Value> {
    let values = record.status.values.iter();
    values.filter(|value| value.halted && !value.released && !value.superseded)
}

/// The readers that failed on one of `ids`.
fn victims(record: &ConfigChange, ids: &BTreeSet<Tag>) -> Vec<Victim> {
    let mut victims = Vec::new();
    for reader in &record.status.readers {
        let took_it = reader.values.is_empty() || reader.values.iter().any(|id| ids.contains(id));
        if reader.outcome == ReaderOutcome::Failed && took_it {
            victims.push(Victim {
                namespace: record.metadata.namespace.clone(),
                workload: reader.workload.clone(),
                reason: (!reader.reason.is_empty()).then(|| reader.reason.clone()),
                is_failing: None,
            });
        }
    }
    victims
}

/// `records` are newest first.
fn gather(records: &[ConfigChange], statuses: &Statuses) -> Vec<Halt> {
    let mut halts: Vec<Halt> = Vec::new();
    for record in records {
        let (spec, ids) = (&record.spec, halted(record).map(|value| value.id).collect());
        let halt = entry(&mut halts, &record.metadata.namespace, &spec.source);
        if halt.records.is_empty() {
            halt.time = Some(spec.time);
            halt.version = Some(spec.source_version);
            halt.manager = (!spec.manager.is_empty()).then(|| spec.manager.clone());
            halt.group = record.status.group.clone();
        }
        halt.records.push(record.metadata.name.clone());
        halt.keys.extend(halted(record).map(|value| value.key.clone()));
        halt.shared.extend(halted(record).filter_map(|value| value.shared));
        halt.add_victims(victims(record, &ids));
        halt.ids.extend(ids);
    }
    for wait in statuses.waits(&[WaitReason::Halted]) {
        let halt = entry(&mut halts, wait.namespace, wait.source);
        halt.waiting.push(wait.workload.clone());
        halt.ids.extend(wait.ids);
    }
    halts.sort_by(|a, b| (&a.namespace, &a.source).cmp(&(&b.namespace, &b.source)));
    halts
}

fn entry<'a>(halts: &'a mut Vec<Halt>, namespace: &Name, source: &Name) -> &'a mut Halt {
    let is_it = |halt: &Halt| halt.namespace == *namespace && halt.source == *source;
    let at = halts.iter().position(is_it).unwrap_or(halts.len());
    if at == halts.len() {
        halts.push(Halt {
            namespace: namespace.clone(),
            source: source.clone(),
            ..Halt::default()
        });
    }
    &mut halts[at]
}

impl Halt {
    /// The change, in words.
    pub fn what(&self) -> String {
        records::change_name(&self.source, &Vec::from_iter(&self.keys))
    }

    /// Whether an object of its namespace is its source, one of its victims, or waits behind it.
    pub fn touches(&self, target: &Target) -> bool {
        let name = target.to_string();
        self.source.eq_ignore_ascii_case(&name)
            || self.has_victim(&name)
            || self.waiting.iter().any(|workload| *workload == name)
    }

    /// Whether this workload of its namespace has failed on it.
    pub fn has_victim(&self, name: &str) -> bool {
        self.victims.iter().any(|it| it.namespace == self.namespace && it.workload == name)
    }

    fn add_victims(&mut self, victims: Vec<Victim>) {
        for victim in victims {
            let is_it = |known: &Victim| {
                known.namespace == victim.namespace && known.workload == victim.workload
            };
            if !self.victims.iter().any(is_it) {
                self.victims.push(victim);
            }
        }
    }

    /// Its source with that source's kind and name, if a command can name it.
    fn named_source(&self) -> Option<(&str, SourceKind, &str)> {
        let source = self.source.as_str();
        let (kind, name) = source.split_once('/')?;
        Some((source, SourceKind::parse(kind)?, name))
    }

    fn commands(&self, flags: &Flags) -> Commands {
        let namespace = self.namespace.as_str();
        let Some((source, kind, name)) = self.named_source() else {
            let release = flags.restamp(&["release", "-n", namespace, "--halted"]);
            return Commands { release, ..Commands::default() };
        };
        let is_editable = SourceKind::STORED.contains(&kind) && is_source_name(name);
        Commands {
            fix: is_editable.then(|| flags.kubectl(&["edit", "-n", namespace, source])),
            release: flags.restamp(&["release", "-n", namespace, source]),
            history: (!self.records.is_empty())
                .then(|| flags.restamp(&["history", "-n", namespace, source])),
            ..Commands::default()
        }
    }
}

#[cfg(test)]
mod tests;
