//! What a ledger records of one source, and how that compares with the present.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    Change,
    members::{self, Members},
};
use crate::model::{
    Name,
    change::config::{Coverage, Data, Item, Reading},
    digest::{Digest, Hash, Tag, value_id},
};

/// A short fingerprint of one key's value. It explains a change; it never detects one.
pub type Mark = Hash<3>;

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is given")]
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
    /// Keys that were selected but that no container got. `coverage` leaves them out.
    pub unread: BTreeSet<Tag>,
    /// Keys that would have been variables but for `binaryData`. `None` if that was not recorded.
    pub binary: Option<BTreeSet<Tag>>,
    /// For a glob, unless the ledger had no room.
    pub members: Option<Members>,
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
                unread: data.unread.clone(),
                binary: data.variables.as_ref().map(|variables| variables.binary.clone()),
                members: data
                    .matches
                    .as_ref()
                    .map(|matches| members::of(data, matches, &data.coverage, |_| true)),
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

    /// Whether it is known that no key has been removed since.
    pub fn has_only_set_keys(&self, now: &Data) -> bool {
        self.marks.as_ref().is_some_and(|marks| {
            let items = now.items_for(&self.coverage);
            items.iter().filter(|item| marks.contains_key(&item.tag)).count() == marks.len()
        })
    }

    /// The keys that became or ceased to be variables by a move between `data` and `binaryData`.
    fn moved(&self, now: &Data) -> BTreeSet<Tag> {
        let (Some(before), Some(variables)) = (&self.binary, &now.variables) else {
            return BTreeSet::new();
        };
        let mut lost = &variables.binary - before;
        // A key that is new in `binaryData` never was a variable.
        match &self.marks {
            Some(marks) => lost.retain(|tag| marks.contains_key(tag)),
            None if self.is_digest_of(now, |item| !lost.contains(&item.tag)) => lost.clear(),
            None => lost.retain(|tag| self.coverage.has(*tag)),
        }
        &lost | &(before & &variables.set)
    }

    /// Whether the recorded digest is that of the present keys which `count`.
    fn is_digest_of(&self, now: &Data, count: impl Fn(&Item) -> bool) -> bool {
        let items = now.items_for(&self.coverage);
        let as_before = || items.iter().filter(|item| self.coverage.covers(item) && count(item));
        // The second test passes when a new key or source arrives already ignored.
        self.digest == Hash::of(as_before().map(|item| item.digest))
            || self.digest
                == Hash::of(
                    as_before().filter(|item| now.coverage.covers(item)).map(|item| item.digest),
                )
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
        let moved = self.moved(now);
        if moved.is_empty() && self.is_digest_of(now, |_| true) {
            return None;
        }
        let mut change = Change {
            source: source.clone(),
            ids: vec![Hash::of([source.as_bytes(), &now.digest().0])],
            expires: self.expires.filter(|held| now.expires.is_some_and(|newer| newer > *held)),
            was_immutable: self.immutable,
            ..Change::default()
        };
        if let (Some(before), Some(matches)) = (&self.members, &now.matches) {
            change.ids = members::changed(before, &self.coverage, now, matches);
            return (!change.ids.is_empty()).then_some(change);
        }
        let (Some(before), Some(names)) = (&self.marks, &now.names) else { return Some(change) };
        let after =
            marks(now.items_for(&self.coverage).iter().filter(|item| self.coverage.covers(item)));
        let differing: BTreeSet<Tag> = before
            .keys()
            .chain(after.keys())
            .filter(|tag| before.get(tag) != after.get(tag))
            .chain(&moved)
            .copied()
            .collect();
        // Marks are short, so two values can share one.
        if differing.is_empty() {
            return Some(change);
        }
        let counted: Vec<&Tag> =
            differing.iter().filter(|tag| now.coverage.has(**tag) || moved.contains(tag)).collect();
        change.keys = counted.iter().filter_map(|tag| names.get(tag).cloned()).collect();
        change.keys.sort();
        change.has_all_keys = change.keys.len() == counted.len();
        let present: BTreeMap<Tag, &Digest> =
            now.covered().map(|item| (item.tag, &item.digest)).collect();
        let id = |tag: &&Tag| value_id(**tag, present.get(tag).copied());
        change.ids = counted.iter().map(id).collect();
        change.is_per_key = true;
        (!counted.is_empty()).then_some(change)
    }
}
