//! Objects as people name them: `deploy/web`, `deployments.apps web`, `cm/settings`.

use std::{fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use crate::{
    model::{
        Name,
        json::Lenient,
        source_id::{SourceId, SourceKind},
        text::{listed, quoted},
        workload::{
            WorkloadId,
            kinds::{Kind, Kinds},
        },
    },
    ops::Result,
};

/// kubectl's short names, by plural.
const SHORT_NAMES: [(&str, &str); 7] = [
    ("deploy", "deployments"),
    ("sts", "statefulsets"),
    ("ds", "daemonsets"),
    ("dc", "deploymentconfigs"),
    ("ro", "rollouts"),
    ("clone", "clonesets"),
    ("ksvc", "services"),
];

/// The object that a command was asked about.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Workload(Arc<Kind>, Name),
    Source(SourceId),
}

impl Target {
    pub fn is(&self, id: &WorkloadId) -> bool {
        matches!(self, Self::Workload(kind, name) if *kind == id.kind && *name == id.name)
    }

    /// Takes `KIND/NAME...`, or `KIND` and `NAME...`.
    pub fn parse_all(words: &[String], kinds: &Kinds) -> Result<Vec<Self>> {
        match words {
            [kind, names @ ..] if !(kind.contains('/') || names.is_empty()) => {
                names.iter().map(|name| Self::parse(&[kind.clone(), name.clone()], kinds)).collect()
            }
            _ => words.chunks(1).map(|word| Self::parse(word, kinds)).collect(),
        }
    }

    /// Takes `KIND/NAME`, or `KIND` and `NAME`.
    pub fn parse(words: &[String], kinds: &Kinds) -> Result<Self> {
        let typed = words.iter().map(|word| word.trim()).collect::<Vec<_>>().join("/");
        let text = typed.to_ascii_lowercase();
        let parts = text.split_once('/').map(|(kind, name)| (kind.trim(), name.trim()));
        let Some((kind, name)) = parts.filter(|(_, name)| is_name(name)) else {
            let typed = quoted(&typed);
            return Err(format!("{typed} is not KIND/NAME, such as deployment/web").into());
        };
        if let Some(kind) = SourceKind::parse(kind) {
            return Ok(Self::Source(SourceId::new(kind, name)));
        }
        let matching: Vec<_> = kinds.iter().filter(|row| is_called(row, kind)).collect();
        let in_full = |row: &&Arc<Kind>| format!("{}.{}", row.plural, row.group);
        match matching[..] {
            [] => {
                let known = listed(kinds.iter().map(|row| row.kind.to_lowercase()));
                let kind = quoted(kind);
                Err(format!(
                    "restamp does not roll the kind {kind}; it knows {known}, and those of --kinds-file"
                )
                .into())
            }
            [row] => Ok(Self::Workload(row.clone(), name.into())),
            // As in kubectl, Kubernetes' own kinds win.
            [row, ..] if row.group == "apps" => Ok(Self::Workload(row.clone(), name.into())),
            _ => {
                let choices = listed(matching.iter().map(in_full));
                Err(format!("{} is ambiguous; write one of {choices}", quoted(kind)).into())
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workload(kind, name) => write!(f, "{}/{name}", kind.kind.to_lowercase()),
            Self::Source(id) => id.fmt(f),
        }
    }
}

fn is_name(name: &str) -> bool {
    !(matches!(name, "" | "." | "..") || name.contains('/'))
}

fn is_called(row: &Kind, typed: &str) -> bool {
    let (name, group) = typed.split_once('.').unwrap_or((typed, &row.group));
    let group = group.strip_prefix(&format!("{}.", row.version)).unwrap_or(group);
    group == row.group
        && (row.kind.eq_ignore_ascii_case(name)
            || row.plural == name
            || SHORT_NAMES.contains(&(name, &row.plural)))
}

/// An object, as answers name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub namespace: Name,
    pub kind: Name,
    pub name: Name,
}

impl Subject {
    pub fn of(kind: &str, object: &Value) -> Self {
        let field = |name: &str| object["metadata"][name].text().into();
        Self { namespace: field("namespace"), kind: kind.into(), name: field("name") }
    }
}

impl From<&WorkloadId> for Subject {
    fn from(id: &WorkloadId) -> Self {
        Self { namespace: id.namespace.clone(), kind: id.kind.kind.clone(), name: id.name.clone() }
    }
}

/// As kubectl takes it, so with no namespace.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(typed: &str) -> Result<Target> {
        Target::parse(&typed.split(' ').map(String::from).collect::<Vec<_>>(), &Kinds::built_in())
    }

    #[test]
    fn every_spelling_that_kubectl_takes_names_the_same_workload() {
        let kind = Kinds::built_in().find("apps", "Deployment").unwrap().clone();
        for typed in [
            "deploy/web",
            "Deployment/Web",
            "deployments web",
            "deployment.apps/web",
            "deployments.v1.apps/web\r",
        ] {
            assert_eq!(parse(typed).unwrap(), Target::Workload(kind.clone(), "web".into()));
        }
    }

    #[test]
    fn several_are_named_as_in_kubectl() {
        for typed in ["deploy/a deploy/b", "deploy a b"] {
            let words: Vec<_> = typed.split(' ').map(String::from).collect();
            let found = Target::parse_all(&words, &Kinds::built_in()).unwrap();
            assert_eq!(found, ["deploy/a", "deploy/b"].map(|one| parse(one).unwrap()));
        }
    }

    #[test]
    fn anything_else_is_told_what_to_write() {
        for typed in ["web", "deploy/", "shop/deploy/web", "deploy/.."] {
            assert!(parse(typed).unwrap_err().to_string().contains("KIND/NAME"), "{typed}");
        }
        assert!(parse("cronjob/x").unwrap_err().to_string().contains("it knows deployment"));
    }
}
