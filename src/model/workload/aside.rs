//! Setting a Deployment's pod aside, and giving it back.
//!
//! A pod that is aside keeps serving, and its ReplicaSet makes another. It carries all that is
//! needed to give it back, so anybody who finds it can.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Workload, controller, pod::Pod};
use crate::model::{
    Name,
    json::Lenient,
    names::{ASIDE, DELETION_COST, TEMPLATE_HASH},
};

/// The annotation of a pod that is aside.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Origin {
    replica_set: Name,
    uid: Name,
    /// The pod that takes its place is created later than this.
    after: Timestamp,
}

impl Pod {
    pub fn is_aside(&self) -> bool {
        self.0["metadata"]["labels"][ASIDE].is_string()
    }

    pub fn deletion_cost(&self) -> i32 {
        self.0["metadata"]["annotations"][DELETION_COST].text().parse().unwrap_or_default()
    }

    /// The merge patch that sets it aside, or why that would harm it.
    pub fn set_aside(
        &self,
        deployment: &Workload,
        after: Timestamp,
    ) -> Result<Value, &'static str> {
        let (hash, owner) = (&self.0["metadata"]["labels"][TEMPLATE_HASH], controller(&self.0));
        let is_selected = deployment.selector().any(|(key, _)| key == TEMPLATE_HASH);
        if !hash.is_string() || owner["kind"] != "ReplicaSet" || is_selected {
            return Err("its pods are not told apart by pod-template-hash");
        }
        if self.spec().to_string().contains(&format!("metadata.labels['{TEMPLATE_HASH}']")) {
            return Err("its pods read their label pod-template-hash");
        }
        let [replica_set, uid] = ["name", "uid"].map(|field| owner[field].text().into());
        let origin = json!(Origin { replica_set, uid, after }).to_string();
        Ok(self.patch(json!({
            "labels": {TEMPLATE_HASH: null, ASIDE: hash},
            "annotations": {ASIDE: origin},
            "ownerReferences": self.owners_with("Deployment", &deployment.id.name, &deployment.uid),
        })))
    }

    /// The merge patch that returns it to its ReplicaSet. If that is gone, Kubernetes then deletes it.
    pub fn give_back(&self) -> Value {
        // With no annotation to go by, it is left for its ReplicaSet to adopt.
        let owners = match self.origin() {
            Some(origin) => self.owners_with("ReplicaSet", &origin.replica_set, &origin.uid),
            None => self.other_owners().collect(),
        };
        self.patch(json!({
            "labels": {TEMPLATE_HASH: self.0["metadata"]["labels"][ASIDE], ASIDE: null},
            "annotations": {ASIDE: null},
            "ownerReferences": owners,
        }))
    }

    /// Whether its ReplicaSet made it after `aside` had left.
    pub fn stands_in_for(&self, aside: &Self) -> bool {
        aside.origin().is_some_and(|origin| {
            controller(&self.0)["uid"] == origin.uid.as_str()
                && self.created() > origin.after
                && !self.is_leaving()
        })
    }

    /// The merge patch that makes it the first pod that its ReplicaSet deletes, whatever else has changed.
    pub fn make_cheapest(&self) -> Value {
        let annotations = json!({DELETION_COST: i32::MIN.to_string()});
        json!({"metadata": {"uid": self.uid(), "annotations": annotations}})
    }

    fn origin(&self) -> Option<Origin> {
        serde_json::from_str(self.0["metadata"]["annotations"][ASIDE].text()).ok()
    }

    /// A patch of `metadata` that applies only to this pod, as it was read.
    fn patch(&self, mut metadata: Value) -> Value {
        for field in ["uid", "resourceVersion"] {
            metadata[field] = self.0["metadata"][field].clone();
        }
        json!({"metadata": metadata})
    }

    /// It leaves out `blockOwnerDeletion`, for which OpenShift asks a right to the owner's finalizers.
    fn owners_with(&self, kind: &str, name: &str, uid: &str) -> Vec<Value> {
        let owner = json!({
            "apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true,
        });
        self.other_owners().chain([owner]).collect()
    }

    fn other_owners(&self) -> impl Iterator<Item = Value> {
        let owners = self.0["metadata"]["ownerReferences"].items().iter();
        owners.filter(|owner| !owner["controller"].is_true()).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{at, deployment, reduce};

    fn pod(created: i64) -> Pod {
        let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d8", "uid": "r", "controller": true});
        Pod(json!({"metadata": {
            "uid": "p", "resourceVersion": "7", "creationTimestamp": at(created),
            "labels": {"app": "web", TEMPLATE_HASH: "5d8"}, "annotations": {},
            "ownerReferences": [{"kind": "Other"}, set],
        }}))
    }

    #[test]
    fn a_pod_that_is_given_back_is_as_it_was_and_belongs_to_its_workload_throughout() {
        let (web, mut aside) = (reduce(&deployment(&[])), pod(0));
        let patch = aside.set_aside(&web, at(5)).unwrap();
        json_patch::merge(&mut aside.0, &patch);
        assert!(aside.is_aside() && aside.belongs_to(&web));
        assert!(pod(6).stands_in_for(&aside) && !pod(5).stands_in_for(&aside));
        let patch = aside.give_back();
        json_patch::merge(&mut aside.0, &patch);
        assert_eq!(aside.0, pod(0).0);
    }

    #[test]
    fn a_pod_that_reads_the_label_stays() {
        let mut reader = pod(0);
        let from = json!({"fieldRef": {"fieldPath": "metadata.labels['pod-template-hash']"}});
        reader.0["spec"] = json!({"containers": [{"env": [{"valueFrom": from}]}]});
        assert!(reader.set_aside(&reduce(&deployment(&[])), at(5)).is_err());
    }
}
