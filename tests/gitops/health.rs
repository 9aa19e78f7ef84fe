//! The shipped health checks, run by Argo CD's Lua machine and by Flux's CEL evaluator.

use restamp_testkit::{
    FakeKubelet, Manifest, Namespace, PodState, Restamp, Workload, daemon_set, deployment, json,
    repository, stateful_set, wait_for_eq,
};

use crate::go::flux_argo;

const SOAK: &str = "restamp.dev/canary-soak";

/// What Argo CD and Flux say of a workload, with restamp's checks or with their own.
fn health(ns: &Namespace, workload: &Workload, is_ours: bool) -> [String; 2] {
    [("argo", "argo-cd.yaml"), ("flux", "flux.yaml")].map(|(tool, file)| {
        let file = repository().join("manifests/health").join(file);
        let checks = if is_ours { file.to_str().unwrap() } else { "" };
        flux_argo(ns, &["-checks", checks, tool, "health"], &workload.get().to_string()).unwrap()
    })
}

fn words(ns: &Namespace, workload: &Workload, is_ours: bool) -> [String; 2] {
    health(ns, workload, is_ours).map(|line| line.split_whitespace().next().unwrap().into())
}

fn kubelet(ns: &Namespace) -> FakeKubelet {
    let kubelet = FakeKubelet::serving(&[ns], |_, values| match values.get("level") {
        Some("crash") => PodState::CrashLoop,
        _ => PodState::Ready,
    });
    kubelet.with_nodes(2)
}

fn every_kind(kubelet: &FakeKubelet) -> [Manifest; 3] {
    let agent = kubelet.on_each_node(daemon_set("agent"));
    [deployment("web").replicas(2), stateful_set("db").replicas(2), agent]
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn a_change_on_trial_is_progressing_and_a_failed_one_degraded_though_the_workload_is_healthy() {
    let (ns, options) = Restamp::private(env!("CARGO_BIN_EXE_restamp"));
    let options = options.with_first_pods().allow_pin().flag("--canary-soak", "3s");
    let (_restamp, kubelet) = (options.start(), kubelet(&ns));
    ns.configure("restamp.dev/pin", "all");
    let recreate = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let lone = deployment("lone").merge(recreate);

    for manifest in every_kind(&kubelet).into_iter().chain([lone]) {
        let name = manifest.0["metadata"]["name"].as_str().unwrap().to_owned();
        let config = ns.config_map(&name, &[("level", "info")]);
        let app = ns.create(manifest.env_from(&format!("configmap/{name}")).annotation(SOAK, "1h"));
        let shows = |ours: [&str; 2]| {
            let expected = [ours, ["Healthy", "Current"]].map(|pair| pair.map(String::from));
            wait_for_eq(&name, expected, || [true, false].map(|it| words(&ns, &app, it)));
            health(&ns, &app, true)[0].clone()
        };
        shows(["Healthy", "Current"]);

        config.set("level", "debug");
        let message = shows(["Progressing", "InProgress"]);
        assert!(message.contains(&format!("restamp: configmap/{name} (key level) changed")));
        app.annotate(SOAK, None);
        shows(["Healthy", "Current"]);

        config.set("level", "crash");
        let message = shows(["Degraded", "Failed"]);
        assert!(message.contains("exit code 1") || message.contains("rolled back"), "{message}");

        config.set("level", "debug");
        shows(["Healthy", "Current"]);
    }
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn a_workload_that_restamp_leaves_alone_is_judged_as_the_tools_would_judge_it() {
    let ns = restamp_testkit::ControlPlane::shared().namespace_named("own-health", None);
    let kubelet = kubelet(&ns);
    ns.config_map("good", &[("level", "info")]);
    ns.config_map("bad", &[("level", "crash")]);

    for manifest in every_kind(&kubelet) {
        let app = ns.create(manifest.env_from("configmap/good"));
        let both_show = |expected: [&str; 2]| {
            let expected = [expected; 2].map(|pair| pair.map(String::from));
            wait_for_eq(app.name(), expected, || [true, false].map(|it| words(&ns, &app, it)));
        };
        both_show(["Healthy", "Current"]);

        let mut containers = app.get()["spec"]["template"]["spec"]["containers"].take();
        containers[0]["envFrom"] = json!([{"configMapRef": {"name": "bad"}}]);
        app.patch(json!({"spec": {"template": {"spec": {"containers": containers}}}}));
        app.wait_until_observed();

        both_show(["Progressing", "InProgress"]);
    }
}
