//! Pods that crash if the `level` that they were given says so, or do as a test tells them.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use restamp_testkit::{FakeKubelet, Namespace, PodState, Value, Workload};

pub const CRASH: &str = "crash";

/// By namespace and workload.
type Overrides = Arc<Mutex<HashMap<[String; 2], PodState>>>;

pub struct Nodes {
    overrides: Overrides,
    _kubelet: FakeKubelet,
}

fn address(object: &Value, name: &Value) -> [String; 2] {
    [&object["metadata"]["namespace"], name].map(|text| text.as_str().unwrap_or("").to_owned())
}

impl Nodes {
    pub fn start(namespaces: &[&Namespace]) -> Self {
        let overrides = Overrides::default();
        let given = overrides.clone();
        let kubelet = FakeKubelet::serving(namespaces, move |pod, values| {
            let workload = address(pod, &pod["metadata"]["labels"]["app"]);
            let by_config = if values.get("level") == Some(CRASH) {
                PodState::CrashLoop
            } else {
                PodState::Ready
            };
            given.lock().get(&workload).copied().unwrap_or(by_config)
        });
        Self { overrides, _kubelet: kubelet }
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
