//! Folds what the workloads of one namespace report into its records.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use jiff::Timestamp;

use super::{Member, Standing, Tried, record::Record};
use crate::model::{Name, change::config_change::ReaderOutcome, digest::Tag, workload::WorkloadId};

/// Where each value is among the records, oldest first.
struct Positions(HashMap<Tag, Vec<usize>>);

impl Positions {
    fn of(records: &[Record]) -> Self {
        let mut positions = HashMap::<Tag, Vec<_>>::new();
        for (at, record) in records.iter().enumerate() {
            for value in record.values() {
                positions.entry(value.id).or_default().push(at);
            }
        }
        Self(positions)
    }

    /// A value can be written twice. Each id goes to its last write that `is_meant`, or else its first.
    fn by_record(
        &self,
        ids: impl IntoIterator<Item = Tag>,
        is_meant: impl Fn(usize) -> bool,
    ) -> BTreeMap<usize, Vec<Tag>> {
        let mut found: BTreeMap<usize, Vec<Tag>> = BTreeMap::new();
        for (id, writes) in ids.into_iter().filter_map(|id| Some((id, self.0.get(&id)?))) {
            let at = writes.iter().rfind(|at| is_meant(**at)).unwrap_or(&writes[0]);
            found.entry(*at).or_default().push(id);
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

    let members: BTreeMap<Name, &Member> =
        members.iter().map(|(id, member)| (id.local_name(), *member)).collect();
    for record in records.iter_mut() {
        reset_unfinished(record, &members);
    }
    for (name, member) in &members {
        let untried = member.pending.iter().filter(|pending| pending.tried != Tried::Passed);
        let pending: Vec<Tag> = untried.flat_map(|it| &it.values).map(|value| value.id).collect();
        let first_pod = member.first_pod.as_deref().map(|trial| (trial, true));
        for (trial, is_first_pod) in member.trial.iter().map(|it| (it, false)).chain(first_pod) {
            // A workload can lack a value that some of its pods try, that it has failed on, or that
            // one of its pods has soaked on.
            let is_evidence = trial.standing.is_under_way()
                || matches!(
                    trial.standing,
                    Standing::Succeeded | Standing::Failed | Standing::Cleared | Standing::Unclear
                );
            // A first pod that has soaked held all that its workload waits for, on trial or not.
            let waiting = member
                .pending
                .iter()
                .filter(|_| is_first_pod && trial.standing == Standing::Passed);
            let held = waiting.flat_map(|it| &it.values).map(|value| value.id);
            let tried = trial.values.iter().copied().chain(held).unique();
            let tried = tried.filter(|id| is_evidence || !pending.contains(id));
            let is_tried = |at: usize| {
                let Record { object, readers, .. } = &records[at];
                object.spec.source_version <= trial.version
                    || readers.get(name).is_some_and(|reader| reader.time == Some(trial.at))
            };
            for (at, values) in positions.by_record(tried, is_tried) {
                records[at].note_trial(name, member, trial, values);
            }
        }
        for (at, values) in positions.by_record(pending, |_| true) {
            records[at].note_waiting(name, member, values, now);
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

/// Resets the readers that are trying a change or waiting for it. Those that still are report again.
fn reset_unfinished(record: &mut Record, members: &BTreeMap<Name, &Member>) {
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
    record.standings.clear();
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
