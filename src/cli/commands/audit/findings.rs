//! Comparing pods and workloads with the sources that exist.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::pods::PodReads;
use crate::{
    cli::{
        reads::access_name,
        survey::{Catalog, Presence},
        target::Subject,
        tracking,
    },
    model::{
        Name,
        references::Reference,
        source_id::SourceId,
        workload::{Workload, tracking::Selection},
    },
};

pub type Workloads = BTreeMap<Subject, Workload>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stale {
    #[serde(flatten)]
    pub subject: Subject,
    pub source: String,
    pub read_as: BTreeSet<&'static str>,
    pub stale_pods: usize,
    pub pods: usize,
    pub written: Timestamp,
    pub oldest_start: Timestamp,
}

#[derive(Serialize)]
pub struct MissingSource {
    #[serde(flatten)]
    pub subject: Subject,
    pub source: String,
}

pub fn stale(pods: &[PodReads], workloads: &Workloads, catalog: &Catalog) -> Vec<Stale> {
    let mut by_owner: BTreeMap<&Subject, Vec<&PodReads>> = BTreeMap::new();
    pods.iter().for_each(|pod| by_owner.entry(&pod.owner).or_default().push(pod));
    let of_owner = |(owner, pods): (&Subject, Vec<&PodReads>)| {
        let selection = workloads.get(owner).and_then(|w| tracking::if_enabled(w).selection.ok());
        let mut found: BTreeMap<SourceId, Stale> = BTreeMap::new();
        for pod in &pods {
            let mut counted = BTreeSet::new();
            for (reference, started) in &pod.reads {
                // A pinned pod holds what the source did when its copy was made.
                let copy = pod
                    .copies
                    .get(&reference.source)
                    .map(|copy| SourceId::new(reference.source.kind, copy));
                let started = &copy
                    .and_then(|copy| catalog.copied(&owner.namespace, copy))
                    .unwrap_or(*started);
                let written = last_write(&owner.namespace, reference, selection.as_ref(), catalog);
                let Some(written) = written.filter(|written| written > started) else { continue };
                let stale = found.entry(reference.source.clone()).or_insert_with(|| Stale {
                    subject: owner.clone(),
                    source: reference.source.to_string(),
                    read_as: BTreeSet::new(),
                    stale_pods: 0,
                    pods: pods.len(),
                    written,
                    oldest_start: *started,
                });
                stale.read_as.insert(access_name(reference.access));
                stale.stale_pods += usize::from(counted.insert(&reference.source));
                stale.written = stale.written.max(written);
                stale.oldest_start = stale.oldest_start.min(*started);
            }
        }
        found.into_values()
    };
    by_owner.into_iter().flat_map(of_owner).collect()
}

/// `None` if the source is not there, or someone has said that it does not matter.
fn last_write(
    namespace: &str,
    Reference { source, sees, .. }: &Reference,
    selection: Option<&Selection>,
    catalog: &Catalog,
) -> Option<Timestamp> {
    let Presence::Exists(entry) = catalog.find(namespace, source) else { return None };
    let is_ignored = entry.settings.ignored || selection.is_some_and(|s| s.ignores(source));
    let counts = |key: &Name| {
        let by_workload = selection.into_iter().flat_map(|s| s.ignored_keys(source));
        !by_workload.chain(&entry.settings.ignored_keys).any(|ignored| ignored == key)
    };
    (!is_ignored).then(|| entry.last_change(sees, counts))
}

pub fn missing(workloads: &Workloads, catalog: &Catalog) -> Vec<MissingSource> {
    let mut found = Vec::new();
    for (subject, workload) in workloads.iter().filter(|(_, workload)| !workload.deleting) {
        let required = workload.references.iter().filter(|reference| reference.needs.is_some());
        let sources: BTreeSet<&SourceId> = required.map(|reference| &reference.source).collect();
        let pins = workload.annotations.present_pins();
        let is_pinned = |source: &SourceId| {
            pins.copies().any(|(of, copy)| {
                of == source && catalog.copied(&subject.namespace, copy).is_some()
            })
        };
        for source in sources.into_iter().filter(|source| !is_pinned(source)) {
            if matches!(catalog.find(&subject.namespace, source), Presence::Missing) {
                found.push(MissingSource { subject: subject.clone(), source: source.to_string() });
            }
        }
    }
    found
}
