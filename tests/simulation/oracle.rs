//! What must hold, judged by the values that containers were given.

use std::{fmt, ops::Range};

use super::{
    pace::Pace,
    pods::Pod,
    spread::Spread,
    world::{Deployment, Values, Workload, World},
};
use crate::model::{
    config_change::{ConfigChange, ReaderOutcome},
    status::{Status, WaitReason},
};

/// Kubernetes' times are whole seconds, so a start this close to a write cannot be placed.
const UNCLEAR: i64 = 3_000;
const UNDATED: i64 = 13_000;
/// Long enough for restamp to see a crash, even if it was down and its watches lag.
pub const TIME_TO_NOTICE: i64 = 90_000;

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
    /// More were trying a value than had succeeded with it, or than there are canaries.
    Ramp,
    /// restamp went on with a value that had broken too many, after the soak or within it.
    Halt,
    /// A record names a victim none of whose pods ever failed.
    Blame,
    /// A workload waited for a slot behind the stalled rollouts of another namespace.
    Starved,
    /// A workload whose own rollouts change its config was not slowed.
    Loop,
    /// A namespace had more rollouts in flight than its share.
    Share,
    /// restamp rolled a workload that was held.
    Held,
    /// A copy was swept while a pod read it.
    CopyGone,
    /// A copy that nothing names was never swept.
    Leak,
    /// A pinned workload was left with a pod that a bad value had broken.
    LeftBroken,
    /// restamp never came to rest.
    Restless,
}

impl Rule {
    pub fn broken(self, detail: String) -> Result<(), Violation> {
        Err(Violation { rule: self, detail })
    }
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
    pub pace: Pace,
    /// How many rollouts restamp has begun.
    pub rollouts: usize,
    /// When restamp was not running, or saw changes that then died with it.
    pub downtime: Vec<Range<i64>>,
}

pub fn waits_for(stored: &Deployment) -> Option<WaitReason> {
    Status::parse(stored.records.status.as_deref()).waiting.map(|waiting| waiting.reason)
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
            return Rule::Spare.broken(format!("w{number} was rolled into a missing key"));
        };
        if stored.is_held {
            return Rule::Held.broken(format!("w{number} was held"));
        }
        let is_right = |pod: &Pod| {
            pod.is_ready()
                && pod.revision == revision
                && pod.holds == values
                && pod.created_with.as_ref() == Some(&values)
                && !self.is_unclear(world, number, pod)
        };
        // Whatever its unpinned pods hold, a pinned template would give the next one other values.
        let is_pinned_alike = revision.pins.is_none()
            || workload.pods.iter().any(|pod| pod.renames.len() == revision.template.reads.len());
        if !workload.pods.is_empty() && workload.pods.iter().all(is_right) && is_pinned_alike {
            return Rule::Spare
                .broken(format!("every pod of w{number} was created with {values:?}"));
        }

        self.rollouts += 1;
        self.pace.disturbed(world, number);
        if !workload.is_healthy() {
            return Ok(());
        }
        self.spread.rollout(world, number, &values)?;
        self.pace.rollout(world, number, &values)
    }

    /// restamp is about to roll a workload back.
    pub fn rollback(&mut self, world: &World, number: usize) -> Result<(), Violation> {
        let workload = &world.workloads[number];
        self.pace.disturbed(world, number);
        match (workload.stored.is_held, workload.has_failed) {
            (true, _) => Rule::Held.broken(format!("w{number} was held")),
            (_, false) => Rule::Blame.broken(format!("w{number} was rolled back")),
            _ => Ok(()),
        }
    }

    /// Once things are quiet, and before anybody has helped.
    pub fn unbroken(&self, world: &World) -> Result<(), Violation> {
        let is_protected = |workload: &&Workload| {
            !(workload.is_disturbed || workload.was_unpinned || workload.stored.is_held)
        };
        match world.workloads.iter().filter(is_protected).find(|workload| !workload.is_healthy()) {
            Some(workload) => Rule::LeftBroken.broken(format!("w{}", workload.stored.number)),
            None => Ok(()),
        }
    }

    /// restamp is about to store a record. Being slow, or waiting for a person, is not failing.
    pub fn record(&self, world: &World, record: &ConfigChange) -> Result<(), Violation> {
        let failed =
            record.status.readers.iter().filter(|reader| reader.outcome == ReaderOutcome::Failed);
        for victim in failed {
            let number: usize = victim.workload.trim_start_matches("deployment/w").parse().unwrap();
            if !world.workloads[number].has_failed {
                return Rule::Blame.broken(format!("w{number} is blamed: {}", victim.reason));
            }
        }
        Ok(())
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
                return rule.broken(detail);
            }
        }
        Ok(())
    }
}
