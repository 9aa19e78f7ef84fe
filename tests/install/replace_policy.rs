//! The optional MutatingAdmissionPolicy, which keeps a replace during an outage from costing a rollout.

use restamp_testkit::{
    ControlPlane, ENABLED, LEDGER, Manifest, Restamp, daemon_set, deployment, json, run,
    stateful_set, wait_until,
};

use crate::{chart::render, installation::webhook_configuration};

const RESTAMP: &str = env!("CARGO_BIN_EXE_restamp");

fn reader(manifest: Manifest) -> Manifest {
    manifest.env_from("configmap/app")
}

#[test]
fn a_replace_during_an_outage_rolls_nothing_and_undo_and_uninstall_still_work() {
    let plane = ControlPlane::builder()
        .api_server_flag("--feature-gates=MutatingAdmissionPolicy=true")
        .api_server_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true")
        .start();
    for object in render(&json!({"replacePolicy": {"enabled": true}})) {
        if object["kind"].as_str().unwrap().starts_with("MutatingAdmissionPolicy") {
            plane.api().create(&object).ok();
        }
    }
    let ns = plane.namespace_labelled(None);
    let config = ns.config_map("app", &[("key", "1")]);
    let never_stamped = ns.create(deployment("never-stamped").env_from("secret/absent?"));
    let older = ns.create(reader(deployment("older")));
    older.set_image("app:2");
    older.wait_for_rollouts(1);
    ns.object().label(ENABLED, "true");
    let restamp = Restamp::builder(RESTAMP, &plane).start();
    let manifests = [deployment("a"), stateful_set("b"), daemon_set("c")].map(reader);
    let all = manifests.clone().map(|manifest| ns.create(manifest));
    older.wait_for_ledger();
    never_stamped.wait_for_ledger();
    for workload in &all {
        workload.wait_for_rollouts(0);
    }
    let first_stamps = all.each_ref().map(|workload| workload.stamp());
    config.set("key", "2");
    let counts = |count| all.each_ref().map(|workload| (workload, count));
    ns.expect_rollouts(&counts(1));
    older.wait_for_rollouts(2);
    assert!(restamp.terminate().success());

    wait_until("the policy to take effect", || {
        let replaced = ns.api().dry_run().replace(&ns.place(manifests[0].clone())).ok();
        replaced["metadata"]["annotations"][LEDGER].is_string()
    });
    for (workload, manifest) in all.iter().zip(&manifests) {
        let before = (workload.stamp(), workload.ledger(), workload.status());
        ns.kubectl_with_input(&["replace", "-f", "-"], &manifest.to_string()).ok();
        assert_eq!((workload.stamp(), workload.ledger(), workload.status()), before);
    }
    let full = manifests[0].clone().annotation("filler", &"x".repeat((256 << 10) - 150));
    ns.api().dry_run().replace(&ns.place(full)).ok();
    restamp.restart();
    ns.expect_rollouts(&counts(1));
    assert!(restamp.terminate().success());

    for (target, (workload, stamp)) in
        ["deploy/a", "sts/b", "ds/c"].into_iter().zip(all.iter().zip(first_stamps))
    {
        ns.kubectl(&["rollout", "undo", target]).ok();
        assert_eq!(workload.stamp(), stamp, "{target}");
    }
    ns.kubectl(&["rollout", "undo", "deploy/older", "--to-revision=1"]).ok();
    assert_eq!(older.stamp(), None);

    webhook_configuration(&plane, restamp.name()).delete();
    run(plane.command(RESTAMP).arg("uninstall"), "").ok();
    assert!(all.iter().chain([&never_stamped]).all(|workload| workload.ledger().is_none()));
}
