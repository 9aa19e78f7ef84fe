//! What can go wrong with pods, and which pods it strikes.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{Values, items};
use crate::Workload;

/// What [`FakeKubelet::inflict`](super::FakeKubelet::inflict) does to pods.
///
/// A container that crashes exits with code 1. It is restarted after the kubelet's back-off, and then
/// reads its values again. Init containers never crash, but sidecars do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// A new pod fits on no node.
    Unschedulable,
    /// A new pod's image cannot be pulled. Pulls back off as restarts do.
    NoImage,
    /// A running container crashes at once, and so does one that starts.
    Crash,
    /// A container that starts crashes before it is ready. Running ones carry on.
    CrashAtStart,
    /// A container crashes as it starts until it has been restarted this many times.
    CrashTimes(u32),
    /// A container crashes once it has been running for this long, and is ready until then.
    CrashAfter(Duration),
    /// A container runs but fails its readiness probe.
    Unready,
    /// A deleted pod runs on for this long, or for its grace period. The kubelet must have nodes.
    SlowToStop(Duration),
}

/// The pods that a trouble strikes. An image or a value also picks among a pod's containers.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    namespace: Option<Value>,
    name: Option<Value>,
    labels: Value,
    image: Option<String>,
    value: Option<String>,
}

impl Pods {
    /// Every pod that the kubelet serves.
    pub fn all() -> Self {
        Self::default()
    }

    /// The present and future pods of a workload.
    #[track_caller]
    pub fn of(workload: &Workload) -> Self {
        let mut live = workload.get();
        let labels = live["spec"]["selector"]["matchLabels"].take();
        assert!(labels.is_object(), "{} has no matchLabels", workload.path());
        Self { namespace: Some(live["metadata"]["namespace"].take()), labels, ..Self::default() }
    }

    /// The pod of this name, which a StatefulSet's next pod has too.
    pub fn only(pod: &Value) -> Self {
        let [namespace, name] = ["namespace", "name"].map(|key| Some(pod["metadata"][key].clone()));
        Self { namespace, name, ..Self::default() }
    }

    /// Narrows them to the containers with this image.
    pub fn running(self, image: &str) -> Self {
        Self { image: Some(image.to_owned()), ..self }
    }

    /// Narrows them to the containers that were given this value, in any variable or file.
    pub fn holding(self, value: &str) -> Self {
        Self { value: Some(value.to_owned()), ..self }
    }

    fn include(&self, pod: &Value, container: &Value, values: &Values) -> bool {
        let metadata = &pod["metadata"];
        let mut labels = self.labels.as_object().into_iter().flatten();
        self.namespace.as_ref().is_none_or(|namespace| metadata["namespace"] == *namespace)
            && self.name.as_ref().is_none_or(|name| metadata["name"] == *name)
            && labels.all(|(key, value)| metadata["labels"][key] == *value)
            && self.image.as_ref().is_none_or(|image| container["image"] == *image)
            && self.value.as_ref().is_none_or(|value| values.contains(value))
    }
}

/// A trouble in force. Dropping this lifts it.
#[must_use = "the trouble is lifted when this is dropped"]
pub struct Inflicted(Option<Box<dyn FnOnce() + Send>>);

impl Inflicted {
    pub(super) fn until(lift: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Box::new(lift)))
    }

    pub fn lift(self) {}
}

impl Drop for Inflicted {
    fn drop(&mut self) {
        if let Some(lift) = self.0.take() {
            lift();
        }
    }
}

pub(super) type Rule = Arc<(Trouble, Pods)>;

/// The troubles that are in force.
#[derive(Default)]
pub(super) struct Troubles(Vec<Rule>);

impl Troubles {
    #[track_caller]
    pub fn add(&mut self, trouble: Trouble, pods: Pods) -> Rule {
        let precedes_start = matches!(trouble, Trouble::Unschedulable | Trouble::NoImage);
        assert!(
            !precedes_start || pods.value.is_none(),
            "{trouble:?} strikes pods that hold no value yet; choose them without `holding`"
        );
        let rule = Arc::new((trouble, pods));
        self.0.push(rule.clone());
        rule
    }

    pub fn remove(&mut self, rule: &Rule) {
        self.0.retain(|other| !Arc::ptr_eq(other, rule));
    }

    /// The troubles of one container.
    pub fn of(&self, pod: &Value, container: &Value, values: &Values) -> Vec<Trouble> {
        let rules = self.0.iter().filter(|rule| rule.1.include(pod, container, values));
        rules.map(|rule| rule.0).collect()
    }

    /// Whether `trouble` keeps any container of a new pod from starting.
    pub fn keeps_back(&self, pod: &Value, trouble: Trouble) -> bool {
        let lists = ["initContainers", "containers"].map(|list| items(&pod["spec"][list]));
        let mut containers = lists.into_iter().flatten();
        containers.any(|container| self.of(pod, container, &Values::default()).contains(&trouble))
    }
}
