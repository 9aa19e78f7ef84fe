//! Lenient reading of Kubernetes JSON: a field that is absent or of the wrong type is empty.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

/// Accessors that never fail, so that one odd field cannot hide the rest of an object.
pub trait Lenient {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn is_true(&self) -> bool;
    /// A whole number, even if it is written as text.
    fn count(&self) -> Option<u64>;
    /// The string-valued entries of a map, such as annotations.
    fn pairs(&self) -> impl Iterator<Item = (&str, &str)>;
    fn at<S: AsRef<str>>(&self, path: &[S]) -> &Value;
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn is_true(&self) -> bool {
        self.as_bool() == Some(true)
    }

    fn count(&self) -> Option<u64> {
        self.as_u64().or_else(|| self.text().parse().ok())
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.as_object().into_iter().flatten().filter_map(|(k, v)| Some((k.as_str(), v.as_str()?)))
    }

    fn at<S: AsRef<str>>(&self, path: &[S]) -> &Value {
        path.iter().fold(self, |value, step| &value[step.as_ref()])
    }
}

/// Parses an object but for its `managedFields`, which no rule reads and which would be half the work.
pub fn parse_object(json: &[u8]) -> Option<Value> {
    type Fields<'a> = BTreeMap<String, &'a RawValue>;
    let build = |fields: Fields, skipped: &str| -> Option<Value> {
        let kept = fields.into_iter().filter(|(name, _)| name != skipped);
        kept.map(|(name, raw)| Some((name, serde_json::from_str::<Value>(raw.get()).ok()?)))
            .collect()
    };
    let fields: Fields = serde_json::from_slice(json).ok()?;
    let metadata =
        build(serde_json::from_str(fields.get("metadata")?.get()).ok()?, "managedFields")?;
    let mut object = build(fields, "metadata")?;
    object["metadata"] = metadata;
    Some(object)
}
