//! The pods of one fake kubelet, and the next step for each.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    PodState, TICK, items,
    status::{self, Container, Started},
    text, uid,
    values::{Obstacle, Reader, Values},
};
use crate::{Api, ControlPlane, path};

/// The longest pause between two tries to start a pod.
const MAX_PAUSE: Duration = Duration::from_secs(1);

pub(super) type Decide = Box<dyn FnMut(&Value, &Values) -> PodState + Send>;

pub(super) struct Node {
    plane: ControlPlane,
    api: Api,
    /// `None` for all that are watched.
    namespaces: Option<HashSet<String>>,
    decide: Decide,
    /// By uid.
    pods: HashMap<String, Pod>,
    /// The uids of pods that ran here and are gone. A restore of etcd can bring one back.
    gone: HashSet<String>,
    /// How far ahead its clock is, for the pods that arrive from now on.
    pub skew: SignedDuration,
}

struct Pod {
    object: Value,
    arrived: Instant,
    skew: SignedDuration,
    started: Option<Started>,
    obstacle: Option<Obstacle>,
    /// A status that the API server has yet to accept.
    unreported: Option<Value>,
    next_sync: Option<Instant>,
}

impl Node {
    pub fn new(plane: &ControlPlane, namespaces: Option<HashSet<String>>, decide: Decide) -> Self {
        let (api, plane) = (plane.api().manager("kubelet"), plane.clone());
        let skew = SignedDuration::ZERO;
        Self { plane, api, namespaces, decide, pods: HashMap::new(), gone: HashSet::new(), skew }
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
        for pod in self.pods.values_mut() {
            if let Some(started) = &pod.started {
                pod.unreported = Some(started.status());
                pod.next_sync = Some(Instant::now());
            }
        }
    }

    pub fn observe(&mut self, object: &Value) {
        let (uid, namespace) = (uid(object), text(&object["metadata"]["namespace"]));
        if self.namespaces.as_ref().is_some_and(|served| !served.contains(namespace)) {
            return;
        }
        if object["metadata"]["deletionTimestamp"].is_string() {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            let _ = self.api.send("DELETE", &url(object), "application/json", options.to_string());
            self.remove(&uid);
        } else if let Some(pod) = self.pods.get_mut(&uid) {
            pod.object = object.clone();
        } else if self.gone.remove(&uid) || object["status"]["phase"] == "Pending" {
            let pod = Pod {
                object: object.clone(),
                arrived: Instant::now(),
                skew: self.skew,
                started: None,
                obstacle: None,
                unreported: None,
                next_sync: Some(Instant::now()),
            };
            self.pods.insert(uid, pod);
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

    /// Starts or crashes a pod if its time has come, and reports its status.
    pub fn sync(&mut self, uid: &str) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        if pod.started.is_none() {
            pod.start(&self.api, &mut self.decide);
            pod.record(&self.plane);
        }
        pod.crash_if_due();
        pod.report(&self.api);
    }

    /// False if the pod is not here. An error says why the container cannot restart yet.
    pub fn restart(&mut self, object: &Value, name: &str) -> Result<bool, String> {
        let Some(pod) = self.pods.get_mut(&uid(object)) else { return Ok(false) };
        let started = pod.started.as_mut().ok_or("the pod has not started")?;
        let at = started.containers.iter().position(|container| container.spec["name"] == name);
        let at = at.unwrap_or_else(|| panic!("the pod has no container called {name}"));
        let values = Reader::new(&self.api, &pod.object).values(&started.containers[at].spec);
        let values = values.map_err(|obstacle| format!("{obstacle:?}"))?;

        let mut all: Vec<_> = started.containers.iter().map(|one| &one.values).collect();
        all[at] = &values;
        let state = (self.decide)(&pod.object, &Values::of_all(all));
        if state == PodState::Pending {
            return Err("it is to stay Pending".to_owned());
        }
        let (container, now) = (&mut started.containers[at], Timestamp::now() + pod.skew);
        container.earlier.push(container.started_at);
        container.started_at = now;
        container.values = values;
        started.state = state;
        started.since = now;
        pod.unreported = Some(started.status());
        pod.record(&self.plane);
        Ok(true)
    }

    /// An error if the pod's status is still behind.
    pub fn report(&mut self, uid: &str) -> Result<(), String> {
        let Some(pod) = self.pods.get_mut(uid) else { return Ok(()) };
        pod.report(&self.api);
        match pod.unreported {
            Some(_) => Err("the API server has not taken its status".to_owned()),
            None => Ok(()),
        }
    }
}

impl Pod {
    fn start(&mut self, api: &Api, decide: &mut Decide) {
        let mut containers = match read_containers(api, &self.object) {
            Ok(containers) => containers,
            Err(obstacle) => return self.block(obstacle),
        };
        let state = decide(&self.object, &Values::of_all(containers.iter().map(|one| &one.values)));
        if state == PodState::Pending {
            return;
        }
        // As on a node, a container starts a moment after its config was read.
        let now = Timestamp::now() + self.skew;
        for container in &mut containers {
            container.started_at = now;
        }
        let started = Started { at: now, state, since: now, containers };
        self.unreported = Some(started.status());
        self.started = Some(started);
    }

    fn block(&mut self, obstacle: Obstacle) {
        if self.obstacle.as_ref() == Some(&obstacle) {
            return;
        }
        let (reason, message) = match &obstacle {
            Obstacle::Environment(message) => ("CreateContainerConfigError", message.as_str()),
            Obstacle::Volume => ("ContainerCreating", ""),
            Obstacle::Unreachable => return,
        };
        self.unreported = Some(status::blocked(&self.object, reason, message));
        self.obstacle = Some(obstacle);
    }

    /// Comes before the report, so that whoever sees the status also finds the values.
    fn record(&self, plane: &ControlPlane) {
        let Some(started) = &self.started else { return };
        let named = |one: &Container| (text(&one.spec["name"]).to_owned(), one.values.clone());
        let containers = started.containers.iter().map(named).collect();
        plane.given().lock().insert(uid(&self.object), containers);
    }

    fn time_to_crash(&self) -> Option<Duration> {
        let started = self.started.as_ref()?;
        let PodState::CrashAfter(delay) = started.state else { return None };
        let now = Timestamp::now() + self.skew;
        Some(delay.saturating_sub(now.duration_since(started.since).unsigned_abs()))
    }

    fn crash_if_due(&mut self) {
        if self.time_to_crash() == Some(Duration::ZERO)
            && let Some(started) = &mut self.started
        {
            started.state = PodState::CrashLoop;
            started.since = Timestamp::now() + self.skew;
            self.unreported = Some(started.status());
        }
    }

    /// Sends any new status, and sets the time of the next sync.
    fn report(&mut self, api: &Api) {
        if let Some(status) = &self.unreported {
            // The uid keeps the status off a StatefulSet's next pod of the same name.
            let patch = json!({"metadata": {"uid": uid(&self.object)}, "status": status});
            let answer = api.patch(&(url(&self.object) + "/status"), &patch);
            if answer.is_ok() || answer.status == 404 {
                self.unreported = None;
            }
        }
        let pause = if self.started.is_none() || self.unreported.is_some() {
            Some((self.arrived.elapsed() / 8).clamp(TICK, MAX_PAUSE))
        } else {
            self.time_to_crash()
        };
        self.next_sync = pause.map(|pause| Instant::now() + pause);
    }
}

fn read_containers(api: &Api, pod: &Value) -> Result<Vec<Container>, Obstacle> {
    let mut reader = Reader::new(api, pod);
    let mut containers = Vec::new();
    for (field, is_init) in [("containers", false), ("initContainers", true)] {
        for spec in items(&pod["spec"][field]) {
            containers.push(Container {
                spec: spec.clone(),
                is_init,
                values: reader.values(spec)?,
                started_at: Timestamp::now(),
                earlier: Vec::new(),
            });
        }
    }
    Ok(containers)
}

/// The items of a list do not name their kind, which [`crate::path_of`] needs.
fn url(pod: &Value) -> String {
    path("v1", "Pod", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
}
