//! What a workload reads, in words: its references, and what it watches.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::{
    Name,
    references::{Access, Keys},
    settings::{pattern::Pattern, peers::Follow},
    source::SourceSettings,
    source_id::SourceId,
    workload::{
        Workload,
        tracking::{Selection, Tracking},
    },
};

/// One source that a workload reads or watches.
#[derive(Clone, Serialize)]
pub struct Read {
    /// `kind/name`, or a glob.
    pub source: String,
    /// `None` for all of them.
    pub keys: Option<Vec<Name>>,
    /// `env`, `file`, `subPath` or `watch`.
    pub via: &'static str,
    pub container: Option<Name>,
    pub required: bool,
    /// `None` for a glob that matches nothing known.
    #[serde(skip)]
    pub id: Option<SourceId>,
}

impl Read {
    /// `existing` are the namespace's sources, for globs to match.
    pub fn all<'a, I: Iterator<Item = &'a SourceId>>(
        workload: &Workload,
        tracking: &Tracking,
        existing: impl Fn() -> I,
    ) -> Vec<Self> {
        let references = workload.references.iter().map(|reference| Self {
            source: reference.source.to_string(),
            keys: spelled(&reference.sees),
            via: access_name(reference.access),
            container: Some(reference.container.clone()),
            required: reference.needs.is_some(),
            id: Some(reference.source.clone()),
        });
        let mut reads: Vec<Self> = references.collect();
        for pattern in &tracking.settings.watch {
            let matching: Vec<SourceId> = match pattern.exact() {
                Some(id) => vec![id],
                None => existing().filter(|id| pattern.matches(id)).cloned().collect(),
            };
            if matching.is_empty() {
                reads.push(Self::watched(pattern, None))
            } else {
                reads.extend(matching.into_iter().map(|id| Self::watched(pattern, Some(id))))
            }
        }
        reads.sort_by(|a, b| a.source.cmp(&b.source));
        reads
    }

    fn watched(pattern: &Pattern, id: Option<SourceId>) -> Self {
        let source = id.as_ref().map_or_else(|| pattern.to_string(), SourceId::to_string);
        Self {
            source,
            keys: spelled(&pattern.keys()),
            via: "watch",
            container: None,
            required: false,
            id,
        }
    }

    /// Unless `is_wide`, many keys are only counted: some programs read a hundred.
    pub fn key_names(&self, is_wide: bool) -> String {
        const MAX_WIDTH: usize = 48;
        match self.keys.as_deref() {
            None => "all keys".into(),
            Some([]) => "no keys".into(),
            Some(keys) if is_wide || keys.len() == 1 || keys.join(", ").len() <= MAX_WIDTH => {
                keys.join(", ")
            }
            Some(keys) => format!("{} keys", keys.len()),
        }
    }
}

fn spelled(keys: &Keys) -> Option<Vec<Name>> {
    (*keys != Keys::All).then(|| keys.named().into())
}

pub fn access_name(access: Access) -> &'static str {
    match access {
        Access::Env => "env",
        Access::File => "file",
        Access::SubPath => "subPath",
    }
}

/// Whether no change to a source counts. `settings` are its own, if they could be read.
pub fn is_ignored(selection: &Selection, id: &SourceId, settings: Option<&SourceSettings>) -> bool {
    let is_passed_over = selection.named.get(id).is_some_and(|want| match want.follow {
        Follow::All => false,
        Follow::Matching => settings.is_some_and(|settings| !settings.matched),
        Follow::None => true,
    });
    selection.ignores(id)
        || settings.is_some_and(|settings| settings.ignored)
        || (is_passed_over && !selection.has_glob_for(id))
}

pub fn ignored_keys<'a>(
    selection: &'a Selection,
    id: &'a SourceId,
    settings: Option<&'a SourceSettings>,
) -> BTreeSet<&'a Name> {
    selection
        .ignored_keys(id)
        .chain(settings.into_iter().flat_map(|own| &own.ignored_keys))
        .collect()
}
