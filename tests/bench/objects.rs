//! The manifests that the benchmark is made of.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::api::text;

pub const MEGABYTE: usize = 1_000_000;
/// The key that the measurements change, and its value in a new source.
pub const KEY: &str = "level";
pub const ORIGINAL: &str = "info";

/// Lines such as a settings file has, with quotes and newlines for a JSON parser to unescape.
fn filler(bytes: usize, seed: usize) -> &'static str {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = |length| (0..length).map(|_| random.alphanumeric()).collect::<String>();
        (0..2 * MEGABYTE / 50).map(|_| format!("{} = \"{}\"\n", word(14), word(30))).collect()
    });
    &TEXT[seed * 50 % MEGABYTE..][..bytes]
}

/// A source's `data`, or a merge patch of it.
pub fn data(kind: &str, entries: &[(&str, &str)]) -> Value {
    let encode = |value: &str| if kind == "Secret" { STANDARD.encode(value) } else { value.into() };
    entries.iter().map(|(key, value)| (*key, encode(value))).collect()
}

pub fn change(kind: &str, value: &str) -> Value {
    json!({"data": data(kind, &[(KEY, value)])})
}

pub fn source(kind: &str, name: &str, bytes: usize, seed: usize) -> Value {
    let entries = [(KEY, ORIGINAL), ("region", "north"), ("settings", filler(bytes, seed))];
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": data(kind, &entries)})
}

/// The name of one key of a [`wide_source`].
pub fn numbered_key(number: usize) -> String {
    format!("key-{number}")
}

/// A ConfigMap with many short values.
pub fn wide_source(name: &str, keys: usize, value: &str) -> Value {
    let data: Value = (0..keys).map(|number| (numbered_key(number), value)).collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// A Deployment that reads one key of a [`wide_source`].
pub fn key_reader(source: &str, number: usize) -> Value {
    let key = numbered_key(number);
    deployment(&format!("app-{number}"), &[Read::ConfigMapKey(source, &key)], &json!({}))
}

pub fn namespace(name: &str, labels: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// How a pod reads a source.
#[derive(Clone, Copy)]
pub enum Read<'a> {
    ConfigMap(&'a str),
    OptionalConfigMap(&'a str),
    ConfigMapKey(&'a str, &'a str),
    Secret(&'a str),
}

pub fn pod_template(name: &str, reads: &[Read]) -> Value {
    let (mut env, mut env_from, mut mounts, mut volumes) = (vec![], vec![], vec![], vec![]);
    for read in reads {
        match *read {
            Read::ConfigMap(name) => env_from.push(json!({"configMapRef": {"name": name}})),
            Read::OptionalConfigMap(name) => {
                env_from.push(json!({"configMapRef": {"name": name, "optional": true}}));
            }
            Read::ConfigMapKey(name, key) => env.push(json!({
                "name": key.to_uppercase(),
                "valueFrom": {"configMapKeyRef": {"name": name, "key": key}},
            })),
            Read::Secret(name) => {
                mounts.push(json!({"name": name, "mountPath": format!("/etc/{name}")}));
                volumes.push(json!({"name": name, "secret": {"secretName": name}}));
            }
        }
    }
    json!({
        "metadata": {"labels": {"app": name}},
        "spec": {
            "containers": [{
                "name": "app",
                "image": "app:1",
                "ports": [{"name": "http", "containerPort": 8080}],
                "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
                "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
                "env": env,
                "envFrom": env_from,
                "volumeMounts": mounts,
            }],
            "volumes": volumes,
        },
    })
}

pub fn deployment(name: &str, reads: &[Read], annotations: &Value) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, reads)},
    })
}

/// Opts a workload in to both peers. restamp goes by the namespace.
pub fn for_every_tool() -> Value {
    json!({"reloader.stakater.com/auto": "true", "wave.pusher.com/update-on-config-change": "true"})
}

/// A pod as the Deployment's ReplicaSet would make it.
pub fn pod(deployment: &Value, number: usize) -> Value {
    const HASH: &str = "5d8f7c9b64";
    let replica_set = format!("{}-{HASH}", text(&deployment["metadata"]["name"]));
    let mut pod = deployment["spec"]["template"].clone();
    pod["apiVersion"] = "v1".into();
    pod["kind"] = "Pod".into();
    pod["metadata"]["name"] = format!("{replica_set}-x7k2{number}").into();
    pod["metadata"]["labels"]["pod-template-hash"] = HASH.into();
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": replica_set, "uid": HASH, "controller": true,
    }]);
    pod
}

/// The status of a pod whose container has just started and is ready.
pub fn running() -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    json!({"status": {
        "phase": "Running",
        "startTime": now,
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now}],
        "containerStatuses": [{
            "name": "app", "image": "app:1", "imageID": "", "ready": true, "restartCount": 0,
            "state": {"running": {"startedAt": now}},
        }],
    }})
}
