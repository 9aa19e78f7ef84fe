//! The controllers of Deployments, ReplicaSets, StatefulSets and DaemonSets, after those in
//! Kubernetes' `pkg/controller`.

use std::cmp::Reverse;

use super::{
    Counts, Manifest, Revision, Workload, World,
    kubelet::{Pod, State},
};
use crate::history::Strategy;

/// The default `progressDeadlineSeconds`.
const PROGRESS_DEADLINE: i64 = 600_000;

/// What a Deployment's controller remembers.
#[derive(Default)]
pub struct Rollout {
    /// Its ReplicaSets and their sizes, the oldest first.
    sets: Vec<(Revision, usize)>,
    /// The number of replicas that those sizes were chosen for.
    sized_for: usize,
    /// The revision that it last rolled towards.
    target: Option<Revision>,
    /// When it gives up, while a rollout is under way.
    pub deadline: Option<i64>,
}

enum Step {
    /// In this slot, if its kind has slots.
    Create(Revision, Option<u64>),
    Delete(u64),
}

impl World {
    /// Creates or deletes one pod, if there is one to.
    pub(super) fn run_controller(&mut self, number: usize) -> bool {
        let workload = &mut self.workloads[number];
        let step = match workload.stored.strategy {
            Strategy::Rolling { .. } | Strategy::Recreate => deployment(workload),
            Strategy::Ordered | Strategy::Parallel | Strategy::OnDelete => stateful_set(workload),
            Strategy::Daemon => daemon_set(workload),
        };
        match step {
            Some(Step::Create(revision, slot)) => self.create_pod(number, revision, slot),
            Some(Step::Delete(id)) => self.delete_pod(number, id),
            None => return false,
        }
        true
    }

    /// Brings a workload's status up to date.
    pub(super) fn count(&mut self, number: usize) {
        let workload = &mut self.workloads[number];
        let (stored, before) = (&workload.stored, workload.stored.counts);
        let is_stateful = !stored.strategy.is_deployment() && stored.strategy != Strategy::Daemon;
        let mut counts = Counts {
            observed_generation: stored.generation,
            // Only a StatefulSet counts the pods that are terminating.
            total: if is_stateful { workload.pods.len() } else { workload.counted().count() },
            updated: workload.counted().filter(|pod| stored.is_at(&pod.revision)).count(),
            available: workload.counted().filter(|pod| pod.is_ready()).count(),
            has_old: workload.pods.iter().any(|pod| !stored.is_at(&pod.revision)),
            gave_up: None,
        };
        if stored.strategy.is_deployment() {
            let is_complete = workload.is_rolled_out();
            let rollout = &mut workload.rollout;
            let is_new = rollout.target.as_ref().is_none_or(|target| !stored.is_at(target));
            let has_progressed = counts.updated > before.updated
                || counts.available > before.available
                || counts.total - counts.updated < before.total - before.updated;
            if is_new {
                rollout.target = Some(stored.revision());
            }
            if is_complete {
                rollout.deadline = None;
            } else if is_new || (has_progressed && rollout.deadline.is_some()) {
                rollout.deadline = Some(self.now + PROGRESS_DEADLINE);
            }
            counts.gave_up = rollout.deadline.filter(|deadline| *deadline <= self.now);
        }
        if counts != before {
            let stored = stored.clone();
            self.store(Manifest { counts, ..stored });
        }
    }
}

fn deployment(workload: &mut Workload) -> Option<Step> {
    loop {
        let sizes = |workload: &Workload| -> Vec<usize> {
            workload.rollout.sets.iter().map(|(_, size)| *size).collect()
        };
        if let Some(step) = replica_sets(workload) {
            return Some(step);
        }
        let before = sizes(workload);
        resize(workload);
        if sizes(workload) == before {
            return replica_sets(workload);
        }
    }
}

/// Each ReplicaSet keeps its size. It gives up first the pods that have come least far, then the
/// cheapest, then the newest.
fn replica_sets(workload: &Workload) -> Option<Step> {
    let sets = &workload.rollout.sets;
    if let Some(pod) = workload.counted().find(|pod| sets.iter().all(|set| set.0 != pod.revision)) {
        return Some(Step::Delete(pod.id));
    }
    sets.iter().find_map(|(revision, size)| {
        let pods = workload.counted().filter(|pod| pod.revision == *revision);
        let count = pods.clone().count();
        if count < *size {
            return Some(Step::Create(revision.clone(), None));
        }
        let progress = |pod: &&Pod| {
            let has_run = matches!(pod.state, State::Running | State::Crashed);
            (
                pod.node.is_some(),
                has_run,
                pod.is_ready(),
                !pod.is_cheapest,
                Reverse((pod.turned, pod.id)),
            )
        };
        pods.min_by_key(progress).filter(|_| count > *size).map(|pod| Step::Delete(pod.id))
    })
}

/// One pass of the Deployment controller over the sizes of its ReplicaSets.
fn resize(workload: &mut Workload) {
    let Workload { stored, pods, rollout: Rollout { sets, sized_for, .. }, .. } = workload;
    let replicas = stored.replicas;
    sets.retain(|(revision, size)| *size > 0 || stored.is_at(revision));
    let new = sets.iter().position(|(revision, _)| stored.is_at(revision)).unwrap_or_else(|| {
        sets.push((stored.revision(), 0));
        sets.len() - 1
    });
    let Strategy::Rolling { surge, unavailable } = stored.strategy else {
        let is_old = |pod: &Pod| !stored.is_at(&pod.revision) && pod.state != State::Evicted;
        sets.iter_mut().for_each(|(_, size)| *size = 0);
        return sets[new].1 = if pods.iter().any(is_old) { 0 } else { replicas };
    };
    if *sized_for != replicas {
        return scale(sets, new, std::mem::replace(sized_for, replicas), replicas, surge);
    }
    let total: usize = sets.iter().map(|(_, size)| size).sum();
    let wanted = (sets[new].1 + (replicas + surge).saturating_sub(total)).min(replicas);
    if wanted != sets[new].1 {
        return sets[new].1 = wanted;
    }
    let available = |revision: &Revision| {
        let is_available = |pod: &&Pod| pod.is_active() && pod.is_ready() && pod.aside.is_none();
        pods.iter().filter(is_available).filter(|pod| pod.revision == *revision).count()
    };
    let least = replicas.saturating_sub(unavailable);
    let all_available: usize = sets.iter().map(|(revision, _)| available(revision)).sum();
    let mut unhealthy = total.saturating_sub(least + wanted - available(&sets[new].0));
    let mut healthy = if unhealthy > 0 { all_available.saturating_sub(least) } else { 0 };
    for (revision, size) in sets.iter_mut().filter(|(revision, _)| !stored.is_at(revision)) {
        let cut = unhealthy.min(*size - available(revision));
        (*size, unhealthy) = (*size - cut, unhealthy - cut);
    }
    for (_, size) in sets.iter_mut().filter(|(revision, _)| !stored.is_at(revision)) {
        let cut = healthy.min(*size);
        (*size, healthy) = (*size - cut, healthy - cut);
    }
}

/// In the middle of a rollout, a new number of replicas is shared out in proportion.
fn scale(sets: &mut [(Revision, usize)], new: usize, from: usize, to: usize, surge: usize) {
    let is_shared = sets.iter().filter(|(_, size)| *size > 0).count() > 1;
    let allowed = if is_shared && to > 0 { to + surge } else { to };
    let largest = (0..sets.len()).max_by_key(|at| (sets[*at].1, *at == new)).unwrap();
    let mut left = allowed;
    for (at, (_, size)) in sets.iter_mut().enumerate() {
        if at != largest && *size > 0 {
            *size = ((*size * allowed) as f64 / (from + surge) as f64).round() as usize;
            *size = left.min(*size);
            left -= *size;
        }
    }
    sets[largest].1 = left;
}

fn in_slot(workload: &Workload, slot: u64) -> Option<&Pod> {
    workload.pods.iter().find(|pod| pod.slot == slot)
}

/// Fills an empty slot, or clears one whose pod was evicted.
fn fill(workload: &Workload, slot: u64) -> Option<Step> {
    match in_slot(workload, slot) {
        None => Some(Step::Create(workload.stored.revision(), Some(slot))),
        Some(pod) if pod.state == State::Evicted && pod.deleted.is_none() => {
            Some(Step::Delete(pod.id))
        }
        Some(_) => None,
    }
}

/// An ordered one does nothing while a lower pod is not ready, not even replace that pod.
fn stateful_set(workload: &Workload) -> Option<Step> {
    let stored = &workload.stored;
    let (is_ordered, slots) = (stored.strategy == Strategy::Ordered, 0..stored.replicas as u64);
    let is_up = |pod: &Pod| pod.is_active() && pod.is_ready();
    for slot in slots.clone() {
        let step = fill(workload, slot);
        if step.is_some() || (is_ordered && !in_slot(workload, slot).is_some_and(is_up)) {
            return step;
        }
    }
    let mut extra: Vec<_> = workload.pods.iter().filter(|pod| !slots.contains(&pod.slot)).collect();
    extra.sort_by_key(|pod| Reverse(pod.slot));
    for pod in &extra {
        let first_down = extra.iter().rfind(|pod| !is_up(pod)).map(|pod| pod.id);
        if is_ordered && (pod.deleted.is_some() || !(is_up(pod) || first_down == Some(pod.id))) {
            return None;
        }
        if pod.deleted.is_none() {
            return Some(Step::Delete(pod.id));
        }
    }
    if stored.strategy == Strategy::OnDelete {
        return None;
    }
    let is_done = |pod: &&Pod| is_up(pod) && stored.is_at(&pod.revision);
    let next = slots.rev().filter_map(|slot| in_slot(workload, slot)).find(|pod| !is_done(pod))?;
    (next.deleted.is_none() && !stored.is_at(&next.revision)).then_some(Step::Delete(next.id))
}

/// Old pods that are down go at once. The others go one at a time, while no node lacks a ready pod.
/// Kubernetes takes them in no set order. This is restamp's, so that a node which dies hits the same
/// pods in the runs that are compared.
fn daemon_set(workload: &Workload) -> Option<Step> {
    let stored = &workload.stored;
    if let Some(step) = (0..stored.replicas as u64).find_map(|slot| fill(workload, slot)) {
        return Some(step);
    }
    let old = workload.active().filter(|pod| !stored.is_at(&pod.revision));
    let is_whole = workload.pods.iter().all(|pod| pod.is_active() && pod.is_ready());
    old.min_by_key(|pod| (pod.is_ready(), Reverse(pod.slot)))
        .filter(|pod| is_whole || !pod.is_ready())
        .map(|pod| Step::Delete(pod.id))
}
