//! A namespace with the ConfigMap `app`, a kubelet and a restamp of its own.

use restamp_testkit::{
    ENABLED, FakeKubelet, Manifest, Namespace, PodState, Restamp, RestampBuilder, Source, Value,
    Workload, deployment, wait_until_clearly_later,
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
        let (ns, options) = Restamp::private(BINARY);
        let config = ns.config_map("app", &[("level", OLD)]);
        let kubelet = FakeKubelet::serving(&[&ns], |pod, _| {
            let is_broken = pod["spec"]["containers"][0]["image"] == BROKEN_IMAGE;
            if is_broken { PodState::CrashLoop } else { PodState::Ready }
        });
        Self { restamp: adjust(options).start(), kubelet, config, ns }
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
