//! Builders of objects as their authors would write them.
//!
//! A source is named as `configmap/NAME` or `secret/NAME`; a trailing `?` makes the reference optional.

use serde_json::{Map, Value, json};

/// An object that has not been sent yet. It dereferences to its JSON.
#[derive(Clone, Debug)]
pub struct Manifest(pub Value);

pub fn config_map(name: &str, data: &[(&str, &str)]) -> Manifest {
    source("ConfigMap", "data", name, data)
}

pub fn secret(name: &str, data: &[(&str, &str)]) -> Manifest {
    source("Secret", "stringData", name, data)
}

fn source(kind: &str, field: &str, name: &str, data: &[(&str, &str)]) -> Manifest {
    let data: Map<_, _> = data.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Manifest(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: data}))
}

/// One replica of one container, `app`, labelled `app=NAME`.
pub fn deployment(name: &str) -> Manifest {
    workload("Deployment", name).replicas(1)
}

pub fn stateful_set(name: &str) -> Manifest {
    workload("StatefulSet", name).replicas(1).merge(json!({"spec": {"serviceName": name}}))
}

pub fn daemon_set(name: &str) -> Manifest {
    workload("DaemonSet", name)
}

fn workload(kind: &str, name: &str) -> Manifest {
    Manifest(json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "app", "image": "app:1"}]},
            },
        },
    }))
}

/// The objects in a YAML stream.
pub fn documents(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("valid YAML");
    all.into_iter().filter(|document| !document.is_null()).collect()
}

struct Reference<'a> {
    is_secret: bool,
    name: &'a str,
    optional: bool,
}

impl<'a> Reference<'a> {
    fn parse(source: &'a str) -> Self {
        let (kind, name) = source.split_once('/').expect("configmap/NAME or secret/NAME");
        assert!(matches!(kind, "configmap" | "secret"), "{source} is not a source");
        Self {
            is_secret: kind == "secret",
            name: name.trim_end_matches('?'),
            optional: name.ends_with('?'),
        }
    }

    /// `{"configMapSUFFIX": {"name": .., ..more}}`, or its like for a Secret.
    fn to_json(&self, suffix: &str, name_field: &str, mut more: Value) -> Value {
        more[name_field] = self.name.into();
        if self.optional {
            more["optional"] = true.into();
        }
        let kind = if self.is_secret { "secret" } else { "configMap" };
        json!({format!("{kind}{suffix}"): more})
    }
}

/// Selects `keys`, or everything if there are none.
fn items(keys: &[&str]) -> Value {
    let items: Vec<_> = keys.iter().map(|key| json!({"key": key, "path": key})).collect();
    if items.is_empty() { json!({}) } else { json!({"items": items}) }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                match change {
                    Value::Null => drop(fields.remove(&key)),
                    change => merge(fields.entry(key).or_insert(Value::Null), change),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

impl Manifest {
    /// Applies a JSON merge patch.
    pub fn merge(mut self, patch: Value) -> Self {
        merge(&mut self.0, patch);
        self
    }

    /// Merges `patch` into the pod's spec.
    pub fn pod(self, patch: Value) -> Self {
        self.merge(json!({"spec": {"template": {"spec": patch}}}))
    }

    /// Merges `patch` into the first container.
    pub fn container(mut self, patch: Value) -> Self {
        merge(self.first_container(), patch);
        self
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn template_annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}}))
    }

    pub fn replicas(self, count: u32) -> Self {
        self.merge(json!({"spec": {"replicas": count}}))
    }

    pub fn image(self, image: &str) -> Self {
        self.container(json!({"image": image}))
    }

    pub fn env_from(mut self, source: &str) -> Self {
        let reference = Reference::parse(source).to_json("Ref", "name", json!({}));
        push(&mut self.first_container()["envFrom"], reference);
        self
    }

    pub fn env_key(mut self, source: &str, key: &str) -> Self {
        let from = Reference::parse(source).to_json("KeyRef", "name", json!({"key": key}));
        let env = &mut self.first_container()["env"];
        let name = format!("VALUE_{}", env.as_array().map_or(0, Vec::len));
        push(env, json!({"name": name, "valueFrom": from}));
        self
    }

    /// Mounts the whole source.
    pub fn volume(self, source: &str) -> Self {
        self.volume_with(source, &[], json!({}))
    }

    /// Mounts `keys` of the source (all, if there are none), with `mount` merged into the mount.
    pub fn volume_with(self, source: &str, keys: &[&str], mount: Value) -> Self {
        let reference = Reference::parse(source);
        let name_field = if reference.is_secret { "secretName" } else { "name" };
        self.mount(reference.to_json("", name_field, items(keys)), mount)
    }

    /// Mounts one projected volume of these sources and keys.
    pub fn projected(self, sources: &[(&str, &[&str])]) -> Self {
        let project = |&(source, keys)| Reference::parse(source).to_json("", "name", items(keys));
        let sources: Vec<_> = sources.iter().map(project).collect();
        self.mount(json!({"projected": {"sources": sources}}), json!({}))
    }

    fn mount(mut self, mut volume: Value, mut mount: Value) -> Self {
        let volumes = &mut self.0["spec"]["template"]["spec"]["volumes"];
        let name = format!("volume-{}", volumes.as_array().map_or(0, Vec::len));
        volume["name"] = name.as_str().into();
        push(volumes, volume);
        if mount["mountPath"].is_null() {
            mount["mountPath"] = format!("/etc/{name}").into();
        }
        mount["name"] = name.into();
        push(&mut self.first_container()["volumeMounts"], mount);
        self
    }

    fn first_container(&mut self) -> &mut Value {
        &mut self.0["spec"]["template"]["spec"]["containers"][0]
    }
}

impl std::ops::Deref for Manifest {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl From<Manifest> for Value {
    fn from(manifest: Manifest) -> Self {
        manifest.0
    }
}

impl From<&Manifest> for Value {
    fn from(manifest: &Manifest) -> Self {
        manifest.0.clone()
    }
}
