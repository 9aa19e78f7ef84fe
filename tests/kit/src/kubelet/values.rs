//! The values that a kubelet gives a container. It shares no code with restamp, which it judges.

use std::collections::{BTreeMap, HashMap};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde_json::Value;

use super::{items, text};
use crate::{Api, path};

/// Where every pod has its ServiceAccount's token and the cluster's CA, which no test is about.
const ACCOUNT_MOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The environment and the mounted files of a container or a pod, as they were when it started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values(BTreeMap<String, Given>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Given {
    /// Such as `configmap/app/level`. It is empty for a literal.
    origin: String,
    value: String,
}

impl Values {
    /// A value by its variable (`level`), its file (`/etc/app/level`) or its origin
    /// (`configmap/app/level`, `secret/db/password`). Bytes that are not UTF-8 are escaped.
    pub fn get(&self, name: &str) -> Option<&str> {
        let by_origin = || self.0.values().find(|given| given.origin == name);
        self.0.get(name).or_else(by_origin).map(|given| given.value.as_str())
    }

    /// Whether any variable or file has this value.
    pub fn contains(&self, value: &str) -> bool {
        self.0.values().any(|given| given.value == value)
    }

    /// Each variable and file, with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, given)| (name.as_str(), given.value.as_str()))
    }

    /// A pod's values. Where its containers share a name, the first one's value is kept.
    pub(crate) fn of_all<'a>(containers: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = BTreeMap::new();
        for (name, given) in containers.into_iter().flat_map(|values| &values.0) {
            all.entry(name.clone()).or_insert_with(|| given.clone());
        }
        Self(all)
    }
}

/// Why a container cannot start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    Environment(String),
    Volume,
    Unreachable,
}

/// The fields by which a reference names one kind of source.
struct Kind {
    name: &'static str,
    env_from: &'static str,
    env: &'static str,
    volume: &'static str,
}

const KINDS: [Kind; 2] = [
    Kind {
        name: "ConfigMap",
        env_from: "configMapRef",
        env: "configMapKeyRef",
        volume: "configMap",
    },
    Kind { name: "Secret", env_from: "secretRef", env: "secretKeyRef", volume: "secret" },
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Environment,
    Volume,
}

type Keys = BTreeMap<String, Given>;

/// Reads each of a pod's sources from the API server once.
pub(super) struct Reader<'a> {
    api: &'a Api,
    pod: &'a Value,
    /// By path. `None` if it does not exist.
    sources: HashMap<String, Option<Value>>,
}

impl<'a> Reader<'a> {
    pub fn new(api: &'a Api, pod: &'a Value) -> Self {
        Self { api, pod, sources: HashMap::new() }
    }

    pub fn values(&mut self, container: &Value) -> Result<Values, Obstacle> {
        let mut values = self.files(container)?;
        values.extend(self.environment(container)?);
        Ok(Values(values))
    }

    /// A later `envFrom` overrides an earlier one, and `env` overrides them all.
    fn environment(&mut self, container: &Value) -> Result<Keys, Obstacle> {
        let mut variables = Keys::new();
        for entry in items(&container["envFrom"]) {
            for kind in &KINDS {
                for (key, given) in self.keys(kind, &entry[kind.env_from], Use::Environment)? {
                    variables.insert(format!("{}{key}", text(&entry["prefix"])), given);
                }
            }
        }
        for entry in items(&container["env"]) {
            let name = text(&entry["name"]).to_owned();
            if let Some(kind) = KINDS.iter().find(|kind| entry["valueFrom"][kind.env].is_object()) {
                let reference = &entry["valueFrom"][kind.env];
                let key = text(&reference["key"]);
                if let Some(given) = self.keys(kind, reference, Use::Environment)?.remove(key) {
                    variables.insert(name, given);
                } else if reference["optional"] != true {
                    let source = format!("{} {}", kind.name, text(&reference["name"]));
                    let message = format!("couldn't find key {key} in {source}");
                    return Err(Obstacle::Environment(message));
                }
            } else {
                let value = expand(text(&entry["value"]), &variables);
                variables.insert(name, Given { origin: String::new(), value });
            }
        }
        Ok(variables)
    }

    fn files(&mut self, container: &Value) -> Result<Keys, Obstacle> {
        let mut files = Keys::new();
        for mount in items(&container["volumeMounts"]) {
            let (root, sub_path) = (text(&mount["mountPath"]), text(&mount["subPath"]));
            if root == ACCOUNT_MOUNT {
                continue;
            }
            let volumes = items(&self.pod["spec"]["volumes"]);
            let volume = volumes.iter().find(|volume| volume["name"] == mount["name"]);
            let Some(volume) = volume else { continue };
            for (path, given) in self.volume(volume)? {
                if sub_path.is_empty() {
                    files.insert(format!("{root}/{path}"), given);
                } else if path == sub_path {
                    files.insert(root.to_owned(), given);
                } else if let Some(rest) = path.strip_prefix(&format!("{sub_path}/")) {
                    files.insert(format!("{root}/{rest}"), given);
                }
            }
        }
        Ok(files)
    }

    /// By path within the volume. A projected volume's later sources override its earlier ones.
    fn volume(&mut self, volume: &Value) -> Result<Keys, Obstacle> {
        let mut files = Keys::new();
        for part in [volume].into_iter().chain(items(&volume["projected"]["sources"])) {
            for kind in &KINDS {
                let reference = &part[kind.volume];
                let (keys, selected) =
                    (self.keys(kind, reference, Use::Volume)?, items(&reference["items"]));
                for item in selected {
                    if let Some(given) = keys.get(text(&item["key"])) {
                        files.insert(text(&item["path"]).to_owned(), given.clone());
                    } else if reference["optional"] != true {
                        return Err(Obstacle::Volume);
                    }
                }
                if selected.is_empty() {
                    files.extend(keys);
                }
            }
        }
        Ok(files)
    }

    /// The keys that `reference` can reach. A ConfigMap's `binaryData` reaches only volumes.
    fn keys(&mut self, kind: &Kind, reference: &Value, used_for: Use) -> Result<Keys, Obstacle> {
        let Some(name) = reference["name"].as_str().or(reference["secretName"].as_str()) else {
            return Ok(Keys::new());
        };
        let word = kind.name.to_lowercase();
        let Some(source) = self.source(kind, name)? else {
            if reference["optional"] == true {
                return Ok(Keys::new());
            }
            return Err(match used_for {
                Use::Environment => Obstacle::Environment(format!("{word} {name:?} not found")),
                Use::Volume => Obstacle::Volume,
            });
        };
        let mut keys = Keys::new();
        let mut add = |field: &str, decode: fn(&str) -> String| {
            for (key, value) in source[field].as_object().into_iter().flatten() {
                let origin = format!("{word}/{name}/{key}");
                keys.insert(key.clone(), Given { origin, value: decode(text(value)) });
            }
        };
        add("data", if kind.name == "Secret" { from_base64 } else { str::to_owned });
        if used_for == Use::Volume {
            add("binaryData", from_base64);
        }
        Ok(keys)
    }

    fn source(&mut self, kind: &Kind, name: &str) -> Result<Option<&Value>, Obstacle> {
        let path = path("v1", kind.name, text(&self.pod["metadata"]["namespace"]), name);
        if !self.sources.contains_key(&path) {
            let answer = self.api.get(&path);
            let source = match answer.status {
                200 => Some(answer.body),
                404 => None,
                _ => return Err(Obstacle::Unreachable),
            };
            self.sources.insert(path.clone(), source);
        }
        Ok(self.sources[&path].as_ref())
    }
}

fn from_base64(encoded: &str) -> String {
    let bytes = BASE64.decode(encoded).expect("the API server sends base64");
    String::from_utf8(bytes).unwrap_or_else(|error| error.as_bytes().escape_ascii().to_string())
}

/// Replaces `$(NAME)` with an earlier variable, if there is one, and `$$` with `$`.
fn expand(literal: &str, variables: &Keys) -> String {
    let mut expanded = String::new();
    let mut rest = literal;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
        if let Some((name, tail)) = reference
            && let Some(given) = variables.get(name)
        {
            expanded.push_str(&given.value);
            rest = tail;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    expanded + rest
}
