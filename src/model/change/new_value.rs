//! A new value of one key: the unit that canaries try, that halts, and that a record is made of.

use super::{
    config::{Config, Data, Reading},
    config_change::ANY_KEY,
    ledger::Change,
    status::Last,
};
use crate::model::{
    Name,
    digest::{Digest, Hash, Key, Tag, value_id},
    source::{Source, Written},
    source_id::SourceId,
};

/// It is the same for every reader, whatever else each reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewValue {
    pub source: Name,
    /// [`ANY_KEY`] if it is not known which keys changed.
    pub key: Name,
    /// The key's tag, where the key is known.
    pub tag: Option<Tag>,
    pub id: Tag,
    /// Its id among the namespaces of a group.
    pub shared: Option<Tag>,
    /// The id of the key's value before.
    pub replaces: Option<Tag>,
    pub written: Option<Written>,
}

/// It stands for a key of a source, whatever its value.
pub fn key_id(source: &str, key: &str) -> Tag {
    Hash::of([source, key])
}

fn data_of<'a>(change: &Change, config: &'a Config) -> Option<&'a Data> {
    match config.readings.get(&change.source)? {
        Reading::Data(data) => Some(data),
        _ => None,
    }
}

impl NewValue {
    pub fn key_id(&self) -> Tag {
        key_id(&self.source, &self.key)
    }

    /// Whether it is another value of a key on trial.
    pub fn replaces_one_of(&self, last: &Last) -> bool {
        last.tried().any(|(key, id)| key == self.key_id() && id != self.id)
    }

    /// The present value of a source's key, or its absence.
    pub fn present(
        key: &Key,
        namespace: &str,
        id: &SourceId,
        source: Option<&Source>,
        name: &str,
    ) -> Self {
        let (label, tag) = (Name::from(id.to_string()), key.key_tag(namespace, id, name));
        let found = source.and_then(|source| Some((source, source.position(name)?)));
        Self {
            key: name.into(),
            tag: Some(tag),
            id: value_id(tag, found.map(|(source, at)| &source.keys[at].1)),
            shared: found
                .map_or(Some(key_id(&label, name)), |(source, at)| source.shared.get(at).copied()),
            replaces: None,
            written: source.and_then(|source| source.written.clone()),
            source: label,
        }
    }

    /// The values behind a reader's change.
    ///
    /// A ledger that is too large to name keys takes them from the `recent` values of its
    /// namespace, written after the resource version that it has `seen`.
    pub fn of(change: &Change, config: &Config, recent: &[Self], seen: u64) -> Vec<Self> {
        let data = data_of(change, config);
        if let Some(data) = data.filter(|_| change.is_per_key) {
            return change
                .ids
                .iter()
                .map(|id| Self::named(&change.source, data, *id, recent))
                .collect();
        }
        // A folded ledger's change may be in any of its sources.
        let suspects = config
            .readings
            .iter()
            .filter(|(source, _)| data.is_none() || **source == change.source);
        let is_read =
            |value: &&Self| suspects.clone().any(|(source, reading)| value.is_in(source, reading));
        let is_new =
            |value: &&Self| value.written.as_ref().is_none_or(|written| written.version > seen);
        let known: Vec<Self> = recent
            .iter()
            .filter(|value| value.tag.is_some())
            .filter(is_new)
            .filter(is_read)
            .cloned()
            .collect();
        if known.is_empty() && !change.ids.is_empty() {
            vec![Self::unnamed(change, config)]
        } else {
            known
        }
    }

    /// Those of the values with these ids that a new pod with this config is given.
    pub fn given(ids: &[Tag], config: &Config, recent: &[Self]) -> Vec<Self> {
        let is_given = |value: &&Self| ids.contains(&value.id) && value.is_given_by(config);
        let mut found: Vec<Self> = recent.iter().filter(is_given).cloned().collect();
        // A new leader has seen no event for them.
        for (source, reading) in &config.readings {
            let Reading::Data(data @ Data { names: Some(_), .. }) = reading else { continue };
            for id in data.value_ids().filter(|id| ids.contains(id)) {
                if found.iter().all(|value| value.id != id) {
                    found.push(Self::named(source, data, id, &[]));
                }
            }
        }
        found
    }

    /// The value with this id, of a source that has changed.
    fn named(source: &Name, data: &Data, id: Tag, recent: &[Self]) -> Self {
        if let Some(known) = recent.iter().find(|value| value.id == id) {
            return known.clone();
        }
        let at = data.items.iter().position(|item| value_id(item.tag, Some(&item.digest)) == id);
        let mut names = data.names.iter().flatten();
        let name = match at {
            Some(at) => names.find(|(tag, _)| **tag == data.items[at].tag),
            None => names.find(|(tag, _)| value_id(**tag, None) == id),
        };
        let absent = || name.map(|(_, name)| key_id(source, name));
        Self {
            source: source.clone(),
            key: name.map_or(ANY_KEY.into(), |(_, name)| name.clone()),
            tag: name.map(|(tag, _)| *tag),
            id,
            shared: at.map_or_else(absent, |at| data.items[at].shared),
            replaces: None,
            written: data.written.clone(),
        }
    }

    /// All of a source's data as one value, so that readers of different keys still share canaries.
    pub fn unnamed(change: &Change, config: &Config) -> Self {
        let stored = data_of(change, config).filter(|data| data.written.is_some());
        let (source, items) = (change.source.as_bytes(), stored.map(Data::all_items));
        Self {
            source: change.source.clone(),
            key: ANY_KEY.into(),
            tag: None,
            id: items.as_ref().map_or(Hash::of(&change.ids), |items| {
                Hash::of([source, &Digest::of(items.iter().map(|item| item.digest)).0])
            }),
            shared: items.map(|items| {
                Hash::of([source, &Digest::of(items.iter().filter_map(|item| item.shared)).0])
            }),
            replaces: None,
            written: stored.and_then(|data| data.written.clone()),
        }
    }

    /// Whether a new pod with this config is given this value.
    pub fn is_given_by(&self, config: &Config) -> bool {
        config.readings.iter().any(|(source, reading)| self.is_in(source, reading))
    }

    fn is_in(&self, source: &str, reading: &Reading) -> bool {
        let Reading::Data(data) = reading else { return false };
        let Some(tag) = self.tag else { return self.source == source };
        match data.items.iter().find(|item| item.tag == tag) {
            Some(item) => {
                data.coverage.covers(item) && value_id(tag, Some(&item.digest)) == self.id
            }
            None => {
                self.source == source && data.coverage.has(tag) && value_id(tag, None) == self.id
            }
        }
    }
}
