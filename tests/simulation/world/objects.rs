//! The world's objects as the API server would send them.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    Manifest, Source, Template,
    kubelet::{Pod, RELIST, State},
    truth::Harm,
};
use crate::{
    history::{Read, SourceName, Strategy},
    model::{
        fixtures::{at, with_annotations},
        names::{ASIDE, PINS, STAMP},
        source_id::{SourceId, SourceKind},
        workload::{Workload, kinds::Kinds, pod::sources_volume},
    },
};

static KINDS: LazyLock<Kinds> = LazyLock::new(Kinds::built_in);

pub fn time(millis: i64) -> Timestamp {
    at(0) + SignedDuration::from_millis(millis)
}

/// Kubernetes' times are whole seconds.
fn whole(millis: i64) -> String {
    at(millis / 1000).to_string()
}

pub fn namespace_name(namespace: usize) -> String {
    format!("team-{namespace}")
}

impl SourceName {
    pub fn kind(self) -> SourceKind {
        if self == Self::SharedSecret { SourceKind::Secret } else { SourceKind::ConfigMap }
    }

    pub fn id(self) -> SourceId {
        SourceId::new(self.kind(), &self.name())
    }

    pub fn name(self) -> String {
        match self {
            Self::SharedConfigMap | Self::SharedSecret => "shared".into(),
            Self::Own(number) => format!("own-{number}"),
        }
    }
}

impl Source {
    pub fn object(&self, namespace: usize, name: SourceName) -> Value {
        let text = |value: &u8| match name.kind() {
            SourceKind::Secret => BASE64_STANDARD.encode(value.to_string()),
            _ => value.to_string(),
        };
        let data: Value = self.data.iter().map(|(key, value)| (*key, text(value))).collect();
        let manager =
            json!({"manager": "kubectl", "time": whole(self.written), "fieldsV1": {"f:data": {}}});
        json!({
            "metadata": {
                "namespace": namespace_name(namespace), "name": name.name(),
                "resourceVersion": self.version.to_string(),
                "creationTimestamp": whole(0), "managedFields": [manager],
            },
            "data": data,
        })
    }
}

impl Template {
    pub fn spec(&self) -> Value {
        let (mut env, mut env_from) = (Vec::new(), Vec::new());
        for Read { source, key } in &self.reads {
            let kind = if source.kind() == SourceKind::Secret { "secret" } else { "configMap" };
            let name = source.name();
            match key {
                Some(key) => env.push(json!({
                    "name": format!("{kind}_{name}_{key}"),
                    "valueFrom": {format!("{kind}KeyRef"): {"name": name, "key": key}},
                })),
                None => env_from.push(json!({"prefix": format!("all_{kind}_{name}_"), format!("{kind}Ref"): {"name": name}})),
            }
        }
        let (is_picky, release) = self.image;
        let image = format!("{}:{release}", if is_picky { "picky" } else { "app" });
        let mut container = json!({"name": "app", "image": image});
        (container["env"], container["envFrom"]) = (env.into(), env_from.into());
        Value::from_iter([("containers", vec![container])])
    }
}

/// The one disruption budget of each namespace.
pub fn budget() -> Value {
    json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"budget": "true"}}}})
}

impl Manifest {
    fn kind(&self) -> &'static str {
        match self.strategy {
            Strategy::Rolling { .. } | Strategy::Recreate => "Deployment",
            Strategy::Ordered | Strategy::Parallel | Strategy::OnDelete => "StatefulSet",
            Strategy::Daemon => "DaemonSet",
        }
    }

    /// Its name is its uid too.
    pub fn name(&self) -> String {
        format!("w{}", self.number)
    }

    pub fn reduce(&self) -> Workload {
        Workload::reduce(KINDS.find("apps", self.kind()).unwrap(), &self.object()).unwrap()
    }

    fn object(&self) -> Value {
        let mut object = json!({"metadata": {
            "namespace": namespace_name(self.namespace), "name": self.name(), "uid": self.name(),
            "resourceVersion": self.version.to_string(), "generation": self.generation,
            "creationTimestamp": whole(1000),
        }});
        (object["spec"], object["status"]) = (self.spec(), self.status());
        if self.wave != 0 {
            object["metadata"]["annotations"]["restamp.dev/wave"] = json!(self.wave.to_string());
        }
        if self.is_held {
            object["metadata"]["annotations"]["restamp.dev/hold"] = json!("true");
        }
        with_annotations(object, &self.annotations)
    }

    fn spec(&self) -> Value {
        let mut spec = match self.strategy {
            Strategy::Rolling { surge, unavailable } => json!({"strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable},
            }}),
            Strategy::Recreate => json!({"strategy": {"type": "Recreate"}}),
            Strategy::Ordered | Strategy::Daemon => {
                json!({"updateStrategy": {"type": "RollingUpdate"}})
            }
            Strategy::Parallel => {
                json!({"podManagementPolicy": "Parallel", "updateStrategy": {"type": "RollingUpdate"}})
            }
            Strategy::OnDelete => {
                json!({"podManagementPolicy": "Parallel", "updateStrategy": {"type": "OnDelete"}})
            }
        };
        if self.strategy != Strategy::Daemon {
            spec["replicas"] = json!(self.replicas);
        }
        spec["template"]["spec"] = self.template.spec();
        if self.has_budget {
            spec["template"]["metadata"]["labels"]["budget"] = json!("true");
        }
        spec
    }

    fn status(&self) -> Value {
        let counts = self.counts;
        let mut status = match self.strategy {
            Strategy::Daemon => json!({
                "desiredNumberScheduled": self.replicas, "updatedNumberScheduled": counts.updated,
                "currentNumberScheduled": counts.total, "numberAvailable": counts.available,
            }),
            _ => json!({
                "replicas": counts.total, "updatedReplicas": counts.updated,
                "availableReplicas": counts.available,
            }),
        };
        if self.kind() == "StatefulSet" {
            status["updateRevision"] = json!("new");
            status["currentRevision"] = json!(if counts.has_old { "old" } else { "new" });
        }
        status["observedGeneration"] = json!(counts.observed_generation);
        if let Some(time) = counts.gave_up {
            status["conditions"] = json!([{
                "type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded",
                "lastUpdateTime": whole(time),
            }]);
        }
        status
    }
}

impl Pod {
    pub fn object(&self, owner: &Manifest, now: i64) -> Value {
        let mut object = json!({"metadata": {
            "name": format!("pod-{}", self.slot), "uid": self.id.to_string(),
            "resourceVersion": self.version.to_string(), "creationTimestamp": whole(self.created),
            "annotations": {STAMP: self.revision.stamp, PINS: self.revision.pins},
        }});
        let metadata = &mut object["metadata"];
        if self.aside.is_some() {
            metadata["labels"][ASIDE] = json!("hash");
        }
        metadata["ownerReferences"] = if owner.strategy.is_deployment() && self.aside.is_none() {
            metadata["labels"]["pod-template-hash"] = json!("hash");
            json!([{"controller": true, "kind": "ReplicaSet", "name": owner.name() + "-hash"}])
        } else {
            json!([{"controller": true, "kind": owner.kind(), "name": owner.name(), "uid": owner.name()}])
        };
        if let Some(time) = self.deleted {
            metadata["deletionTimestamp"] = json!(whole(time + 30_000));
        }
        (object["spec"], object["status"]) = (self.revision.template.spec(), self.status(now));
        if let Some((node, _)) = self.node {
            object["spec"]["nodeName"] = json!(format!("node-{node}"));
        }
        if !self.pins.is_empty() {
            object["spec"]["volumes"] = json!([sources_volume(&self.pins)]);
        }
        for (pointer, name) in &self.renames {
            *object.pointer_mut(pointer).unwrap() = json!(name);
        }
        object
    }

    fn status(&self, now: i64) -> Value {
        let waiting = |reason| json!({"waiting": {"reason": reason}});
        let ended = self.last_run.map(|(started, ended)| {
            json!({"terminated": {
                "exitCode": 1, "reason": "Error",
                "startedAt": whole(started), "finishedAt": whole(ended),
            }})
        });
        let is_noticed = self.last_run.is_some_and(|(_, ended)| now >= ended + RELIST);
        let (state, last_state) = match self.state {
            State::Unscheduled => {
                let why =
                    json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
                return json!({"phase": "Pending", "conditions": [why]});
            }
            State::Evicted => return json!({"phase": "Failed", "reason": "Evicted"}),
            State::Creating => (waiting("ContainerCreating"), None),
            State::NoImage => (waiting("ImagePullBackOff"), None),
            State::Blocked => (waiting("CreateContainerConfigError"), ended),
            State::Crashed if is_noticed => (waiting("CrashLoopBackOff"), ended),
            State::Crashed => (ended.unwrap_or_default(), None),
            State::Running => (json!({"running": {"startedAt": whole(self.started)}}), ended),
        };
        let has_run = self.state == State::Running || self.last_run.is_some();
        let ready = if self.is_ready() { "True" } else { "False" };
        // The node controller turns only the pod's condition.
        let is_up =
            self.state == State::Running && !matches!(self.fate, Some((Harm::NeverReady, _)));
        let mut status = json!({
            "phase": if has_run { "Running" } else { "Pending" },
            "startTime": self.node.map(|(_, bound)| whole(bound)),
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": whole(self.turned)}],
            "containerStatuses": [{"name": "app", "restartCount": self.restarts, "ready": is_up}],
        });
        let container = &mut status["containerStatuses"][0];
        (container["state"], container["lastState"]) = (state, last_state.unwrap_or_default());
        status
    }
}
