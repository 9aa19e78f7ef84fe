//! The mistakes that would make the rules misread a manifest.
//!
//! The rules take a field of the wrong type as empty, which suits what an API server has checked.
//! Nobody has checked a file, so the fields that they read are checked here.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::model::{
    Name, json::Lenient, settings::pattern::is_source_name, source_id::SourceKind, text::quoted,
};

/// A mistake in an object, and the path to its field.
pub struct FieldError {
    pub path: Vec<String>,
    pub cause: String,
}

impl FieldError {
    pub fn at<S: AsRef<str>>(path: &[S], cause: impl Into<String>) -> Self {
        Self { path: path.iter().map(|step| step.as_ref().into()).collect(), cause: cause.into() }
    }

    pub fn under<S: AsRef<str>>(mut self, parents: &[S]) -> Self {
        self.path.splice(..0, parents.iter().map(|step| step.as_ref().into()));
        self
    }
}

pub type Checked = Result<(), FieldError>;

/// The type that a field must have. Any field may be absent or null.
enum Shape {
    Text,
    Flag,
    Count,
    List(&'static Shape),
    Map(&'static Shape),
    Fields(&'static [(&'static str, Shape)]),
}

use Shape::{Count, Fields, Flag, List, Map, Text};

const METADATA: Shape = Fields(&[
    ("name", Text),
    ("namespace", Text),
    ("labels", Map(&Text)),
    ("annotations", Map(&Text)),
]);
const SOURCE: Shape = Fields(&[
    ("data", Map(&Text)),
    ("binaryData", Map(&Text)),
    ("stringData", Map(&Text)),
    ("immutable", Flag),
    ("type", Text),
]);
const SELECTOR: Shape = Fields(&[
    ("name", Text),
    ("secretName", Text),
    ("key", Text),
    ("optional", Flag),
    ("items", List(&Fields(&[("key", Text), ("path", Text)]))),
]);
const VALUE_FROM: Shape = Fields(&[("configMapKeyRef", SELECTOR), ("secretKeyRef", SELECTOR)]);
const CONTAINER: Shape = Fields(&[
    ("name", Text),
    ("env", List(&Fields(&[("valueFrom", VALUE_FROM)]))),
    ("envFrom", List(&Fields(&[("configMapRef", SELECTOR), ("secretRef", SELECTOR)]))),
    ("volumeMounts", List(&Fields(&[("name", Text), ("subPath", Text), ("subPathExpr", Text)]))),
]);
const PROJECTION: Shape = Fields(&[("configMap", SELECTOR), ("secret", SELECTOR)]);
const VOLUME: Shape = Fields(&[
    ("name", Text),
    ("configMap", SELECTOR),
    ("secret", SELECTOR),
    ("projected", Fields(&[("sources", List(&PROJECTION))])),
]);
const POD: Shape = Fields(&[
    ("containers", List(&CONTAINER)),
    ("initContainers", List(&CONTAINER)),
    ("volumes", List(&VOLUME)),
]);
const TEMPLATE: Shape = Fields(&[("metadata", METADATA), ("spec", POD)]);

impl Shape {
    fn check(&self, value: &Value) -> Checked {
        let within = |step: &str, shape: &Self, value| {
            shape.check(value).map_err(|error| error.under(&[step]))
        };
        let wrong = |cause| Err(FieldError::at::<&str>(&[], cause));
        match (self, value) {
            (_, Value::Null) | (Text, Value::String(_)) | (Flag, Value::Bool(_)) => Ok(()),
            (Count, _) if value.is_u64() => Ok(()),
            (List(shape), Value::Array(items)) => (0..)
                .zip(items)
                .try_for_each(|(n, item): (u32, _)| within(&n.to_string(), shape, item)),
            (Map(shape), Value::Object(entries)) => {
                entries.iter().try_for_each(|(key, value)| within(key, shape, value))
            }
            (Fields(fields), Value::Object(_)) => {
                fields.iter().try_for_each(|(name, shape)| within(name, shape, &value[name]))
            }
            (Text, _) => wrong("must be a string; put it in quotes"),
            (Flag, _) => wrong("must be true or false, with no quotes"),
            (Count, _) => wrong("must be a whole number, with no quotes"),
            (List(_), _) => wrong("must be a list"),
            (Map(_) | Fields(_), _) => wrong("must be a mapping"),
        }
    }
}

pub fn metadata(object: &Value) -> Checked {
    METADATA.check(&object["metadata"]).map_err(|error| error.under(&["metadata"]))?;
    for field in ["name", "namespace"] {
        let name = object["metadata"][field].text();
        let is_valid = is_source_name(name)
            && !name.ends_with(['.', '-'])
            && !name.contains(char::is_uppercase);
        let cause = match name {
            "" if field == "name" => "is missing".into(),
            _ if is_valid || name.is_empty() => continue,
            _ => format!(
                "is {}; write lower-case letters and digits, with - or . between",
                quoted(name)
            ),
        };
        return Err(FieldError::at(&["metadata", field], cause));
    }
    Ok(())
}

pub fn workload(object: &mut Value, template: &[Name]) -> Checked {
    drop_decimal_points(object);
    Fields(&[("spec", Fields(&[("replicas", Count)]))]).check(object)?;
    TEMPLATE.check(object.at(template)).map_err(|error| error.under(template))
}

/// kubectl sends `3.0` as `3`.
fn drop_decimal_points(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_decimal_points),
        Value::Object(fields) => fields.values_mut().for_each(drop_decimal_points),
        _ => {
            if let Some(number) = value.as_f64()
                && value.is_f64()
                && number.fract() == 0.0
            {
                *value = json!(number as i64);
            }
        }
    }
}

/// Checks a source, and puts its data in the form that the API server would store.
pub fn source(object: &mut Value, kind: SourceKind) -> Checked {
    SOURCE.check(object)?;
    let is_secret = kind == SourceKind::Secret;
    let (encoded, foreign) =
        if is_secret { ("data", "binaryData") } else { ("binaryData", "stringData") };
    if !object[foreign].is_null() {
        return Err(FieldError::at(&[foreign], "is not a field of this kind; use data"));
    }
    let entries = object.get_mut(encoded).and_then(Value::as_object_mut);
    for (key, value) in entries.into_iter().flatten() {
        // Kubernetes reads base64 that is wrapped over lines.
        let text = value.text().replace(['\r', '\n'], "");
        if BASE64_STANDARD.decode(&text).is_err() {
            let plain = if is_secret { "stringData" } else { "data" };
            let cause = format!("is not base64; encode it, or move it to {plain}");
            return Err(FieldError::at(&[encoded, key], cause));
        }
        *value = json!(text);
    }
    if let Some(Value::Object(plain)) = object.as_object_mut().and_then(|o| o.remove("stringData"))
    {
        for (key, value) in plain {
            object["data"][key] = json!(BASE64_STANDARD.encode(value.text()));
        }
    }
    Ok(())
}
