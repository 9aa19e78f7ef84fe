//! The cache: digests and references, never values. It raises suspicion and decides nothing.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::rules::{
    Name,
    namespace::Namespace,
    settings::Layer,
    source::{Source, SourceId, SourceKind, Sources},
    workload::{Workload, WorkloadId},
};

/// A list whose completion makes absence meaningful.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Listed {
    Namespaces,
    Sources(SourceKind),
}

#[derive(Clone)]
pub struct Seen {
    pub workload: Arc<Workload>,
    /// When this version arrived. Reads that confirm it must begin later.
    pub at: Instant,
    /// It came from a direct read or write, and the watch may still deliver older versions.
    is_ahead: bool,
}

impl Seen {
    fn now(workload: Workload, is_ahead: bool) -> Self {
        Self { workload: Arc::new(workload), at: Instant::now(), is_ahead }
    }
}

/// All that is known of one namespace.
#[derive(Default)]
pub struct Space {
    pub namespace: Option<Arc<Namespace>>,
    pub sources: Sources,
    pub workloads: BTreeMap<WorkloadId, Seen>,
    /// The workloads that refer to each source.
    readers: HashMap<SourceId, Vec<WorkloadId>>,
    /// The workloads with a `watch` of their own, which has to be matched rather than looked up.
    watchers: BTreeSet<WorkloadId>,
}

impl Space {
    fn affected_by(&self, source: &SourceId) -> Vec<WorkloadId> {
        let watches =
            |layer: &Option<Box<Layer>>| layer.as_ref().is_some_and(|layer| layer.watches(source));
        if self.namespace.as_ref().is_some_and(|namespace| watches(&namespace.settings)) {
            return self.workloads.keys().cloned().collect();
        }
        let watchers = self.watchers.iter().filter(|id| {
            let workload = &self.workloads[*id].workload;
            watches(&workload.settings) || watches(&workload.template_settings)
        });
        self.readers.get(source).into_iter().flatten().chain(watchers).cloned().collect()
    }

    fn set_workload(&mut self, id: &WorkloadId, new: Option<Seen>) {
        let old = match new.clone() {
            Some(seen) => self.workloads.insert(id.clone(), seen),
            None => self.workloads.remove(id),
        };
        let sources = |seen: &Option<Seen>| -> BTreeSet<SourceId> {
            let references = seen.iter().flat_map(|seen| &seen.workload.references);
            references.map(|reference| reference.source.clone()).collect()
        };
        let (before, after) = (sources(&old), sources(&new));
        for source in before.difference(&after) {
            if let Some(readers) = self.readers.get_mut(source) {
                readers.retain(|reader| reader != id);
                if readers.is_empty() {
                    self.readers.remove(source);
                }
            }
        }
        for source in after.difference(&before) {
            self.readers
                .entry(source.clone())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(id.clone());
        }
        match new.is_some_and(|seen| seen.workload.has_watch()) {
            true => self.watchers.insert(id.clone()),
            false => self.watchers.remove(id),
        };
    }

    fn is_empty(&self) -> bool {
        self.namespace.is_none() && self.sources.is_empty() && self.workloads.is_empty()
    }
}

#[derive(Default)]
pub struct State {
    spaces: HashMap<Name, Space>,
    /// By scope: a namespace, or `None` for the cluster.
    listed: HashSet<(Option<Name>, Listed)>,
    /// `None` while no controller runs here, so that it cannot grow.
    suspects: Option<BTreeSet<WorkloadId>>,
}

impl State {
    pub fn space(&self, namespace: &str) -> Option<&Space> {
        self.spaces.get(namespace)
    }

    /// With no scope, all of them.
    pub fn spaces<'a>(
        &'a self,
        scope: Option<&'a Name>,
    ) -> impl Iterator<Item = (&'a Name, &'a Space)> {
        self.spaces.iter().filter(move |(name, _)| scope.is_none_or(|scope| scope == *name))
    }

    pub fn workload(&self, id: &WorkloadId) -> Option<&Seen> {
        self.space(&id.namespace)?.workloads.get(id)
    }

    pub fn is_listed(&self, scope: Option<&Name>, what: Listed) -> bool {
        self.listed.contains(&(None, what)) || self.listed.contains(&(scope.cloned(), what))
    }

    /// Until then, a source that the cache lacks is unknown, not missing.
    pub fn knows_sources(&self, namespace: &Name) -> bool {
        SourceKind::ALL.iter().all(|kind| self.is_listed(Some(namespace), Listed::Sources(*kind)))
    }

    fn suspect(&mut self, ids: impl IntoIterator<Item = WorkloadId>) {
        if let Some(suspects) = &mut self.suspects {
            suspects.extend(ids);
        }
    }

    fn suspect_all(&mut self, scope: Option<&Name>) {
        let ids = self.spaces(scope).flat_map(|(_, space)| space.workloads.keys().cloned());
        self.suspect(ids.collect::<Vec<_>>());
    }
}

#[derive(Default)]
pub struct Index {
    state: Mutex<State>,
    changed: Notify,
}

impl Index {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.lock().space(name)?.namespace.clone()
    }

    pub fn set_namespace(&self, name: &str, namespace: Option<Namespace>) {
        self.edit(name, |space| {
            space.namespace = namespace.map(Arc::new);
            space.workloads.keys().cloned().collect()
        });
    }

    pub fn set_source(&self, namespace: &str, id: SourceId, source: Option<Source>) {
        self.edit(namespace, |space| {
            if space.sources.get(&id).map(|old| &**old) == source.as_ref() {
                return Vec::new();
            }
            let affected = space.affected_by(&id);
            match source {
                Some(source) => space.sources.insert(id, Arc::new(source)),
                None => space.sources.remove(&id),
            };
            affected
        });
    }

    pub fn set_workload(&self, id: &WorkloadId, workload: Option<Workload>) {
        self.edit(&id.namespace, |space| {
            if let Some((seen, new)) = space.workloads.get_mut(id).zip(workload.as_ref()) {
                if seen.workload.resource_version == new.resource_version
                    && seen.workload.uid == new.uid
                {
                    seen.is_ahead = false;
                    return Vec::new();
                }
                if seen.is_ahead && seen.workload.is_newer_than(new) {
                    return Vec::new();
                }
            }
            space.set_workload(id, workload.map(|workload| Seen::now(workload, false)));
            vec![id.clone()]
        });
    }

    /// Takes in what a direct read or write found in place of `base`, unless the watch knows better.
    pub fn advance_workload(&self, base: &Workload, found: Option<Workload>) {
        self.edit(&base.id.namespace, |space| {
            let is_news =
                space.workloads.get(&base.id).is_some_and(|Seen { workload: cached, .. }| {
                    cached.resource_version == base.resource_version
                        || found.as_ref().is_some_and(|found| found.is_newer_than(cached))
                });
            if is_news {
                space.set_workload(&base.id, found.map(|workload| Seen::now(workload, true)));
            }
            vec![base.id.clone()]
        });
    }

    /// Everything is suspect after a list: a change and its revert may both have been missed.
    pub fn set_listed(&self, scope: Option<&Name>, what: Listed, is_listed: bool) {
        let mut state = self.lock();
        match is_listed {
            true => state.listed.insert((scope.cloned(), what)),
            false => state.listed.remove(&(scope.cloned(), what)),
        };
        state.suspect_all(scope);
        self.changed.notify_one();
    }

    /// Starts collecting suspects, beginning with every workload.
    pub fn follow(self: &Arc<Self>) -> Suspects {
        let mut state = self.lock();
        state.suspects = Some(BTreeSet::new());
        state.suspect_all(None);
        self.changed.notify_one();
        Suspects(self.clone())
    }

    fn edit(&self, namespace: &str, edit: impl FnOnce(&mut Space) -> Vec<WorkloadId>) {
        let mut state = self.lock();
        let space = state.spaces.entry(namespace.into()).or_default();
        let affected = edit(space);
        if space.is_empty() {
            state.spaces.remove(namespace);
        }
        if !affected.is_empty() {
            state.suspect(affected);
            self.changed.notify_one();
        }
    }
}

pub struct Suspects(Arc<Index>);

impl Suspects {
    /// The workloads that may have been affected since the last call. Safe to cancel.
    pub async fn next(&self) -> BTreeSet<WorkloadId> {
        self.0.changed.notified().await;
        self.0.lock().suspects.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

impl Drop for Suspects {
    fn drop(&mut self) {
        self.0.lock().suspects = None;
    }
}
