//! Charts that roll a workload themselves, by a checksum of its config on the pod template.

use serde::Serialize;
use serde_json::Value;

use crate::{
    cli::target::Subject,
    model::{json::Lenient, names::STAMP, workload::Workload},
};

/// The rollout is then the tool's own, and so has no first pod and waits for no canary.
#[derive(Serialize)]
pub struct Checksum {
    #[serde(flatten)]
    pub subject: Subject,
    pub annotations: Vec<String>,
}

pub fn of_workload(workload: &Workload, object: &Value) -> Option<Checksum> {
    let all = object.at(&workload.id.kind.template)["metadata"]["annotations"].pairs();
    let own = all.map(|(key, _)| key).filter(|key| *key != STAMP);
    let annotations: Vec<String> =
        own.filter(|key| key.to_lowercase().contains("checksum")).map(String::from).collect();
    let is_found = !annotations.is_empty() && !workload.references.is_empty();
    is_found.then(|| Checksum { subject: (&workload.id).into(), annotations })
}
