//! One restamp process: the real index, queue and admission rules, with the world for an API server.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Instant};

use serde_json::Value;
use tokio::sync::watch;

use crate::{
    cluster::index::{Index, Listed, Listing},
    controller::{
        job::{Done, Ending, Job, Task},
        queue::{Inputs, Now, Queue},
    },
    history::SourceName,
    model::{
        change::{
            brake::{Brakes, Entry},
            config::Config,
            status::Status,
        },
        fixtures::key,
        lease::{backlog::Backlog, predecessor::Predecessor},
        settings::Pin,
        source::{Source, Sources},
        source_id::{SourceId, SourceKind},
        workload::{
            Annotations,
            disruption_budget::Budget,
            pod::{Pod, PodId, Removal},
            tracking::{Policy, Selection, Tracking},
        },
    },
    oracle::{Check, Oracle},
    rules::{
        admission::{self, Present, Request, Row},
        pods::Report,
        quiet::Timer,
        reconcile::{PodTask, Purpose, Write},
    },
    world::{
        Manifest, Values, Watched, World,
        copies::Sweeper,
        objects::{budget, namespace_name, time},
    },
};

/// Of one request, in milliseconds.
const LATENCY: Range<i64> = 2..60;
/// Of one that is slow, and yet answered before its timeout.
const SLOW_LATENCY: Range<i64> = 1_000..14_000;

/// A write, with the sources and the values that the read before it found.
type Decided = (Option<Timer>, Write, Option<Sources>, Option<Values>);

/// How far a job has come.
enum Stage {
    Reading,
    Writing(Box<Decided>),
}

pub struct Process {
    index: Arc<Index>,
    queue: Queue,
    policy: Policy,
    sweeper: Option<Sweeper>,
    /// Each with the time at which its request is answered.
    jobs: Vec<(i64, Job, Stage)>,
    random: fastrand::Rng,
    /// The workloads that somebody else is about to write.
    pub conflicts: BTreeSet<usize>,
    /// What it would publish on its Lease.
    pub backlog: Backlog,
}

fn decode(name: SourceName, object: &Value) -> (String, SourceId, Source) {
    let (namespace, id, source) =
        Source::decode(name.kind(), object.to_string().as_bytes(), &key()).unwrap();
    (namespace.into(), id, source)
}

/// An uncached read.
fn read(world: &World, namespace: usize, selection: &Selection) -> Sources {
    let is_wanted = |name: SourceName| selection.named.contains_key(&name.id());
    let wanted =
        world.sources.iter().filter(|((within, name), _)| *within == namespace && is_wanted(*name));
    let sources = wanted.map(|((_, name), source)| {
        let (_, id, source) = decode(*name, &source.object(namespace, *name));
        (id, Arc::new(source))
    });
    let copies = selection.pins.copies().filter_map(|(_, id)| {
        let copy = world.copies.get(&(namespace_name(namespace).into(), id.clone()))?;
        Some((id, Arc::new(copy.decoded.clone())))
    });
    sources.chain(copies).collect()
}

/// The annotations that the webhook gives a user's write.
pub fn admit(
    world: &mut World,
    sent: &Manifest,
    live: Option<&Manifest>,
    field_manager: Option<&str>,
) -> Annotations {
    let (workload, live_workload) = (sent.reduce(), live.map(Manifest::reduce));
    let request = Request {
        from_own_user: false,
        field_manager,
        stamp_manager: None,
        sent: &workload,
        live: live_workload.as_ref(),
        now: time(world.now),
        is_apply: false,
        is_followed: true,
        template_changes: live.is_some_and(|live| live.template != sent.template),
    };
    let (row, tracking) =
        (Row::of(&request), Tracking::of(&workload, &world.namespace, &world.policy));
    let config = tracking.selection.map(|selection| {
        let sources = read(world, sent.namespace, &selection);
        Config::observe(&key(), &workload.id.namespace, &selection, &sources)
    });
    let present = config.as_ref().map_or_else(|why| Present::Untracked(*why), Present::Read);
    let mut annotations = admission::decide(row, &request, present).annotations;
    if let Ok(config) = config {
        assert!(world.provide(sent.namespace, &config.pinning, &mut annotations.pins));
    }
    annotations
}

fn do_to_pod(world: &mut World, oracle: &mut Oracle, number: usize, task: &PodTask) -> Ending {
    world.note(format_args!("restamp: w{number} {task:?}"));
    oracle.watch_first_pods(world);
    let id = |pod: &PodId| pod.uid.parse::<u64>().unwrap();
    let has_changed = |Removal { pod, version }: &Removal| {
        let mut pods = world.workloads[number].pods.iter();
        pods.any(|it| it.id == id(pod) && version.is_some_and(|version| version != it.version))
    };
    match task {
        PodTask::Delete(removal) | PodTask::Evict(removal) if has_changed(removal) => {}
        PodTask::Delete(Removal { pod, .. }) => {
            oracle.removal(world, number, id(pod));
            world.delete_pod(number, id(pod));
        }
        PodTask::Evict(Removal { pod, .. }) => {
            let found = world.workloads[number].active().find(|it| it.id == id(pod));
            if found.is_some_and(|pod| !world.may_evict(number, pod)) {
                oracle.refusal(number);
                return Ending::PodRefused("a budget".into(), true);
            }
            oracle.removal(world, number, id(pod));
            oracle.eviction(world, number, id(pod));
            world.delete_pod(number, id(pod));
        }
        PodTask::SetAside(pod, after) => {
            world.set_aside(number, id(pod), after.duration_since(time(0)).as_secs());
        }
        PodTask::GiveBack => world.give_back(number),
    }
    Ending::PodsChanged
}

impl Process {
    /// It lists everything, and leads at once.
    pub fn start(world: &mut World, predecessor: Option<Predecessor>, seed: u64) -> Self {
        let (index, policy) = (Arc::<Index>::default(), world.policy.clone());
        world.watches = Default::default();
        for ((namespace, name), source) in &world.sources {
            let (namespace, id, source) = decode(*name, &source.object(*namespace, *name));
            index.set_namespace(&namespace, Some(world.namespace.clone()));
            index.set_budget(&namespace, "budget", Some(Budget::reduce(&budget())));
            index.set_source(&namespace, id, Some(source));
        }
        for ((namespace, id), copy) in &world.copies {
            index.set_source(namespace, id.clone(), Some(copy.decoded.clone()));
        }
        for kind in SourceKind::STORED {
            index.set_listing(None, &Listed::Sources(kind), Listing::Complete);
            index.set_version(None, kind, world.version);
        }
        for workload in &world.workloads {
            let workload = workload.stored.reduce();
            index.set_workload(&workload.id.clone(), Some(workload));
        }
        index.set_brakes(Default::default());
        let inputs = Inputs {
            index: index.clone(),
            key: watch::channel(key()).1,
            policy: policy.clone(),
            observe: false,
            began: time(world.now),
            predecessor,
            seed,
        };
        let queue = Queue::new(inputs, world.records.values().cloned().collect());
        let random = fastrand::Rng::with_seed(seed);
        let sweeper = (policy.allow_pin != Pin::Off).then(|| Sweeper::new(world.now));
        let (jobs, conflicts, backlog) = Default::default();
        Self { index, queue, policy, sweeper, jobs, random, conflicts, backlog }
    }

    /// What its Lease would say if it were killed now.
    pub fn lease(&mut self, world: &World) -> Predecessor {
        let backlog =
            Some(self.queue.backlog(Now { time: time(world.now), instant: Instant::now() }).into());
        Predecessor { renewed: time(world.now), unsaved_since: self.queue.unsaved_since(), backlog }
    }

    /// Takes in what `restamp release` writes for these workloads.
    pub fn release(&self, workloads: &[&Manifest]) {
        let entry = |stored: &&Manifest| {
            let waiting = Status::parse(stored.annotations.status.as_deref()).waiting?;
            Some((Entry::ReleaseWorkload(&stored.reduce().id).key(), waiting.since.to_string()))
        };
        let entries: Vec<_> = workloads.iter().filter_map(entry).collect();
        let data = entries.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        self.index.set_brakes(Brakes::parse(data));
    }

    /// When it next has something to do.
    pub fn due(&self, world: &World) -> Option<i64> {
        let watches = world.watches.iter().filter_map(|stream| Some(stream.front()?.0));
        let wake = self.queue.next_wake().into_iter().chain(self.queue.next_schedule()).min().map(
            |wake| {
                let wake = wake.max(time(0));
                (wake.duration_since(time(0)).as_nanos() as u128).div_ceil(1_000_000) as i64
            },
        );
        self.jobs
            .iter()
            .map(|(at, ..)| *at)
            .chain(watches)
            .chain(wake)
            .chain(self.sweeper.as_ref().map(|sweeper| sweeper.due))
            .min()
    }

    pub fn run(&mut self, world: &mut World, oracle: &mut Oracle) {
        let now = Now { time: time(world.now), instant: Instant::now() };
        for stream in &mut world.watches {
            while let Some((_, event)) = stream.pop_front_if(|(at, _)| *at <= world.now) {
                self.deliver(event);
            }
        }
        if let Some(sweeper) = self.sweeper.as_mut().filter(|sweeper| sweeper.due <= world.now)
            && let Err(detail) = sweeper.run(world, &self.index)
        {
            oracle.report(world, Check::CopyGone, [], detail);
        }
        self.queue.advance(now);
        while let Some(at) = self.jobs.iter().position(|(at, ..)| *at <= world.now) {
            let (_, job, stage) = self.jobs.remove(at);
            match self.perform(&job, stage, world, oracle) {
                Ok(done) => self.queue.finish(&job, Ok(done), now),
                Err(stage) => self.send(world, job, stage),
            }
        }
        self.backlog = self.queue.backlog(now);
        if self.queue.next_schedule().is_some_and(|due| due <= now.time) {
            self.queue.schedule(now);
        }
        while let Some(mut job) = self.queue.next_job(now) {
            let unread = job.unread.take().filter(|_| job.task == Task::Confirm);
            let stage = unread.map_or(Stage::Reading, |write| {
                Stage::Writing(Box::new((job.notes.timer, *write, None, None)))
            });
            self.send(world, job, stage);
        }
        while let Some(write) = self.queue.next_record(now) {
            match &write.object {
                Some(object) => {
                    oracle.record(world, object);
                    world.note(format_args!(
                        "record {:?} {:?}: {}",
                        object.spec.keys, object.status.phase, object.status.message
                    ));
                    world.records.insert(write.metadata.clone(), object.clone());
                }
                None => _ = world.records.remove(&write.metadata),
            }
            self.queue.finish_record(write, true, now);
        }
        // As the controller does, for a pod that no status accounts for.
        for number in 0..world.workloads.len() {
            let workload = &world.workloads[number];
            let Some(pod) = workload.pods.iter().find(|pod| pod.aside.is_some()) else { continue };
            let displaced =
                workload.stored.annotations.first_pod().and_then(|first| first.displaced);
            if displaced.is_none_or(|it| it.uid != pod.id.to_string()) {
                world.give_back(number);
            }
        }
        self.queue.take_announcements();
        self.queue.take_notices();
    }

    fn send(&mut self, world: &World, job: Job, stage: Stage) {
        let is_slow = world.is_slow && self.random.u8(..3) == 0;
        let latency = if is_slow { SLOW_LATENCY } else { LATENCY };
        self.jobs.push((world.now + self.random.i64(latency), job, stage));
    }

    fn deliver(&self, event: Watched) {
        match event {
            Watched::Source(name, object) => {
                let (namespace, id, source) = decode(name, &object);
                let version = source.written.as_ref().unwrap().version;
                self.index.set_source(&namespace, id, Some(source));
                self.index.set_version(None, name.kind(), version);
            }
            Watched::Copy((namespace, id), copy) => self.index.set_source(&namespace, id, copy),
            Watched::Namespaces(namespace) => {
                let names =
                    Vec::from_iter(self.index.lock().spaces(None).map(|(name, _)| name.clone()));
                names
                    .iter()
                    .for_each(|name| self.index.set_namespace(name, Some(*namespace.clone())));
            }
            Watched::Workload(workload) => {
                self.index.set_workload(&workload.id.clone(), Some(*workload));
            }
        }
    }

    /// Answers a job's request. It is then done, or at its next stage.
    fn perform(
        &mut self,
        job: &Job,
        stage: Stage,
        world: &mut World,
        oracle: &mut Oracle,
    ) -> Result<Done, Stage> {
        let number: usize = job.workload.id.name[1..].parse().unwrap();
        let (now, stored) = (time(world.now), world.workloads[number].stored.clone());
        let done = |ending, read| Ok(Done { ending, poll_in: None, read });
        if job.task == Task::CheckPods {
            let mut report = Report::new(&job.pod_check, now);
            let signal = world.signal().filter(|_| job.pod_check.wants_signal);
            report.signal = signal.map(|signal| signal.of(&job.workload.id).into());
            for pod in &world.workloads[number].pods {
                report.add(
                    &job.workload,
                    &job.pod_check,
                    &Pod(pod.object(&stored, world.now)),
                    now,
                );
            }
            return Ok(job.checked(report, now));
        }
        if let Task::Pod(task) = &job.task {
            return done(do_to_pod(world, oracle, number, task), None);
        }
        if let Task::Recopy(copies) = &job.task {
            if copies.iter().any(|copy| world.refuses(stored.namespace, copy)) {
                return done(Ending::Uncopied("a quota".into()), None);
            }
            copies.iter().for_each(|copy| _ = world.ensure(stored.namespace, copy));
            return done(Ending::Unwritten { timer: job.notes.timer }, None);
        }
        let Stage::Writing(decided) = stage else {
            let selection = job.tracking.selection.as_ref().ok();
            let sources = selection.map(|selection| read(world, stored.namespace, selection));
            let config = job.config(&key(), sources.as_ref().unwrap_or(&Sources::new()));
            let mut decision =
                job.decide(config.as_ref().map_err(|why| *why), &self.policy, None, now);
            let Some(write) = decision.write.take() else {
                return done(Ending::Unwritten { timer: decision.timer }, sources);
            };
            let values = world.present(number);
            return Err(Stage::Writing(Box::new((decision.timer, write, sources, values))));
        };
        let (timer, mut write, sources, values) = *decided;
        let mut offered = write.annotations.first_pod().and_then(|first| first.pins);
        let pins = if write.purpose == Purpose::FirstPod {
            &mut offered
        } else {
            &mut write.annotations.pins
        };
        if let (Purpose::Act(..) | Purpose::FirstPod, Some(sources)) = (write.purpose, &sources)
            && let Ok(config) = job.config(&key(), sources)
            && !world.provide(stored.namespace, &config.pinning, pins)
        {
            return done(Ending::Unwritten { timer }, None);
        }
        if self.conflicts.remove(&number) {
            world.store(stored.clone());
        }
        let is_conflict =
            world.workloads[number].stored.version.to_string() != job.workload.resource_version;
        if !is_conflict {
            let status = write.annotations.status.as_deref().unwrap_or_default();
            world.note(format_args!("restamp writes w{number}: {:?} {status}", write.purpose));
            if write.annotations.ledger != stored.annotations.ledger {
                let ledger = write.annotations.ledger.as_deref().unwrap_or_default();
                world.note(format_args!("ledger of w{number}: {ledger}"));
            }
            let new = Manifest { annotations: write.annotations.clone(), ..stored.clone() };
            if write.purpose == Purpose::RollBack {
                oracle.rollback(world, number);
            } else if write.purpose == Purpose::FirstPod {
                oracle.first_pod(world, &new, values);
            } else if !new.is_at(&stored.revision()) {
                oracle.rollout(world, &new, values);
            }
            world.store(new);
        }
        self.index.advance_workload(&job.workload, Some(world.workloads[number].stored.reduce()));
        done(
            if is_conflict { Ending::Overtaken } else { Ending::written(&write, timer, None, now) },
            sources,
        )
    }
}
