//! Pods that crash if a value that they were given says so, or do as a test tells them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use restamp_testkit::{FakeKubelet, Namespace, PodState, STAMP, Value, Values, Workload};

/// Any value that starts with this crashes the pod that is given it.
pub const CRASH: &str = "crash";

/// A namespace and a workload.
type Address = [String; 2];

#[derive(Default)]
struct State {
    overrides: HashMap<Address, PodState>,
    victims: BTreeSet<Address>,
}

pub struct Nodes {
    state: Arc<Mutex<State>>,
    kubelet: FakeKubelet,
}

fn address(object: &Value, name: &Value) -> Address {
    [&object["metadata"]["namespace"], name].map(|text| text.as_str().unwrap_or("").to_owned())
}

impl State {
    fn decide(&mut self, pod: &Value, values: &Values) -> PodState {
        let workload = address(pod, &pod["metadata"]["labels"]["app"]);
        let is_bad = values.iter().any(|(_, value)| value.starts_with(CRASH));
        let by_config = if is_bad { PodState::CrashLoop } else { PodState::Ready };
        let state = self.overrides.get(&workload).copied().unwrap_or(by_config);
        if !matches!(state, PodState::Ready | PodState::Pending) {
            self.victims.insert(workload);
        }
        state
    }
}

impl Nodes {
    pub fn start(namespaces: &[&Namespace]) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let decide = move |pod: &Value, values: &Values| shared.lock().decide(pod, values);
        Self { state, kubelet: FakeKubelet::serving(namespaces, decide) }
    }

    /// How many workloads have ever started a pod that crashed, or is going to.
    pub fn victims(&self) -> usize {
        self.state.lock().victims.len()
    }

    /// Restarts the container of its newest running pod.
    pub fn restart(&self, workload: &Workload) {
        let newest = workload.stamp();
        let mut pods = workload.running_pods();
        pods.retain(|pod| pod["metadata"]["annotations"][STAMP].as_str() == newest.as_deref());
        self.restart_pod(&pods[0]);
    }

    pub fn restart_pod(&self, pod: &Value) {
        self.kubelet.restart(pod, "app");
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
                Some(state) => self.state.lock().overrides.insert(address, state),
                None => self.state.lock().overrides.remove(&address),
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
