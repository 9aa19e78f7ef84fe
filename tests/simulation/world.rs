//! The simulated cluster: its clock, sources and workloads, and what its watches will say.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::Value;

use super::{
    copies,
    history::{Read, SourceName},
    pods::Pod,
};
use crate::model::{
    config_change::{ConfigChange, Metadata},
    digest::Tag,
    source,
    tracking::Policy,
    workload::Records,
};
use crate::rules::sweep::Address;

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

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub image: u32,
    pub image_crashes: bool,
    pub reads: Vec<Read>,
}

/// A pod template with its stamp and pins, as a ReplicaSet has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub template: Template,
    pub stamp: Option<Box<str>>,
    pub pins: Option<Box<str>>,
}

/// A Deployment's counts of pods.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub observed_generation: u64,
    pub total: usize,
    pub updated: usize,
    pub available: usize,
}

/// What is stored of a Deployment.
#[derive(Clone)]
pub struct Deployment {
    pub number: usize,
    pub namespace: usize,
    pub template: Template,
    pub records: Records,
    pub replicas: usize,
    pub is_held: bool,
    pub wave: i32,
    pub version: u64,
    pub generation: u64,
    pub counts: Counts,
}

impl Deployment {
    pub fn revision(&self) -> Revision {
        Revision {
            template: self.template.clone(),
            stamp: self.records.stamp.clone(),
            pins: self.records.pins.clone(),
        }
    }
}

pub struct Workload {
    pub stored: Deployment,
    pub pods: Vec<Pod>,
    /// The revision before this one, with the annotations that its ReplicaSet copied.
    pub previous: Option<(Template, Records)>,
    /// The template before the last release.
    pub last_release: Option<Template>,
    /// How long its pods take to start.
    pub start_time: i64,
    /// One of its pods has crashed, could not start or would not turn ready.
    pub has_failed: bool,
    /// One of its pods has read a source live, though pinning is on.
    pub was_unpinned: bool,
    /// A user has released, rolled back or scaled it.
    pub is_disturbed: bool,
}

impl Workload {
    /// Whether it has all its pods, ready and of its present revision.
    pub fn is_rolled_out(&self) -> bool {
        let is_done = |pod: &Pod| {
            pod.is_ready()
                && pod.revision.template == self.stored.template
                && (&pod.revision.stamp, &pod.revision.pins)
                    == (&self.stored.records.stamp, &self.stored.records.pins)
        };
        self.pods.len() == self.stored.replicas && self.pods.iter().all(is_done)
    }

    /// Whether it is rolled out, and will stay up.
    pub fn is_healthy(&self) -> bool {
        self.stored.replicas > 0 && self.is_rolled_out() && !self.pods.iter().any(Pod::is_doomed)
    }
}

/// What a watch delivers.
pub enum Watched {
    Source(SourceName, Value),
    Copy(Address, Option<source::Source>),
    Workload(Value),
}

#[derive(Default)]
pub struct World {
    /// In milliseconds.
    pub now: i64,
    pub version: u64,
    pub sources: BTreeMap<(usize, SourceName), Source>,
    pub copies: BTreeMap<Address, copies::Stored>,
    pub workloads: Vec<Workload>,
    /// A replica answers admission reviews.
    pub is_admitting: bool,
    /// How late watch events are.
    pub lag: i64,
    /// One stream for sources and one for workloads, each event with the time at which it arrives.
    pub watches: [VecDeque<(i64, Watched)>; 2],
    /// When its controllers and kubelets next have something to do.
    pub next_tick: Option<i64>,
    /// Every write to a source: when, to which, and whether it removed a key.
    pub writes: Vec<(i64, usize, SourceName, bool)>,
    /// See [`super::history::History::has_loop`].
    pub has_loop: bool,
    pub is_slow: bool,
    pub policy: Policy,
    pub records: BTreeMap<Metadata, ConfigChange>,
    pub released: BTreeSet<Tag>,
    pub log: Vec<String>,
}

impl World {
    pub fn note(&mut self, text: impl std::fmt::Display) {
        self.log.push(format!("{:>9.3} {text}", self.now as f64 / 1000.0));
    }

    /// Whether every namespace has a copy of this source, and shares canaries for it.
    pub fn is_replicated(&self, source: SourceName) -> bool {
        self.policy.defaults.group.is_some() && !matches!(source, SourceName::Own(_))
    }

    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    /// What a container that started now would be given. `None` if it could not start.
    pub fn values(&self, namespace: usize, reads: &[Read]) -> Option<Values> {
        self.read(reads, |source| &self.sources[&(namespace, source)].data)
    }

    /// Like [`Self::values`], for a container of this pod, which may be pinned.
    pub fn values_for(&self, namespace: usize, pod: &Pod) -> Option<Values> {
        let data = |source| {
            self.copy_for(namespace, pod, source)
                .unwrap_or(&self.sources[&(namespace, source)].data)
        };
        self.read(&pod.revision.template.reads, data)
    }

    fn read<'a>(&self, reads: &[Read], data_of: impl Fn(SourceName) -> &'a Data) -> Option<Values> {
        let mut values = Values::new();
        for Read { source, key } in reads {
            let data = data_of(*source);
            match key {
                Some(key) => _ = values.insert((*source, key), *data.get(key)?),
                None => values.extend(data.iter().map(|(key, value)| ((*source, *key), *value))),
            }
        }
        Some(values)
    }

    /// With `None`, removes the key. Returns the value that it had.
    pub fn set(
        &mut self,
        namespace: usize,
        name: SourceName,
        key: &'static str,
        value: Option<u8>,
    ) -> Option<u8> {
        let version = self.next_version();
        let source = self.sources.get_mut(&(namespace, name)).unwrap();
        let before = match value {
            Some(value) => source.data.insert(key, value),
            None => source.data.remove(key),
        };
        if before != value {
            source.version = version;
            if value.is_some() {
                source.written = self.now;
            }
            let object = source.object(namespace, name);
            self.writes.push((self.now, namespace, name, value.is_none()));
            self.announce(0, self.lag, Watched::Source(name, object));
            self.wake_controllers();
        }
        before
    }

    /// Stores a write that has passed admission.
    pub fn store(&mut self, mut new: Deployment) {
        new.version = self.next_version();
        let workload = &mut self.workloads[new.number];
        let old = &workload.stored;
        if new.revision() != old.revision() {
            workload.previous = Some((old.template.clone(), old.records.clone()));
        }
        // A Deployment's generation moves with its annotations too.
        if (&new.template, &new.records, new.replicas, new.is_held)
            != (&old.template, &old.records, old.replicas, old.is_held)
        {
            new.generation += 1;
        }
        let object = new.object();
        workload.stored = new;
        self.announce(1, self.lag / 2, Watched::Workload(object));
        self.wake_controllers();
    }

    pub fn wake_controllers(&mut self) {
        self.next_tick = Some(self.next_tick.unwrap_or(i64::MAX).min(self.now + 30));
    }

    pub fn announce(&mut self, stream: usize, lag: i64, event: Watched) {
        let behind = self.watches[stream].back().map_or(0, |(at, _)| *at);
        self.watches[stream].push_back((behind.max(self.now + 2 + lag), event));
    }
}
