//! Plays one history, waits out its troubles, lets the owners fix what they broke, and waits again.

use std::{cell::LazyCell, collections::BTreeSet};

use jiff::SignedDuration;

use crate::{
    history::{ERRING, Event, FIX, History, KEYS, Place, Release, SourceName, Strategy},
    model::{
        lease::predecessor::Predecessor,
        settings::Pin,
        workload::{Annotations, namespace::Mode},
    },
    oracle::{Check, Finding, Oracle, limits::Limit},
    plain::Plain,
    process::{Process, admit},
    world::{
        Data, Manifest, Source, Template, Values, Workload, World,
        objects::time,
        truth::{Cause, Validity},
    },
};

/// When restamp first starts, in milliseconds.
const START: i64 = 5_000;
/// When the first event may come. By then every workload is up and adopted.
const BEGINNING: i64 = 500_000;
/// Longer than every timeout together.
const QUIET: i64 = 1_500_000;
/// A good value that is still on its way gets this many more such spells, for retries at doubling delays.
const PATIENCE: usize = 3;
/// A loop is watched for this long, and may cost this many rollouts in the second half.
const LOOP: (i64, usize) = (7_200_000, 2);
/// More turns than any history needs.
const MAX_TURNS: usize = 50_000;

pub struct Outcome {
    pub findings: Vec<Finding>,
    pub limits: BTreeSet<Limit>,
    /// Empty unless it was traced.
    pub log: Vec<String>,
}

/// Who acts on changes.
enum Actor {
    Restamp(Box<Process>),
    /// restamp, which is back at this time.
    Down(i64),
    Plain(Plain),
}

struct Run<'a> {
    history: &'a History,
    world: World,
    oracle: Oracle,
    actor: Actor,
    /// What a `Revert` would set.
    undo: Vec<(Place, Option<u8>)>,
    releases: usize,
    turns: usize,
    lease: Option<Predecessor>,
}

pub fn run(history: &History, is_traced: bool) -> Outcome {
    let mut run = Run::new(history, Actor::Down(START));
    run.world.log = is_traced.then(Vec::new);
    run.play();
    let world = &run.world;
    if world.workloads.iter().any(|workload| workload.healthy() < workload.stored.replicas)
        && !history.has_loop
    {
        let play = |history: &History, actor| {
            let mut run = Run::new(history, actor);
            run.play();
            run.world
        };
        let patient = LazyCell::new(|| play(history, Actor::Plain(Plain::patient())));
        let plain = play(history, Actor::Plain(Plain::default()));
        run.oracle.compare(Check::FewerReady, world, &plain, || &patient);
        if history.is_pinned {
            let history = History { is_pinned: false, ..history.clone() };
            let unpinned = play(&history, Actor::Down(START));
            run.oracle.compare(Check::HurtByPins, world, &unpinned, || &patient);
        }
    }
    if history.is_pinned {
        run.oracle.check_rolled_back(world);
    }
    // One fix can uncover the need for another, as in a StatefulSet with several broken pods.
    while run.turns <= MAX_TURNS && (run.fix() || run.help()) {
        run.settle();
    }
    run.oracle.check_arrival(&run.world);
    let Oracle { findings, limits, .. } = run.oracle;
    Outcome { findings, limits, log: run.world.log.unwrap_or_default() }
}

impl<'a> Run<'a> {
    fn new(history: &'a History, actor: Actor) -> Self {
        let is_restamp = !matches!(actor, Actor::Plain(_));
        let mut world = World {
            now: 1_000,
            is_watched: is_restamp,
            is_slow: history.is_slow,
            rule: history.rule,
            ..World::default()
        };
        let policy = &mut world.policy;
        if history.has_few_slots {
            policy.pacing.max_rollouts = 3;
        }
        if history.is_pinned && is_restamp {
            (policy.allow_pin, policy.defaults.pin) = (Pin::All, Pin::All);
        }
        if history.is_eager {
            policy.defaults.quiet_period = SignedDuration::from_millis(200);
        }
        policy.pacing.has_alerts = history.rule.is_some();
        policy.defaults.first_pod = history.has_first_pods;
        policy.defaults.group = history.is_group.then(|| "all".into());
        world.namespace.label = Some(Mode::All);
        if history.pins_later {
            world.turn_pins(false);
        }
        for (number, setup) in history.workloads.iter().enumerate() {
            for name in
                [SourceName::SharedConfigMap, SourceName::SharedSecret, SourceName::Own(number)]
            {
                let data = Data::from([("x", 0), ("y", 0)]);
                let source = Source { data, version: world.next_version(), written: 0 };
                world.sources.entry((setup.namespace, name)).or_insert(source);
            }
            let (image, reads) = ((setup.is_picky, 0), setup.reads.clone());
            let mut stored = Manifest {
                number,
                namespace: setup.namespace,
                strategy: setup.strategy,
                template: Template { image, image_crashes: false, reads },
                annotations: Annotations::default(),
                replicas: setup.replicas,
                is_held: false,
                has_budget: setup.has_budget,
                wave: setup.wave,
                version: world.next_version(),
                generation: 1,
                counts: Default::default(),
            };
            if is_restamp && !setup.is_adopted {
                stored.annotations = admit(&mut world, &stored, None, Some("helm"));
            }
            let (pods, rollout, previous, history, last_release, sick_slot) = Default::default();
            let setup = setup.clone();
            let workload = Workload {
                setup,
                stored,
                pods,
                rollout,
                previous,
                history,
                last_release,
                sick_slot,
            };
            world.workloads.push(workload);
        }
        world.wake_controllers();
        let (oracle, undo, releases, turns, lease) = Default::default();
        Self { history, world, oracle, actor, undo, releases, turns, lease }
    }

    fn play(&mut self) {
        self.pass_until(BEGINNING);
        self.world.has_loop = self.history.has_loop;
        for (at, event) in &self.history.events {
            self.pass_until(BEGINNING + at);
            self.apply(*event);
        }
        if self.history.has_loop {
            self.watch_loop();
        }
        self.pass_until(self.world.calm_from());
        self.settle();
    }

    /// Lets the program go on rewriting its config, then stops it and waits out the longest delay.
    fn watch_loop(&mut self) {
        let (duration, most) = LOOP;
        self.apply(Event::Hold(0, false));
        self.world.rewrite_own_config();
        self.pass(duration / 2);
        let before = self.oracle.rollouts();
        self.pass(duration / 2);
        let count = self.oracle.rollouts() - before;
        if count > most {
            self.oracle.report_loop(&self.world, count);
        }
        self.world.has_loop = false;
        self.pass(4 * duration);
    }

    fn settle(&mut self) {
        for _ in 0..=PATIENCE {
            // In steps, so that waits are checked while rollouts are stalled and have not timed out.
            for _ in 0..10 {
                self.pass(QUIET / 10);
                self.oracle.check_waits(&self.world);
            }
            let (world, mut all) = (&self.world, 0..self.world.workloads.len());
            let needs_person = |number: usize| {
                world.is_broken_by_owner(number) || world.workloads[number].stored.is_held
            };
            if all.clone().any(needs_person) || all.all(|number| world.is_served(number)) {
                return;
            }
        }
    }

    fn pass(&mut self, duration: i64) {
        self.pass_until(self.world.now + duration);
    }

    fn pass_until(&mut self, end: i64) {
        while self.turns <= MAX_TURNS {
            self.turn();
            let of_actor = match &self.actor {
                Actor::Restamp(process) => process.due(&self.world),
                Actor::Down(back) => Some(*back),
                Actor::Plain(plain) => plain.due(),
            };
            let next = of_actor.into_iter().chain(self.world.next_tick).min().unwrap_or(end);
            self.world.now = next.clamp(self.world.now, end);
            if self.world.now == end {
                return;
            }
        }
        self.oracle.report(&self.world, Check::Restless, [], "it never stops");
    }

    /// Does all that is due now.
    fn turn(&mut self) {
        let (world, oracle) = (&mut self.world, &mut self.oracle);
        self.turns += 1;
        if world.next_tick.is_some_and(|tick| tick <= world.now) {
            world.tick();
            oracle.watch(world);
        }
        if matches!(self.actor, Actor::Down(back) if back <= world.now) {
            world.note("restamp starts");
            (world.is_watched, world.offers) = (true, Default::default());
            let process = Process::start(world, self.lease.clone(), self.history.seed);
            self.actor = Actor::Restamp(Box::new(process));
        }
        match &mut self.actor {
            Actor::Restamp(process) => {
                process.run(world, oracle);
                oracle.check_claims(world, &process.backlog);
            }
            Actor::Plain(plain) => plain.run(world),
            Actor::Down(_) => {}
        }
    }

    fn apply(&mut self, event: Event) {
        let world = &mut self.world;
        world.note(format_args!("--- {event:?}"));
        let ready_pod = |world: &World, number: usize| {
            let mut pods = world.workloads[number].active();
            pods.find(|pod| pod.is_running() && pod.is_ready()).map(|pod| pod.id)
        };
        match event {
            Event::Set(place, value) => {
                self.undo.push((place, world.value(place)));
                world.set(place, Some(value));
            }
            Event::Revert => {
                if let Some((place, value)) = self.undo.pop() {
                    world.set(place, value);
                }
            }
            Event::Revoke(place) => world.invalidate(place, Validity::Revoked),
            Event::Expire(place) => world.invalidate(place, Validity::Expired),
            Event::Release(number, release) => self.release(number, release),
            Event::Reapply(number) => {
                if let Some(template) = world.workloads[number].last_release.clone() {
                    let sent = self.with_template(number, template);
                    self.world.store(sent);
                }
            }
            Event::Undo(number) => self.undo_rollout(number),
            Event::Scale(number, replicas) => {
                let stored = &world.workloads[number].stored;
                if stored.strategy != Strategy::Daemon && stored.replicas != replicas {
                    world.note_scale(number, replicas);
                    let sent =
                        self.admitted(number, Some("kubectl"), |sent| sent.replicas = replicas);
                    self.world.store(sent);
                }
            }
            Event::Hold(number, is_held) => {
                let sent = self.admitted(number, Some("kubectl"), |sent| sent.is_held = is_held);
                self.world.store(sent);
            }
            Event::RestartContainer(number) => {
                if let Some(id) = ready_pod(world, number) {
                    world.restart_container(number, id);
                }
            }
            Event::Evict(number) => {
                if let Some(id) = ready_pod(world, number) {
                    world.evict_pod(number, id);
                }
            }
            Event::Trouble(trouble, seconds) => world.begin(trouble, seconds * 1000),
            Event::Clean(namespace) => world.clean(namespace),
            Event::Pin(is_on) => world.turn_pins(is_on),
            Event::Conflict(number) => {
                if let Actor::Restamp(process) = &mut self.actor {
                    process.conflicts.insert(number);
                }
            }
            Event::Lag(lag) => world.lag = lag,
            Event::Kill(seconds) => self.kill(seconds * 1000),
        }
        self.oracle.watch(&self.world);
    }

    fn kill(&mut self, duration: i64) {
        let world = &mut self.world;
        match &mut self.actor {
            Actor::Restamp(process) => self.lease = Some(process.lease(world)),
            Actor::Down(_) => {}
            Actor::Plain(plain) => return plain.kill(world.now + duration),
        }
        let unsaved = self.lease.as_ref().and_then(|lease| lease.unsaved_since);
        let since = unsaved.map_or(world.now, |second| (second - time(0).as_second()) * 1000);
        self.oracle.downtime.push(since..world.now + duration);
        self.actor = Actor::Down(world.now + duration);
        world.is_watched = false;
    }

    fn release(&mut self, number: usize, release: Release) {
        let mut template = self.world.workloads[number].stored.template.clone();
        self.releases += 1;
        template.image.1 = self.releases;
        template.image_crashes = matches!(release, Release::CrashingImage);
        match release {
            Release::Adds(read) if !template.reads.contains(&read) => template.reads.push(read),
            Release::Drops(source) if template.reads.iter().any(|read| read.source != source) => {
                template.reads.retain(|read| read.source != source);
            }
            _ => {}
        }
        let sent = self.with_template(number, template);
        if matches!(release, Release::Good) && self.world.is_watched {
            self.oracle.release(&self.world, &sent);
        }
        self.world.store(sent);
    }

    fn with_template(&mut self, number: usize, template: Template) -> Manifest {
        let workload = &mut self.world.workloads[number];
        workload.last_release = Some(workload.stored.template.clone());
        if template != workload.stored.template {
            self.world.note_incident(number, Cause::Release, Values::new());
        }
        self.admitted(number, Some("helm"), |sent| sent.template = template)
    }

    /// It restores a Deployment's annotations too, and of the other kinds only the template.
    fn undo_rollout(&mut self, number: usize) {
        let Some((template, annotations)) = self.world.workloads[number].previous.clone() else {
            return;
        };
        self.world.note_incident(number, Cause::Undo, Values::new());
        let sent = self.admitted(number, None, |sent| {
            sent.template = template;
            if sent.strategy.is_deployment() {
                sent.annotations = annotations;
            } else {
                (sent.annotations.stamp, sent.annotations.pins) =
                    (annotations.stamp, annotations.pins);
            }
        });
        self.world.store(sent);
    }

    /// A user's write, which has passed through the webhook if restamp is up.
    fn admitted(
        &mut self,
        number: usize,
        field_manager: Option<&str>,
        edit: impl FnOnce(&mut Manifest),
    ) -> Manifest {
        let live = &self.world.workloads[number].stored.clone();
        let mut sent = live.clone();
        edit(&mut sent);
        if self.world.is_watched {
            sent.annotations = admit(&mut self.world, &sent, Some(live), field_manager);
        }
        sent
    }

    /// The owners lift their holds, and replace the values and images that are truly bad, or absent.
    /// Returns whether there were any.
    fn fix(&mut self) -> bool {
        let mut fixes = Vec::new();
        let world = &self.world;
        for (namespace, source) in world.sources.keys() {
            for place in KEYS.map(|key| (*namespace, *source, key)) {
                let is_bad = |(number, workload): (usize, &Workload)| match world.value(place) {
                    Some(value) => value == ERRING || world.harm(number, place, value).is_some(),
                    None => {
                        let mut reads = workload.stored.template.reads.iter();
                        reads.any(|read| (read.source, read.key) == (*source, Some(place.2)))
                    }
                };
                if world.workloads.iter().enumerate().any(is_bad) {
                    fixes.push(Event::Set(place, FIX));
                }
            }
        }
        for Manifest { number, is_held, template, .. } in
            world.workloads.iter().map(|one| &one.stored)
        {
            fixes.extend(is_held.then_some(Event::Hold(*number, false)));
            fixes.extend(template.image_crashes.then_some(Event::Release(*number, Release::Good)));
        }
        fixes.iter().for_each(|event| self.apply(*event));
        !fixes.is_empty()
    }

    /// Does what only a person can. Returns whether there was any such thing.
    fn help(&mut self) -> bool {
        let mut has_helped = false;
        for number in 0..self.world.workloads.len() {
            let is_undone = self.oracle.is_undone(&self.world, number);
            if self.oracle.excuses(Limit::Undone, is_undone) {
                self.apply(Event::Release(number, Release::Good));
                has_helped = true;
            }
            let workload = &self.world.workloads[number];
            let stored = &workload.stored;
            let old = workload.active().filter(|pod| !stored.is_at(&pod.revision));
            let doomed = old.filter(|pod| {
                self.oracle.excuses(Limit::OnDelete, stored.strategy == Strategy::OnDelete)
                    || self
                        .oracle
                        .excuses(Limit::BrokenRelease, self.world.awaits_person(number, pod))
            });
            for id in doomed.map(|pod| pod.id).collect::<Vec<_>>() {
                self.world.note(format_args!("--- a person deletes pod {id}"));
                self.world.delete_pod(number, id);
                has_helped = true;
            }
        }
        has_helped || self.release_values()
    }

    /// Runs `restamp release`, once, on the workloads whose values cannot be tried again by themselves.
    fn release_values(&mut self) -> bool {
        let (world, oracle) = (&self.world, &mut self.oracle);
        let Actor::Restamp(process) = &self.actor else { return false };
        let all = world.workloads.iter().map(|workload| &workload.stored);
        let waiting: Vec<_> = all.filter(|it| oracle.awaits_release(world, it.number)).collect();
        if waiting.is_empty() || std::mem::replace(&mut oracle.is_released, true) {
            return false;
        }
        process.release(&waiting);
        self.world.note("--- a person releases the waits");
        true
    }
}
