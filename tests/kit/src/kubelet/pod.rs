//! One pod's life under a fake kubelet: it is scheduled, starts, runs and stops.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    PodState, TICK, Trouble,
    container::{Container, Exit, Run},
    items,
    node::Condition,
    state::Host,
    status::{self, Ending, Started},
    text, uid,
    values::{Obstacle, Reader, Values},
};
use crate::{Api, path};

/// The longest pause between two tries of one step.
const MAX_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Pod {
    object: Value,
    /// Empty until it is bound. Its watch may not have brought the binding yet.
    pub node: String,
    pub arrived: Instant,
    pub next_sync: Option<Instant>,
    skew: SignedDuration,
    stage: Stage,
    /// When the kubelet first tried to start it.
    accepted: Option<Timestamp>,
    /// When its node stopped answering.
    lost: Option<Timestamp>,
    /// When the kubelet learnt that it is being deleted.
    deleted: Option<Timestamp>,
    /// The last status that the API server accepted.
    reported: Value,
}

enum Stage {
    New,
    Unschedulable(Timestamp),
    /// So many pulls of its image have failed, the last at that time.
    PullFailed(u32, Timestamp),
    PullBackingOff(u32, Timestamp),
    /// The reason and the message of its containers.
    Blocked(&'static str, String),
    Started(Started),
}

impl Pod {
    pub fn new(object: &Value, skew: SignedDuration) -> Self {
        Self {
            object: object.clone(),
            node: text(&object["spec"]["nodeName"]).to_owned(),
            arrived: Instant::now(),
            next_sync: Some(Instant::now()),
            skew,
            stage: Stage::New,
            accepted: None,
            lost: None,
            deleted: None,
            reported: Value::Null,
        }
    }

    pub fn observe(&mut self, object: &Value) {
        self.object = object.clone();
        if let Some(node) = object["spec"]["nodeName"].as_str() {
            self.node = node.to_owned();
        }
        if !is_being_deleted(object) {
            self.deleted = None;
        } else if self.deleted.is_none() {
            self.deleted = Some(self.now());
            self.wake();
        }
    }

    pub fn wake(&mut self) {
        self.next_sync = Some(Instant::now());
    }

    /// Has its status sent again, in case a restore of etcd has set it back.
    pub fn forget_report(&mut self) {
        self.reported = Value::Null;
        self.wake();
    }

    fn now(&self) -> Timestamp {
        Timestamp::now() + self.skew
    }

    pub fn needs_node(&self) -> bool {
        self.node.is_empty() && self.accepted.is_none()
    }

    /// The node that a DaemonSet made it for.
    pub fn required_node(&self) -> Option<&str> {
        let affinity = &self.object["spec"]["affinity"]["nodeAffinity"];
        let terms = &affinity["requiredDuringSchedulingIgnoredDuringExecution"];
        terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str()
    }

    /// Does the scheduler's part, and returns whether the pod may start. `room` is the node that would
    /// take it: `None` if none would, and empty if the kubelet runs pods without nodes.
    pub fn schedule(&mut self, host: &Host, room: Option<&str>) -> bool {
        let fits = !host.troubles.keeps_back(&self.object, Trouble::Unschedulable);
        let Some(node) = room.filter(|_| fits) else {
            if matches!(self.stage, Stage::New) {
                self.stage = Stage::Unschedulable(Timestamp::now());
            }
            return false;
        };
        if !node.is_empty() {
            let metadata =
                json!({"name": self.object["metadata"]["name"], "uid": uid(&self.object)});
            let binding = json!({"metadata": metadata, "target": {"kind": "Node", "name": node}});
            let scheduler = host.api.manager("kube-scheduler");
            if !scheduler.post(&(url(&self.object) + "/binding"), &binding).is_ok() {
                return false;
            }
            self.node = node.to_owned();
        }
        self.stage = Stage::New;
        true
    }

    /// Takes its next step on a node in this condition. Returns whether the pod is gone.
    pub fn step(&mut self, host: &mut Host, node: Condition) -> bool {
        let now = self.now();
        if node.is_lost {
            self.lost.get_or_insert_with(Timestamp::now);
            return false;
        }
        if let (Some(_), Stage::Started(started)) = (self.lost.take(), &mut self.stage) {
            started.turned = now;
        }
        match self.stage {
            _ if self.deleted.is_some() => return self.stop(host, now),
            Stage::Started(_) => self.run(host, now),
            _ => self.start(host, now),
        }
        false
    }

    fn start(&mut self, host: &mut Host, now: Timestamp) {
        let accepted = *self.accepted.get_or_insert(now);
        let failed_pulls = match self.stage {
            Stage::PullFailed(count, at) => return self.stage = Stage::PullBackingOff(count, at),
            Stage::PullBackingOff(count, at) if now < at + host.back_off.after_pulls(count) => {
                return;
            }
            Stage::PullBackingOff(count, _) => count,
            _ => 0,
        };
        // A kubelet mounts volumes, then pulls images, and then reads variables.
        let mut containers = match read_containers(&host.api, &self.object) {
            Err(Obstacle::Unreachable) => return,
            Err(Obstacle::Volume) => {
                return self.stage = Stage::Blocked("ContainerCreating", String::new());
            }
            _ if host.troubles.keeps_back(&self.object, Trouble::NoImage) => {
                return self.stage = Stage::PullFailed(failed_pulls + 1, now);
            }
            Err(Obstacle::Environment(message)) => {
                return self.stage = Stage::Blocked("CreateContainerConfigError", message);
            }
            Ok(containers) => containers,
        };
        let values = Values::of_all(containers.iter().map(|one| &one.values));
        let state = (host.decide)(&self.object, &values);
        if state == PodState::Pending {
            return;
        }
        // As on a node, a container starts a moment after its config was read.
        let now = self.now();
        for one in &mut containers {
            one.start(&host.troubles.of(&self.object, &one.spec, &one.values), now);
        }
        host.record(&self.object, &containers);
        let started =
            Started { at: accepted, state, since: now, turned: now, containers, ending: None };
        self.stage = Stage::Started(started);
    }

    fn run(&mut self, host: &mut Host, now: Timestamp) {
        let Stage::Started(started) = &mut self.stage else { return };
        if started.ending.is_some() || started.is_broken() {
            return;
        }
        let (was_ready, mut due) = (started.is_ready(), Vec::new());
        if crash_time(started).is_some_and(|at| at <= now) {
            (started.state, started.since) = (PodState::CrashLoop, now);
        }
        for (at, one) in started.containers.iter_mut().enumerate() {
            let troubles = host.troubles.of(&self.object, &one.spec, &one.values);
            if one.step(&troubles, host.back_off, now) {
                due.push(at);
            }
        }
        if started.is_ready() != was_ready {
            started.turned = now;
        }
        for at in due {
            // One that cannot restart yet is still due at the next step.
            let _ = self.restart_at(host, at);
        }
    }

    /// False if it runs no more. An error says why the container cannot restart yet.
    pub fn restart(&mut self, host: &mut Host, name: &str) -> Result<bool, String> {
        let Stage::Started(started) = &self.stage else {
            return Err("the pod has not started".to_owned());
        };
        if started.ending.is_some() || self.lost.is_some() || self.deleted.is_some() {
            return Ok(false);
        }
        let at = started.containers.iter().position(|container| container.name() == name);
        let at = at.unwrap_or_else(|| panic!("the pod has no container called {name}"));
        self.restart_at(host, at).map(|()| true)
    }

    fn restart_at(&mut self, host: &mut Host, at: usize) -> Result<(), String> {
        let Stage::Started(started) = &mut self.stage else { return Ok(()) };
        let container = &mut started.containers[at];
        let values = Reader::new(&host.api, &self.object).values(&container.spec);
        if let (Err(Obstacle::Environment(message)), Some(exit)) = (&values, container.exit()) {
            container.run = Run::Unconfigured(exit, message.clone());
        }
        let values = values.map_err(|obstacle| format!("{obstacle:?}"))?;

        let mut all: Vec<_> = started.containers.iter().map(|one| &one.values).collect();
        all[at] = &values;
        let state = (host.decide)(&self.object, &Values::of_all(all));
        if state == PodState::Pending {
            return Err("it is to stay Pending".to_owned());
        }
        let (was_ready, now) = (started.is_ready(), Timestamp::now() + self.skew);
        let crashed = started.is_broken().then_some(started.since);
        let container = &mut started.containers[at];
        // The time that it has spent crashed is no part of its last run.
        if let Some(finished) = crashed {
            container.run = Run::Exited(Exit { code: 1, started: container.started_at, finished });
        }
        let troubles = host.troubles.of(&self.object, &container.spec, &values);
        container.restart(values, &troubles, now);
        (started.state, started.since) = (state, now);
        if was_ready || started.is_ready() {
            started.turned = now;
        }
        host.record(&self.object, &started.containers);
        Ok(())
    }

    /// Stops its containers for good. False if they had not started.
    pub fn end(&mut self, ending: Ending) -> bool {
        let now = self.now();
        let Stage::Started(started) = &mut self.stage else { return false };
        if started.is_ready() {
            started.turned = now;
        }
        started.ending.get_or_insert((ending, now));
        true
    }

    /// Returns whether the pod is gone.
    fn stop(&mut self, host: &Host, now: Timestamp) -> bool {
        if let Some((ending, at)) = self.stop_time(host) {
            if now < at {
                return false;
            }
            self.end(ending);
            self.send_status(&host.api);
        }
        remove(&host.api, &self.object)
    }

    /// How and when its containers stop, if it is being deleted and has any.
    fn stop_time(&self, host: &Host) -> Option<(Ending, Timestamp)> {
        let Stage::Started(started) = &self.stage else { return None };
        let grace = self.object["metadata"]["deletionGracePeriodSeconds"].as_u64();
        let (deleted, grace) = (self.deleted?, Duration::from_secs(grace.filter(|s| *s > 0)?));
        let running = started
            .containers
            .iter()
            .filter(|one| one.exit().is_none() && started.ending.is_none() && !started.is_broken());
        let troubles =
            running.flat_map(|one| host.troubles.of(&self.object, &one.spec, &one.values));
        let delays = troubles.filter_map(|trouble| match trouble {
            Trouble::SlowToStop(delay) => Some(delay),
            _ => None,
        });
        let delay = delays.max().unwrap_or_default();
        let ending = if delay > grace { Ending::Killed } else { Ending::Stopped };
        Some((ending, deleted + delay.min(grace)))
    }

    /// Does the part of a drain or of the node controller. Returns whether to try again.
    fn clear_from(&self, api: &Api, node: Condition) -> bool {
        let is_daemon = self.object["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet";
        if is_daemon || self.deleted.is_some() || !(node.is_given_up || node.is_draining) {
            return false;
        }
        let (url, options) =
            (url(&self.object), json!({"preconditions": {"uid": uid(&self.object)}}));
        if node.is_given_up {
            let condition = status::disrupted(Timestamp::now(), "DeletionByTaintManager");
            let controller = api.manager("kube-controller-manager");
            let _ = self.patch_status(&controller, &json!({"conditions": [condition]}));
            let _ = api.send("DELETE", &url, "application/json", options.to_string());
        } else {
            let metadata = json!({"name": self.object["metadata"]["name"]});
            let eviction = json!({
                "apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options,
            });
            let _ = api.post(&(url + "/eviction"), &eviction);
        }
        true
    }

    fn status(&self) -> Value {
        let accepted = self.accepted.unwrap_or_default();
        let blocked =
            |reason, message: &str| status::blocked(&self.object, accepted, reason, message);
        let image = &self.object["spec"]["containers"][0]["image"];
        match &self.stage {
            Stage::New => Value::Null,
            Stage::Unschedulable(since) => status::unschedulable(*since),
            Stage::PullFailed(..) => {
                blocked("ErrImagePull", &format!("failed to pull and unpack image {image}"))
            }
            Stage::PullBackingOff(..) => {
                blocked("ImagePullBackOff", &format!("Back-off pulling image {image}"))
            }
            Stage::Blocked(reason, message) => blocked(reason, message),
            Stage::Started(started) => started.status(&self.object, self.lost),
        }
    }

    /// Returns whether the API server has its present status.
    pub fn send_status(&mut self, api: &Api) -> bool {
        let status = self.status();
        let is_sent =
            status.is_null() || status == self.reported || self.patch_status(api, &status);
        if is_sent {
            self.reported = status;
        }
        is_sent
    }

    fn patch_status(&self, api: &Api, status: &Value) -> bool {
        // The uid keeps the status off a StatefulSet's next pod of the same name.
        let patch = json!({"metadata": {"uid": uid(&self.object)}, "status": status});
        let answer = api.strategic_patch(&(url(&self.object) + "/status"), &patch);
        answer.is_ok() || answer.status == 404
    }

    /// Sends any new status, and sets the time of the next sync.
    pub fn report(&mut self, host: &Host, node: Condition) {
        let is_sent = self.send_status(&host.api);
        let is_leaving = self.clear_from(&host.api, node);
        let (now, retry) = (self.now(), (self.arrived.elapsed() / 8).clamp(TICK, MAX_PAUSE));
        let until = |at: Timestamp| at.duration_since(now).try_into().unwrap_or(TICK);
        let pause = match &self.stage {
            _ if self.lost.is_some() => None,
            _ if self.deleted.is_some() => {
                Some(self.stop_time(host).map_or(retry, |(_, at)| until(at)))
            }
            Stage::Started(started) if started.ending.is_some() || started.is_broken() => None,
            Stage::Started(started) => {
                let steps = started.containers.iter().filter_map(|one| {
                    one.next_step(&host.troubles.of(&self.object, &one.spec, &one.values))
                });
                steps.chain(crash_time(started)).min().map(until)
            }
            Stage::PullFailed(..) => Some(TICK),
            _ => Some(retry),
        };
        let pause = pause.into_iter().chain((!is_sent || is_leaving).then_some(retry)).min();
        self.next_sync = pause.map(|pause| Instant::now() + pause);
    }
}

pub(super) fn is_being_deleted(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

/// Ends the deletion of a pod. Returns whether the API server answered.
pub(super) fn remove(api: &Api, pod: &Value) -> bool {
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid(pod)}});
    let answer = api.send("DELETE", &url(pod), "application/json", options.to_string());
    answer.is_ok() || matches!(answer.status, 404 | 409)
}

/// When a pod in [`PodState::CrashAfter`] crashes.
fn crash_time(started: &Started) -> Option<Timestamp> {
    let PodState::CrashAfter(delay) = started.state else { return None };
    Some(started.since + delay)
}

fn read_containers(api: &Api, pod: &Value) -> Result<Vec<Container>, Obstacle> {
    let mut reader = Reader::new(api, pod);
    let mut containers = Vec::new();
    for (field, is_init) in [("containers", false), ("initContainers", true)] {
        for spec in items(&pod["spec"][field]) {
            containers.push(Container::new(spec, is_init, reader.values(spec)?));
        }
    }
    Ok(containers)
}

/// The items of a list do not name their kind, which [`crate::path_of`] needs.
fn url(pod: &Value) -> String {
    path("v1", "Pod", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
}
