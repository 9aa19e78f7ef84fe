//! The MutatingAdmissionPolicy, which keeps a replace during an outage from costing a rollout.

use std::process::Command;

use restamp_testkit::{
    ENABLED, LEDGER, Manifest, Value, daemon_set, deployment, documents, json, run, stateful_set,
    tool, wait_until,
};

use crate::{
    chart::{self, text},
    installation::{Installation, plane_builder},
    pod::{BINARY, Pod},
};

const GROUP: &str = "admissionregistration.k8s.io";

fn reader(manifest: Manifest) -> Manifest {
    manifest.env_from("configmap/app")
}

/// The version of each policy and binding that the chart renders for a cluster that serves these.
fn rendered_versions(served: &[&str], values: &Value) -> Vec<String> {
    let mut helm = Command::new(tool("helm"));
    helm.args(["template", "--values=-"]).arg(chart::path());
    helm.args(served.iter().map(|v| format!("--api-versions={GROUP}/{v}/MutatingAdmissionPolicy")));
    let objects = documents(&run(&mut helm, &json!({"replacePolicy": values}).to_string()).ok());
    let policies = objects.iter().filter(|o| text(&o["kind"]).starts_with("MutatingAdmission"));
    policies.map(|policy| text(&policy["apiVersion"])[GROUP.len() + 1..].to_owned()).collect()
}

#[test]
fn it_is_rendered_in_the_version_that_is_served_unless_turned_off() {
    for (served, values, version) in [
        (&[][..], json!({}), None),
        (&["v1beta1", "v1"], json!({}), Some("v1")),
        (&["v1"], json!({"enabled": false}), None),
        (&[], json!({"enabled": true}), Some("v1beta1")),
        (&["v1beta1", "v1"], json!({"version": "v1beta1"}), Some("v1beta1")),
        // Values that were reused, after the cluster was upgraded.
        (&["v1"], json!({"enabled": true, "version": "v1beta1"}), Some("v1")),
    ] {
        let expected = version.map_or(vec![], |version| vec![version; 2]);
        assert_eq!(rendered_versions(served, &values), expected, "{served:?} {values}");
    }
}

#[test]
fn a_replace_during_an_outage_rolls_nothing_and_undo_and_uninstall_still_work() {
    let plane = plane_builder()
        .api_server_flag("--feature-gates=MutatingAdmissionPolicy=true")
        .api_server_flag(format!("--runtime-config={GROUP}/v1alpha1=true,{GROUP}/v1beta1=true"))
        .start();
    let values = json!({"pacing": {"quietPeriod": "200ms", "canaries": 0, "maxRollouts": 0}});
    let it = Installation::new(&plane, &values);
    // A change of version keeps the policy.
    let alpha = Manifest(values.clone()).merge(json!({"replacePolicy": {"version": "v1alpha1"}}));
    it.upgrade(&alpha, &[]);
    it.upgrade(&values, &[]);
    let ns = plane.namespace_labelled(None);
    let config = ns.config_map("app", &[("key", "1")]);
    let never_stamped = ns.create(deployment("never-stamped").env_from("secret/absent?"));
    let older = ns.create(reader(deployment("older")));
    older.set_image("app:2");
    older.wait_for_rollouts(1);
    ns.object().label(ENABLED, "true");
    let restamp = Pod::start(&it);
    wait_until("the API server to call restamp", || restamp.is_called_for(&ns));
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
    drop(restamp);

    wait_until("the policy to take effect", || {
        let replaced = ns.api().dry_run().replace(&ns.place(manifests[0].clone())).ok();
        replaced["metadata"]["annotations"][LEDGER].is_string()
    });
    for (workload, manifest) in all.iter().zip(&manifests) {
        let before = (workload.stamp(), workload.ledger(), workload.status());
        ns.kubectl_write(&["replace"], &manifest.to_string());
        assert_eq!((workload.stamp(), workload.ledger(), workload.status()), before);
    }
    let full = manifests[0].clone().annotation("filler", &"x".repeat((256 << 10) - 150));
    ns.api().dry_run().replace(&ns.place(full)).ok();

    // An export from before the stamp is no undo, though its client names no field manager.
    let exported = manifests[0].clone().annotation("deployment.kubernetes.io/revision", "1");
    let replaced = ns.api().dry_run().replace(&ns.place(exported)).ok();
    assert_eq!(replaced["spec"]["template"], all[0].get()["spec"]["template"]);

    // This fits in etcd only without the records.
    let large =
        ns.create(deployment("large").replicas(0).annotation(LEDGER, &"x".repeat(100 << 10)));
    let grown =
        deployment("large").replicas(0).container(json!({"args": ["x".repeat(1480 << 10)]}));
    ns.api().replace(&ns.place(grown.merge(json!({"spec": {"paused": true}})))).ok();
    large.delete();

    // With restamp back, a replace that changes the image costs its own rollout and no other.
    it.uninstall();
    it.install(&values);
    let restamp = Pod::start(&it);
    wait_until("the API server to call restamp", || restamp.is_called_for(&ns));
    ns.expect_rollouts(&counts(1));
    let released = ns.create(reader(deployment("released")));
    for image in ["app:1", "app:2"] {
        ns.api().replace(&ns.place(reader(deployment("released")).image(image))).ok();
    }
    ns.expect_rollouts(&[(&released, 1)]);
    drop(restamp);

    for (target, (workload, stamp)) in
        ["deploy/a", "sts/b", "ds/c"].into_iter().zip(all.iter().zip(first_stamps))
    {
        ns.kubectl(&["rollout", "undo", target]).ok();
        assert_eq!(workload.stamp(), stamp, "{target}");
    }
    ns.kubectl(&["rollout", "undo", "deploy/older", "--to-revision=1"]).ok();
    assert_eq!(older.stamp(), None);

    // A process that is killed leaves its Lease held.
    it.home.kubectl(&["delete", "lease", &it.name]).ok();
    run(plane.command(BINARY).arg("uninstall"), "").ok();
    assert!(all.iter().chain([&never_stamped]).all(|workload| workload.ledger().is_none()));
}
