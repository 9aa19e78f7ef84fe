//! A pod, as far as a reload or an eviction needs to know it.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::json::Lenient;

/// A slow probe must not make the first pod's trial endless.
const MAX_PROBE_WINDOW: i64 = 120;

#[derive(Clone, Debug)]
pub struct Pod(pub Value);

impl Pod {
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].text()
    }

    pub fn namespace(&self) -> &str {
        self.0["metadata"]["namespace"].text()
    }

    pub fn uid(&self) -> &str {
        self.0["metadata"]["uid"].text()
    }

    pub fn spec(&self) -> &Value {
        &self.0["spec"]
    }

    pub fn created(&self) -> Timestamp {
        time(&self.0["metadata"]["creationTimestamp"])
    }

    /// Being deleted, or finished for good.
    pub fn is_leaving(&self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
            || matches!(self.0["status"]["phase"].text(), "Succeeded" | "Failed")
    }

    /// No kubelet has it yet, so it will start with whatever config there is by then.
    pub fn is_unscheduled(&self) -> bool {
        self.spec()["nodeName"].text().is_empty() && self.0["status"]["phase"] == "Pending"
    }

    pub fn is_ready(&self) -> bool {
        self.readiness()["status"] == "True"
    }

    /// When it last became ready or unready.
    pub fn readiness_changed(&self) -> Timestamp {
        time(&self.readiness()["lastTransitionTime"])
    }

    fn readiness(&self) -> &Value {
        let conditions = self.0["status"]["conditions"].items();
        conditions.iter().find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
    }

    pub fn container(&self, name: &str) -> &Value {
        container(self.spec(), name).unwrap_or(&Value::Null)
    }

    pub fn status_of(&self, container: &str) -> &Value {
        ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"]
            .into_iter()
            .find_map(|list| named(&self.0["status"][list], container))
            .unwrap_or(&Value::Null)
    }

    pub fn is_running(&self, container: &str) -> bool {
        self.status_of(container)["state"]["running"].is_object()
    }

    pub fn restarts(&self, container: &str) -> u64 {
        self.status_of(container)["restartCount"].as_u64().unwrap_or_default()
    }

    /// How long a container's readiness probe can take to notice that it broke.
    pub fn probe_window(&self, container: &str) -> SignedDuration {
        let probe = &self.container(container)["readinessProbe"];
        let field = |name: &str, default| probe[name].as_i64().unwrap_or(default);
        let seconds = field("periodSeconds", 10)
            .saturating_mul(field("failureThreshold", 3))
            .saturating_add(field("timeoutSeconds", 1));
        SignedDuration::from_secs(if probe.is_object() { seconds.min(MAX_PROBE_WINDOW) } else { 0 })
    }

    pub fn grace_period(&self) -> SignedDuration {
        let seconds = self.spec()["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
        SignedDuration::from_secs(seconds.clamp(0, 3600))
    }
}

fn time(text: &Value) -> Timestamp {
    text.text().parse().unwrap_or_default()
}

pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    [&spec["initContainers"], &spec["containers"]].into_iter().flat_map(Value::items)
}

pub fn container<'a>(spec: &'a Value, name: &str) -> Option<&'a Value> {
    containers(spec).find(|container| container["name"] == name)
}

pub fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    list.items().iter().find(|item| item["name"] == name)
}
