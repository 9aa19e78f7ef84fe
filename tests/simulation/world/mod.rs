//! The simulated cluster: its clock, sources and workloads, and what its watches will say.
//!
//! Times are in milliseconds.

mod alerts;
mod aside;
pub mod controllers;
pub mod copies;
pub mod kubelet;
pub mod objects;
pub mod troubles;
pub mod truth;

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;

use self::{
    controllers::Rollout,
    copies::Address,
    kubelet::Pod,
    troubles::Ongoing,
    truth::{Cause, Incident, Validity},
};
use crate::{
    history::{Place, Read, Setup, SourceName, Strategy},
    model::{
        self,
        change::config_change::{ConfigChange, Metadata},
        settings::Pin,
        source,
        workload::{Annotations, namespace::Namespace, tracking::Policy},
    },
    rules::rename::Offers,
};

/// The default `revisionHistoryLimit`.
const REVISION_HISTORY: usize = 10;

/// The default soak.
pub const SOAK: i64 = 30_000;

pub type Data = BTreeMap<&'static str, u8>;
/// What one container was given, by source and key.
pub type Values = BTreeMap<(SourceName, &'static str), u8>;

#[derive(Clone)]
pub struct Source {
    pub data: Data,
    pub version: u64,
    /// As `managedFields` would have it: removing a key does not move it.
    pub written: i64,
}

/// One change of one key. With no value, it removed the key.
pub struct Write {
    pub at: i64,
    pub place: Place,
    pub value: Option<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    /// Which program it runs, and which release of it.
    pub image: (bool, usize),
    pub image_crashes: bool,
    pub reads: Vec<Read>,
}

impl Template {
    pub fn reads_from(&self, source: SourceName) -> bool {
        self.reads.iter().any(|read| read.source == source)
    }
}

/// A pod template with its stamp and pins, as a ReplicaSet or a ControllerRevision has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub template: Template,
    pub stamp: Option<Box<str>>,
    pub pins: Option<Box<str>>,
}

/// A workload's status.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub observed_generation: u64,
    pub total: usize,
    pub updated: usize,
    pub available: usize,
    /// Some pod is of an earlier revision.
    pub has_old: bool,
    /// When a Deployment passed its progress deadline.
    pub gave_up: Option<i64>,
}

/// What the API server stores of a workload.
#[derive(Clone)]
pub struct Manifest {
    pub number: usize,
    pub namespace: usize,
    pub strategy: Strategy,
    pub template: Template,
    pub annotations: Annotations,
    pub replicas: usize,
    pub is_held: bool,
    pub has_budget: bool,
    pub wave: i32,
    pub version: u64,
    pub generation: u64,
    pub counts: Counts,
}

impl Manifest {
    pub fn revision(&self) -> Revision {
        Revision {
            template: self.template.clone(),
            stamp: self.annotations.stamp.clone(),
            pins: self.annotations.pins.clone(),
        }
    }

    pub fn is_at(&self, revision: &Revision) -> bool {
        (&self.annotations.stamp, &self.annotations.pins, &self.template)
            == (&revision.stamp, &revision.pins, &revision.template)
    }
}

pub struct Workload {
    pub setup: Setup,
    pub stored: Manifest,
    pub pods: Vec<Pod>,
    /// What a Deployment's controller remembers.
    pub rollout: Rollout,
    /// The revision before this one, with the annotations that its ReplicaSet copied.
    pub previous: Option<(Template, Annotations)>,
    /// The pins of the revisions that Kubernetes keeps, oldest first.
    pub history: VecDeque<Option<Box<str>>>,
    /// The template before the last release.
    pub last_release: Option<Template>,
    /// The slot of the pod that is sick, while one is.
    pub sick_slot: Option<u64>,
}

impl Workload {
    /// Its pods that have been neither deleted nor evicted.
    pub fn active(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.pods.iter().filter(|pod| pod.is_active())
    }

    /// Those of them that its controller counts.
    pub fn counted(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.active().filter(|pod| pod.aside.is_none())
    }

    /// Whether it has all its pods, ready and of its present revision.
    pub fn is_rolled_out(&self) -> bool {
        self.counted().count() == self.stored.replicas
            && self.counted().all(|pod| pod.is_ready() && self.stored.is_at(&pod.revision))
    }

    /// How many of its pods serve, and will go on serving.
    pub fn healthy(&self) -> usize {
        self.active().filter(|pod| pod.is_healthy()).count()
    }

    /// Whether it is rolled out, and will stay up.
    pub fn is_healthy(&self) -> bool {
        self.stored.replicas > 0 && self.is_rolled_out() && self.healthy() == self.stored.replicas
    }
}

/// What a watch delivers.
pub enum Watched {
    Source(SourceName, Value),
    Copy(Address, Option<source::Source>),
    Namespaces(Box<Namespace>),
    Workload(Box<model::workload::Workload>),
}

#[derive(Default)]
pub struct World {
    pub now: i64,
    pub version: u64,
    pub sources: BTreeMap<(usize, SourceName), Source>,
    pub copies: BTreeMap<Address, copies::Stored>,
    pub workloads: Vec<Workload>,
    pub troubles: Vec<Ongoing>,
    /// The values that work only for a time.
    pub validity: BTreeMap<(Place, u8), Validity>,
    pub writes: Vec<Write>,
    pub incidents: Vec<Incident>,
    /// A replica of restamp answers admission reviews, and watches.
    pub is_watched: bool,
    /// How late watch events are.
    pub lag: i64,
    /// One stream for sources and one for workloads, each event with the time at which it arrives.
    pub watches: [VecDeque<(i64, Watched)>; 2],
    /// When its controllers and kubelets next have something to do.
    pub next_tick: Option<i64>,
    /// See [`crate::history::History::has_loop`].
    pub has_loop: bool,
    pub is_slow: bool,
    pub rule: Option<crate::history::Rule>,
    /// When some trouble last hid alerts, or will have.
    pub unwarned_until: i64,
    /// Every pod of a namespace has served errors at some time.
    pub have_all_erred: bool,
    pub policy: Policy,
    /// What the webhook remembers of first pods.
    pub offers: Offers,
    /// The label and settings of every namespace.
    pub namespace: Namespace,
    pub records: BTreeMap<Metadata, ConfigChange>,
    /// What happened, line by line, if anybody asked.
    pub log: Option<Vec<String>>,
}

impl World {
    pub fn note(&mut self, text: impl std::fmt::Display) {
        if let Some(log) = &mut self.log {
            log.push(format!("{:>9.3} {text}", self.now as f64 / 1000.0));
        }
    }

    pub fn note_incident(&mut self, workload: usize, cause: Cause, values: Values) {
        self.incidents.push(Incident { at: self.now, workload, cause, values });
    }

    pub fn is_pinned(&self) -> bool {
        self.policy.allow_pin != Pin::Off
    }

    pub fn is_group(&self) -> bool {
        self.policy.defaults.group.is_some()
    }

    /// Whether a write to one is a write to the other. In a group, the shared sources are replicated.
    pub fn is_same_key(&self, one: Place, other: Place) -> bool {
        let is_replicated = self.is_group() && !matches!(one.1, SourceName::Own(_));
        (one.1, one.2) == (other.1, other.2) && (one.0 == other.0 || is_replicated)
    }

    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn value(&self, (namespace, source, key): Place) -> Option<u8> {
        self.sources[&(namespace, source)].data.get(key).copied()
    }

    /// When a key got its present value.
    pub fn written(&self, place: Place) -> i64 {
        self.writes.iter().rfind(|write| write.place == place).map_or(0, |write| write.at)
    }

    /// What the sources have for a workload's template. `None` if a key that it needs is absent.
    pub fn present(&self, number: usize) -> Option<Values> {
        let Manifest { namespace, template, .. } = &self.workloads[number].stored;
        read(&template.reads, |source| Some(&self.sources[&(*namespace, source)].data))
    }

    /// What a container of this pod, which may be pinned, would be given if it started now.
    pub fn values_for(&self, namespace: usize, pod: &Pod) -> Option<Values> {
        read(&pod.revision.template.reads, |source| {
            self.copy_for(namespace, pod, source)
                .unwrap_or(Some(&self.sources[&(namespace, source)].data))
        })
    }

    /// The keys of which a pod that has started holds something else than the sources have.
    pub fn stale_keys(&self, namespace: usize, pod: &Pod) -> impl Iterator<Item = Place> {
        let held = pod.holds.keys().copied();
        let whole = pod.revision.template.reads.iter().filter(|read| read.key.is_none());
        let offered = whole.flat_map(move |Read { source, .. }| {
            self.sources[&(namespace, *source)].data.keys().map(|key| (*source, *key))
        });
        held.chain(offered)
            .map(move |(source, key)| (namespace, source, key))
            .filter(|place| self.value(*place) != pod.holds.get(&(place.1, place.2)).copied())
    }

    /// Sets a key wherever it is replicated. With `None`, removes it.
    pub fn set(&mut self, place: Place, value: Option<u8>) {
        for place in self.replicas_of(place) {
            if self.value(place) != value {
                self.write(place, value);
            }
        }
    }

    fn replicas_of(&self, place: Place) -> Vec<Place> {
        let all = self.sources.keys().map(|(namespace, source)| (*namespace, *source, place.2));
        all.filter(|other| self.is_same_key(place, *other)).collect()
    }

    fn write(&mut self, place @ (namespace, name, key): Place, value: Option<u8>) {
        let version = self.next_version();
        let source = self.sources.get_mut(&(namespace, name)).unwrap();
        source.version = version;
        if let Some(value) = value {
            source.data.insert(key, value);
            source.written = self.now;
        } else {
            source.data.remove(key);
        }
        self.writes.push(Write { at: self.now, place, value });
        self.start_clock_of(place);
        self.announce(0, self.lag, |world| {
            Watched::Source(name, world.sources[&(namespace, name)].object(namespace, name))
        });
        self.wake_controllers();
    }

    /// Stores a write that has passed admission.
    pub fn store(&mut self, mut new: Manifest) {
        new.version = self.next_version();
        let (number, workload) = (new.number, &mut self.workloads[new.number]);
        let old = &workload.stored;
        let is_revised = !new.is_at(&old.revision());
        if is_revised {
            workload.previous = Some((old.template.clone(), old.annotations.clone()));
            workload.history.push_back(old.annotations.pins.clone());
            if workload.history.len() > REVISION_HISTORY {
                workload.history.pop_front();
            }
        }
        // A Deployment's generation moves with its annotations too.
        let is_annotated = (&new.annotations, new.is_held) != (&old.annotations, old.is_held);
        if is_revised
            || new.replicas != old.replicas
            || (is_annotated && new.strategy.is_deployment())
        {
            new.generation += 1;
            self.wake_controllers();
        }
        self.workloads[number].stored = new;
        self.announce(1, self.lag / 2, |world| {
            Watched::Workload(Box::new(world.workloads[number].stored.reduce()))
        });
    }

    pub fn wake_controllers(&mut self) {
        self.next_tick = Some(self.next_tick.unwrap_or(i64::MAX).min(self.now + 30));
    }

    fn announce(&mut self, stream: usize, lag: i64, event: impl FnOnce(&Self) -> Watched) {
        if self.is_watched {
            let behind = self.watches[stream].back().map_or(0, |(at, _)| *at);
            let event = event(self);
            self.watches[stream].push_back((behind.max(self.now + 2 + lag), event));
        }
    }

    /// Does all that is due, but for restamp's part.
    pub fn tick(&mut self) {
        self.next_tick = None;
        self.run_troubles();
        for number in 0..self.workloads.len() {
            self.run_kubelets(number);
            while self.run_controller(number) {
                self.run_kubelets(number);
            }
            self.count(number);
        }
        let pods = self.workloads.iter().flat_map(|workload| &workload.pods);
        let of_pods = pods.filter(|pod| !pod.is_frozen).filter_map(|pod| pod.due);
        let deadlines = self.workloads.iter().filter_map(|workload| workload.rollout.deadline);
        let of_troubles = self.troubles.iter().map(Ongoing::due);
        let all = of_pods.chain(deadlines).chain(of_troubles).chain(self.next_tick);
        self.next_tick = all.filter(|at| *at > self.now).min();
    }
}

fn read<'a>(reads: &[Read], data_of: impl Fn(SourceName) -> Option<&'a Data>) -> Option<Values> {
    let mut values = Values::new();
    for Read { source, key } in reads {
        let data = data_of(*source)?;
        match key {
            Some(key) => _ = values.insert((*source, key), *data.get(key)?),
            None => values.extend(data.iter().map(|(key, value)| ((*source, *key), *value))),
        }
    }
    Some(values)
}
