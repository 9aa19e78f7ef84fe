//! A pod's status, as a kubelet writes it.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{PodState, items, values::Values};

/// How often a crashing container is shown to have restarted.
const CRASHES: u32 = 3;

/// A pod whose containers have started.
pub(super) struct Started {
    pub at: Timestamp,
    pub state: PodState,
    /// When it entered that state.
    pub since: Timestamp,
    pub containers: Vec<Container>,
}

pub(super) struct Container {
    pub spec: Value,
    pub is_init: bool,
    pub values: Values,
    pub started_at: Timestamp,
    /// The starts before this one.
    pub earlier: Vec<Timestamp>,
}

impl Container {
    /// Whether it is an init container, and not a sidecar.
    pub fn has_completed(&self) -> bool {
        self.is_init && self.spec["restartPolicy"] != "Always"
    }

    fn status(&self, pod: &Started) -> Value {
        let mut restarts = self.earlier.len() as u32;
        let mut last = self.earlier.last().map_or(json!({}), |at| exit(1, *at, self.started_at));
        let crashes = !self.is_init && !pod.is_ready();
        let state = if crashes {
            restarts += CRASHES;
            last = exit(1, self.started_at, pod.since);
            match pod.state {
                PodState::Terminated => last.clone(),
                _ => waiting("CrashLoopBackOff", "back-off restarting"),
            }
        } else if self.has_completed() {
            exit(0, self.started_at, self.started_at)
        } else {
            json!({"running": {"startedAt": time(self.started_at)}})
        };
        json!({
            "name": self.spec["name"], "image": self.spec["image"], "imageID": "",
            "ready": !crashes, "started": state["running"].is_object(), "restartCount": restarts,
            "state": state, "lastState": last,
        })
    }
}

impl Started {
    fn is_ready(&self) -> bool {
        matches!(self.state, PodState::Ready | PodState::CrashAfter(_))
    }

    pub fn status(&self) -> Value {
        let statuses = |is_init| -> Vec<_> {
            let containers = self.containers.iter().filter(|one| one.is_init == is_init);
            containers.map(|container| container.status(self)).collect()
        };
        json!({
            "phase": "Running",
            "startTime": time(self.at),
            "conditions": [
                condition("Initialized", true, self.at),
                condition("ContainersReady", self.is_ready(), self.since),
                condition("Ready", self.is_ready(), self.since),
            ],
            "initContainerStatuses": statuses(true),
            "containerStatuses": statuses(false),
        })
    }
}

/// The status of a pod none of whose containers can start.
pub(super) fn blocked(pod: &Value, reason: &str, message: &str) -> Value {
    let now = Timestamp::now();
    let container = |spec: &Value| {
        json!({
            "name": spec["name"], "image": spec["image"], "imageID": "",
            "ready": false, "started": false, "restartCount": 0, "state": waiting(reason, message),
        })
    };
    json!({
        "phase": "Pending",
        "conditions": [condition("ContainersReady", false, now), condition("Ready", false, now)],
        "containerStatuses": items(&pod["spec"]["containers"]).iter().map(container).collect::<Value>(),
    })
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": message}})
}

fn exit(code: u8, started: Timestamp, finished: Timestamp) -> Value {
    let reason = if code == 0 { "Completed" } else { "Error" };
    json!({"terminated": {
        "exitCode": code, "reason": reason, "startedAt": time(started), "finishedAt": time(finished),
    }})
}

fn condition(kind: &str, holds: bool, since: Timestamp) -> Value {
    let status = if holds { "True" } else { "False" };
    json!({"type": kind, "status": status, "lastTransitionTime": time(since)})
}

/// Kubernetes keeps whole seconds.
fn time(at: Timestamp) -> String {
    at.strftime("%FT%TZ").to_string()
}
