//! The ledger: the config that a workload's pods were given.

mod adoption;
mod entry;
mod format;
mod members;
mod past;
mod pinned;

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::entry::Entry;
#[cfg(test)]
pub use self::format::MAX_BYTES;
pub use self::{
    format::Stored,
    past::{Carried, MAX_LAG_SECONDS, Past, Vantage, content_of, highest_version},
};
use super::config::{Config, Coverage, Reading};
use crate::model::{
    Name,
    digest::{Digest, Hash, Tag},
    text::listed,
    workload::pins::Repin,
};

/// Stamps that restamp makes are 32 characters; a longer one is a user's, and must not fill the ledger.
const MAX_STAMP: usize = 64;

/// What a workload's pods were given: a digest for each source, and the past that older pods may hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ledger {
    key_id: Tag,
    /// Makes the ledgers of two revisions differ, which is how an undo to "no stamp" is recognised.
    stamp: Option<Box<str>>,
    previous: Option<Previous>,
    contents: Contents,
    /// Oldest first.
    repins: Vec<Repin>,
    past: Past,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Previous {
    config: Digest,
    stamp: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Contents {
    Entries(BTreeMap<Name, Entry>),
    /// All entries in two digests, for a workload with too many sources to list.
    Folded(Folded),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Folded {
    selection: Digest,
    config: Digest,
    /// `config` leaves out the keys that no container gets. The first release counted them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    exact: bool,
}

/// One source, or one glob, whose data is not what the pods were given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    pub source: Name,
    /// Empty if not known.
    pub keys: Vec<Name>,
    /// `keys` lists every key that changed. A removed key's name may not be known.
    pub has_all_keys: bool,
    /// They stand for the new content. Empty if the content is as the ledger says.
    pub ids: Vec<Tag>,
    /// There is one id for each new value, the same for every workload that reads it.
    pub is_per_key: bool,
    /// When the certificate that the pods hold expires, if a later one waits.
    pub expires: Option<Timestamp>,
    /// Kubelets stop watching an immutable source, so they may not have noticed.
    pub was_immutable: bool,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.keys.len() {
            0 => write!(f, "{}", self.source),
            1 => write!(f, "{} (key {})", self.source, self.keys[0]),
            _ => write!(f, "{} (keys {})", self.source, listed(&self.keys)),
        }
    }
}

/// Stands for all the data in a config. A revert gives the same one again.
pub fn config_digest(config: &Config) -> Digest {
    fold(&entries(config)).config
}

/// The stamp of a config.
pub fn stamp_of(config: &Config) -> Box<str> {
    config_digest(config).hex().into()
}

impl Ledger {
    /// The first ledger of a workload.
    pub fn new(config: &Config, stamp: Option<&str>) -> Self {
        Self {
            key_id: config.key_id,
            stamp: recorded(stamp),
            previous: None,
            contents: Contents::Entries(entries(config)),
            repins: Vec::new(),
            past: Past { seen: past::highest_version(config), ..Past::default() },
        }
    }

    pub fn has_entries_of(&self, other: &Self) -> bool {
        (&self.contents, &self.repins) == (&other.contents, &other.repins)
    }

    /// Right after a rollout: whether it went back to a stamp that older pods may have.
    pub fn has_earlier_stamp(&self) -> bool {
        self.past.stamped_at == 0
    }

    pub fn is_under(&self, key_id: Tag) -> bool {
        self.key_id == key_id
    }

    /// The sources in this ledger whose data differs now. What is missing has not changed.
    pub fn changes(&self, config: &Config) -> Vec<Change> {
        match &self.contents {
            Contents::Entries(entries) => {
                let change = |(source, entry): (&Name, &Entry)| match (
                    entry,
                    config.readings.get(source)?,
                ) {
                    (Entry::Given(given), Reading::Data(now)) => given.change(source, now),
                    _ => None,
                };
                entries.iter().filter_map(change).collect()
            }
            Contents::Folded(before) => {
                let entries = entries(config);
                let now = fold(&entries);
                let has_unread = |entry: &Entry| matches!(entry, Entry::Given(given) if !given.unread.is_empty());
                let is_comparable = before.selection == now.selection
                    && (before.exact || !entries.values().any(has_unread));
                let source = "one of its many sources".into();
                let differs = is_comparable && before.config != now.config;
                Vec::from_iter(differs.then(|| Change {
                    source,
                    ids: vec![Hash::of([now.config])],
                    ..Change::default()
                }))
            }
        }
    }

    /// For pods that start now: the present config, under the stamp that they start with.
    pub fn renewed(&self, config: &Config, stamp: Option<&str>) -> Self {
        let (previous, repins) = (self.previous.clone(), self.repins.clone());
        let mut next = Self { previous, repins, ..Self::new(config, stamp) };
        next.past.timelines = self.past.timelines.clone();
        next.past.unverified = self.past.unverified.clone();
        next.past.seen = next.past.last_version();
        if next.stamp == self.stamp {
            next.past.stamped_at = self.past.stamped_at;
            next.past.carried = self.past.carried.clone();
        }
        if let (Contents::Entries(before), Contents::Entries(now)) =
            (&self.contents, &mut next.contents)
        {
            for (source, entry) in now {
                if let (Some(Entry::Given(given)), Entry::Given(present)) =
                    (before.get(source), entry)
                    && given.outranks(present)
                {
                    *present = given.clone();
                }
            }
        }
        next
    }

    /// For pods that the timelines show to hold the present config. A version that a slow watch
    /// has yet to bring may show otherwise, so it does not count as seen.
    pub fn found_on_pods(&self, config: &Config, stamp: Option<&str>) -> Self {
        let mut next = self.renewed(config, stamp);
        next.past.seen = self.past.last_version();
        next
    }

    /// Like [`Self::renewed`], but some old pods may survive, so what is gone keeps its last digest.
    pub fn rolled_back(&self, config: &Config, stamp: Option<&str>) -> Self {
        let mut next = self.keeping(config, stamp, &[]);
        next.past.undone = !next.is_confirmed();
        next.still_declining(self, config)
    }

    /// For pods that keep running: follows the selection, and keeps what they were given.
    pub fn settled(&self, config: &Config, stamp: Option<&str>) -> Self {
        let mut next = self.keeping(config, stamp, &self.changes(config));
        next.past.seen = self.past.seen;
        next.past.undone = self.past.undone;
        next.still_declining(self, config)
    }

    fn keeping(&self, config: &Config, stamp: Option<&str>, changes: &[Change]) -> Self {
        let mut next = self.renewed(config, stamp);
        match (&self.contents, &mut next.contents) {
            (Contents::Entries(before), Contents::Entries(now)) => {
                for (source, entry) in now {
                    let is_changed = changes.iter().any(|change| change.source == *source);
                    let Some(Entry::Given(given)) = before.get(source) else { continue };
                    // A key that only a waiting change overrides is still what the pods hold.
                    let is_overridden = !changes.is_empty()
                        && matches!(entry, Entry::Given(now) if !now.unread.is_subset(&given.unread));
                    if is_changed || is_overridden || *entry == Entry::Awaited {
                        *entry = Entry::Given(given.clone());
                    } else if let (Entry::Given(now), Reading::Data(data)) =
                        (entry, &config.readings[source])
                        && let (Some(now), Some(before), Some(matches)) =
                            (&mut now.members, &given.members, &data.matches)
                    {
                        members::remember(now, before, matches);
                    }
                }
            }
            (before, now) => {
                if !(changes.is_empty() && config.missing.is_empty()) {
                    *now = before.clone();
                }
            }
        }
        next
    }

    /// Whether this is the config from before the last rollout.
    pub fn is_previous(&self, config: &Config) -> bool {
        self.previous.as_ref().is_some_and(|previous| previous.config == config_digest(config))
    }

    /// A rollout to the present config: the new stamp, which is never `live`, and the new ledger.
    ///
    /// A revert goes back to the old stamp, and so to the old ReplicaSet.
    pub fn rolled(&self, config: &Config, live: Option<&str>) -> (Option<Box<str>>, Self) {
        match &self.previous {
            Some(previous) if self.is_previous(config) && previous.stamp.as_deref() != live => {
                (previous.stamp.clone(), self.restamped(config, live, previous.stamp.as_deref()))
            }
            _ => self.rolled_afresh(config, live),
        }
    }

    /// A rollout under a stamp that no running pod has, so that all of them are replaced.
    pub fn rolled_afresh(&self, config: &Config, live: Option<&str>) -> (Option<Box<str>>, Self) {
        let mut digest = config_digest(config);
        // Until earlier rollouts are confirmed, pods of any earlier stamp may be left.
        if self.past.timelines.values().any(|timeline| timeline.has_change_up_to(self.past.seen)) {
            digest = Hash::of([&digest.0[..], live.unwrap_or_default().as_bytes()]);
        }
        // After an undo, a config's own stamp can be on pods that hold another config.
        let previous = self.previous.as_ref().and_then(|previous| previous.stamp.as_deref());
        while [live, previous].contains(&Some(&digest.hex())) {
            digest = Hash::of([digest]);
        }
        let mut ledger = self.restamped(config, live, Some(&digest.hex()));
        ledger.past.stamped_at = ledger.past.seen;
        (Some(digest.hex().into()), ledger)
    }

    fn restamped(&self, config: &Config, live: Option<&str>, stamp: Option<&str>) -> Self {
        let previous = live
            .is_none_or(|live| live.len() <= MAX_STAMP)
            .then(|| Previous { config: self.folded().config, stamp: live.map(Box::from) });
        Self { previous, ..self.renewed(config, stamp) }
    }

    fn folded(&self) -> Folded {
        match &self.contents {
            Contents::Entries(entries) => fold(entries),
            Contents::Folded(folded) => *folded,
        }
    }
}

fn recorded(stamp: Option<&str>) -> Option<Box<str>> {
    stamp.map(|stamp| match stamp.len() <= MAX_STAMP {
        true => stamp.into(),
        false => Digest::of([stamp]).hex().into(),
    })
}

fn entries(config: &Config) -> BTreeMap<Name, Entry> {
    config.readings.iter().map(|(source, reading)| (source.clone(), Entry::of(reading))).collect()
}

fn fold(entries: &BTreeMap<Name, Entry>) -> Folded {
    let (mut selection, mut config) = (Vec::new(), Vec::new());
    for (source, entry) in entries {
        let Entry::Given(given) = entry else { continue };
        // Which keys are unread depends on the data, so it is no part of the selection.
        let selected = given.coverage.with(&given.unread, true);
        let (sense, tags) = match &selected {
            Coverage::Only(tags) => ("only", tags),
            Coverage::Except(tags) => ("except", tags),
        };
        selection.push(Digest::of([source.as_bytes(), sense.as_bytes(), &Digest::of(tags).0]));
        config.push(Digest::of([source.as_bytes(), &given.digest.0]));
    }
    Folded { selection: Hash::of(selection), config: Hash::of(config), exact: true }
}

#[cfg(test)]
mod tests;
