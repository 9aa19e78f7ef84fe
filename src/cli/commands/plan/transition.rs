//! One namespace, before and after its manifests are applied.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    apply::applied_over,
    baseline::{Baseline, reduce_source},
};
use crate::{
    cli::{
        manifests::{Manifest, Role},
        survey::with_referrers,
        target::Subject,
    },
    model::{
        digest::Key,
        json::Lenient,
        source::{Source, Sources},
        source_id::SourceId,
        text::listed,
        workload::{
            Workload, WorkloadId,
            namespace::{Mode, Namespace},
            template,
        },
    },
};

/// One namespace before and after the manifests are applied.
pub struct Transition {
    pub is_live: bool,
    /// Afterwards. `None` if it cannot be read.
    pub namespace: Option<Namespace>,
    pub before: Sources,
    pub after: Sources,
    /// The sources that may change or not, and why that cannot be told.
    pub uncompared: BTreeMap<SourceId, String>,
    /// Where each source of the manifests comes in their order.
    pub positions: BTreeMap<String, usize>,
    pub workloads: Vec<Step>,
    pub warnings: Vec<String>,
    /// Why something that is not among `workloads` may restart.
    pub doubts: Vec<String>,
}

/// One workload before and after the manifests are applied.
pub struct Step {
    /// `None` if it is new.
    pub before: Option<Workload>,
    pub after: Workload,
    pub rewrite: Option<Rewrite>,
}

/// A change that the manifests make to a pod template.
pub struct Rewrite {
    /// Where the workload comes in them.
    pub position: usize,
    /// The first field that changes.
    pub field: String,
}

impl Transition {
    /// With `prunes`, what the baseline has and the manifests lack is deleted.
    pub fn new(baseline: Baseline, manifests: &[&Manifest], prunes: bool, key: &Key) -> Self {
        let Baseline { is_live, mut namespace, sources: mut before, complete, .. } = baseline;
        let mut after = if prunes { Sources::new() } else { before.clone() };
        let mut workloads = if prunes { BTreeMap::new() } else { baseline.workloads.clone() };
        let (mut uncompared, mut positions, mut warnings) =
            (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let mut doubts = Vec::new();
        let mut rewritten: BTreeMap<WorkloadId, Rewrite> = BTreeMap::new();
        let over = |old: Option<&Value>, new: &Value| match old {
            Some(live) if is_live => applied_over(live, new, None).0,
            _ => new.clone(),
        };

        for Manifest { role, object, position, origin, .. } in manifests {
            match role {
                Role::Namespace => namespace = Some(over(namespace.as_ref(), object)),
                Role::Source(kind) => {
                    let id = SourceId::new(*kind, object["metadata"]["name"].text());
                    let object = over(baseline.source_objects.get(&id), object);
                    let Some((_, source)) = reduce_source(*kind, &object, key) else { continue };
                    if before.get(&id).is_some_and(|old| old.immutable && old.keys != source.keys) {
                        warnings.push(format!(
                            "{origin}: {id} is immutable, so it changes only if it is deleted first"
                        ));
                    }
                    if is_live && !complete.contains(kind) {
                        uncompared
                            .insert(id.clone(), format!("you may not read {id} to compare it"));
                    } else if baseline.faulty.contains(&id) {
                        uncompared.insert(
                            id.clone(),
                            format!("the old {id} is not valid, so it cannot be compared"),
                        );
                    }
                    positions.insert(id.to_string(), *position);
                    after.insert(id, source);
                }
                Role::Generator(generator) => {
                    let subject = Subject::of(generator.kind, object);
                    let is_same = |old: &Value| match is_live {
                        true => applied_over(old, object, Some(&["spec".into()])).1.is_none(),
                        false => template::same(&old["spec"], &object["spec"]),
                    };
                    if baseline
                        .generators
                        .get(&(generator.kind, subject.name.clone()))
                        .is_some_and(is_same)
                    {
                        continue;
                    }
                    match generator.source(object) {
                        Some(id) => {
                            _ = uncompared.insert(
                                id.clone(),
                                format!("{subject} changes, and may change {id}"),
                            )
                        }
                        None => doubts.push(format!(
                            "{origin}: {subject} changes, and what it deploys is not in these files"
                        )),
                    }
                }
                Role::Workload(kind) => {
                    let name = object["metadata"]["name"].text().into();
                    let id = WorkloadId {
                        namespace: object["metadata"]["namespace"].text().into(),
                        name,
                        kind: kind.clone(),
                    };
                    let (object, changes) = match baseline.workload_objects.get(&id) {
                        Some(live) if is_live => applied_over(live, object, Some(&kind.template)),
                        Some(old) => (
                            object.clone(),
                            template::difference(old.at(&kind.template), object.at(&kind.template)),
                        ),
                        None => (object.clone(), None),
                    };
                    match Workload::reduce(kind, &object) {
                        Ok(workload) => _ = workloads.insert(id.clone(), workload),
                        Err(why) => doubts.push(format!("{origin}: {id} is left out: {why}")),
                    }
                    rewritten.extend(changes.map(|field| {
                        (
                            id,
                            Rewrite {
                                position: *position,
                                field: field.trim_start_matches('.').into(),
                            },
                        )
                    }));
                }
            }
        }

        // A source that the user may not read is not reported as missing.
        let referred =
            workloads.values().flat_map(|workload| &workload.references).map(|r| &r.source);
        for id in referred.filter(|id| !complete.contains(&id.kind)) {
            if !(before.contains_key(id) || after.contains_key(id)) {
                before.insert(id.clone(), Arc::new(Source::opaque()));
                after.insert(id.clone(), Arc::new(Source::opaque()));
            }
        }
        for id in uncompared.keys() {
            before.insert(
                id.clone(),
                after.entry(id.clone()).or_insert_with(|| Arc::new(Source::opaque())).clone(),
            );
        }

        if !is_live {
            doubts.extend(unread_changes(&before, &after, &uncompared, &workloads));
        }

        let mut namespace = namespace.as_ref().map(Namespace::reduce);
        if !is_live {
            // The label is often put on by other means than these files.
            namespace.get_or_insert_default().label.get_or_insert(Mode::All);
        }
        let mut earlier = baseline.workloads;
        let step = |after: Workload| Step {
            before: earlier.remove(&after.id),
            rewrite: rewritten.remove(&after.id),
            after,
        };
        let workloads =
            with_referrers(workloads.into_values().collect()).into_iter().map(step).collect();
        Self {
            is_live,
            namespace,
            before,
            after,
            uncompared,
            positions,
            workloads,
            warnings,
            doubts,
        }
    }
}

/// With no cluster, a reader that is kept in other files would pass for no reader.
fn unread_changes(
    before: &Sources,
    after: &Sources,
    uncompared: &BTreeMap<SourceId, String>,
    workloads: &BTreeMap<WorkloadId, Workload>,
) -> Option<String> {
    let is_read = |id: &SourceId| workloads.values().any(|workload| workload.may_read(id));
    let changed =
        before.iter().filter(|(id, old)| after.get(id).is_none_or(|new| new.keys != old.keys));
    let unread: Vec<&SourceId> =
        changed.map(|(id, _)| id).chain(uncompared.keys()).filter(|id| !is_read(id)).collect();
    (!unread.is_empty()).then(|| {
        format!(
            "no workload in these files reads {}; one that is kept elsewhere may roll",
            listed(unread)
        )
    })
}
