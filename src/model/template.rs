//! Comparing pod templates.

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::{
    digest::{Digest, Hash, Tag},
    names::{PINS, STAMP},
};

/// Whether two templates are the same but for the stamp and pins, taking empty as absent.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            fields(a).all(|(name, value)| same(value, &b[name]))
                && fields(b).all(|(name, value)| a.get(name).is_some() || same(&Value::Null, value))
        }
        (Value::Array(items), Value::Null) | (Value::Null, Value::Array(items)) => items.is_empty(),
        _ => a == b,
    }
}

/// Only an annotation can have one of those names, so they are dropped at any depth.
fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| ![STAMP, PINS].contains(&name.as_str()))
}

/// Stands for a template exactly as stored: any difference at all could start a rollout.
pub fn fingerprint(template: &Value) -> Digest {
    let json = serde_json::to_vec(template).expect("a JSON value serialises");
    Hash::of([Sha256::digest(json)])
}

/// Stands for what its owner put in a template, whatever restamp has added.
pub fn release(template: &Value) -> Tag {
    let metadata = &template["metadata"];
    let annotations: Vec<_> = fields(&metadata["annotations"]).collect();
    Hash::of([json!([annotations, metadata["labels"], template["spec"]]).to_string()])
}

#[cfg(test)]
mod tests {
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
    fn anything_else_does() {
        let base = json!({"metadata": {"annotations": {"a": "1"}}, "spec": {"args": ["x", "y"]}});
        for other in [
            json!({"metadata": {"annotations": {"a": "2"}}, "spec": {"args": ["x", "y"]}}),
            json!({"metadata": {"annotations": {"a": "1", "b": ""}}, "spec": {"args": ["x", "y"]}}),
            json!({"metadata": {"annotations": {"a": "1"}}, "spec": {"args": ["y", "x"]}}),
            json!({"spec": {"args": ["x", "y"]}}),
        ] {
            assert!(!same(&base, &other) && !same(&other, &base), "{other}");
        }
    }
}
