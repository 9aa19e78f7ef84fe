//! Each kind's own way of saying that a rollout has finished, seen through `--max-rollouts 1`.

use restamp_testkit::{Manifest, Value, json, wait_for};

use crate::{
    cluster::{template_changes, wait_for_template_changes},
    samples,
    user_kinds::with_kinds,
};

/// `status(generation, done)` is what the kind's controller reports, during and after a rollout.
fn assert_holds_its_slot_until_done(sample: Manifest, status: impl Fn(u64, bool) -> Value) {
    let (ns, restamp) = with_kinds(samples::documented_kinds_file());
    let _restamp = restamp.flag("--max-rollouts", "1").start();
    let config = ns.config_map("app", &[("level", "info")]);
    let report = |path: &str, generation, done| {
        let patch = json!({"status": status(generation, done)});
        ns.api().patch(&format!("{path}/status"), &patch).ok();
    };
    let pair = ["a", "b"].map(|name| {
        let workload = ns.create(sample.clone().merge(json!({"metadata": {"name": name}})));
        report(workload.path(), 1, true);
        workload
    });

    config.set("level", "debug");
    let waits = |n: &usize| pair[*n].status()["waiting"]["reason"] == "max-rollouts";
    let second = wait_for("one of the two to wait", || (0..2).find(waits));
    let (first, second) = (&pair[1 - second], &pair[second]);
    wait_for_template_changes(first, 1);

    report(first.path(), 2, false);
    // A barrier on this kind's own watch: restamp has seen the report once it warns of this.
    first.annotate("restamp.dev/barrier", "true");
    first.wait_for_event("BadSetting");
    assert_eq!(template_changes(second), 0);

    report(first.path(), 2, true);
    wait_for_template_changes(second, 1);
}

/// One replica, with the new pod beside the old until it is done.
fn counts(observed_generation: Value, done: bool) -> Value {
    json!({
        "observedGeneration": observed_generation,
        "replicas": if done { 1 } else { 2 },
        "updatedReplicas": 1,
        "readyReplicas": 1,
        "availableReplicas": 1,
    })
}

#[test]
fn a_rollout_holds_its_slot_until_it_is_healthy() {
    assert_holds_its_slot_until_done(samples::rollout(), |generation, done| {
        let mut status = counts(generation.to_string().into(), done);
        status["phase"] = if done { "Healthy" } else { "Progressing" }.into();
        status
    });
}

#[test]
fn a_clone_set_holds_its_slot_until_its_pods_are_replaced() {
    assert_holds_its_slot_until_done(samples::clone_set("v1beta1"), |generation, done| {
        let mut status = counts(generation.into(), done);
        status["updatedReadyReplicas"] = u8::from(done).into();
        status["updatedAvailableReplicas"] = u8::from(done).into();
        status
    });
}

#[test]
fn a_deployment_config_holds_its_slot_until_its_pods_are_replaced() {
    assert_holds_its_slot_until_done(samples::deployment_config(), |generation, done| {
        counts(generation.into(), done)
    });
}

#[test]
fn a_knative_service_holds_its_slot_until_its_new_revision_is_ready() {
    assert_holds_its_slot_until_done(samples::knative_service(), |generation, done| {
        json!({
            "observedGeneration": generation,
            "latestCreatedRevisionName": format!("r-{generation}"),
            "latestReadyRevisionName": format!("r-{}", generation - u64::from(!done)),
            "conditions": [{"type": "Ready", "status": if done { "True" } else { "Unknown" }}],
        })
    });
}

#[test]
fn a_users_kind_holds_its_slot_until_the_declared_fields_agree() {
    assert_holds_its_slot_until_done(samples::worker_pool(), |generation, done| {
        let workers = json!({"current": 1, "ready": u8::from(done), "all": 1});
        json!({"observedGeneration": generation, "workers": workers})
    });
}
