//! Rendering the chart and the kustomizations, with no cluster.

use std::{path::PathBuf, process::Command};

use restamp_testkit::{FRUGAL_GO, Output, Scratch, Value, documents, json, repository, run, tool};

pub fn path() -> PathBuf {
    repository().join("manifests/chart")
}

/// `values` is the text of a values file.
pub fn try_render(values: &str) -> Output {
    let home = Scratch::new();
    let mut helm = Command::new(tool("helm"));
    helm.env_clear().env("HOME", home.path()).envs(FRUGAL_GO);
    helm.args(["template", "restamp", "--namespace=restamp-system", "--values=-"]).arg(path());
    run(&mut helm, values)
}

pub fn render(values: &Value) -> Vec<Value> {
    documents(&try_render(&values.to_string()).ok())
}

pub fn kustomize(directory: &str) -> Vec<Value> {
    let mut kustomize = Command::new(tool("kustomize"));
    documents(&run(kustomize.arg("build").arg(repository().join(directory)), "").ok())
}

#[track_caller]
pub fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} was rendered"))
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Like `assert_eq!`, but it shows only the first field that differs.
#[track_caller]
pub fn assert_same_json(place: &str, left: &Value, right: &Value) {
    match (left, right) {
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys()) {
                assert_same_json(&format!("{place}/{key}"), &left[key], &right[key]);
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                assert_same_json(&format!("{place}/{index}"), a, b);
            }
        }
        _ => assert_eq!(left, right, "{place}"),
    }
}

/// A user's kind whose template is not where the built-in kinds have theirs.
pub fn worker_kind() -> Value {
    json!({
        "group": "example.com", "version": "v1", "kind": "Worker", "plural": "workers",
        "template": "spec.pool.pod", "rollout": {"desired": "spec.replicas"},
    })
}

/// Every option that needs no CRD of another project.
pub fn many_options() -> Value {
    json!({
        "unlabelled": "opt-in",
        "kinds": [worker_kind()],
        "pacing": {
            "quietPeriod": "200ms", "maxWait": "1m30s", "rolloutTimeout": "5m", "canarySoak": "1s",
            "maxRollouts": 0, "canaries": 0, "group": "fleet",
        },
        "resyncPeriod": "30m",
        "pin": {"allow": "all", "default": "configmaps", "retention": "2h", "labels": ["example.com/skip"]},
        "notifications": {
            "secretName": "chat", "format": "slack", "receivers": {"team-a": {"secretName": "chat"}},
        },
        "metrics": {"namespaces": 50},
        "reload": {"namespaces": ["default"]},
        "log": {"level": "debug", "format": "json"},
        "ports": {"webhook": 10250, "metrics": 9090},
        "networkPolicy": {
            "enabled": true,
            "metricsFrom": [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}],
            "egress": [{"ports": [{"port": 443}]}],
        },
        "dashboard": {"enabled": true},
        "extraEnv": [{"name": "RESTAMP_WATCH_TIMEOUT", "value": "30s"}],
        "extraVolumes": [{"name": "trust", "secret": {"secretName": "chat"}}],
        "tolerations": [{"operator": "Exists"}],
        "imagePullSecrets": [{"name": "registry"}],
        "withApply": true,
        "commonLabels": {"cost-centre": "12"},
        "commonAnnotations": {"example.com/contact": "platform"},
        "serviceAccount": {"annotations": {"example.com/role": "reader"}},
        "service": {"ipFamilyPolicy": "PreferDualStack"},
        "podDisruptionBudget": {"minAvailable": 1},
        "podSecurityContext": {"runAsUser": 1000},
        "readinessProbe": {"periodSeconds": 5},
        "dnsConfig": {"options": [{"name": "ndots", "value": "1"}]},
        "revisionHistoryLimit": 0,
        "podLabels": {"team": "platform"},
        "podAnnotations": {"example.com/owner": "platform"},
    })
}
