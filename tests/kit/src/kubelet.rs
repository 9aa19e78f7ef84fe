//! A stand-in for kubelets: it runs nothing, and reports pods as Ready or crashing.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{Api, ControlPlane, Namespace, path, path_of};

const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    Ready,
    CrashLoop,
    /// The pod is left as it is, and asked about again shortly.
    Pending,
}

/// Stops on drop. A pod keeps the first state it is given, as a real one keeps its config.
pub struct FakeKubelet {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl FakeKubelet {
    /// Makes every pod in `namespace` Ready.
    pub fn ready(namespace: &Namespace) -> Self {
        Self::start(namespace.plane(), namespace.name(), |_| PodState::Ready)
    }

    /// Asks `decide` about each new pod in `namespace`, or in the cluster if that is empty.
    pub fn start(
        plane: &ControlPlane,
        namespace: &str,
        decide: impl FnMut(&Value) -> PodState + Send + 'static,
    ) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let mut pods = Pods {
            api: plane.api().manager("kubelet"),
            decide: Box::new(decide),
            pending: BTreeMap::new(),
            started: HashSet::new(),
        };
        let (collection, stopped) = (path("v1", "Pod", namespace, ""), stop.clone());
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                pods.follow(&collection, &stopped);
                thread::sleep(TICK);
            }
        });
        Self { stop, thread: Some(thread) }
    }

    /// Adds a Ready node, which DaemonSets need in order to make pods.
    pub fn add_node(plane: &ControlPlane, name: &str) {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let metadata = json!({"name": name, "labels": {"kubernetes.io/os": "linux"}});
        let node =
            json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status});
        plane.ensure(&node);
        plane.api().patch(&path_of(&node), &json!({"spec": {"taints": null}})).ok();
    }
}

impl Drop for FakeKubelet {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let outcome = self.thread.take().map(JoinHandle::join);
        assert!(
            thread::panicking() || matches!(outcome, Some(Ok(()))),
            "the fake kubelet panicked"
        );
    }
}

struct Pods {
    api: Api,
    decide: Box<dyn FnMut(&Value) -> PodState + Send>,
    /// By uid.
    pending: BTreeMap<String, Value>,
    started: HashSet<String>,
}

impl Pods {
    /// Returns when the watch ends, as it does when the API server restarts.
    fn follow(&mut self, collection: &str, stop: &AtomicBool) {
        let Ok(mut watch) = self.api.try_watch(collection) else { return };
        self.pending.clear();
        let mut retried = Instant::now();
        while !stop.load(Ordering::Relaxed) && !watch.has_ended() {
            if let Some(mut event) = watch.next_within(TICK) {
                self.observe(event["type"] == "DELETED", event["object"].take());
            }
            if retried.elapsed() >= TICK {
                std::mem::take(&mut self.pending).into_values().for_each(|pod| self.start(pod));
                retried = Instant::now();
            }
        }
    }

    fn observe(&mut self, is_gone: bool, pod: Value) {
        let uid = uid(&pod);
        self.pending.remove(&uid);
        if is_gone {
            self.started.remove(&uid);
        } else if pod["metadata"]["deletionTimestamp"].is_string() {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            let _ =
                self.api.send("DELETE", &path_of(&pod), "application/json", options.to_string());
        } else if pod["status"]["phase"] == "Pending" && !self.started.contains(&uid) {
            self.start(pod);
        }
    }

    fn start(&mut self, pod: Value) {
        let state = (self.decide)(&pod);
        // The uid keeps the verdict off a StatefulSet's next pod of the same name.
        let report = |ready| json!({"metadata": {"uid": uid(&pod)}, "status": status(&pod, ready)});
        let is_done = state != PodState::Pending && {
            let answer =
                self.api.patch(&(path_of(&pod) + "/status"), &report(state == PodState::Ready));
            answer.is_ok() || answer.status == 404
        };
        if is_done {
            self.started.insert(uid(&pod));
        } else {
            self.pending.insert(uid(&pod), pod);
        }
    }
}

fn uid(pod: &Value) -> String {
    pod["metadata"]["uid"].as_str().unwrap_or_default().to_owned()
}

fn status(pod: &Value, ready: bool) -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let (state, last_state) = match ready {
        true => (json!({"running": {"startedAt": now}}), json!({})),
        false => (
            json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off restarting"}}),
            json!({"terminated": {"exitCode": 1, "reason": "Error", "startedAt": now, "finishedAt": now}}),
        ),
    };
    let container = |spec: &Value| {
        json!({
            "name": spec["name"], "image": spec["image"], "imageID": "",
            "ready": ready, "started": ready, "restartCount": if ready { 0 } else { 3 },
            "state": state, "lastState": last_state,
        })
    };
    let condition = |kind, holds| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    json!({
        "phase": "Running",
        "startTime": now,
        "conditions": [condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": containers.map(container).collect::<Vec<_>>(),
    })
}
