//! The world's objects as the API server would send them.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    history::{Read, SourceName},
    pods::{Pod, State},
    world::{Deployment, Source, Template},
};
use crate::model::{
    fixtures::{at, with_records},
    names::{PINS, STAMP},
    source_id::{SourceId, SourceKind},
};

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
    fn spec(&self) -> Value {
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
        json!({"containers": [{"name": "app", "image": self.image, "env": env, "envFrom": env_from}]})
    }
}

impl Deployment {
    pub fn object(&self) -> Value {
        let (name, counts) = (format!("w{}", self.number), self.counts);
        let mut object = json!({
            "metadata": {
                "namespace": namespace_name(self.namespace), "name": name, "uid": name,
                "resourceVersion": self.version.to_string(), "generation": self.generation,
                "creationTimestamp": whole(1000),
            },
            "spec": {"replicas": self.replicas, "template": {"spec": self.template.spec()}},
            "status": {
                "observedGeneration": counts.observed_generation, "replicas": counts.total,
                "updatedReplicas": counts.updated, "availableReplicas": counts.available,
            },
        });
        if self.wave != 0 {
            object["metadata"]["annotations"]["restamp.dev/wave"] = json!(self.wave.to_string());
        }
        if self.is_held {
            object["metadata"]["annotations"]["restamp.dev/hold"] = json!("true");
        }
        with_records(object, &self.records)
    }
}

impl Pod {
    pub fn object(&self, owner: &Deployment) -> Value {
        let state = match self.state {
            State::Starting => json!({"waiting": {"reason": "ContainerCreating"}}),
            State::Blocked => json!({"waiting": {"reason": "CreateContainerConfigError"}}),
            State::Crashed => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            State::Running => json!({"running": {"startedAt": whole(self.started)}}),
        };
        let last_state = (self.state == State::Crashed)
            .then(|| json!({"terminated": {"startedAt": whole(self.started)}}));
        let mut spec = self.revision.template.spec();
        spec["nodeName"] = json!("node");
        let owner = json!({"controller": true, "kind": "ReplicaSet", "name": format!("w{}-hash", owner.number)});
        let mut object = json!({
            "metadata": {
                "name": format!("pod-{}", self.id), "resourceVersion": self.version.to_string(),
                "creationTimestamp": whole(self.created), "ownerReferences": [owner],
                "labels": {"pod-template-hash": "hash"}, "annotations": {STAMP: self.revision.stamp, PINS: self.revision.pins},
            },
            "spec": spec,
            "status": {
                "conditions": [{"type": "Ready", "status": if self.is_ready() { "True" } else { "False" }}],
                "containerStatuses": [
                    {"name": "app", "restartCount": self.restarts, "state": state, "lastState": last_state},
                ],
            },
        });
        for (pointer, name) in &self.renames {
            *object.pointer_mut(pointer).unwrap() = json!(name);
        }
        object
    }
}
