//! What happens to the world in one run.

use std::{fmt, ops::Range};

/// Values that work until they are revoked.
pub const GOOD: Range<u8> = 0..9;
/// The good value that owners put in place of a bad one. No history writes or revokes it.
pub const FIX: u8 = 9;
/// Pods that are given one of these values crash at once. There are several, so that bad can follow bad.
pub const CRASHING: Range<u8> = 10..14;
/// Pods that are given this value crash when they have been ready for two thirds of the soak.
pub const SLOW_CRASH: u8 = 14;
/// Pods that are given this value crash when they have been ready for twice the soak.
pub const LATE_CRASH: u8 = 15;
/// Pods that are given this value run, and never turn ready.
pub const NEVER_READY: u8 = 16;
/// This value crashes only the programs that are picky, 12 s after they start.
pub const UNSUITED: u8 = 17;
/// These crash pods until they start to work, each this many milliseconds after its first write.
pub const EARLY: [(u8, i64); 2] = [(20, 30_000), (21, 300_000)];
/// Pods that are given this value are ready, and serve errors.
pub const ERRING: u8 = 25;
/// A program that rewrites its own config counts from here.
pub const COUNTER: u8 = 32;
pub const KEYS: [&str; 3] = ["x", "y", "late"];
pub const NODES: usize = 5;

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

/// A workload's kind, and how its controller replaces pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// A Deployment with `RollingUpdate`.
    Rolling { surge: usize, unavailable: usize },
    /// A Deployment with `Recreate`.
    Recreate,
    /// A StatefulSet with `OrderedReady` and `RollingUpdate`.
    Ordered,
    /// A StatefulSet with `Parallel` and `RollingUpdate`.
    Parallel,
    /// A StatefulSet with `Parallel` and `OnDelete`.
    OnDelete,
    /// A DaemonSet with `RollingUpdate`, on as many nodes as it has replicas.
    Daemon,
}

impl Strategy {
    pub fn may_surge(self) -> bool {
        matches!(self, Self::Rolling { surge: 1.., .. })
    }

    /// How many ready pods a rollout may take down. `None` if it is all or none.
    pub fn unavailable(self) -> Option<usize> {
        match self {
            Self::Rolling { unavailable, .. } => Some(unavailable),
            Self::Recreate | Self::OnDelete => None,
            Self::Ordered | Self::Parallel | Self::Daemon => Some(1),
        }
    }

    pub fn is_deployment(self) -> bool {
        matches!(self, Self::Rolling { .. } | Self::Recreate)
    }
}

/// A workload as it is first deployed. Times are in milliseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub namespace: usize,
    pub reads: Vec<Read>,
    pub replicas: usize,
    pub strategy: Strategy,
    /// It was there before restamp, and so has no stamp.
    pub is_adopted: bool,
    pub wave: i32,
    pub start_time: i64,
    pub stop_time: i64,
    /// Its namespace's disruption budget, of one pod, covers it.
    pub has_budget: bool,
    /// Its program cannot run on [`UNSUITED`].
    pub is_picky: bool,
    /// Each of its pods crashes twice before it stays up.
    pub crashes_twice: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            namespace: 0,
            reads: vec![Read { source: SourceName::SharedConfigMap, key: None }],
            replicas: 1,
            strategy: Strategy::Rolling { surge: 1, unavailable: 0 },
            is_adopted: false,
            wave: 0,
            start_time: 700,
            stop_time: 500,
            has_budget: false,
            is_picky: false,
            crashes_twice: false,
        }
    }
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

/// Something that is wrong with the cluster for a while, whatever the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// New pods cannot pull their image.
    NoImages,
    /// New pods cannot be scheduled.
    NoRoom,
    DeadNode(usize),
    /// The node is cordoned, and its pods are evicted as budgets allow.
    Drain(usize),
    /// A dependency of this namespace is away, so all its pods crash.
    Outage(usize),
    /// One pod of this workload crashes for its own reasons.
    Sick(usize),
    /// This workload gains or loses a replica every 20 s.
    Autoscaler(usize),
    /// A quota refuses new copies in this namespace.
    Quota(usize),
    /// A later webhook gives this workload's new pods a container that reads all keys of their sources.
    Injector(usize),
    /// Every pod of this namespace serves errors, and stays ready.
    Errors(usize),
    /// Prometheus does not answer.
    NoSignal,
}

/// A key of a source of a namespace.
pub type Place = (usize, SourceName, &'static str);

/// Workloads, namespaces and nodes are numbers.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Set(Place, u8),
    /// Undoes the last `Set`.
    Revert,
    /// The key's earlier values no longer let a pod start, as with a password.
    Revoke(Place),
    /// The key's earlier values also crash the pods that hold them, as with a certificate.
    Expire(Place),
    Release(usize, Release),
    /// Applies the template before the last release again, as `helm rollback` does.
    Reapply(usize),
    /// As `kubectl rollout undo`.
    Undo(usize),
    Scale(usize, usize),
    Hold(usize, bool),
    RestartContainer(usize),
    /// A kubelet that is short of memory evicts one of its pods.
    Evict(usize),
    /// A cleaner deletes all the copies in this namespace.
    Clean(usize),
    /// Pins are turned on or off in every namespace, where restamp has the grant.
    Pin(bool),
    /// It lasts this many seconds.
    Trouble(Trouble, i64),
    /// Somebody else writes the workload just before restamp next does.
    Conflict(usize),
    /// Watch events are this many milliseconds late from now on.
    Lag(i64),
    /// restamp is killed, and is back after this many seconds.
    Kill(i64),
}

/// The gate rule that watches every workload for errors. Times are in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// From a pod's errors to its alert.
    pub lag: i64,
    /// Its `for`.
    pub pending: i64,
    /// Otherwise its alerts name only a workload.
    pub names_pods: bool,
    /// Its alerts are gone for every other 20 s.
    pub flaps: bool,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// It decides how long each of restamp's requests takes.
    pub seed: u64,
    /// Its namespaces are one group, and the shared sources are replicated to all of them.
    pub is_group: bool,
    /// At most three rollouts may be in flight, not the default ten.
    pub has_few_slots: bool,
    /// Its quiet period is far shorter than a pod's start, so that changes overtake each other.
    pub is_eager: bool,
    /// The first workload writes a new value to its own ConfigMap whenever one of its pods starts.
    pub has_loop: bool,
    pub is_pinned: bool,
    /// `--first-pod` is left on.
    pub has_first_pods: bool,
    pub rule: Option<Rule>,
    /// Its pins are off until an event turns them on.
    pub pins_later: bool,
    /// A third of restamp's requests take many seconds.
    pub is_slow: bool,
    pub workloads: Vec<Setup>,
    /// In order, each with its time in milliseconds.
    pub events: Vec<(i64, Event)>,
}

impl History {
    /// Drops events, and makes the setting plainer, for as long as it still `fails`.
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        // It goes on from the edit that last worked, and ends after a whole round of none.
        let mut from = 0;
        loop {
            let smaller = self.smaller();
            let mut round = (0..smaller.len()).map(|step| (from + step) % smaller.len());
            let Some(at) = round.find(|at| fails(&smaller[*at])) else { return self };
            (self, from) = (smaller[at].clone(), at);
        }
    }

    fn smaller(&self) -> Vec<Self> {
        let (mut found, whole) = (Vec::new(), format!("{self:?}"));
        let mut offer = |edit: &dyn Fn(&mut Self)| {
            let mut history = self.clone();
            edit(&mut history);
            found.extend((format!("{history:?}") != whole).then_some(history));
        };
        for at in 0..self.events.len() {
            offer(&|history| _ = history.events.remove(at));
        }
        let plain = &Setup::default();
        for (at, workload) in self.workloads.iter().enumerate() {
            let mut offer = |edit: &dyn Fn(&mut Setup)| offer(&|all| edit(&mut all.workloads[at]));
            // A workload that reads nothing is out of the story, and keeps the others' numbers.
            offer(&|one| one.reads.clear());
            for read in 0..workload.reads.len() {
                offer(&|one| _ = one.reads.remove(read));
            }
            offer(&|one| one.strategy = plain.strategy);
            offer(&|one| one.replicas = one.replicas.saturating_sub(1).max(1));
            offer(&|one| (one.start_time, one.stop_time) = (plain.start_time, plain.stop_time));
            offer(&|one| (one.wave, one.has_budget) = (0, false));
            offer(&|one| one.is_adopted = false);
            offer(&|one| one.is_picky = false);
            offer(&|one| one.crashes_twice = false);
        }
        offer(&|history| (history.is_group, history.has_few_slots) = (false, false));
        offer(&|history| history.is_eager = false);
        offer(&|history| history.is_pinned = false);
        offer(&|history| history.pins_later = false);
        offer(&|history| history.is_slow = false);
        found
    }
}

/// The words whose flags are set.
fn flagged<const N: usize>(words: [(bool, String); N]) -> impl Iterator<Item = String> {
    words.into_iter().filter(|(is_set, _)| *is_set).map(|(_, word)| word)
}

/// It leaves out what is as in [`Setup::default`].
impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = Self::default();
        let reads = self.reads.iter().map(|Read { source, key }| match key {
            Some(key) => format!("{source:?}.{key}"),
            None => format!("{source:?}"),
        });
        let rest = flagged([
            (self.namespace > 0, format!("namespace {}", self.namespace)),
            (self.replicas > 1, format!("{} replicas", self.replicas)),
            (self.strategy != plain.strategy, format!("{:?}", self.strategy)),
            (self.is_adopted, "adopted".into()),
            (self.wave > 0, format!("wave {}", self.wave)),
            (self.start_time != plain.start_time, format!("starts in {} ms", self.start_time)),
            (self.stop_time != plain.stop_time, format!("stops in {} ms", self.stop_time)),
            (self.has_budget, "budget".into()),
            (self.is_picky, "picky".into()),
            (self.crashes_twice, "crashes twice".into()),
        ]);
        f.write_str(&reads.chain(rest).collect::<Vec<_>>().join(", "))
    }
}

/// On one line.
impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setting = flagged([
            (self.is_pinned, "pins".into()),
            (self.has_first_pods, "first pods".into()),
            (self.rule.is_some(), format!("{:?}", self.rule)),
            (self.pins_later, "off at first".into()),
            (self.is_group, "one group".into()),
            (self.has_few_slots, "few slots".into()),
            (self.is_eager, "eager".into()),
            (self.is_slow, "slow".into()),
            (self.has_loop, "loop".into()),
        ]);
        let readers = self.workloads.iter().enumerate().filter(|(_, one)| !one.reads.is_empty());
        let readers = readers.map(|(number, setup)| format!("w{number} ({setup})"));
        let events =
            self.events.iter().map(|(at, event)| format!("{:.1}s {event:?}", *at as f64 / 1000.0));
        f.write_str(&setting.chain(readers).chain(events).collect::<Vec<_>>().join("; "))
    }
}
