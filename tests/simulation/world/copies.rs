//! The copies of a pinned world: how they are made, given to pods, and swept.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::json;

use super::{
    Data, Template, Values, Watched, World,
    kubelet::Pod,
    objects::{namespace_name, time},
    truth::Cause,
};
use crate::{
    cluster::index::Index,
    history::{Place, Read, SourceName, Trouble},
    model::{
        self, Name,
        change::config::Pinning,
        fixtures::key,
        json::Lenient,
        names::ENABLED,
        source::{Source, copy::Copy},
        source_id::SourceId,
        workload::{Annotations, namespace::Namespace, pins::Pins, tracking::Tracking},
    },
    rules::{
        rename::{Owner, pins_for, renames},
        sweep::{Spare, Sweep, interval},
    },
};

/// Short, so that the sweep meets rollouts, undos and restarts.
const RETENTION: SignedDuration = SignedDuration::from_secs(20);

/// A copy, by its namespace and id.
pub type Address = (Name, SourceId);

/// A copy that exists.
pub struct Stored {
    pub data: Data,
    pub decoded: Source,
}

fn address(namespace: usize, source: SourceName, copy: &str) -> Address {
    (namespace_name(namespace).into(), SourceId::new(source.kind(), copy))
}

impl World {
    /// Makes the copies that `pins` names, and takes out those that are refused. False if a source
    /// has changed since it was read.
    pub fn provide(
        &mut self,
        namespace: usize,
        pinning: &Pinning,
        pins: &mut Option<Box<str>>,
    ) -> bool {
        let mut named = Pins::parse(pins.as_deref());
        for copy in &pinning.next {
            if named.0.get(&copy.source) != Some(&copy.name) {
                continue;
            } else if self.refuses(namespace, copy) {
                named.0.remove(&copy.source);
                *pins = named.encode();
            } else if !self.ensure(namespace, copy) {
                return false;
            }
        }
        true
    }

    /// What this copy of a key's source holds for it, if the copy exists.
    pub fn value_in_copy(&self, (namespace, source, key): Place, copy: &str) -> Option<u8> {
        self.copies.get(&address(namespace, source, copy))?.data.get(key).copied()
    }

    pub fn refuses(&self, namespace: usize, copy: &Copy) -> bool {
        self.has(Trouble::Quota(namespace))
            && !self.copies.contains_key(&(namespace_name(namespace).into(), copy.id()))
    }

    /// It befalls every workload of a namespace, or with `None` of all.
    pub fn note_pin_trouble(&mut self, namespace: Option<usize>) {
        for number in 0..self.workloads.len() {
            if namespace.is_none_or(|only| only == self.workloads[number].stored.namespace) {
                self.note_incident(number, Cause::PinTrouble, Values::new());
            }
        }
    }

    pub fn clean(&mut self, namespace: usize) {
        self.note_pin_trouble(Some(namespace));
        let name = namespace_name(namespace);
        let doomed: Vec<_> = self.copies.extract_if(.., |(within, _), _| *within == name).collect();
        for (copy, _) in doomed {
            self.announce(0, self.lag, |_| Watched::Copy(copy, None));
        }
    }

    /// Sets `restamp.dev/pin` on every namespace.
    pub fn turn_pins(&mut self, is_on: bool) {
        let pin = if is_on { "all" } else { "off" };
        let (labels, annotations) = (json!({ENABLED: "true"}), json!({"restamp.dev/pin": pin}));
        self.namespace =
            Namespace::reduce(&json!({"metadata": {"labels": labels, "annotations": annotations}}));
        self.note_pin_trouble(None);
        self.announce(1, self.lag / 2, |world| Watched::Namespaces(world.namespace.clone().into()));
    }

    pub fn ensure(&mut self, namespace: usize, copy: &Copy) -> bool {
        let mut sources = self.sources.iter();
        let ((_, name), source) = sources
            .find(|((within, name), _)| *within == namespace && name.id() == copy.source)
            .unwrap();
        let address = address(namespace, *name, &copy.name);
        if self.copies.contains_key(&address) {
            return true;
        }
        let read = source.object(namespace, *name).to_string();
        let Ok(mut manifest) = copy.manifest(&key(), &address.0, Some(read.as_bytes()), &[]) else {
            return false;
        };
        let mut data = source.data.clone();
        data.retain(|key, _| !manifest["data"][*key].text().is_empty());
        manifest["metadata"]["namespace"] = address.0.as_str().into();
        manifest["metadata"]["resourceVersion"] = self.next_version().to_string().into();
        let (.., decoded) =
            Source::decode(copy.source.kind, manifest.to_string().as_bytes(), &key()).unwrap();
        self.note(format_args!("copy {} is made", copy.name));
        self.announce(0, self.lag, |_| Watched::Copy(address.clone(), Some(decoded.clone())));
        self.copies.insert(address, Stored { data, decoded });
        self.wake_controllers();
        true
    }

    /// What the webhook does to a new pod, if a replica answers.
    pub fn admit_pod(&mut self, number: usize, pod: &mut Pod) {
        let (stored, mut offers) =
            (&self.workloads[number].stored, std::mem::take(&mut self.offers));
        if self.is_watched && self.is_pinned() {
            let find = |id: &SourceId| {
                let address = (namespace_name(stored.namespace).into(), id.clone());
                Some(&self.copies.get(&address)?.decoded)
            };
            let workload = &stored.reduce();
            let tracking = &Tracking::of(workload, &self.namespace, &self.policy);
            let mut admit = |object| {
                let sent = model::workload::pod::Pod(object);
                let owner = Owner {
                    workload,
                    tracking,
                    offer: offers.take(&sent, workload, false, |id| find(id).is_some()),
                };
                renames(&sent, pins_for(&sent, Some(owner), find), find)
            };
            let as_made = model::workload::pod::Pod(pod.object(stored, self.now));
            let renamed = admit(as_made.0.clone());
            (pod.renames, pod.pins) = (renamed.names, renamed.pins);
            if self.has(Trouble::Injector(number)) {
                let reads = pod.revision.template.reads.iter().map(|it| Read { key: None, ..*it });
                let sidecar = Template { reads: reads.collect(), ..pod.revision.template.clone() };
                let mut object = pod.object(stored, self.now);
                let containers = object["spec"]["containers"].as_array_mut().unwrap();
                containers.push(sidecar.spec()["containers"][0].take());
                // The API server calls the webhook again. The sidecar itself is left out of the story.
                pod.pins = admit(object).pins;
                pod.renames = renames(&as_made, pod.pins.clone(), find).names;
            }
        }
        self.offers = offers;
    }

    /// What a pod reads in place of a source, if its reference was renamed. `Some(None)` if that is gone.
    pub fn copy_for(
        &self,
        namespace: usize,
        pod: &Pod,
        source: SourceName,
    ) -> Option<Option<&Data>> {
        let name = pod.pins.0.get(&source.id())?;
        Some(self.copies.get(&address(namespace, source, name)).map(|copy| &copy.data))
    }

    /// Whether a template, an earlier revision or a pod names this copy.
    fn names(&self, (namespace, copy): &Address) -> bool {
        let mut within = self
            .workloads
            .iter()
            .filter(|workload| namespace_name(workload.stored.namespace) == *namespace);
        within.any(|workload| {
            let Annotations { pins, ledger, status, .. } = &workload.stored.annotations;
            let offered =
                status.as_ref().and(workload.stored.annotations.first_pod()).and_then(|it| it.pins);
            let mut texts = [pins, ledger, &offered].into_iter().chain(&workload.history).flatten();
            texts.any(|text| text.contains(copy.name.as_str()))
                || workload.pods.iter().any(|pod| pod.pins.0.values().any(|it| *it == copy.name))
        })
    }

    pub fn unnamed_copy(&self) -> Option<&SourceId> {
        self.copies.keys().find(|copy| !self.names(copy)).map(|(_, copy)| copy)
    }
}

/// The leader's sweep, whose deletions follow its lists after a while.
pub struct Sweeper {
    sweeps: BTreeMap<Name, Sweep>,
    pub due: i64,
    doomed: Vec<(Name, Spare)>,
}

impl Sweeper {
    pub fn new(now: i64) -> Self {
        Self { sweeps: BTreeMap::new(), due: now, doomed: Vec::new() }
    }

    /// It fails, and deletes nothing more, where the sweep would take a copy that a pod reads.
    pub fn run(&mut self, world: &mut World, index: &Index) -> Result<(), String> {
        let (state, now) = (index.lock(), time(world.now));
        self.due = world.now + interval(RETENTION).as_millis() as i64;
        if self.doomed.is_empty() {
            for (name, space) in state.spaces(None) {
                let mut unnamed = space.spare_copies(name, &world.policy);
                unnamed.retain(|one| !world.names(&(name.clone(), one.copy.clone())));
                let sweep =
                    self.sweeps.entry(name.clone()).or_insert_with(|| Sweep::new(RETENTION, now));
                self.doomed
                    .extend(sweep.round(&unnamed, 0, now).into_iter().map(|it| (name.clone(), it)));
            }
            self.doomed.sort_by_key(|(name, one)| (name.clone(), one.version));
            if !self.doomed.is_empty() {
                self.due = world.now + 50;
            }
            return Ok(());
        }
        for (name, spare) in std::mem::take(&mut self.doomed) {
            let space = state.space(&name);
            if !space.is_some_and(|it| it.spare_copies(&name, &world.policy).contains(&spare)) {
                continue;
            }
            let copy = (name, spare.copy);
            let mut pods = world.workloads.iter().flat_map(|workload| &workload.pods);
            if let Some(pod) =
                pods.find(|pod| pod.renames.iter().any(|(_, name)| *name == copy.1.name))
            {
                return Err(format!("pod {} reads {}", pod.id, copy.1));
            }
            world.note(format_args!("copy {} is swept", copy.1.name));
            world.copies.remove(&copy);
            world.announce(0, world.lag, |_| Watched::Copy(copy, None));
        }
        Ok(())
    }
}
