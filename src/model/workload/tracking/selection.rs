//! Which sources and keys count for a tracked workload.

use std::collections::{BTreeMap, BTreeSet};

use super::Policy;
use crate::model::{
    Name,
    references::{Access, Keys, Reference},
    settings::{
        OnChange, Pin, Settings,
        pattern::Pattern,
        peers::{Follow, Peer},
    },
    source::Source,
    source_id::{SourceId, SourceKind},
    workload::{Workload, kinds::Stall, namespace::Namespace, pins::Pins},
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
    /// Those of its present revision. New pods get the ones that it [`Self::may_pin`].
    pub pins: Pins,
    /// What its settings ask to pin, and restamp may.
    pub pin: Pin,
    /// The most that its pods can have pinned, and why, if that is less.
    pub pin_limit: Option<(Pin, &'static str)>,
    /// The sources whose files are reloaded under running pods, or that Flagger tracks itself.
    live: BTreeSet<SourceId>,
    /// The sources that are followed whatever its settings say, since its pods may read copies
    /// of them, which never change. The rollout for their next change frees those pods.
    pub frozen: BTreeSet<SourceId>,
}

impl Selection {
    pub(super) fn new(
        workload: &Workload,
        settings: &Settings,
        peer: Option<&Peer>,
        namespace: &Namespace,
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
        let pins = workload.annotations.present_pins();
        let is_reloaded = |reference: &&Reference| {
            (settings.on_change == OnChange::Reload && reference.access == Access::File)
                || workload.leaves_to_flagger(&reference.source)
        };
        // An evicted pod would come back with its old pins.
        let is_evicted = settings.on_change == OnChange::Evict;
        let pin = if is_evicted { Pin::Off } else { settings.pin.min(policy.allow_pin) };
        Self {
            references: references.into(),
            named: wants.into_iter().map(|(source, gathered)| (source, want(gathered))).collect(),
            globs,
            watched: settings.watch.iter().filter_map(Pattern::exact).collect(),
            ignore: settings.ignore.as_slice().into(),
            frozen: pins.0.keys().filter(|it| !workload.leaves_to_flagger(it)).cloned().collect(),
            pins,
            pin,
            pin_limit: pin_limit(workload, namespace).filter(|(most, _)| *most < pin),
            live: references.iter().filter(is_reloaded).map(|it| it.source.clone()).collect(),
        }
    }

    /// For a workload that has opted out, whose pods may still be pinned.
    pub(super) fn only_frozen(mut self) -> Self {
        self.named.values_mut().for_each(|want| want.follow = Follow::None);
        Self { globs: Vec::new(), watched: Vec::new(), pin: Pin::Off, pin_limit: None, ..self }
    }

    /// Whether its settings and the source's own ask for it to be followed.
    pub fn follows(&self, id: &SourceId, source: Option<&Source>) -> bool {
        let is_chosen = self.named.get(id).is_none_or(|want| match want.follow {
            Follow::All => true,
            // One that is gone for now may come back with its mark.
            Follow::Matching => {
                source.map_or(want.needs.is_some(), |source| source.settings.matched)
            }
            Follow::None => false,
        });
        is_chosen && !self.ignores(id) && !source.is_some_and(Source::is_ignored)
    }

    /// Whether those settings ask for it to be pinned. A copy would freeze an ignored key, which
    /// pods are meant to see change.
    pub fn wants_pin(&self, id: &SourceId, source: Option<&Source>) -> bool {
        self.pin.covers(id.kind)
            && self.follows(id, source)
            && !self.live.contains(id)
            && self.ignored_keys(id).next().is_none()
            && source.is_none_or(|it| it.settings.ignored_keys.is_empty() && !it.settings.unpinned)
    }

    /// Whether a new pod is to read a copy of it.
    pub fn may_pin(&self, id: &SourceId, source: Option<&Source>) -> bool {
        self.wants_pin(id, source) && self.pin_limit.is_none_or(|(most, _)| most.covers(id.kind))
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

fn pin_limit(workload: &Workload, namespace: &Namespace) -> Option<(Pin, &'static str)> {
    if workload.health.stall == Some(Stall::InPlace) {
        return Some((
            Pin::Off,
            "it updates its pods in place, so they would keep their first copy",
        ));
    }
    let why =
        "its ServiceAccount has kubernetes.io/enforce-mountable-secrets, which refuses a copy";
    namespace.strict_accounts.contains(&workload.account).then_some((Pin::ConfigMaps, why))
}
