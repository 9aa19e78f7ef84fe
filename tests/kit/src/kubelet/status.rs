//! A pod's status, as a kubelet, the scheduler and the node controller write it.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    PodState,
    container::{Container, Exit, Run},
    items, text,
};

/// How often a container in [`PodState::CrashLoop`] is shown to have restarted.
const CRASHES: usize = 3;

/// A pod whose containers have started.
pub(super) struct Started {
    /// When the kubelet accepted it.
    pub at: Timestamp,
    pub state: PodState,
    /// When it entered that state.
    pub since: Timestamp,
    /// When it last turned ready or unready.
    pub turned: Timestamp,
    pub containers: Vec<Container>,
    pub ending: Option<(Ending, Timestamp)>,
}

/// Why a pod's containers were stopped for good.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// It was deleted, and stopped within its grace period.
    Stopped,
    /// It was deleted, and outlasted its grace period.
    Killed,
    /// Its node ran short of memory.
    Evicted,
}

impl Started {
    /// Whether `decide` has left it crashed, which no trouble changes.
    pub fn is_broken(&self) -> bool {
        matches!(self.state, PodState::CrashLoop | PodState::Terminated)
    }

    pub fn is_ready(&self) -> bool {
        self.ending.is_none() && self.unready().next().is_none()
    }

    fn unready(&self) -> impl Iterator<Item = &str> {
        let is_unready = |one: &&Container| one.run != Run::Ready || self.breaks(one);
        self.containers.iter().filter(is_unready).map(Container::name)
    }

    fn breaks(&self, container: &Container) -> bool {
        self.is_broken() && !container.is_init
    }

    /// `lost` is when its node stopped answering.
    pub fn status(&self, pod: &Value, lost: Option<Timestamp>) -> Value {
        let statuses = |is_init| -> Vec<_> {
            let containers = self.containers.iter().filter(|one| one.is_init == is_init);
            containers.map(|container| self.status_of(pod, container)).collect()
        };
        let has_failed = |one: &Container| one.exit().is_some() || self.breaks(one);
        let phase = match self.ending {
            None => "Running",
            Some((Ending::Stopped, _)) if !self.containers.iter().any(has_failed) => "Succeeded",
            Some(_) => "Failed",
        };
        let readiness = |kind| match phase {
            "Succeeded" => unmet(kind, self.turned, "PodCompleted", ""),
            "Failed" => unmet(kind, self.turned, "PodFailed", ""),
            _ if self.is_ready() => met(kind, self.turned),
            _ => not_ready(kind, self.turned, self.unready()),
        };
        // The node controller turns only this condition. The containers still look ready.
        let ready = match lost.filter(|_| self.is_ready()) {
            Some(lost) => unmet("Ready", lost, "", ""),
            None => readiness("Ready"),
        };
        let mut conditions = vec![
            met("PodScheduled", self.at),
            met("Initialized", self.at),
            readiness("ContainersReady"),
            ready,
        ];
        let mut status = json!({
            "phase": phase,
            "startTime": time(self.at),
            "initContainerStatuses": statuses(true),
            "containerStatuses": statuses(false),
        });
        if let Some((Ending::Evicted, at)) = self.ending {
            status["reason"] = "Evicted".into();
            status["message"] = "The node was low on resource: memory.".into();
            conditions.push(disrupted(at, "TerminationByKubelet"));
        }
        status["conditions"] = conditions.into();
        status
    }

    fn status_of(&self, pod: &Value, container: &Container) -> Value {
        let (started, mut restarts) = (container.started_at, container.exits.len());
        let earlier = container.exits.last().map_or(json!({}), terminated);
        let (state, last) = match (&container.run, self.ending) {
            _ if container.has_completed() => {
                (terminated(&Exit { code: 0, started, finished: started }), earlier)
            }
            _ if self.breaks(container) => {
                restarts += CRASHES;
                let exit = terminated(&Exit { code: 1, started, finished: self.since });
                match self.state {
                    PodState::CrashLoop if self.ending.is_none() => {
                        (waiting("CrashLoopBackOff", "back-off restarting"), exit)
                    }
                    _ => (exit.clone(), exit),
                }
            }
            (_, Some((ending, finished))) => {
                let code = if ending == Ending::Stopped { 0 } else { 137 };
                (terminated(&container.exit().unwrap_or(Exit { code, started, finished })), earlier)
            }
            (Run::Ready | Run::Unready | Run::Doomed, _) => {
                (json!({"running": {"startedAt": time(started)}}), earlier)
            }
            (Run::Exited(exit), _) => (terminated(exit), earlier),
            (Run::BackingOff(exit, delay), _) => {
                let delay = SignedDuration::try_from(*delay).expect("a back-off is short");
                let [name, namespace, uid] =
                    ["name", "namespace", "uid"].map(|field| text(&pod["metadata"][field]));
                let message = format!(
                    "back-off {} restarting failed container={} pod={name}_{namespace}({uid})",
                    format!("{delay:#}").replace(' ', ""),
                    container.name(),
                );
                (waiting("CrashLoopBackOff", &message), terminated(exit))
            }
            (Run::Unconfigured(exit, message), _) => {
                (waiting("CreateContainerConfigError", message), terminated(exit))
            }
        };
        let is_running = state["running"].is_object();
        json!({
            "name": container.name(), "image": container.spec["image"], "imageID": "",
            "ready": container.has_completed() || (is_running && container.run == Run::Ready),
            "started": is_running, "restartCount": restarts, "state": state, "lastState": last,
        })
    }
}

/// The status of a pod that fits on no node.
pub(super) fn unschedulable(since: Timestamp) -> Value {
    let message = "0/1 nodes are available: 1 Insufficient cpu.";
    json!({"conditions": [unmet("PodScheduled", since, "Unschedulable", message)]})
}

/// The status of a pod none of whose containers can start.
pub(super) fn blocked(pod: &Value, accepted: Timestamp, reason: &str, message: &str) -> Value {
    let containers = items(&pod["spec"]["containers"]);
    let container = |spec: &Value| {
        json!({
            "name": spec["name"], "image": spec["image"], "imageID": "",
            "ready": false, "started": false, "restartCount": 0, "state": waiting(reason, message),
        })
    };
    let readiness =
        |kind| not_ready(kind, accepted, containers.iter().map(|spec| text(&spec["name"])));
    json!({
        "phase": "Pending",
        "startTime": time(accepted),
        "conditions": [met("PodScheduled", accepted), readiness("ContainersReady"), readiness("Ready")],
        "containerStatuses": containers.iter().map(container).collect::<Value>(),
    })
}

/// The condition of a pod that is going through no fault of its own.
pub(super) fn disrupted(at: Timestamp, reason: &str) -> Value {
    condition("DisruptionTarget", "True", at, reason, "")
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": message}})
}

fn terminated(Exit { code, started, finished }: &Exit) -> Value {
    let reason = if *code == 0 { "Completed" } else { "Error" };
    json!({"terminated": {
        "exitCode": code, "reason": reason, "startedAt": time(*started), "finishedAt": time(*finished),
    }})
}

fn not_ready<'a>(kind: &str, since: Timestamp, names: impl Iterator<Item = &'a str>) -> Value {
    let names = names.collect::<Vec<_>>().join(" ");
    unmet(kind, since, "ContainersNotReady", &format!("containers with unready status: [{names}]"))
}

fn met(kind: &str, since: Timestamp) -> Value {
    condition(kind, "True", since, "", "")
}

fn unmet(kind: &str, since: Timestamp, reason: &str, message: &str) -> Value {
    condition(kind, "False", since, reason, message)
}

/// An empty reason or message is sent too, since a patch would otherwise keep the last one.
pub(super) fn condition(
    kind: &str,
    status: &str,
    since: Timestamp,
    reason: &str,
    message: &str,
) -> Value {
    json!({
        "type": kind, "status": status, "lastTransitionTime": time(since),
        "reason": reason, "message": message,
    })
}

/// Kubernetes keeps whole seconds.
fn time(at: Timestamp) -> String {
    at.strftime("%FT%TZ").to_string()
}
