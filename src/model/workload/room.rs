//! How large a workload is without restamp's annotations.

use serde_json::Value;

use crate::model::{
    json::Lenient,
    names::{LEDGER, PINS, STAMP, STATUS},
};

/// The bytes that everything but restamp's annotations takes up in a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Room {
    pub annotations: usize,
    pub template_annotations: usize,
    /// As JSON, which is no smaller than protobuf. The stamp is counted, if there is one.
    pub object: usize,
    pub has_stamp: bool,
}

impl Room {
    pub fn of(object: &Value, template: &Value) -> Self {
        let others = |owner: &Value, own: &[&str]| -> usize {
            let all = owner["metadata"]["annotations"].pairs();
            all.filter(|(key, _)| !own.contains(key))
                .map(|(key, value)| key.len() + value.len())
                .sum()
        };
        // The API server drops managedFields from an object that is too large with them.
        let metadata = &object["metadata"];
        let uncounted = field_bytes(metadata, "managedFields")
            + field_bytes(&metadata["annotations"], LEDGER)
            + field_bytes(&metadata["annotations"], STATUS)
            + field_bytes(&template["metadata"]["annotations"], PINS);
        Self {
            annotations: others(object, &[LEDGER, STATUS]),
            template_annotations: others(template, &[STAMP, PINS]),
            object: json_bytes(object).saturating_sub(uncounted),
            has_stamp: template["metadata"]["annotations"][STAMP].is_string(),
        }
    }
}

/// As the API server writes it, which is with `<`, `>` and `&` as six bytes each.
fn json_bytes(value: &Value) -> usize {
    let text = value.to_string();
    text.len() + 5 * memchr::memchr3_iter(b'<', b'>', b'&', text.as_bytes()).count()
}

fn field_bytes(map: &Value, key: &str) -> usize {
    map.get(key).map_or(0, |value| r#""":,"#.len() + key.len() + json_bytes(value))
}
