//! The present config of one workload: what its selection finds among the sources.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, LazyLock},
};

use jiff::Timestamp;

use crate::model::{
    Name,
    digest::{Digest, Hash, Key, Tag, value_id},
    notice::{Notice, Reason},
    references::Keys,
    settings::pattern::Pattern,
    source::{
        CERTIFICATE_KEY, Sighting, Source, Sources, Written,
        copy::Copy,
        delivery::{Delivery, deliveries},
        is_helm_release,
    },
    source_id::{SourceId, SourceKind},
    text::listed,
    workload::{
        pins::Pins,
        tracking::{Selection, Want},
    },
};

/// Stands in for a Helm release, which the cache never has.
static OPAQUE: LazyLock<Arc<Source>> = LazyLock::new(|| Arc::new(Source::opaque()));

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

    /// This coverage with `keys` covered, or with them left out.
    pub fn with(&self, keys: &BTreeSet<Tag>, covered: bool) -> Self {
        match self {
            Self::Only(tags) if covered => Self::Only(tags | keys),
            Self::Only(tags) => Self::Only(tags - keys),
            Self::Except(tags) if covered => Self::Except(tags - keys),
            Self::Except(tags) => Self::Except(tags | keys),
        }
    }

    pub fn digest(&self) -> Digest {
        let (sense, tags) = match self {
            Self::Only(tags) => ("only", tags),
            Self::Except(tags) => ("except", tags),
        };
        Hash::of([sense.as_bytes(), &Digest::of(tags).0])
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
    /// For a stored source, a tag of the value that is the same in every namespace.
    pub shared: Option<Tag>,
}

/// A source of which only some keys are selected. The others' tags are made only on demand, so
/// that a reader of one key among thousands pays for one.
#[derive(Clone, Debug)]
struct Origin {
    key: Key,
    namespace: Name,
    id: SourceId,
    source: Arc<Source>,
}

/// What one named source, or one glob, holds now.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every reading has data")]
pub enum Reading {
    /// An optional source that is absent reads as empty, since pods cannot tell the two apart.
    Data(Data),
    /// The source or a key is required and absent, or it is a class that no pod reports on.
    Missing,
    Ignored,
}

/// The keys of one source, or of all that match a glob, and which of them count.
#[derive(Clone, Debug)]
pub struct Data {
    /// Those that are selected. [`Self::items_for`] has the others.
    pub items: Vec<Item>,
    origin: Option<Box<Origin>>,
    pub coverage: Coverage,
    /// Keys that are selected but that no container gets. `coverage` leaves them out.
    pub unread: BTreeSet<Tag>,
    /// For a ConfigMap in which a move to or from `binaryData` changes the pods' variables.
    pub variables: Option<Box<Variables>>,
    /// For a glob.
    pub matches: Option<Box<Matches>>,
    /// The names behind tags, for Events. `None` for a glob, which is one digest and no more.
    pub names: Option<BTreeMap<Tag, Name>>,
    pub immutable: bool,
    /// Of the TLS certificate among the covered keys.
    pub expires: Option<Timestamp>,
    pub sighting: Option<Sighting>,
    /// `None` for a glob, a class, or an optional source that is absent.
    pub written: Option<Written>,
}

/// The keys of a ConfigMap that are selected as variables.
#[derive(Clone, Debug)]
pub struct Variables {
    pub set: BTreeSet<Tag>,
    /// These are in `binaryData`, and so set nothing.
    pub binary: BTreeSet<Tag>,
}

/// The sources that a glob matches, by tag.
#[derive(Clone, Debug, Default)]
pub struct Matches {
    pub present: BTreeSet<Tag>,
    /// Those that the pods refer to and cannot start without, present or not.
    pub required: BTreeSet<Tag>,
    /// Those that the pods refer to and can start without, present or not.
    pub optional: BTreeSet<Tag>,
    /// The latest write to one that is not ignored.
    pub written: Option<Written>,
}

impl Data {
    pub fn covered(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| self.coverage.covers(item))
    }

    pub fn value_ids(&self) -> impl Iterator<Item = Tag> {
        self.covered().map(|item| value_id(item.tag, Some(&item.digest)))
    }

    pub fn digest(&self) -> Digest {
        Hash::of(self.covered().map(|item| item.digest))
    }

    /// The last write to the source, or to any that the glob matches.
    pub fn last_write(&self) -> Option<&Written> {
        self.written.as_ref().or_else(|| self.matches.as_ref()?.written.as_ref())
    }

    /// Whether it is of a list of keys, each of which exists. No removal has then left a trace.
    pub fn lacks_no_key(&self) -> bool {
        matches!(&self.coverage, Coverage::Only(tags) if tags.len() == self.covered().count())
    }

    /// The items that an earlier selection's `coverage` may have, and perhaps more.
    pub fn items_for(&self, coverage: &Coverage) -> Cow<'_, [Item]> {
        match (coverage, &self.names) {
            (Coverage::Only(tags), Some(names))
                if tags.iter().all(|tag| names.contains_key(tag)) =>
            {
                Cow::Borrowed(&self.items)
            }
            _ => self.all_items(),
        }
    }

    /// Every key of the source, selected or not.
    pub fn all_items(&self) -> Cow<'_, [Item]> {
        let Some(Origin { key, namespace, id, source }) = self.origin.as_deref() else {
            return Cow::Borrowed(&self.items);
        };
        (0..source.keys.len()).map(|at| Item::of(key, namespace, id, source, at)).collect()
    }
}

impl Item {
    /// The key at this position of a source.
    fn of(key: &Key, namespace: &str, id: &SourceId, source: &Source, at: usize) -> Self {
        let (name, digest) = &source.keys[at];
        let (tag, shared) = (key.key_tag(namespace, id, name), source.shared.get(at).copied());
        Self { tag, source: None, digest: *digest, shared }
    }
}

/// A required source, or required keys of it, that new pods would wait for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub source: SourceId,
    /// Empty if the whole source is absent.
    pub keys: Vec<Name>,
    /// One of the keys is needed as a variable, and is in `binaryData`.
    pub is_binary: bool,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.keys.len() {
            0 => write!(f, "{}", self.source),
            1 => write!(f, "key {} of {}", self.keys[0], self.source),
            _ => write!(f, "keys {} of {}", listed(&self.keys), self.source),
        }?;
        if self.is_binary {
            f.write_str(" (env does not read binaryData)")?;
        }
        Ok(())
    }
}

/// What a pod of one workload would be given if it started now, and read the sources themselves.
#[derive(Clone, Debug)]
pub struct Config {
    pub key_id: Tag,
    /// By `kind/name`, or by the glob as written.
    pub readings: BTreeMap<Name, Reading>,
    pub missing: Vec<Missing>,
    /// The sources that are asked for by name, and whose content restamp never reads.
    pub unseen: Vec<SourceId>,
    pub pinning: Pinning,
}

impl Config {
    /// Whether all that is missing may be Secrets that the CSI driver makes once a pod mounts its volume.
    pub fn may_await_csi(&self) -> bool {
        self.readings.keys().any(|source| source.starts_with(SourceKind::ProviderClass.as_str()))
            && self
                .missing
                .iter()
                .all(|missing| missing.source.kind == SourceKind::Secret && missing.keys.is_empty())
    }

    /// What its owner should be told of it.
    pub fn warnings(&self) -> impl Iterator<Item = Notice> {
        let unpinned = self.pinning.refused.first().map(|(_, why)| {
            let sources = listed(self.pinning.refused.iter().map(|(source, _)| source));
            format!("{sources} is not pinned, so pods read it live: {why}")
        });
        let unseen = (!self.unseen.is_empty()).then(|| {
            format!("{} is listed to be watched, but restamp follows no service-account token or Helm release; take it off the list", listed(&self.unseen))
        });
        [(Reason::NotPinned, unpinned), (Reason::BadSetting, unseen)]
            .into_iter()
            .filter_map(|(reason, message)| Some(Notice::new(reason, message?)))
    }

    /// Like [`Self::observe`], with nothing said of pins.
    pub fn unpinned(key: &Key, namespace: &str, selection: &Selection, sources: &Sources) -> Self {
        let observer = Observer { key, namespace, selection };
        let mut config = Self {
            key_id: key.id(namespace),
            readings: BTreeMap::new(),
            missing: Vec::new(),
            unseen: Vec::new(),
            pinning: Pinning::default(),
        };
        let deliveries = deliveries(&selection.references, sources, |id, key| {
            let source = &sources[id];
            is_followed(selection, id, Some(source))
                && !observer.ignored_keys(id, source).any(|ignored| ignored == key)
        });
        let nothing = Delivery::default();
        for (id, want) in &selection.named {
            // The cache has no Helm releases, and must come to the same result as an uncached read.
            let source = match sources.get(id) {
                None if is_helm_release(id) => Some(&*OPAQUE),
                Some(source)
                    if source.unwatched && !is_helm_release(id) && want.needs.is_none() =>
                {
                    None
                }
                source => source,
            };
            let (stored, source) = (source, source.map(|source| &**source));
            let missing = missing(id, want, source);
            let reading = if !is_followed(selection, id, source) {
                Reading::Ignored
            } else if missing.is_some()
                || (source.is_none() && id.kind == SourceKind::ProviderClass)
            {
                Reading::Missing
            } else {
                let delivery = deliveries.get(id).unwrap_or(&nothing);
                Reading::Data(observer.named(
                    id,
                    want,
                    &stored.cloned().unwrap_or_default(),
                    delivery,
                ))
            };
            if source.is_some_and(|source| source.opaque) && selection.watched.contains(id) {
                config.unseen.push(id.clone());
            }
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

fn is_followed(selection: &Selection, id: &SourceId, source: Option<&Source>) -> bool {
    selection.follows(id, source)
        || (selection.frozen.contains(id) && !source.is_some_and(|source| source.opaque))
}

fn missing(id: &SourceId, want: &Want, source: Option<&Source>) -> Option<Missing> {
    let needed = want.needs.as_ref()?.named();
    let Some(source) = source else {
        return Some(Missing { source: id.clone(), keys: Vec::new(), is_binary: false });
    };
    let is_withheld = |key: &Name| want.needs_as_env.contains(key) && source.is_binary(key);
    let keys: Vec<Name> =
        needed.iter().filter(|key| !source.has(key) || is_withheld(key)).cloned().collect();
    let is_binary = keys.iter().any(is_withheld);
    (!keys.is_empty()).then(|| Missing { source: id.clone(), keys, is_binary })
}

struct Observer<'a> {
    key: &'a Key,
    namespace: &'a str,
    selection: &'a Selection,
}

impl Observer<'_> {
    fn named(&self, id: &SourceId, want: &Want, source: &Arc<Source>, delivery: &Delivery) -> Data {
        let keys = &want.keys;
        let items: Vec<Item> = source.positions(keys).map(|at| self.item(id, source, at)).collect();
        let named_items = || items.iter().zip(source.positions(keys).map(|at| &source.keys[at].0));
        let spelled: BTreeMap<Tag, Name> =
            keys.named().iter().map(|name| (self.tag(id, name), name.clone())).collect();
        let ignored = self.ignored(id, source);
        let selected = match keys {
            Keys::All => Coverage::Except(ignored),
            Keys::Only(_) => Coverage::Only(
                spelled.keys().filter(|tag| !ignored.contains(tag)).copied().collect(),
            ),
        };
        let tags_where = |holds: &dyn Fn(&str) -> bool| -> BTreeSet<Tag> {
            let found = named_items().filter(|(_, name)| holds(name));
            found.map(|(item, _)| item.tag).filter(|tag| selected.has(*tag)).collect()
        };
        let unread = tags_where(&|key| {
            !(want.watched.contains(key)
                || delivery.files.contains(key)
                || delivery.variables.contains(key))
        });
        let variables = (id.kind == SourceKind::ConfigMap && want.has_optional_env).then(|| {
            let set = tags_where(&|key| delivery.variables.contains(key));
            Box::new(Variables { set, binary: tags_where(&|key| delivery.binary.contains(key)) })
        });
        let coverage = selected.with(&unread, false);
        let mut names = spelled;
        names.extend(named_items().map(|(item, name)| (item.tag, name.clone())));
        let expires = source
            .expires
            .as_deref()
            .copied()
            .filter(|_| coverage.has(self.tag(id, CERTIFICATE_KEY)));
        let origin = (items.len() < source.keys.len()).then(|| {
            let (key, namespace) = (self.key.clone(), self.namespace.into());
            Box::new(Origin { key, namespace, id: id.clone(), source: source.clone() })
        });
        Data {
            items,
            origin,
            coverage,
            unread,
            variables,
            matches: None,
            names: Some(names),
            immutable: source.immutable,
            expires,
            sighting: source.sighting,
            written: source.written.clone(),
        }
    }

    fn glob(&self, glob: &Pattern, sources: &Sources) -> Data {
        let (keys, mut items, mut ignored) = (glob.keys(), Vec::new(), BTreeSet::new());
        let mut expires = Vec::new();
        let mut matches = Matches::default();
        for id in self.selection.references.iter().map(|r| &r.source).filter(|id| glob.matches(id))
        {
            let tag = self.key.source_tag(self.namespace, id);
            match self.selection.named[id].needs {
                Some(_) => matches.required.insert(tag),
                None => matches.optional.insert(tag),
            };
        }
        // A class comes and goes with its pods, so it counts only where it is named or mounted.
        let is_stored =
            |source: &Source| !source.opaque && source.sighting.is_none() && source.copy.is_none();
        for (id, source) in
            sources.iter().filter(|(id, source)| glob.matches(id) && is_stored(source))
        {
            let tag = self.key.source_tag(self.namespace, id);
            matches.present.insert(tag);
            let member = |at| Item { source: Some(tag), shared: None, ..self.item(id, source, at) };
            items.extend(source.positions(&keys).map(member));
            if source.is_ignored() || self.selection.ignores(id) {
                ignored.insert(tag);
            } else {
                ignored.extend(self.ignored(id, source));
                let second = |written: &Option<Written>| written.as_ref()?.second;
                if second(&source.written) > second(&matches.written) {
                    matches.written = source.written.clone();
                }
                expires.extend(
                    source.expires.as_deref().copied().filter(|_| keys.contains(CERTIFICATE_KEY)),
                );
            }
        }
        let expires = expires.into_iter().min();
        Data {
            items,
            origin: None,
            coverage: Coverage::Except(ignored),
            unread: BTreeSet::new(),
            variables: None,
            matches: Some(Box::new(matches)),
            names: None,
            immutable: false,
            expires,
            sighting: None,
            written: None,
        }
    }

    fn ignored(&self, id: &SourceId, source: &Source) -> BTreeSet<Tag> {
        self.ignored_keys(id, source).map(|name| self.tag(id, name)).collect()
    }

    fn ignored_keys<'a>(
        &'a self,
        id: &'a SourceId,
        source: &'a Source,
    ) -> impl Iterator<Item = &'a Name> {
        let ignored = self.selection.ignored_keys(id).chain(&source.settings.ignored_keys);
        ignored.filter(|_| !self.selection.frozen.contains(id))
    }

    fn item(&self, id: &SourceId, source: &Source, at: usize) -> Item {
        Item::of(self.key, self.namespace, id, source, at)
    }

    fn tag(&self, id: &SourceId, key: &str) -> Tag {
        self.key.key_tag(self.namespace, id, key)
    }
}

/// It is empty for a workload that is not pinned, and is not going to be.
#[derive(Clone, Debug, Default)]
pub struct Pinning {
    /// The copies of the present config, which its next rollout pins.
    pub next: Vec<Copy>,
    /// Those of its present revision, whether or not new pods get them.
    pub pins: Pins,
    /// By source, what the copies hold that its new pods get.
    pub held: BTreeMap<Name, Data>,
    /// The names that the copies of its pinned sources would have if they were made now.
    pub present: Vec<Name>,
    /// The copies of its present revision that do not exist, while their sources have that content.
    pub lost: Vec<Copy>,
    /// The sources that its settings ask to pin, and that cannot be, each with the reason.
    pub refused: Vec<(SourceId, &'static str)>,
}

impl Pinning {
    /// The lost copies that its new pods should get.
    pub fn to_recopy(&self) -> Vec<Copy> {
        let is_next = |lost: &&Copy| self.next.iter().any(|copy| copy.name == lost.name);
        self.lost.iter().filter(is_next).cloned().collect()
    }

    /// The annotation for pods that start with the present config.
    pub fn next_pins(&self) -> Option<Box<str>> {
        Pins(self.next.iter().map(|copy| (copy.source.clone(), copy.name.clone())).collect())
            .encode()
    }
}
