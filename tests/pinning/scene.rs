//! A pinned namespace with the ConfigMap `app`, a kubelet and a restamp of its own.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use restamp_testkit::{
    FakeKubelet, Manifest, Namespace, Output, PodState, Restamp, RestampBuilder, Source, Value,
    Workload, daemon_set, deployment, json, path, stateful_set, wait_for_eq, wait_until,
};

use crate::BINARY;

pub const PIN: &str = "restamp.dev/pin";
pub const HOLD: &str = "restamp.dev/hold";
pub const APP: &str = "configmap/app";
pub const OLD: &str = "info";
pub const NEW: &str = "debug";
/// A pod that is given this value crashes.
pub const BAD: &str = "crash";

pub struct Scene {
    pub restamp: Restamp,
    pub kubelet: FakeKubelet,
    pub config: Source,
    pub ns: Namespace,
    pub victims: Arc<Mutex<BTreeSet<String>>>,
}

/// One pod that reads the ConfigMap.
pub fn reader(name: &str) -> Manifest {
    deployment(name).env_from(APP)
}

impl Scene {
    /// With a short quiet period and soak.
    pub fn start() -> Self {
        Self::with(|_, options| options.paced())
    }

    /// Time runs ten times as fast: the soak is 3 s, and the kubelet's first back-off 1 s.
    pub fn quick() -> Self {
        Self::with(|_, options| options.paced().flag("--canary-soak", "3s")).with_short_back_off()
    }

    pub fn with_short_back_off(self) -> Self {
        Self { kubelet: self.kubelet.with_back_off(Duration::from_secs(1)), ..self }
    }

    pub fn with(adjust: impl FnOnce(&Namespace, RestampBuilder) -> RestampBuilder) -> Self {
        let (ns, options) = Restamp::private(BINARY);
        ns.object().annotate(PIN, "all");
        let config = ns.config_map("app", &[("level", OLD)]);
        let victims = Arc::<Mutex<BTreeSet<String>>>::default();
        let broken = victims.clone();
        let kubelet = FakeKubelet::serving(&[&ns], move |pod, values| {
            if !values.contains(BAD) {
                return PodState::Ready;
            }
            broken.lock().unwrap().insert(pod["metadata"]["labels"]["app"].to_string());
            PodState::CrashLoop
        });
        Self { restamp: adjust(&ns, options.allow_pin()).start(), kubelet, config, ns, victims }
    }

    /// Creates a workload, and returns once it is healthy.
    #[track_caller]
    pub fn run(&self, manifest: impl Into<Value>) -> Workload {
        let workload = self.ns.create(manifest);
        workload.wait_until_healthy();
        workload
    }

    /// A Deployment, a StatefulSet and a DaemonSet of one pod each, with their names for kubectl.
    pub fn every_kind(&self) -> [(&'static str, Workload); 3] {
        FakeKubelet::add_node(self.ns.plane(), "node");
        [("deploy/a", deployment("a")), ("sts/b", stateful_set("b")), ("ds/c", daemon_set("c"))]
            .map(|(target, manifest)| (target, self.run(manifest.env_from(APP))))
    }

    pub fn change(&self, level: &str) {
        self.config.set("level", level);
    }

    /// How many workloads have had a pod crash.
    pub fn victims(&self) -> usize {
        self.victims.lock().unwrap().len()
    }

    pub fn wait_for_victims(&self, count: usize) {
        wait_until("pods to crash", || self.victims() >= count);
    }

    /// Waits until it is healthy on `levels` and restamp has dealt with everything, and counts its rollouts.
    #[track_caller]
    pub fn expect(&self, workload: &Workload, levels: &[&str], rollouts: u64) {
        workload.wait_for_rollouts(rollouts);
        workload.wait_until_holding("level", levels);
        workload.wait_until_healthy();
        self.ns.expect_rollouts(&[(workload, rollouts)]);
        assert_eq!(workload.held("level"), levels);
    }

    /// Waits until the webhook gives this workload's new pods a copy of `source`, or the source itself.
    #[track_caller]
    pub fn wait_until_pinned(&self, workload: &Workload, source: &str, is_pinned: bool) {
        let (live, name) = (workload.get(), source.split_once('/').unwrap().1);
        let mut pod = live["spec"]["template"].clone();
        let metadata = &live["metadata"];
        let owner = json!({
            "apiVersion": "apps/v1", "kind": live["kind"], "controller": true,
            "name": metadata["name"], "uid": metadata["uid"],
        });
        pod = Manifest(pod).merge(json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe", "ownerReferences": [owner]},
        })).0;
        wait_for_eq("whether a new pod is pinned", is_pinned, || {
            let admitted = self.ns.api().dry_run().create(&self.ns.place(pod.clone())).ok();
            admitted["spec"].to_string().contains(&format!("\"{name}-"))
        });
    }

    #[track_caller]
    pub fn delete_pod(&self, pod: &Value) {
        let name = pod["metadata"]["name"].as_str().unwrap();
        self.ns.api().delete(&path("v1", "Pod", self.ns.name(), name)).ok();
    }

    /// The names of the namespace's copies.
    pub fn copies(&self) -> BTreeSet<String> {
        let name = |copy: &Value| copy["metadata"]["name"].as_str().unwrap().to_owned();
        self.ns.copies().iter().map(name).collect()
    }

    /// Runs a command of restamp's in the namespace.
    pub fn cli(&self, words: &str) -> Output {
        self.restamp.run(&words.split(' ').chain(["-n", self.ns.name()]).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn wait_for_output(&self, words: &str, expected: &str) -> String {
        restamp_testkit::wait_within(restamp_testkit::PATIENCE, expected, || {
            let Output { stdout, stderr, .. } = self.cli(words);
            if stdout.contains(expected) { Ok(stdout) } else { Err(stdout + &stderr) }
        })
    }
}

#[track_caller]
pub fn waits(workload: &Workload, reason: &str) {
    workload.wait_for_status(reason, |status| status["waiting"]["reason"] == reason);
}

#[track_caller]
pub fn ends(workload: &Workload, outcome: &str) {
    workload.wait_for_status(outcome, |status| status["last"]["outcome"] == outcome);
}
