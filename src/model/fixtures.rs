//! Small builders for the tests of the rules.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    change::config::Config,
    digest::Key,
    names::{LEDGER, PINS, STAMP, STATUS},
    settings::pattern::Pattern,
    source::{Source, Sources},
    source_id::SourceId,
    workload::{
        Annotations, Workload,
        kinds::Kinds,
        namespace::{Mode, Namespace},
        tracking::{Policy, Tracking},
    },
};

pub const NAMESPACE: &str = "shop";

pub fn key() -> Key {
    Key::new(b"0123456789abcdef0123456789abcdef")
}

/// From `secret/db`.
pub fn id(text: &str) -> SourceId {
    Pattern::parse(text).unwrap().exact().unwrap()
}

/// Seconds after midnight UTC on a Monday, 5 January 2026.
pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_767_571_200 + second).unwrap()
}

/// Each read is `configmap/a` (all keys) or `configmap/a:key`, and optional if it ends with `?`.
pub fn deployment(reads: &[&str]) -> Value {
    let (mut env, mut env_from) = (Vec::new(), Vec::new());
    for read in reads {
        let pattern = Pattern::parse(read.trim_end_matches('?')).unwrap();
        let kind = if read.starts_with("secret") { "secret" } else { "configMap" };
        let mut selector =
            json!({"name": pattern.exact().unwrap().name, "optional": read.ends_with('?')});
        match pattern.key {
            Some(key) => {
                selector["key"] = json!(key);
                env.push(json!({"valueFrom": {format!("{kind}KeyRef"): selector}}));
            }
            None => env_from.push(json!({format!("{kind}Ref"): selector})),
        }
    }
    json!({
        "metadata": {"namespace": NAMESPACE, "name": "web", "uid": "u"},
        "spec": {"template": {"spec": {"containers": [{"name": "app", "env": env, "envFrom": env_from}]}}},
    })
}

pub fn reduce(object: &Value) -> Workload {
    Workload::reduce(Kinds::built_in().find("apps", "Deployment").unwrap(), object).unwrap()
}

pub fn annotated(mut object: Value, setting: &str, value: &str) -> Value {
    object["metadata"]["annotations"][format!("restamp.dev/{setting}")] = json!(value);
    object
}

pub fn with_annotations(mut object: Value, annotations: &Annotations) -> Value {
    object["spec"]["template"]["metadata"]["annotations"][STAMP] = json!(annotations.stamp);
    object["spec"]["template"]["metadata"]["annotations"][PINS] = json!(annotations.pins);
    object["metadata"]["annotations"][LEDGER] = json!(annotations.ledger);
    object["metadata"]["annotations"][STATUS] = json!(annotations.status);
    object
}

/// From `("configmap/a", "x=1 y=2")`. A key written `!z` is in `binaryData`.
pub fn sources(contents: &[(&str, &str)]) -> Sources {
    let source = |&(name, data): &(&str, &str)| {
        let id = id(name);
        let pairs = data.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let binary: std::collections::BTreeSet<_> =
            pairs.clone().filter_map(|(k, _)| Some(k.strip_prefix('!')?.into())).collect();
        let pairs = pairs.map(|(k, v)| (k.trim_start_matches('!'), v));
        let mut keys: Vec<_> =
            pairs.map(|(k, v)| (k.into(), key().digest(NAMESPACE, &id, k, v.as_bytes()))).collect();
        keys.sort();
        (
            id,
            Arc::new(Source {
                keys: keys.into(),
                binary: binary.into_iter().collect(),
                ..Source::default()
            }),
        )
    };
    contents.iter().map(source).collect()
}

pub fn tracking(workload: &Workload) -> Tracking {
    let namespace = Namespace { label: Some(Mode::All), ..Namespace::default() };
    Tracking::of(workload, &namespace, &Policy::default())
}

pub fn config(object: &Value, contents: &[(&str, &str)]) -> Config {
    let selection = tracking(&reduce(object)).selection.unwrap();
    Config::observe(&key(), NAMESPACE, &selection, &sources(contents))
}
