//! Lenient reading of Kubernetes JSON: a field that is absent or of the wrong type is empty.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value};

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

/// A time, in seconds since the epoch.
pub fn second(time: &Value) -> Option<i64> {
    time.text().parse().ok().map(jiff::Timestamp::as_second)
}

/// Tells JSON from protobuf. Space is not skipped: protobuf starts with a newline's byte, and a length.
pub fn is_json(object: &[u8]) -> bool {
    object.starts_with(b"{")
}

/// Parses an object but for its `managedFields`, which are often half of its bytes.
pub fn parse_object(json: &[u8]) -> Option<Value> {
    serde_json::from_slice::<Slim>(json).ok().map(|slim| Value::Object(slim.0))
}

#[derive(Default)]
struct Slim(Map<String, Value>);

impl<'de> Deserialize<'de> for Slim {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Slim {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "managedFields" => _ = fields.next_value::<IgnoredAny>()?,
                "metadata" => _ = self.0.insert(name, fields.next_value::<Self>()?.0.into()),
                _ => _ = self.0.insert(name, fields.next_value()?),
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_loses_its_managed_fields_and_nothing_else() {
        let kept = json!({"metadata": {"name": "a"}, "spec": {"managedFields": 1}});
        let mut whole = kept.clone();
        whole["metadata"]["managedFields"] = json!([{"manager": "b"}]);
        assert_eq!(parse_object(whole.to_string().as_bytes()), Some(kept));
        assert_eq!(parse_object(br#"{"metadata": 7}"#), None);
    }
}
