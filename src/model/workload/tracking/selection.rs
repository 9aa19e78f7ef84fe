//! Which sources and keys count for a tracked workload.

use std::collections::{BTreeMap, BTreeSet};

use super::Policy;
use crate::model::{
    Name,
    references::{Access, Keys, Reference},
    settings::{
        OnChange, Settings,
        pattern::Pattern,
        peers::{Follow, Peer},
    },
    source_id::{SourceId, SourceKind},
    workload::{Workload, pins::Pins},
};

/// What a workload wants of one source that it names.
#[derive(Clone, Debug)]
pub struct Want {
    pub keys: Keys,
    /// `None` if optional. Otherwise pods cannot start without the source and these keys.
    pub needs: Option<Keys>,
    pub follow: Follow,
    /// The keys that `watch` asks for, which count whether or not a container gets them.
    pub watched: Keys,
    /// The keys that pods need as variables, for which `binaryData` will not do.
    pub needs_as_env: Keys,
    /// Pods start whether or not some of its variables are there.
    pub has_optional_env: bool,
}

/// The parts of a [`Want`], reference by reference.
#[derive(Default)]
struct Gathered {
    keys: Vec<Keys>,
    needs: Option<Vec<Name>>,
    follow: Follow,
    watched: Vec<Keys>,
    needs_as_env: Vec<Name>,
    has_optional_env: bool,
}

/// The sources that a workload follows: by reference, by `watch`, and less what it ignores.
#[derive(Clone, Debug)]
pub struct Selection {
    pub references: Box<[Reference]>,
    pub named: BTreeMap<SourceId, Want>,
    pub globs: Vec<Pattern>,
    /// Those of the named that a `watch` lists.
    pub watched: Vec<SourceId>,
    pub ignore: Box<[Pattern]>,
    /// Those that its template has.
    pub pins: Pins,
    /// The sources that its settings ask to pin, and restamp may.
    pub to_pin: BTreeSet<SourceId>,
}

impl Selection {
    pub(super) fn new(
        workload: &Workload,
        settings: &Settings,
        peer: Option<&Peer>,
        policy: &Policy,
    ) -> Self {
        let references = &*workload.references;
        let mut wants: BTreeMap<SourceId, Gathered> = BTreeMap::new();
        for reference in references {
            let want = wants.entry(reference.source.clone()).or_default();
            want.keys.push(reference.sees.clone());
            if let Some(needed) = &reference.needs {
                want.needs.get_or_insert_default().extend_from_slice(needed);
            }
            if reference.access == Access::Env {
                want.needs_as_env.extend(reference.needs.iter().flatten().cloned());
                want.has_optional_env |= reference.needs.is_none() || reference.sees == Keys::All;
            }
            want.follow = peer.map_or(Follow::All, |peer| peer.follows(reference.source.kind));
        }
        let mut globs = Vec::new();
        for pattern in &settings.watch {
            if let Some(source) = pattern.exact() {
                let want = wants.entry(source).or_default();
                want.keys.push(pattern.keys());
                want.watched.push(pattern.keys());
                want.follow = Follow::All;
            } else if pattern.kind == SourceKind::ProviderClass {
                for (_, want) in wants.iter_mut().filter(|(id, _)| pattern.matches(id)) {
                    want.follow = Follow::All;
                }
            } else {
                globs.push(pattern.clone());
            }
        }
        let want = |gathered: Gathered| Want {
            keys: Keys::union(&gathered.keys),
            needs: gathered.needs.map(Keys::only),
            follow: gathered.follow,
            watched: Keys::union(&gathered.watched),
            needs_as_env: Keys::only(gathered.needs_as_env),
            has_optional_env: gathered.has_optional_env,
        };
        Self {
            references: references.into(),
            named: wants.into_iter().map(|(source, gathered)| (source, want(gathered))).collect(),
            globs,
            watched: settings.watch.iter().filter_map(Pattern::exact).collect(),
            ignore: settings.ignore.as_slice().into(),
            pins: Pins::parse(workload.annotations.pins.as_deref()),
            to_pin: to_pin(references, settings, policy),
        }
    }

    /// Whether the pod spec names this source, rather than only `watch`.
    pub fn refers_to(&self, source: &SourceId) -> bool {
        self.references.iter().any(|reference| reference.source == *source)
    }

    pub fn has_glob_for(&self, source: &SourceId) -> bool {
        self.globs.iter().any(|glob| glob.matches(source))
    }

    pub fn ignores(&self, source: &SourceId) -> bool {
        self.ignore.iter().any(|pattern| pattern.key.is_none() && pattern.matches(source))
    }

    pub fn ignored_keys<'a>(&'a self, source: &'a SourceId) -> impl Iterator<Item = &'a Name> {
        self.ignore.iter().filter(|pattern| pattern.matches(source)).filter_map(|p| p.key.as_ref())
    }
}

/// A pinned file never changes under its pod, and an evicted pod would come back with its old pins.
fn to_pin(references: &[Reference], settings: &Settings, policy: &Policy) -> BTreeSet<SourceId> {
    let pin = settings.pin.min(policy.allow_pin);
    let is_live = |source: &SourceId| match settings.on_change {
        OnChange::Evict => true,
        OnChange::Reload => {
            references.iter().any(|other| other.source == *source && other.access == Access::File)
        }
        OnChange::Rollout | OnChange::Notify => false,
    };
    let sources = references.iter().map(|reference| &reference.source);
    sources.filter(|source| pin.covers(source.kind) && !is_live(source)).cloned().collect()
}
