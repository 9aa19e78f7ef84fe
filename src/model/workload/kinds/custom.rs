//! Users' own kinds, from the YAML of `--kinds-file`.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;

use super::{Fields, Kind, Kinds, steps};
use crate::model::{settings::values::trimmed, text::quoted};

const MAX_BYTES: usize = 256 << 10;
/// They cannot roll, or read fresh config on each run.
const NEVER_STAMPED: [(&str, &str); 4] =
    [("", "Pod"), ("apps", "ReplicaSet"), ("batch", "Job"), ("batch", "CronJob")];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    group: String,
    version: String,
    kind: String,
    plural: String,
    template: Option<String>,
    rollout: Option<Fields>,
}

impl Kinds {
    /// The built-in kinds and those in `yaml`. A row for a built-in kind replaces it.
    pub fn load(yaml: &str) -> Result<Self, String> {
        if yaml.len() > MAX_BYTES {
            return Err("it is over 256 KiB".into());
        }
        let documents: Vec<Option<Vec<Row>>> =
            serde_saphyr::from_multiple(yaml.trim_start_matches('\u{feff}')).map_err(|error| {
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default().trim_start_matches("error: ");
                format!(
                    "{cause}; write a list of group, version, kind, plural, template and rollout"
                )
            })?;
        let (Self(mut rows), mut given) = (Self::built_in(), BTreeSet::new());
        for row in documents.into_iter().flatten().flatten() {
            let mut kind = row.into_kind()?;
            if !given.insert((kind.group.clone(), kind.kind.clone())) {
                return Err(format!("kind {}: it has two rows; keep one", quoted(&kind.kind)));
            }
            match rows.iter_mut().find(|known| ***known == kind) {
                Some(known) => {
                    (kind.stalls, kind.is_ordered) = (known.stalls, known.is_ordered);
                    kind.is_custom = false;
                    *known = Arc::new(kind);
                }
                None => rows.push(Arc::new(kind)),
            }
        }
        Ok(Self(rows))
    }
}

impl Row {
    fn into_kind(self) -> Result<Kind, String> {
        let lower = |text: &str| trimmed(text).to_ascii_lowercase().into();
        let kind = Kind {
            group: lower(&self.group),
            kind: trimmed(&self.kind).into(),
            plural: lower(&self.plural),
            version: lower(&self.version),
            template: steps(trimmed(self.template.as_deref().unwrap_or("spec.template"))),
            newer_version: None,
            is_ordered: false,
            is_custom: true,
            rollout: self.rollout.unwrap_or_default(),
            stalls: &[],
        };
        let is_name =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        let problem = if NEVER_STAMPED.contains(&(&kind.group, &kind.kind)) {
            "it cannot be rolled; remove it"
        } else if !kind.kind.starts_with(|c: char| c.is_ascii_uppercase()) {
            "write its kind as manifests do, such as Widget"
        } else if kind.version.is_empty()
            || kind.plural.is_empty()
            || ![&kind.group, &kind.version, &kind.kind, &kind.plural]
                .iter()
                .all(|text| is_name(text))
        {
            "write its group, version and plural as kubectl api-resources shows them, each on its own"
        } else if kind.template.is_empty() || !kind.template.iter().all(|step| is_name(step)) {
            "its template must be a path of field names, such as spec.template"
        } else {
            return Ok(kind);
        };
        Err(format!("kind {}: {problem}", quoted(&kind.kind)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDGET: &str = "- {group: Example.com, version: v1, kind: Widget, plural: widgets";

    #[test]
    fn files_are_read_as_people_save_them() {
        let kinds = Kinds::load(&format!(
            "\u{feff}# ours\r\n---\r\n---\r\n{WIDGET}, template: .spec.pod}}\r\n"
        ))
        .unwrap();
        assert_eq!(kinds.find("example.com", "Widget").unwrap().template, ["spec", "pod"]);
        for empty in ["", "[]", "# none yet\n", "null"] {
            assert_eq!(
                Kinds::load(empty).unwrap().iter().count(),
                Kinds::built_in().iter().count(),
                "{empty:?}"
            );
        }
    }

    #[test]
    fn a_bad_row_is_named_with_its_fix() {
        for (yaml, expected) in [
            (format!("{WIDGET}, templte: x}}"), "templte"),
            (format!("{WIDGET}}}\n{WIDGET}}}"), "two rows"),
            (format!("{WIDGET}, template: 'spec.pods[0]'}}"), "\"Widget\": its template"),
            ("- {group: a/v1, version: v1, kind: A, plural: as}".into(), "each on its own"),
            ("- {group: batch, version: v1, kind: Job, plural: jobs}".into(), "cannot be rolled"),
        ] {
            let error = Kinds::load(&yaml).unwrap_err();
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        }
    }
}
