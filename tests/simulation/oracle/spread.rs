//! How far restamp may take a bad value: to as many workloads as there are canaries, and in each to
//! one pod.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Check, Fact, Oracle, TIME_TO_NOTICE,
    actions::{Condition, Delivery},
    has_crashed_before, hits,
    limits::Limit,
    true_of,
};
use crate::{
    history::{CRASHING, NEVER_READY, Place, SLOW_CRASH, Strategy},
    world::{World, truth::Cause},
};

/// Since when a key has had only values that fail every program. While a key has victims, its next
/// value is for them alone, so bad after bad counts as one.
fn bad_since(world: &World, place: Place) -> i64 {
    let is_bad =
        |value: u8| CRASHING.contains(&value) || [SLOW_CRASH, NEVER_READY].contains(&value);
    let writes = world.writes.iter().rev().filter(|write| write.place == place);
    let streak = writes.take_while(|write| write.value.is_some_and(is_bad));
    streak.last().map_or(world.written(place), |write| write.at)
}

impl Delivery {
    /// Whether it risks a workload that has something to lose.
    fn is_trial(&self, world: &World) -> bool {
        self.condition != Condition::Unsettled
            && world.workloads[self.workload].stored.strategy != Strategy::OnDelete
    }

    /// Whether a pod ran with a bad value of it, which may have been replaced before any could.
    fn has_harmed(&self, world: &World) -> bool {
        world.incidents_of(self.workload, self.at).any(|incident| incident.cause.is_config())
    }

    /// Why it does not count against the bound for this key, if it does not.
    fn excuse(&self, world: &World, place @ (_, source, key): Place) -> Option<Limit> {
        let all = || world.incidents_of(self.workload, 0);
        let since = || all().filter(|incident| incident.at >= self.at);
        let mut before = all().filter(|one| one.at < self.at && one.cause.is_config());
        let is_repair = before.any(|failure| {
            let others = world.harmful(self.workload, &failure.values);
            self.bad.len() > 1
                || others.map(|(place, ..)| (place.1, place.2)).any(|other| other != (source, key))
        });
        let failed = since().find(|incident| incident.cause.is_config()).map(|one| one.at);
        // A later value of the key needs this workload again. A pod that only stays unready shows
        // nothing until the timeout.
        let is_rewritten = self.bad.iter().any(|(place, _)| world.written(*place) > self.at);
        let is_silent = self.bad.iter().all(|(_, value)| *value == NEVER_READY);
        let timeout = if is_silent { world.policy.pacing.timeout.as_millis() as i64 } else { 0 };
        let until =
            failed.filter(|_| !is_rewritten).map_or(i64::MAX, |at| at + timeout + TIME_TO_NOTICE);
        let mut pods = world.workloads[self.workload].active();
        let still_holds =
            pods.any(|pod| pod.holds.get(&(source, key)).copied() == world.value(place));
        let is_cut_short = since().take_while(|incident| incident.at <= until).any(|incident| {
            !(incident.cause.is_config()
                || matches!(incident.cause, Cause::ScaleUp | Cause::Sickness | Cause::Restart)
                || (incident.cause == Cause::Undo && still_holds)
                || (self.is_by_user && incident.at == self.at))
        });
        let has_lost_node = world.workloads[self.workload].pods.iter().any(|pod| pod.is_frozen);
        let had_no_pod = (self.is_refused || has_lost_node) && !still_holds && failed.is_none();
        (is_repair.then_some(Limit::AllKeysAtOnce))
            .or(is_cut_short.then_some(Limit::CutShort))
            .or(had_no_pod.then_some(Limit::NoFirstPod))
    }
}

impl Oracle {
    /// restamp is about to make this delivery.
    pub(super) fn check_spread(&mut self, world: &World, new: &Delivery) {
        for (place, value) in new.bad.iter().filter(|_| new.is_trial(world)) {
            let (number, since) = (new.workload, bad_since(world, *place));
            let is_picky = world
                .workloads
                .iter()
                .enumerate()
                .any(|(other, _)| world.harm(other, *place, *value).is_none());
            // A proof holds for the images that ran it, so each image has its own trials.
            let is_alike = |one: &Delivery| {
                !is_picky || one.revision.template.image == new.revision.template.image
            };
            let all = self.deliveries.iter().merge_by(&self.first_pods, |a, b| a.at <= b.at);
            let earlier = all.filter(|one| {
                one.at >= since
                    && one.is_trial(world)
                    && one.bad.iter().any(|(other, _)| world.is_same_key(*other, *place))
                    && is_alike(one)
                    && (one.at >= world.written(*place) || one.has_harmed(world))
                    && (!one.is_by_user || world.now > one.at + TIME_TO_NOTICE)
            });
            let mut victims: BTreeMap<usize, &Delivery> =
                earlier.map(|one| (one.workload, one)).collect();
            if victims.insert(number, new).is_some() {
                continue;
            }
            let wave = |number: usize| world.workloads[number].stored.wave;
            let judge = |victims: &[&Delivery]| {
                let is_early = victims.iter().any(|one| wave(one.workload) < wave(number))
                    && !world.has_failed(number);
                let is_counted = victims.iter().any(|one| one.workload == number);
                let is_over = victims.len() > world.policy.pacing.canaries;
                is_over
                    .then_some(Check::Spread)
                    .or(is_early.then_some(Check::Wave))
                    .filter(|_| is_counted)
            };
            let mut victims: Vec<_> = victims.into_values().collect();
            if judge(&victims).is_none() {
                continue;
            }
            let excuses: Vec<_> =
                victims.iter().filter_map(|one| one.excuse(world, *place)).collect();
            victims.retain(|one| one.excuse(world, *place).is_none());
            let Some(check) = judge(&victims) else {
                self.limits.extend(excuses);
                continue;
            };
            let names: Vec<_> = victims.iter().map(|one| one.workload).collect();
            let has_several = |one: &&Delivery| {
                let mut given =
                    self.deliveries.iter().filter(|other| other.workload == one.workload);
                given.any(|other| world.harmful(other.workload, &other.values).count() > 1)
            };
            let facts: Vec<_> = true_of([
                (
                    victims.iter().any(|one| has_crashed_before(world, one.workload, one.at)),
                    Fact::CrashedBefore,
                ),
                (victims.iter().any(has_several), Fact::SeveralBad),
                (victims.iter().any(|one| one.condition == Condition::Short), Fact::Short),
                (victims.iter().any(|one| one.at < world.written(*place)), Fact::BadAfterBad),
                (self.has_soaked_elsewhere(world, number, *place, *value), Fact::SoakedElsewhere),
            ])
            .chain(world.harm(number, *place, *value).map(|(_, cause)| Fact::Hit(cause)))
            .chain(victims.iter().flat_map(|one| hits(world, one.workload, since)))
            .collect();
            self.report(
                world,
                check,
                facts,
                format!("{place:?} went to {names:?}, last to w{number}"),
            );
        }
    }

    /// Whether this value works for another workload that has been given it, or once did.
    pub(super) fn has_soaked_elsewhere(
        &self,
        world: &World,
        number: usize,
        place @ (_, source, key): Place,
        value: u8,
    ) -> bool {
        self.deliveries.iter().filter(|one| one.workload != number).any(|one| {
            let own = (world.workloads[one.workload].stored.namespace, source, key);
            world.is_same_key(own, place)
                && one.values.get(&(source, key)) == Some(&value)
                && one.bad.iter().all(|(other, _)| *other != own)
                && (one.has_soaked || world.harm(one.workload, own, value).is_none())
        })
    }

    /// Counts the pods that restamp's last rollout of each workload has given a bad value.
    pub(super) fn check_pods(&mut self, world: &World) {
        for (number, workload) in world.workloads.iter().enumerate() {
            let Some(last) = self.deliveries.iter().rfind(|one| one.workload == number) else {
                continue;
            };
            if last.is_by_user || !last.could_try_one || !last.is_trial(world) {
                continue;
            }
            let reached = |((_, source, key), value): &&(Place, u8)| {
                let pods = workload.active().filter(|pod| pod.revision == last.revision);
                // One that starts once the value works is not harmed by it.
                let harmed = pods.filter(|pod| pod.fails_on_config());
                harmed.filter(|pod| pod.holds.get(&(*source, *key)) == Some(value)).count() > 1
            };
            let Some(&(place, value)) = last.bad.iter().find(reached) else { continue };
            let mut earlier = self.first_pods.iter().filter(|one| one.at <= last.at);
            let first = earlier.rfind(|one| one.workload == number);
            let first = first.filter(|one| one.values == last.values);
            let during = first.iter().flat_map(|one| world.incidents_of(number, one.at));
            let causes: Vec<_> = during.filter(|it| it.at <= last.at).map(|it| it.cause).collect();
            let has = |any: &[Cause]| causes.iter().any(|cause| any.contains(cause));
            let is_refused = first.is_some_and(|one| one.is_refused);
            if !self.excuses(Limit::NoFirstPod, is_refused || has(&[Cause::NoRoom, Cause::NoImage]))
                && !self.excuses(Limit::CutShort, has(&[Cause::ScaleDown, Cause::DeadNode]))
            {
                let detail = format_args!("several pods of w{number} have {value} for {place:?}");
                self.report(world, Check::Pods, [], detail);
            }
        }
    }
}
