//! What manifests are compared with: one namespace of a cluster, or of older manifests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;
use serde_json::Value;

use crate::{
    cli::{
        manifests::{Manifest, Role},
        survey::{Found, Survey},
    },
    cluster::{api::JSON, resource::Resource},
    model::{
        Name,
        digest::Key,
        json::{Lenient, parse_object},
        source::{Source, Sources},
        source_id::{SourceId, SourceKind},
        workload::{Workload, WorkloadId, kinds::Kind},
    },
    ops::Result,
};

/// Large, many, and read by no pod.
const NO_HELM_RELEASES: &str = "fieldSelector=type%21%3Dhelm.sh%2Frelease.v1";

/// One namespace before the manifests are applied.
#[derive(Default)]
pub struct Baseline {
    pub is_live: bool,
    pub namespace: Option<Value>,
    pub sources: Sources,
    /// The kinds of which `sources` has every one that exists.
    pub complete: Vec<SourceKind>,
    pub workloads: BTreeMap<WorkloadId, Workload>,
    /// In full, but only those that a manifest is applied over.
    pub source_objects: BTreeMap<SourceId, Value>,
    pub workload_objects: BTreeMap<WorkloadId, Value>,
    /// By kind and name.
    pub generators: BTreeMap<(&'static str, Name), Value>,
    /// Those that older manifests have, and that the API server would have refused.
    pub faulty: BTreeSet<SourceId>,
}

impl Baseline {
    pub fn of_manifests(old: &[&Manifest], key: &Key) -> Self {
        let mut baseline = Self::default();
        for Manifest { role, object, is_faulty, .. } in old {
            let name = object["metadata"]["name"].text();
            match role {
                Role::Namespace => baseline.namespace = Some(object.clone()),
                Role::Source(kind) if *is_faulty => {
                    _ = baseline.faulty.insert(SourceId::new(*kind, name))
                }
                Role::Generator(generator) => {
                    _ = baseline.generators.insert((generator.kind, name.into()), object.clone())
                }
                Role::Source(kind) => baseline.sources.extend(reduce_source(*kind, object, key)),
                Role::Workload(kind) => baseline.add_workload(kind, object.clone(), true),
            }
        }
        baseline
    }

    /// `new` are the manifests for this namespace.
    pub async fn of_cluster(
        survey: &Survey,
        namespace: &str,
        new: &[&Manifest],
        key: &Key,
    ) -> Result<Self> {
        let names = new.iter().map(|manifest| manifest.object["metadata"]["name"].text().into());
        let applied: Arc<BTreeSet<Name>> = Arc::new(names.collect());
        let of_kind = async |kind: SourceKind| -> Result<_> {
            let (resource, mut found) = (Resource::of_source(kind), Vec::new());
            let take = |json: &[u8]| {
                let Ok((_, id, source)) = Source::decode(kind, json, key) else { return };
                let object =
                    applied.contains(&id.name).then(|| serde_json::from_slice::<Value>(json).ok());
                found.push((id, source, object.flatten()));
            };
            let query = (kind == SourceKind::Secret).then(|| NO_HELM_RELEASES.into());
            let listed = survey.list(&resource, Some(namespace), query, JSON, take).await?;
            Ok((listed == Found::Present(())).then_some((kind, found)))
        };
        let applied = applied.clone();
        let reduce = move |kind: &Arc<Kind>, json: &[u8]| {
            let object = parse_object(json)?;
            let is_applied = applied.contains(object["metadata"]["name"].text());
            let object = if is_applied { serde_json::from_slice(json).ok()? } else { object };
            Some((kind.clone(), object, is_applied))
        };
        let (sources, (workloads, _), found) = tokio::try_join!(
            try_join_all(SourceKind::STORED.map(of_kind)),
            survey.workloads_in(Some(namespace), reduce),
            async { survey.get(&Resource::NAMESPACES, None, namespace).await },
        )?;

        let mut baseline = Self { is_live: true, ..Self::default() };
        for Manifest { role, object, .. } in new {
            let Role::Generator(generator) = role else { continue };
            let name = object["metadata"]["name"].text();
            let api_version = object["apiVersion"].text().into();
            let resource = Resource { api_version, plural: generator.plural.into() };
            let path = resource.object(Some(namespace), name);
            // One that cannot be read counts as changed.
            let live = survey.api.get(&path).await.ok().flatten();
            baseline.generators.extend(live.map(|live| ((generator.kind, name.into()), live)));
        }
        baseline.namespace = match found {
            Found::Present(object) => Some(object),
            Found::Absent => Some(serde_json::json!({"metadata": {"name": namespace}})),
            Found::Unknown => None,
        };
        for (kind, found) in sources.into_iter().flatten() {
            baseline.complete.push(kind);
            for (id, source, object) in found {
                baseline.source_objects.extend(object.map(|object| (id.clone(), object)));
                baseline.sources.insert(id, Arc::new(source));
            }
        }
        for (kind, object, is_applied) in workloads {
            baseline.add_workload(&kind, object, is_applied);
        }
        Ok(baseline)
    }

    fn add_workload(&mut self, kind: &Arc<Kind>, object: Value, keeps_object: bool) {
        let Ok(workload) = Workload::reduce(kind, &object) else { return };
        self.workload_objects.extend(keeps_object.then(|| (workload.id.clone(), object)));
        self.workloads.insert(workload.id.clone(), workload);
    }
}

pub fn reduce_source(
    kind: SourceKind,
    object: &Value,
    key: &Key,
) -> Option<(SourceId, Arc<Source>)> {
    let (_, id, source) = Source::decode(kind, object.to_string().as_bytes(), key).ok()?;
    Some((id, Arc::new(source)))
}
