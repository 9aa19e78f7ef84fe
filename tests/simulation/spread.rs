//! How far restamp may take a bad value, judged by which pods were given it and failed.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    history::{BAD, LATE_CRASH, SourceName},
    oracle::{Rule, TIME_TO_NOTICE, Violation},
    pods::{Pod, State},
    world::{Values, World},
};

/// A key of a source, in one namespace or with `None` in all of a group.
pub type Key = (Option<usize>, SourceName, &'static str);

pub fn key_of(world: &World, namespace: usize, source: SourceName, key: &'static str) -> Key {
    ((!world.is_replicated(source)).then_some(namespace), source, key)
}

/// A healthy workload that a rollout has taken to a bad value.
#[derive(Debug)]
struct Victim {
    /// When restamp has to know of it. Of its own rollouts it knows at once.
    known: i64,
    crashed: Option<i64>,
}

#[derive(Default)]
pub struct Spread {
    /// The victims of each key since it was last good.
    victims: BTreeMap<Key, BTreeMap<usize, Victim>>,
    /// The workloads that have failed with a key, but not as its canaries. Its next value may be a repair for them.
    others: BTreeSet<(usize, SourceName, &'static str)>,
}

/// The keys whose values fail a canary within its soak.
fn bad_keys(values: &Values) -> impl Iterator<Item = (SourceName, &'static str)> {
    let bad = values.iter().filter(|(_, value)| BAD.contains(value) && **value != LATE_CRASH);
    bad.map(|(key, _)| *key)
}

impl Spread {
    /// restamp is about to roll a healthy workload to these values.
    pub fn rollout(
        &mut self,
        world: &World,
        number: usize,
        values: &Values,
    ) -> Result<(), Violation> {
        let workload = &world.workloads[number];
        // One that was rolled back from several bad values cannot show which of them breaks it again.
        if workload.has_failed && bad_keys(values).count() > 1 {
            for (source, key) in bad_keys(values) {
                let victims =
                    self.victims.entry(key_of(world, workload.stored.namespace, source, key));
                victims.or_default().remove(&number);
            }
            return Ok(());
        }
        for (source, key) in bad_keys(values) {
            if self.others.contains(&(number, source, key)) {
                continue;
            }
            let victims = self
                .victims
                .entry(key_of(world, workload.stored.namespace, source, key))
                .or_default();
            if victims.insert(number, Victim { known: world.now, crashed: None }).is_some() {
                continue;
            }
            let mut known = victims
                .iter()
                .filter(|(_, victim)| victim.known <= world.now)
                .map(|(other, _)| *other);
            if known.clone().count() > world.policy.pacing.canaries {
                return Rule::Spread.broken(format!("{source:?} {key} broke {victims:?}"));
            }
            if let Some(lower) =
                known.find(|other| world.workloads[*other].stored.wave < workload.stored.wave)
                && !workload.has_failed
            {
                return Rule::Wave.broken(format!("w{number} got {source:?} {key} after w{lower}"));
            }
        }
        Ok(())
    }

    /// A user's release of a healthy workload takes these values with it, and counts as a canary.
    pub fn carried(&mut self, world: &World, number: usize, values: &Values) {
        for (source, key) in bad_keys(values) {
            let key = key_of(world, world.workloads[number].stored.namespace, source, key);
            let victim = Victim { known: world.now + TIME_TO_NOTICE, crashed: None };
            self.victims.entry(key).or_default().insert(number, victim);
        }
    }

    /// Notes the crashes.
    pub fn watch(&mut self, world: &World) {
        let is_crashed = |pod: &Pod| matches!(pod.state, State::Crashed | State::Blocked);
        for (number, victim) in self.victims.values_mut().flatten() {
            if world.workloads[*number].pods.iter().any(is_crashed) {
                victim.crashed.get_or_insert(world.now);
            }
        }
        for (number, workload) in world.workloads.iter().enumerate() {
            let failed = workload.pods.iter().filter(|pod| pod.has_failed());
            for (source, key) in failed.flat_map(|pod| pod.holds.keys()) {
                let victims =
                    self.victims.get(&key_of(world, workload.stored.namespace, *source, key));
                if !victims.is_some_and(|victims| victims.contains_key(&number)) {
                    self.others.insert((number, *source, key));
                }
            }
        }
    }

    /// A key has another value. Bad after bad goes to the same victims, if they still read it.
    pub fn rewritten(&mut self, world: &World, key: Key, value: Option<u8>) {
        self.victims.entry(key).or_default().retain(|number, _| {
            let workload = &world.workloads[*number];
            value.is_some_and(|value| BAD.contains(&value) && value != LATE_CRASH)
                && !workload.is_disturbed
        });
    }

    /// A user has changed a workload's pods. If that was before restamp could see it fail, it showed nothing.
    pub fn disturbed(&mut self, world: &World, number: usize) {
        for victims in self.victims.values_mut() {
            victims.retain(|other, victim| {
                *other != number || victim.crashed.is_some_and(|at| world.now > at + TIME_TO_NOTICE)
            });
        }
    }
}
