//! The sources behind a pattern, one digest each, which tells a changed source from one that came or went.

use std::collections::BTreeMap;

use crate::model::{
    change::config::{Coverage, Data, Item, Matches},
    digest::{Hash, Tag},
};

/// By source tag.
pub type Members = BTreeMap<Tag, Hash<6>>;

/// Sources that are gone are remembered, in case they come back changed, up to this many members.
const REMEMBERED: usize = 32;

/// Every source that `coverage` has, with a digest of those of its covered keys that `count`.
pub fn of(
    data: &Data,
    now: &Matches,
    coverage: &Coverage,
    count: impl Fn(&Item) -> bool,
) -> Members {
    let sources = now.present.iter().filter(|source| coverage.has(**source));
    let mut digests: BTreeMap<Tag, Vec<_>> = sources.map(|source| (*source, Vec::new())).collect();
    for item in data.items.iter().filter(|item| coverage.covers(item) && count(item)) {
        if let Some(source) = item.source {
            digests.entry(source).or_default().push(item.digest);
        }
    }
    digests.into_iter().map(|(source, digests)| (source, Hash::of(digests))).collect()
}

/// Adds the members of `before` that no longer exist.
pub fn remember(members: &mut Members, before: &Members, now: &Matches) {
    for (source, digest) in before {
        let is_gone = !now.present.contains(source) && !now.optional.contains(source);
        if is_gone && (members.len() < REMEMBERED || now.required.contains(source)) {
            members.insert(*source, *digest);
        }
    }
}

/// An id for each source that the pods need a rollout for. `coverage` is what `before` covered.
pub fn changed(before: &Members, coverage: &Coverage, data: &Data, now: &Matches) -> Vec<Tag> {
    let as_before = of(data, now, coverage, |_| true);
    let still_covered = of(data, now, coverage, |item| data.coverage.covers(item));
    let empty = Hash::of::<Tag>([]);
    // Pods that refer to some of the matches read those. Pods that refer to none may read any.
    let reads_any = now.optional.is_empty() && now.required.is_empty();
    let is_changed = |source: &&Tag| match before.get(*source) {
        Some(digest) if !now.present.contains(*source) => {
            now.optional.contains(*source) && *digest != empty
        }
        Some(digest) => {
            ![&as_before, &still_covered].iter().any(|m| m.get(*source) == Some(digest))
        }
        None => {
            still_covered.get(*source).is_some_and(|digest| *digest != empty)
                && (reads_any || now.optional.contains(*source))
        }
    };
    let id = |source: &Tag| Hash::of([source].into_iter().chain(still_covered.get(source)));
    let followed = now.present.union(&now.optional).filter(|source| data.coverage.has(**source));
    followed.filter(is_changed).map(id).collect()
}
