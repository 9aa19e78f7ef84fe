//! The kinds of workload, as rows of a table.

use std::sync::Arc;

use super::Name;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub group: Name,
    pub kind: Name,
    pub plural: Name,
    pub version: Name,
    /// The path from the object's root to its pod template.
    pub template: Vec<Name>,
}

impl Kind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }
}

#[derive(Clone, Debug)]
pub struct Kinds(Vec<Arc<Kind>>);

impl Kinds {
    pub fn built_in() -> Self {
        let row = |kind: &str| Kind {
            group: "apps".into(),
            kind: kind.into(),
            plural: format!("{}s", kind.to_lowercase()).into(),
            version: "v1".into(),
            template: vec!["spec".into(), "template".into()],
        };
        Self(["Deployment", "StatefulSet", "DaemonSet"].map(row).map(Arc::new).into())
    }

    pub fn find(&self, group: &str, kind: &str) -> Option<&Arc<Kind>> {
        self.iter().find(|row| row.group == group && row.kind == kind)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.0.iter()
    }
}
