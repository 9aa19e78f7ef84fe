//! Parsing objects without their `managedFields`, which are often half of the bytes.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value};

pub fn parse(json: &[u8]) -> Option<Value> {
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
