//! The progress of a reload in one pod. It is kept on that pod, so that any replica can carry on.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    batch::Standing,
    plan::{Plan, Targets},
};
use crate::model::{Name, change::status::Run, json::Lenient, workload::pod::Pod};

/// Writing it also makes the kubelet refresh the pod's volumes at once.
pub const PROGRESS: &str = "restamp.dev/progress";

/// One second apart, then two, four and eight.
pub const MAX_ATTEMPTS: u32 = 5;
/// The kubelet looks at its containers every second, and then has to report.
const SETTLE: SignedDuration = SignedDuration::from_secs(2);
/// A program may be unready for a moment while it reloads.
const UNREADY_GRACE: SignedDuration = SignedDuration::from_secs(10);
/// On top of the grace period: the kubelet delays a restart that follows another.
const RESTART_SLACK: SignedDuration = SignedDuration::from_secs(30);
/// Between the replica that wrote a checkpoint and the one that reads it.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// How far one pod is in a reload, as stored in its annotation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub run: Run,
    /// When the kubelet was first asked to refresh the volumes.
    pub asked: Timestamp,
    /// When its turn came, if the files could not be confirmed at once.
    #[serde(rename = "looked", skip_serializing_if = "Option::is_none")]
    pub first_checked: Option<Timestamp>,
    /// When this was last written.
    pub at: Timestamp,
    /// Every container that this run has acted on, also for a config that it has since left.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub touched: Targets,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acting: Option<Acting>,
}

/// The attempts at a pod's actions. It is written before the first, so that no attempt goes uncounted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Acting {
    pub attempts: u32,
    pub was_ready: bool,
    /// No pod had taken this config yet, so this one is watched for longer.
    pub is_first: bool,
    pub verified: bool,
    /// Each container's restart count beforehand.
    pub restarts: BTreeMap<Name, u64>,
    pub done: BTreeSet<Name>,
}

impl Checkpoint {
    /// A checkpoint that cannot be read, or that another run left, is none.
    fn any_of(pod: &Pod, run: &Run) -> Option<Self> {
        let text = pod.0["metadata"]["annotations"][PROGRESS].text();
        serde_json::from_str(text)
            .ok()
            .filter(|checkpoint: &Self| checkpoint.run.began == run.began)
    }

    /// The pod's progress towards the run's present config. One dated in the future would never be due.
    pub fn of(pod: &Pod, run: &Run, now: Timestamp) -> Option<Self> {
        let is_past = |checkpoint: &Self| {
            let latest = checkpoint
                .at
                .max(checkpoint.asked)
                .max(checkpoint.first_checked.unwrap_or_default());
            latest.duration_since(now) <= CLOCK_SKEW
        };
        Self::any_of(pod, run).filter(|checkpoint| checkpoint.run == *run && is_past(checkpoint))
    }

    pub fn touched_in(pod: &Pod, run: &Run) -> Targets {
        Self::any_of(pod, run).map(|checkpoint| checkpoint.touched).unwrap_or_default()
    }

    pub fn new(pod: &Pod, run: &Run, now: Timestamp) -> Self {
        let touched = Self::touched_in(pod, run);
        Self { run: *run, asked: now, first_checked: None, at: now, touched, acting: None }
    }

    /// Counts an attempt that is about to be made.
    pub fn attempt(&mut self, pod: &Pod, plan: &Plan, is_first: bool, verified: bool) {
        merge(&mut self.touched, &plan.targets);
        let acting = self.acting.get_or_insert_with(|| Acting {
            attempts: 0,
            was_ready: pod.is_ready(),
            is_first,
            verified,
            restarts: plan.targets.keys().map(|name| (name.clone(), pod.restarts(name))).collect(),
            done: BTreeSet::new(),
        });
        acting.attempts = acting.attempts.saturating_add(1);
    }

    /// The containers that still need their action. One that has restarted has read the new files.
    pub fn left<'a>(&self, pod: &Pod, plan: &'a Plan) -> Vec<&'a Name> {
        let is_done = |name: &Name| {
            self.acting
                .as_ref()
                .is_some_and(|a| a.done.contains(name) || a.restarted(pod, name) > 0)
        };
        plan.targets.keys().filter(|name| !is_done(name)).collect()
    }

    /// How long until the next attempt is due; negative once it is.
    pub fn backoff_left(&self, now: Timestamp) -> SignedDuration {
        let failed = self.acting.as_ref().map_or(0, |acting| acting.attempts.min(MAX_ATTEMPTS));
        SignedDuration::from_secs((1 << failed) / 2) - now.duration_since(self.at)
    }

    /// `ready_timeout` is how long a restarted container may take to become ready.
    pub fn standing(
        &self,
        pod: &Pod,
        plan: &Plan,
        ready_timeout: SignedDuration,
        now: Timestamp,
    ) -> Standing {
        let Some(acting) = &self.acting else { return Standing::Stale };
        if !self.left(pod, plan).is_empty() {
            return Standing::Acting;
        }
        if !acting.was_ready {
            return Standing::Skipped;
        }
        let elapsed = now.duration_since(self.at);
        for (name, action) in &plan.actions {
            match acting.restarted(pod, name) {
                0 if action.restarts() && elapsed > pod.grace_period() + RESTART_SLACK => {
                    return Standing::NotStopped;
                }
                0 if action.restarts() => return Standing::Settling,
                // A container with no probe is ready for a moment between crashes.
                2.. if !pod.is_ready() => return Standing::Broken,
                _ => {}
            }
        }
        if !pod.is_ready() {
            let unready_for = elapsed.min(now.duration_since(pod.readiness_changed()));
            let allowed = if plan.restarts() { ready_timeout } else { UNREADY_GRACE };
            return if unready_for > allowed { Standing::Broken } else { Standing::Settling };
        }
        let probes = plan.targets.keys().map(|name| pod.probe_window(name));
        let trial =
            if acting.is_first { probes.max().unwrap_or_default() } else { SignedDuration::ZERO };
        if elapsed < SETTLE + trial { Standing::Settling } else { Standing::Proven }
    }
}

impl Acting {
    fn restarted(&self, pod: &Pod, container: &str) -> u64 {
        let before = self.restarts.get(container);
        before.map_or(0, |before| pod.restarts(container).saturating_sub(*before))
    }
}

pub fn merge(into: &mut Targets, more: &Targets) {
    for (container, volumes) in more {
        into.entry(container.clone()).or_default().extend(volumes.iter().cloned());
    }
}
