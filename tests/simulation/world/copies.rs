//! The copies of a pinned world: how they are made, given to pods, and swept.

use jiff::SignedDuration;

use super::{
    Data, Watched, World,
    kubelet::Pod,
    objects::{namespace_name, time},
};
use crate::{
    cluster::index::Index,
    history::SourceName,
    model::{
        self, Name,
        change::config::Pinning,
        fixtures::key,
        json::Lenient,
        source::{Source, copy::Copy},
        source_id::SourceId,
        workload::pins::Pins,
    },
    rules::{
        rename::renames,
        sweep::{Address, Sweep},
    },
};

/// Short, so that the sweep meets rollouts, undos and restarts.
const RETENTION: SignedDuration = SignedDuration::from_secs(20);

/// A copy that exists.
pub struct Stored {
    pub data: Data,
    pub decoded: Source,
}

fn address(namespace: usize, source: SourceName, copy: &str) -> Address {
    (namespace_name(namespace).into(), SourceId::new(source.kind(), copy))
}

impl World {
    /// Makes the copies that `pins` names. False if a source has changed since it was read.
    pub fn provide(&mut self, namespace: usize, pinning: &Pinning, pins: Option<&str>) -> bool {
        let Pins(pins) = Pins::parse(pins);
        pinning
            .next
            .iter()
            .filter(|copy| pins.get(&copy.source) == Some(&copy.name))
            .all(|copy| self.ensure(namespace, copy))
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
        let Ok(mut manifest) = copy.manifest(&key(), &address.0, Some(read.as_bytes())) else {
            return false;
        };
        let mut data = source.data.clone();
        data.retain(|key, _| !manifest["data"][*key].text().is_empty());
        manifest["metadata"]["namespace"] = address.0.as_str().into();
        let (.., decoded) =
            Source::decode(copy.source.kind, manifest.to_string().as_bytes(), &key()).unwrap();
        self.note(format_args!("copy {} is made", copy.name));
        self.announce(0, self.lag, |_| Watched::Copy(address.clone(), Some(decoded.clone())));
        self.copies.insert(address, Stored { data, decoded });
        true
    }

    /// What the webhook does to a new pod, if a replica answers.
    pub fn admit_pod(&self, number: usize, pod: &mut Pod) {
        let stored = &self.workloads[number].stored;
        if self.is_watched && pod.revision.pins.is_some() {
            let find = |id: &SourceId| {
                Some(
                    &self
                        .copies
                        .get(&(namespace_name(stored.namespace).into(), id.clone()))?
                        .decoded,
                )
            };
            pod.renames = renames(&model::workload::pod::Pod(pod.object(stored, self.now)), find);
        }
    }

    /// What a pod reads in place of a source, if its reference was renamed.
    pub fn copy_for(&self, namespace: usize, pod: &Pod, source: SourceName) -> Option<&Data> {
        let Pins(pins) = Pins::parse(Some(pod.revision.pins.as_deref()?));
        let name = pins
            .get(&source.id())
            .filter(|copy| pod.renames.iter().any(|(_, name)| name == *copy))?;
        Some(&self.copies[&address(namespace, source, name)].data)
    }

    /// Whether a template, an earlier revision or a pod names this copy.
    fn names(&self, (namespace, copy): &Address) -> bool {
        let mut within = self
            .workloads
            .iter()
            .filter(|workload| namespace_name(workload.stored.namespace) == *namespace);
        within.any(|workload| {
            let pins = [&workload.stored.annotations.pins]
                .into_iter()
                .chain(&workload.history)
                .chain(workload.pods.iter().map(|pod| &pod.revision.pins));
            pins.flatten().any(|pins| pins.contains(copy.name.as_str()))
        })
    }

    pub fn unnamed_copy(&self) -> Option<&SourceId> {
        self.copies.keys().find(|copy| !self.names(copy)).map(|(_, copy)| copy)
    }
}

/// The leader's sweep, whose deletions follow its lists after a while.
pub struct Sweeper {
    sweep: Sweep,
    pub due: i64,
    doomed: Vec<Address>,
}

impl Sweeper {
    pub fn new(now: i64) -> Self {
        Self { sweep: Sweep::new(RETENTION), due: now, doomed: Vec::new() }
    }

    /// It fails, and deletes nothing more, where the sweep would take a copy that a pod reads.
    pub fn run(&mut self, world: &mut World, index: &Index) -> Result<(), String> {
        let state = index.lock();
        if self.doomed.is_empty() {
            let spare = state.spaces(None).flat_map(|(name, space)| {
                space.spare_copies().map(|copy| (Name::clone(name), copy.clone()))
            });
            let mut unnamed: Vec<Address> = spare.filter(|copy| !world.names(copy)).collect();
            unnamed.sort();
            self.doomed = self.sweep.round(unnamed, time(world.now));
            self.due = world.now
                + if self.doomed.is_empty() {
                    self.sweep.interval().as_millis() as i64
                } else {
                    50
                };
            return Ok(());
        }
        for copy in std::mem::take(&mut self.doomed) {
            if state.space(&copy.0).is_some_and(|space| space.is_named(&copy.1)) {
                continue;
            }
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
        self.due = world.now + self.sweep.interval().as_millis() as i64;
        Ok(())
    }
}
