//! Warnings about restamp's annotations where they are misplaced, or on objects it never changes.

use serde_json::Value;

use crate::model::{
    json::Lenient,
    names::ENABLED,
    settings::{Defaults, Settings, addressed_to_restamp, peers::RELOADER},
    source::SourceSettings,
    text::quoted,
    workload::namespace::{self, Namespace},
};

/// For an object that is not a workload.
pub fn on_other_kind(kind: &str, object: &Value) -> Vec<String> {
    let metadata = &object["metadata"];
    let annotations = &metadata["annotations"];
    let why = match kind {
        "ConfigMap" | "Secret" => {
            let problems = SourceSettings::parse(annotations.pairs()).1;
            return problems.into_iter().map(|p| p.message).chain(on_labels(object)).collect();
        }
        "Namespace" => return on_namespace(object),
        // It was copied from the owner, which got its own warnings.
        _ if !metadata["ownerReferences"].items().is_empty() => return Vec::new(),
        "Job" | "CronJob" => "each run reads fresh config, and restamp launches no Job",
        "Pod" | "ReplicaSet" => "it cannot roll; use a Deployment",
        _ => "restamp does not know this kind",
    };
    let spec = &object["spec"];
    let templates =
        [&spec["template"], &spec["jobTemplate"], &spec["jobTemplate"]["spec"]["template"]];
    let maps = [annotations].into_iter().chain(templates.map(|t| &t["metadata"]["annotations"]));
    let keys = maps
        .flat_map(Value::pairs)
        .filter(|(key, _)| addressed_to_restamp(key).is_some() || key.contains(RELOADER));
    keys.map(|(key, _)| format!("{} does nothing on a {kind}: {why}", quoted(key))).collect()
}

/// A namespace is enabled by a label and all else is an annotation, which is easy to mix up.
pub fn on_labels(object: &Value) -> impl Iterator<Item = String> {
    let labels = object["metadata"]["labels"].pairs();
    labels.filter(|(key, _)| addressed_to_restamp(key).is_some()).map(|(key, _)| {
        format!("the label {} does nothing here; make it an annotation", quoted(key))
    })
}

fn on_namespace(object: &Value) -> Vec<String> {
    let metadata = &object["metadata"];
    let layer = Namespace::reduce(object).settings.unwrap_or_default();
    let problems = Settings::resolve(&[&layer], &Defaults::default(), Default::default()).problems;
    let label = match metadata["labels"][ENABLED].as_str() {
        Some(label) => namespace::mode(label).err(),
        None => metadata["annotations"][ENABLED]
            .is_string()
            .then(|| format!("{ENABLED} enables a namespace as a label, not as an annotation")),
    };
    problems.into_iter().map(|problem| problem.message).chain(label).collect()
}
