//! How far restamp may take a bad value, judged by which pods were given it and crashed.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    history::{BAD, SLOW_BAD, SourceName},
    oracle::{Rule, Violation},
    pods::{Pod, State},
    world::{Revision, Values, Workload, World},
};

/// Long enough for restamp to see a crash, even if it was down and its watches lag.
const TIME_TO_NOTICE: i64 = 90_000;

/// A key of a source, in one namespace or with `None` in all of a group.
type Key = (Option<usize>, SourceName, &'static str);

#[derive(Default)]
pub struct Spread {
    /// The healthy workloads that restamp has rolled to a bad value of each key since it was last
    /// good, with the time at which each was first seen to crash.
    victims: BTreeMap<Key, BTreeMap<usize, Option<i64>>>,
    /// The workloads that have crashed with a key, but not as its canaries. Its next value may be a repair for them.
    others: BTreeSet<(usize, SourceName, &'static str)>,
    /// The rollouts that restamp began on healthy workloads, and that nothing else has touched.
    in_flight: BTreeMap<usize, Option<Revision>>,
}

fn is_bad(value: u8) -> bool {
    matches!(value, BAD | SLOW_BAD)
}

fn key_of(world: &World, namespace: usize, source: SourceName, key: &'static str) -> Key {
    let is_shared = world.policy.defaults.group.is_some() && !matches!(source, SourceName::Own(_));
    ((!is_shared).then_some(namespace), source, key)
}

fn is_healthy(workload: &Workload) -> bool {
    let is_well = |pod: &Pod| {
        pod.is_ready() && !pod.is_doomed() && pod.revision == workload.stored.revision()
    };
    workload.stored.replicas > 0
        && workload.pods.len() == workload.stored.replicas
        && workload.pods.iter().all(is_well)
}

impl Spread {
    /// restamp is about to roll a workload to these values.
    pub fn rollout(
        &mut self,
        world: &World,
        number: usize,
        values: &Values,
    ) -> Result<(), Violation> {
        let (workload, limits) = (&world.workloads[number], &world.policy.pacing);
        if !is_healthy(workload) {
            self.in_flight.remove(&number);
            return Ok(());
        }
        let namespace = workload.stored.namespace;
        for ((source, key), _) in values.iter().filter(|(_, value)| is_bad(**value)) {
            let victims = self.victims.entry(key_of(world, namespace, *source, key)).or_default();
            if self.others.contains(&(number, *source, key)) {
                continue;
            }
            let lower = victims
                .keys()
                .find(|other| world.workloads[**other].stored.wave < workload.stored.wave);
            if let Some(lower) =
                lower.filter(|_| !victims.contains_key(&number) && !workload.has_crashed)
            {
                return Err(Violation {
                    rule: Rule::Wave,
                    detail: format!("w{number} got {source:?} {key} after w{lower}"),
                });
            }
            victims.insert(number, None);
            if victims.len() > limits.canaries {
                return Err(Violation {
                    rule: Rule::Spread,
                    detail: format!("{source:?} {key} broke {victims:?}"),
                });
            }
        }

        // A repair needs no slot, so only workloads that no bad value has touched are counted.
        if workload.has_crashed {
            return Ok(());
        }
        self.in_flight.insert(number, None);
        let own = self
            .in_flight
            .keys()
            .filter(|other| world.workloads[**other].stored.namespace == namespace)
            .count();
        if own > limits.max_rollouts * 4 / 5 || self.in_flight.len() > limits.max_rollouts {
            return Err(Violation {
                rule: Rule::Share,
                detail: format!("{:?} are in flight", self.in_flight.keys()),
            });
        }
        Ok(())
    }

    /// Notes the crashes, and the rollouts that have ended.
    pub fn watch(&mut self, world: &World) {
        let has_crash = |number: usize| {
            world.workloads[number]
                .pods
                .iter()
                .any(|pod| matches!(pod.state, State::Crashed | State::Blocked))
        };
        for (number, crashed) in self.victims.values_mut().flatten() {
            if has_crash(*number) {
                crashed.get_or_insert(world.now);
            }
        }
        for (number, workload) in world.workloads.iter().enumerate() {
            let crashed = workload.pods.iter().filter(|pod| pod.state == State::Crashed);
            for ((source, key), _) in crashed.flat_map(|pod| &pod.holds) {
                let victims =
                    self.victims.get(&key_of(world, workload.stored.namespace, *source, key));
                if !victims.is_some_and(|victims| victims.contains_key(&number)) {
                    self.others.insert((number, *source, key));
                }
            }
        }
        self.in_flight.retain(|number, revision| {
            let Workload { stored, pods, .. } = &world.workloads[*number];
            let is_done = pods.len() == stored.replicas
                && pods.iter().all(|pod| pod.is_ready() && pod.revision == stored.revision());
            *revision.get_or_insert(stored.revision()) == stored.revision()
                && !is_done
                && !has_crash(*number)
        });
    }

    /// A key has another value. Bad after bad goes to the same victims, if they still read it.
    pub fn rewritten(
        &mut self,
        world: &World,
        namespace: usize,
        source: SourceName,
        key: &'static str,
        value: Option<u8>,
    ) {
        let victims = self.victims.entry(key_of(world, namespace, source, key)).or_default();
        victims.retain(|number, _| {
            let stored = &world.workloads[*number].stored;
            let reads = stored
                .template
                .reads
                .iter()
                .any(|read| read.source == source && read.key.is_none_or(|read| read == key));
            value.is_some_and(is_bad)
                && reads
                && stored.replicas > 0
                && !world.workloads[*number].is_disturbed
        });
    }

    /// A user has changed a workload's pods. If that was before restamp could see it fail, it showed nothing.
    pub fn disturbed(&mut self, world: &World, number: usize) {
        self.in_flight.remove(&number);
        for victims in self.victims.values_mut() {
            victims.retain(|other, crashed| {
                *other != number || crashed.is_some_and(|at| world.now > at + TIME_TO_NOTICE)
            });
        }
    }
}
