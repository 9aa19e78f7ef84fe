//! Judges how a history ends, once its troubles are over and things have gone quiet.

use super::{
    Check, Fact, Oracle, TIME_TO_NOTICE,
    actions::{Condition, Rollback},
    hits,
    limits::Limit,
    true_of,
};
use crate::{
    history::{ERRING, NEVER_READY, Place, Strategy},
    world::{
        Workload, World,
        kubelet::Pod,
        truth::{Cause, Harm},
    },
};

impl World {
    /// The keys whose present values some pod of a workload lacks.
    fn lacking(&self, number: usize) -> impl Iterator<Item = Place> {
        let workload = &self.workloads[number];
        workload.active().flat_map(|pod| self.stale_keys(workload.stored.namespace, pod))
    }

    /// Whether a workload has all its pods, healthy on the present values.
    pub fn is_served(&self, number: usize) -> bool {
        let workload = &self.workloads[number];
        workload.healthy() >= workload.stored.replicas && self.lacking(number).next().is_none()
    }

    /// Whether this pod is left from a broken release, and its controller will not replace it.
    pub fn awaits_person(&self, number: usize, pod: &Pod) -> bool {
        let stored = &self.workloads[number].stored;
        !stored.strategy.is_deployment()
            && !stored.is_at(&pod.revision)
            && pod.fate.is_some_and(|(_, cause)| cause == Cause::BadTemplate)
    }

    /// The workloads that a workload can have to wait for, itself among them.
    fn near(&self, number: usize) -> impl Iterator<Item = usize> {
        let namespace = |number: usize| self.workloads[number].stored.namespace;
        let all = 0..self.workloads.len();
        all.filter(move |other| self.is_group() || namespace(*other) == namespace(number))
    }

    /// What befell the pods that were given the values which some reader near this one still lacks.
    fn mishaps_near(&self, number: usize) -> Vec<Fact> {
        let namespace = |number: usize| self.workloads[number].stored.namespace;
        let lacking: Vec<Place> = self.near(number).flat_map(|other| self.lacking(other)).collect();
        let incidents = self.incidents.iter().filter(|incident| {
            lacking.iter().any(|place @ (_, source, key)| {
                let held = incident.values.get(&(*source, *key)).copied();
                self.is_same_key(*place, (namespace(incident.workload), *source, key))
                    && incident.at >= self.written(*place)
                    && (incident.values.is_empty() || held == self.value(*place))
            })
        });
        incidents.map(|incident| Fact::Hit(incident.cause)).collect()
    }

    /// Why a StatefulSet waits for ever for a pod of an old revision, if it does.
    fn stuck_on(&self, number: usize) -> Option<Fact> {
        let workload = &self.workloads[number];
        let mut old = workload.active().filter(|pod| !workload.stored.is_at(&pod.revision));
        match (workload.stored.strategy, old.find(|pod| !pod.is_healthy())?.renames.is_empty()) {
            (Strategy::Ordered, true) => Some(Fact::Stuck),
            (Strategy::Ordered | Strategy::OnDelete, false) => Some(Fact::StuckOnPin),
            _ => None,
        }
    }
}

impl Oracle {
    /// Whether its owner's last word was an undo, after which a key that it lacks was not written, or
    /// only went away and came back while nobody watched.
    pub fn is_undone(&self, world: &World, number: usize) -> bool {
        let by_owner = |cause| matches!(cause, Cause::Release | Cause::Undo);
        let last = world.incidents_of(number, 0).filter(|one| by_owner(one.cause)).last();
        let Some(undo) = last.filter(|last| last.cause == Cause::Undo) else { return false };
        world.lacking(number).any(|place| {
            let writes = world.writes.iter().filter(|write| write.place == place);
            let (before, since): (Vec<_>, Vec<_>) = writes.partition(|write| write.at <= undo.at);
            let is_back = before.last().is_some_and(|write| write.value == world.value(place));
            since.iter().all(|write| is_back && self.is_unwatched(write.at))
        })
    }

    /// Why a workload may lack a value: what befell its trials, and what restamp did about that.
    fn obstacles(&self, world: &World, number: usize) -> Vec<Fact> {
        let near: Vec<usize> = world.near(number).collect();
        let lacking = near.iter().flat_map(|other| world.lacking(*other));
        let written: Vec<i64> = lacking.map(|place| world.written(place)).collect();
        let since = written.iter().copied().min().unwrap_or(i64::MAX);
        let is_last_word = |one: &Rollback| one.was_good || written.iter().all(|at| *at <= one.at);
        let mut trials = self.deliveries.iter().filter(|one| near.contains(&one.workload));
        let rollbacks = || self.rollbacks.iter().filter(|one| near.contains(&one.workload));
        let has_failed_two_ways = |other: &usize| {
            let causes = || world.incidents_of(*other, 0).map(|incident| incident.cause);
            causes().any(Cause::is_config) && causes().any(|cause| cause == Cause::BadTemplate)
        };
        let has_left_broken = |other: &usize| {
            let Workload { setup, stored, .. } = &world.workloads[*other];
            let mut dropped =
                setup.reads.iter().filter(|read| !stored.template.reads_from(read.source));
            hits(world, *other, 0).any(|fact| fact == Fact::Hit(Cause::BadTemplate))
                && dropped.any(|read| world.lacking(number).any(|place| place.1 == read.source))
        };
        // restamp looks at most 15 s apart, and a fresh pod may need 70 s to start.
        let is_challenged = |rollback: &Rollback| {
            let later = world.incidents_of(rollback.workload, rollback.at);
            let mut soon = later.take_while(|one| one.at < rollback.at + TIME_TO_NOTICE);
            soon.any(|one| one.cause.is_failure() && one.values != rollback.values)
        };
        let has_no_pod_left = |other: &usize| {
            let workload = &world.workloads[*other];
            let failures = world.incidents_of(*other, 0).filter(|one| one.cause.is_failure());
            let mut held =
                failures.flat_map(|one| one.values.iter().map(move |held| (one.at, held)));
            held.any(|(at, ((source, key), value))| {
                let place = (workload.stored.namespace, *source, *key);
                let mut lacking = near.iter().flat_map(|other| world.lacking(*other));
                let is_missed = lacking.any(|lacked| world.is_same_key(lacked, place));
                let is_scaled_away = hits(world, *other, at)
                    .any(|it| it == Fact::Hit(Cause::ScaleDown))
                    && !world.can_have_first_pod(*other)
                    && workload.active().all(|pod| pod.holds.get(&(*source, *key)) != Some(value));
                let is_gone = workload.stored.replicas == 0
                    || is_scaled_away
                    || !workload.stored.template.reads_from(*source);
                is_missed
                    && is_gone
                    && at >= world.written(place)
                    && world.value(place) == Some(*value)
            })
        };
        let mut facts = world.mishaps_near(number);
        facts.extend(true_of([
            (trials.any(|one| one.at >= since && one.condition == Condition::Short), Fact::Short),
            (rollbacks().any(|one| one.at >= since), Fact::RolledBack),
            (rollbacks().any(|one| one.was_good), Fact::Misjudged),
            (rollbacks().any(|one| is_last_word(one) && !is_challenged(one)), Fact::Unchallenged),
            (near.iter().any(has_no_pod_left), Fact::NoPodLeft),
            (near.iter().any(|other| self.lacks_first_pod(world, *other)), Fact::NoFirstPod),
            (near.iter().any(has_left_broken), Fact::Dropped),
            (near.iter().any(has_failed_two_ways), Fact::FailedTwoWays),
            (
                near.iter().any(|other| self.has_unwatched_pod(world, *other)),
                Fact::StartedUnwatched,
            ),
        ]));
        facts
    }

    /// Whether a value that it lacks has failed, and nothing that restamp may do could clear it.
    pub fn awaits_release(&mut self, world: &World, number: usize) -> bool {
        let facts =
            if world.is_served(number) { Vec::new() } else { self.obstacles(world, number) };
        let has = |fact| facts.contains(&fact);
        let has_no_pod_left = (has(Fact::RolledBack) && has(Fact::Hit(Cause::EarlyValue)))
            || has(Fact::Unchallenged)
            || has(Fact::NoPodLeft);
        let is_mixed = |one: &Workload| {
            let errs = |pod: &Pod| pod.holds.values().any(|value| *value == ERRING);
            one.active().any(errs) && !one.active().all(errs)
        };
        let is_unclear = world.rule.is_some_and(|rule| !rule.names_pods)
            && !world.is_served(number)
            && world.workloads.iter().any(is_mixed);
        self.excuses(Limit::Untried, has(Fact::NoFirstPod) && has_no_pod_left)
            || self.excuses(Limit::Unwarned, is_unclear)
    }

    /// Whether restamp has ever rolled it to the present values.
    fn has_delivered(&self, world: &World, number: usize) -> bool {
        let mut own =
            self.deliveries.iter().filter(|one| one.workload == number && !one.is_by_user);
        own.any(|one| Some(&one.values) == world.present(number).as_ref())
    }

    /// Whether one of its pods started on a value that was gone again before a leader could record it.
    pub(super) fn has_unwatched_pod(&self, world: &World, number: usize) -> bool {
        let workload = &world.workloads[number];
        workload.active().filter(|pod| self.is_unwatched(pod.started)).any(|pod| {
            world.stale_keys(workload.stored.namespace, pod).any(|place| {
                let mut writes = world.writes.iter().filter(|write| write.place == place);
                writes
                    .find(|write| write.at >= pod.started)
                    .is_some_and(|write| self.is_unwatched(write.at))
            })
        })
    }

    /// `rival` is how the same history ends under a plain restart on change, or without pins.
    /// `patient` gives how it ends under a restart that waits as restamp does. Bad values may still be in force.
    pub fn compare<'a>(
        &mut self,
        check: Check,
        world: &World,
        rival: &World,
        patient: impl Fn() -> &'a World,
    ) {
        for (number, (own, other)) in world.workloads.iter().zip(&rival.workloads).enumerate() {
            let [ready, of_rival] = [own, other].map(|one| one.healthy().min(one.stored.replicas));
            if ready >= of_rival {
                continue;
            }
            let is_broken = world.is_broken_by_owner(number);
            let down = || own.active().filter(|pod| !pod.is_healthy());
            // Which pods a trouble or a person starts on a bad value depends on where each run's
            // pods then are.
            let is_by_chance = |pod: &&Pod| match self.delivery_of(number, &pod.revision) {
                Some(one) => pod.is_unpinned() && one.values != pod.holds,
                None => true,
            };
            let is_unlucky = is_broken
                && (ready + down().filter(is_by_chance).count() >= of_rival
                    || ready >= patient().workloads[number].healthy());
            let is_of_release = |pod: &Pod| world.awaits_person(number, pod);
            let is_late = |pod: &Pod| {
                world.worst_harm(number, &pod.holds).is_some_and(|(harm, _)| !harm.shows_in_soak())
            };
            let is_undone =
                own.stored.template != other.stored.template || self.is_undone(world, number);
            if self.excuses(Limit::Undone, is_undone)
                || self.excuses(Limit::ReadsLive, is_unlucky)
                || self.excuses(Limit::BrokenRelease, down().any(is_of_release))
                || self.excuses(Limit::AfterSoak, is_broken && down().any(is_late))
            {
                continue;
            }
            let was_ready_first = self.deliveries.iter().any(|one| {
                let harm = world.worst_harm(one.workload, &one.values);
                (one.workload, one.is_by_user) == (number, false)
                    && matches!(harm, Some((Harm::CrashesAfter(1..), _)))
            });
            let is_its_trial = was_ready_first && is_broken && self.lacks_first_pod(world, number);
            if check == Check::FewerReady && self.excuses(Limit::NoFirstPod, is_its_trial) {
                continue;
            }
            let facts = true_of([
                (was_ready_first, Fact::ReadyFirst),
                (self.findings.iter().any(|one| one.check == Check::TookBack), Fact::TakenBack),
                (!is_broken && down().any(|pod| !pod.is_unpinned()), Fact::OldPin),
                (!self.has_delivered(world, number), Fact::Undelivered),
                (!is_broken && down().any(Pod::fails_on_config), Fact::Curable),
            ]);
            let facts = (facts.chain(self.obstacles(world, number)))
                .chain(down().filter_map(|pod| pod.fate).map(|(_, cause)| Fact::Hit(cause)))
                .chain(world.stuck_on(number));
            let detail = format!("w{number} has {ready} ready pods, not {of_rival}");
            self.report(world, check, facts, detail);
        }
    }

    /// With pins, before anybody has fixed anything. A value that failed its trial is taken back, if
    /// the one before it still works.
    pub fn check_rolled_back(&mut self, world: &World) {
        for (number, workload) in world.workloads.iter().enumerate() {
            let stored = &workload.stored;
            let Some(delivery) = self.delivery_of(number, &stored.revision()) else { continue };
            let is_broken = |pod: &Pod| stored.is_at(&pod.revision) && pod.fails_on_config();
            let is_owned = |fact| matches!(fact, Fact::Hit(Cause::Release | Cause::Undo));
            // While some pods serve, going back would turn a user's own gate green.
            let quiet = world.policy.defaults.quiet_period.as_millis() as i64;
            let is_part_of_release = workload.healthy() > 0
                && hits(world, number, delivery.at - quiet - 1_000).any(is_owned);
            if stored.is_held
                || delivery.bad.is_empty()
                || delivery.has_soaked
                || world.worst_harm(number, &delivery.before).is_some()
                || delivery.condition == Condition::Unsettled
                || !workload.active().any(is_broken)
                || hits(world, number, delivery.at).any(is_owned)
                || is_part_of_release
                // Where a pin cannot protect, the pod reads its source.
                || hits(world, number, 0).any(|fact| fact == Fact::Hit(Cause::PinTrouble))
            {
                continue;
            }
            let verdict = delivery.at + world.policy.pacing.timeout.as_millis() as i64;
            let is_silent = delivery.bad.iter().all(|(_, value)| *value == NEVER_READY);
            // Its pod is reported ready, and so seems to soak.
            let mut since = world.incidents_of(number, delivery.at);
            let has_lost_node =
                since.any(|one| one.cause == Cause::DeadNode && one.values == delivery.values);
            let facts = hits(world, number, delivery.at)
                .chain(hits(world, number, 0).filter(|fact| *fact == Fact::Hit(Cause::Undo)))
                .chain((stored.strategy == Strategy::OnDelete).then_some(Fact::OnDelete))
                .chain(delivery.condition.fact());
            let detail = format!("w{number} still has {:?}", delivery.bad);
            if self.excuses(Limit::Latency, is_silent && world.now < verdict + TIME_TO_NOTICE)
                || self.excuses(Limit::CutShort, has_lost_node)
            {
                continue;
            }
            self.report(world, Check::LeftBroken, facts, detail);
        }
    }

    /// Once no trouble is left, and the owners have fixed all that they broke.
    pub fn check_arrival(&mut self, world: &World) {
        for number in (0..world.workloads.len()).filter(|number| !world.is_served(*number)) {
            let stuck = world.near(number).filter_map(|other| world.stuck_on(other));
            let facts = (stuck.chain(self.obstacles(world, number)))
                .chain((!self.has_delivered(world, number)).then_some(Fact::Undelivered));
            let lacking: Vec<_> = world.lacking(number).collect();
            self.report(world, Check::Missed, facts, format!("w{number} lacks {lacking:?}"));
        }
        if world.workloads.iter().flat_map(|it| &it.pods).any(|pod| pod.aside.is_some()) {
            self.report(world, Check::Aside, [], "a pod is left aside");
        }
        if let Some(copy) = world.unnamed_copy() {
            self.report(world, Check::Leak, [], format!("nothing names {copy}"));
        }
    }
}
