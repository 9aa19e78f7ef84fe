//! The records of all changes. What a workload reports is kept here, so its next action erases nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};

use super::{
    Member, Members, Standing,
    evidence::{Evidence, Scope},
    record::Record,
    reports::take_reports,
};
use crate::model::{
    Name,
    change::{
        brake::{Brakes, Order},
        config_change::{ANY_KEY, ConfigChange, MAX_VALUES, Metadata, Phase},
        new_value::NewValue,
    },
    digest::Tag,
    workload::WorkloadId,
};

const KEPT_PER_SOURCE: usize = 10;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// A change that has just halted, or whose halt has just ended.
#[derive(Debug)]
pub struct Halt {
    pub record: Metadata,
    pub source: Name,
    /// The source and keys.
    pub cause: String,
    /// Whom it broke, or with `has_ended` what ended it.
    pub why: String,
    pub has_ended: bool,
    /// Its victims, and those that wait behind it.
    pub readers: Vec<Name>,
}

/// By namespace and value.
pub(super) type Orders = HashMap<(Name, Tag), Order>;

/// By namespace, oldest first.
#[derive(Debug, Default)]
pub struct ChangeLog(BTreeMap<Name, Vec<Record>>);

impl ChangeLog {
    /// Takes in the stored records that it does not have, such as those restored from a backup.
    pub fn add_unknown(&mut self, stored: Vec<ConfigChange>) {
        let known: BTreeSet<_> = self.objects().map(|object| object.metadata.clone()).collect();
        for object in stored.into_iter().filter(|object| !known.contains(&object.metadata)) {
            self.0.entry(object.metadata.namespace.clone()).or_default().push(Record::load(object));
        }
        for records in self.0.values_mut() {
            records.sort_by_key(|record| record.object.status.observed);
        }
    }

    /// Makes sure that a value which has settled and has a reader is in a record.
    pub fn open(
        &mut self,
        namespace: &Name,
        group: Option<&Name>,
        value: &NewValue,
        now: Timestamp,
    ) {
        let records = self.0.entry(namespace.clone()).or_default();
        let version = value.written.as_ref().map(|written| written.version);
        let is_of_source = |record: &Record| record.object.spec.source == value.source;
        for record in records.iter_mut().filter(|record| is_of_source(record)) {
            let is_same_write = Some(record.object.spec.source_version) == version;
            let status = &mut record.object.status;
            if let Some(known) = status
                .values
                .iter_mut()
                .find(|known| known.id == value.id && (is_same_write || !known.superseded))
            {
                // A reader has it now, whatever a list from a lagging cache showed meanwhile.
                (known.shared, known.superseded) = (value.shared, false);
                status.group = group.cloned();
                return;
            }
        }
        for record in records.iter_mut().filter(|record| is_of_source(record)) {
            // A value that stands for all of a source's data gives way to any later write.
            let is_later = version > Some(record.object.spec.source_version);
            supersede(record, |key| {
                (key == value.key || (key == ANY_KEY && is_later)).then_some(value.id)
            });
        }
        let joined = records.iter().rposition(|record| {
            is_of_source(record)
                && Some(record.object.spec.source_version) == version
                && record.values().len() < MAX_VALUES
        });
        let at = joined.unwrap_or_else(|| {
            // A source that is gone has no version of its own.
            let next = || {
                records
                    .iter()
                    .map(|record| record.object.spec.source_version + 1)
                    .max()
                    .unwrap_or(1)
            };
            let record = Record::open(namespace, value, version.unwrap_or_else(next), now);
            records.push(record);
            records.len() - 1
        });
        // An older record gets a new value if it has lost its status, or the digest key was replaced.
        records[at].is_new = true;
        records[at].object.status.group = group.cloned();
        records[at].add_value(value);
    }

    /// Marks the values that keys no longer have. `present` takes a source, a key and a record's
    /// resource version, and gives the key's value if it may be later than that.
    pub fn supersede(
        &mut self,
        namespace: &str,
        mut present: impl FnMut(&str, &str, u64) -> Option<Tag>,
    ) {
        for record in self.0.get_mut(namespace).into_iter().flatten() {
            let (source, version) =
                (record.object.spec.source.clone(), record.object.spec.source_version);
            supersede(
                record,
                |key| if key == ANY_KEY { None } else { present(&source, key, version) },
            );
        }
    }

    /// Takes in that a source has gone back to this resource version, as after a restore of etcd.
    pub fn rewind(&mut self, namespace: &str, source: &str, version: u64) {
        for record in self.0.get_mut(namespace).into_iter().flatten() {
            let spec = &record.object.spec;
            if spec.source == source && spec.source_version > version {
                record.object.status.values.iter_mut().for_each(|value| value.superseded = true);
            }
        }
    }

    pub fn has_in_force(&self, namespace: &str, source: &str) -> bool {
        let mut records = self.0.get(namespace).into_iter().flatten();
        records.any(|record| record.object.spec.source == source && record.is_in_force())
    }

    pub fn objects(&self) -> impl Iterator<Item = &ConfigChange> {
        self.0.values().flatten().map(|record| &record.object)
    }

    /// Takes in what every workload reports.
    pub(super) fn take_reports(&mut self, members: &Members, now: Timestamp) {
        let mut by_namespace: HashMap<&Name, Vec<(&WorkloadId, &Member)>> = HashMap::new();
        for (id, member) in members.iter().filter(|(id, _)| self.0.contains_key(&id.namespace)) {
            by_namespace.entry(&id.namespace).or_default().push((id, member));
        }
        for (namespace, records) in &mut self.0 {
            take_reports(records, by_namespace.get(namespace).map_or(&[], Vec::as_slice), now);
        }
    }

    /// Takes in what people have ordered. A release lasts as long as its entry, and a halt until it ends.
    pub(super) fn take_orders(&mut self, brakes: &Brakes, now: Timestamp) -> Orders {
        let mut orders = Orders::new();
        for record in self.0.values_mut().flatten() {
            let (ConfigChange { metadata, spec, status }, mut news) =
                (&mut record.object, Vec::new());
            for value in status.values.iter_mut().filter(|value| !value.superseded) {
                let order = brakes.order(
                    &metadata.namespace,
                    &spec.source,
                    spec.source_version,
                    value.id,
                    now,
                );
                value.released = order == Some(Order::Release);
                orders.extend(order.map(|order| ((metadata.namespace.clone(), value.id), order)));
                news.extend(order.map(|order| (order, value.key.clone())));
            }
            for (order, key) in news {
                let (kind, verb) = match order {
                    Order::Release => ("Release", "released"),
                    Order::Halt => ("Rollback", "rolled back"),
                };
                record.intervene(kind, &format!("the new value of {key} was {verb}"), now);
            }
        }
        orders
    }

    /// What the records say of each value that is in force somewhere, and until when. A canary that
    /// has shown nothing keeps its place for the `timeout`.
    pub(super) fn evidence(
        &self,
        orders: &Orders,
        timeout: SignedDuration,
        now: Timestamp,
    ) -> (HashMap<Scope, Evidence>, Timestamp) {
        let mut until = Timestamp::MAX;
        let values = self.0.values().flatten().flat_map(|record| {
            let ConfigChange { metadata, status, .. } = &record.object;
            status.values.iter().map(move |value| {
                (
                    Scope::of(&metadata.namespace, status.group.as_ref(), value.id, value.shared),
                    record,
                    value,
                )
            })
        });
        let (mut all, mut since) = (HashMap::<Scope, Evidence>::new(), HashMap::new());
        for (scope, record, value) in values.clone().filter(|(.., value)| !value.superseded) {
            let ConfigChange { metadata, status, .. } = &record.object;
            let evidence = all.entry(scope.clone()).or_default();
            evidence.all.succeeded += value.succeeded;
            for reader in record.readers.values().filter(|reader| reader.values.contains(&value.id))
            {
                let standing = record.standings.get(&reader.workload).copied();
                let lapses = reader.time.and_then(|time| time.checked_add(timeout).ok());
                if evidence.add_reader(&metadata.namespace, reader, standing)
                    && let Some(lapses) = lapses.filter(|_| reader.canary)
                {
                    if now < lapses {
                        evidence.keep_place(&metadata.namespace, reader, standing.is_some());
                        until = until.min(lapses);
                    } else {
                        evidence.lapsed += usize::from(standing.is_some());
                    }
                }
            }
            evidence.is_halted |= value.halted;
            evidence.is_stopped |=
                orders.get(&(metadata.namespace.clone(), value.id)) == Some(&Order::Halt);
            let first = since.entry(scope).or_insert(status.observed);
            *first = status.observed.min(*first);
        }
        // In a group, one namespace may have left a value that is still in force in another. Its
        // failures count there, unless the value has been written anew since.
        for (scope, record, value) in values.filter(|(.., value)| value.superseded) {
            let is_same_write = since.get(&scope).is_some_and(|since| *since < record.phase_since);
            if let (Scope::Group(..), true, Some(evidence)) =
                (&scope, is_same_write, all.get_mut(&scope))
            {
                for victim in record.victims().filter(|victim| victim.values.contains(&value.id)) {
                    evidence.add_reader(&record.object.metadata.namespace, victim, None);
                }
            }
        }
        (all, until)
    }

    /// Whether statuses are to be believed that say this value is halted. Where an earlier write of
    /// it has a record, they speak of that.
    pub(super) fn is_new(&self, namespace: &str, id: Tag) -> bool {
        let records = self.0.get(namespace).into_iter().flatten();
        let mut own = records.filter(|record| record.values().iter().any(|value| value.id == id));
        own.next().is_some_and(|first| first.is_new) && own.all(|record| record.is_new)
    }

    /// Writes a pass's findings into the records. `was_halted` is from before it.
    pub(super) fn conclude(
        &mut self,
        all: &HashMap<Scope, Evidence>,
        canaries: usize,
        was_halted: impl Fn(&Scope) -> bool,
        now: Timestamp,
    ) -> Vec<Halt> {
        let mut halts = Vec::new();
        for (namespace, record) in self
            .0
            .iter_mut()
            .flat_map(|(name, records)| records.iter_mut().map(move |record| (name, record)))
        {
            let (mut is_proven, mut is_news) = (true, false);
            let status = &mut record.object.status;
            for value in status.values.iter_mut().filter(|value| !value.superseded) {
                let scope = Scope::of(namespace, status.group.as_ref(), value.id, value.shared);
                let Some(evidence) = all.get(&scope) else { continue };
                value.halted = evidence.is_halted;
                is_proven &= value.released || evidence.all.succeeded >= canaries;
                is_news |= value.halted && !was_halted(&scope);
            }
            record.is_new = false;
            let (before, phase) = (record.object.status.phase, phase(record, is_proven));
            let mut is_due = record.object.status.unannounced && record.announcing == 0;
            if phase != before {
                record.object.status.phase = phase;
                record.phase_since = now;
                is_due |= before == Phase::Halted || (phase == Phase::Halted && is_news);
            }
            if is_due {
                record.object.status.unannounced = true;
                record.announcing += 1;
                halts.push(halt(record));
            }
        }
        halts
    }

    /// Takes in that the notification of a [`Halt`] has been sent, or never will be.
    pub fn note_announced(&mut self, name: &Metadata) {
        let mut records = self.0.get_mut(&name.namespace).into_iter().flatten();
        if let Some(record) = records.find(|record| record.object.metadata == *name) {
            record.announcing = record.announcing.saturating_sub(1);
            record.object.status.unannounced = record.announcing > 0;
        }
    }

    /// The records that have changed since they were last taken, as they are to be stored.
    pub fn take_changed(&mut self) -> Vec<ConfigChange> {
        let mut changed = Vec::new();
        for record in self.0.values_mut().flatten().filter(|record| !record.is_new) {
            let summary = record.summary();
            if record.sent.replace(summary) != Some(summary) {
                changed.push(record.stored());
            }
        }
        changed
    }

    /// Drops and returns all but the last ten of each source, and those older than thirty days.
    /// One that is halted or unfinished stays for as long as its value is in force.
    pub fn take_expired(&mut self, now: Timestamp) -> Vec<Metadata> {
        let mut expired = Vec::new();
        for records in self.0.values_mut() {
            let mut later: HashMap<Name, usize> = HashMap::new();
            for at in (0..records.len()).rev() {
                let ConfigChange { spec, status, .. } = &records[at].object;
                let count = later.entry(spec.source.clone()).or_default();
                *count += 1;
                let is_over = status.values.is_empty()
                    || matches!(
                        status.phase,
                        Phase::Complete | Phase::Superseded | Phase::RolledBack
                    );
                if is_over
                    && (*count > KEPT_PER_SOURCE || now.duration_since(status.observed) > KEPT_FOR)
                {
                    expired.push(records.remove(at).object.metadata);
                }
            }
        }
        self.0.retain(|_, records| !records.is_empty());
        expired
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.0.remove(namespace);
    }
}

/// `present` gives the id of a key's value, where it is known.
fn supersede(record: &mut Record, mut present: impl FnMut(&str) -> Option<Tag>) {
    for value in record.object.status.values.iter_mut().filter(|value| !value.superseded) {
        if let Some(id) = present(&value.key).filter(|id| *id != value.id) {
            value.superseded = true;
            record.is_reverted |= Some(id) == value.replaces;
        }
    }
}

fn phase(record: &Record, is_proven: bool) -> Phase {
    let (tally, before) = (record.tally(), record.object.status.phase);
    if !record.is_in_force() {
        return match before {
            _ if record.values().is_empty() => Phase::Unknown,
            Phase::Complete if tally.failed == 0 => Phase::Complete,
            _ if record.is_reverted && tally.failed > 0 => Phase::RolledBack,
            _ => Phase::Superseded,
        };
    }
    let has_rollout_left = record.standings.values().any(|it| *it == Standing::Passed);
    if record.values().iter().any(|value| value.halted && !value.released && !value.superseded) {
        Phase::Halted
    } else if tally.waiting + tally.trying == 0 && !has_rollout_left {
        Phase::Complete
    } else if tally.waiting == tally.readers {
        Phase::Waiting
    } else if is_proven {
        Phase::Spreading
    } else {
        Phase::Canary
    }
}

fn halt(record: &Record) -> Halt {
    let has_ended = record.object.status.phase != Phase::Halted;
    let why = match record.values().iter().find(|value| value.superseded || value.released) {
        _ if !has_ended => record.message(&record.tally()),
        Some(value) if value.superseded => "it has a new value".into(),
        Some(_) => "it was released".into(),
        None => "its victims have recovered, or fail on the old config too".into(),
    };
    Halt {
        record: record.object.metadata.clone(),
        source: record.object.spec.source.clone(),
        cause: record.cause(),
        why,
        has_ended,
        readers: record.readers.keys().cloned().collect(),
    }
}
