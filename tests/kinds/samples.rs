//! One object of each kind, named after it, that reads `configmap/app`.

use restamp_testkit::{Manifest, Value, deployment, json};

fn sample(api_version: &str, kind: &str, name: &str, spec: Value) -> Manifest {
    let differences = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
    deployment(name).env_from("configmap/app").merge(differences)
}

pub fn rollout() -> Manifest {
    let spec = json!({"strategy": {"canary": {"steps": [{"setWeight": 20}]}}});
    sample("argoproj.io/v1alpha1", "Rollout", "rollout", spec)
}

pub fn clone_set(version: &str) -> Manifest {
    let api_version = format!("apps.kruise.io/{version}");
    sample(&api_version, "CloneSet", &format!("cloneset-{version}"), json!({}))
}

pub fn knative_service() -> Manifest {
    let spec = json!({"replicas": null, "selector": null, "template": {"metadata": null}});
    sample("serving.knative.dev/v1", "Service", "knative", spec)
}

pub fn deployment_config() -> Manifest {
    let spec = json!({
        "selector": {"matchLabels": null, "app": "deploymentconfig"},
        "triggers": [{"type": "ConfigChange"}],
    });
    sample("apps.openshift.io/v1", "DeploymentConfig", "deploymentconfig", spec)
}

pub fn built_in() -> [Manifest; 5] {
    [rollout(), clone_set("v1alpha1"), clone_set("v1beta1"), knative_service(), deployment_config()]
}

/// Of the kind that docs/kinds.md declares.
pub fn worker_pool() -> Manifest {
    let template = &deployment("pool").env_from("configmap/app")["spec"]["template"];
    Manifest(json!({
        "apiVersion": "example.com/v1",
        "kind": "WorkerPool",
        "metadata": {"name": "pool"},
        "spec": {"size": 1, "worker": {"template": template}},
    }))
}

/// Makes `manifest` the child of a controller's object.
pub fn controlled_by(owner: &Value, manifest: Manifest) -> Manifest {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    manifest.merge(json!({"metadata": {"ownerReferences": [reference]}}))
}

/// Like [`controlled_by`], for an owner of a kind that is not installed, so that nothing collects it.
pub fn owned_by(api_version: &str, kind: &str, manifest: Manifest) -> Manifest {
    let metadata = json!({"name": "owner", "uid": "00000000-0000-0000-0000-000000000001"});
    controlled_by(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), manifest)
}

/// The example in docs/kinds.md.
pub fn documented_kinds_file() -> &'static str {
    let blocks = include_str!("../../docs/kinds.md").split("```yaml\n").skip(1);
    let mut blocks = blocks.filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.starts_with("- group:")).expect("a kinds file in docs/kinds.md")
}
