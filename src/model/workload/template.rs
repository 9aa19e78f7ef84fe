//! Comparing pod templates by what they mean. Controllers rewrite them: they add and drop empty
//! fields, and spell `1000m` as `1`.

use std::{
    hash::{DefaultHasher, Hasher},
    io::Write,
};

use memchr::memmem;
use serde_json::Value;

use super::kinds::SCALE_TO_ZERO;
use crate::model::{
    digest::{Digest, Tag},
    json::Lenient,
    names::{FLAGGER_SUFFIX, PINS, STAMP},
    quantity,
};

/// Whether two templates are the same in all their [`fields`].
pub fn same(a: &Value, b: &Value) -> bool {
    difference(a, b).is_none()
}

/// The path of the first field in which they differ, such as `.spec.containers[0].image`.
pub fn difference(a: &Value, b: &Value) -> Option<String> {
    differs(a, b, false)
}

fn differs(a: &Value, b: &Value, is_quantity: bool) -> Option<String> {
    let is_same = match (a, b) {
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            let mut pairs = a.iter().zip(b).enumerate();
            return pairs
                .find_map(|(at, (a, b))| Some(format!("[{at}]{}", differs(a, b, is_quantity)?)));
        }
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let only_in_b = fields(b).filter(|(name, _)| a.get(name).is_none());
            return fields(a).chain(only_in_b).find_map(|(name, _)| {
                let path = differs(&a[name], &b[name], is_quantity || quantity::is_field(name))?;
                Some(format!(".{name}{path}"))
            });
        }
        (Value::Array(items), Value::Null) | (Value::Null, Value::Array(items)) => items.is_empty(),
        _ => a == b || (is_quantity && quantity::are_equal(a, b)),
    };
    (!is_same).then(String::new)
}

/// An object's fields without the stamp, the pins and the node selector that is Flagger's way to scale.
/// No other field can have one of those names.
pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| ![STAMP, PINS, SCALE_TO_ZERO].contains(&name.as_str()))
}

/// Digests that each stand for a part of a template.
pub struct Summary {
    /// All of it, so any difference could start a rollout.
    pub fingerprint: Digest,
    /// What its owner put there, whatever restamp has added.
    pub release: Tag,
    /// Its pod spec, the same in Flagger's primary as in the target that it was copied from. It is never stored.
    pub pod: u32,
}

impl Summary {
    pub fn of(template: &Value) -> Self {
        let [metadata, spec] = ["metadata", "spec"].map(|part| {
            let mut bytes = Vec::new();
            spell(&template[part], false, &mut bytes);
            bytes
        });
        let release = Digest::of([&metadata, &spec]);
        let own =
            [STAMP, PINS].map(|key| template["metadata"]["annotations"][key].text().as_bytes());
        let (mut pod, mut from) = (DefaultHasher::new(), 0);
        for at in memmem::find_iter(&spec, FLAGGER_SUFFIX) {
            pod.write(&spec[from..at]);
            from = at + FLAGGER_SUFFIX.len();
        }
        pod.write(&spec[from..]);
        Self {
            fingerprint: Digest::of([&release.0, own[0], own[1]]),
            release: Tag::of([release]),
            pod: pod.finish() as u32,
        }
    }
}

/// Writes the same bytes for all values that are the [`same`], and none for an empty one.
fn spell(value: &Value, is_quantity: bool, bytes: &mut Vec<u8>) {
    match value {
        Value::Null => {}
        Value::Object(_) => {
            for (name, value) in fields(value) {
                let start = bytes.len();
                bytes.extend(name.as_bytes());
                bytes.push(b'{');
                let opened = bytes.len();
                spell(value, is_quantity || quantity::is_field(name), bytes);
                if bytes.len() == opened { bytes.truncate(start) } else { bytes.push(b'}') }
            }
        }
        Value::Array(items) => {
            for item in items {
                spell(item, is_quantity, bytes);
                bytes.push(b',');
            }
        }
        _ => match Some(value).filter(|_| is_quantity).and_then(quantity::parse) {
            Some(number) => _ = write!(bytes, "{number:.11e}"),
            None => _ = serde_json::to_writer(bytes, value),
        },
    }
}

pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    [&spec["initContainers"], &spec["containers"]].into_iter().flat_map(Value::items)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_stamp_and_empty_fields_make_no_difference() {
        let bare = json!({"spec": {"containers": [{"name": "a"}]}});
        let dressed = json!({
            "metadata": {"annotations": {STAMP: "x"}, "creationTimestamp": null},
            "spec": {"containers": [{"name": "a", "resources": {"limits": {}}}], "volumes": []},
        });
        assert!(same(&bare, &dressed) && same(&dressed, &bare));
    }

    #[test]
    fn neither_does_the_spelling_of_a_quantity_but_a_difference_is_named() {
        let with =
            |cpu: Value| json!({"spec": {"containers": [{"resources": {"limits": {"cpu": cpu}}}]}});
        let [typed, mut rewritten, other] = [json!("1000m"), json!(1), json!("1001m")].map(with);
        rewritten["metadata"] = json!({"creationTimestamp": null});
        assert!(same(&typed, &rewritten));
        assert_eq!(difference(&typed, &other).unwrap(), ".spec.containers[0].resources.limits.cpu");
        let [typed, rewritten, other] =
            [typed, rewritten, other].map(|template| Summary::of(&template).fingerprint);
        assert!(typed == rewritten && typed != other);
    }

    #[test]
    fn anything_else_does() {
        let base = json!({"metadata": {"annotations": {"a": "1"}}, "spec": {"args": ["x", "y"]}});
        for other in [
            json!({"metadata": {"annotations": {"a": "2"}}, "spec": {"args": ["x", "y"]}}),
            json!({"metadata": {"annotations": {"a": "1", "b": ""}}, "spec": {"args": ["x", "y"]}}),
            json!({"metadata": {"annotations": {"a": "1"}}, "spec": {"args": ["y", "x"]}}),
            json!({"spec": {"args": ["x", "y"]}}),
        ] {
            assert!(!same(&base, &other) && !same(&other, &base), "{other}");
            assert_ne!(Summary::of(&base).release, Summary::of(&other).release);
        }
    }
}
