//! What workloads' statuses say of the values that they wait on.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cli::{records::sources_of, target::Subject},
    model::{
        Name,
        change::status::{Last, Outcome, Status, WaitReason, Waiting},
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
    pub source: Option<Name>,
    pub ids: BTreeSet<Tag>,
}

impl Statuses {
    pub fn of(workloads: &[Workload]) -> Self {
        let mut all: BTreeMap<Name, BTreeMap<Name, Status>> = BTreeMap::new();
        for Workload { id, records, .. } in workloads {
            let (name, status) = (Subject::from(id), Status::parse(records.status.as_deref()));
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
                {
                    let (source, ids) = self.values(namespace, waiting);
                    waits.push(Wait { namespace, workload, source, ids });
                }
            }
        }
        waits
    }

    /// The workloads whose last action delivered one of `ids`, and failed.
    pub fn failures(&self, namespace: &str, ids: &BTreeSet<Tag>) -> Vec<(&Name, &Last)> {
        let mut tries = self.tries(namespace, ids);
        tries.retain(|(_, last)| matches!(last.outcome, Some(Outcome::Failed | Outcome::TimedOut)));
        tries
    }

    fn tries(&self, namespace: &str, ids: &BTreeSet<Tag>) -> Vec<(&Name, &Last)> {
        let statuses = self.0.get(namespace).into_iter().flatten();
        let actions = statuses.filter_map(|(name, status)| Some((name, status.last.as_ref()?)));
        actions.filter(|(_, last)| last.changes.iter().any(|id| ids.contains(id))).collect()
    }

    /// The source and the values that a wait is for.
    ///
    /// The first release stored one id and no source. The source is then the only one that every
    /// try of that id delivered, and the other ids are those of the tries that delivered no other.
    fn values(&self, namespace: &str, waiting: &Waiting) -> (Option<Name>, BTreeSet<Tag>) {
        let mut ids: BTreeSet<Tag> =
            waiting.changes.iter().copied().chain(waiting.change).collect();
        if waiting.source.is_some() {
            return (waiting.source.clone(), ids);
        }
        let tries = self.tries(namespace, &ids);
        let mut sources = tries.first().map_or(Vec::new(), |(_, last)| sources_of(last));
        sources.retain(|source| tries.iter().all(|(_, last)| sources_of(last).contains(source)));
        let source = if let [only] = sources[..] { Some(Name::from(only)) } else { None };
        for (_, last) in tries {
            if source.is_none() || sources_of(last).len() == 1 {
                ids.extend(&last.changes);
            }
        }
        (source, ids)
    }
}
