//! The pods and nodes of one fake kubelet, and which of them needs a step.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Instant,
};

use jiff::SignedDuration;
use serde_json::Value;

use super::{
    PodState,
    back_off::BackOff,
    container::Container,
    node::{Condition, Machine},
    pod::{self, Pod},
    status::Ending,
    text,
    trouble::Troubles,
    uid,
    values::Values,
};
use crate::{Api, ControlPlane};

pub(super) type Decide = Box<dyn FnMut(&Value, &Values) -> PodState + Send>;

pub(super) struct State {
    pub host: Host,
    /// By name. Without any, pods run unbound.
    pub nodes: BTreeMap<String, Machine>,
    /// How far ahead its clock is, for the pods that arrive from now on.
    pub skew: SignedDuration,
    /// `None` for all that are watched.
    namespaces: Option<HashSet<String>>,
    /// By uid.
    pods: HashMap<String, Pod>,
    /// The uids of pods that ran here and are gone. A restore of etcd can bring one back.
    gone: HashSet<String>,
}

/// What all the pods of a kubelet share.
pub(super) struct Host {
    pub plane: ControlPlane,
    pub api: Api,
    pub decide: Decide,
    pub troubles: Troubles,
    pub back_off: BackOff,
    /// By value, the uids of the pods that have ever started a container with it.
    pub reached: HashMap<String, BTreeSet<String>>,
}

impl Host {
    /// Comes before the report, so that whoever sees the status also finds the values.
    pub fn record(&mut self, pod: &Value, containers: &[Container]) {
        for (_, value) in containers.iter().flat_map(|one| one.values.iter()) {
            self.reached.entry(value.to_owned()).or_default().insert(uid(pod));
        }
        let named = |one: &Container| (one.name().to_owned(), one.values.clone());
        self.plane.given().lock().insert(uid(pod), containers.iter().map(named).collect());
    }
}

impl State {
    pub fn new(plane: &ControlPlane, namespaces: Option<HashSet<String>>, decide: Decide) -> Self {
        let (api, plane) = (plane.api().manager("kubelet"), plane.clone());
        let (troubles, back_off, reached, nodes, skew, pods, gone) = Default::default();
        let host = Host { plane, api, decide, troubles, back_off, reached };
        Self { host, nodes, skew, namespaces, pods, gone }
    }

    /// Takes in a fresh list, and corrects any status that a restore of etcd has set back.
    pub fn replace_all(&mut self, listed: &[Value]) {
        let present: HashSet<_> = listed.iter().map(uid).collect();
        let absent: Vec<_> =
            self.pods.keys().filter(|uid| !present.contains(*uid)).cloned().collect();
        for uid in absent {
            self.remove(&uid);
        }
        for object in listed {
            self.observe(object);
        }
        self.pods.values_mut().for_each(Pod::forget_report);
        self.nodes.values_mut().for_each(Machine::forget_report);
    }

    pub fn observe(&mut self, object: &Value) {
        let (uid, namespace) = (uid(object), text(&object["metadata"]["namespace"]));
        if self.namespaces.as_ref().is_some_and(|served| !served.contains(namespace)) {
            return;
        }
        let phase = &object["status"]["phase"];
        if let Some(pod) = self.pods.get_mut(&uid) {
            pod.observe(object);
        } else if pod::is_being_deleted(object) {
            pod::remove(&self.host.api, object);
        } else if phase == "Pending" || (phase == "Running" && self.gone.remove(&uid)) {
            self.pods.insert(uid, Pod::new(object, self.skew));
        }
    }

    pub fn remove(&mut self, uid: &str) {
        if self.pods.remove(uid).is_some() {
            self.gone.insert(uid.to_owned());
        }
    }

    /// The uids of the pods that need a [`Self::sync`], oldest first.
    pub fn due(&self) -> Vec<String> {
        let now = Instant::now();
        let is_due = |(_, pod): &(_, &Pod)| pod.next_sync.is_some_and(|at| at <= now);
        let mut due: Vec<_> = self.pods.iter().filter(is_due).collect();
        due.sort_by_key(|(_, pod)| pod.arrived);
        due.into_iter().map(|(uid, _)| uid.clone()).collect()
    }

    /// Has every pod look at its troubles and its node again.
    pub fn wake_all(&mut self) {
        self.pods.values_mut().for_each(Pod::wake);
    }

    /// Takes every pod and node one step on, now.
    pub fn sync_all(&mut self) {
        self.sync_nodes();
        self.wake_all();
        for uid in self.due() {
            self.sync(&uid);
        }
    }

    /// Returns whether the API server has the present condition of every node.
    pub fn sync_nodes(&mut self) -> bool {
        self.nodes.iter_mut().all(|(name, node)| node.report(&self.host.api, name))
    }

    /// Takes a pod one step on, and reports its status.
    pub fn sync(&mut self, uid: &str) {
        let Some(pod) = self.pods.get(uid) else { return };
        let room = pod.needs_node().then(|| self.room_for(pod));
        let pod = self.pods.get_mut(uid).expect("it was just there");
        let is_placed = room.is_none_or(|room| pod.schedule(&self.host, room.as_deref()));
        let node = condition_of(&self.nodes, pod);
        if is_placed && pod.step(&mut self.host, node) {
            return self.remove(uid);
        }
        pod.report(&self.host, node);
    }

    /// The usable node with the fewest pods. Its name is empty if pods run unbound.
    fn room_for(&self, pod: &Pod) -> Option<String> {
        if self.nodes.is_empty() {
            return Some(String::new());
        }
        let usable = self.nodes.iter().filter(|(_, node)| node.condition == Condition::default());
        let load = |name: &&str| self.pods.values().filter(|pod| pod.node == *name).count();
        let emptiest = usable.map(|(name, _)| name.as_str()).min_by_key(load);
        pod.required_node().or(emptiest).map(str::to_owned)
    }

    /// False if the pod does not run here. An error says why the container cannot restart yet.
    pub fn restart(&mut self, object: &Value, name: &str) -> Result<bool, String> {
        let Some(pod) = self.pods.get_mut(&uid(object)) else { return Ok(false) };
        let is_restarted = pod.restart(&mut self.host, name)?;
        pod.report(&self.host, condition_of(&self.nodes, pod));
        Ok(is_restarted)
    }

    /// False if the pod has not started here.
    pub fn evict(&mut self, object: &Value) -> bool {
        self.pods.get_mut(&uid(object)).is_some_and(|pod| pod.end(Ending::Evicted))
    }

    /// An error if the pod's status is still behind.
    pub fn report(&mut self, uid: &str) -> Result<(), String> {
        let is_sent = self.pods.get_mut(uid).is_none_or(|pod| pod.send_status(&self.host.api));
        is_sent.then_some(()).ok_or_else(|| "the API server has not taken its status".to_owned())
    }
}

fn condition_of(nodes: &BTreeMap<String, Machine>, pod: &Pod) -> Condition {
    nodes.get(&pod.node).map(|node| node.condition).unwrap_or_default()
}
