//! Lenient reading of Kubernetes JSON: a field that is absent or of the wrong type is empty.

use serde_json::Value;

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
