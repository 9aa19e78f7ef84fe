//! Folds what the workloads of one namespace report into its records.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::{Member, record::Record};
use crate::model::{config_change::ReaderOutcome, digest::Tag, workload::WorkloadId};

pub fn take_reports(records: &mut [Record], members: &[(&WorkloadId, &Member)], now: Timestamp) {
    // A value can come back, and then belongs to its latest record.
    let mut positions: HashMap<Tag, usize> = HashMap::new();
    for (at, record) in records.iter().enumerate() {
        positions.extend(record.values().iter().map(|value| (value.id, at)));
    }
    let by_record = |ids: &mut dyn Iterator<Item = Tag>| {
        let mut found: BTreeMap<usize, Vec<Tag>> = BTreeMap::new();
        for id in ids {
            if let Some(at) = positions.get(&id) {
                found.entry(*at).or_default().push(id);
            }
        }
        found
    };
    let successes = |record: &Record, id: Tag| {
        let readers = record.readers.values().filter(|reader| reader.values.contains(&id));
        readers
            .filter(|reader| {
                matches!(reader.outcome, ReaderOutcome::Succeeded | ReaderOutcome::Recovered)
            })
            .count()
    };
    // A loaded record counts more successes than it lists.
    let unlisted: Vec<Vec<usize>> = records
        .iter()
        .map(|record| {
            record
                .values()
                .iter()
                .map(|value| value.succeeded.saturating_sub(successes(record, value.id)))
                .collect()
        })
        .collect();
    let listed_before: Vec<usize> = records.iter().map(|record| record.readers.len()).collect();

    // Whoever still waits or tries says so again below.
    for record in records.iter_mut() {
        let is_in_force = record.is_in_force();
        for reader in record.readers.values_mut() {
            if reader.outcome == ReaderOutcome::Trying
                || (reader.outcome == ReaderOutcome::Waiting && is_in_force)
            {
                reader.outcome = ReaderOutcome::Unproven;
            }
        }
    }
    for (id, member) in members {
        let pending: Vec<Tag> = member
            .pending
            .iter()
            .flat_map(|pending| &pending.values)
            .map(|value| value.id)
            .collect();
        let name = id.local_name();
        if let Some(attempt) = &member.attempt {
            for (at, values) in
                by_record(&mut attempt.changes.iter().copied().filter(|id| !pending.contains(id)))
            {
                records[at].note_attempt(&name, member.wave, attempt, values);
            }
        }
        for (at, values) in by_record(&mut pending.iter().copied()) {
            records[at].note_waiting(&name, member, values, now);
        }
        let Some((values, _)) = member.recovering.as_ref().filter(|(_, due)| *due <= now) else {
            continue;
        };
        for at in by_record(&mut values.iter().copied()).into_keys() {
            if let Some(victim) = records[at]
                .readers
                .get_mut(&name)
                .filter(|reader| reader.outcome == ReaderOutcome::Failed)
            {
                victim.outcome = ReaderOutcome::Recovered;
            }
        }
    }
    for (at, record) in records.iter_mut().enumerate() {
        let added = record.readers.len() - listed_before[at];
        for (position, unlisted) in unlisted[at].iter().enumerate() {
            let id = record.values()[position].id;
            record.object.status.values[position].succeeded =
                successes(record, id) + unlisted.saturating_sub(added);
        }
    }
}
