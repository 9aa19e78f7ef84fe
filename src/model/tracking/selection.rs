//! Which sources and keys count for a tracked workload.

use std::collections::BTreeMap;

use crate::model::{
    Name,
    pattern::Pattern,
    peers::{Follow, Peer},
    references::{Access, Keys, Reference},
    settings::Settings,
    source_id::{SourceId, SourceKind},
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
    pub ignore: Box<[Pattern]>,
}

impl Selection {
    pub(super) fn new(references: &[Reference], settings: &Settings, peer: Option<&Peer>) -> Self {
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
            ignore: settings.ignore.as_slice().into(),
        }
    }

    pub fn ignores(&self, source: &SourceId) -> bool {
        self.ignore.iter().any(|pattern| pattern.key.is_none() && pattern.matches(source))
    }

    pub fn ignored_keys<'a>(&'a self, source: &'a SourceId) -> impl Iterator<Item = &'a Name> {
        self.ignore.iter().filter(|pattern| pattern.matches(source)).filter_map(|p| p.key.as_ref())
    }
}
