//! What a workload's pods say about its rollout, long before its progress deadline does.

use crate::model::{pod::Pod, workload::Workload};

/// Each field names a pod and its trouble. No container's message is kept: it can quote config.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Among those with the workload's present stamp.
    pub broken_new: Option<String>,
    pub broken_old: Option<String>,
}

impl Report {
    pub fn add(&mut self, workload: &Workload, pod: &Pod) {
        let Some(trouble) = pod.trouble() else { return };
        if pod.is_leaving() || !pod.belongs_to(workload) {
            return;
        }
        let is_new = pod.stamp() == workload.records.stamp.as_deref();
        let slot = if is_new { &mut self.broken_new } else { &mut self.broken_old };
        slot.get_or_insert_with(|| format!("pod {} is in {trouble}", pod.name()));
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
            report.add(&reduce(&object), &Pod(json!({"metadata": metadata, "status": status})));
        }
        assert_eq!(report.broken_new.unwrap(), "pod a is in CreateContainerConfigError");
        assert_eq!(report.broken_old.unwrap(), "pod b is in CrashLoopBackOff");
    }
}
