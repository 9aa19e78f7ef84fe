//! What a ledger records of one source, and how that compares with the present.

use std::collections::{BTreeMap, BTreeSet};

use crate::rules::{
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
            }),
        }
    }
}

fn marks<'a>(items: impl Iterator<Item = &'a Item>) -> BTreeMap<Tag, Mark> {
    items.map(|item| (item.tag, Hash(std::array::from_fn(|i| item.digest.0[i])))).collect()
}

impl Given {
    /// `None` if the data is as given. Otherwise the keys that changed, as far as they are known.
    ///
    /// The present is read through the recorded coverage, so a change of selection is no change.
    pub fn changed_keys(&self, now: &Data) -> Option<Vec<Name>> {
        let was_covered = |item: &Item| self.coverage.covers(item);
        // The second test passes when a new key or source arrives already ignored.
        if self.digest == now.digest_where(was_covered)
            || self.digest
                == now.digest_where(|item| was_covered(item) && now.coverage.covers(item))
        {
            return None;
        }
        let (Some(before), Some(names)) = (&self.marks, &now.names) else {
            return Some(Vec::new());
        };
        let after = marks(now.items.iter().filter(|item| was_covered(item)));
        let differing: BTreeSet<Tag> = before
            .keys()
            .chain(after.keys())
            .filter(|tag| before.get(tag) != after.get(tag))
            .copied()
            .collect();
        let counted: Vec<&Tag> = differing.iter().filter(|tag| now.coverage.has(**tag)).collect();
        if counted.is_empty() && !differing.is_empty() {
            return None;
        }
        let mut keys: Vec<Name> =
            counted.into_iter().filter_map(|tag| names.get(tag).cloned()).collect();
        keys.sort();
        Some(keys)
    }
}
