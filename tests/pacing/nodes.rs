//! Pods that read the ConfigMap `app` as they start, and crash if its `level` says so.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use restamp_testkit::{FakeKubelet, Namespace, PodState, Value, Workload, path};

pub const CRASH: &str = "crash";

/// By namespace and workload.
type Overrides = Arc<Mutex<HashMap<[String; 2], PodState>>>;

pub struct Nodes {
    overrides: Overrides,
    _kubelets: Vec<FakeKubelet>,
}

fn address(object: &Value, name: &Value) -> [String; 2] {
    [&object["metadata"]["namespace"], name].map(|text| text.as_str().unwrap_or("").to_owned())
}

impl Nodes {
    pub fn start(namespaces: &[&Namespace]) -> Self {
        let overrides = Overrides::default();
        let kubelet = |ns: &&Namespace| {
            let (overrides, api) = (overrides.clone(), ns.api().clone());
            let config = path("v1", "ConfigMap", ns.name(), "app");
            FakeKubelet::start(ns.plane(), ns.name(), move |pod| {
                let given =
                    overrides.lock().get(&address(pod, &pod["metadata"]["labels"]["app"])).copied();
                given.unwrap_or_else(|| match api.get(&config).body["data"]["level"] == CRASH {
                    true => PodState::CrashLoop,
                    false => PodState::Ready,
                })
            })
        };
        Self { _kubelets: namespaces.iter().map(kubelet).collect(), overrides }
    }

    /// What their new pods do from now on; with `None`, what the config says.
    pub fn set<'a>(
        &self,
        workloads: impl IntoIterator<Item = &'a Workload>,
        state: Option<PodState>,
    ) {
        for object in workloads.into_iter().map(|workload| workload.get()) {
            let address = address(&object, &object["metadata"]["name"]);
            match state {
                Some(state) => self.overrides.lock().insert(address, state),
                None => self.overrides.lock().remove(&address),
            };
        }
    }

    /// Their new pods stay Pending until [`Self::resume`].
    pub fn stall<'a>(&self, workloads: impl IntoIterator<Item = &'a Workload>) {
        self.set(workloads, Some(PodState::Pending));
    }

    pub fn resume<'a>(&self, workloads: impl IntoIterator<Item = &'a Workload>) {
        self.set(workloads, None);
    }
}
