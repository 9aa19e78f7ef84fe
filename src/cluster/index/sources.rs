//! The one view of each source: the latest version that a watch, a list or a direct read has found.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use super::{Index, Readers, State};
use crate::model::{
    Name,
    source::{Source, Sources},
    source_id::SourceId,
    workload::tracking::Selection,
};

/// One change to a source.
pub struct SourceUpdate {
    pub namespace: Name,
    pub id: SourceId,
    pub old: Option<Arc<Source>>,
    pub new: Option<Arc<Source>>,
    /// The keys that it set or removed.
    pub keys: Vec<Name>,
    pub origin: Origin,
}

/// How a version became known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Watch,
    /// With the second since which other versions may have come and gone.
    List(i64),
    /// The watch has yet to bring it, with all the versions before it.
    Read,
    /// The watch brought it after a read had found a later one.
    Late,
}

impl SourceUpdate {
    pub fn unwatched_since(&self) -> Option<i64> {
        if let Origin::List(second) = self.origin { Some(second) } else { None }
    }
}

fn version(source: &Option<Arc<Source>>) -> Option<u64> {
    Some(source.as_ref()?.written.as_ref()?.version)
}

/// Whether a watch that has brought `watched` has yet to reach what a read found. A deletion has no
/// version, and nor has a SecretProviderClass.
fn is_behind(watched: &Option<Arc<Source>>, read: &Option<Arc<Source>>) -> bool {
    match (version(watched), version(read)) {
        (Some(watched), Some(read)) => watched < read,
        (Some(_), None) => read.is_none(),
        (None, Some(_)) => watched.is_none(),
        (None, None) => false,
    }
}

impl Index {
    /// Takes in what a watch or a list has brought.
    pub fn set_source(&self, namespace: &str, id: SourceId, source: Option<Source>) {
        let mut state = self.lock();
        let gap = |scope: Option<Name>| state.gaps.get(&(scope, id.kind)).copied();
        let gap = gap(None).or_else(|| gap(Some(namespace.into())));
        let space = state.spaces.entry(namespace.into()).or_default();
        let (new, present) = (source.map(Arc::new), space.sources.get(&id).cloned());
        let watched = space.watched.remove(&id);
        let origin = match gap {
            Some(second) => Origin::List(second),
            None if watched.is_some() && is_behind(&new, &present) => Origin::Late,
            None => Origin::Watch,
        };
        if origin == Origin::Late {
            space.watched.insert(id.clone(), new.clone());
        }
        self.update(&mut state, namespace, id, [watched.unwrap_or(present), new], origin);
    }

    /// Takes in the sources of a selection, as reads found them that began after `not_before`.
    /// Returns how many of them the watch should have brought by now, and has not.
    pub fn advance_sources(
        &self,
        namespace: &Name,
        selection: &Selection,
        found: &Sources,
        not_before: Instant,
    ) -> usize {
        let mut state = self.lock();
        let Some(space) = state.space(namespace) else { return 0 };
        let is_later = space.sources_changed.is_none_or(|changed| changed < not_before);
        let scanned = if selection.globs.is_empty() { 0 } else { space.sources.len() };
        let matching = space.sources.keys().take(scanned).filter(|id| selection.has_glob_for(id));
        let ids = selection.named.keys().chain(matching).chain(found.keys()).cloned();
        let ids: BTreeSet<SourceId> =
            ids.chain(selection.pins.copies().map(|(_, id)| id)).collect();
        let mut missed = 0;
        for id in ids {
            let reached = state.version_in(namespace, id.kind);
            let Some(space) = state.spaces.get_mut(namespace) else { break };
            let [old, new] = [&space.sources, found].map(|sources| sources.get(&id).cloned());
            let is_same = match (&old, &new) {
                (Some(old), Some(new)) => old.is_same(new),
                (old, new) => old.is_none() && new.is_none(),
            };
            let is_newer = version(&old).is_some() && version(&old) < version(&new);
            if is_same || !(is_later || is_newer) {
                continue;
            }
            let is_unwatched = new.as_ref().is_some_and(|new| new.unwatched);
            missed += usize::from(is_unwatched || version(&new).is_some_and(|it| it <= reached));
            let watched = space.watched.remove(&id).unwrap_or(old.clone());
            if is_behind(&watched, &new) {
                space.watched.insert(id.clone(), watched);
            }
            self.update(&mut state, namespace, id, [old, new], Origin::Read);
        }
        missed
    }

    /// Stores a version unless it is late, and tells the controller of it.
    fn update(
        &self,
        state: &mut State,
        namespace: &str,
        id: SourceId,
        [old, new]: [Option<Arc<Source>>; 2],
        origin: Origin,
    ) {
        let Some(space) = state.spaces.get_mut(namespace) else { return };
        match new.clone() {
            _ if origin == Origin::Late => None,
            Some(source) => space.sources.insert(id.clone(), source),
            None => space.sources.remove(&id),
        };
        let absent = Source::default();
        let [before, after] = [&old, &new].map(|source| source.as_deref().unwrap_or(&absent));
        // After a gap, the same data under a new version may have been changed and reverted.
        let is_about_keys = old.is_some() == new.is_some()
            && before.is_same_but_for_data(after)
            && (!matches!(origin, Origin::List(_)) || before.written == after.written);
        let keys = is_about_keys.then(|| before.changed_keys(after));
        let readers = match keys.as_deref() {
            Some([]) if before.written == after.written => Readers::default(),
            keys => space.readers_of(&id, keys),
        };
        if !readers.is_empty() {
            space.writes += 1;
            space.sources_changed = Some(Instant::now());
        }
        if space.is_empty() {
            state.spaces.remove(namespace);
        }
        // A write that changed only its metadata is counted, and is no news to its readers.
        if readers.is_empty() || keys.as_deref() == Some(&[]) || state.suspects.is_none() {
            return;
        }
        state.suspect(readers.affected.iter().cloned());
        if old.iter().chain(&new).any(|source| source.copy.is_none()) {
            let keys = keys.unwrap_or_else(|| before.changed_keys(after));
            let update = SourceUpdate { namespace: namespace.into(), id, old, new, keys, origin };
            state.updates.push((Arc::new(update), readers));
        }
        self.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cluster::index::{Listed, Listing},
        model::{
            fixtures::{deployment, id, reduce, sources, tracking},
            source::Written,
        },
    };

    const A: &str = "configmap/a";

    fn at_version(version: u64) -> Source {
        let mut source = (*sources(&[(A, &format!("k={version}"))])[&id(A)]).clone();
        source.written = Some(Written { version, second: Some(0), manager: Name::default() });
        source
    }

    /// An index with one reader of a source at version 1.
    struct Rig(Arc<Index>, Selection);

    impl Rig {
        fn new() -> Self {
            let (index, workload) = (Arc::<Index>::default(), reduce(&deployment(&[A])));
            let selection = tracking(&workload).selection.unwrap();
            index.set_workload(&workload.id.clone(), Some(workload));
            index.set_source("shop", id(A), Some(at_version(1)));
            Self(index, selection)
        }

        fn present(&self) -> Option<u64> {
            version(&self.0.source("shop", &id(A)))
        }

        fn watch(&self, version: Option<u64>) -> Option<u64> {
            self.0.set_source("shop", id(A), version.map(at_version));
            self.present()
        }

        fn read(&self, version: Option<u64>, began: Instant) -> Option<u64> {
            let found = version.map(|it| (id(A), Arc::new(at_version(it)))).into_iter().collect();
            self.0.advance_sources(&"shop".into(), &self.1, &found, began);
            self.present()
        }
    }

    #[test]
    fn a_late_watch_never_takes_back_a_read_and_still_tells_of_every_version() {
        let rig = Rig::new();
        let suspects = rig.0.follow();
        assert_eq!(rig.read(Some(5), Instant::now()), Some(5));
        let watched = [Some(2), None, Some(5), Some(6), None].map(|version| rig.watch(version));
        assert_eq!(watched, [Some(5), Some(5), Some(5), Some(6), None]);

        let updates = suspects.take().updates.into_iter().map(|(update, _)| update);
        let told = updates.filter(|it| it.origin != Origin::Read).map(|it| version(&it.old));
        assert_eq!(Vec::from_iter(told), [Some(1), Some(2), None, Some(5), Some(6)]);
    }

    #[test]
    fn a_deletion_that_a_read_found_stands_until_the_watch_has_brought_it() {
        let rig = Rig::new();
        assert_eq!(rig.read(None, Instant::now()), None);
        assert_eq!([Some(2), None, Some(4)].map(|it| rig.watch(it)), [None, None, Some(4)]);
    }

    #[test]
    fn a_read_that_may_be_older_than_the_watch_counts_only_with_a_higher_version() {
        let (rig, began) = (Rig::new(), Instant::now());
        rig.watch(Some(3));
        let read = [Some(2), None, Some(4)].map(|version| rig.read(version, began));
        assert_eq!(read, [Some(3), Some(3), Some(4)]);
    }

    #[test]
    fn a_list_replaces_a_read_as_after_a_restore() {
        let (rig, kind) = (Rig::new(), id(A).kind);
        rig.read(Some(9), Instant::now());
        rig.0.note_gap(None, kind, 0);
        assert_eq!(rig.watch(Some(2)), Some(2));

        // The list lacks a source that a read has found gone, so no deletion is to come.
        rig.read(None, Instant::now());
        rig.0.set_listing(None, &Listed::Sources(kind), Listing::Complete);
        assert_eq!(rig.watch(Some(3)), Some(3));
    }
}
