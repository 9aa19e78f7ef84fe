//! Judges trials on a first pod: how many pods they reach, set aside and take down.

use super::{Check, Oracle, TIME_TO_NOTICE, actions::Delivery, limits::Limit};
use crate::{
    history::{ERRING, Place},
    world::{
        Manifest, SOAK, Values, World,
        kubelet::Pod,
        truth::{Cause, Harm},
    },
};

/// A value that has failed is not tried again sooner.
const RETRY: i64 = 600_000;

impl World {
    /// The fewest ready pods that its rollout leaves while one stays. `None` if it has no such rollout.
    fn least_ready(&self, number: usize) -> Option<usize> {
        let stored = &self.workloads[number].stored;
        Some(stored.replicas.saturating_sub(stored.strategy.unavailable()?).max(1))
    }

    pub fn can_have_first_pod(&self, number: usize) -> bool {
        let stored = &self.workloads[number].stored;
        let can_spare_one = self.least_ready(number).is_some_and(|least| stored.replicas > least);
        self.policy.defaults.first_pod
            && ((stored.strategy.may_surge() && stored.replicas > 0) || can_spare_one)
    }

    /// Whether its rollout could take down one more of its ready pods.
    pub fn can_spare_pod(&self, number: usize) -> bool {
        let ready = self.workloads[number].active().filter(|pod| pod.is_ready()).count();
        self.least_ready(number).is_some_and(|least| ready > least)
    }
}

impl Oracle {
    /// restamp is about to begin a trial on a first pod, having read `values`.
    pub fn first_pod(&mut self, world: &World, new: &Manifest, values: Option<Values>) {
        self.check_hold(world, new.number);
        let mut trial = Delivery::new(world, new, values.unwrap_or_default(), false);
        // A value that its template pins is not on trial, even while every pod is down on it.
        let pins = world.workloads[new.number].stored.annotations.present_pins();
        trial.bad.retain(|(place @ (_, source, key), value)| {
            let Some(copy) = pins.0.get(&source.id()) else { return true };
            // A pod can hold a copy that has been deleted.
            let is_held = world.workloads[new.number].active().any(|pod| {
                pod.pins.0.get(&source.id()) == Some(copy)
                    && pod.holds.get(&(*source, *key)) == Some(value)
            });
            !is_held && world.value_in_copy(*place, copy) != Some(*value)
        });
        let is_retry = |(place, value): &(Place, u8)| {
            let mut earlier = self.first_pods.iter().chain(&self.deliveries);
            let is_same = |it: &(Place, u8)| world.is_same_key(it.0, *place) && it.1 == *value;
            earlier.any(|one| one.at + RETRY <= world.now && one.bad.iter().any(is_same))
        };
        if !trial.bad.iter().any(is_retry) {
            self.check_spread(world, &trial);
        }
        self.first_pods.push(Delivery { is_refused: !trial.could_try_one, ..trial });
    }

    /// A budget has refused an eviction.
    pub fn refusal(&mut self, number: usize) {
        if let Some(trial) = self.first_pods.iter_mut().rfind(|one| one.workload == number) {
            trial.is_refused = true;
        }
    }

    pub(super) fn has_first_pod_soaked(&self, number: usize, values: &Values) -> bool {
        let last = self.first_pods.iter().rfind(|one| one.workload == number);
        last.is_some_and(|one| one.has_soaked && one.values == *values)
    }

    pub(super) fn lacks_first_pod(&self, world: &World, number: usize) -> bool {
        let is_untried = |one: &Delivery| {
            let mut trials = self.first_pods.iter().filter(|it| it.workload == number);
            one.workload == number && !trials.any(|it| it.has_soaked && it.values == one.values)
        };
        !world.can_have_first_pod(number) || self.deliveries.iter().any(is_untried)
    }

    /// Whether it was given a value that errs, or its alerts could not show that it was not.
    pub(super) fn may_have_erred(&mut self, world: &World, number: usize) -> bool {
        let has_control =
            world.rule.is_some_and(|it| it.names_pods) && !self.lacks_first_pod(world, number);
        let mut own =
            self.first_pods.iter().chain(&self.deliveries).filter(|it| it.workload == number);
        own.any(|trial| trial.values.values().any(|value| *value == ERRING))
            || self.excuses(Limit::Unwarned, world.have_all_erred && !has_control)
    }

    /// restamp is about to roll a workload to `values`.
    pub(super) fn check_erring(&mut self, world: &World, number: usize, values: &Values) {
        let writes = world.writes.iter().filter(|write| write.value == Some(ERRING));
        let is_unwarned = writes.map(|it| it.at).max() <= Some(world.unwarned_until);
        // A person reverts a rollout, to the value that reached its old pods unwarned.
        let is_revert = world.workloads[number].active().any(|pod| {
            self.delivery_of(number, &pod.revision).is_some_and(|one| one.values == *values)
        });
        // Or does so just after the last of them has gone, whose alert counted against the rollout.
        let mut own = self.deliveries.iter().rev().filter(|one| one.workload == number);
        let is_revert = is_revert
            || (own.nth(1).is_some_and(|one| one.values == *values)
                && world.workloads[number].active().any(|pod| world.now < pod.started + 2 * SOAK));
        if values.values().any(|value| *value == ERRING)
            && !self.excuses(Limit::Unwarned, is_unwarned || is_revert)
        {
            self.report(world, Check::Erring, [], format!("w{number} rolls to a value that errs"));
        }
    }

    /// restamp is about to delete or evict a pod.
    pub fn removal(&mut self, world: &World, number: usize, id: u64) {
        self.check_churn(world, number, id);
        let Some(trial) = self.first_pods.iter_mut().rfind(|one| one.workload == number) else {
            return;
        };
        let mut pods = world.workloads[number].active();
        let is_down = |pod: &Pod| pod.id == id && !pod.is_healthy() && pod.created < trial.at;
        trial.replaced_down += usize::from(pods.any(is_down));
    }

    /// restamp is about to evict a pod, which no budget forbids.
    pub fn eviction(&mut self, world: &World, number: usize, id: u64) {
        let is_ready = world.workloads[number].active().any(|pod| pod.id == id && pod.is_ready());
        let heard = world.now - if world.is_slow { 30_000 } else { 1_000 };
        let is_news = world.incidents_of(number, heard).next().is_some()
            || world.workloads[number].active().any(|pod| pod.is_lost && pod.turned >= heard);
        if is_ready && !world.can_spare_pod(number) && !self.excuses(Limit::Latency, is_news) {
            self.report(world, Check::TookDown, [], format!("pod {id} of w{number} was evicted"));
        }
    }

    pub fn watch_first_pods(&mut self, world: &World) {
        for (number, workload) in world.workloads.iter().enumerate() {
            let Some(at) = self.first_pods.iter().rposition(|one| one.workload == number) else {
                continue;
            };
            let trial = &mut self.first_pods[at];
            let has_soaked = |pod: &Pod| {
                pod.is_ready() && pod.holds == trial.values && world.now - pod.started >= SOAK
            };
            trial.has_soaked = trial.has_soaked || workload.active().any(has_soaked);
            self.check_reach(world, at);
            self.check_aside(world, number);
        }
    }

    /// Counts the pods that hold a bad value of a trial, while its workload has not rolled.
    fn check_reach(&mut self, world: &World, at: usize) {
        let trial = &self.first_pods[at];
        let (number, workload) = (trial.workload, &world.workloads[trial.workload]);
        let Some(&(place @ (_, source, key), value)) =
            trial.bad.iter().find(|((_, source, key), value)| {
                let pods = workload.active().filter(|pod| pod.revision == trial.revision);
                pods.filter(|pod| pod.holds.get(&(*source, *key)) == Some(value)).count() > 1
            })
        else {
            return;
        };
        let holders = workload.active().filter(|pod| pod.holds.get(&(source, key)) == Some(&value));
        // Where no copy of an earlier value exists, or none that works, a pin gives a pod what the source would.
        let is_unprotected = world.incidents_of(number, 0).any(|one| {
            one.cause == Cause::PinTrouble
                || (one.cause.is_config() && one.values.get(&(source, key)) != Some(&value))
        });
        let pins = workload.stored.annotations.present_pins();
        let is_live = |pod: &&Pod| match pod.pins.0.get(&source.id()) {
            Some(copy) => is_unprotected && pins.0.get(&source.id()) == Some(copy),
            None => true,
        };
        let live = holders.clone().filter(is_live).count();
        let write = world.writes.iter().rfind(|it| it.place == place && it.value == Some(value));
        let written = write.map_or(trial.at, |write| write.at.min(trial.at));
        let mut since = world.incidents_of(number, written - TIME_TO_NOTICE * 4);
        let is_of_down_pods = holders.clone().count() <= 1 + trial.replaced_down;
        let is_disturbed = since.any(|one| !(one.cause.is_config() && one.values == trial.values))
            || self
                .deliveries
                .iter()
                .any(|one| one.workload == number && one.at + RETRY > trial.at);
        let is_late = matches!(
            world.harm(number, place, value),
            Some((Harm::CrashesAfter(_), Cause::RevokedValue))
        );
        let has_rolled = self.deliveries.iter().any(|it| it.workload == number && it.at > trial.at);
        if workload.stored.is_at(&trial.revision)
            && !has_rolled
            && !is_late
            && !self.excuses(
                Limit::ReadsLive,
                is_of_down_pods || (holders.count() - live <= 1 && is_disturbed),
            )
        {
            let detail =
                format_args!("several pods of w{number} have {value} for {place:?}, untried");
            self.report(world, Check::Pods, [], detail);
        }
    }

    fn check_aside(&mut self, world: &World, number: usize) {
        let mut aside = world.workloads[number].active().filter_map(|pod| pod.aside);
        let Some((since, _)) = aside.next() else { return };
        // A release that is undone before restamp can act on it leaves the trial as it was.
        let mut own = world.workloads[number].active().filter(|pod| pod.aside.is_some());
        let is_back = own.all(|pod| world.workloads[number].stored.is_at(&pod.revision));
        let is_by_owner = |cause| match cause {
            Cause::Release | Cause::Undo => !is_back,
            _ => matches!(cause, Cause::ScaleUp | Cause::ScaleDown),
        };
        let ended = world.incidents_of(number, since).find(|one| is_by_owner(one.cause));
        let longest = 2 * (world.policy.pacing.timeout.as_millis() as i64 + SOAK);
        let ended = ended.map_or(since + longest, |incident| incident.at);
        if aside.next().is_some() || world.now > ended.max(self.running_since()) + TIME_TO_NOTICE {
            self.report(world, Check::Aside, [], format!("w{number} has a pod aside"));
        }
    }
}
