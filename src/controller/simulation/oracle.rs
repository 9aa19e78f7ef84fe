//! What must hold, judged by the values that containers were given.

use std::{fmt, ops::Range};

use super::{
    pods::Pod,
    spread::Spread,
    world::{Deployment, Values, World},
};
use crate::model::status::{Status, WaitReason};

/// Kubernetes' times are whole seconds, so a start this close to a write cannot be placed.
const UNCLEAR: i64 = 3_000;
const UNDATED: i64 = 13_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A pod holds old config, and the status does not say so.
    FalseCurrent,
    /// A pod holds old config, though nothing stands in the way.
    Missed,
    /// A rollout replaced pods that were right.
    Spare,
    /// restamp took a bad value to more healthy workloads than there are canaries.
    Spread,
    /// A higher wave was given a bad value that a lower one had not survived.
    Wave,
    /// A namespace had more rollouts in flight than its share.
    Share,
    /// restamp rolled a workload that was held.
    Held,
    /// restamp never came to rest.
    Restless,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.detail)
    }
}

#[derive(Default)]
pub struct Oracle {
    pub spread: Spread,
    /// When restamp was not running, or saw changes that then died with it.
    pub downtime: Vec<Range<i64>>,
}

/// Whether its status says that an undo sticks.
pub fn is_undone(stored: &Deployment) -> bool {
    let waiting = Status::parse(stored.records.status.as_deref()).waiting;
    waiting.is_some_and(|waiting| waiting.reason == WaitReason::RolledBack)
}

impl Oracle {
    /// restamp is about to move a workload's stamp, having read `values`.
    pub fn rollout(
        &mut self,
        world: &World,
        number: usize,
        values: Option<Values>,
    ) -> Result<(), Violation> {
        let workload = &world.workloads[number];
        let (stored, revision) = (&workload.stored, workload.stored.revision());
        let Some(values) = values else {
            return Err(Violation {
                rule: Rule::Spare,
                detail: format!("w{number} was rolled into a missing key"),
            });
        };
        if stored.is_held {
            return Err(Violation { rule: Rule::Held, detail: format!("w{number} was held") });
        }
        let is_right = |pod: &Pod| {
            pod.is_ready()
                && pod.revision == revision
                && pod.holds == values
                && pod.created_with.as_ref() == Some(&values)
                && !self.is_unclear(world, number, pod)
        };
        if !workload.pods.is_empty() && workload.pods.iter().all(is_right) {
            return Err(Violation {
                rule: Rule::Spare,
                detail: format!("every pod of w{number} was created with {values:?}"),
            });
        }

        self.spread.rollout(world, number, &values)
    }

    fn is_unclear(&self, world: &World, number: usize, pod: &Pod) -> bool {
        let namespace = world.workloads[number].stored.namespace;
        world.writes.iter().any(|(at, within, source, is_removal)| {
            *within == namespace
                && pod.revision.template.reads.iter().any(|read| read.source == *source)
                && [pod.created, pod.started]
                    .iter()
                    .any(|start| self.is_close(*start, *at, *is_removal))
        })
    }

    /// Whether no evidence says on which side of a write a start lies, or what it was given.
    fn is_close(&self, start: i64, write: i64, is_removal: bool) -> bool {
        // A removal leaves no time behind, and is dated by its arrival.
        let margin = if is_removal { UNDATED } else { UNCLEAR };
        let is_down = |time: i64| {
            self.downtime
                .iter()
                .any(|down| (down.start - UNDATED..down.end + UNCLEAR).contains(&time))
        };
        (start - write).abs() < margin || (is_down(start) && is_down(write))
    }

    /// Once things are quiet. With `is_healed`, nothing is left that could excuse an old value.
    pub fn quiet(&self, world: &World, is_healed: bool) -> Result<(), Violation> {
        for (number, workload) in world.workloads.iter().enumerate() {
            let stored = &workload.stored;
            let present = |pod: &Pod| world.values(stored.namespace, &pod.revision.template.reads);
            let mut running = workload.pods.iter().filter(|pod| pod.is_ready());
            let Some(pod) = running.find(|pod| present(pod).as_ref() != Some(&pod.holds)) else {
                continue;
            };
            let status = Status::parse(stored.records.status.as_deref());
            let is_owned_up =
                status.waiting.is_some() || stored.counts.updated < stored.counts.total;
            if is_healed || !is_owned_up {
                let rule = if is_owned_up { Rule::Missed } else { Rule::FalseCurrent };
                let detail = format!(
                    "pod {} of w{number} holds {:?}, not {:?}",
                    pod.id,
                    pod.holds,
                    present(pod)
                );
                return Err(Violation { rule, detail });
            }
        }
        Ok(())
    }
}
