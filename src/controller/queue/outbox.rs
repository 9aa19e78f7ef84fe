//! The writes that keep the stored records in step with those in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use jiff::Timestamp;

use crate::model::change::config_change::{ConfigChange, Metadata};

const IN_FLIGHT: usize = 4;
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(256);

/// One request: it stores a record, or with `None` deletes it.
pub struct RecordWrite {
    pub metadata: Metadata,
    pub object: Option<ConfigChange>,
    delays: ExponentialBackoff,
    due: Timestamp,
}

/// Only the latest state of each record waits, and one write of it runs at a time.
#[derive(Default)]
pub struct Outbox {
    waiting: BTreeMap<Metadata, RecordWrite>,
    running: BTreeSet<Metadata>,
}

impl Outbox {
    /// It is written at `due`, or when the state that it replaces would have been.
    pub fn put(&mut self, metadata: Metadata, object: Option<ConfigChange>, due: Timestamp) {
        let due = self.waiting.get(&metadata).map_or(due, |earlier| earlier.due.min(due));
        // A write is tried without end, since the right to it may yet arrive. A delete is left to the
        // next list, so that they do not pile up.
        let retries = if object.is_some() { usize::MAX } else { 7 };
        let delays =
            ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LAST_RETRY);
        let delays = delays.with_max_times(retries).build();
        self.waiting.insert(metadata.clone(), RecordWrite { metadata, object, delays, due });
    }

    pub fn next(&mut self, now: Timestamp) -> Option<RecordWrite> {
        let metadata = self.startable().find(|write| write.due <= now)?.metadata.clone();
        self.running.insert(metadata.clone());
        self.waiting.remove(&metadata)
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.startable().map(|write| write.due).min()
    }

    pub fn finish(&mut self, mut write: RecordWrite, has_succeeded: bool, now: Timestamp) {
        self.running.remove(&write.metadata);
        if !has_succeeded && let Some(delay) = write.delays.next() {
            write.due = now + delay;
            self.waiting.entry(write.metadata.clone()).or_insert(write);
        }
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.waiting.retain(|metadata, _| metadata.namespace != namespace);
    }

    fn startable(&self) -> impl Iterator<Item = &RecordWrite> {
        let has_room = self.running.len() < IN_FLIGHT;
        self.waiting
            .values()
            .take_while(move |_| has_room)
            .filter(|write| !self.running.contains(&write.metadata))
    }
}
