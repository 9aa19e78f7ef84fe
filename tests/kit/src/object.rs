//! Handles on live objects. Every method asks the API server afresh.

use std::ops::Deref;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde_json::{Value, json};

use crate::{
    Api, ControlPlane, LEDGER, PATIENCE, PINS, STAMP, STATUS, Values, kubelet::present_values,
    path, path_of, wait_for, wait_for_eq, wait_until, wait_within,
};

#[derive(Clone)]
pub struct Object {
    plane: ControlPlane,
    path: String,
}

#[derive(Clone)]
pub struct Source(pub Object);

#[derive(Clone)]
pub struct Workload(pub Object);

#[derive(Clone, Debug)]
pub struct Event {
    /// The name of the object that it is about.
    pub object: String,
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
    pub count: u64,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Event {
    pub(crate) fn list(api: &Api, namespace: &str, selector: &str) -> Vec<Self> {
        let events = path("v1", "Event", namespace, "");
        let listed = api.list(&format!("{events}?fieldSelector=source=restamp{selector}"));
        let read = |event: &Value| Self {
            object: text(&event["involvedObject"]["name"]),
            reason: text(&event["reason"]),
            message: text(&event["message"]),
            is_warning: event["type"] == "Warning",
            count: event["count"].as_u64().unwrap_or(1),
        };
        listed.iter().map(read).collect()
    }
}

impl Object {
    pub fn at(plane: &ControlPlane, path: String) -> Self {
        Self { plane: plane.clone(), path }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.path.split('/').skip_while(|&part| part != "namespaces").nth(1).unwrap_or_default()
    }

    pub(crate) fn api(&self) -> &Api {
        self.plane.api()
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.api().get(&self.path).ok()
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, patch: Value) -> Value {
        self.api().patch(&self.path, &patch).ok()
    }

    /// Sets an annotation, or with `None` removes it.
    #[track_caller]
    pub fn annotate<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    #[track_caller]
    pub fn label<'a>(&self, key: &str, value: impl Into<Option<&'a str>>) {
        self.patch(json!({"metadata": {"labels": {key: value.into()}}}));
    }

    #[track_caller]
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.get()["metadata"]["annotations"][key].as_str().map(str::to_owned)
    }

    #[track_caller]
    pub fn delete(&self) {
        self.api().delete(&self.path).ok();
    }

    /// As a backup or `kubectl get -o yaml` holds it, less what ties it to one moment.
    #[track_caller]
    pub fn export(&self) -> Value {
        let mut object = self.get();
        let kept = ["name", "namespace", "labels", "annotations"];
        let metadata = object["metadata"].as_object_mut().expect("metadata");
        metadata.retain(|field, _| kept.contains(&field.as_str()));
        object.as_object_mut().expect("an object").remove("status");
        object
    }

    /// restamp's Events about it.
    pub fn events(&self) -> Vec<Event> {
        Event::list(self.api(), self.namespace(), &format!(",involvedObject.name={}", self.name()))
    }

    #[track_caller]
    pub fn wait_for_event(&self, reason: &str) -> Event {
        wait_within(PATIENCE, &format!("a {reason} Event on {}", self.path), || {
            let events = self.events();
            let found = events.iter().rfind(|event| event.reason == reason);
            found.cloned().ok_or_else(|| format!("{events:?}"))
        })
    }
}

impl Source {
    #[track_caller]
    pub fn set(&self, key: &str, value: &str) {
        let is_secret = self.path.rsplit('/').nth(1) == Some("secrets");
        let value = if is_secret { BASE64.encode(value) } else { value.to_owned() };
        self.patch(json!({"data": {key: value}}));
    }

    #[track_caller]
    pub fn remove(&self, key: &str) {
        self.patch(json!({"data": {key: null}}));
    }
}

impl Workload {
    #[track_caller]
    pub fn stamp(&self) -> Option<String> {
        self.get()["spec"]["template"]["metadata"]["annotations"][STAMP].as_str().map(str::to_owned)
    }

    /// The name of the copy that its template pins for a source, which is written `kind/name`.
    #[track_caller]
    pub fn pin(&self, source: &str) -> Option<String> {
        let pins = text(&self.get()["spec"]["template"]["metadata"]["annotations"][PINS]);
        pins.split(',')
            .find_map(|pin| Some(pin.strip_prefix(source)?.strip_prefix('=')?.to_owned()))
    }

    #[track_caller]
    pub fn ledger(&self) -> Option<String> {
        self.annotation(LEDGER)
    }

    /// Waits until it has a ledger, as after adoption.
    #[track_caller]
    pub fn wait_for_ledger(&self) -> String {
        wait_for(&format!("a ledger on {}", self.path), || self.ledger())
    }

    /// `restamp.dev/status`, parsed; null if there is none.
    #[track_caller]
    pub fn status(&self) -> Value {
        let parse = |status: String| serde_json::from_str(&status).expect("the status is JSON");
        self.annotation(STATUS).map(parse).unwrap_or_default()
    }

    /// Waits until its status is one that `holds`, and returns that status.
    #[track_caller]
    pub fn wait_for_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_within(PATIENCE, &format!("the status of {} to say {what}", self.path), || {
            let status = self.status();
            if holds(&status) { Ok(status) } else { Err(status.to_string()) }
        })
    }

    /// Waits until restamp has checked its pods and has no doubt left, after which its records rest.
    /// Call [`crate::Namespace::settle`] first if restamp may not have seen the last change yet.
    #[track_caller]
    pub fn wait_until_confirmed(&self) {
        wait_within(PATIENCE, &format!("restamp to confirm the pods of {}", self.path), || {
            let ledger: Value = serde_json::from_str(&self.wait_for_ledger()).unwrap_or_default();
            if ledger["past"].is_null() {
                Ok(())
            } else {
                Err(format!("{ledger} {}", self.status()))
            }
        });
    }

    /// Waits until Kubernetes has taken up its present template, if a controller runs for it.
    ///
    /// A template that is replaced sooner gets no revision, and [`Self::rollouts`] stays one short.
    #[track_caller]
    pub fn wait_until_observed(&self) {
        wait_until(&format!("Kubernetes to observe {}", self.path), || {
            let live = self.api().get(&self.path).body;
            let conditions = live["status"]["conditions"].as_array().into_iter().flatten();
            let mut reasons = conditions.map(|condition| &condition["reason"]);
            !self.plane.makes_revisions(&live)
                || live["status"]["observedGeneration"] == live["metadata"]["generation"]
                || reasons.any(|reason| reason == "ReplicaSetCreateError")
        });
    }

    /// Changes the image of the container `app`, once its present template has a revision.
    #[track_caller]
    pub fn set_image(&self, image: &str) {
        self.wait_until_observed();
        let pod = json!({"containers": [{"name": "app", "image": image}]});
        let patch = json!({"spec": {"template": {"spec": pod}}});
        self.api().strategic_patch(&self.path, &patch).ok();
    }

    /// Its ReplicaSets or ControllerRevisions, oldest first, once its controller has caught up.
    #[track_caller]
    pub fn revisions(&self) -> Vec<Value> {
        wait_within(PATIENCE, &format!("Kubernetes to observe {}", self.path), || {
            let live = self.get();
            assert!(self.plane.makes_revisions(&live), "no controller makes its revisions");
            if live["status"]["observedGeneration"] != live["metadata"]["generation"] {
                return Err(live["status"].to_string());
            }
            let kind =
                if live["kind"] == "Deployment" { "ReplicaSet" } else { "ControllerRevision" };
            let mut owned = self.selected(&live, "apps/v1", kind);
            let uid = &live["metadata"]["uid"];
            owned.retain(|revision| revision["metadata"]["ownerReferences"][0]["uid"] == *uid);
            owned.sort_by_key(revision_number);
            // A Deployment that was paused from the start has none.
            match owned.is_empty() && live["spec"]["paused"] != true {
                true => Err("no revision".to_owned()),
                false => Ok(owned),
            }
        })
    }

    /// How many rollouts Kubernetes has started since the workload was created. The first
    /// revision is not one; a return to an earlier template is.
    #[track_caller]
    pub fn rollouts(&self) -> u64 {
        self.revisions().last().map_or(0, |newest| revision_number(newest) - 1)
    }

    /// Waits until there have been `count` rollouts, and fails if there are more.
    #[track_caller]
    pub fn wait_for_rollouts(&self, count: u64) {
        let seen = wait_within(PATIENCE, &format!("{count} rollouts of {}", self.path), || {
            let seen = self.rollouts();
            if seen >= count { Ok(seen) } else { Err(format!("{seen}, status {}", self.status())) }
        });
        assert_eq!(seen, count, "too many rollouts of {}", self.path);
    }

    pub fn pods(&self) -> Vec<Value> {
        self.selected(&self.get(), "v1", "Pod")
    }

    pub fn pod_uids(&self) -> Vec<Value> {
        self.pods().iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
    }

    #[track_caller]
    pub fn scale(&self, replicas: u32) {
        self.patch(json!({"spec": {"replicas": replicas}}));
    }

    /// Gives it a disruption budget, such as `{"maxUnavailable": 1}`, and waits until that is in force.
    #[track_caller]
    pub fn budget(&self, mut spec: Value) -> Object {
        spec["selector"] = self.get()["spec"]["selector"].take();
        let metadata = json!({"namespace": self.namespace(), "name": self.name()});
        let budget = json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec,
        });
        self.api().create(&budget).ok();
        let budget = Object::at(&self.plane, path_of(&budget));
        wait_for_eq("the budget's observed generation", 1, || {
            budget.get()["status"]["observedGeneration"].take()
        });
        budget
    }

    /// Its pods that are being deleted.
    pub fn terminating_pods(&self) -> Vec<Value> {
        let mut pods = self.pods();
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        pods
    }

    /// Its pods that have started, even if they crash, and are not being deleted.
    pub fn running_pods(&self) -> Vec<Value> {
        let mut pods = self.pods();
        pods.retain(|pod| {
            pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
        });
        pods
    }

    /// Its running pods, each with what a fake kubelet gave its first container.
    pub fn pods_with_values(&self) -> Vec<(Value, Values)> {
        let (pods, given) = (self.running_pods(), self.plane.given().lock());
        let with_values = |pod: Value| {
            let (_, values) = given.get(&text(&pod["metadata"]["uid"]))?.first()?.clone();
            Some((pod, values))
        };
        pods.into_iter().filter_map(with_values).collect()
    }

    /// What a fake kubelet gave each container of its running pods, by the container's name.
    #[track_caller]
    pub fn container_values(&self) -> Vec<Vec<(String, Values)>> {
        let pods = self.running_pods();
        let given = self.plane.given().lock();
        let of = |pod: &Value| given.get(&text(&pod["metadata"]["uid"])).cloned();
        pods.iter().map(|pod| of(pod).expect("a fake kubelet started the pod")).collect()
    }

    /// What a fake kubelet gave each of its running pods.
    #[track_caller]
    pub fn values(&self) -> Vec<Values> {
        let pods = self.container_values();
        pods.iter().map(|pod| Values::of_all(pod.iter().map(|(_, values)| values))).collect()
    }

    /// How many of its running pods would be given other values if they started now. One that
    /// could not start now does not count.
    pub fn stale_pods(&self) -> usize {
        let is_stale = |pod: &&Value| {
            let given = self.plane.given().lock().get(&text(&pod["metadata"]["uid"])).cloned();
            given.expect("a fake kubelet started the pod").iter().any(|(container, values)| {
                present_values(self.api(), pod, container).is_some_and(|now| now != *values)
            })
        };
        self.running_pods().iter().filter(is_stale).count()
    }

    /// One value for each running pod, sorted; empty where a pod lacks it. See [`Values::get`].
    #[track_caller]
    pub fn held(&self, name: &str) -> Vec<String> {
        let value = |values: &Values| values.get(name).unwrap_or_default().to_owned();
        let mut held: Vec<_> = self.values().iter().map(value).collect();
        held.sort();
        held
    }

    /// Waits until [`Self::held`] is `expected`, which has one value for each pod.
    #[track_caller]
    pub fn wait_until_holding(&self, name: &str, expected: &[&str]) {
        let mut expected = expected.to_vec();
        expected.sort();
        wait_for_eq(&format!("{name} in the pods of {}", self.path), expected, || self.held(name));
    }

    #[track_caller]
    pub fn wait_until_healthy(&self) {
        wait_until(&format!("{} to be healthy", self.path), || is_healthy(&self.get()));
    }

    fn selected(&self, live: &Value, api_version: &str, kind: &str) -> Vec<Value> {
        let labels = live["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let terms: Vec<_> = labels.map(|(key, value)| format!("{key}={}", text(value))).collect();
        let collection = path(api_version, kind, self.namespace(), "");
        self.api().list(&format!("{collection}?labelSelector={}", terms.join(",")))
    }
}

/// Whether a pod or a node has the condition `Ready`, and is not being deleted.
pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
        && object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether all of a workload's pods are up to date and available, as Kubernetes reports it.
pub fn is_healthy(workload: &Value) -> bool {
    let status = &workload["status"];
    let (wanted, counts) = match status.get("desiredNumberScheduled") {
        Some(daemons) => {
            (daemons, ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"])
        }
        None => {
            (&workload["spec"]["replicas"], ["replicas", "updatedReplicas", "availableReplicas"])
        }
    };
    // A count of 0 is left out.
    status["observedGeneration"] == workload["metadata"]["generation"]
        && counts.iter().all(|count| *wanted == status[count].as_u64().unwrap_or(0))
}

/// [`Workload::rollouts`] of a Deployment in a list, which costs no request and may be behind.
pub fn rollouts_of(deployment: &Value) -> u64 {
    annotated_revision(deployment).map_or(0, |revision| revision - 1)
}

fn annotated_revision(object: &Value) -> Option<u64> {
    object["metadata"]["annotations"]["deployment.kubernetes.io/revision"].as_str()?.parse().ok()
}

fn revision_number(revision: &Value) -> u64 {
    revision["revision"].as_u64().or_else(|| annotated_revision(revision)).expect("a revision")
}

impl Deref for Source {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

impl Deref for Workload {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}
