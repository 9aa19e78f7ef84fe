//! An object's `managedFields`, left as text: built into values, they would be most of a review's cost.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::model::{
    Name,
    json::Lenient,
    names::{FIELD_MANAGER, STAMP},
    workload::kinds::Kind,
};

/// The deployment tools that write a whole manifest by a patch or a replace.
pub const CLIENT_SIDE_TOOLS: [&str; 5] = [
    "argocd-controller",
    "helm",
    "helm-controller",
    "kubectl-client-side-apply",
    "kubectl-replace",
];

/// The field managers of the object in a review.
#[derive(Default, Deserialize)]
pub struct Managers<'a> {
    #[serde(borrow, rename = "managedFields")]
    entries: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    manager: Option<Name>,
    operation: Option<Name>,
    #[serde(borrow, rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

impl<'a> Managers<'a> {
    /// There are none if they make no sense.
    pub fn of(object: &'a RawValue) -> Self {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Managers<'a>,
        }
        serde_json::from_str::<Object>(object.get()).map(|o| o.metadata).unwrap_or_default()
    }

    /// The positions of restamp's entries, and how many entries there are in all.
    pub fn own(&self) -> (Vec<usize>, usize) {
        let is_own = |at: &usize| self.entries[*at].manager.as_deref() == Some(FIELD_MANAGER);
        ((0..self.entries.len()).filter(is_own).collect(), self.entries.len())
    }

    /// Whether this manager deploys the object. One that applies only a few fields, as an autoscaler may, does not.
    pub fn is_deployer(&self, manager: &str) -> bool {
        let applies_containers = |entry: &Entry| {
            entry.manager.as_deref() == Some(manager)
                && entry.operation.as_deref() == Some("Apply")
                && entry.fields.is_some_and(|fields| fields.get().contains(r#""f:image""#))
        };
        CLIENT_SIDE_TOOLS.contains(&manager) || self.entries.iter().any(applies_containers)
    }

    /// Who is said to have written the stamp.
    pub fn of_stamp(&self, kind: &Kind) -> Option<String> {
        let has_stamp = |fields: &RawValue| {
            let steps = kind.template.iter().map(Name::as_str);
            let steps = steps.chain(["metadata", "annotations", STAMP]);
            let path: Vec<String> = steps.map(|step| format!("f:{step}")).collect();
            serde_json::from_str::<Value>(fields.get()).is_ok_and(|set| set.at(&path).is_object())
        };
        let mut naming_it = self.entries.iter().filter(|entry| {
            entry.fields.is_some_and(|fields| fields.get().contains(STAMP) && has_stamp(fields))
        });
        Some(naming_it.next()?.manager.as_deref()?.into())
    }
}
