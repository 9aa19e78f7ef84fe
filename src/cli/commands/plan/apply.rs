//! Works out locally what applying a manifest would do to a live object.
//!
//! The API server's dry run would be exact, but it needs the right to patch, and `plan` must work
//! for a user who can only read. Like kubectl, this is a three-way merge: a field is removed only
//! if it was applied before and the manifest no longer has it.

use serde_json::{Map, Value, json};

use crate::model::{Name, json::Lenient, quantity, workload::template::fields};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Stands for a value that `managedFields` does not give.
const OWNED: Value = Value::Bool(true);
/// The fields that tell the items of a list apart, in order of precedence.
const MERGE_KEYS: [&str; 3] = ["mountPath", "containerPort", "name"];
/// The API server stores nothing for a zero in these.
const ZERO_IS_ABSENT: [&str; 9] = [
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "readOnly",
    "stdin",
    "stdinOnce",
    "tty",
];

/// Returns the object afterwards, and the first field of its pod template that changes.
///
/// `template` is the path to its pod template, if it has one.
pub fn applied_over(
    live: &Value,
    manifest: &Value,
    template: Option<&[Name]>,
) -> (Value, Option<String>) {
    let applied = last_applied(live, manifest);
    let mut after = merged(live, manifest, &applied);
    let Some(path) = template else { return (after, None) };
    let (live, new, applied) = (live.at(path), manifest.at(path), applied.at(path));
    let fit = Fit { has_record: !applied.is_null(), is_quantity: false };
    let changes = fit.difference(new, live).or_else(|| dropped(applied, new, live));
    if changes.is_none()
        && let Some(template) = after.pointer_mut(&format!("/{}", path.join("/")))
    {
        *template = live.clone();
    }
    (after, changes)
}

/// What was applied last time: kubectl's record, else what a server-side apply or Helm owns.
fn last_applied(live: &Value, manifest: &Value) -> Value {
    let metadata = &live["metadata"];
    let entries =
        metadata["managedFields"].items().iter().filter(|entry| entry["subresource"].is_null());
    if let Ok(fields) = serde_json::from_str(metadata["annotations"][LAST_APPLIED].text()) {
        return fields;
    }
    // Helm 3 also owns what the server defaulted, which in a source is nothing.
    let declares = |entry: &&Value| {
        entry["operation"] == "Apply" || (entry["manager"] == "helm" && live["spec"].is_null())
    };
    let field_sets = entries.filter(declares).map(|entry| as_object(&entry["fieldsV1"]));
    field_sets.max_by_key(|fields| overlap(fields, manifest)).unwrap_or_default()
}

/// A set of field paths, in the shape of the object that they are of.
fn as_object(fields: &Value) -> Value {
    let (mut object, mut items) = (Map::new(), Vec::new());
    for (step, inner) in fields.as_object().into_iter().flatten() {
        match step.split_once(':') {
            Some(("f", name)) => _ = object.insert(name.into(), as_object(inner)),
            Some((_, key)) => {
                // A port's key also has its protocol, which the server defaults.
                let mut key: Map<String, Value> = serde_json::from_str(key).unwrap_or_default();
                key.retain(|name, _| MERGE_KEYS.contains(&name.as_str()));
                items.push(merged(&as_object(inner), &key.into(), &Value::Null));
            }
            None => {}
        }
    }
    match (object.is_empty(), items.is_empty()) {
        (true, true) => OWNED,
        (true, false) => items.into(),
        _ => object.into(),
    }
}

fn overlap(record: &Value, manifest: &Value) -> usize {
    let shared = fields(record).filter(|(name, _)| !manifest[name].is_null());
    shared.map(|(name, inner)| 1 + overlap(inner, &manifest[name])).sum()
}

fn merged(live: &Value, new: &Value, applied: &Value) -> Value {
    let is_map = new.is_object() || (new.is_null() && live.is_object());
    if !is_map {
        return if new.is_null() && applied.is_null() { live.clone() } else { new.clone() };
    }
    let mut result = Map::new();
    for (name, _) in fields(live).chain(fields(new)) {
        if !result.contains_key(name) {
            result.insert(name.clone(), merged(&live[name], &new[name], &applied[name]));
        }
    }
    result.retain(|_, value| !value.is_null());
    result.into()
}

/// The path of something that was applied, is still there, and is no longer in the manifest.
fn dropped(applied: &Value, new: &Value, live: &Value) -> Option<String> {
    match applied {
        Value::Null => None,
        Value::Object(_) => fields(applied).find_map(|(name, inner)| {
            let comes_back = new.is_object() && is_default(name, live);
            let path = dropped(inner, &new[name], &live[name]).filter(|_| !comes_back)?;
            Some(format!(".{name}{path}"))
        }),
        Value::Array(items) => items.iter().find_map(|item| {
            let Some(key) =
                MERGE_KEYS.into_iter().find(|key| !item[key].is_null() && item[key] != OWNED)
            else {
                return (items.len() > new.items().len()).then(String::new);
            };
            let is_it = |other: &Value| other[key] == item[key];
            let at = live.items().iter().position(is_it)?;
            let path = match new.items().iter().find(|other| is_it(other)) {
                Some(new) => dropped(item, new, &live[at])?,
                None => String::new(),
            };
            Some(format!("[{at}]{path}"))
        }),
        _ => (new.is_null() && !live.is_null() && *live != json!({})).then(String::new),
    }
}

/// Whether a field of a pod template has the value that the API server gives it when it is left out.
fn is_default(name: &str, parent: &Value) -> bool {
    let value = &parent[name];
    match name {
        "apiVersion" => value == "v1",
        "defaultMode" => value == 0o644,
        "dnsPolicy" => value == "ClusterFirst",
        "expirationSeconds" => value == 3600,
        "failureThreshold" => value == 3,
        "imagePullPolicy" => {
            let image = parent["image"].text().rsplit('/').next().unwrap_or_default();
            let is_latest = !image.contains(':') || image.contains(":latest");
            value == if is_latest { "Always" } else { "IfNotPresent" }
        }
        "periodSeconds" => value == 10,
        "protocol" => value == "TCP",
        "restartPolicy" => value == "Always" && parent["containers"].is_array(),
        "schedulerName" => value == "default-scheduler",
        "scheme" => value == "HTTP",
        "successThreshold" | "timeoutSeconds" => value == 1,
        "terminationGracePeriodSeconds" => value == 30,
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        _ => false,
    }
}

/// Whether a live value already is what a manifest asks for, allowing for what the server added.
#[derive(Clone, Copy)]
struct Fit {
    /// Whether the last apply is on record. If not, a list item that the manifest lacks counts as
    /// removed, since it cannot be told from one that a webhook injected.
    has_record: bool,
    is_quantity: bool,
}

impl Fit {
    /// The path of a field of `new` that `live` does not match.
    fn difference(self, new: &Value, live: &Value) -> Option<String> {
        match new {
            Value::Null => None,
            Value::Object(_) => fields(new).find_map(|(name, value)| {
                let is_zero = *value == ""
                    || (ZERO_IS_ABSENT.contains(&&**name) && (*value == false || *value == 0));
                if is_zero && (live[name].is_null() || is_default(name, live)) {
                    return None;
                }
                let is_quantity = self.is_quantity || quantity::is_field(name);
                Some(format!(
                    ".{name}{}",
                    Self { is_quantity, ..self }.difference(value, &live[name])?
                ))
            }),
            Value::Array(items) => {
                let is_keyed = |item: &Value| MERGE_KEYS.iter().any(|key| !item[key].is_null());
                let may_have_more = self.has_record && live.items().iter().all(is_keyed);
                let mut rest = live.items().iter();
                if !may_have_more && items.len() != rest.len() {
                    return Some(String::new());
                }
                let at = items
                    .iter()
                    .position(|item| !rest.any(|other| self.difference(item, other).is_none()))?;
                let within = live.get(at).and_then(|live| self.difference(&items[at], live));
                Some(format!("[{at}]{}", within.unwrap_or_default()))
            }
            _ => (new != live && !(self.is_quantity && quantity::are_equal(new, live)))
                .then(String::new),
        }
    }
}
