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

/// A record that is only history waits for a lull, so that it does not slow the rollouts that it is
/// about. One write then does for all its phases.
const LULL: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(10);

/// One request: it stores a record, or with `None` deletes it.
pub struct RecordWrite {
    pub metadata: Metadata,
    pub object: Option<ConfigChange>,
    delays: ExponentialBackoff,
    due: Timestamp,
    /// It is written before it is due, once there is a lull.
    is_history: bool,
}

/// Only the latest state of each record waits, and one write of it runs at a time.
#[derive(Default)]
pub struct Outbox {
    waiting: BTreeMap<Metadata, RecordWrite>,
    running: BTreeSet<Metadata>,
    /// When there is a lull, if no record changes before.
    lull: Timestamp,
}

impl Outbox {
    /// It is written at once, unless it `is_history`.
    pub fn put(
        &mut self,
        metadata: Metadata,
        object: Option<ConfigChange>,
        is_history: bool,
        now: Timestamp,
    ) {
        self.lull = now + LULL;
        let due = if is_history { now + LONGEST_DELAY } else { Timestamp::MIN };
        let due = self.waiting.get(&metadata).map_or(due, |earlier| earlier.due.min(due));
        // A write is tried without end, since the right to it may yet arrive. A delete is left to the
        // next list, so that they do not pile up.
        let retries = if object.is_some() { usize::MAX } else { 7 };
        let delays =
            ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LAST_RETRY);
        let delays = delays.with_max_times(retries).build();
        self.waiting
            .insert(metadata.clone(), RecordWrite { metadata, object, delays, due, is_history });
    }

    pub fn next(&mut self, now: Timestamp) -> Option<RecordWrite> {
        let metadata = self.startable().find(|write| self.due(write) <= now)?.metadata.clone();
        self.running.insert(metadata.clone());
        self.waiting.remove(&metadata)
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.startable().map(|write| self.due(write)).min()
    }

    fn due(&self, write: &RecordWrite) -> Timestamp {
        if write.is_history { write.due.min(self.lull) } else { write.due }
    }

    pub fn finish(&mut self, mut write: RecordWrite, has_succeeded: bool, now: Timestamp) {
        self.running.remove(&write.metadata);
        if !has_succeeded && let Some(delay) = write.delays.next() {
            (write.due, write.is_history) = (now + delay, false);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::at;

    #[test]
    fn history_waits_for_a_lull_but_not_for_ever() {
        let named =
            |second: i64| Metadata { namespace: "shop".into(), name: second.to_string().into() };
        let mut outbox = Outbox::default();
        for second in 0..10 {
            outbox.put(named(second), None, true, at(second));
            assert!(outbox.next(at(second)).is_none());
        }
        outbox.put(named(10), None, true, at(10));
        assert_eq!(outbox.next(at(10)).unwrap().metadata, named(0));
        assert_eq!(outbox.next_due(), Some(at(11)));

        outbox.put(named(11), None, false, at(10));
        assert_eq!(outbox.next(at(10)).unwrap().metadata, named(11));
    }
}
