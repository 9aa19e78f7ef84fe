//! The simulated Deployment controller and kubelets.

use super::{
    history::{BAD, CRASHING, LATE_CRASH, NEVER_READY, SLOW_CRASH, SourceName},
    world::{Counts, Deployment, Revision, Values, World},
};

use crate::model::Name;

/// The default soak, in milliseconds.
pub const SOAK: i64 = 30_000;
/// How long a crashed container waits before it is started again.
const CRASH_BACKOFF: i64 = 40_000;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Starting,
    /// A key that it needs is absent.
    Blocked,
    Running,
    Crashed,
}

/// A pod with one container.
#[derive(Clone)]
pub struct Pod {
    pub id: u64,
    pub version: u64,
    pub revision: Revision,
    /// The references that the webhook renamed to copies.
    pub renames: Vec<(String, Name)>,
    pub created: i64,
    pub state: State,
    /// When its container last started.
    pub started: i64,
    /// When it next changes by itself.
    pub due: Option<i64>,
    pub restarts: u32,
    pub holds: Values,
    /// What it would have been given at its creation.
    pub created_with: Option<Values>,
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.state == State::Running && !self.has(NEVER_READY)
    }

    fn has(&self, value: u8) -> bool {
        self.holds.values().any(|held| *held == value)
    }

    pub fn has_failed(&self) -> bool {
        self.state != State::Starting && !self.is_ready()
    }

    pub fn is_doomed(&self) -> bool {
        self.revision.template.image_crashes || self.holds.values().any(|value| BAD.contains(value))
    }

    /// Starts its container, if the config that it needs is there.
    pub fn start(&mut self, values: Option<Values>, now: i64) {
        self.due = None;
        let Some(values) = values else { return self.state = State::Blocked };
        if matches!(self.state, State::Running | State::Crashed) {
            self.restarts += 1;
        }
        self.state = State::Running;
        self.started = now;
        self.holds = values;
        if self.revision.template.image_crashes
            || self.holds.values().any(|value| CRASHING.contains(value))
        {
            self.crash(now);
        } else if self.has(SLOW_CRASH) {
            self.due = Some(now + SOAK * 2 / 3);
        } else if self.has(LATE_CRASH) {
            self.due = Some(now + SOAK * 2);
        }
    }

    fn crash(&mut self, now: i64) {
        self.state = State::Crashed;
        self.due = Some(now + (CRASH_BACKOFF << self.restarts.min(3)));
    }
}

impl World {
    pub fn run_controllers(&mut self) {
        self.next_tick = None;
        for number in 0..self.workloads.len() {
            self.run_kubelet(number);
            self.roll(number);
            self.count(number);
        }
        let pods = self.workloads.iter().flat_map(|workload| &workload.pods);
        self.next_tick = pods.filter_map(|pod| pod.due).chain(self.next_tick).min();
    }

    fn run_kubelet(&mut self, number: usize) {
        let (now, namespace) = (self.now, self.workloads[number].stored.namespace);
        for mut pod in std::mem::take(&mut self.workloads[number].pods) {
            let is_due = pod.due.is_some_and(|due| due <= now);
            if is_due || pod.state == State::Blocked {
                let before = (pod.state.clone(), pod.restarts);
                if pod.state == State::Running {
                    pod.crash(now);
                } else {
                    pod.start(self.values_for(namespace, &pod), now);
                }
                if (pod.state.clone(), pod.restarts) != before {
                    pod.version = self.next_version();
                }
                if self.has_loop && number == 0 && before.0 == State::Starting {
                    self.rewrite_own_config();
                }
                if pod.state != before.0 {
                    self.note(format_args!(
                        "w{number} pod {} is {:?} with {:?}",
                        pod.id, pod.state, pod.holds
                    ));
                }
            }
            self.workloads[number].has_failed |= pod.has_failed();
            self.workloads[number].pods.push(pod);
        }
    }

    pub fn rewrite_own_config(&mut self) {
        let (namespace, source) = (self.workloads[0].stored.namespace, SourceName::Own(0));
        let count = self.sources[&(namespace, source)].data.get("starts").copied();
        let next = count.and_then(|count| count.checked_add(1)).unwrap_or(BAD.end);
        self.set(namespace, source, "starts", Some(next));
    }

    /// A rolling update with one pod of surge and none unavailable.
    fn roll(&mut self, number: usize) {
        let stored = &self.workloads[number].stored;
        let (revision, replicas) = (stored.revision(), stored.replicas);
        let namespace = stored.namespace;
        let pods = std::mem::take(&mut self.workloads[number].pods);
        let (mut new, mut old): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| pod.revision == revision);
        new.sort_by_key(|pod| !pod.is_ready());
        new.truncate(replicas);
        old.sort_by_key(|pod| !pod.is_ready());
        old.truncate(replicas - new.iter().filter(|pod| pod.is_ready()).count());
        while new.len() < replicas && new.len() + old.len() <= replicas {
            let id = self.next_version();
            let mut pod = Pod {
                renames: Vec::new(),
                id,
                version: id,
                revision: revision.clone(),
                created: self.now,
                state: State::Starting,
                started: 0,
                due: Some(self.now + self.workloads[number].start_time),
                restarts: 0,
                holds: Values::new(),
                created_with: None,
            };
            self.admit_pod(number, &mut pod);
            pod.created_with = self.values_for(namespace, &pod);
            self.workloads[number].was_unpinned |=
                pod.renames.len() < revision.template.reads.len();
            new.push(pod);
        }
        new.append(&mut old);
        self.workloads[number].pods = new;
    }

    fn count(&mut self, number: usize) {
        let workload = &self.workloads[number];
        let revision = workload.stored.revision();
        let counts = Counts {
            observed_generation: workload.stored.generation,
            total: workload.pods.len(),
            updated: workload.pods.iter().filter(|pod| pod.revision == revision).count(),
            available: workload.pods.iter().filter(|pod| pod.is_ready()).count(),
        };
        if counts != workload.stored.counts {
            self.store(Deployment { counts, ..workload.stored.clone() });
        }
    }
}
