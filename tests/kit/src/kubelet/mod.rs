//! A stand-in for kubelets. It runs nothing, but reads each container's config as a kubelet would,
//! records it, and reports the pod's status.
//!
//! [`Workload::held`](crate::Workload::held) and its neighbours say what running pods were given.

mod node;
mod status;
mod values;

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use jiff::SignedDuration;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub use self::values::Values;
use self::{node::Node, values::Reader};
use crate::{Api, ControlPlane, Namespace, PATIENCE, path, path_of, wait_within};

const TICK: Duration = Duration::from_millis(50);

/// What becomes of a pod whose config is all there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    Ready,
    /// Its containers have crashed three times, and are `waiting` in `CrashLoopBackOff`.
    CrashLoop,
    /// The same, caught while they are `terminated`.
    Terminated,
    /// Ready for this long, and then [`Self::CrashLoop`].
    CrashAfter(Duration),
    /// It is not started, and is asked about again shortly.
    Pending,
}

/// Stops on drop. A pod keeps its values and its state until a test [restarts](Self::restart) it,
/// even if it crashes.
///
/// A pod that lacks a required source or key waits until that arrives: in
/// `CreateContainerConfigError` for its environment, and in `ContainerCreating` for a volume.
pub struct FakeKubelet {
    node: Arc<Mutex<Node>>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl FakeKubelet {
    /// Makes every pod in `namespace` Ready.
    pub fn ready(namespace: &Namespace) -> Self {
        Self::serving(&[namespace], |_, _| PodState::Ready)
    }

    /// Asks `decide` about each pod that starts or restarts in these namespaces, with the values
    /// that it is given. Any number of namespaces cost one thread and one watch.
    pub fn serving(
        namespaces: &[&Namespace],
        decide: impl FnMut(&Value, &Values) -> PodState + Send + 'static,
    ) -> Self {
        let watched = if let [only] = namespaces { only.name() } else { "" };
        let names: HashSet<_> = namespaces.iter().map(|ns| ns.name().to_owned()).collect();
        let plane = namespaces.first().expect("a namespace to serve").plane();
        Self::spawn(plane, watched, Node::new(plane, Some(names), Box::new(decide)))
    }

    /// Like [`Self::serving`], for all the namespaces that `plane` has or will have.
    pub fn everywhere(
        plane: &ControlPlane,
        decide: impl FnMut(&Value, &Values) -> PodState + Send + 'static,
    ) -> Self {
        Self::spawn(plane, "", Node::new(plane, None, Box::new(decide)))
    }

    /// Asks `decide` about each pod in `namespace`, whatever its values.
    pub fn start(
        plane: &ControlPlane,
        namespace: &str,
        mut decide: impl FnMut(&Value) -> PodState + Send + 'static,
    ) -> Self {
        Self::spawn(plane, namespace, Node::new(plane, None, Box::new(move |pod, _| decide(pod))))
    }

    fn spawn(plane: &ControlPlane, namespace: &str, node: Node) -> Self {
        let (node, stop) = (Arc::new(Mutex::new(node)), Arc::new(AtomicBool::new(false)));
        let (api, pods) = (plane.api().clone(), path("v1", "Pod", namespace, ""));
        let (served, stopped) = (node.clone(), stop.clone());
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                follow(&api, &pods, &served, &stopped);
                thread::sleep(TICK);
            }
        });
        Self { node, stop, thread: Some(thread) }
    }

    /// Sets its clock ahead, or behind if `skew` is negative, for the pods that arrive from now on.
    pub fn skew_clock(&self, skew: SignedDuration) {
        self.node.lock().skew = skew;
    }

    /// Restarts a container of a pod that this kubelet started, and returns once its status says
    /// so. The container reads its values again, and `decide` is asked about the pod again.
    #[track_caller]
    pub fn restart(&self, pod: &Value, container: &str) {
        let was_there = self.try_restart(pod, container);
        assert!(was_there, "{} is not one of this kubelet's pods", pod["metadata"]["name"]);
    }

    /// [`Self::restart`] for a pod that may have gone. Returns whether it was there.
    #[track_caller]
    pub fn try_restart(&self, pod: &Value, container: &str) -> bool {
        let what = format!("{container} of {} to restart", pod["metadata"]["name"]);
        let was_there = wait_within(PATIENCE, &what, || self.node.lock().restart(pod, container));
        wait_within(PATIENCE, &what, || self.node.lock().report(&uid(pod)));
        was_there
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

/// What a container would be given if it started now. `None` if it could not start.
pub(crate) fn present_values(api: &Api, pod: &Value, container: &str) -> Option<Values> {
    let lists = ["containers", "initContainers"].map(|list| items(&pod["spec"][list]));
    let spec = lists.into_iter().flatten().find(|spec| spec["name"] == container)?;
    Reader::new(api, pod).values(spec).ok()
}

/// Lists and watches pods. Returns when the watch ends, as it does when the API server restarts.
fn follow(api: &Api, collection: &str, node: &Mutex<Node>, stop: &AtomicBool) {
    let list = api.get(collection).body;
    let Some(version) = list["metadata"]["resourceVersion"].as_str() else { return };
    let Ok(mut watch) = api.try_watch(&format!("{collection}?resourceVersion={version}")) else {
        return;
    };
    node.lock().replace_all(items(&list["items"]));
    while !stop.load(Ordering::Relaxed) && !watch.has_ended() {
        let due = node.lock().due();
        for uid in due {
            node.lock().sync(&uid);
        }
        // Once there is work, it takes only the events that have already arrived.
        let mut deadline = Instant::now() + TICK;
        while let Some(event) = watch.next_within(deadline - Instant::now()) {
            match event["type"].as_str() {
                Some("ADDED" | "MODIFIED") => node.lock().observe(&event["object"]),
                Some("DELETED") => node.lock().remove(&uid(&event["object"])),
                _ => return,
            }
            deadline = Instant::now();
        }
    }
}

fn uid(pod: &Value) -> String {
    text(&pod["metadata"]["uid"]).to_owned()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
