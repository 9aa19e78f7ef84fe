//! The cache: digests and references, never values. It raises suspicion and decides nothing.

mod sources;
mod space;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};

pub use self::{
    sources::{Origin, SourceUpdate},
    space::{Readers, Space},
};
use crate::model::{
    Name,
    change::brake::{Brakes, Entries},
    source::Source,
    source_id::{SourceId, SourceKind},
    workload::{
        Workload, WorkloadId, disruption_budget::Budget, kinds::Kind, namespace::Namespace,
    },
};

/// A list whose completion makes absence meaningful.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Listed {
    Namespaces,
    Sources(SourceKind),
    Workloads(Arc<Kind>),
    Budgets,
    Accounts,
}

impl Listed {
    /// Until it has arrived, there may be rollouts in flight that pacing does not know of.
    fn is_fleet(&self) -> bool {
        matches!(self, Self::Workloads(_) | Self::Budgets)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Awaited,
    Complete,
    /// Forbidden, or served by an add-on that is down. Whatever needs it waits, and nothing else does.
    Refused,
}

/// What has happened since the controller last asked.
pub struct News {
    pub suspects: BTreeSet<WorkloadId>,
    pub updates: Vec<(Arc<SourceUpdate>, Readers)>,
    pub brakes_changed: bool,
}

#[derive(Default)]
pub struct State {
    spaces: HashMap<Name, Space>,
    /// By scope: a namespace, or `None` for the cluster.
    lists: HashMap<(Option<Name>, Listed), Listing>,
    brakes: Arc<Brakes>,
    /// Whether the administrator's have been read. A team's arrive with its sources.
    knows_brakes: bool,
    brakes_changed: bool,
    /// `None` while no controller runs here, so that it cannot grow.
    suspects: Option<BTreeSet<WorkloadId>>,
    /// The changes to sources that have readers, in order.
    updates: Vec<(Arc<SourceUpdate>, Readers)>,
    /// For each list of sources under way: the second since which its watch may have missed versions.
    gaps: HashMap<(Option<Name>, SourceKind), i64>,
    /// The resource version that each watch of sources has reached.
    versions: HashMap<(Option<Name>, SourceKind), u64>,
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

    /// `None` until they have been read.
    pub fn brakes(&self) -> Option<Arc<Brakes>> {
        self.knows_brakes.then(|| self.brakes.clone())
    }

    /// Until then, a source that the cache lacks is unknown, not missing.
    pub fn knows_sources(&self, namespace: &Name) -> bool {
        let is_complete = |scope, kind| {
            self.lists.get(&(scope, Listed::Sources(kind))) == Some(&Listing::Complete)
        };
        SourceKind::STORED
            .into_iter()
            .all(|kind| is_complete(None, kind) || is_complete(Some(namespace.clone()), kind))
    }

    /// Whether every workload that can be seen has been, along with all that is needed to judge it.
    pub fn knows_fleet(&self) -> bool {
        self.lists.values().all(|listing| *listing != Listing::Awaited)
    }

    /// Whether no list of workloads or sources was refused here either.
    pub fn knows_all(&self, namespace: &Name) -> bool {
        self.knows_sources(namespace) && self.unlisted_kinds(namespace).next().is_none()
    }

    /// The kinds of workload that have not been listed here.
    pub fn unlisted_kinds(&self, namespace: &Name) -> impl Iterator<Item = &Kind> {
        self.lists.iter().filter_map(move |((scope, what), listing)| match what {
            Listed::Workloads(kind)
                if *listing != Listing::Complete
                    && scope.as_ref().is_none_or(|scope| scope == namespace) =>
            {
                Some(&**kind)
            }
            _ => None,
        })
    }

    /// The resource version that the watch of this kind in a namespace has reached.
    pub fn version_in(&self, namespace: &Name, kind: SourceKind) -> u64 {
        let of_scope = |scope| self.versions.get(&(scope, kind)).copied();
        of_scope(None).or_else(|| of_scope(Some(namespace.clone()))).unwrap_or_default()
    }

    /// Like [`Self::is_following_sources`], for one namespace.
    pub fn is_following_sources_in(&self, namespace: &Name) -> bool {
        self.knows_sources(namespace)
            && !self.gaps.keys().any(|(scope, kind)| {
                SourceKind::STORED.contains(kind)
                    && scope.as_ref().is_none_or(|scope| scope == namespace)
            })
    }

    /// The highest resource version that a watch of this kind has reached.
    pub fn version(&self, kind: SourceKind) -> u64 {
        let of_kind = self.versions.iter().filter(|((_, watched), _)| *watched == kind);
        of_kind.map(|(_, version)| *version).max().unwrap_or_default()
    }

    /// Whether no watch of ConfigMaps or Secrets is known to have missed something.
    pub fn is_following_sources(&self) -> bool {
        let is_stored = |what: &Listed| matches!(what, Listed::Sources(kind) if SourceKind::STORED.contains(kind));
        self.gaps.keys().all(|(_, kind)| !SourceKind::STORED.contains(kind))
            && self
                .lists
                .iter()
                .all(|((_, what), listing)| !is_stored(what) || *listing == Listing::Complete)
    }

    fn suspect(&mut self, ids: impl IntoIterator<Item = WorkloadId>) {
        if let Some(suspects) = &mut self.suspects {
            suspects.extend(ids);
        }
    }

    fn suspect_all(&mut self, scope: Option<&Name>) {
        if self.suspects.is_some() {
            self.suspect(
                self.spaces(scope).flat_map(|(_, space)| space.everyone()).collect::<Vec<_>>(),
            );
        }
    }
}

/// What the watches have seen, shared by the webhook and the controller.
#[derive(Default)]
pub struct Index {
    state: Mutex<State>,
    changed: Notify,
    relist: watch::Sender<()>,
}

impl Index {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.lock().space(name)?.namespace.clone()
    }

    pub fn source(&self, namespace: &str, id: &SourceId) -> Option<Arc<Source>> {
        self.lock().space(namespace)?.sources.get(id).cloned()
    }

    pub fn referrer(&self, id: &WorkloadId) -> Option<Arc<Workload>> {
        self.lock().space(&id.namespace)?.referrer(id).cloned()
    }

    pub fn set_namespace(&self, name: &str, namespace: Option<Namespace>) {
        self.edit(name, |space| space.set_namespace(namespace));
    }

    /// Takes in whether a ServiceAccount's pods may read only the Secrets that it lists.
    pub fn set_account(&self, namespace: &str, name: &str, is_strict: bool) {
        self.edit(namespace, |space| {
            let accounts = &mut space.strict_accounts;
            let is_news =
                if is_strict { accounts.insert(name.into()) } else { accounts.remove(name) };
            if is_news {
                space.set_namespace(space.namespace.as_deref().cloned())
            } else {
                Vec::new()
            }
        });
    }

    /// The list of sources that follows makes up for a watch that has been silent since `second`.
    pub fn note_gap(&self, scope: Option<&Name>, kind: SourceKind, second: i64) {
        self.lock().gaps.entry((scope.cloned(), kind)).or_insert(second);
    }

    pub fn set_version(&self, scope: Option<&Name>, kind: SourceKind, version: u64) {
        self.lock().versions.insert((scope.cloned(), kind), version);
    }

    pub fn set_budget(&self, namespace: &str, name: &str, budget: Option<Budget>) {
        self.edit(namespace, |space| {
            let old = match budget.clone() {
                Some(budget) => space.budgets.insert(name.into(), budget),
                None => space.budgets.remove(name),
            };
            if old == budget { Vec::new() } else { space.everyone() }
        });
    }

    /// Sets the administrator's pauses and releases.
    pub fn set_brakes(&self, brakes: Brakes) {
        let mut state = self.lock();
        if Arc::make_mut(&mut state.brakes).set_central(brakes) || !state.knows_brakes {
            state.knows_brakes = true;
            state.brakes_changed = true;
            state.suspect_all(None);
            self.changed.notify_one();
        }
    }

    pub fn set_team_brakes(&self, namespace: &str, entries: Entries) {
        let mut state = self.lock();
        if Arc::make_mut(&mut state.brakes).set_team(namespace, entries) {
            state.brakes_changed = true;
            state.suspect_all(Some(&namespace.into()));
            self.changed.notify_one();
        }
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
            space.set_workload(id, workload, false)
        });
    }

    /// Takes in what a direct read or write found in place of `base`, unless the watch knows as much.
    pub fn advance_workload(&self, base: &Workload, found: Option<Workload>) {
        self.edit(&base.id.namespace, |space| {
            let is_news =
                space.workloads.get(&base.id).map(|seen| &seen.workload).is_some_and(|cached| {
                    match &found {
                        Some(found) if found.resource_version == cached.resource_version => false,
                        Some(found) if found.is_newer_than(cached) => true,
                        _ => cached.resource_version == base.resource_version,
                    }
                });
            if is_news { space.set_workload(&base.id, found, true) } else { Vec::new() }
        });
    }

    /// Everything is suspect after a list of sources: a change and its revert may both have been missed.
    pub fn set_listing(&self, scope: Option<&Name>, what: &Listed, listing: Listing) {
        let mut state = self.lock();
        state.lists.insert((scope.cloned(), what.clone()), listing);
        if let (Listed::Sources(kind), Listing::Complete) = (what, listing) {
            state.gaps.remove(&(scope.cloned(), *kind));
            let spaces = state.spaces.iter_mut();
            for (_, space) in spaces.filter(|(name, _)| scope.is_none_or(|scope| scope == *name)) {
                space.watched.retain(|id, _| id.kind != *kind);
            }
        }
        if matches!(what, Listed::Sources(kind) if SourceKind::STORED.contains(kind))
            && listing == Listing::Complete
        {
            state.suspect_all(scope);
        }
        self.changed.notify_one();
    }

    /// For a new leader, whose watches may not yet have brought its predecessor's last writes.
    pub fn relist_fleet(&self) {
        let mut state = self.lock();
        let complete = state
            .lists
            .iter_mut()
            .filter(|((_, what), listing)| what.is_fleet() && **listing == Listing::Complete);
        complete.for_each(|(_, listing)| *listing = Listing::Awaited);
        self.relist.send_replace(());
    }

    /// Resolves when a list of this kind has to be made again.
    pub async fn relist_requested(&self, what: &Listed) {
        match what.is_fleet() {
            true => _ = self.relist.subscribe().changed().await,
            false => std::future::pending().await,
        }
    }

    /// Resolves when there may be new suspects. It is safe to cancel.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// A list is about to begin. What it brings replaces what is here, even with a lower resource
    /// version, as after an etcd restore.
    pub fn begin_list(&self, scope: Option<&Name>, what: &Listed) {
        let Listed::Workloads(kind) = what else { return };
        let mut state = self.lock();
        let spaces =
            state.spaces.iter_mut().filter(|(name, _)| scope.is_none_or(|scope| scope == *name));
        for (id, seen) in spaces.flat_map(|(_, space)| &mut space.workloads) {
            if id.kind == *kind {
                seen.is_ahead = false;
            }
        }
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

/// The controller's subscription to the workloads that may need something.
pub struct Suspects(Arc<Index>);

impl Suspects {
    pub fn take(&self) -> News {
        let mut state = self.0.lock();
        News {
            suspects: state.suspects.as_mut().map(std::mem::take).unwrap_or_default(),
            updates: std::mem::take(&mut state.updates),
            brakes_changed: std::mem::take(&mut state.brakes_changed),
        }
    }
}

impl Drop for Suspects {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.suspects = None;
        state.updates.clear();
    }
}
