//! How many rollouts restamp may have in flight, and when it has to stop or to start, judged by pods.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    history::BAD,
    oracle::{Rule, TIME_TO_NOTICE, Violation, waits_for},
    pods::{Pod, SOAK, State},
    spread::{Key, key_of},
    world::{Revision, Values, World},
};
use crate::model::status::WaitReason;

/// After this long without progress, a rollout counts against its own namespace alone.
const STALL: i64 = 60_000;

/// A rollout that restamp began on a healthy workload, and that nothing else has touched.
struct Rollout {
    revision: Option<Revision>,
    began: i64,
}

/// The healthy workloads that restamp has rolled to a key's present value, each with the time of its first crash.
type Trial = BTreeMap<usize, Option<i64>>;

#[derive(Default)]
pub struct Pace {
    /// Those that have neither finished nor crashed.
    in_flight: BTreeMap<usize, Rollout>,
    trials: BTreeMap<(Key, u8), Trial>,
    /// Every workload that has had all its pods ready with a value, and that has been given it at all.
    succeeded: BTreeMap<(Key, u8), BTreeSet<usize>>,
    reached: BTreeMap<(Key, u8), BTreeSet<usize>>,
    /// When a pod last started, or a user last wrote.
    moved: i64,
}

impl Pace {
    /// restamp is about to roll a healthy workload to these values.
    pub fn rollout(
        &mut self,
        world: &World,
        number: usize,
        values: &Values,
    ) -> Result<(), Violation> {
        let (workload, limits) = (&world.workloads[number], &world.policy.pacing);
        // A repair passes every limit, so only workloads that no bad value has touched are counted.
        if workload.has_failed {
            return Ok(());
        }
        let namespace = workload.stored.namespace;
        // restamp counts a timeout from its decision, a moment before its write.
        let timeout = limits.timeout.as_millis() as i64 - 1_000;
        self.in_flight.retain(|_, rollout| world.now < rollout.began + timeout);
        self.in_flight.insert(number, Rollout { revision: None, began: world.now });
        let within = |other: &&usize| world.workloads[**other].stored.namespace == namespace;
        let moving = self.in_flight.values().filter(|rollout| world.now < rollout.began + STALL);
        if self.in_flight.keys().filter(within).count() > limits.max_rollouts * 4 / 5
            || moving.count() > limits.max_rollouts
        {
            return Rule::Share.broken(format!("{:?} are in flight", self.in_flight.keys()));
        }

        let is_new = |key, value| workload.pods.iter().all(|pod| pod.holds.get(key) != Some(value));
        for ((source, key), value) in values.iter().filter(|(key, value)| is_new(*key, *value)) {
            let id = (key_of(world, namespace, *source, key), *value);
            let count =
                |workloads: &BTreeMap<_, BTreeSet<_>>| workloads.get(&id).map_or(0, BTreeSet::len);
            let tried = self.trials.entry(id).or_default();
            let broken =
                tried.values().flatten().filter(|at| world.now > **at + TIME_TO_NOTICE).count();
            if BAD.contains(value)
                && broken >= limits.canaries
                && broken * 4 > count(&self.reached) + self.in_flight.len()
            {
                return Rule::Halt
                    .broken(format!("w{number} got {id:?}, which had broken {tried:?}"));
            }
            tried.insert(number, None);
            let trying = tried.keys().filter(|other| self.in_flight.contains_key(other)).count();
            if trying > count(&self.succeeded).max(limits.canaries) {
                return Rule::Ramp.broken(format!("{trying} try {id:?}: {tried:?}"));
            }
        }
        Ok(())
    }

    /// Notes the rollouts that have ended, and how.
    pub fn watch(&mut self, world: &World) {
        let has_crash = |number: usize| {
            let is_crashed = |pod: &Pod| matches!(pod.state, State::Crashed | State::Blocked);
            world.workloads[number].pods.iter().any(is_crashed)
        };
        self.in_flight.retain(|number, Rollout { revision, .. }| {
            let workload = &world.workloads[*number];
            let present = workload.stored.revision();
            *revision.get_or_insert_with(|| present.clone()) == present
                && !workload.is_rolled_out()
                && !has_crash(*number)
        });
        for (number, crashed) in self.trials.values_mut().flatten() {
            if has_crash(*number) {
                crashed.get_or_insert(world.now);
            }
        }
        for (number, workload) in world.workloads.iter().enumerate() {
            for pod in &workload.pods {
                for ((source, key), value) in &pod.holds {
                    let id = (key_of(world, workload.stored.namespace, *source, key), *value);
                    self.reached.entry(id).or_default().insert(number);
                    if pod.is_ready() {
                        self.succeeded.entry(id).or_default().insert(number);
                    }
                }
                self.moved = self.moved.max(pod.created + workload.start_time);
            }
        }
    }

    /// A key has another value, whose trial starts afresh.
    pub fn rewritten(&mut self, world: &World, key: Key) {
        self.trials.retain(|(other, _), _| *other != key);
        self.moved = self.moved.max(world.now);
    }

    /// A user or another rollout has changed a workload's pods.
    pub fn disturbed(&mut self, world: &World, number: usize) {
        self.in_flight.remove(&number);
        for trial in self.trials.values_mut() {
            trial.retain(|other, crashed| {
                *other != number || crashed.is_some_and(|at| world.now > at + TIME_TO_NOTICE)
            });
        }
        self.moved = self.moved.max(world.now);
    }

    /// Once every rollout has stalled, nobody waits for a slot but in a namespace that has one of them.
    pub fn check_waits(&self, world: &World, running_since: i64) -> Result<(), Violation> {
        if world.now < self.moved.max(running_since) + 2 * SOAK + STALL + TIME_TO_NOTICE {
            return Ok(());
        }
        for workload in &world.workloads {
            let stored = &workload.stored;
            let mut rivals = world.workloads.iter().filter(|other| {
                other.stored.namespace == stored.namespace || world.policy.defaults.group.is_some()
            });
            if !rivals.any(|other| !other.is_rolled_out())
                && waits_for(stored) == Some(WaitReason::MaxRollouts)
            {
                return Rule::Starved.broken(format!("w{} waits for a slot", stored.number));
            }
        }
        Ok(())
    }
}
