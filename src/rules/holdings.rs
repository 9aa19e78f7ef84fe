//! What a workload's running pods hold, worked out from their start times and the ledger's timelines.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::pods::PodCheck;
use crate::model::{
    Name,
    change::timeline::{Holding, ReadTime},
    json::Lenient,
    references::{Access, Reference},
    workload::{
        Workload,
        pins::Pins,
        pod::{Pod, Start},
        template::containers,
    },
};

/// A tally over pods, taken one at a time so that none has to be kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    pub pods: usize,
    /// Those that hold other config than the present, or may.
    pub stale: usize,
    /// Those of the stale that only a new stamp will replace, since they have the present one.
    pub lingering: usize,
    /// Whether any of those is known to be stale, rather than impossible to place.
    pub is_certain: bool,
    /// The sources that they hold other content of.
    pub sources: BTreeSet<Name>,
    /// Some stale pod has another stamp, which going back to an earlier one might keep.
    pub has_stale_predecessor: bool,
    /// Those with the present stamp that were created with the present content.
    pub fresh: usize,
    /// Those with another stamp, which a rollout has yet to replace.
    pub outdated: usize,
    /// Some pod from before the present content is still starting, so it is too early to tell.
    pub is_provisional: bool,
    /// The ledger's unverified sources that were written after some container read them.
    pub unverified: BTreeSet<Name>,
}

impl Holdings {
    /// Returns what the pod holds, which reads these copies.
    pub fn add(
        &mut self,
        workload: &Workload,
        check: &PodCheck,
        pod: &Pod,
        Pins(copies): &Pins,
        now: Timestamp,
    ) -> Holding {
        let past = &check.past;
        let has_stamp = pod.stamp() == workload.annotations.stamp.as_deref();
        let created = pod.created().as_second();
        let read_time = |earliest, latest| ReadTime {
            earliest,
            latest,
            at_least: if has_stamp { past.stamped_at } else { 0 },
            at_most: pod.version().unwrap_or(u64::MAX),
            tie: if has_stamp && earliest == created { past.seen } else { 0 },
        };
        let references = pod.references();
        let (mut worst, mut is_fresh) = (Holding::Present, has_stamp);
        for (source, timeline) in &past.timelines {
            let is_its = |id: &dyn ToString| id.to_string() == *source;
            // A copy never changes, so it does not matter when a pod read it.
            let copy = copies.iter().find(|(id, _)| is_its(id)).map(|(_, copy)| copy);
            let holding = |earliest, latest| match copy {
                Some(copy) if check.present_copies.contains(copy) => Holding::Present,
                Some(_) => Holding::Other,
                None => timeline.holding(read_time(earliest, latest)),
            };
            let is_older = holding(created, now.as_second().max(created)) != Holding::Present;
            is_fresh &= holding(created, created) == Holding::Present;
            for (container, access) in consumers(pod, &references, source) {
                let holding = match pod.read_time(container, access, now) {
                    _ if copy.is_some() => holding(created, created),
                    Start::Between(earliest, latest) => holding(earliest, latest),
                    Start::Never => Holding::Present,
                    Start::Soon => {
                        self.is_provisional |= is_older;
                        Holding::Present
                    }
                };
                if holding != Holding::Present && has_stamp {
                    self.sources.insert(source.clone());
                }
                worst = worst.max(holding);
            }
        }
        for (source, written) in past.unverified.iter().flatten() {
            let is_older = |(container, _): &(&str, Access)| {
                pod.started(container).is_some_and(|started| started.as_second() < *written)
            };
            if copies.keys().all(|id| id.to_string() != *source)
                && consumers(pod, &references, source).iter().any(is_older)
            {
                self.unverified.insert(source.clone());
            }
        }
        self.pods += 1;
        self.fresh += usize::from(is_fresh && worst == Holding::Present);
        self.outdated += usize::from(!has_stamp);
        if worst != Holding::Present {
            self.stale += 1;
            self.lingering += usize::from(has_stamp);
            self.is_certain |= has_stamp && worst == Holding::Other;
            self.has_stale_predecessor |= !has_stamp;
        }
        worst
    }

    /// Whether there are pods, and each was created with the present config. A rollout that
    /// `is_moving` brings that to the outdated ones by itself.
    pub fn are_all_new(&self, is_moving: bool) -> bool {
        self.fresh > 0 && self.fresh + if is_moving { self.outdated } else { 0 } == self.pods
    }
}

/// The containers that read a source, and how.
fn consumers<'a>(
    pod: &'a Pod,
    references: &'a [Reference],
    source: &str,
) -> Vec<(&'a str, Access)> {
    let of_source = references.iter().filter(|reference| reference.source.to_string() == source);
    let mut consumers: Vec<_> =
        of_source.map(|reference| (reference.container.as_str(), reference.access)).collect();
    if consumers.is_empty() {
        // It is named in `watch`, so any container may fetch it when it starts.
        consumers.extend(
            containers(pod.spec()).map(|container| (container["name"].text(), Access::Env)),
        );
    }
    consumers
}
