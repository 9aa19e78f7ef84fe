//! Registering webhooks.

use std::time::{Duration, Instant};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    Result,
    api::collection,
    baselines::webhook::{DUTIFUL, NO_OP},
    cluster::Cluster,
    objects::{self, Read},
    process::DEADLINE,
};

const KIND: &str = "MutatingWebhookConfiguration";

/// The namespace label that sends Deployments to a webhook that [`register`] registered.
fn label(name: &str) -> String {
    format!("bench.restamp.dev/{name}")
}

/// Namespace labels that turn on the named webhooks: `restamp`, `wave` or a baseline's.
pub fn labels(names: &[&str]) -> Value {
    let key = |name| if name == "restamp" { "restamp.dev/enabled".into() } else { label(name) };
    names.iter().map(|name| (key(*name), "true")).collect()
}

pub async fn register(cluster: &Cluster, name: &str, url: &str) -> Result<()> {
    let entry = |resource: &str, group: &str, operations: &[&str]| {
        json!({
            "name": format!("{resource}.{name}.bench.restamp.dev"),
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": STANDARD.encode(cluster.plane.authority().pem())},
            // A webhook that is skipped would look fast.
            "failurePolicy": "Fail",
            "sideEffects": "NoneOnDryRun",
            "reinvocationPolicy": if name == DUTIFUL { "IfNeeded" } else { "Never" },
            "namespaceSelector": {"matchLabels": {label(name): "true"}},
            "rules": [{"apiGroups": [group], "apiVersions": ["v1"], "operations": operations, "resources": [resource]}],
        })
    };
    let mut entries = vec![entry("deployments", "apps", &["CREATE", "UPDATE"])];
    if name == DUTIFUL {
        let expression = "oldObject == null || object.spec.template != oldObject.spec.template";
        entries[0]["matchConditions"] = json!([{"name": "rolls", "expression": expression}]);
    }
    // With no condition, and called once: the least that renaming a pod's references can cost.
    if [NO_OP, DUTIFUL].contains(&name) {
        let mut pods = entry("pods", "", &["CREATE"]);
        pods["reinvocationPolicy"] = "Never".into();
        entries.push(pods);
    }
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": KIND,
        "metadata": {"name": name},
        "webhooks": entries,
    });
    cluster.api.create("", &configuration).await
}

/// Tries a CREATE as a dry run until `was_called` says of the answer that the webhook had a part.
pub async fn until_called(
    cluster: &Cluster,
    namespace: &str,
    was_called: impl Fn(&str) -> bool,
) -> Result<()> {
    let reads = [Read::OptionalConfigMap("absent")];
    let mut annotations = objects::for_every_tool();
    annotations["restamp.dev/enabled"] = "true".into();
    let probe = objects::deployment("probe", &reads, &annotations).to_string();
    let (path, started) = (collection("Deployment", namespace) + "?dryRun=All", Instant::now());
    loop {
        match cluster.api.send(Method::POST, &path, probe.clone().into()).await {
            Ok(answer) if was_called(&String::from_utf8_lossy(&answer)) => return Ok(()),
            last if started.elapsed() > DEADLINE => {
                return Err(format!("no webhook is called in {namespace}: {last:?}").into());
            }
            _ => sleep(Duration::from_millis(50)).await,
        }
    }
}

/// It need not be registered.
pub async fn unregister(cluster: &Cluster, name: &str) -> Result<()> {
    let selected = format!("{}?fieldSelector=metadata.name={name}", collection(KIND, ""));
    cluster.api.delete(&selected).await?;
    // Admission learns of it through a watch, and tells nobody when it has.
    sleep(Duration::from_millis(200)).await;
    Ok(())
}
