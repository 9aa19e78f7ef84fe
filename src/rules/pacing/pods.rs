//! What a workload's pods say about its rollout, long before its progress deadline does.

use serde_json::Value;

use crate::model::{json::Lenient, names::STAMP, workload::Workload};

/// A container that waits for one of these will not get better by waiting.
const BROKEN: [&str; 6] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "ImagePullBackOff",
    "InvalidImageName",
];

/// Each field names a pod and its trouble. No container's message is kept: it can quote config.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Among those with the workload's present stamp.
    pub broken_new: Option<String>,
    pub broken_old: Option<String>,
}

impl Report {
    pub fn add(&mut self, workload: &Workload, pod: &Value) {
        let metadata = &pod["metadata"];
        let statuses = ["initContainerStatuses", "containerStatuses"]
            .iter()
            .flat_map(|field| pod["status"][field].items());
        let trouble = statuses
            .map(|status| status["state"]["waiting"]["reason"].text())
            .find(|reason| BROKEN.contains(reason));
        if let Some(trouble) = trouble
            .filter(|_| metadata["deletionTimestamp"].is_null() && belongs(workload, metadata))
        {
            let is_new =
                metadata["annotations"][STAMP].as_str() == workload.records.stamp.as_deref();
            let slot = if is_new { &mut self.broken_new } else { &mut self.broken_old };
            slot.get_or_insert_with(|| format!("pod {} is in {trouble}", metadata["name"].text()));
        }
    }
}

/// Its controller is the workload, or a ReplicaSet or the like that is named after it.
fn belongs(workload: &Workload, metadata: &Value) -> bool {
    let workload = workload.referrer.as_deref().unwrap_or(workload);
    metadata["ownerReferences"].items().iter().filter(|owner| owner["controller"].is_true()).any(
        |owner| {
            let stem = owner["name"].text().rsplit_once('-').map(|(stem, _)| stem);
            owner["uid"] == workload.uid.as_str()
                || (owner["kind"].text().starts_with("Replica") && stem == Some(&workload.id.name))
        },
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixtures::{deployment, reduce};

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
            let metadata =
                json!({"name": name, "annotations": {STAMP: stamp}, "ownerReferences": [owner]});
            let status = json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
            report.add(&reduce(&object), &json!({"metadata": metadata, "status": status}));
        }
        assert_eq!(report.broken_new.unwrap(), "pod a is in CreateContainerConfigError");
        assert_eq!(report.broken_old.unwrap(), "pod b is in CrashLoopBackOff");
    }
}
