//! Sources that a workload's manifest names and that restamp does not follow, because no container
//! of its template reads them.

use serde_json::Value;

use crate::model::{
    json::Lenient,
    settings::peers::WAVE_OPT_IN,
    source_id::{SourceId, SourceKind},
    workload::Workload,
};

const ISTIO_VOLUMES: &str = "sidecar.istio.io/userVolume";

/// A sentence on each source that Istio mounts into its proxy.
pub fn injected(workload: &Workload, object: &Value) -> Vec<String> {
    let annotations = &object.at(&workload.id.kind.template)["metadata"]["annotations"];
    // Istio takes a list of volumes, or a mapping by their names.
    let volumes = match serde_json::from_str(annotations[ISTIO_VOLUMES].text()) {
        Ok(Value::Object(by_name)) => by_name.into_iter().map(|(_, volume)| volume).collect(),
        Ok(Value::Array(volumes)) => volumes,
        _ => Vec::new(),
    };
    let describe =
        |id| format!("restamp does not follow {id}, which is in {ISTIO_VOLUMES}; {}", fix(&id));
    unfollowed(workload, &volumes).map(describe).collect()
}

/// A sentence on each source that Wave follows through a volume which no container mounts.
pub fn unmounted(workload: &Workload, object: &Value) -> Vec<String> {
    if object["metadata"]["annotations"][WAVE_OPT_IN] != "true" {
        return Vec::new();
    }
    let volumes = object.at(&workload.id.kind.template)["spec"]["volumes"].items();
    let describe = |id| {
        format!("Wave follows {id}, which no container mounts, and restamp does not; {}", fix(&id))
    };
    unfollowed(workload, volumes).map(describe).collect()
}

fn fix(id: &SourceId) -> String {
    format!("annotate restamp.dev/watch: {id}")
}

fn unfollowed(workload: &Workload, volumes: &[Value]) -> impl Iterator<Item = SourceId> {
    let parts = volumes
        .iter()
        .flat_map(|volume| [volume].into_iter().chain(volume["projected"]["sources"].items()));
    let named = parts.flat_map(|part| {
        [
            (SourceKind::ConfigMap, &part["configMap"]["name"]),
            (SourceKind::Secret, &part["secret"]["secretName"]),
            (SourceKind::Secret, &part["secret"]["name"]),
        ]
    });
    named
        .filter_map(|(kind, name)| Some(SourceId::new(kind, name.as_str()?)))
        .filter(|id| !workload.may_read(id))
}
