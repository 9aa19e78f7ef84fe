//! The kit's own evidence: what the fake kubelet gives and reports, and a restore of etcd.

use std::time::Duration;

use restamp_testkit::{
    ControlPlane, FakeKubelet, Namespace, PodState, Value, Workload, config_map, deployment, json,
    wait_for_eq,
};

fn namespace() -> Namespace {
    ControlPlane::shared().namespace()
}

/// A field of the status of its first pod's first container.
fn container(workload: &Workload, pointer: &str) -> Value {
    let pointer = format!("/0/status/containerStatuses/0{pointer}");
    json!(workload.pods()).pointer(&pointer).cloned().unwrap_or_default()
}

#[test]
fn a_container_is_given_what_a_kubelet_would_give_it() {
    let ns = namespace();
    let _kubelet = FakeKubelet::ready(&ns);
    let app = config_map("app", &[("a", "1"), ("b", "2"), ("c", "3")]);
    ns.create(app.merge(json!({"binaryData": {"raw": "/w=="}})));
    ns.secret("db", &[("a", "secret")]);
    let absent = json!({"secretKeyRef": {"name": "db", "key": "absent", "optional": true}});
    let environment = json!({
        "envFrom": [
            {"configMapRef": {"name": "app"}},
            {"secretRef": {"name": "db"}},
            {"secretRef": {"name": "db"}, "prefix": "DB_"},
        ],
        "env": [{"name": "b", "value": "$(b)$$(b)$(none)"}, {"name": "c", "valueFrom": absent}],
    });
    let web = deployment("web")
        .container(environment)
        .env_from("configmap/absent?")
        .env_key("configmap/app", "a")
        .volume_with("configmap/app", &[], json!({"subPath": "raw"}))
        .projected(&[("configmap/app", &["a", "b"]), ("secret/db", &[]), ("secret/no?", &["x"])]);
    let web = ns.create(web);
    web.wait_until_healthy();

    let values = web.values().remove(0);
    let expected = [
        ("/etc/volume-0", "\\xff"),
        ("/etc/volume-1/a", "secret"),
        ("/etc/volume-1/b", "2"),
        ("DB_a", "secret"),
        ("VALUE_2", "1"),
        ("a", "secret"),
        ("b", "2$(b)$(none)"),
        ("c", "3"),
    ];
    assert_eq!(values.iter().collect::<Vec<_>>(), expected);
    assert_eq!(values.get("configmap/app/a"), Some("1"));
}

#[test]
fn a_pod_waits_for_what_it_requires_and_starts_when_that_arrives() {
    let ns = namespace();
    let _kubelet = FakeKubelet::ready(&ns);
    let env = ns.create(deployment("env").env_key("configmap/app", "level"));
    let file = ns.create(deployment("file").volume_with("configmap/app", &["level"], json!({})));
    let reason = |workload| container(workload, "/state/waiting/reason");
    wait_for_eq("the reason", "CreateContainerConfigError", || reason(&env));
    wait_for_eq("the reason", "ContainerCreating", || reason(&file));

    let config = ns.config_map("app", &[]);
    wait_for_eq("the message", "couldn't find key level in ConfigMap app", || {
        container(&env, "/state/waiting/message")
    });
    assert!(env.values().is_empty() && file.values().is_empty());

    config.set("level", "info");
    env.wait_until_holding("VALUE_0", &["info"]);
    file.wait_until_holding("/etc/volume-0/level", &["info"]);
}

#[test]
fn a_restarted_container_reads_its_values_again_and_fares_by_them() {
    let ns = namespace();
    let kubelet = FakeKubelet::serving(&[&ns], |_, values| match values.get("level") {
        Some("exit") => PodState::Terminated,
        Some("late") => PodState::CrashAfter(Duration::from_millis(300)),
        _ => PodState::Ready,
    });
    let config = ns.config_map("app", &[("level", "info")]);
    let web = ns.create(deployment("web").replicas(2).env_from("configmap/app"));
    web.wait_until_holding("level", &["info", "info"]);
    let first_start = container(&web, "/state/running/startedAt");
    let restart_with = |level| {
        config.set("level", level);
        kubelet.restart(&web.pods()[0], "app");
    };

    restart_with("debug");
    assert_eq!(web.held("level"), ["debug", "info"]);
    assert_eq!(web.stale_pods(), 1);
    assert_eq!(container(&web, "/restartCount"), 1);
    assert_eq!(container(&web, "/lastState/terminated/startedAt"), first_start);

    restart_with("exit");
    assert_eq!(container(&web, "/state/terminated/exitCode"), 1);

    restart_with("late");
    wait_for_eq("the reason", "CrashLoopBackOff", || container(&web, "/state/waiting/reason"));
}

#[test]
fn a_restore_sets_versions_back_and_a_pod_that_it_brings_back_starts_anew() {
    let plane = ControlPlane::start();
    let ns = plane.namespace();
    let _kubelet = FakeKubelet::ready(&ns);
    let config = ns.config_map("app", &[("level", "info")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    web.wait_until_healthy();
    config.set("level", "saved");
    let version = || config.get()["metadata"]["resourceVersion"].take();
    let (saved, snapshot) = (version(), plane.snapshot());
    config.set("level", "lost");
    web.set_image("app:2");
    web.wait_until_holding("level", &["lost"]);

    plane.restore(&snapshot);

    assert_eq!(version(), saved);
    web.wait_until_holding("level", &["saved"]);
    assert_eq!(web.rollouts(), 0);
}
