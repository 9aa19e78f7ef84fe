//! Good inputs for each target, from which mutations start.

use crate::{
    cluster::protobuf::tests::{field, wrapped},
    model::{
        change::status::{Outcome, WaitReason, known},
        fixtures::with_annotations,
        workload::Annotations,
    },
};
use serde_json::{Value, json};

use super::world::{self, PLAIN};

const SETTINGS: &[&str] = &[
    "restamp.dev/enabled=true\0restamp.dev/quiet-period=1m 30s\0restamp.dev/max-wait=2h",
    "restamp.dev/watch=configmap/a, secret/d?-*:key\0restamp.dev/ignore=[\"cm/app:level\"]",
    "restamp.dev/ignore=secret/db\0restamp.dev/ignore-keys=- a\r\n- b",
    "restamp.dev/window=Mon-Fri 22:00-04:00 Europe/Berlin; Sat,Sun 02:30:15-24:00",
    "restamp.dev/window=Sun 02:00-03:00 Australia/Lord_Howe\0restamp.dev/min-interval=366d",
    "restamp.dev/hold=2026-04-01T10:00:00+02:00\0restamp.dev/on-change=notify",
    "restamp.dev/hold=9999-12-30\0restamp.dev/on-change=evict",
    "restamp.dev/on-change=reload\0restamp.dev/reload=exec sh -c 'kill -HUP 1'",
    "restamp.dev/reload.app=http POST :9090/-/reload?a=b\0restamp.dev/reload=signal SIGHUP",
    "reloader.stakater.com/auto=true\0secrets.exclude.reloader.stakater.com/reload=a,b",
    "reloader.stakater.com/search=true\0deployment.reloader.stakater.com/pause-period=5m",
    "secret.reloader.stakater.com/reload=a, (?i)d[a-c]{1,3}|\\w+-\\d*.*$",
    "wave.pusher.com/update-on-config-change=true\0wave.pusher.com/extra-secrets=shop/db,x/y",
];

pub fn settings() -> Vec<String> {
    SETTINGS.iter().map(|seed| (*seed).to_owned()).collect()
}

pub const WINDOWS: &[&str] = &[
    "Mon-Fri 22:00-04:00 Europe/Berlin; Sat,Sun 02:30:15-24:00",
    "Sun 02:00-03:00 Australia/Lord_Howe",
    "always",
];
pub const PATTERNS: &[&str] =
    &["configmap/a", "secret/d?-*:key", "cm/app:level", r"(?i)d[a-c]{1,3}|\w+-\d*.*$"];
pub const PINS: &[&str] =
    &["configmap/app=app-3f9a1c2e7b,secret/db=db-01c4e2aa90", " cm/app=a.b, x"];

pub fn protobuf() -> Vec<Vec<u8>> {
    let entry = |number, key: &[u8], value: &[u8]| {
        field(number, &[field(1, key), field(2, value)].concat())
    };
    let annotation = entry(12, b"restamp.dev/ignore-keys", b"a, b");
    let metadata = [field(1, b"db"), field(3, b"shop"), field(6, b"41"), annotation].concat();
    let source =
        [field(1, &metadata), entry(2, b"tls.crt", b"value"), entry(2, b"a", b"")].concat();
    let list =
        wrapped(&[field(1, &field(2, b"41")), field(2, &source), field(2, &source)].concat());
    let event = [field(1, b"ADDED"), field(2, &field(1, &wrapped(&source)))].concat();
    let watch = [(event.len() as u32).to_be_bytes().into(), event].concat().repeat(2);
    [source, list, watch].map(|stream| [vec![6], stream].concat()).into()
}

pub fn frames() -> Vec<String> {
    let metadata = json!({"namespace": "shop", "name": "db", "resourceVersion": "41"});
    let source = json!({"metadata": metadata, "data": {"a": "dg==", "b": "}]\"\\"}});
    let list = json!({"items": [source, {"a": [{}]}], "metadata": {"continue": "x"}});
    let event = format!(r#"{{"type":"ADDED","object":{source}}}"#);
    vec![
        format!("\u{6}{list}"),
        format!("\u{6}{event}\n{}\n", json!({"object": source, "type": "DELETED"})),
    ]
}

fn before_and_after() -> [Annotations; 2] {
    [PLAIN.old_annotations.clone(), PLAIN.control(PLAIN.old_annotations.clone())]
}

pub fn ledger() -> Vec<String> {
    let mut seeds =
        Vec::from(before_and_after().map(|annotations| annotations.ledger.unwrap().to_string()));
    let mut ledger: Value = serde_json::from_str(&seeds[1]).unwrap();
    ledger["sources"]["configmap/app"] = json!("awaited");
    ledger["sources"]["secret/db"]["expires"] = json!(world::now());
    seeds.push(ledger.to_string());
    let digest =
        ledger.as_object_mut().unwrap().remove("sources").unwrap()["secret/db"]["digest"].take();
    ledger["folded"] = json!({"selection": digest, "config": digest});
    seeds.push(ledger.to_string());
    seeds
}

pub fn status() -> Vec<String> {
    let [_, Annotations { ledger, status, .. }] = before_and_after();
    let parse = |text: Option<Box<str>>| serde_json::from_str::<Value>(&text.unwrap()).unwrap();
    let (ledger, mut status, now) = (parse(ledger), parse(status), world::now());
    status["last"]["stamp"] = Value::Null;
    let cases = known().cycle().zip(known()).enumerate();
    let seed = |(number, (outcome, reason)): (usize, (Outcome, WaitReason))| {
        let mut status = status.clone();
        status["last"]["outcome"] = json!(outcome);
        status["last"]["proves"] = json!(true);
        status["waiting"] = json!({"reason": reason, "message": "why", "since": now, "until": now});
        if number % 3 == 2 {
            status["last"]["action"] = json!("evict");
            status["run"] =
                json!({"began": now, "since": now, "config": ledger["previous"]["config"]});
        }
        if number % 3 == 1 {
            status["firstPod"] = json!({
                "trial": status["last"], "config": ledger["previous"]["config"], "way": "extra",
                "attempts": 1, "began": now, "after": now, "replicas": 1, "soaksAt": now,
                "displaced": {"name": "a", "uid": "1"}, "pod": {"name": "b", "uid": "2"},
            });
        }
        status.to_string()
    };
    cases.map(seed).collect()
}

pub fn alerts() -> Vec<String> {
    let series = |name: &str| {
        let labels =
            json!({"__name__": name, "alertname": "Errors", "namespace": "shop", "pod": "a"});
        json!({"metric": labels, "value": [9.5, "7"]})
    };
    let rule = json!({"type": "alerting", "labels": {"restamp": "gate"}});
    vec![
        json!({"resultType": "vector", "result": [series("ALERTS"), series("ALERTS_FOR_STATE")]})
            .to_string(),
        json!({"groups": [{"interval": 60, "rules": [rule]}]}).to_string(),
        r#"{restamp="gate",team='shop'}"#.into(),
    ]
}

pub fn review() -> Vec<String> {
    let bare = world::deployment(&Value::Null, &json!({"restamp.dev/watch": "secret/*"}));
    let mut live = with_annotations(bare.clone(), &before_and_after()[1]);
    live["metadata"]["managedFields"] = json!([{"manager": "kubectl"}, {"manager": "restamp"}]);
    let mut rich = bare.clone();
    rich["spec"]["template"]["spec"] = json!({
        "initContainers": [{
            "env": [{"valueFrom": {"secretKeyRef": {"name": "db", "key": "password", "optional": true}}}],
            "volumeMounts": [{"name": "all", "subPath": "dir/level"}],
        }],
        "volumes": [{"name": "all", "projected": {"sources": [
            {"configMap": {"name": "app", "items": [{"key": "level", "path": "dir/level"}]}},
        ]}}],
    });
    let secret = json!({"metadata": {"annotations": {"restamp.dev/ignroe": "true"}}});
    let review = |(group, kind), object: &Value, old: &Value| {
        json!({"request": {
            "uid": "u", "kind": {"group": group, "kind": kind}, "namespace": world::NAMESPACE,
            "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
            "userInfo": {"username": "me"}, "options": {"fieldManager": "kubectl"},
            "object": object, "oldObject": old,
        }})
        .to_string()
    };
    vec![
        review(("apps", "Deployment"), &rich, &Value::Null),
        review(("apps", "StatefulSet"), &live, &bare),
        review(("argoproj.io", "Rollout"), &bare, &live),
        review(("batch", "CronJob"), &live, &Value::Null),
        review(("", "Secret"), &secret, &Value::Null),
    ]
}
