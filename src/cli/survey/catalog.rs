//! Which sources exist and when they were written, from lists that carry no data.

use std::collections::{BTreeMap, HashMap};

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use super::{Found, Survey};
use crate::{
    cluster::{api::METADATA_LIST, resource::Resource},
    model::{
        Name,
        names::COPY_OF,
        references::Keys,
        source::{SourceSettings, copy::is_copy_name},
        source_id::{SourceId, SourceKind},
    },
    ops::Result,
};

/// The metadata of the sources that the user may list.
#[derive(Default)]
pub struct Catalog {
    sources: HashMap<Name, BTreeMap<SourceId, Entry>>,
    /// When each copy was made. Copies are no sources.
    copies: HashMap<(Name, SourceId), Timestamp>,
    listed: Vec<SourceKind>,
    /// Those that [`Self::read_quietly`] held back.
    warnings: Vec<String>,
}

/// Whether a source exists, as far as the user can tell.
#[derive(Clone, Copy)]
pub enum Presence<'a> {
    Exists(&'a Entry),
    Missing,
    Unknown,
}

pub struct Entry {
    pub settings: SourceSettings,
    /// Its resource version, or 0 where those are not numbers.
    pub version: u64,
    created: Timestamp,
    is_copy: bool,
    /// For each key, the last write by a manager that owns it: it changed then, or earlier.
    written: BTreeMap<Name, Timestamp>,
}

impl Entry {
    /// As far as its field managers tell.
    pub fn has_key(&self, key: &str) -> bool {
        self.written.contains_key(key)
    }

    /// The latest time at which one of `keys` that `counts` can have changed, as far as is recorded.
    pub fn last_change(&self, keys: &Keys, counts: impl Fn(&Name) -> bool) -> Timestamp {
        let read = self.written.iter().filter(|(key, _)| keys.contains(key) && counts(key));
        read.map(|(_, time)| *time).fold(self.created, Timestamp::max)
    }
}

impl Catalog {
    pub async fn read(survey: &Survey) -> Result<Self> {
        let of_kind = async |kind| -> Result<_> {
            let (resource, mut entries) = (Resource::of_source(kind), Vec::new());
            let take = |json: &[u8]| entries.extend(reduce(kind, json));
            let found =
                survey.list(&resource, survey.namespace.as_deref(), None, METADATA_LIST, take);
            Ok((found.await? == Found::Present(())).then_some((kind, entries)))
        };
        let lists = try_join_all(SourceKind::STORED.map(of_kind)).await?;
        let mut catalog = Self::default();
        for (kind, entries) in lists.into_iter().flatten() {
            catalog.listed.push(kind);
            for (namespace, id, entry) in entries {
                if entry.is_copy {
                    catalog.copies.insert((namespace, id), entry.created);
                } else {
                    catalog.sources.entry(namespace).or_default().insert(id, entry);
                }
            }
        }
        Ok(catalog)
    }

    /// For a command that can do without the kinds that the user may not list.
    pub async fn read_quietly(survey: &Survey) -> Result<Self> {
        let quiet = survey.without_warnings();
        let catalog = Self::read(&quiet).await?;
        Ok(Self { warnings: quiet.take_warnings(), ..catalog })
    }

    /// Gives the warnings that [`Self::read_quietly`] held back.
    pub fn warn(&self, survey: &Survey) {
        self.warnings.iter().for_each(|warning| survey.warn(warning.clone()));
    }

    pub fn find(&self, namespace: &str, id: &SourceId) -> Presence<'_> {
        match self.sources.get(namespace).and_then(|sources| sources.get(id)) {
            Some(entry) => Presence::Exists(entry),
            None if self.listed.contains(&id.kind) => Presence::Missing,
            None => Presence::Unknown,
        }
    }

    /// When this copy was made. `None` if there is none.
    pub fn copied(&self, namespace: &str, copy: SourceId) -> Option<Timestamp> {
        self.copies.get(&(namespace.into(), copy)).copied()
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = &SourceId> {
        self.sources.get(namespace).into_iter().flat_map(BTreeMap::keys)
    }
}

fn reduce(kind: SourceKind, json: &[u8]) -> Option<(Name, SourceId, Entry)> {
    let Wire { metadata } = serde_json::from_slice(json).ok()?;
    let mut written = BTreeMap::new();
    for manager in metadata.managed_fields {
        let (Some(time), fields) = (manager.time, manager.fields_v1) else { continue };
        let owned = [fields.data, fields.binary_data, fields.string_data].into_iter().flatten();
        for key in owned.filter_map(|(field, _)| field.strip_prefix("f:").map(Name::from)) {
            // Several own a key when they applied one value, so the earliest already had it.
            written
                .entry(key)
                .and_modify(|known: &mut Timestamp| *known = time.min(*known))
                .or_insert(time);
        }
    }
    let annotations =
        metadata.annotations.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let settings = SourceSettings::parse(annotations).0;
    let is_copy = metadata
        .annotations
        .get(COPY_OF)
        .is_some_and(|source| is_copy_name(source, &metadata.name));
    let version = metadata.resource_version.parse().unwrap_or_default();
    let entry = Entry { settings, version, is_copy, created: metadata.creation_timestamp, written };
    Some((metadata.namespace, SourceId { kind, name: metadata.name }, entry))
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: Name,
    name: Name,
    resource_version: Name,
    creation_timestamp: Timestamp,
    annotations: BTreeMap<Name, Name>,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager {
    time: Option<Timestamp>,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:data")]
    data: BTreeMap<Name, IgnoredAny>,
    #[serde(rename = "f:binaryData")]
    binary_data: BTreeMap<Name, IgnoredAny>,
    #[serde(rename = "f:stringData")]
    string_data: BTreeMap<Name, IgnoredAny>,
}
