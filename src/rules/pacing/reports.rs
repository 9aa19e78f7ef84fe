//! Folds what the workloads of one namespace report into its records.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
};

use jiff::Timestamp;

use super::{Attempt, Member, record::Record};
use crate::model::{
    Name,
    config_change::{Reader, ReaderOutcome},
    digest::Tag,
    status::Outcome,
    workload::WorkloadId,
};

/// Where each value is among the records. One can come back, and then belongs to its latest record.
struct Positions(HashMap<Tag, usize>);

impl Positions {
    fn of(records: &[Record]) -> Self {
        let ids = |(at, record): (usize, &Record)| {
            record.values().iter().map(|value| (value.id, at)).collect::<Vec<_>>()
        };
        Self(records.iter().enumerate().flat_map(ids).collect())
    }

    fn by_record(&self, ids: impl IntoIterator<Item = Tag>) -> BTreeMap<usize, Vec<Tag>> {
        let mut found: BTreeMap<usize, Vec<Tag>> = BTreeMap::new();
        for id in ids {
            if let Some(at) = self.0.get(&id) {
                found.entry(*at).or_default().push(id);
            }
        }
        found
    }
}

pub fn take_reports(records: &mut [Record], members: &[(&WorkloadId, &Member)], now: Timestamp) {
    let positions = Positions::of(records);
    // A loaded record counts more successes than it lists.
    let unlisted = |record: &Record| {
        let counts = record
            .values()
            .iter()
            .map(|value| value.succeeded.saturating_sub(successes(record, value.id)));
        (record.readers.len(), counts.collect::<Vec<_>>())
    };
    let before: Vec<_> = records.iter().map(unlisted).collect();
    let halted_since = |record: &Record| {
        let values = record.values().iter().filter(|value| value.halted && !value.superseded);
        values.map(|value| (value.id, record.phase_since)).collect::<Vec<_>>()
    };
    let halted: HashMap<Tag, Timestamp> = records.iter().flat_map(halted_since).collect();

    let members: BTreeMap<Name, &Member> =
        members.iter().map(|(id, member)| (id.local_name(), *member)).collect();
    for record in records.iter_mut() {
        forget_unfinished(record, &members);
    }
    for (name, member) in &members {
        let pending: Vec<Tag> = member
            .pending
            .iter()
            .flat_map(|pending| &pending.values)
            .map(|value| value.id)
            .collect();
        if let Some(attempt) = &member.attempt {
            let taken = positions
                .by_record(attempt.changes.iter().copied().filter(|id| !pending.contains(id)));
            for (at, values) in taken {
                records[at].note_attempt(
                    name,
                    member.wave,
                    &evidence_on(&values, attempt, &halted),
                    values,
                );
            }
            // A user's release may also have stopped reading what was blamed along with it.
            if !attempt.by_user
                || member.recovering.as_ref().is_some_and(|(held, _)| !held.is_empty())
            {
                excuse(records, name, attempt, &members);
            }
            if attempt.is_cured {
                for record in records.iter_mut() {
                    record.note_cure(name);
                }
            }
        }
        for (at, values) in positions.by_record(pending) {
            records[at].note_waiting(name, member, values, now);
        }
        if let Some((values, _)) = member.recovering.as_ref().filter(|(_, due)| *due <= now) {
            for at in positions.by_record(values.iter().copied()).into_keys() {
                records[at].note_recovery(name);
            }
        }
    }
    for (record, (listed, unlisted)) in records.iter_mut().zip(before) {
        let added = record.readers.len() - listed;
        for (position, unlisted) in unlisted.into_iter().enumerate() {
            let id = record.values()[position].id;
            record.object.status.values[position].succeeded =
                successes(record, id) + unlisted.saturating_sub(added);
        }
    }
}

fn successes(record: &Record, id: Tag) -> usize {
    let readers = record.readers.values().filter(|reader| reader.values.contains(&id));
    readers
        .filter(|reader| {
            matches!(reader.outcome, ReaderOutcome::Succeeded | ReaderOutcome::Recovered)
        })
        .count()
}

/// Whoever still tries a change, or waits for it, is about to say so again.
fn forget_unfinished(record: &mut Record, members: &BTreeMap<Name, &Member>) {
    let (is_in_force, spec) = (record.is_in_force(), &record.object.spec);
    // A read can show a workload the key's next value before the watch has shown it to the record.
    let waits_for_key = |name: &Name| {
        let mut values = members
            .get(name)
            .into_iter()
            .flat_map(|member| &member.pending)
            .flat_map(|pending| &pending.values);
        values.any(|value| value.source == spec.source && spec.keys.contains(&value.key))
    };
    for reader in record.readers.values_mut() {
        if reader.outcome == ReaderOutcome::Trying
            || (reader.outcome == ReaderOutcome::Waiting
                && is_in_force
                && !waits_for_key(&reader.workload))
        {
            reader.outcome = ReaderOutcome::Unproven;
        }
    }
}

/// A failure with a value that was already known to be bad says nothing of those that came with it.
/// One that is being retried is only suspected.
fn evidence_on<'a>(
    values: &[Tag],
    attempt: &'a Attempt,
    halted: &HashMap<Tag, Timestamp>,
) -> Cow<'a, Attempt> {
    let has_halted = |ids: &[Tag]| {
        ids.iter()
            .filter(|id| !attempt.repairs.contains(id))
            .any(|id| halted.get(id).is_some_and(|since| *since <= attempt.at))
    };
    let has_failed = matches!(attempt.outcome, Some(Outcome::Failed | Outcome::TimedOut));
    if has_failed && has_halted(&attempt.changes) && !has_halted(values) {
        Cow::Owned(Attempt { proves: false, failure: None, ..attempt.clone() })
    } else {
        Cow::Borrowed(attempt)
    }
}

/// A rollout that took several values and failed is blamed on all of them. Once a new value for one
/// has cured that victim, or has gone to one that can show nothing any more, the others are cleared.
fn excuse(
    records: &mut [Record],
    name: &Name,
    repair: &Attempt,
    members: &BTreeMap<Name, &Member>,
) {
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
    // The cure speaks for the other victims of the same record too, which may be gone, unless they have failed again.
    let has_failed_again = |victim: &Reader| {
        let mut all = records.iter().flat_map(Record::victims);
        all.any(|later| later.workload == victim.workload && later.time > victim.time)
    };
    // One that has a repair of its own speaks for itself.
    let is_in_repair = |victim: &Reader| {
        let attempt = members.get(&victim.workload).and_then(|member| member.attempt.as_ref());
        attempt.is_some_and(|own| {
            matches!(own.outcome, Some(Outcome::Running | Outcome::Healthy))
                && !own.repairs.is_empty()
        })
    };
    let mut failures = Vec::new();
    for record in records.iter() {
        let victims = record
            .victims()
            .filter(|victim| has_taken(record, victim, true) && victim.time < Some(repair.at));
        if victims.clone().any(|victim| victim.workload == *name) {
            failures.extend(
                victims
                    .filter(|victim| {
                        victim.workload == *name
                            || (is_cured && !has_failed_again(victim) && !is_in_repair(victim))
                    })
                    .map(|victim| (victim.workload.clone(), victim.time)),
            );
        }
    }
    // It has also just been healthy on whatever it retried, whenever that had failed.
    let is_retried = |victim: &&Reader| {
        is_cured
            && victim.workload == *name
            && victim.time < Some(repair.at)
            && victim.values.iter().all(|id| repair.repairs.contains(id))
    };
    let retried = records.iter().flat_map(Record::victims).filter(is_retried);
    failures.extend(retried.map(|victim| (victim.workload.clone(), victim.time)));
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
