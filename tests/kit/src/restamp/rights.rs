//! The rights that restamp runs with: by default those of `manifests/base`, so that every test
//! also shows that they are enough.

use serde_json::{Value, json};

use crate::{ControlPlane, documents, path, repository, wait_until};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// `served` are the namespaces that it is confined to, if it is. `extras` are further manifests.
pub(super) fn grant_shipped(
    plane: &ControlPlane,
    namespace: &str,
    name: &str,
    served: &[String],
    extras: impl Iterator<Item = &'static str>,
) {
    for file in ["base/rbac.yaml", "base/policy-workloads.yaml"].into_iter().chain(extras) {
        let path = repository().join("manifests").join(file);
        let shipped = std::fs::read_to_string(path).expect("the shipped manifests");
        for mut object in documents(&renamed(&shipped, namespace, name)) {
            confine(&mut object, served);
            plane.ensure(&object);
        }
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

/// Narrows a policy or a guard to these namespaces. Otherwise the API server would evaluate those of
/// every restamp on a shared plane for each write of every test.
fn confine(object: &mut Value, served: &[String]) {
    let selector = match object["kind"].as_str() {
        _ if served.is_empty() => return,
        Some("ValidatingAdmissionPolicy") => &mut object["spec"]["matchConstraints"],
        Some("MutatingWebhookConfiguration") => &mut object["webhooks"][0],
        _ => return,
    };
    let terms = &mut selector["namespaceSelector"]["matchExpressions"];
    let mut all = terms.as_array().cloned().unwrap_or_default();
    all.push(json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": served}));
    *terms = all.into();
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
