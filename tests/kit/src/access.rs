//! The API server authorizes from caches, which lag behind the writing of a role or a binding.

use serde_json::json;

use crate::{ControlPlane, wait_until};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl ControlPlane {
    /// Returns once every earlier change of a role or a binding is in force.
    ///
    /// Each kind's cache fills in order, so it is enough to write one more of each and see those work.
    #[track_caller]
    pub fn wait_until_rights_apply(&self) {
        let name = self.scratch().unique("marker");
        let grants = [("ClusterRole", None, "get"), ("Role", Some("default"), "delete")];
        for (kind, namespace, verb) in grants {
            let metadata = json!({"name": name, "namespace": namespace});
            let rule = json!({"apiGroups": ["example.com"], "resources": [name], "verbs": [verb]});
            self.ensure(
                &json!({"apiVersion": RBAC, "kind": kind, "metadata": metadata, "rules": [rule]}),
            );
            self.ensure(&json!({
                "apiVersion": RBAC,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"kind": kind, "name": name},
                "subjects": [{"kind": "User", "name": name}],
            }));
        }
        for (_, namespace, verb) in grants {
            let attributes = json!({"namespace": namespace, "group": "example.com", "resource": name, "verb": verb});
            let review = json!({"spec": {"user": name, "resourceAttributes": attributes}});
            wait_until("the authorizer to catch up", || {
                let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
                self.api().post(reviews, &review).ok()["status"]["allowed"] == true
            });
        }
    }
}
