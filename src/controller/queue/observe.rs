//! Turns what the watches deliver into notes about one workload's sources and pods.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Inputs, Memory};
use crate::{
    cluster::index::SourceUpdate,
    model::{
        Name,
        change::{
            config::{Config, Reading},
            ledger::{MAX_LAG_SECONDS, content_of},
            timeline::{Content, Observation, content},
        },
        digest::{Digest, Key},
        lease::{backlog, predecessor::Predecessor},
        source::{Source, Sources},
        workload::{Workload, namespace::Namespace, tracking::Selection},
    },
    rules::reconcile::{Notes, Unwatched},
};

/// In seconds: a leader's watches may be this far behind when it last renews its Lease.
pub(super) const WATCH_LAG: i64 = 5;
/// A ledger keeps fewer periods than this, so older versions would end as unknown anyway.
const MAX_VERSIONS: usize = 32;

impl Memory {
    /// For a workload that this term has not seen before.
    pub(super) fn new(
        workload: &Workload,
        namespace: &Namespace,
        inputs: &Inputs,
        now: Timestamp,
    ) -> Self {
        let unwatched =
            inputs.predecessor.as_ref().map(|Predecessor { renewed, unsaved_since, backlog }| {
                let since = renewed.as_second() - WATCH_LAG;
                // With a watch for each namespace, a backlog has only the version of the foremost.
                let has_one_watch = inputs.policy.namespaces.len() <= 1;
                let settled = backlog
                    .clone()
                    .filter(|backlog| has_one_watch && backlog.is_done_with(&workload.uid));
                // What was unsaved belongs to the workloads that it was not done with.
                let unsaved_since = unsaved_since.filter(|_| settled.is_none()).unwrap_or(since);
                Unwatched { since, unsaved_since, settled }
            });
        let expected_since = unwatched
            .as_ref()
            .map_or(inputs.began.as_second(), |unwatched| unwatched.since)
            .max(namespace.labelled);
        let notes = Notes {
            pods_moved: now,
            progressed: now,
            sources_moved: now,
            released: Timestamp::from_second(workload.created + 1).unwrap_or_default().min(now),
            // One that appears later has only just been written, and lacks at most the versions since.
            unwatched: if workload.created <= inputs.began.as_second() { unwatched } else { None },
            missed_creation: !inputs.observe
                && workload.annotations.ledger.is_none()
                && workload.created >= expected_since,
            ..Notes::default()
        };
        let (uid, counts, release) =
            (backlog::tag(&workload.uid), workload.health.counts, workload.release);
        Self { uid, counts, release, notes, ..Self::default() }
    }

    /// A workload that is deleted and made again is another.
    pub(super) fn is_of(&self, workload: &Workload) -> bool {
        self.uid == backlog::tag(&workload.uid)
    }

    pub(super) fn note_pods(&mut self, workload: &Workload, now: Timestamp) {
        let counts = workload.health.counts;
        // A whole rollout can pass during one job, and leave the counts as they were.
        if self.counts != counts || self.template != Some(workload.template) {
            self.counts = counts;
            self.notes.pods_moved = now;
        }
        if std::mem::replace(&mut self.release, workload.release) != workload.release {
            self.notes.released = now;
        }
        if workload.health.is_observed && workload.health.is_complete {
            self.notes.released = Timestamp::default();
        }
        if workload.health.is_observed {
            self.notes.observed = Some(workload.template);
        } else if self.template != Some(workload.template) {
            self.notes.observed = None;
        }
        // Only a new best is progress, so that a pod which comes and goes makes none.
        let done = (counts.updated + counts.ready).saturating_sub(counts.total);
        if self.template.replace(workload.template).is_some_and(|old| old != workload.template) {
            (self.best, self.notes.first_ready) = ((0, 0), Timestamp::MAX);
        }
        let best = (self.best.0.max(counts.updated), self.best.1.max(done));
        if best != self.best && workload.health.is_observed {
            if done > 0 {
                self.notes.first_ready = self.notes.first_ready.min(now);
            }
            self.best = best;
            self.notes.progressed = now;
        }
    }

    /// Takes in the updates to its sources, as `selection` reads them.
    pub(super) fn note_updates(
        &mut self,
        key: &Key,
        namespace: &str,
        selection: &Selection,
        sources: &Sources,
    ) {
        for (update, arrived) in std::mem::take(&mut self.updates) {
            let config_with = |version: &Option<Arc<Source>>| {
                let named = selection.named.keys().filter(|id| **id != update.id);
                let others = named.filter_map(|id| Some((id.clone(), sources.get(id)?.clone())));
                let updated = version.clone().map(|source| (update.id.clone(), source));
                Config::unpinned(key, namespace, selection, &others.chain(updated).collect())
            };
            let source = Name::from(update.id.to_string());
            // The version that this leader first listed came in no event, and is about to be lost.
            if let Some(Unwatched { since, unsaved_since, .. }) = self.notes.unwatched
                && self.notes.versions.iter().all(|(name, _)| *name != source)
                && let Some(seen) =
                    listed(&source, &config_with(&update.old), since.min(unsaved_since))
            {
                self.notes.add_version(source.clone(), seen, arrived);
            }
            let content = match config_with(&update.new).readings.get(&source) {
                Some(Reading::Data(data)) => content_of(&source, data),
                // The template needs a key that it lacks, and older pods can restart without that.
                Some(Reading::Missing) if self.counts.updated < self.counts.total => {
                    unknown_content(&update, selection)
                }
                _ => None,
            };
            if let Some(content) = content {
                let seen = observation(&update, content, arrived.as_second());
                self.notes.add_version(source, seen, arrived);
            }
        }
    }
}

/// The version of a source in `config`. Others may have come and gone if it was written `since`
/// nobody has been watching. An earlier one is still news to a ledger that an undo has restored.
fn listed(source: &str, config: &Config, since: i64) -> Option<Observation> {
    let Reading::Data(data) = config.readings.get(source)? else { return None };
    let written = data.written.as_ref()?;
    let (content, latest) = (content_of(source, data)?, written.second?);
    let (earliest, is_gap) = (since.min(latest), latest >= since);
    Some(Observation { content, version: written.version, earliest, latest, is_gap })
}

/// Content that equals no other, if the update gave a selected key another value.
fn unknown_content(update: &SourceUpdate, selection: &Selection) -> Option<Content> {
    let (old, new) = (update.old.as_ref()?, update.new.as_ref()?);
    let selected = &selection.named.get(&update.id)?.keys;
    let unique = Digest::of([new.written.as_ref()?.version.to_be_bytes()]);
    let is_edited = |key: &Name| selected.contains(key) && old.has(key) && new.has(key);
    update.keys.iter().any(is_edited).then(|| content(unique, unique))
}

fn observation(update: &SourceUpdate, content: Content, arrived: i64) -> Observation {
    let [old, new] = [&update.old, &update.new]
        .map(|source| source.as_ref().and_then(|source| source.written.as_ref()));
    let written = new.and_then(|written| written.second);
    let has_lost_key = update
        .old
        .iter()
        .flat_map(|old| &old.keys)
        .any(|(key, _)| !update.new.as_ref().is_some_and(|new| new.has(key)));
    // A removal leaves the time of the write before it.
    let is_dated =
        written.is_some() && (!has_lost_key || written > old.and_then(|written| written.second));
    let (earliest, latest) = match written {
        Some(written) if is_dated => (written, written),
        _ => ((arrived - MAX_LAG_SECONDS).max(written.unwrap_or(0)), arrived),
    };
    Observation {
        content,
        version: new.map_or(old.map_or(0, |old| old.version) + 1, |new| new.version),
        earliest: update.unwatched_since().map_or(earliest, |since| since.min(earliest)),
        latest,
        is_gap: update.unwatched_since().is_some(),
    }
}

impl Notes {
    fn add_version(&mut self, source: Name, seen: Observation, arrived: Timestamp) {
        let last = self.versions.iter().rfind(|(name, _)| *name == source);
        if last.is_some_and(|(_, last)| last.content == seen.content && !seen.is_gap) {
            return;
        }
        self.sources_moved = arrived;
        self.versions.push((source.clone(), seen));
        let mut positions = (0..self.versions.len()).filter(|at| self.versions[*at].0 == source);
        if let (Some(first), Some(second)) = (positions.next(), positions.next())
            && self.versions.len() > MAX_VERSIONS
        {
            self.versions[second].1.earliest = self.versions[first].1.earliest;
            self.versions[second].1.is_gap = true;
            self.versions.remove(first);
        }
    }
}
