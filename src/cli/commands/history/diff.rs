//! How a ConfigMap's values differed, read from its pinned copies with the user's own rights.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::{
    cli::{output::Tone, survey::Survey},
    cluster::resource::{Resource, escaped},
    model::{
        Name,
        change::config_change::{ANY_KEY, ConfigChange},
        digest::Tag,
        json::{Lenient, parse_object},
        names::{COPY, COPY_KEYS, COPY_OF},
        source::copy::parse_keys,
        source_id::SourceKind,
    },
    ops::Result,
};

/// Lines of unchanged text around each difference.
const CONTEXT: usize = 2;

/// What a key held.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
enum Held {
    Text(String),
    Binary,
    Absent,
    /// No copy of it is left, or none was made.
    Unknown,
}

#[derive(Serialize)]
pub struct KeyDiff {
    key: Name,
    before: Held,
    after: Held,
}

/// By the name of each record of a ConfigMap. `records` are newest first. No Secret is ever read.
pub async fn read(
    survey: &Survey,
    records: &[ConfigChange],
) -> Result<HashMap<Name, Vec<KeyDiff>>> {
    let query = Some(format!("labelSelector={}", escaped(COPY)));
    let (_, mut copies) = survey
        .reduced(&Resource::CONFIG_MAPS, survey.namespace.as_deref(), query, parse_object)
        .await?;
    copies.sort_by_key(version);
    let prefix = format!("{}/", SourceKind::ConfigMap.as_str());
    let (mut by_id, mut latest): (HashMap<Tag, Held>, HashMap<_, Held>) = Default::default();
    let mut diffs: HashMap<Name, Vec<KeyDiff>> = HashMap::new();
    for (at, ConfigChange { metadata, spec, status }) in records.iter().enumerate().rev() {
        let Some(source) = spec.source.strip_prefix(&prefix) else { continue };
        for value in status.values.iter().filter(|value| value.key != ANY_KEY) {
            let key = &value.key;
            let next = records[..at]
                .iter()
                .rev()
                .find(|later| later.spec.source == spec.source && later.spec.keys.contains(key));
            let until = next.map_or(u64::MAX, |later| later.spec.source_version);
            // A copy is never written again, so its version says which write of the source it followed.
            let mut having = copies.iter().filter(|copy| has(copy, source, key));
            let earlier = having.clone().rfind(|copy| version(copy) < spec.source_version);
            let before = latest.remove(&(source, key)).unwrap_or_else(|| held(earlier, key));
            if let Some(replaced) =
                value.replaces.filter(|_| next.is_some() && !matches!(before, Held::Unknown))
            {
                by_id.entry(replaced).or_insert_with(|| before.clone());
            }
            // A value that comes back gets its old copy again.
            let after =
                match having.find(|copy| (spec.source_version..until).contains(&version(copy))) {
                    None => by_id.get(&value.id).cloned().unwrap_or(Held::Unknown),
                    copy => held(copy, key),
                };
            by_id.insert(value.id, after.clone());
            latest.insert((source, key), after.clone());
            diffs.entry(metadata.name.clone()).or_default().push(KeyDiff {
                key: key.clone(),
                before,
                after,
            });
        }
    }
    Ok(diffs)
}

fn version(copy: &Value) -> u64 {
    copy["metadata"]["resourceVersion"].count().unwrap_or_default()
}

/// Whether it was made for this key of this source.
fn has(copy: &Value, source: &str, key: &str) -> bool {
    let annotations = &copy["metadata"]["annotations"];
    annotations[COPY_OF] == source && parse_keys(annotations[COPY_KEYS].text()).contains(key)
}

fn held(copy: Option<&Value>, key: &str) -> Held {
    let Some(copy) = copy else { return Held::Unknown };
    match copy["data"][key].as_str() {
        Some(text) => Held::Text(text.into()),
        None if copy["binaryData"][key].is_string() => Held::Binary,
        None => Held::Absent,
    }
}

impl KeyDiff {
    pub fn text(&self) -> String {
        let (before, after) = match (&self.before, &self.after) {
            (Held::Unknown, _) | (_, Held::Unknown) => {
                return Tone::Faint.line(format!("  {}: no pinned copy has both values", self.key));
            }
            (Held::Binary, _) | (_, Held::Binary) => {
                return Tone::Faint.line(format!("  {}: binary data differs", self.key));
            }
            (before, after) => (before.lines(), after.lines()),
        };
        let mut text = Tone::Strong.line(format!("  {}:", self.key));
        let diff = TextDiff::from_slices(&before, &after);
        for change in
            diff.grouped_ops(CONTEXT).iter().flatten().flat_map(|op| diff.iter_changes(op))
        {
            let tone = match change.tag() {
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Insert => Tone::Good,
                ChangeTag::Equal => Tone::Faint,
            };
            text += &tone.line(format!("    {} {}", change.tag(), change.value()));
        }
        text
    }
}

impl Held {
    fn lines(&self) -> Vec<&str> {
        match self {
            Self::Text(text) => text.split('\n').collect(),
            _ => Vec::new(),
        }
    }
}
