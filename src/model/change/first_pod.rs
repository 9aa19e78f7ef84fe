//! The trial of some values on one pod, before their workload rolls. It lives in the status.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    config::Config,
    ledger::config_digest,
    status::{Last, Outcome, Status},
};
use crate::model::{
    digest::Digest,
    workload::{Annotations, Workload, pins::Pins, pod::PodId},
};

/// How a workload gets a pod on the new config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    /// One pod is set aside, so its ReplicaSet makes another.
    Extra,
    /// One pod is evicted.
    Replace,
}

/// A trial on a first pod. It makes another *attempt* if it loses that pod before a verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FirstPod {
    /// Its values and its verdict. `unproven` means that it has given up.
    pub trial: Last,
    /// The config on trial. Absent once the trial is withdrawn, as for another change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Digest>,
    /// The pins that the first pod gets in place of its revision's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pins: Option<Box<str>>,
    pub way: Way,
    pub attempts: u8,
    /// When the last attempt began.
    pub began: Timestamp,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// How many pods the workload should have had then.
    pub replicas: u64,
    /// When its youngest pod had been created, on the API server's clock. Any later pod is new.
    pub after: Timestamp,
    /// The pod that makes room. Absent if one held the values already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub displaced: Option<PodId>,
    /// The first pod itself, once it has been seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodId>,
    /// When that pod will have soaked, while it is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soaks_at: Option<Timestamp>,
}

impl FirstPod {
    /// Whether it is of the present config, and has no verdict yet.
    pub fn is_under_way(&self) -> bool {
        let outcome = self.trial.outcome;
        self.config.is_some()
            && !self.trial.soaked
            && matches!(outcome, Some(Outcome::Running | Outcome::Crashing | Outcome::CannotStart))
    }

    /// Whether its pod has soaked on the present config.
    pub fn has_passed(&self) -> bool {
        self.config.is_some() && self.trial.soaked
    }

    /// Whether it leaves the present config to be tried by a rollout.
    pub fn has_given_up(&self) -> bool {
        self.config.is_some() && self.trial.outcome == Some(Outcome::Unproven)
    }

    /// Whether the workload's template is still the one that it began under.
    pub fn is_of(&self, workload: &Workload) -> bool {
        self.trial.stamp == workload.annotations.stamp
            && self.trial.release == Some(workload.release)
    }

    /// Whether it has had a pod aside at any time after `since`, which the Deployment's counts leave out.
    pub fn has_pod_aside(&self, since: Timestamp) -> bool {
        self.way == Way::Extra && self.displaced.is_some() && self.ended.is_none_or(|at| since < at)
    }

    /// Whether the pod of this uid is to stay aside.
    pub fn keeps_aside(&self, workload: &Workload, uid: &str) -> bool {
        self.ended.is_none()
            && self.is_of(workload)
            && workload.health.desired == Some(self.replicas)
            && self.displaced.as_ref().is_some_and(|pod| pod.uid == uid)
    }

    /// The pins for the next pod that is made, while it waits for one.
    pub fn offer(&self) -> Option<Pins> {
        let is_open = self.ended.is_none() && self.pod.is_none();
        self.pins.as_deref().filter(|_| is_open).map(|pins| Pins::parse(Some(pins)))
    }
}

impl Status {
    /// Whether its first pod tries this config, or has had a verdict on it.
    pub fn is_first_pod_of(&self, config: &Config) -> bool {
        self.first_pod.as_ref().is_some_and(|first| first.config == Some(config_digest(config)))
    }
}

impl Annotations {
    /// Every new pod asks, so a status that has none is not parsed.
    pub fn first_pod(&self) -> Option<Box<FirstPod>> {
        let text = self.status.as_deref().filter(|text| text.contains("\"firstPod\":{"))?;
        Status::parse(Some(text)).first_pod
    }
}
