//! Which of a new pod's references are renamed to its pins' copies.

use serde_json::Value;

use crate::model::{
    Name,
    json::Lenient,
    source::{Source, copy::keys_read},
    source_id::{SourceId, SourceKind},
    workload::{
        pins::Pins,
        pod::{Pod, is_token_volume},
        template::containers,
    },
};

const ENV: [(&str, SourceKind); 2] = [
    ("valueFrom/configMapKeyRef/name", SourceKind::ConfigMap),
    ("valueFrom/secretKeyRef/name", SourceKind::Secret),
];
const ENV_FROM: [(&str, SourceKind); 2] =
    [("configMapRef/name", SourceKind::ConfigMap), ("secretRef/name", SourceKind::Secret)];
const VOLUME: [(&str, SourceKind); 2] =
    [("configMap/name", SourceKind::ConfigMap), ("secret/secretName", SourceKind::Secret)];
const PROJECTION: [(&str, SourceKind); 2] =
    [("configMap/name", SourceKind::ConfigMap), ("secret/name", SourceKind::Secret)];

/// The JSON pointers to replace, each with its new name. `find` gives the object of an id, if there is one.
///
/// A source whose copy is absent, forged, or made for fewer keys than the pod reads keeps its name.
pub fn renames<'a>(
    pod: &Pod,
    find: impl Fn(&SourceId) -> Option<&'a Source>,
) -> Vec<(String, Name)> {
    let (references, Pins(mut pins)) = (pod.references_as_named(), Pins::parse(pod.pins()));
    pins.retain(|source, copy| {
        find(&SourceId::new(source.kind, copy))
            .is_some_and(|copy| copy.stands_for(source, &keys_read(&references, source)))
    });
    let mut found = Vec::new();
    let mut visit = |at: String, entry: &Value, fields: [(&str, SourceKind); 2]| {
        for (field, kind) in fields {
            let name = field.split('/').fold(entry, |value, step| &value[step]);
            if let Some(copy) = pins.get(&SourceId::new(kind, name.text())) {
                found.push((format!("{at}/{field}"), copy.clone()));
            }
        }
    };
    let spec = pod.spec();
    for list in ["initContainers", "containers"] {
        for (position, container) in spec[list].items().iter().enumerate() {
            for (part, fields) in [("env", ENV), ("envFrom", ENV_FROM)] {
                for (index, entry) in container[part].items().iter().enumerate() {
                    visit(format!("/spec/{list}/{position}/{part}/{index}"), entry, fields);
                }
            }
        }
    }
    for (position, volume) in spec["volumes"].items().iter().enumerate() {
        // The keys of a volume that no container mounts are in no copy.
        let mut mounts = containers(spec).flat_map(|container| container["volumeMounts"].items());
        if is_token_volume(volume) || !mounts.any(|mount| mount["name"] == volume["name"]) {
            continue;
        }
        visit(format!("/spec/volumes/{position}"), volume, VOLUME);
        for (index, part) in volume["projected"]["sources"].items().iter().enumerate() {
            visit(format!("/spec/volumes/{position}/projected/sources/{index}"), part, PROJECTION);
        }
    }
    found
}
