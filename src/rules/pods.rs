//! What one check of a workload's pods found: whether they are broken, and what they hold.

use jiff::Timestamp;

use super::holdings::Holdings;
use crate::model::{Name, digest::Digest, ledger::Past, pod::Pod, workload::Workload};

/// A check of pods that a decision asks for.
#[derive(Clone, Debug, Default)]
pub struct PodCheck {
    /// It stands for the state of the workload and its sources. An answer holds while that lasts.
    pub basis: Option<Digest>,
    pub past: Past,
    /// The names of the copies that hold the present config.
    pub present_copies: Vec<Name>,
    /// A decision waits for the answer. Otherwise it only watches a rollout.
    pub is_urgent: bool,
    /// Nothing but the workload's state depends on the answer, so it may wait behind other jobs.
    pub is_routine: bool,
}

impl PodCheck {
    /// Whether the API server's cache may answer. After a revert, a restart that it has not seen yet would be missed.
    pub fn may_lag(&self) -> bool {
        !self.past.timelines.values().any(|timeline| timeline.has_returned())
    }
}

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// That of the check.
    pub basis: Option<Digest>,
    /// Of the broken pods with the workload's present stamp, the one that was tried last.
    pub broken_new: Option<Broken>,
    pub broken_old: Option<Broken>,
    /// The name and uid of a pinned pod of another stamp that is not ready.
    pub unready_old: Option<Box<[Name; 2]>>,
    /// Among the pods with the present stamp: how many are ready, and the last restart.
    pub ready_new: usize,
    pub restarted_new: Option<Timestamp>,
    pub at: Timestamp,
    /// `None` if the pods could not be listed.
    pub holdings: Option<Holdings>,
}

/// A pod that cannot run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broken {
    /// Its name and its trouble, in words.
    pub description: String,
    pub last_attempt: Timestamp,
}

impl Report {
    pub fn new(check: &PodCheck, at: Timestamp) -> Self {
        Self { at, basis: check.basis, holdings: Some(Holdings::default()), ..Self::default() }
    }

    pub fn add(&mut self, workload: &Workload, check: &PodCheck, pod: &Pod, now: Timestamp) {
        if pod.is_leaving() || !pod.belongs_to(workload) {
            return;
        }
        if let Some(holdings) = &mut self.holdings {
            holdings.add(workload, check, pod, now);
        }
        let is_new = pod.stamp() == workload.records.stamp.as_deref();
        if is_new {
            self.ready_new += usize::from(pod.is_ready());
            self.restarted_new = self.restarted_new.max(pod.last_restart().map(|at| at.min(now)));
        } else if !pod.is_ready() && pod.pins().is_some() {
            self.unready_old = Some(Box::new([pod.name(), pod.uid()].map(Name::from)));
        }
        let Some(trouble) = pod.trouble() else { return };
        let slot = if is_new { &mut self.broken_new } else { &mut self.broken_old };
        let last_attempt = pod.last_attempt();
        if slot.as_ref().is_none_or(|known| known.last_attempt < last_attempt) {
            let description = format!("pod {} is in {trouble}", pod.name());
            *slot = Some(Broken { description, last_attempt });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{
        fixtures::{deployment, reduce},
        names::STAMP,
    };

    #[test]
    fn only_its_own_broken_pods_count_and_the_stamp_tells_new_from_old() {
        let mut object = deployment(&[]);
        object["spec"]["template"]["metadata"]["annotations"][STAMP] = json!("new");
        let mut report = Report::default();
        for (name, owner, stamp, reason) in [
            ("other", "web-api-5d8", "new", "CrashLoopBackOff"),
            ("starting", "web-5d8", "new", "ContainerCreating"),
            ("a", "web-5d8", "new", "CreateContainerConfigError"),
            ("b", "web-7f9", "old", "CrashLoopBackOff"),
        ] {
            let owner = json!({"controller": true, "kind": "ReplicaSet", "name": owner});
            let metadata = json!({"name": name, "labels": {"pod-template-hash": owner["name"].as_str().unwrap().rsplit('-').next()}, "annotations": {STAMP: stamp}, "ownerReferences": [owner]});
            let status = json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
            report.add(
                &reduce(&object),
                &PodCheck::default(),
                &Pod(json!({"metadata": metadata, "status": status})),
                Timestamp::MIN,
            );
        }
        assert_eq!(
            report.broken_new.unwrap().description,
            "pod a is in CreateContainerConfigError"
        );
        assert_eq!(report.broken_old.unwrap().description, "pod b is in CrashLoopBackOff");
    }
}
