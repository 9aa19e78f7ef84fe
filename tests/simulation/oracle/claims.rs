//! `current` and a passing `wait` are never false.
//!
//! Both are worked out by restamp's own rules from the stored workload and the leader's backlog, at
//! every turn at which the world knows better.

use super::{
    Check, Fact, Oracle, TIME_TO_NOTICE,
    actions::{Condition, Delivery},
    has_crashed_before, hits,
    limits::Limit,
    true_of,
};
use crate::{
    cli::{
        commands::status::Row,
        verdict::{Verdict, doubt},
    },
    history::{SourceName, Strategy},
    model::{self, lease::backlog::Backlog},
    rules::{
        pods::{PodCheck, Report},
        state::State,
    },
    world::{
        World,
        kubelet::Pod,
        objects::time,
        truth::{Cause, Harm},
    },
};

/// The default `max-wait`. Until a change has waited that long, only an Event need tell of it.
const MAX_WAIT: i64 = 120_000;

/// What restamp says of one workload.
#[derive(Clone, Default)]
pub struct Claim {
    /// Of the workload.
    version: u64,
    is_current: bool,
    passes: bool,
    /// Since when it has been `current` with a stale pod.
    stale_since: Option<i64>,
}

/// Whether `wait` would take the workload's annotations at their word.
fn has_caught_up(world: &World, number: usize, backlog: &Backlog) -> bool {
    let stored = &world.workloads[number].stored;
    let has_seen = |source: SourceName| {
        backlog.has_seen(source.kind(), world.sources[&(stored.namespace, source)].version)
    };
    stored.template.reads.iter().all(|read| has_seen(read.source))
        && backlog.is_done_with(&stored.name())
}

/// Whether `wait` finds nothing amiss with the pods of a workload that it was told to wait for.
fn pods_pass(world: &World, number: usize) -> bool {
    let (workload, check, now) = (&world.workloads[number], PodCheck::default(), time(world.now));
    let (reduced, mut report) = (workload.stored.reduce(), Report::new(&check, now));
    for pod in &workload.pods {
        report.add(
            &reduced,
            &check,
            &model::workload::pod::Pod(pod.object(&workload.stored, world.now)),
            now,
        );
    }
    doubt(&report, true, world.policy.pacing.soak, now).is_none()
}

impl Oracle {
    /// While a leader runs. With none, no workload is `current`, and `wait` does not pass.
    pub fn check_claims(&mut self, world: &World, backlog: &Backlog) {
        self.claims.resize_with(world.workloads.len(), Claim::default);
        for (number, workload) in world.workloads.iter().enumerate() {
            let stored = &workload.stored;
            let is_stale = |pod: &&Pod| world.stale_keys(stored.namespace, pod).next().is_some();
            let running = workload.pods.iter().filter(|pod| pod.is_running());
            let stale = running.filter(is_stale).max_by_key(|pod| pod.is_active());
            let failing = workload.active().filter(|pod| pod.fails_on_config() && !pod.is_frozen);
            let failing = failing.min_by_key(|pod| pod.failing_since.unwrap_or(i64::MAX));
            let stale_since = self.claims[number].stale_since.take();
            if stale.is_none() && failing.is_none() {
                continue;
            }
            let claim = &mut self.claims[number];
            if claim.version != stored.version {
                let row = Row::of(&stored.reduce());
                claim.version = stored.version;
                claim.is_current = row.state() == State::Current;
                claim.passes = Verdict::of(&row) == Verdict::Delivered;
            }
            if !claim.is_current && !claim.passes {
                continue;
            }
            let has_caught_up = has_caught_up(world, number, backlog);
            let passes = claim.passes && has_caught_up && pods_pass(world, number);
            if let Some(pod) = stale {
                let since = stale_since.unwrap_or(world.now);
                claim.stale_since = pod.is_active().then_some(since);
                let lasted = world.now - since.max(self.running_since());
                // The backlog does not say how far the watch of workloads has come.
                let is_just_undone = hits(world, number, world.now - world.lag - 1_000)
                    .any(|fact| fact == Fact::Hit(Cause::Undo));
                let is_known =
                    (has_caught_up && !is_just_undone) || lasted > MAX_WAIT + TIME_TO_NOTICE;
                self.check_stale(world, number, pod, is_known, passes);
            }
            if let Some(pod) = failing.filter(|pod| !is_stale(pod)) {
                self.check_failing(world, number, pod, passes);
            }
        }
    }

    fn check_stale(
        &mut self,
        world: &World,
        number: usize,
        pod: &Pod,
        is_known: bool,
        passes: bool,
    ) {
        let detail = format_args!("pod {} of w{number} holds {:?}", pod.id, pod.holds);
        if !pod.is_active() {
            if passes {
                self.report(world, Check::FalseWait, [Fact::Stale, Fact::Terminating], detail);
            }
        } else if !self.excuses(Limit::Latency, !is_known) {
            let is_unwatched = self.has_unwatched_pod(world, number);
            let stored = &world.workloads[number].stored;
            let mut stale = world.stale_keys(stored.namespace, pod);
            let is_dropped = stale.all(|(_, source, _)| !stored.template.reads_from(source));
            let facts = true_of([
                (true, Fact::Stale),
                (is_dropped, Fact::Dropped),
                (is_unwatched, Fact::StartedUnwatched),
            ]);
            self.report(world, Check::FalseCurrent, facts, detail);
        }
    }

    /// This pod holds the present config, and fails on it or is about to.
    fn check_failing(&mut self, world: &World, number: usize, pod: &Pod, passes: bool) {
        // A value that was revoked after the pod started is not what it fails on.
        let is_other = |cause: Cause| pod.fate.is_none_or(|(_, own)| own != cause);
        let Some((place, value, harm, _)) =
            world.harmful(number, &pod.holds).min_by_key(|one| (is_other(one.3), one.2))
        else {
            return;
        };
        let delivery = self.delivery_of(number, &pod.revision);
        let delivery = delivery.filter(|one| one.values.get(&(place.1, place.2)) == Some(&value));
        let is_superseded = |one: &&Delivery| {
            let mut since = world.incidents_of(number, one.at);
            since.any(|incident| matches!(incident.cause, Cause::Release | Cause::Undo))
                || world.written(place) > one.at
        };
        let delivery = delivery.filter(|one| !is_superseded(one));
        let condition = delivery.map(|one| one.condition);
        let is_overtaken = delivery.is_some_and(|one| one.values != pod.holds);
        let given = delivery.map_or(pod.started, |one| one.at);
        let is_noticed = pod
            .failing_since
            .is_some_and(|since| world.now > since.max(self.running_since()) + TIME_TO_NOTICE);
        // One that had nothing to lose, or that restamp never gave the value, has no trial to fail.
        let is_open = is_noticed && condition.is_some_and(|was| was != Condition::Unsettled);
        if !(passes || is_open) {
            return;
        }
        let has_others = world.workloads[number].healthy() > 0;
        if !is_noticed
            && (self.excuses(Limit::AfterSoak, !harm.shows_in_soak())
                || self.excuses(Limit::Latency, has_others && condition.is_none()))
        {
            return;
        }
        let is_between = pod.restarts > 0
            && pod.turned > pod.created + world.workloads[number].setup.start_time
            && (pod.is_ready() || world.now < pod.turned + TIME_TO_NOTICE);
        let delays = hits(world, number, given).filter(|fact| {
            matches!(
                fact,
                Fact::Hit(Cause::ScaleDown | Cause::NoImage | Cause::NoRoom | Cause::Eviction)
            )
        });
        let facts = true_of([
            (has_crashed_before(world, number, given), Fact::CrashedBefore),
            (is_overtaken, Fact::Overtaken),
            (world.workloads[number].stored.strategy == Strategy::OnDelete, Fact::OnDelete),
            (condition.is_none(), Fact::Undelivered),
            (pod.failing_since.is_none(), Fact::NotYet),
            (is_between, Fact::BetweenCrashes),
            (!harm.shows_in_soak(), Fact::Late),
            (harm == Harm::NeverReady, Fact::NeverReady),
            (self.has_soaked_elsewhere(world, number, place, value), Fact::SoakedElsewhere),
        ]);
        let facts = facts.chain(delays).chain(condition.and_then(Condition::fact));
        let check = if is_open { Check::FalseCurrent } else { Check::FalseWait };
        let detail = format_args!("pod {} of w{number} fails on {:?}", pod.id, pod.holds);
        self.report(world, check, facts, detail);
    }
}
