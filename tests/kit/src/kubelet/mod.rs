//! A stand-in for kubelets. It runs nothing, but reads each container's config as a kubelet would,
//! records it, and reports the pod's status.
//!
//! [`Workload::held`](crate::Workload::held) and its neighbours say what running pods were given.
//! It also does the parts of the scheduler and the node controller that a test can see.

mod back_off;
mod container;
mod node;
mod pod;
mod state;
mod status;
mod trouble;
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

pub use self::{
    node::Node,
    trouble::{Inflicted, Pods, Trouble},
    values::Values,
};
use self::{
    node::{Machine, POOL},
    state::State,
    values::Reader,
};
use crate::{
    Api, ControlPlane, Manifest, Namespace, PATIENCE, path, path_of, wait_until, wait_within,
};

const TICK: Duration = Duration::from_millis(50);

/// What becomes of a pod whose config is all there. A crashed pod stays as it is until a test
/// [restarts](FakeKubelet::restart) it. For crashes that a kubelet restarts, see [`Trouble`].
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

/// Stops on drop. A container keeps its values until it restarts.
///
/// A pod that lacks a required source or key waits until that arrives: in
/// `CreateContainerConfigError` for its environment, and in `ContainerCreating` for a volume.
///
/// | for | use |
/// | --- | --- |
/// | a registry that is away | [`inflict`](Self::inflict) [`Trouble::NoImage`] |
/// | a full cluster | [`Trouble::Unschedulable`] |
/// | a dependency that is away | [`Trouble::Crash`] or [`Trouble::Unready`] on [`Pods::all`] |
/// | a revoked password | [`Trouble::Crash`] or [`Trouble::CrashAtStart`] on pods [`holding`](Pods::holding) it |
/// | a password that works late | the same, lifted later |
/// | a value that breaks only some programs | the same, on pods [`running`](Pods::running) one image |
/// | a program that crashes twice as it starts | [`Trouble::CrashTimes`] |
/// | a pod that is sick for its own reasons | any trouble on [`Pods::only`] |
/// | termination that takes time | [`Trouble::SlowToStop`] |
/// | a dead node | [`with_nodes`](Self::with_nodes), [`Node::lose`], [`Node::give_up`] |
/// | a drain under a disruption budget | [`Node::drain`], [`Workload::budget`](crate::Workload::budget) |
/// | a node that runs short of memory | [`evict`](Self::evict) |
/// | an autoscaler | [`Autoscaler`](crate::Autoscaler) |
pub struct FakeKubelet {
    state: Arc<Mutex<State>>,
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
        Self::spawn(plane, watched, State::new(plane, Some(names), Box::new(decide)))
    }

    /// Like [`Self::serving`], for all the namespaces that `plane` has or will have.
    pub fn everywhere(
        plane: &ControlPlane,
        decide: impl FnMut(&Value, &Values) -> PodState + Send + 'static,
    ) -> Self {
        Self::spawn(plane, "", State::new(plane, None, Box::new(decide)))
    }

    /// Asks `decide` about each pod in `namespace`, whatever its values.
    pub fn start(
        plane: &ControlPlane,
        namespace: &str,
        mut decide: impl FnMut(&Value) -> PodState + Send + 'static,
    ) -> Self {
        Self::spawn(plane, namespace, State::new(plane, None, Box::new(move |pod, _| decide(pod))))
    }

    fn spawn(plane: &ControlPlane, namespace: &str, state: State) -> Self {
        let (state, stop) = (Arc::new(Mutex::new(state)), Arc::new(AtomicBool::new(false)));
        let (api, pods) = (plane.api().clone(), path("v1", "Pod", namespace, ""));
        let (served, stopped) = (state.clone(), stop.clone());
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                follow(&api, &pods, &served, &stopped);
                thread::sleep(TICK);
            }
        });
        Self { state, stop, thread: Some(thread) }
    }

    /// Binds the pods that arrive from now on to `count` new nodes, the emptiest first. Otherwise pods
    /// run unbound, which costs fewer requests, and the API server deletes them with no grace period.
    pub fn with_nodes(self, count: usize) -> Self {
        let plane = self.state.lock().host.plane.clone();
        let pool = plane.scratch().unique("pool");
        for number in 0..count {
            let name = format!("{pool}-{number}");
            let labels = json!({"kubernetes.io/os": "linux", POOL: pool});
            let metadata = json!({"name": name, "labels": labels});
            plane.ensure(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
            self.state.lock().nodes.insert(name, Machine::new(&pool));
        }
        wait_until("the nodes to be ready", || self.state.lock().sync_nodes());
        self
    }

    /// Scales the back-off of restarts and image pulls, whose first delay is 10 s as on a real node.
    pub fn with_back_off(self, first: Duration) -> Self {
        self.state.lock().host.back_off.first = first;
        self
    }

    pub fn nodes(&self) -> Vec<Node> {
        let node = |name: &String| Node { state: self.state.clone(), name: name.clone() };
        self.state.lock().nodes.keys().map(node).collect()
    }

    /// Gives a DaemonSet a pod on each of its nodes and on no other. A taint keeps other tests'
    /// DaemonSets off them.
    #[track_caller]
    pub fn on_each_node(&self, daemon_set: Manifest) -> Manifest {
        let state = self.state.lock();
        let pool = &state.nodes.values().next().expect("call `with_nodes` first").pool;
        let toleration = json!({"key": POOL, "value": pool});
        daemon_set.pod(json!({"nodeSelector": {POOL: pool}, "tolerations": [toleration]}))
    }

    /// Strikes `pods`, those that run and those to come, until the result is dropped.
    #[track_caller]
    pub fn inflict(&self, trouble: Trouble, pods: Pods) -> Inflicted {
        let (mut state, shared) = (self.state.lock(), self.state.clone());
        assert!(
            !matches!(trouble, Trouble::SlowToStop(_)) || !state.nodes.is_empty(),
            "only a pod on a node has a grace period; call `with_nodes` first"
        );
        let rule = state.host.troubles.add(trouble, pods);
        state.sync_all();
        Inflicted::until(move || {
            let mut state = shared.lock();
            state.host.troubles.remove(&rule);
            state.wake_all();
        })
    }

    /// As when its node runs short of memory: the pod fails as `Evicted`, whatever its budget, and its
    /// object stays. Returns whether the pod had started here.
    #[track_caller]
    pub fn evict(&self, pod: &Value) -> bool {
        let was_there = self.state.lock().evict(pod);
        wait_within(PATIENCE, "an eviction to be stored", || self.state.lock().report(&uid(pod)));
        was_there
    }

    /// How many pods have ever started a container with this value, those that are gone included.
    pub fn pods_given(&self, value: &str) -> usize {
        self.state.lock().host.reached.get(value).map_or(0, |pods| pods.len())
    }

    /// Sets its clock ahead, or behind if `skew` is negative, for the pods that arrive from now on.
    pub fn skew_clock(&self, skew: SignedDuration) {
        self.state.lock().skew = skew;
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
        let was_there = wait_within(PATIENCE, &what, || self.state.lock().restart(pod, container));
        wait_within(PATIENCE, &what, || self.state.lock().report(&uid(pod)));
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
fn follow(api: &Api, collection: &str, state: &Mutex<State>, stop: &AtomicBool) {
    let list = api.get(collection).body;
    let Some(version) = list["metadata"]["resourceVersion"].as_str() else { return };
    let Ok(mut watch) = api.try_watch(&format!("{collection}?resourceVersion={version}")) else {
        return;
    };
    state.lock().replace_all(items(&list["items"]));
    while !stop.load(Ordering::Relaxed) && !watch.has_ended() {
        state.lock().sync_nodes();
        let due = state.lock().due();
        for uid in due {
            state.lock().sync(&uid);
        }
        // Once there is work, it takes only the events that have already arrived.
        let mut deadline = Instant::now() + TICK;
        while let Some(event) = watch.next_within(deadline - Instant::now()) {
            match event["type"].as_str() {
                Some("ADDED" | "MODIFIED") => state.lock().observe(&event["object"]),
                Some("DELETED") => state.lock().remove(&uid(&event["object"])),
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
