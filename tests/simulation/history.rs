//! What happens to the world in one run, drawn from a seed.

use std::{fmt, ops::Range};

use fastrand::Rng;

/// Pods that are given one of these values crash at once. There are several, so that bad can follow bad.
pub const CRASHING: Range<u8> = 10..14;
/// Pods that are given this value crash when they have been ready for two thirds of the soak.
pub const SLOW_CRASH: u8 = 14;
/// Pods that are given this value crash when they have been ready for twice the soak.
pub const LATE_CRASH: u8 = 15;
/// Pods that are given this value run, and never turn ready.
pub const NEVER_READY: u8 = 16;
pub const BAD: Range<u8> = 10..17;
pub const KEYS: [&str; 3] = ["x", "y", "late"];

/// Which events a history is drawn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mix {
    /// Changes, reverts, releases, holds, late watch events, write conflicts and restarts of restamp.
    Ordinary,
    /// Scaling, container restarts, failed releases and rollbacks.
    Pods,
    /// Bad values and rescues, among more workloads.
    Incident,
    /// The events of an incident, with every source pinned.
    Pinned,
    /// The events of an incident, while a third of restamp's requests take many seconds.
    Slow,
    /// The ordinary events, beside a program that rewrites its own config whenever it starts.
    Loop,
}

/// A source of one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceName {
    SharedConfigMap,
    SharedSecret,
    /// A ConfigMap that only this workload reads.
    Own(usize),
}

/// One reference of a pod template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    pub source: SourceName,
    /// `None` for all of them.
    pub key: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub namespace: usize,
    pub reads: Vec<Read>,
    pub replicas: usize,
    /// It was there before restamp, and so has no stamp.
    pub is_adopted: bool,
    pub wave: i32,
    /// How long its pods take to start, in milliseconds.
    pub start_time: i64,
}

/// What a release does to the pod template besides changing its image.
#[derive(Clone, Copy, Debug)]
pub enum Release {
    Good,
    CrashingImage,
    /// It reads a key that may be absent.
    Adds(Read),
    /// It no longer reads a source. During an incident, that is a rescue.
    Drops(SourceName),
}

/// Workloads and namespaces are numbers.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Set {
        namespace: usize,
        source: SourceName,
        key: &'static str,
        value: u8,
    },
    /// Undoes the last `Set`.
    Revert,
    Release(usize, Release),
    /// Applies the template before the last release again, as `helm rollback` does.
    Reapply(usize),
    /// As `kubectl rollout undo`.
    Undo(usize),
    Scale(usize, usize),
    RestartContainer(usize),
    Hold(usize, bool),
    /// Somebody else writes the workload just before restamp next does.
    Conflict(usize),
    /// Watch events are this many milliseconds late from now on.
    Lag(i64),
    /// restamp is killed, and is back after this many seconds.
    Kill(i64),
}

#[derive(Clone, Debug)]
pub struct History {
    pub seed: u64,
    /// Its namespaces are one group, and the shared sources are replicated to all of them.
    pub is_group: bool,
    pub max_rollouts: usize,
    /// Its quiet period is far shorter than a pod's start, so that changes overtake each other.
    pub is_eager: bool,
    /// The first workload writes a new value to its own ConfigMap whenever one of its pods starts.
    pub has_loop: bool,
    pub is_pinned: bool,
    pub is_slow: bool,
    pub workloads: Vec<Setup>,
    /// Each after a pause, in milliseconds.
    pub events: Vec<(i64, Event)>,
}

impl History {
    pub fn draw(seed: u64, mix: Mix) -> Self {
        let random = &mut Rng::with_seed(seed);
        let count = match mix {
            Mix::Incident | Mix::Slow => random.usize(3..=8),
            Mix::Pinned => random.usize(1..=5),
            _ => random.usize(1..=3),
        };
        let namespaces = random.usize(1..=2);
        let mut workloads: Vec<Setup> =
            (0..count).map(|number| setup(random, number, namespaces)).collect();
        if mix == Mix::Loop {
            workloads[0].reads.retain(|read| read.source != SourceName::Own(0));
            workloads[0].reads.push(Read { source: SourceName::Own(0), key: None });
        }
        let is_eager = random.u8(..4) == 0;
        let event = |_| {
            let longest = [1_500, 5_000, 8_000, 15_000, 25_000, 90_000][random.usize(..6)];
            let longest = if is_eager && random.bool() { 1_500 } else { longest };
            (random.i64(10..longest), event(random, mix, &workloads))
        };
        let events = (0..4 + seed % 12).map(event).collect();
        Self {
            seed,
            is_eager,
            has_loop: mix == Mix::Loop,
            is_pinned: mix == Mix::Pinned,
            is_slow: mix == Mix::Slow,
            is_group: seed.is_multiple_of(5),
            max_rollouts: [10, 10, 3][seed as usize % 3],
            workloads,
            events,
        }
    }

    /// Drops events and workloads for as long as it still `fails`.
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        while let Some(smaller) = self.smaller().into_iter().find(&fails) {
            self = smaller;
        }
        self
    }

    fn smaller(&self) -> Vec<Self> {
        let edited = |edit: &dyn Fn(&mut Self)| {
            let mut history = self.clone();
            edit(&mut history);
            history
        };
        let mut found = Vec::new();
        for (at, (pause, _)) in self.events.iter().enumerate() {
            found.push(edited(&|history| _ = history.events.remove(at)));
            if at + 1 < self.events.len() {
                found.push(edited(&|history| {
                    history.events.remove(at);
                    history.events[at].0 += pause;
                }));
            }
        }
        // A workload that reads nothing is out of the story, and keeps the others' numbers.
        for (at, workload) in self.workloads.iter().enumerate() {
            for read in 0..workload.reads.len() {
                found.push(edited(&|history| _ = history.workloads[at].reads.remove(read)));
            }
        }
        found
    }
}

fn setup(random: &mut Rng, number: usize, namespaces: usize) -> Setup {
    let mut reads = Vec::new();
    for source in [SourceName::SharedConfigMap, SourceName::SharedSecret, SourceName::Own(number)] {
        if random.u8(..4) > 0 || (number, source) == (0, SourceName::SharedConfigMap) {
            reads.push(Read { source, key: [None, Some("x")][random.usize(..2)] });
        }
    }
    let namespace = random.usize(..namespaces);
    Setup {
        namespace,
        reads,
        replicas: random.usize(1..=2),
        is_adopted: random.u8(..4) == 0,
        wave: i32::from(random.u8(..6) == 0),
        start_time: [700, 700, 700, 700, 700, 700, 4_000, 70_000][random.usize(..8)],
    }
}

fn event(random: &mut Rng, mix: Mix, workloads: &[Setup]) -> Event {
    // Most events are about one workload and one key, since faults need several to meet.
    let workload = if random.u8(..4) > 0 { 0 } else { random.usize(..workloads.len()) };
    let namespace = workloads[workload].namespace;
    let sources =
        [SourceName::SharedConfigMap, SourceName::SharedSecret, SourceName::Own(workload)];
    let source = sources[[0, 0, 0, 0, 0, 1, 1, 2][random.usize(..8)]];
    let key = KEYS[[0, 0, 0, 0, 0, 0, 1, 2][random.usize(..8)]];
    let set = |value| Event::Set { namespace, source, key, value };
    let choices = match mix {
        Mix::Ordinary | Mix::Loop => 14,
        Mix::Pods => 24,
        Mix::Incident | Mix::Slow => 35,
        Mix::Pinned => 37,
    };
    match random.u8(..choices) {
        0..6 => set(random.u8(..4)),
        6..8 => Event::Revert,
        8 => Event::Release(workload, Release::Good),
        9..11 => Event::Hold(workload, random.u8(..3) > 0),
        11 => Event::Conflict(workload),
        12 => Event::Lag(random.i64(0..4_000)),
        13 => Event::Kill(random.i64(1..40)),
        14 => Event::Revert,
        15..17 => Event::Scale(workload, random.usize(0..=3)),
        17 => Event::RestartContainer(workload),
        18 => Event::Release(workload, Release::CrashingImage),
        19 => Event::Release(workload, Release::Adds(Read { source, key: Some("late") })),
        20 => Event::Release(workload, Release::Drops(source)),
        21..23 => Event::Reapply(workload),
        23 => Event::Undo(workload),
        24..30 => set(random.u8(CRASHING)),
        30..32 => set(SLOW_CRASH),
        32 => set(LATE_CRASH),
        33 => set(NEVER_READY),
        35.. => Event::Undo(workload),
        _ => Event::Release(workload, Release::Drops(source)),
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { is_group, max_rollouts, is_eager, .. } = self;
        writeln!(f, "  is_group: {is_group}, max_rollouts: {max_rollouts}, is_eager: {is_eager}")?;
        for (number, workload) in self.workloads.iter().enumerate() {
            if !workload.reads.is_empty() {
                writeln!(f, "  w{number}: {workload:?}")?;
            }
        }
        for (pause, event) in &self.events {
            writeln!(f, "  after {pause} ms: {event:?}")?;
        }
        Ok(())
    }
}
