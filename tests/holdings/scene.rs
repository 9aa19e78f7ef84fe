//! A namespace with the ConfigMap `app`, a kubelet and a restamp of its own.

use jiff::Timestamp;
use restamp_testkit::{
    ControlPlane, ENABLED, FakeKubelet, Manifest, Namespace, PodState, Restamp, RestampBuilder,
    Source, Value, Workload, deployment, path, wait_until, wait_until_clearly_later,
};

use crate::BINARY;

pub const OLD: &str = "info";
pub const NEW: &str = "debug";
pub const HOLD: &str = "restamp.dev/hold";
/// Its pods crash.
pub const BROKEN_IMAGE: &str = "app:broken";

pub struct Scene {
    pub restamp: Restamp,
    pub kubelet: FakeKubelet,
    pub config: Source,
    pub ns: Namespace,
}

/// Two pods that read the ConfigMap.
pub fn web() -> Manifest {
    deployment("web").replicas(2).env_from("configmap/app")
}

impl Scene {
    /// With a short quiet period and soak.
    pub fn start() -> Self {
        Self::with(RestampBuilder::paced)
    }

    pub fn with_defaults() -> Self {
        Self::with(RestampBuilder::with_defaults)
    }

    pub fn with(adjust: impl FnOnce(RestampBuilder) -> RestampBuilder) -> Self {
        Self::labelled(Some("true"), adjust)
    }

    /// With this value of `restamp.dev/enabled` from the start. A label that is taken off later
    /// stays in caches for a moment, and a workload that is created then is tracked.
    pub fn labelled(
        enabled: Option<&str>,
        adjust: impl FnOnce(RestampBuilder) -> RestampBuilder,
    ) -> Self {
        let ns = ControlPlane::shared().namespace_labelled(enabled);
        let options = Restamp::builder(BINARY, ns.plane()).only(&[&ns]);
        let config = ns.config_map("app", &[("level", OLD)]);
        let kubelet = FakeKubelet::serving(&[&ns], |pod, _| {
            let is_broken = pod["spec"]["containers"][0]["image"] == BROKEN_IMAGE;
            if is_broken { PodState::CrashLoop } else { PodState::Ready }
        });
        let restamp = adjust(options).start();
        // A replica is ready before it leads, and only a leader leaves a Lease that dates its end.
        wait_until("restamp to lead", || restamp.metrics().sum("restamp_leader", &[]) == 1.0);
        Self { restamp, kubelet, config, ns }
    }

    pub fn lease(&self) -> Value {
        let (namespace, name) = (self.restamp.namespace(), self.restamp.name());
        self.ns.api().get(&path("coordination.k8s.io/v1", "Lease", &namespace, name)).body
    }

    /// Waits until a new leader would have no doubt about what has happened so far. It doubts the
    /// 5 s before the last renewal of the Lease.
    pub fn wait_until_past_doubt(&self) {
        let later = Timestamp::now().as_second() + 6;
        wait_until("the Lease to be renewed", || {
            let renewed = self.lease()["spec"]["renewTime"].as_str().map(str::parse::<Timestamp>);
            renewed.is_some_and(|at| at.unwrap().as_second() >= later)
        });
    }

    /// Creates a workload, and returns once its pods have clearly started.
    #[track_caller]
    pub fn run(&self, manifest: impl Into<Value>) -> Workload {
        let workload = self.ns.create(manifest);
        workload.wait_until_healthy();
        wait_until_clearly_later();
        workload
    }

    /// Runs `action` with restamp stopped and the namespace not enabled, as before an installation.
    pub fn before_installing<T>(&self, action: impl FnOnce() -> T) -> T {
        self.restamp.terminate();
        self.ns.object().label(ENABLED, None);
        let result = action();
        wait_until_clearly_later();
        self.ns.object().label(ENABLED, "true");
        self.restamp.restart();
        result
    }

    /// Sets `level`, and returns once whatever starts next clearly starts after that.
    pub fn change(&self, level: &str) {
        self.config.set("level", level);
        wait_until_clearly_later();
    }

    /// Waits until its pods hold `levels` and restamp has nothing left to do, and counts its rollouts.
    #[track_caller]
    pub fn expect(&self, workload: &Workload, levels: &[&str], rollouts: u64) {
        workload.wait_until_holding("level", levels);
        self.ns.settle();
        workload.wait_until_confirmed();
        workload.wait_for_status("that nothing waits", |status| status["waiting"].is_null());
        assert_eq!(workload.rollouts(), rollouts, "{:#?}", workload.events());
        assert_eq!(workload.held("level"), levels);
    }

    /// The state that `restamp status` gives a Deployment.
    #[track_caller]
    pub fn state(&self, workload: &Workload) -> String {
        let target = format!("deployment/{}", workload.name());
        let output = self.restamp.run(&["status", "-n", self.ns.name(), &target, "-o", "json"]);
        let printed: Value = serde_json::from_str(&output.stdout).expect("JSON");

        printed["workloads"][0]["state"].as_str().expect("a state").to_owned()
    }
}

#[track_caller]
pub fn waits(workload: &Workload, reason: &str) -> Value {
    workload.wait_for_status(reason, |status| status["waiting"]["reason"] == reason)
}
