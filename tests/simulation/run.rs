//! Plays one history, lets things go quiet, clears every obstacle, and lets them go quiet again.

use jiff::SignedDuration;

use super::{
    history::{BAD, Event, History, KEYS, LATE_CRASH, Release, SourceName},
    objects::time,
    oracle::{Oracle, Rule, Violation, waits_for},
    process::{Process, admit},
    spread::key_of,
    world::{Data, Deployment, Source, Template, Workload, World},
};
use crate::model::{
    config_change::{Phase, ReaderOutcome},
    predecessor::Predecessor,
    settings::Pin,
    status::WaitReason,
    workload::Records,
};

/// Longer than every timeout together, in milliseconds.
const QUIET: i64 = 1_500_000;
/// A loop is watched for this long, and may cost this many rollouts in the second half.
const LOOP: (i64, usize) = (7_200_000, 2);
/// More turns of the loop than any history needs.
const MAX_TURNS: usize = 15_000;

struct Run {
    seed: u64,
    world: World,
    oracle: Oracle,
    /// `Err` holds the time at which restamp is back.
    process: Result<Process, i64>,
    /// What a `Revert` would set.
    undo: Vec<(usize, SourceName, &'static str, Option<u8>)>,
    turns: usize,
    lease: Option<Predecessor>,
}

/// Returns what happened, line by line. With `is_traced`, a violation tells that too.
pub fn run(history: &History, is_traced: bool) -> Result<Vec<String>, Violation> {
    let (world, oracle) = Default::default();
    let mut run = Run {
        seed: history.seed,
        world,
        oracle,
        process: Err(5_000),
        undo: Vec::new(),
        turns: 0,
        lease: None,
    };
    match run.play(history) {
        Ok(()) => Ok(run.world.log),
        Err(Violation { rule, detail }) if is_traced => {
            let log = &run.world.log[..run.world.log.len().min(300)];
            Err(Violation { rule, detail: format!("{detail}\n{}", log.join("\n")) })
        }
        Err(violation) => Err(violation),
    }
}

impl Run {
    fn play(&mut self, history: &History) -> Result<(), Violation> {
        self.populate(history);
        self.pass(150_000)?;
        self.world.has_loop = history.has_loop;
        for (pause, event) in &history.events {
            self.pass(*pause)?;
            self.world.note(format_args!("--- {event:?}"));
            self.apply(*event);
        }
        if history.has_loop {
            self.watch_loop()?;
        }
        // In steps, so that waits are checked while rollouts are stalled and have not timed out.
        for _ in 0..10 {
            self.pass(QUIET / 10)?;
            let running_since = self.oracle.downtime.last().map_or(0, |down| down.end);
            self.oracle.pace.check_waits(&self.world, running_since)?;
        }
        self.oracle.quiet(&self.world, false)?;
        // A value that crashes after the soak can pass for good, and so become what a later rollout goes back to.
        let has_late_crash = history
            .events
            .iter()
            .any(|(_, event)| matches!(event, Event::Set { value: LATE_CRASH, .. }));
        if history.is_pinned && !has_late_crash {
            self.oracle.unbroken(&self.world)?;
        }
        self.world.note("--- every obstacle is cleared");
        self.heal();
        self.pass(QUIET)?;
        // A missing source can hide that somebody's undo sticks.
        let is_undone = |workload: &Workload| {
            workload.is_disturbed && waits_for(&workload.stored) == Some(WaitReason::RolledBack)
        };
        if self.world.workloads.iter().any(is_undone) {
            self.heal();
            self.pass(QUIET)?;
        }
        self.release_abandoned_halts()?;
        self.world.check_leaks()?;
        self.oracle.quiet(&self.world, true)
    }

    /// Lets the program go on rewriting its config, then stops it and waits out the longest delay.
    fn watch_loop(&mut self) -> Result<(), Violation> {
        let (duration, most) = LOOP;
        self.apply(Event::Hold(0, false));
        self.world.rewrite_own_config();
        self.pass(duration / 2)?;
        let before = self.oracle.rollouts;
        self.pass(duration / 2)?;
        let count = self.oracle.rollouts - before;
        if count > most {
            return Rule::Loop.broken(format!("{count} rollouts in the second hour"));
        }
        self.world.has_loop = false;
        self.pass(4 * duration)
    }

    fn populate(&mut self, history: &History) {
        let world = &mut self.world;
        world.now = 1_000;
        world.policy.pacing.max_rollouts = history.max_rollouts;
        if history.is_pinned {
            world.policy.allow_pin = Pin::All;
            world.policy.defaults.pin = Pin::All;
        }
        world.is_admitting = true;
        world.is_slow = history.is_slow;
        if history.is_eager {
            world.policy.defaults.quiet_period = SignedDuration::from_millis(200);
        }
        world.policy.defaults.group = history.is_group.then(|| "all".into());
        for (number, setup) in history.workloads.iter().enumerate() {
            for name in
                [SourceName::SharedConfigMap, SourceName::SharedSecret, SourceName::Own(number)]
            {
                let source = Source {
                    data: Data::from([("x", 0), ("y", 0)]),
                    version: world.next_version(),
                    written: 0,
                };
                world.sources.entry((setup.namespace, name)).or_insert(source);
            }
            let mut stored = Deployment {
                number,
                namespace: setup.namespace,
                template: Template { image: 0, image_crashes: false, reads: setup.reads.clone() },
                records: Records::default(),
                replicas: setup.replicas,
                is_held: false,
                wave: setup.wave,
                version: world.next_version(),
                generation: 1,
                counts: Default::default(),
            };
            if !setup.is_adopted {
                stored.records = admit(world, &stored, None, Some("helm"));
            }
            world.workloads.push(Workload {
                stored,
                pods: Vec::new(),
                previous: None,
                last_release: None,
                start_time: setup.start_time,
                has_failed: false,
                was_unpinned: false,
                is_disturbed: false,
            });
        }
        world.wake_controllers();
    }

    /// Lets this many milliseconds go by.
    fn pass(&mut self, duration: i64) -> Result<(), Violation> {
        let end = self.world.now + duration;
        loop {
            let of_restamp = self
                .process
                .as_ref()
                .map_or_else(|back| Some(*back), |process| process.due(&self.world));
            let next = of_restamp.into_iter().chain(self.world.next_tick).min().unwrap_or(end);
            self.world.now = next.clamp(self.world.now, end);
            if self.world.now == end {
                return Ok(());
            }
            self.turns += 1;
            if self.turns > MAX_TURNS {
                return Rule::Restless.broken("it never stops".into());
            }
            if self.world.next_tick.is_some_and(|tick| tick <= self.world.now) {
                self.world.run_controllers();
                self.oracle.spread.watch(&self.world);
                self.oracle.pace.watch(&self.world);
            }
            if self.process.as_ref().is_err_and(|back| *back <= self.world.now) {
                self.world.note("restamp starts");
                self.world.is_admitting = true;
                self.process = Ok(Process::start(&mut self.world, self.lease.clone(), self.seed));
            }
            if let Ok(process) = &mut self.process {
                process.run(&mut self.world, &mut self.oracle)?;
            }
        }
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Set { namespace, source, key, value } => {
                let before = self.set(namespace, source, key, Some(value));
                self.undo.push((namespace, source, key, before));
            }
            Event::Revert => {
                if let Some((namespace, source, key, value)) = self.undo.pop() {
                    self.set(namespace, source, key, value);
                }
            }
            Event::Release(number, release) => {
                let mut template = self.world.workloads[number].stored.template.clone();
                template.image = self.world.next_version() as u32;
                template.image_crashes = matches!(release, Release::CrashingImage);
                match release {
                    Release::Adds(read) if !template.reads.contains(&read) => {
                        template.reads.push(read)
                    }
                    Release::Drops(source)
                        if template.reads.iter().any(|read| read.source != source) =>
                    {
                        template.reads.retain(|read| read.source != source);
                    }
                    _ => {}
                }
                let is_followed = matches!(release, Release::Good)
                    && self.process.is_ok()
                    && self.world.workloads[number].is_healthy();
                self.release(number, template);
                let stored = &self.world.workloads[number].stored;
                if let Some(values) = self
                    .world
                    .values(stored.namespace, &stored.template.reads)
                    .filter(|_| is_followed)
                {
                    self.oracle.spread.carried(&self.world, number, &values);
                }
            }
            Event::Reapply(number) => {
                if let Some(template) = self.world.workloads[number].last_release.clone() {
                    self.release(number, template);
                }
            }
            // An undo while no replica answers is a documented limit.
            Event::Undo(_) if self.process.is_err() => {}
            Event::Undo(number) => {
                if let Some((template, records)) = self.world.workloads[number].previous.clone() {
                    self.write(number, None, |sent| {
                        *sent = Deployment { template, records, ..sent.clone() }
                    });
                }
            }
            Event::Scale(number, replicas) => {
                self.write(number, Some("kubectl"), |sent| sent.replicas = replicas)
            }
            Event::Hold(number, is_held) => {
                self.write(number, Some("kubectl"), |sent| sent.is_held = is_held)
            }
            Event::RestartContainer(number) => self.restart_container(number),
            Event::Conflict(number) => {
                if let Ok(process) = &mut self.process {
                    process.conflicts.insert(number);
                }
            }
            Event::Lag(lag) => self.world.lag = lag,
            Event::Kill(seconds) => {
                if let Ok(process) = &mut self.process {
                    self.lease = Some(process.lease(&self.world));
                }
                let unsaved = self.lease.as_ref().and_then(|lease| lease.unsaved_since);
                let since =
                    unsaved.map_or(self.world.now, |second| (second - time(0).as_second()) * 1000);
                self.oracle.downtime.push(since..self.world.now + seconds * 1000);
                self.process = Err(self.world.now + seconds * 1000);
                self.world.is_admitting = false;
            }
        }
    }

    fn set(
        &mut self,
        namespace: usize,
        source: SourceName,
        key: &'static str,
        value: Option<u8>,
    ) -> Option<u8> {
        let before = self.world.sources[&(namespace, source)].data.get(key).copied();
        for (within, name) in self.world.sources.keys().copied().collect::<Vec<_>>() {
            if name == source && (within == namespace || self.world.is_replicated(source)) {
                self.world.set(within, source, key, value);
            }
        }
        if before != value {
            let key = key_of(&self.world, namespace, source, key);
            self.oracle.spread.rewritten(&self.world, key, value);
            self.oracle.pace.rewritten(&self.world, key);
        }
        before
    }

    fn release(&mut self, number: usize, template: Template) {
        let workload = &mut self.world.workloads[number];
        workload.last_release = Some(workload.stored.template.clone());
        self.write(number, Some("helm"), |sent| sent.template = template);
    }

    /// A user's write, which passes through the webhook if restamp is up.
    fn write(
        &mut self,
        number: usize,
        field_manager: Option<&str>,
        edit: impl FnOnce(&mut Deployment),
    ) {
        let live = &self.world.workloads[number].stored.clone();
        let mut sent = live.clone();
        edit(&mut sent);
        if self.process.is_ok() {
            sent.records = admit(&mut self.world, &sent, Some(live), field_manager);
        }
        if (&sent.template, sent.replicas, &sent.records.stamp)
            != (&live.template, live.replicas, &live.records.stamp)
        {
            self.oracle.spread.disturbed(&self.world, number);
            self.oracle.pace.disturbed(&self.world, number);
            self.world.workloads[number].is_disturbed = true;
        }
        self.world.store(sent);
    }

    fn restart_container(&mut self, number: usize) {
        let (version, workload) = (self.world.next_version(), &self.world.workloads[number]);
        let Some(at) = workload.pods.iter().position(|pod| pod.is_ready()) else { return };
        let values = self.world.values_for(workload.stored.namespace, &workload.pods[at]);
        let pod = &mut self.world.workloads[number].pods[at];
        pod.start(values, self.world.now);
        pod.version = version;
        self.world.wake_controllers();
    }

    /// A good value can be blamed for a bad image, or for a bad value that pods picked up as they
    /// started. If its victims cannot recover on it, only a person ends its halt.
    fn release_abandoned_halts(&mut self) -> Result<(), Violation> {
        while self.world.workloads.iter().any(|workload| workload.is_disturbed) {
            let records = || self.world.records.values();
            let values = records().flat_map(|record| {
                // In a group, the victim that holds up a wave can be in another namespace's record.
                let has_victim = records()
                    .filter(|other| {
                        other.spec.source == record.spec.source
                            && other.spec.keys == record.spec.keys
                    })
                    .filter(|other| {
                        record.status.group.is_some() || other.metadata == record.metadata
                    })
                    .flat_map(|other| &other.status.readers)
                    .any(|reader| reader.outcome == ReaderOutcome::Failed);
                let is_blocked = has_victim || record.status.phase == Phase::Halted;
                record
                    .status
                    .values
                    .iter()
                    .filter(move |value| is_blocked && !value.superseded && !value.released)
            });
            let count = self.world.released.len();
            self.world.released.extend(values.map(|value| value.id));
            let (Ok(process), true) = (&self.process, self.world.released.len() > count) else {
                break;
            };
            self.world.note("--- halts are released");
            process.read_brakes(&self.world);
            self.world.wake_controllers();
            self.pass(QUIET)?;
        }
        Ok(())
    }

    /// Lifts holds, and replaces what is bad or absent with a good value.
    fn heal(&mut self) {
        for ((namespace, source), Source { data, .. }) in self.world.sources.clone() {
            for key in KEYS {
                let is_needed = self.world.workloads.iter().any(|workload| {
                    workload
                        .stored
                        .template
                        .reads
                        .iter()
                        .any(|read| (read.source, read.key) == (source, Some(key)))
                });
                if data.get(key).map_or(is_needed, |value| BAD.contains(value)) {
                    self.set(namespace, source, key, Some(5));
                }
            }
        }
        for number in 0..self.world.workloads.len() {
            let stored = &self.world.workloads[number].stored;
            let (is_held, crashes) = (stored.is_held, stored.template.image_crashes);
            // What restamp rolled back by itself, the fix alone must move on.
            if self.world.workloads[number].is_disturbed
                && waits_for(stored) == Some(WaitReason::RolledBack)
            {
                self.apply(Event::Release(number, Release::Good));
            }
            if is_held {
                self.apply(Event::Hold(number, false));
            }
            if crashes {
                self.apply(Event::Release(number, Release::Good));
            }
        }
    }
}
