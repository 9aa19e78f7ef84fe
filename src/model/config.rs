//! The present config of one workload: what its selection finds among the sources.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;

use super::{
    Name,
    digest::{Digest, Hash, Key, Tag},
    pattern::Pattern,
    peers::Follow,
    references::Keys,
    source::{CERTIFICATE_KEY, Sighting, Source, Sources},
    source_id::{SourceId, SourceKind},
    text::listed,
    tracking::{Selection, Want},
};

/// Which keys a digest covers, by tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Coverage {
    Only(BTreeSet<Tag>),
    /// Everything but these keys and, in a glob, these whole sources.
    Except(BTreeSet<Tag>),
}

impl Coverage {
    pub fn has(&self, key: Tag) -> bool {
        match self {
            Self::Only(tags) => tags.contains(&key),
            Self::Except(tags) => !tags.contains(&key),
        }
    }

    pub fn covers(&self, item: &Item) -> bool {
        self.has(item.tag) && item.source.is_none_or(|source| self.has(source))
    }
}

/// One key that exists now, covered or not.
#[derive(Clone, Debug)]
pub struct Item {
    pub tag: Tag,
    /// Its source's tag, in a glob.
    pub source: Option<Tag>,
    pub digest: Digest,
}

/// What one named source, or one glob, holds now.
#[derive(Clone, Debug)]
pub enum Reading {
    /// An optional source that is absent reads as empty, since pods cannot tell the two apart.
    Data(Data),
    /// The source or a key is required and absent, or it is a class that no pod reports on.
    Missing,
    Ignored,
}

#[derive(Clone, Debug)]
pub struct Data {
    pub items: Vec<Item>,
    pub coverage: Coverage,
    /// The names behind tags, for Events. `None` for a glob, which is one digest and no more.
    pub names: Option<BTreeMap<Tag, Name>>,
    pub immutable: bool,
    /// Of the TLS certificate among the covered keys.
    pub expires: Option<Timestamp>,
    pub sighting: Option<Sighting>,
}

impl Data {
    pub fn covered(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| self.coverage.covers(item))
    }

    pub fn digest(&self) -> Digest {
        Hash::of(self.covered().map(|item| item.digest))
    }

    pub fn digest_where(&self, counts: impl Fn(&Item) -> bool) -> Digest {
        Hash::of(self.items.iter().filter(|item| counts(item)).map(|item| item.digest))
    }
}

/// A required source, or required keys of it, that new pods would wait for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub source: SourceId,
    /// Empty if the whole source is absent.
    pub keys: Vec<Name>,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.keys.len() {
            0 => write!(f, "{}", self.source),
            1 => write!(f, "key {} of {}", self.keys[0], self.source),
            _ => write!(f, "keys {} of {}", listed(&self.keys), self.source),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    pub key_id: Tag,
    /// By `kind/name`, or by the glob as written.
    pub readings: BTreeMap<Name, Reading>,
    pub missing: Vec<Missing>,
}

impl Config {
    pub fn observe(key: &Key, namespace: &str, selection: &Selection, sources: &Sources) -> Self {
        let observer = Observer { key, namespace, selection };
        let mut config =
            Self { key_id: key.id(namespace), readings: BTreeMap::new(), missing: Vec::new() };
        for (id, want) in &selection.named {
            let source = sources.get(id).map(|source| &**source);
            let missing = missing(id, want, source);
            let is_followed = match want.follow {
                Follow::All => true,
                // One that is gone for now may come back with its mark.
                Follow::Matching => {
                    source.map_or(missing.is_some(), |source| source.settings.matched)
                }
                Follow::None => false,
            };
            let reading = if !is_followed
                || selection.ignores(id)
                || source.is_some_and(Source::is_ignored)
            {
                Reading::Ignored
            } else if missing.is_some()
                || (source.is_none() && id.kind == SourceKind::ProviderClass)
            {
                Reading::Missing
            } else {
                Reading::Data(observer.named(id, &want.keys, source.unwrap_or(&Source::default())))
            };
            // Ignored or not, new pods cannot start without it.
            config.missing.extend(missing);
            config.readings.insert(id.to_string().into(), reading);
        }
        for glob in &selection.globs {
            config
                .readings
                .insert(glob.to_string().into(), Reading::Data(observer.glob(glob, sources)));
        }
        config
    }
}

fn missing(id: &SourceId, want: &Want, source: Option<&Source>) -> Option<Missing> {
    let needed = want.needs.as_ref()?.named();
    let Some(source) = source else {
        return Some(Missing { source: id.clone(), keys: Vec::new() });
    };
    let keys: Vec<Name> = needed.iter().filter(|key| !source.has(key)).cloned().collect();
    (!keys.is_empty()).then(|| Missing { source: id.clone(), keys })
}

struct Observer<'a> {
    key: &'a Key,
    namespace: &'a str,
    selection: &'a Selection,
}

impl Observer<'_> {
    fn named(&self, id: &SourceId, keys: &Keys, source: &Source) -> Data {
        let items: Vec<Item> = source.keys.iter().map(|entry| self.item(id, entry, None)).collect();
        let spelled: BTreeMap<Tag, Name> =
            keys.named().iter().map(|name| (self.tag(id, name), name.clone())).collect();
        let ignored = self.ignored(id, source);
        let coverage = match keys {
            Keys::All => Coverage::Except(ignored),
            Keys::Only(_) => Coverage::Only(
                spelled.keys().filter(|tag| !ignored.contains(tag)).copied().collect(),
            ),
        };
        let mut names = spelled;
        names.extend(
            items.iter().zip(&source.keys).map(|(item, (name, _))| (item.tag, name.clone())),
        );
        let expires = source.expires.filter(|_| coverage.has(self.tag(id, CERTIFICATE_KEY)));
        Data {
            items,
            coverage,
            names: Some(names),
            immutable: source.immutable,
            expires,
            sighting: source.sighting,
        }
    }

    fn glob(&self, glob: &Pattern, sources: &Sources) -> Data {
        let (keys, mut items, mut ignored) = (glob.keys(), Vec::new(), BTreeSet::new());
        let mut expires = Vec::new();
        // A class comes and goes with its pods, so it counts only where it is named or mounted.
        let is_stored = |source: &Source| !source.opaque && source.sighting.is_none();
        for (id, source) in
            sources.iter().filter(|(id, source)| glob.matches(id) && is_stored(source))
        {
            let tag = self.key.source_tag(self.namespace, id);
            let chosen = source.keys.iter().filter(|(name, _)| keys.contains(name));
            items.extend(chosen.map(|entry| self.item(id, entry, Some(tag))));
            if source.is_ignored() || self.selection.ignores(id) {
                ignored.insert(tag);
            } else {
                ignored.extend(self.ignored(id, source));
                expires.extend(source.expires.filter(|_| keys.contains(CERTIFICATE_KEY)));
            }
        }
        let expires = expires.into_iter().min();
        Data {
            items,
            coverage: Coverage::Except(ignored),
            names: None,
            immutable: false,
            expires,
            sighting: None,
        }
    }

    fn ignored(&self, id: &SourceId, source: &Source) -> BTreeSet<Tag> {
        let names = self.selection.ignored_keys(id).chain(&source.settings.ignored_keys);
        names.map(|name| self.tag(id, name)).collect()
    }

    fn item(&self, id: &SourceId, (name, digest): &(Name, Digest), source: Option<Tag>) -> Item {
        Item { tag: self.tag(id, name), source, digest: *digest }
    }

    fn tag(&self, id: &SourceId, key: &str) -> Tag {
        self.key.key_tag(self.namespace, id, key)
    }
}
