//! Which sources and keys count for a tracked workload.

use std::collections::BTreeMap;

use crate::model::{
    Name,
    pattern::Pattern,
    peers::{Follow, Peer},
    references::{Keys, Reference},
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
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub named: BTreeMap<SourceId, Want>,
    pub globs: Vec<Pattern>,
    pub ignore: Box<[Pattern]>,
}

impl Selection {
    pub(super) fn new(references: &[Reference], settings: &Settings, peer: Option<&Peer>) -> Self {
        /// The keys that each reference sees, and those that pods need if they need the source.
        type Gathered = (Vec<Keys>, Option<Vec<Name>>, Follow);
        let mut wants: BTreeMap<SourceId, Gathered> = BTreeMap::new();
        for reference in references {
            let (keys, needs, follow) = wants.entry(reference.source.clone()).or_default();
            keys.push(reference.sees.clone());
            if let Some(needed) = &reference.needs {
                needs.get_or_insert_default().extend_from_slice(needed);
            }
            *follow = peer.map_or(Follow::All, |peer| peer.follows(reference.source.kind));
        }
        let mut globs = Vec::new();
        for pattern in &settings.watch {
            let Some(source) = pattern.exact() else {
                let classes = wants
                    .iter_mut()
                    .filter(|(id, _)| id.kind == SourceKind::ProviderClass && pattern.matches(id));
                classes.for_each(|(_, (.., follow))| *follow = Follow::All);
                globs.extend((pattern.kind != SourceKind::ProviderClass).then(|| pattern.clone()));
                continue;
            };
            let (keys, _, follow) = wants.entry(source).or_default();
            keys.push(pattern.keys());
            *follow = Follow::All;
        }
        let named = wants.into_iter().map(|(source, (keys, needs, follow))| {
            (source, Want { keys: Keys::union(&keys), needs: needs.map(Keys::only), follow })
        });
        Self { named: named.collect(), globs, ignore: settings.ignore.as_slice().into() }
    }

    pub fn ignores(&self, source: &SourceId) -> bool {
        self.ignore.iter().any(|pattern| pattern.key.is_none() && pattern.matches(source))
    }

    pub fn ignored_keys<'a>(&'a self, source: &'a SourceId) -> impl Iterator<Item = &'a Name> {
        self.ignore.iter().filter(|pattern| pattern.matches(source)).filter_map(|p| p.key.as_ref())
    }
}
