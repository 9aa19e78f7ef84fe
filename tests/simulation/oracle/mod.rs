//! What must hold, judged by the world's own truth and by the values that containers were given.
//!
//! A [`Check`] that fails makes a [`Finding`], which fails the run. Nothing is excused but by a [`Limit`].

mod actions;
mod claims;
mod ending;
mod first_pods;
pub mod limits;
mod pace;
mod spread;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Range,
};

use self::{
    actions::{Delivery, Rollback},
    claims::Claim,
    limits::Limit,
    pace::Pace,
};
use crate::{
    history::Strategy,
    model::change::status::{Status, WaitReason},
    world::{Manifest, World, truth::Cause},
};

/// Long enough for restamp to see a crash, even if it was down and its watches lag.
const TIME_TO_NOTICE: i64 = 90_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// A good value has not reached a reader, though every trouble is over and nothing is bad.
    Missed,
    /// restamp took a bad value to more workloads than there are canaries.
    Spread,
    /// restamp took a bad value to more than one pod of a workload that can have a first pod.
    Pods,
    /// A workload had two pods aside, or one that outlasted its reason.
    Aside,
    /// restamp took down a ready pod that the workload's own rollout could not have.
    TookDown,
    /// restamp kept deleting the pods of one workload.
    Churn,
    /// A value on which pods serve errors was rolled out, although an alert could tell.
    Erring,
    /// A workload ends with fewer ready pods than under a plain restart on change.
    FewerReady,
    /// A workload ends with fewer ready pods than without pins.
    HurtByPins,
    /// A workload is `current`, though a pod holds old config or fails on the present one.
    FalseCurrent,
    /// `wait` passes, though a pod holds old config, or fails on the present one, or is about to.
    FalseWait,
    /// A rollout replaced pods that were right.
    Spare,
    /// A higher wave was given a bad value that a lower one had not survived.
    Wave,
    /// More were trying a value than had succeeded with it, or than there are canaries.
    Ramp,
    /// restamp went on with a value that had broken too many, after the soak or within it.
    Halt,
    /// A workload was rolled back or named a victim, though none of its pods ever failed.
    Blame,
    /// restamp took back a value on which a pod of that workload had soaked.
    TookBack,
    /// A pinned workload was left with a pod that restamp had given a bad value.
    LeftBroken,
    /// A workload waited for a slot behind the stalled rollouts of another namespace.
    Starved,
    /// A workload whose own rollouts change its config was not slowed.
    Loop,
    /// A namespace had more rollouts in flight than its share.
    Share,
    /// restamp rolled a workload that was held.
    Held,
    /// A copy was swept while a pod read it.
    CopyGone,
    /// A copy that nothing names was never swept.
    Leak,
    /// restamp never came to rest.
    Restless,
}

/// Something that was true of the world where a check failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    /// This befell the pods or the values that the finding is about.
    Hit(Cause),
    Pins,
    SlowRequests,
    /// restamp was killed.
    Killed,
    /// The workload had a sick or lost pod, and healthy ones, when restamp gave it the value.
    Short,
    /// The workload had no healthy pod, or was in the middle of a rollout, when restamp gave it the value.
    Unsettled,
    /// The value reached the pod by no rollout of restamp's.
    Undelivered,
    /// A pod of another workload had already soaked on the value.
    SoakedElsewhere,
    /// The pod holds old config.
    Stale,
    Terminating,
    /// The pod has yet to crash.
    NotYet,
    /// The pod has crashed, and was ready again just now.
    BetweenCrashes,
    /// The value fails only after the soak.
    Late,
    /// The value lets a pod run, and never turn ready.
    NeverReady,
    /// A StatefulSet waits for an unpinned pod that will never turn ready.
    Stuck,
    /// A StatefulSet waits for a pinned pod that will never turn ready.
    StuckOnPin,
    /// Its strategy is `OnDelete`.
    OnDelete,
    /// A rollout gave the workload a bad value on which pods turn ready before they crash.
    ReadyFirst,
    /// Some reader can have no first pod, or was rolled without one.
    NoFirstPod,
    /// restamp rolled a reader back from the value.
    RolledBack,
    /// restamp rolled a reader back from values that all worked for it.
    Misjudged,
    /// After that rollback, no pod on the old config failed soon enough to overturn the verdict.
    Unchallenged,
    /// A reader failed on the value that is missed, and no pod is left on it.
    NoPodLeft,
    /// One reader failed both on a bad value and on a broken release.
    FailedTwoWays,
    /// Each of its rollouts leaves it with no ready pod for a moment.
    GoesDown,
    /// The workload, or a reader whose release was broken, no longer reads the source.
    Dropped,
    /// A pod started on a value that came and went while no leader could record that.
    StartedUnwatched,
    /// A pod fails on its pins, and the present values would work.
    OldPin,
    /// A pod fails on config, and the present values would work.
    Curable,
    /// Before it was given the value, the workload had crashed for other reasons than config.
    CrashedBefore,
    /// Another write reached the pods of the rollout.
    Overtaken,
    /// A victim was given several bad values.
    SeveralBad,
    /// restamp had taken back a value on which a pod had soaked.
    TakenBack,
    /// The key's value before this one was bad too.
    BadAfterBad,
}

#[derive(Clone)]
pub struct Finding {
    pub check: Check,
    pub facts: BTreeSet<Fact>,
    pub at: i64,
    pub detail: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { check, facts, at, detail } = self;
        write!(f, "{check:?} {facts:?} at {:.3}: {detail}", *at as f64 / 1000.0)
    }
}

#[derive(Default)]
pub struct Oracle {
    pub findings: Vec<Finding>,
    /// Those that have excused something.
    pub limits: BTreeSet<Limit>,
    /// When restamp was not running, or saw changes that then died with it.
    pub downtime: Vec<Range<i64>>,
    /// A person has released values past their canaries.
    pub is_released: bool,
    /// In order of time.
    deliveries: Vec<Delivery>,
    /// Likewise, the trials on a first pod. Each has the revision that it began under.
    first_pods: Vec<Delivery>,
    rollbacks: Vec<Rollback>,
    /// By id, the pods that restamp has lately deleted or evicted: their workload, and when they were created.
    removals: BTreeMap<u64, (usize, i64)>,
    /// By workload.
    claims: Vec<Claim>,
    pace: Pace,
    /// How many of the world's incidents and writes it has seen.
    seen: (usize, usize),
}

fn waits_for(stored: &Manifest) -> Option<WaitReason> {
    Status::parse(stored.annotations.status.as_deref()).waiting.map(|waiting| waiting.reason)
}

/// What has befallen a workload since then.
fn hits(world: &World, number: usize, since: i64) -> impl Iterator<Item = Fact> {
    world.incidents_of(number, since).map(|incident| Fact::Hit(incident.cause))
}

fn has_crashed_before(world: &World, number: usize, time: i64) -> bool {
    let mut before = world.incidents_of(number, 0).take_while(|incident| incident.at < time);
    before.any(|one| matches!(one.cause, Cause::Outage | Cause::Sickness | Cause::FalseStart))
}

impl Oracle {
    pub fn report(
        &mut self,
        world: &World,
        check: Check,
        facts: impl IntoIterator<Item = Fact>,
        detail: impl fmt::Display,
    ) {
        let setting = [
            (world.is_pinned(), Fact::Pins),
            (world.is_slow, Fact::SlowRequests),
            (!self.downtime.is_empty(), Fact::Killed),
        ];
        let facts = facts.into_iter().chain(true_of(setting)).collect();
        if !self.findings.iter().any(|known| known.check == check && known.facts == facts) {
            self.findings.push(Finding { check, facts, at: world.now, detail: detail.to_string() });
        }
    }

    /// Whether `limit` applies. Call it only where a check would otherwise fail, since it counts.
    pub fn excuses(&mut self, limit: Limit, applies: bool) -> bool {
        self.limits.extend(applies.then_some(limit));
        applies
    }

    /// Since when restamp has been running.
    fn running_since(&self) -> i64 {
        self.downtime.last().map_or(0, |down| down.end)
    }

    /// Catches up with the world.
    pub fn watch(&mut self, world: &World) {
        let (incidents, writes) =
            std::mem::replace(&mut self.seen, (world.incidents.len(), world.writes.len()));
        for incident in world.incidents[incidents..].iter().filter(|one| !one.cause.is_config()) {
            self.pace.disturbed(world, incident.workload);
        }
        for write in &world.writes[writes..] {
            self.pace.rewritten(world, write.place);
        }
        self.pace.watch(world);
        self.note_soaks(world);
        self.check_pods(world);
        self.watch_first_pods(world);
    }

    /// The first workload, which rewrites its own config, was not slowed.
    pub fn report_loop(&mut self, world: &World, count: usize) {
        let detail = format!("{count} rollouts in the second hour");
        let goes_down = match world.workloads[0].stored {
            Manifest { strategy: Strategy::Rolling { surge: 1.., unavailable: 0 }, .. } => false,
            Manifest { strategy, replicas, .. } => strategy == Strategy::Recreate || replicas == 1,
        };
        self.report(world, Check::Loop, goes_down.then_some(Fact::GoesDown), detail);
    }

    /// While rollouts are stalled, and have not timed out.
    pub fn check_waits(&mut self, world: &World) {
        if let Err((check, detail)) = self.pace.check_waits(world, self.running_since()) {
            self.report(world, check, [], detail);
        }
    }
}

fn true_of(facts: impl IntoIterator<Item = (bool, Fact)>) -> impl Iterator<Item = Fact> {
    facts.into_iter().filter(|(is_true, _)| *is_true).map(|(_, fact)| fact)
}
