//! Two installations that serve one namespace.

use restamp_testkit::{
    ControlPlane, FakeKubelet, Namespace, Restamp, Value, deployment, json, path, run, wait_until,
};

use crate::{
    BINARY,
    scene::{app, own_secret, registration, writes_to},
};

/// Names decide between registrations of one second, so the older gets the lower name too.
fn start(namespaces: &[&Namespace], name: &str) -> Restamp {
    Restamp::builder(BINARY, ControlPlane::shared()).only(namespaces).name(name).start()
}

/// The exit code of `doctor`, and its check named `overlap`.
fn overlap_check(restamp: &Restamp) -> (Option<i32>, Value) {
    let mut doctor = restamp.plane().command(BINARY);
    doctor.args(["doctor", "-o", "json", "--name", restamp.name(), "--kubeconfig"]);
    let output = run(doctor.arg(restamp.plane().kubeconfig()), "");
    let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    let mut checks = report["checks"].as_array().unwrap().iter();
    (output.status.code(), checks.find(|check| check["check"] == "overlap").cloned().into())
}

#[test]
fn only_the_older_acts_in_a_shared_namespace_even_after_it_loses_its_key() {
    let [shared, own] = [(); 2].map(|()| ControlPlane::shared().namespace());
    let older = start(&[&shared], "overlap-a");
    let newer = start(&[&own, &shared], "overlap-b");
    let _kubelet = FakeKubelet::ready(&shared);
    let config = shared.config_map("web", &[("level", "info")]);
    let web = shared.create(deployment("web").replicas(1).env_from("configmap/web"));
    let (own_config, api) = app(&own, "api");
    web.wait_until_holding("level", &["info"]);

    config.set("level", "debug");
    own_config.set("level", "debug");
    web.wait_until_holding("level", &["debug"]);
    shared.expect_rollouts(&[(&web, 1)]);
    own.expect_rollouts(&[(&api, 1)]);

    older.kill();
    own_secret(&older, "key").delete();
    let ledger = web.ledger();
    older.restart();
    wait_until("a ledger under the new key", || web.ledger() != ledger);
    config.set("level", "trace");
    web.wait_until_holding("level", &["trace"]);
    shared.expect_rollouts(&[(&web, 2)]);
    assert_eq!(writes_to(&newer, &web), 0);

    let detail = format!(
        "the installations overlap-a, overlap-b each serve {}; only overlap-a, the oldest, acts there",
        shared.name()
    );
    for restamp in [&older, &newer] {
        let (_, check) = overlap_check(restamp);
        assert_eq!((&check["result"], &check["detail"]), (&json!("warning"), &json!(detail)));
    }
    assert!(newer.logs().contains("to an older installation"));
    assert!(!older.logs().contains("to an older installation"));
}

#[test]
fn doctor_fails_while_a_removed_installation_is_registered_and_then_the_other_takes_over() {
    let ns = ControlPlane::shared().namespace();
    let older = start(&[&ns], "handover-a");
    let newer = start(&[&ns], "handover-b");
    let (config, web) = app(&ns, "web");
    ns.settle();
    let ledger = web.ledger();

    older.kill();
    let lease = path("coordination.k8s.io/v1", "Lease", &older.namespace(), older.name());
    ns.api().delete(&lease).ok();
    let (code, check) = overlap_check(&newer);
    assert_eq!((code, &check["result"]), (Some(1), &json!("failed")));
    let fix = "kubectl delete mutatingwebhookconfiguration handover-a";
    assert!(check["fix"].as_str().unwrap().ends_with(fix), "{check}");

    registration(&older).delete();
    wait_until("a ledger under the other's key", || web.ledger() != ledger);
    ns.expect_rollouts(&[(&web, 0)]);
    config.set("level", "debug");
    ns.expect_rollouts(&[(&web, 1)]);
    assert_eq!(overlap_check(&newer).1, Value::Null);
}

#[test]
fn without_the_right_to_see_other_installations_it_acts_as_if_alone() {
    let ns = ControlPlane::shared().namespace();
    let restamp = start(&[&ns], "unaware");
    let rbac = "rbac.authorization.k8s.io/v1";
    ns.api().delete(&path(rbac, "ClusterRoleBinding", "", "unaware-installations")).ok();
    let question =
        ["auth", "can-i", "list", "mutatingwebhookconfigurations", "--as", &restamp.user()];
    wait_until("the right to go", || ns.kubectl(&question).stdout.starts_with("no"));

    restamp.restart();
    let (config, web) = app(&ns, "web");
    config.set("level", "debug");
    ns.expect_rollouts(&[(&web, 1)]);
    assert_eq!(restamp.ops().get("/readyz/watches").status, 503);
}
