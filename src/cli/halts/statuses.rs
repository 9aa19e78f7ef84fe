//! What workloads' statuses say of the values that they wait on.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cli::target::Subject,
    model::{
        Name,
        change::status::{Status, WaitReason},
        digest::Tag,
        workload::Workload,
    },
};

/// Parsed statuses, by namespace and then by `kind/name`.
pub struct Statuses(BTreeMap<Name, BTreeMap<Name, Status>>);

/// One workload's wait for some values of one source.
pub struct Wait<'a> {
    pub namespace: &'a Name,
    pub workload: &'a Name,
    pub source: &'a Name,
    pub ids: BTreeSet<Tag>,
}

impl Statuses {
    pub fn of(workloads: &[Workload]) -> Self {
        let mut all: BTreeMap<Name, BTreeMap<Name, Status>> = BTreeMap::new();
        for Workload { id, annotations, .. } in workloads {
            let (name, status) = (Subject::from(id), Status::parse(annotations.status.as_deref()));
            all.entry(id.namespace.clone()).or_default().insert(name.to_string().into(), status);
        }
        Self(all)
    }

    pub fn has(&self, namespace: &str, workload: &str) -> bool {
        self.0.get(namespace).is_some_and(|statuses| statuses.contains_key(workload))
    }

    pub fn waits(&self, reasons: &[WaitReason]) -> Vec<Wait<'_>> {
        let mut waits = Vec::new();
        for (namespace, statuses) in &self.0 {
            for (workload, status) in statuses {
                if let Some(waiting) = &status.waiting
                    && reasons.contains(&waiting.reason)
                    && let Some(source) = &waiting.source
                {
                    let ids = waiting.changes.iter().copied().collect();
                    waits.push(Wait { namespace, workload, source, ids });
                }
            }
        }
        waits
    }
}
