//! Folds what the workloads of one namespace report into its records.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::{Attempt, Member, record::Record};
use crate::model::{
    Name,
    config_change::{Reader, ReaderOutcome},
    digest::Tag,
    status::Outcome,
    workload::WorkloadId,
};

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

    let values = records.iter().flat_map(Record::values);
    let halted: Vec<Tag> =
        values.filter(|value| value.halted && !value.superseded).map(|value| value.id).collect();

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
            // A failure with a value that is known to be bad says nothing of those that came with it.
            let has_failed = matches!(attempt.outcome, Some(Outcome::Failed | Outcome::TimedOut));
            let is_explained = has_failed && attempt.changes.iter().any(|id| halted.contains(id));
            for (at, values) in
                by_record(&mut attempt.changes.iter().copied().filter(|id| !pending.contains(id)))
            {
                if is_explained && !values.iter().any(|id| halted.contains(id)) {
                    let attempt = Attempt { proves: false, failure: None, ..attempt.clone() };
                    records[at].note_attempt(&name, member.wave, &attempt, values);
                } else {
                    records[at].note_attempt(&name, member.wave, attempt, values);
                }
            }
            excuse(records, &name, attempt);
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

/// A rollout that took several values and failed is blamed on all of them. Once a new value for one
/// has cured that victim, or has gone to one that can show nothing any more, the others are cleared.
fn excuse(records: &mut [Record], name: &Name, repair: &Attempt) {
    let is_cured = match repair.outcome {
        Some(Outcome::Healthy) if !repair.repairs.is_empty() => true,
        Some(Outcome::Unproven) if !repair.repairs.is_empty() => false,
        _ => return,
    };
    let has_taken = |record: &Record, victim: &Reader, superseded: bool| {
        record
            .values()
            .iter()
            .any(|value| value.superseded == superseded && victim.values.contains(&value.id))
    };
    // The cure speaks for the other victims of the same record too, which may be gone.
    let mut failures = Vec::new();
    for record in records.iter() {
        let victims = record
            .victims()
            .filter(|victim| has_taken(record, victim, true) && victim.time < Some(repair.at));
        if victims.clone().any(|victim| victim.workload == *name) {
            failures.extend(
                victims
                    .filter(|victim| is_cured || victim.workload == *name)
                    .map(|victim| (victim.workload.clone(), victim.time)),
            );
        }
    }
    for record in records {
        for (workload, time) in &failures {
            let is_blamed = record.victims().any(|victim| {
                (&victim.workload, &victim.time) == (workload, time)
                    && has_taken(record, victim, false)
            });
            if let Some(victim) = record.readers.get_mut(workload).filter(|_| is_blamed) {
                victim.outcome = if is_cured && workload == name {
                    ReaderOutcome::Recovered
                } else {
                    ReaderOutcome::Unproven
                };
            }
        }
    }
}
