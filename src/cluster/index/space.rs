//! All that the cache knows of one namespace.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use itertools::Itertools;

use crate::{
    model::{
        Name,
        digest::Tag,
        settings::Layer,
        source::{Source, Sources},
        source_id::SourceId,
        workload::{
            Annotations, Workload, WorkloadId, controller,
            disruption_budget::Budget,
            kinds::{Kind, Kinds},
            namespace::{Mode, Namespace},
            pins::Pins,
            pod::Pod,
            tracking::{Policy, Tracking},
        },
    },
    rules::sweep::Spare,
};

pub struct Seen {
    pub workload: Arc<Workload>,
    /// When this version arrived. Reads that confirm it must begin later.
    at: Instant,
    /// It came from a direct read or write, and the watch may still deliver older versions.
    pub is_ahead: bool,
}

/// The workloads that read a source which has changed.
#[derive(Default)]
pub struct Readers {
    pub affected: Vec<WorkloadId>,
    /// They read none of the keys that changed.
    pub bystanders: Vec<WorkloadId>,
}

impl Readers {
    pub fn is_empty(&self) -> bool {
        self.affected.is_empty() && self.bystanders.is_empty()
    }
}

#[derive(Default)]
pub struct Space {
    pub namespace: Option<Arc<Namespace>>,
    pub sources: Sources,
    /// What the watch last brought of each source where a read has got ahead of it.
    pub(super) watched: BTreeMap<SourceId, Option<Arc<Source>>>,
    /// When a source that has readers last changed here.
    pub(super) sources_changed: Option<Instant>,
    pub budgets: BTreeMap<Name, Budget>,
    /// The ServiceAccounts whose pods may read only the Secrets that they list.
    pub strict_accounts: BTreeSet<Name>,
    pub workloads: BTreeMap<WorkloadId, Seen>,
    /// Counts the writes to ledgers, and to sources that have readers.
    pub writes: u64,
    /// The workloads that refer to each source, or pin each copy.
    readers: HashMap<SourceId, Vec<WorkloadId>>,
    /// The workloads with a `watch` of their own, which has to be matched rather than looked up.
    watchers: BTreeSet<WorkloadId>,
    /// The Rollouts and Flagger primaries that take their template from another workload, by that workload.
    referrers: HashMap<Name, Arc<Workload>>,
}

impl Space {
    /// As the rules should see it, and when that version arrived.
    pub fn workload(&self, id: &WorkloadId) -> Option<(Arc<Workload>, Instant)> {
        let Seen { workload, at, .. } = self.workloads.get(id)?;
        Some((
            self.referrer(id).map_or_else(
                || workload.clone(),
                |rollout| Arc::new(workload.referred_to_by(rollout)),
            ),
            *at,
        ))
    }

    pub fn referrer(&self, id: &WorkloadId) -> Option<&Arc<Workload>> {
        if self.referrers.is_empty() { None } else { self.referrers.get(&id.as_target()?) }
    }

    /// Whether some workload's template names this object.
    pub fn is_named(&self, id: &SourceId) -> bool {
        self.readers.contains_key(id)
    }

    /// The copies that no template names, or that no new pod would be given since pinning was
    /// narrowed. An older revision or a pod may still name them.
    pub fn spare_copies(&self, name: &Name, policy: &Policy) -> Vec<Spare> {
        let Some(namespace) = self.namespace.as_ref().filter(|it| !policy.yields(name, it)) else {
            return Vec::new();
        };
        let pin = LazyCell::new(|| {
            let is_on = policy.mode(name, namespace) != Mode::Off;
            let workloads = self.workloads.values().filter(|_| is_on);
            let pins =
                workloads.map(|it| Tracking::of(&it.workload, namespace, policy).settings.pin);
            pins.take_while_inclusive(|pin| *pin < policy.allow_pin).max().unwrap_or_default()
        });
        let spare = |(id, copy): (&SourceId, &Arc<Source>)| {
            let claim = copy.copy.as_ref()?;
            let is_allowed = policy.allow_pin.covers(id.kind);
            let refuses = self.sources.get(&claim.source).is_some_and(|it| it.settings.unpinned);
            // One that another key made may be another installation's.
            let is_usable = !claim.is_genuine || (is_allowed && pin.covers(id.kind) && !refuses);
            let (source, version) = (claim.source.clone(), copy.written.as_ref()?.version);
            (!is_usable || (is_allowed && !self.is_named(id))).then(|| Spare {
                copy: id.clone(),
                source,
                version,
                is_usable,
            })
        };
        self.sources.iter().filter_map(spare).collect()
    }

    /// Returns the workloads that this may affect.
    pub(super) fn set_namespace(&mut self, namespace: Option<Namespace>) -> Vec<WorkloadId> {
        let strict_accounts =
            self.strict_accounts.iter().map(|name| Tag::of([name.as_str()])).collect();
        self.namespace = namespace.map(|it| Arc::new(Namespace { strict_accounts, ..it }));
        self.everyone()
    }

    /// The workload whose template a pod is made from, as the rules should see it.
    pub fn owner(&self, namespace: &Name, pod: &Pod, kinds: &Kinds) -> Option<Arc<Workload>> {
        let (kind, name) = pod.owner()?;
        let named = |kind: &str, name: &str| {
            let alike = kinds.iter().filter(|other| other.kind == kind);
            let id = |kind: &Arc<Kind>| WorkloadId {
                namespace: namespace.clone(),
                name: name.into(),
                kind: kind.clone(),
            };
            // Two groups can have a kind of one name, and then the owner's uid tells them apart.
            let found = alike.filter_map(|kind| Some(self.workload(&id(kind))?.0));
            found.max_by_key(|workload| controller(&pod.0)["uid"] == workload.uid.as_str())
        };
        let owner = named(kind, name)?;
        match &owner.workload_ref {
            Some(target) => named(&target.kind, &target.name),
            None => Some(owner),
        }
    }

    pub(super) fn everyone(&self) -> Vec<WorkloadId> {
        self.workloads.keys().cloned().collect()
    }

    /// With `keys`, which are sorted, nothing else about the source has changed.
    pub(super) fn readers_of(&self, source: &SourceId, keys: Option<&[Name]>) -> Readers {
        let of_namespace =
            self.namespace.as_ref().and_then(|namespace| namespace.settings.as_deref());
        if of_namespace.is_some_and(|layer: &Layer| layer.watches(source)) {
            return Readers { affected: self.everyone(), bystanders: Vec::new() };
        }
        let watchers = self
            .watchers
            .iter()
            .map(|id| &self.workloads[id].workload)
            .filter(|workload| workload.watches(source));
        let readers = self.readers.get(source).into_iter().flatten().cloned();
        let (mut affected, bystanders): (Vec<_>, _) = readers.partition(|id| {
            keys.is_none_or(|keys| self.workloads[id].workload.reads_any(source, keys))
        });
        affected.extend(watchers.flat_map(|workload| self.with_target(workload)));
        Readers { affected, bystanders }
    }

    /// Returns the workloads that this may affect.
    pub(super) fn set_workload(
        &mut self,
        id: &WorkloadId,
        new: Option<Workload>,
        is_ahead: bool,
    ) -> Vec<WorkloadId> {
        let new = new.map(Arc::new);
        let old = match new.clone() {
            Some(workload) => {
                self.workloads.insert(id.clone(), Seen { workload, at: Instant::now(), is_ahead })
            }
            None => self.workloads.remove(id),
        };
        let old = old.map(|seen| seen.workload);
        let [before, after] =
            [&old, &new].map(|one| one.as_ref().map(|one| &one.annotations.ledger));
        self.writes += u64::from(before != after);
        self.set_readers(id, old.as_deref(), new.as_deref());
        match new.as_ref().is_some_and(|workload| workload.has_watch()) {
            true => self.watchers.insert(id.clone()),
            false => self.watchers.remove(id),
        };
        if let Some(target) = old.as_ref().and_then(|old| old.refers_to()) {
            self.referrers.remove(&target);
        }
        self.referrers.extend(new.iter().filter_map(|new| Some((new.refers_to()?, new.clone()))));
        old.iter().chain(&new).flat_map(|workload| self.with_target(workload)).collect()
    }

    fn set_readers(&mut self, id: &WorkloadId, old: Option<&Workload>, new: Option<&Workload>) {
        let [before, after] = [old, new].map(|workload| -> BTreeSet<SourceId> {
            let references = workload.iter().flat_map(|workload| &workload.references);
            let annotations = workload.map(|workload| &workload.annotations);
            let repinned = annotations.into_iter().flat_map(Annotations::repins).map(|it| it.pins);
            let offered = annotations.and_then(Annotations::first_pod).map(|first| first.pins);
            let pins = repinned.chain(offered).chain(annotations.map(|it| it.pins.clone()));
            let copies = pins.flat_map(|pins| Pins::parse(pins.as_deref()).0);
            references
                .map(|reference| reference.source.clone())
                .chain(copies.map(|(source, copy)| SourceId::new(source.kind, &copy)))
                .collect()
        });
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
    }

    /// Itself, and the workload that it lends its settings to.
    fn with_target(&self, workload: &Workload) -> impl Iterator<Item = WorkloadId> + use<> {
        let target = workload.refers_to().and_then(|name| {
            self.workloads
                .keys()
                .find(|id| name.ends_with(&*id.name) && id.as_target().as_ref() == Some(&name))
        });
        [workload.id.clone()].into_iter().chain(target.cloned())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.namespace.is_none()
            && self.sources.is_empty()
            && self.workloads.is_empty()
            && self.budgets.is_empty()
            && self.strict_accounts.is_empty()
    }
}
