//! How many rollouts restamp may have in flight, and when it has to stop or to start, judged by pods.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, TIME_TO_NOTICE, waits_for};
use crate::{
    history::{Place, Strategy},
    model::change::status::WaitReason,
    world::{Revision, SOAK, Values, World, kubelet::State},
};

/// After this long without progress, a rollout counts against its own namespace alone.
const STALL: i64 = 60_000;

/// A rollout that restamp began on a healthy workload, and that nothing else has touched.
struct Rollout {
    revision: Option<Revision>,
    began: i64,
}

/// The healthy workloads that restamp has rolled to a key's present value, each with the time of its first crash.
type Trial = BTreeMap<usize, Option<i64>>;

/// A key, which stands for all its replicas, and a value.
type Id = (Place, u8);

fn id_of(world: &World, place @ (_, source, key): Place, value: u8) -> Id {
    let first = (0, source, key);
    (if world.is_same_key(place, first) { first } else { place }, value)
}

#[derive(Default)]
pub struct Pace {
    /// Those that have neither finished nor crashed.
    in_flight: BTreeMap<usize, Rollout>,
    trials: BTreeMap<Id, Trial>,
    /// Every workload that has had all its pods ready with a value, and that has been given it at all.
    succeeded: BTreeMap<Id, BTreeSet<usize>>,
    reached: BTreeMap<Id, BTreeSet<usize>>,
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
    ) -> Result<(), (Check, String)> {
        let (workload, limits) = (&world.workloads[number], &world.policy.pacing);
        // A repair passes every limit, so only workloads that no bad value has touched are counted.
        if world.has_failed(number) {
            return Ok(());
        }
        let namespace = workload.stored.namespace;
        // restamp counts a timeout from its decision, a moment before its write.
        let timeout = limits.timeout.as_millis() as i64 - 1_000;
        self.in_flight.retain(|_, rollout| world.now < rollout.began + timeout);
        if workload.stored.strategy != Strategy::OnDelete {
            self.in_flight.insert(number, Rollout { revision: None, began: world.now });
        }
        let within = |other: &&usize| world.workloads[**other].stored.namespace == namespace;
        let moving = self.in_flight.values().filter(|rollout| world.now < rollout.began + STALL);
        if self.in_flight.keys().filter(within).count() > limits.max_rollouts * 4 / 5
            || moving.count() > limits.max_rollouts
        {
            return Err((Check::Share, format!("{:?} are in flight", self.in_flight.keys())));
        }

        let is_new = |key, value| workload.active().all(|pod| pod.holds.get(key) != Some(value));
        for ((source, key), value) in values.iter().filter(|(key, value)| is_new(*key, *value)) {
            let id = id_of(world, (namespace, *source, key), *value);
            let count =
                |workloads: &BTreeMap<_, BTreeSet<_>>| workloads.get(&id).map_or(0, BTreeSet::len);
            let tried = self.trials.entry(id).or_default();
            let broken =
                tried.values().flatten().filter(|at| world.now > **at + TIME_TO_NOTICE).count();
            if world.harm(number, (namespace, *source, key), *value).is_some()
                && broken >= limits.canaries
                && broken * 4 > count(&self.reached) + self.in_flight.len()
            {
                let detail = format!("w{number} got {id:?}, which had broken {tried:?}");
                return Err((Check::Halt, detail));
            }
            tried.insert(number, None);
            let trying = tried.keys().filter(|other| self.in_flight.contains_key(other)).count();
            if trying > count(&self.succeeded).max(limits.canaries) {
                return Err((Check::Ramp, format!("{trying} try {id:?}: {tried:?}")));
            }
        }
        Ok(())
    }

    /// Notes the rollouts that have ended, and how.
    pub fn watch(&mut self, world: &World) {
        let has_crash = |number: usize| {
            let mut pods = world.workloads[number].active();
            pods.any(|pod| matches!(pod.state, State::Crashed | State::Blocked))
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
                    let id = id_of(world, (workload.stored.namespace, *source, key), *value);
                    self.reached.entry(id).or_default().insert(number);
                    if pod.is_ready() {
                        self.succeeded.entry(id).or_default().insert(number);
                    }
                }
                self.moved = self.moved.max(pod.created + workload.setup.start_time);
            }
        }
    }

    /// A key has another value, whose trial starts afresh.
    pub fn rewritten(&mut self, world: &World, place: Place) {
        self.trials.retain(|(other, _), _| !world.is_same_key(*other, place));
        self.moved = self.moved.max(world.now);
    }

    /// A user, a trouble or another rollout has changed a workload's pods.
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
    pub fn check_waits(&self, world: &World, running_since: i64) -> Result<(), (Check, String)> {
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
                return Err((Check::Starved, format!("w{} waits for a slot", stored.number)));
            }
        }
        Ok(())
    }
}
