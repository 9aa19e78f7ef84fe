//! The rights that restamp runs with: by default those of `manifests/base`, so that every test
//! also shows that they are enough.

use serde_json::{Value, json};

use crate::{ControlPlane, documents, path, repository, wait_until};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(super) fn grant_shipped(plane: &ControlPlane, namespace: &str, name: &str, may_pin: bool) {
    let pinning = ["pinning/rbac.yaml", "pinning/policy.yaml"].into_iter().filter(|_| may_pin);
    for file in ["base/rbac.yaml", "base/policy-workloads.yaml"].into_iter().chain(pinning) {
        let path = repository().join("manifests").join(file);
        let shipped = std::fs::read_to_string(path).expect("the shipped manifests");
        documents(&renamed(&shipped, namespace, name)).iter().for_each(|o| plane.ensure(o));
    }
    // With --url it also sets itself up.
    let role = format!("{name}-set-up");
    let create = |group, resource| json!({"apiGroups": [group], "resources": [resource], "verbs": ["create"]});
    let rules = [
        create("", "namespaces"),
        create("admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
    ];
    plane.ensure(
        &json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": role}, "rules": rules}),
    );
    plane.ensure(&binding(&role, namespace, name));
}

/// The shipped ConfigChange definition, which those rights do not let it install.
pub(super) fn install_crd(plane: &ControlPlane) {
    let shipped = std::fs::read_to_string(repository().join("manifests/base/crd.yaml"));
    plane.ensure(&documents(&shipped.expect("the shipped manifests"))[0]);
    wait_until("ConfigChanges to be served", || {
        plane.api().get(&path("restamp.dev/v1alpha1", "ConfigChange", "default", "")).is_ok()
    });
}

pub(super) fn grant_everything(plane: &ControlPlane, namespace: &str, name: &str) {
    plane.ensure(&binding("cluster-admin", namespace, name));
}

/// The manifests, for an installation with another name and namespace.
fn renamed(manifests: &str, namespace: &str, name: &str) -> String {
    manifests
        .replace("restamp-system:restamp", &format!("{namespace}:{name}"))
        .replace("namespace: restamp-system", &format!("namespace: {namespace}"))
        .replace("'restamp-system'", &format!("'{namespace}'"))
        .replace("'restamp-tls', 'restamp-key'", &format!("'{name}-tls', '{name}-key'"))
        .replace("ame: restamp", &format!("ame: {name}"))
        .replace("name: 0--restamp", &format!("name: 0--{name}"))
        .replace("resourceNames: [restamp", &format!("resourceNames: [{name}"))
}

fn binding(role: &str, namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": RBAC,
        "kind": "ClusterRoleBinding",
        "metadata": {"name": format!("{name}-as-{role}")},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
    })
}
