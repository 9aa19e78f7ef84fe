//! What a ledger records of one source, and how that compares with the present.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Change;
use crate::model::{
    Name,
    config::{Coverage, Data, Item, Reading},
    digest::{Digest, Hash, Tag},
};

/// A short fingerprint of one key's value. It explains a change; it never detects one.
pub type Mark = Hash<3>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Given(Given),
    /// Required and missing when the template was written: the pods get whatever arrives.
    Awaited,
    Ignored,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Given {
    pub digest: Digest,
    pub coverage: Coverage,
    /// One for each covered key, unless the ledger had no room.
    pub marks: Option<BTreeMap<Tag, Mark>>,
    pub immutable: bool,
    /// Of the TLS certificate among the covered keys.
    pub expires: Option<Timestamp>,
    /// When a SecretProviderClass was first seen with this data, as a resource version.
    pub as_of: Option<u64>,
}

impl Entry {
    pub fn of(reading: &Reading) -> Self {
        match reading {
            Reading::Missing => Self::Awaited,
            Reading::Ignored => Self::Ignored,
            Reading::Data(data) => Self::Given(Given {
                digest: data.digest(),
                coverage: data.coverage.clone(),
                marks: data.names.is_some().then(|| marks(data.covered())),
                immutable: data.immutable,
                expires: data.expires,
                as_of: data.sighting.map(|sighting| sighting.as_of),
            }),
        }
    }
}

fn marks<'a>(items: impl Iterator<Item = &'a Item>) -> BTreeMap<Tag, Mark> {
    items.map(|item| (item.tag, Hash(std::array::from_fn(|i| item.digest.0[i])))).collect()
}

impl Given {
    /// Whether `now` is the same data of a class, or what a pod that lags behind still reports.
    pub fn outranks(&self, now: &Self) -> bool {
        self.as_of.is_some_and(|as_of| {
            now.as_of <= Some(as_of) || (now.digest, &now.coverage) == (self.digest, &self.coverage)
        })
    }

    /// `None` if the data is as given.
    ///
    /// The present is read through the recorded coverage, so a change of selection is no change.
    pub fn change(&self, source: &Name, now: &Data) -> Option<Change> {
        if now
            .sighting
            .is_some_and(|sighting| !sighting.is_rotated || Some(sighting.as_of) <= self.as_of)
        {
            return None;
        }
        let was_covered = |item: &Item| self.coverage.covers(item);
        // The second test passes when a new key or source arrives already ignored.
        if self.digest == now.digest_where(was_covered)
            || self.digest
                == now.digest_where(|item| was_covered(item) && now.coverage.covers(item))
        {
            return None;
        }
        let mut change = Change {
            source: source.clone(),
            ids: vec![Hash::of([source.as_bytes(), &now.digest().0])],
            expires: self.expires.filter(|held| now.expires.is_some_and(|newer| newer > *held)),
            was_immutable: self.immutable,
            ..Change::default()
        };
        let (Some(before), Some(names)) = (&self.marks, &now.names) else { return Some(change) };
        let after = marks(now.items.iter().filter(|item| was_covered(item)));
        let differing: BTreeSet<Tag> = before
            .keys()
            .chain(after.keys())
            .filter(|tag| before.get(tag) != after.get(tag))
            .copied()
            .collect();
        // Marks are short, so two values can share one.
        if differing.is_empty() {
            return Some(change);
        }
        let counted: Vec<&Tag> = differing.iter().filter(|tag| now.coverage.has(**tag)).collect();
        change.keys = counted.iter().filter_map(|tag| names.get(tag).cloned()).collect();
        change.keys.sort();
        change.has_all_keys = change.keys.len() == counted.len();
        let id =
            |tag: &&Tag| Hash::of([&tag.0[..], after.get(tag).map_or(&[][..], |mark| &mark.0)]);
        change.ids = counted.iter().map(id).collect();
        (!counted.is_empty()).then_some(change)
    }
}
