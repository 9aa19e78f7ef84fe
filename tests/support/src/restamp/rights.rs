//! The rights that restamp runs with.

use serde_json::json;

use crate::ControlPlane;

pub(super) fn grant_everything(plane: &ControlPlane, namespace: &str, name: &str) {
    plane.ensure(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": format!("{name}-admin")},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
    }));
}
