//! A change goes to one pod before its workload rolls.

mod alerts;
mod extra;
mod interruptions;
mod neighbours;
mod replaced;

use std::time::Duration;

use restamp_testkit::{
    ControlPlane, FakeKubelet, Inflicted, Manifest, Namespace, Output, PodState, Pods, Restamp,
    RestampBuilder, Source, Trouble, Value, Workload, deployment, wait_for, wait_for_eq,
};

use crate::{BINARY, scene::waits};

const OLD: &str = "info";
const NEW: &str = "debug";
/// A pod that is given this value crashes as it starts.
const BAD: &str = "crash";
const ASIDE: &str = "restamp.dev/aside";
const SOAK: &str = "restamp.dev/canary-soak";

/// A namespace with a kubelet of five nodes and a restamp of its own.
struct Scene {
    restamp: Restamp,
    kubelet: FakeKubelet,
    _crashes: Inflicted,
    ns: Namespace,
}

/// A workload, and the ConfigMap of its name, which nothing else reads.
struct App {
    workload: Workload,
    config: Source,
}

fn restarts(pod: &Value) -> Option<u64> {
    pod["status"]["containerStatuses"][0]["restartCount"].as_u64()
}

impl Scene {
    /// Time runs ten times as fast: the soak is 3 s, and the kubelet's first back-off 1 s.
    fn quick() -> Self {
        Self::quick_with(|options| options)
    }

    fn quick_with(adjust: impl FnOnce(RestampBuilder) -> RestampBuilder) -> Self {
        Self::quick_on(ControlPlane::shared(), adjust)
    }

    fn quick_on(
        plane: &ControlPlane,
        adjust: impl FnOnce(RestampBuilder) -> RestampBuilder,
    ) -> Self {
        let quick = |options: RestampBuilder| options.with_first_pods().flag("--canary-soak", "3s");
        let scene = Self::on(plane, |options| adjust(quick(options)));
        Self { kubelet: scene.kubelet.with_back_off(Duration::from_secs(1)), ..scene }
    }

    fn on(plane: &ControlPlane, adjust: impl FnOnce(RestampBuilder) -> RestampBuilder) -> Self {
        let ns = plane.namespace();
        let restamp = adjust(Restamp::builder(BINARY, plane).only(&[&ns])).start();
        let kubelet = FakeKubelet::serving(&[&ns], |_, _| PodState::Ready).with_nodes(5);
        let _crashes = kubelet.inflict(Trouble::CrashAtStart, Pods::all().holding(BAD));
        Self { restamp, kubelet, _crashes, ns }
    }

    /// Creates a workload, and returns once it is healthy.
    fn run(&self, manifest: Manifest) -> App {
        let name = manifest.0["metadata"]["name"].as_str().unwrap().to_owned();
        let config = self.ns.config_map(&name, &[("level", OLD)]);
        let workload = self.ns.create(manifest.env_from(&format!("configmap/{name}")));
        workload.wait_until_healthy();
        App { workload, config }
    }

    /// A Deployment of two pods whose trials never end by themselves.
    fn patient(&self, name: &str) -> App {
        self.run(deployment(name).replicas(2).annotation(SOAK, "1h"))
    }

    fn cli(&self, words: &str) -> Output {
        self.restamp.run(&words.split(' ').chain(["-n", self.ns.name()]).collect::<Vec<_>>())
    }
}

impl App {
    fn change(&self, level: &str) {
        self.config.set("level", level);
    }

    /// Changes its config, and returns the name of the first pod once that soaks.
    fn try_out(&self, level: &str) -> String {
        self.change(level);
        wait_for("a first pod to soak", || {
            let first = self.workload.status()["firstPod"].take();
            first["soaksAt"].as_str().and(first["pod"]["name"].as_str().map(String::from))
        })
    }

    fn aside(&self) -> Vec<Value> {
        let mut pods = self.workload.pods();
        pods.retain(|pod| pod["metadata"]["labels"][ASIDE].is_string());
        pods
    }

    /// Waits until it has exactly these pods, none of them aside.
    #[track_caller]
    fn is_left_with(&self, uids: &[Value]) {
        let what = format!("the pods of {}", self.workload.name());
        wait_for_eq(&what, (uids.to_vec(), 0), || (self.workload.pod_uids(), self.aside().len()));
    }

    #[track_caller]
    fn fails(&self) -> Value {
        waits(&self.workload, "first-pod-failed")
    }

    /// Waits until all its `count` pods hold `level`, and checks what that has cost.
    #[track_caller]
    fn arrives(&self, level: &str, count: usize, rollouts: u64) {
        self.workload.wait_for_rollouts(rollouts);
        self.workload.wait_until_holding("level", &vec![level; count]);
        self.workload.wait_until_healthy();
        assert_eq!((self.workload.rollouts(), self.aside().len()), (rollouts, 0));
    }
}
