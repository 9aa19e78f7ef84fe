//! What one check of a workload's pods found: how they are doing, and what they hold.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};

use super::holdings::Holdings;
use crate::model::{
    Name,
    change::{alert::Signal, first_pod::FirstPod, ledger::Past, timeline::Holding},
    digest::Digest,
    workload::{
        Workload,
        pins::Pins,
        pod::{Pod, PodId, ordinal},
        vitals::{OldPins, Role, Vitals},
    },
};

/// Of pods with the same stamp, config, role and condition, a report keeps this many: those longest in it.
const MAX_ALIKE: usize = 16;

/// A check of pods that a decision asks for.
#[derive(Clone, Debug, Default)]
pub struct PodCheck {
    /// It stands for the state of the workload and its sources. An answer holds while that lasts.
    pub basis: Option<Digest>,
    pub past: Past,
    /// The sources that only pods of an earlier template read.
    pub dropped: Vec<Name>,
    /// The names of the copies that hold the present config.
    pub present_copies: Vec<Name>,
    /// Those of them that do not exist.
    pub lost_copies: Vec<Name>,
    /// The copies that new pods are given.
    pub pins: Pins,
    /// The trial that gives the pods their roles.
    pub first_pod: Option<Box<FirstPod>>,
    /// Something is on trial, and alerts count.
    pub wants_signal: bool,
    /// A decision waits for the answer. Otherwise it only watches a rollout.
    pub is_urgent: bool,
    /// Nothing but the workload's state depends on the answer, so it may wait behind other jobs.
    pub is_routine: bool,
}

impl PodCheck {
    /// Whether the API server's cache may answer. After a revert, a restart that it has not seen yet
    /// would be missed. So would a pod that restamp has just set aside, or given back.
    pub fn may_lag(&self) -> bool {
        !self.past.timelines.values().any(|timeline| timeline.has_returned())
            && self.first_pod.iter().all(|first| first.pod.is_some() && first.ended.is_none())
    }

    fn role_of(&self, pod: &Vitals) -> Role {
        let is = |id: &Option<PodId>| id.as_ref().is_some_and(|id| id.uid == pod.uid);
        match &self.first_pod {
            _ if pod.role == Role::Aside => Role::Aside,
            Some(first) if is(&first.displaced) => Role::Displaced,
            Some(first) if is(&first.pod) || pod.created > first.after => Role::New,
            _ => Role::Bystander,
        }
    }
}

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// That of the check.
    pub basis: Option<Digest>,
    pub at: Timestamp,
    /// Without those that are leaving. `None` if they could not be listed.
    pub pods: Option<Vec<Vitals>>,
    /// A pod that is being deleted, and still runs.
    pub draining: Option<Name>,
    /// `None` if the pods could not be listed, or the workload has some that were not found.
    pub holdings: Option<Holdings>,
    /// When the youngest pod was created.
    pub youngest: Timestamp,
    /// The ready pod that a rollout would replace first, with its deletion cost.
    pub cheapest: Option<Box<(i32, PodId)>>,
    /// Prometheus's last answer, as far as it may concern the workload.
    pub signal: Option<Box<Signal>>,
}

impl Report {
    pub fn new(check: &PodCheck, at: Timestamp) -> Self {
        let (pods, holdings) = (Some(Vec::new()), Some(Holdings::default()));
        Self { at, basis: check.basis, pods, holdings, ..Self::default() }
    }

    pub fn add(&mut self, workload: &Workload, check: &PodCheck, pod: &Pod, now: Timestamp) {
        if !pod.belongs_to(workload) {
            return;
        }
        if pod.is_leaving() {
            if pod.is_draining(now) {
                self.draining = Some(pod.name().into());
            }
            return;
        }
        let mut copies = Pins(pod.copies());
        let holding = self.holdings.as_mut().map(|it| it.add(workload, check, pod, &copies, now));
        let mut new = Vitals {
            is_pinned: !copies.is_empty(),
            is_stale: holding > Some(Holding::Present),
            is_unclear: holding == Some(Holding::Unclear),
            reads_dropped: !check.dropped.is_empty()
                && pod
                    .references()
                    .iter()
                    .any(|it| check.dropped.contains(&it.source.to_string().into())),
            ..Vitals::of(pod, workload.annotations.stamp.as_deref(), now)
        };
        new.role = check.role_of(&new);
        self.youngest = self.youngest.max(pod.created());
        let known = self.cheapest.as_deref().map(|(cost, id)| (Reverse(*cost), ordinal(&id.name)));
        if new.is_ready() && known < Some((Reverse(pod.deletion_cost()), ordinal(&new.name))) {
            self.cheapest = Some(Box::new((pod.deletion_cost(), new.id())));
        }
        let differs = |(source, copy)| check.pins.0.get(source).is_some_and(|own| own != copy);
        new.has_other_pins = new.has_stamp && copies.0.iter().any(differs);
        if new.is_pinned && !(new.is_ready() && new.has_stamp) {
            // A check knows only of the template's copies whether they are still there.
            let is_in_doubt =
                new.lacks_config() && (new.role == Role::New || check.pins.is_empty());
            copies.0.retain(|_, copy| {
                is_in_doubt
                    || !check.present_copies.contains(copy)
                    || check.lost_copies.contains(copy)
            });
            let [stamp, pins] = [pod.stamp(), pod.pins()].map(|text| text.map(Box::from));
            new.old_pins = (!copies.is_empty()).then(|| Box::new(OldPins { copies, stamp, pins }));
        }
        let pods = self.pods.get_or_insert_default();
        let sort = |pod: &Vitals| (pod.has_stamp, pod.is_stale, pod.role, pod.condition);
        let is_alike = |pod: &Vitals| sort(pod) == sort(&new);
        if pods.iter().filter(|pod| is_alike(pod)).count() < MAX_ALIKE {
            pods.reserve_exact(1);
            return pods.push(new);
        }
        let latest = pods.iter_mut().filter(|pod| is_alike(pod)).max_by_key(|pod| pod.since);
        if let Some(latest) = latest.filter(|latest| new.since < latest.since) {
            *latest = new;
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Vitals> + Clone {
        self.pods.iter().flatten()
    }
}

/// When a pod that is ready will have stayed so for `time`. `since` is cut to the second, so one is added.
pub fn soaked_at(since: Timestamp, time: SignedDuration) -> Timestamp {
    let margin = SignedDuration::from_secs(time.signum().into());
    since.saturating_add(time.saturating_add(margin)).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{
        fixtures::{at, deployment, reduce},
        names::STAMP,
    };

    #[test]
    fn it_keeps_a_bounded_number_of_its_own_pods_and_the_stamp_tells_new_from_old() {
        let mut object = deployment(&[]);
        object["spec"]["template"]["metadata"]["annotations"][STAMP] = json!("new");
        let mut report = Report::default();
        let many = (0..40).rev().map(|second| ("web-5d8", "new", second));
        for (owner, stamp, second) in
            many.chain([("web-api-5d8", "new", 0), ("web-5d8", "old", 50)])
        {
            let metadata = json!({
                "labels": {"pod-template-hash": "5d8"}, "annotations": {STAMP: stamp},
                "ownerReferences": [{"controller": true, "kind": "ReplicaSet", "name": owner}],
                "creationTimestamp": at(second),
            });
            let pod = Pod(json!({"metadata": metadata}));
            report.add(&reduce(&object), &PodCheck::default(), &pod, at(100));
        }
        let mut found: Vec<_> = report.pods().map(|pod| (pod.since, pod.has_stamp)).collect();
        found.sort();
        let expected: Vec<_> = (0..16).map(|s| (at(s), true)).chain([(at(50), false)]).collect();
        assert_eq!(found, expected);
    }
}
