//! Running pods, reduced to who owns them, what they read and when they read it.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    cli::target::Subject,
    model::{
        json::Lenient,
        references::{Reference, references},
    },
};

pub struct Pod {
    /// The pod itself, if nothing owns it.
    pub owner: Subject,
    /// Each with the time at which its container started.
    pub reads: Vec<(Reference, Timestamp)>,
}

impl Pod {
    pub fn reduce(mut pod: Value) -> Option<Self> {
        if pod["metadata"]["deletionTimestamp"].is_string() {
            return None;
        }
        // Kubernetes adds this volume to every pod, and its clients read it afresh.
        if let Some(volumes) = pod.pointer_mut("/spec/volumes").and_then(Value::as_array_mut) {
            volumes.retain(|volume| !volume["name"].text().starts_with("kube-api-access-"));
        }
        let with_start = |reference: Reference| {
            started(&pod, &reference.container).map(|started| (reference, started))
        };
        let reads = references(&pod["spec"]).into_iter().filter_map(with_start).collect();
        Some(Self { owner: owner(&pod), reads })
    }
}

/// A container that restarts reads its config again.
fn started(pod: &Value, container: &str) -> Option<Timestamp> {
    let status = &pod["status"];
    let lists = [&status["containerStatuses"], &status["initContainerStatuses"]];
    let own = lists.into_iter().flat_map(Value::items).find(|found| found["name"] == container);
    let state = own.map_or(&Value::Null, |own| &own["state"]);
    let candidates = [
        &state["running"]["startedAt"],
        &state["terminated"]["startedAt"],
        &status["startTime"],
        &pod["metadata"]["creationTimestamp"],
    ];
    // One that is waiting will read the config of the moment when it starts.
    let is_waiting = state["waiting"].is_object();
    candidates.into_iter().find_map(|time| time.text().parse().ok()).filter(|_| !is_waiting)
}

/// Looks through ReplicaSets by their names, which saves listing them.
fn owner(pod: &Value) -> Subject {
    let (metadata, itself) = (&pod["metadata"], Subject::of("Pod", pod));
    let mut owners = metadata["ownerReferences"].items().iter();
    let Some(owner) = owners.find(|owner| owner["controller"].is_true()) else { return itself };
    let (kind, name) = (owner["kind"].text(), owner["name"].text());
    let behind =
        |label: &str| name.strip_suffix(metadata["labels"][label].as_str()?)?.strip_suffix('-');
    let above = match kind {
        "ReplicaSet" => (behind("rollouts-pod-template-hash").map(|name| ("Rollout", name)))
            .or(behind("pod-template-hash").map(|name| ("Deployment", name))),
        "ReplicationController" => {
            let name = metadata["annotations"]["openshift.io/deployment-config.name"].as_str();
            name.map(|name| ("DeploymentConfig", name))
        }
        _ => None,
    };
    let (kind, name) = above.unwrap_or((kind, name));
    Subject { kind: kind.into(), name: name.into(), ..itself }
}
