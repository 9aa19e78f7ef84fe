//! Judges each rollout, rollback and verdict of restamp's as it is written.

use super::{Check, Fact, Oracle, hits, limits::Limit};
use crate::{
    history::{ERRING, Place},
    model::change::config_change::{ConfigChange, ReaderOutcome},
    world::{Manifest, Revision, SOAK, Values, Workload, World, kubelet::Pod, truth::Cause},
};

/// Kubernetes' times are whole seconds, so a start this close to a write cannot be placed.
const UNCLEAR: i64 = 3_000;
/// A removal leaves no time behind, and is dated by its arrival.
const UNDATED: i64 = 13_000;
/// A pod that has been ready this long has soaked, however seldom restamp looks.
const SOAKED: i64 = SOAK + 20_000;

/// In this time restamp may remove each pod of a workload and its successor, and those of one trial's attempts.
const CHURN_WINDOW: i64 = 120_000;
const CHURN_MARGIN: usize = 4;

/// How a workload stood.
#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Healthy,
    /// Healthy, but for some pods that are sick or on a dead node.
    Short,
    Unsettled,
}

impl Condition {
    fn of(workload: &Workload) -> Self {
        let is_settled = |pod: &Pod| {
            let is_sick = workload.sick_slot == Some(pod.slot);
            workload.stored.is_at(&pod.revision) && (pod.is_healthy() || is_sick || pod.is_frozen)
        };
        if workload.is_healthy() {
            Self::Healthy
        } else if workload.healthy() > 0 && workload.active().all(is_settled) {
            Self::Short
        } else {
            Self::Unsettled
        }
    }

    pub fn fact(self) -> Option<Fact> {
        match self {
            Self::Healthy => None,
            Self::Short => Some(Fact::Short),
            Self::Unsettled => Some(Fact::Unsettled),
        }
    }
}

/// A new revision that takes config to a workload.
pub struct Delivery {
    pub at: i64,
    pub workload: usize,
    pub is_by_user: bool,
    pub revision: Revision,
    pub values: Values,
    pub condition: Condition,
    /// What its healthy pods held.
    pub before: Values,
    /// The values that are new to the workload, and that fail its pods within a soak.
    pub bad: Vec<(Place, u8)>,
    /// Its settings and its strategy would have let one pod go first.
    pub could_try_one: bool,
    /// A budget or its strategy has left its first pod no place.
    pub is_refused: bool,
    /// How many older pods that were down restamp has replaced since.
    pub replaced_down: usize,
    /// One of its pods has soaked.
    pub has_soaked: bool,
}

impl Delivery {
    pub(super) fn new(world: &World, new: &Manifest, values: Values, is_by_user: bool) -> Self {
        let (number, workload) = (new.number, &world.workloads[new.number]);
        let is_new = |(_, source, key): Place, value| {
            let mut running = workload.active().filter(|pod| pod.is_running());
            running.all(|pod| pod.holds.get(&(source, key)) != Some(&value))
        };
        let bad = world
            .harmful(number, &values)
            .filter(|(place, value, harm, _)| harm.shows_in_soak() && is_new(*place, *value))
            .map(|(place, value, ..)| (place, value))
            .collect();
        let could_try_one = world.can_have_first_pod(number)
            && (new.strategy.may_surge() || world.can_spare_pod(number));
        let healthy = workload.active().find(|pod| pod.is_healthy());
        Self {
            at: world.now,
            workload: number,
            is_by_user,
            revision: new.revision(),
            values,
            condition: Condition::of(workload),
            before: healthy.map(|pod| pod.holds.clone()).unwrap_or_default(),
            bad,
            could_try_one,
            is_refused: false,
            replaced_down: 0,
            has_soaked: false,
        }
    }
}

pub struct Rollback {
    pub at: i64,
    pub workload: usize,
    /// The values that it left.
    pub values: Values,
    /// They worked.
    pub was_good: bool,
}

impl Oracle {
    /// restamp is about to move a workload's stamp, having read `values`.
    pub fn rollout(&mut self, world: &World, new: &Manifest, values: Option<Values>) {
        let number = new.number;
        let Some(values) = values else {
            return self.report(world, Check::Spare, [], format!("w{number} lacks a key"));
        };
        self.check_hold(world, number);
        self.check_spare(world, number, &values);
        self.check_erring(world, number, &values);
        self.watch_first_pods(world);
        let has_soaked = self.has_first_pod_soaked(number, &values);
        let delivery = Delivery { has_soaked, ..Delivery::new(world, new, values, false) };
        self.pace.disturbed(world, number);
        // A workload whose first pod has soaked no longer tries the values.
        if delivery.condition == Condition::Healthy
            && !(has_soaked || self.is_released)
            && let Err((check, detail)) = self.pace.rollout(world, number, &delivery.values)
        {
            self.report(world, check, [], detail);
        }
        self.check_spread(world, &delivery);
        self.deliveries.push(delivery);
    }

    /// A user's good release is about to be stored. It takes the present values with it.
    pub fn release(&mut self, world: &World, new: &Manifest) {
        if let Some(values) = world.present(new.number) {
            self.deliveries.push(Delivery::new(world, new, values, true));
        }
    }

    /// How many rollouts restamp has begun.
    pub fn rollouts(&self) -> usize {
        self.deliveries.iter().filter(|delivery| !delivery.is_by_user).count()
    }

    /// restamp's last rollout of this workload to this revision.
    pub(super) fn delivery_of(&self, number: usize, revision: &Revision) -> Option<&Delivery> {
        let mut own =
            self.deliveries.iter().filter(|one| one.workload == number && !one.is_by_user);
        own.rfind(|one| one.revision == *revision)
    }

    pub(super) fn note_soaks(&mut self, world: &World) {
        for (number, workload) in world.workloads.iter().enumerate() {
            let Some(last) = self.deliveries.iter_mut().rfind(|one| one.workload == number) else {
                continue;
            };
            let has_soaked = |pod: &Pod| {
                let ended = pod.last_run.filter(|(started, _)| *started == pod.started);
                let until = ended.map_or(world.now, |(_, ended)| ended);
                (pod.is_running() || ended.is_some())
                    && until - pod.started.max(last.at) >= SOAKED
                    // On a dead node it may seem to outlast a value that it cannot.
                    && !world.cannot_soak(number, &pod.holds)
                    && pod.holds == last.values
            };
            last.has_soaked = last.has_soaked || workload.active().any(has_soaked);
        }
    }

    /// restamp is about to roll a workload back.
    pub fn rollback(&mut self, world: &World, number: usize) {
        self.pace.disturbed(world, number);
        self.check_hold(world, number);
        self.check_blame(world, number, "was rolled back");
        self.note_soaks(world);
        let revision = world.workloads[number].stored.revision();
        let left = self.delivery_of(number, &revision);
        let was_good = left.is_some_and(|one| world.worst_harm(number, &one.values).is_none());
        let values = left.map(|one| one.values.clone()).unwrap_or_default();
        self.rollbacks.push(Rollback { at: world.now, workload: number, values, was_good });
        // A pod that serves errors stays ready, and proves nothing by that.
        // Nor does one on a dead node, which is only reported ready.
        let is_proven = |one: &&Delivery| {
            one.has_soaked
                && one.values.values().all(|value| *value != ERRING)
                && !world.cannot_soak(number, &one.values)
        };
        let is_unwarned = world.have_all_erred && self.lacks_first_pod(world, number);
        let is_proven = self.delivery_of(number, &revision).filter(is_proven).is_some();
        if is_proven
            && !self.excuses(Limit::Unwarned, is_unwarned)
            && let Some(delivery) = self.delivery_of(number, &revision)
        {
            let detail = format!("w{number} had soaked on {:?}", delivery.values);
            self.report(world, Check::TookBack, hits(world, number, delivery.at), detail);
        }
    }

    /// restamp is about to store a record.
    pub fn record(&mut self, world: &World, record: &ConfigChange) {
        let readers = record.status.readers.iter();
        for victim in readers.filter(|reader| reader.outcome == ReaderOutcome::Failed) {
            let number = victim.workload.split_once("/w").unwrap().1.parse().unwrap();
            self.check_blame(world, number, &format!("is a victim: {}", victim.reason));
        }
    }

    /// Being slow, or waiting for an image, a node or a person, is not failing.
    fn check_blame(&mut self, world: &World, number: usize, verdict: &str) {
        if !world.has_failed(number) && !self.may_have_erred(world, number) {
            let facts = hits(world, number, 0).filter(|fact| *fact != Fact::Hit(Cause::ScaleUp));
            self.report(world, Check::Blame, facts, format!("w{number} {verdict}"));
        }
    }

    /// While no source is written, restamp has no reason to take away pod after pod.
    pub(super) fn check_churn(&mut self, world: &World, number: usize, id: u64) {
        let (workload, written) =
            (&world.workloads[number], world.writes.last().map_or(0, |write| write.at));
        let pod = workload.pods.iter().find(|pod| pod.id == id);
        self.removals.extend(pod.map(|pod| (id, (number, pod.created))));
        self.removals.retain(|_, (_, created)| *created >= written.max(world.now - CHURN_WINDOW));
        let count = self.removals.values().filter(|(of, _)| *of == number).count();
        if count > workload.stored.replicas + CHURN_MARGIN {
            self.report(
                world,
                Check::Churn,
                [],
                format!("{count} new pods of w{number} were removed"),
            );
        }
    }

    pub(super) fn check_hold(&mut self, world: &World, number: usize) {
        if world.workloads[number].stored.is_held {
            self.report(world, Check::Held, [], format!("w{number} was held"));
        }
    }

    /// Whether no leader was watching then, or may have died before it recorded what it saw.
    pub(super) fn is_unwatched(&self, time: i64) -> bool {
        self.downtime.iter().any(|down| (down.start - UNDATED..down.end + UNCLEAR).contains(&time))
    }

    /// A change costs one rollout. One is spare if every pod was created with the values that it brings.
    fn check_spare(&mut self, world: &World, number: usize, values: &Values) {
        let workload = &world.workloads[number];
        let (stored, pods) = (&workload.stored, workload.active());
        let is_right = |pod: &Pod| {
            pod.is_ready()
                && stored.is_at(&pod.revision)
                && pod.holds == *values
                && pod.created_with.as_ref() == Some(values)
        };
        // Whatever its unpinned or first pods hold, a pinned template would give the next one other values.
        let pins = stored.annotations.present_pins();
        let is_pinned_alike = pins.is_empty() || pods.clone().any(|pod| pod.pins == pins);
        if pods.clone().count() == 0 || !pods.clone().all(is_right) || !is_pinned_alike {
            return;
        }
        let starts: Vec<i64> = pods.flat_map(|pod| [pod.created, pod.started]).collect();
        let writes = world.writes.iter().filter(|write| {
            write.place.0 == stored.namespace && stored.template.reads_from(write.place.1)
        });
        let is_close = writes.clone().any(|write| {
            let margin = if write.value.is_none() { UNDATED } else { UNCLEAR };
            starts.iter().any(|start| (start - write.at).abs() < margin)
        });
        let is_unwatched = starts.iter().any(|start| self.is_unwatched(*start))
            && writes.clone().any(|write| self.is_unwatched(write.at));
        if !self.excuses(Limit::WholeSeconds, is_close)
            && !self.excuses(Limit::Unwatched, is_unwatched)
        {
            let detail = format!("every pod of w{number} was created with {values:?}");
            let last = self.delivery_of(number, &stored.revision());
            let fact = last.is_some_and(|last| last.values != *values).then_some(Fact::Overtaken);
            self.report(world, Check::Spare, fact, detail);
        }
    }
}
