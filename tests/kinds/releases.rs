//! Argo Rollouts' releases, with the statuses that its controller was seen to write.

use restamp_testkit::{Namespace, Value, Workload, deployment, json};

use crate::{
    cluster::{prepare, start, template_changes, wait_for_template_changes},
    samples,
};

/// Reports one ready pod of the revision `current`, with `more` on top.
fn report(ns: &Namespace, rollout: &Workload, current: &str, more: Value) {
    let generation = rollout.get()["metadata"]["generation"].to_string();
    let status = restamp_testkit::Manifest(json!({
        "observedGeneration": generation, "stableRS": "stable", "currentPodHash": current, "phase": "Healthy",
        "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
    }));
    let patch = json!([{"op": "add", "path": "/status", "value": status.merge(more).0}]);
    ns.api().json_patch(&format!("{}/status", rollout.path()), &patch).ok();
}

fn waits(workload: &Workload, reason: &str) {
    workload.wait_for_status(reason, |status| status["waiting"]["reason"] == reason);
}

#[test]
fn a_change_waits_for_an_image_release_that_is_moving_paused_or_aborted() {
    let (ns, _restamp) = start();
    let config = ns.config_map("app", &[("level", "info")]);
    let manual =
        json!({"spec": {"strategy": {"canary": {"steps": [{"setWeight": 20}, {"pause": {}}]}}}});
    let rollout = ns.create(samples::rollout().merge(manual.clone()));
    report(&ns, &rollout, "stable", json!({}));
    ns.api().force_apply(&ns.place(samples::rollout().merge(manual).image("app:2"))).ok();
    let moving = json!({"phase": "Progressing", "currentStepIndex": 0});
    report(&ns, &rollout, "next", moving.clone());

    config.set("level", "debug");
    let paused = json!({"phase": "Paused", "currentStepIndex": 1, "pauseConditions": [{"reason": "CanaryPauseStep"}]});
    for (status, reason) in [
        (paused, "stopped-release"),
        (moving, "other-release"),
        (json!({"phase": "Degraded", "abort": true}), "stopped-release"),
    ] {
        report(&ns, &rollout, "next", status);
        waits(&rollout, reason);
        assert_eq!(template_changes(&rollout), 1);
    }
    report(&ns, &rollout, "next", json!({"stableRS": "next"}));
    wait_for_template_changes(&rollout, 2);
}

#[test]
fn full_counts_prove_nothing_until_argo_promotes_and_its_abort_halts_the_change() {
    let (ns, restamp) = prepare("true");
    let _restamp = restamp.paced().flag("--canaries", "1").start();
    let config = ns.config_map("app", &[("level", "info")]);
    let rollout = ns.create(samples::rollout());
    report(&ns, &rollout, "stable", json!({}));
    let _kubelet = restamp_testkit::FakeKubelet::ready(&ns);
    let other = ns
        .create(deployment("other").env_from("configmap/app").annotation("restamp.dev/wave", "1"));
    other.wait_until_healthy();

    config.set("level", "debug");
    wait_for_template_changes(&rollout, 1);
    report(&ns, &rollout, "next", json!({"phase": "Progressing"}));
    ns.settle();
    report(&ns, &rollout, "next", json!({"phase": "Degraded", "abort": true}));
    waits(&other, "halted");
    assert_eq!(other.rollouts(), 0);
}

#[test]
fn an_invalid_rollout_proves_nothing_and_the_revert_of_an_abort_at_a_manual_step_reaches_everyone()
{
    let (ns, restamp) = prepare("true");
    let _restamp = restamp.paced().flag("--canaries", "1").start();
    let config = ns.config_map("app", &[("level", "info")]);
    let manual = json!({"spec": {"strategy": {"canary": {"steps": [{"pause": {}}]}}}});
    let rollout = ns.create(samples::rollout().merge(manual));
    report(&ns, &rollout, "stable", json!({}));
    let _kubelet = restamp_testkit::FakeKubelet::ready(&ns);
    let other = ns
        .create(deployment("other").env_from("configmap/app").annotation("restamp.dev/wave", "1"));
    other.wait_until_healthy();

    config.set("level", "debug");
    wait_for_template_changes(&rollout, 1);
    let invalid =
        json!({"phase": "Degraded", "conditions": [{"type": "InvalidSpec", "status": "True"}]});
    report(&ns, &rollout, "stable", invalid);
    waits(&rollout, "cannot-start");
    waits(&other, "wave");

    let step = json!({"phase": "Paused", "currentStepIndex": 0, "pauseConditions": [{"reason": "CanaryPauseStep"}]});
    report(&ns, &rollout, "next", step);
    waits(&rollout, "cannot-move");
    report(&ns, &rollout, "next", json!({"phase": "Degraded", "abort": true}));
    waits(&other, "halted");

    config.set("level", "info");
    wait_for_template_changes(&rollout, 2);
    report(&ns, &rollout, "stable", json!({}));
    rollout.wait_for_status("that it is well", |status| status["last"]["outcome"] == "healthy");
    other.wait_for_status("that nothing waits", |status| status["waiting"].is_null());
    assert_eq!((other.held("level"), other.rollouts()), (vec!["info".to_owned()], 0));
}
