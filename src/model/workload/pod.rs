//! A pod: who owns it, when its containers started, and how they are doing.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Workload, controller,
    kinds::{KNATIVE_SERVICE, KNATIVE_SERVICE_UID},
    pins::Pins,
    template::containers,
};
use crate::model::{
    Name,
    json::{Lenient, second},
    names::{PINS, STAMP, TEMPLATE_HASH},
    references::{Access, Reference, references},
    source_id::{SourceId, SourceKind},
};

/// A slow probe must not make the first pod's trial endless.
const MAX_PROBE_WINDOW: i64 = 120;

/// In seconds: how far a node's clock may be from the API server's before its times are not believed.
pub const MAX_SKEW: i64 = 2;
/// In seconds: how long before a container starts the kubelet works out its variables.
const ENV_LEAD: i64 = 1;
/// In seconds: how far a mounted volume may be behind its source.
const VOLUME_LAG: i64 = 90;

/// When a container read its config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// In one of these seconds.
    Between(i64, i64),
    /// Its node is starting it, and may have read the config already.
    Soon,
    /// It is not running, and will read the config of the moment when it does.
    Never,
}

/// A pod, by name and uid. A StatefulSet gives its next pod the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PodId {
    pub name: Name,
    pub uid: Name,
}

/// Sorts the names of a StatefulSet's pods by their ordinals.
pub fn ordinal(name: &str) -> (usize, &str) {
    (name.len(), name)
}

/// A pod to delete or evict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removal {
    pub pod: PodId,
    /// The resource version that it must still have.
    pub version: Option<u64>,
}

impl Removal {
    /// Those of its `DeleteOptions`.
    pub fn preconditions(&self) -> Value {
        json!({"uid": self.pod.uid, "resourceVersion": self.version.map(|it| it.to_string())})
    }
}

/// A view of a pod's JSON. Pods are read when a question about them arises, and never cached.
#[derive(Clone, Debug)]
pub struct Pod(pub Value);

/// The volume in which a pinned pod names its sources.
pub const SOURCES_VOLUME: &str = "restamp-sources";
const PROJECTED: [(SourceKind, &str); 2] =
    [(SourceKind::ConfigMap, "configMap"), (SourceKind::Secret, "secret")];

/// The volume of a pod with these pins. Cleaners find the sources in it, and so take them to be in
/// use. No container mounts it, and one that did would find it empty: of each source it asks only
/// for an optional key, which is named after the copy.
pub fn sources_volume(pins: &Pins) -> Value {
    let part = |(at, (source, copy)): (usize, (&SourceId, &Name))| {
        let (_, field) = PROJECTED.into_iter().find(|(kind, _)| *kind == source.kind)?;
        let items = json!([{"key": copy, "path": at.to_string()}]);
        Some(json!({field: {"name": source.name, "optional": true, "items": items}}))
    };
    let sources: Vec<Value> = pins.0.iter().enumerate().filter_map(part).collect();
    json!({"name": SOURCES_VOLUME, "projected": {"sources": sources}})
}

/// Kubernetes adds this volume to every pod, and its clients read it afresh.
pub fn is_token_volume(volume: &Value) -> bool {
    volume["name"].text().starts_with("kube-api-access-")
}

impl Pod {
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].text()
    }

    pub fn namespace(&self) -> &str {
        self.0["metadata"]["namespace"].text()
    }

    pub fn uid(&self) -> &str {
        self.0["metadata"]["uid"].text()
    }

    pub fn id(&self) -> PodId {
        PodId { name: self.name().into(), uid: self.uid().into() }
    }

    pub fn spec(&self) -> &Value {
        &self.0["spec"]
    }

    pub fn created(&self) -> Timestamp {
        time(&self.0["metadata"]["creationTimestamp"])
    }

    pub fn stamp(&self) -> Option<&str> {
        self.0["metadata"]["annotations"][STAMP].as_str()
    }

    /// The kind and name of the workload that runs it. It looks through ReplicaSets and the like
    /// by their names and labels, which saves reading them.
    pub fn owner(&self) -> Option<(&str, &str)> {
        let (metadata, owner) = (&self.0["metadata"], controller(&self.0));
        let (kind, name) = (owner["kind"].as_str()?, owner["name"].text());
        let behind =
            |label: &str| name.strip_suffix(metadata["labels"][label].as_str()?)?.strip_suffix('-');
        let above = match kind {
            "ReplicaSet" => {
                (metadata["labels"][KNATIVE_SERVICE].as_str().map(|name| ("Service", name)))
                    .or(behind("rollouts-pod-template-hash").map(|name| ("Rollout", name)))
                    .or(behind(TEMPLATE_HASH).map(|name| ("Deployment", name)))
            }
            "ReplicationController" => {
                let name = metadata["annotations"]["openshift.io/deployment-config.name"].as_str();
                name.map(|name| ("DeploymentConfig", name))
            }
            _ => None,
        };
        Some(above.unwrap_or((kind, name)))
    }

    pub fn belongs_to(&self, workload: &Workload) -> bool {
        let Workload { id, uid, .. } = workload.referrer.as_deref().unwrap_or(workload);
        if let Some(service) = self.0["metadata"]["labels"][KNATIVE_SERVICE_UID].as_str() {
            return service == uid.as_str();
        }
        controller(&self.0)["uid"] == uid.as_str()
            || self.owner() == Some((&id.kind.kind, &id.name))
    }

    /// Its template's. Whether it reads those copies is for [`Self::copies`] to say.
    pub fn pins(&self) -> Option<&str> {
        self.0["metadata"]["annotations"][PINS].as_str()
    }

    /// The pins that it was admitted with: those of its volume of sources, or else its template's.
    pub fn admitted_pins(&self) -> Pins {
        let Some(volume) = named(&self.spec()["volumes"], SOURCES_VOLUME) else {
            return Pins::parse(self.pins());
        };
        let pin = |part: &Value| {
            let (kind, field) = PROJECTED.into_iter().find(|(_, field)| part[field].is_object())?;
            let copy = part[field]["items"][0]["key"].as_str()?;
            Some((SourceId::new(kind, part[field]["name"].text()), copy.into()))
        };
        Pins(volume["projected"]["sources"].items().iter().filter_map(pin).collect())
    }

    /// The ways in which it reads sources, directly or through their copies.
    pub fn references(&self) -> Box<[Reference]> {
        let (mut references, pins) = (self.references_as_named(), self.admitted_pins());
        for (source, copy) in pins.copies() {
            for reference in references.iter_mut().filter(|reference| reference.source == copy) {
                reference.source = source.clone();
            }
        }
        references
    }

    /// By source, the copies that it reads.
    pub fn copies(&self) -> BTreeMap<SourceId, Name> {
        let Pins(mut pins) = self.admitted_pins();
        if !pins.is_empty() {
            let named = self.references_as_named();
            pins.retain(|source, copy| {
                named.iter().any(|one| one.source.kind == source.kind && one.source.name == *copy)
            });
        }
        pins
    }

    /// The ways in which it reads objects, under the names that its spec has.
    pub fn references_as_named(&self) -> Box<[Reference]> {
        if !self.spec()["volumes"].items().iter().any(is_token_volume) {
            return references(self.spec());
        }
        let mut spec = self.spec().clone();
        if let Some(volumes) = spec.get_mut("volumes").and_then(Value::as_array_mut) {
            volumes.retain(|volume| !is_token_volume(volume));
        }
        references(&spec)
    }

    /// When a container last started, and so read its config. `None` while it waits to start.
    pub fn started(&self, container: &str) -> Option<Timestamp> {
        let state = &self.status_of(container)["state"];
        if state["waiting"].is_object() {
            return None;
        }
        let candidates = [
            &state["running"]["startedAt"],
            &state["terminated"]["startedAt"],
            &self.0["status"]["startTime"],
            &self.0["metadata"]["creationTimestamp"],
        ];
        candidates.into_iter().find_map(|time| time.text().parse().ok())
    }

    /// When a container read a source in this way.
    pub fn read_time(&self, container: &str, access: Access, now: Timestamp) -> Start {
        let (status, created) = (self.status_of(container), self.created().as_second());
        let state = &status["state"];
        let started =
            second(&state["running"]["startedAt"]).or(second(&state["terminated"]["startedAt"]));
        let is_restarted = self.restarts(container) > 0;
        let is_on_node = !self.spec()["nodeName"].text().is_empty();
        let has_crashed = state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
        let started = match started {
            _ if has_crashed => return Start::Never,
            Some(started) => started,
            None if self.is_ready() => return Start::Between(created, now.as_second()),
            None if is_on_node && !is_restarted && !self.is_held_up() => return Start::Soon,
            None => return Start::Never,
        };
        // A node whose clock is plainly off says nothing of when its containers started.
        let accepted = second(&self.0["status"]["startTime"]).unwrap_or(started);
        if started.min(accepted) < created - MAX_SKEW || started > now.as_second() + MAX_SKEW {
            return Start::Between(created, now.as_second());
        }
        let earliest = match access {
            Access::Env => started - ENV_LEAD,
            _ if is_restarted => started - VOLUME_LAG,
            _ => created,
        };
        Start::Between(earliest.max(created), started.max(created))
    }

    pub fn version(&self) -> Option<u64> {
        self.0["metadata"]["resourceVersion"].count()
    }

    /// Whether a container waits for something other than its turn to start.
    fn is_held_up(&self) -> bool {
        self.statuses().any(|status| {
            let reason = status["state"]["waiting"]["reason"].text();
            !["", "ContainerCreating", "PodInitializing"].contains(&reason)
        })
    }

    fn statuses(&self) -> impl Iterator<Item = &Value> {
        let lists = ["initContainerStatuses", "containerStatuses"];
        lists.into_iter().flat_map(|list| self.0["status"][list].items())
    }

    /// Being deleted, with a container that still runs. Past its grace period, its node is lost.
    pub fn is_draining(&self, now: Timestamp) -> bool {
        second(&self.0["metadata"]["deletionTimestamp"])
            .is_some_and(|deadline| now.as_second() <= deadline + MAX_SKEW)
            && self.statuses().any(|status| status["state"]["running"].is_object())
    }

    /// Being deleted, or finished for good.
    pub fn is_leaving(&self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
            || matches!(self.0["status"]["phase"].text(), "Succeeded" | "Failed")
    }

    /// No kubelet has it yet, so it will start with whatever config there is by then.
    pub fn is_unscheduled(&self) -> bool {
        self.spec()["nodeName"].text().is_empty() && self.0["status"]["phase"] == "Pending"
    }

    pub fn is_ready(&self) -> bool {
        self.readiness()["status"] == "True"
    }

    /// When it last became ready or unready.
    pub fn readiness_changed(&self) -> Timestamp {
        time(&self.readiness()["lastTransitionTime"])
    }

    fn readiness(&self) -> &Value {
        let conditions = self.0["status"]["conditions"].items();
        conditions.iter().find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
    }

    pub fn container(&self, name: &str) -> &Value {
        container(self.spec(), name).unwrap_or(&Value::Null)
    }

    pub fn status_of(&self, container: &str) -> &Value {
        ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"]
            .into_iter()
            .find_map(|list| named(&self.0["status"][list], container))
            .unwrap_or(&Value::Null)
    }

    pub fn is_running(&self, container: &str) -> bool {
        self.status_of(container)["state"]["running"].is_object()
    }

    pub fn restarts(&self, container: &str) -> u64 {
        self.status_of(container)["restartCount"].as_u64().unwrap_or_default()
    }

    /// How long a container's readiness probe can take to notice that it broke.
    pub fn probe_window(&self, container: &str) -> SignedDuration {
        let probe = &self.container(container)["readinessProbe"];
        let field = |name: &str, default| probe[name].as_i64().unwrap_or(default);
        let seconds = field("periodSeconds", 10)
            .saturating_mul(field("failureThreshold", 3))
            .saturating_add(field("timeoutSeconds", 1));
        SignedDuration::from_secs(if probe.is_object() { seconds.min(MAX_PROBE_WINDOW) } else { 0 })
    }

    pub fn grace_period(&self) -> SignedDuration {
        let seconds = self.spec()["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
        SignedDuration::from_secs(seconds.clamp(0, 3600))
    }
}

fn time(text: &Value) -> Timestamp {
    text.text().parse().unwrap_or_default()
}

pub fn container<'a>(spec: &'a Value, name: &str) -> Option<&'a Value> {
    containers(spec).find(|container| container["name"] == name)
}

pub fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    list.items().iter().find(|item| item["name"] == name)
}
