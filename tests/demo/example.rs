//! The application in manifests/example, with a stand-in for the kubelet that acts out its script.

use std::time::Duration;

use restamp_testkit::{
    FakeKubelet, Inflicted, Namespace, PodState, Pods, Restamp, Source, Trouble, Workload,
    documents,
};

/// How long its pods last on the bad value.
const READY_FOR: Duration = Duration::from_secs(20);
/// The kubelet's first back-off.
const BACK_OFF: Duration = Duration::from_secs(10);
pub const BAD_POOL: &str = "0";

pub struct Example {
    pub namespace: Namespace,
    pub config: Source,
    pub checkout: Workload,
    pub kubelet: FakeKubelet,
    _crashes: Inflicted,
}

impl Example {
    /// Returns once it is healthy. Its pods live `speed` times as fast as real ones.
    pub fn start(restamp: &Restamp, speed: u32) -> Self {
        let namespace = restamp.plane().namespace_named("checkout", Some("true"));
        let kubelet = FakeKubelet::serving(&[&namespace], |_, _| PodState::Ready);
        let kubelet = kubelet.with_back_off(BACK_OFF / speed);
        let _crashes =
            kubelet.inflict(Trouble::CrashAfter(READY_FOR / speed), Pods::all().holding(BAD_POOL));
        restamp.wait_admitting(namespace.name());
        let objects = documents(include_str!("../../manifests/example/checkout.yaml")).try_into();
        let [config, checkout]: [_; 2] = objects.expect("the example has two objects");
        let (config, checkout) = (namespace.create_source(config), namespace.create(checkout));
        checkout.wait_until_healthy();
        Self { namespace, config, checkout, kubelet, _crashes }
    }

    /// Makes its namespace that of the kubeconfig.
    pub fn enter(&self) {
        let words = ["config", "set-context", "--current", "--namespace", self.namespace.name()];
        self.namespace.kubectl(&words).ok();
    }
}
