//! Works out locally what applying a manifest would do to a live object.
//!
//! The API server's dry run would be exact, but it needs the right to patch, and `plan` must work
//! for a user who can only read. Like kubectl, this is a three-way merge: a field is removed only
//! if it was applied before and the manifest no longer has it.

use serde_json::{Map, Value, json};

use crate::model::{
    Name,
    json::Lenient,
    names::{PINS, STAMP},
};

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
const QUANTITIES: [&str; 4] = ["resources", "sizeLimit", "divisor", "overhead"];

/// Returns the object afterwards, and whether its pod template changes.
///
/// `template` is the path to its pod template, if it has one.
pub fn applied_over(live: &Value, manifest: &Value, template: Option<&[Name]>) -> (Value, bool) {
    let applied = last_applied(live, manifest);
    let mut after = merged(live, manifest, &applied);
    let Some(path) = template else { return (after, false) };
    let (live, new, applied) = (live.at(path), manifest.at(path), applied.at(path));
    let fit = Fit { has_record: !applied.is_null(), is_quantity: false };
    let changes = !fit.holds(new, live) || drops(applied, new, live);
    if !changes && let Some(template) = after.pointer_mut(&format!("/{}", path.join("/"))) {
        *template = live.clone();
    }
    (after, changes)
}

/// What was applied last time: kubectl's record, else what a server-side apply or Helm owns.
fn last_applied(live: &Value, manifest: &Value) -> Value {
    let metadata = &live["metadata"];
    let entries =
        metadata["managedFields"].items().iter().filter(|entry| entry["subresource"].is_null());
    if let Ok(record) = serde_json::from_str(metadata["annotations"][LAST_APPLIED].text()) {
        return record;
    }
    // Helm 3 also owns what the server defaulted, which in a source is nothing.
    let declares = |entry: &&Value| {
        entry["operation"] == "Apply" || (entry["manager"] == "helm" && live["spec"].is_null())
    };
    let records = entries.filter(declares).map(|entry| as_object(&entry["fieldsV1"]));
    records.max_by_key(|record| overlap(record, manifest)).unwrap_or_default()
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

/// An object's fields without the stamp and pins, which the webhook carries over whatever the manifest says.
fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| ![STAMP, PINS].contains(&name.as_str()))
}

/// Whether something that was applied, and is still there, is no longer in the manifest.
fn drops(applied: &Value, new: &Value, live: &Value) -> bool {
    match applied {
        Value::Null => false,
        Value::Object(_) => {
            fields(applied).any(|(name, inner)| drops(inner, &new[name], &live[name]))
        }
        Value::Array(items) => items.iter().any(|item| {
            let Some(key) =
                MERGE_KEYS.into_iter().find(|key| !item[key].is_null() && item[key] != OWNED)
            else {
                return items.len() > new.items().len();
            };
            let [new, live] =
                [new, live].map(|list| list.items().iter().find(|other| other[key] == item[key]));
            live.is_some_and(|live| new.is_none_or(|new| drops(item, new, live)))
        }),
        _ => new.is_null() && !live.is_null() && *live != json!({}),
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
    fn holds(self, new: &Value, live: &Value) -> bool {
        match new {
            Value::Null => true,
            Value::Object(_) => fields(new).all(|(name, value)| {
                let is_zero = *value == ""
                    || (ZERO_IS_ABSENT.contains(&&**name) && (*value == false || *value == 0));
                let is_quantity = self.is_quantity || QUANTITIES.contains(&&**name);
                (is_zero && live[name].is_null())
                    || Self { is_quantity, ..self }.holds(value, &live[name])
            }),
            Value::Array(items) => {
                let is_keyed = |item: &Value| MERGE_KEYS.iter().any(|key| !item[key].is_null());
                let may_have_more = self.has_record && live.items().iter().all(is_keyed);
                let mut rest = live.items().iter();
                (may_have_more || items.len() == rest.len())
                    && items.iter().all(|item| rest.any(|candidate| self.holds(item, candidate)))
            }
            _ => {
                new == live
                    || (self.is_quantity && quantity(new).zip(quantity(live)).is_some_and(is_close))
            }
        }
    }
}

fn is_close((a, b): (f64, f64)) -> bool {
    (a - b).abs() <= a.abs() * 1e-12
}

/// The server rewrites `0.5` as `500m`, and `1024Mi` as `1Gi`.
fn quantity(value: &Value) -> Option<f64> {
    let text = value.text();
    value.as_f64().or(text.parse().ok()).or_else(|| {
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic)?);
        let power = |letters: &str, letter| letters.find(letter).map(|at| at as i32);
        let scale = match suffix.strip_suffix('i') {
            Some(letter) => 1024_f64.powi(power(" KMGTPE", letter)?),
            None => 1000_f64.powi(power("num kMGTPE", suffix)? - 3),
        };
        Some(number.parse::<f64>().ok()? * scale)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_compare_by_value() {
        for (typed, stored, is_same) in [
            (json!(0.5), "500m", true),
            (json!("1024Mi"), "1Gi", true),
            (json!("1e3"), "1k", true),
            (json!("1G"), "1Gi", false),
        ] {
            let fit = Fit { has_record: true, is_quantity: true };
            assert_eq!(fit.holds(&typed, &json!(stored)), is_same, "{typed}");
        }
    }
}
