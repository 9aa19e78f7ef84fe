//! Argo Rollouts: restamp waits for its releases, and takes its verdicts.

use restamp_testkit::{Manifest, RestampBuilder, Value, Workload, json, run, wait_until};

use crate::{
    files,
    rig::{NEW, OLD, Rig, reader, wait_for_field},
};

const WEB: &str = "rollout/web";

fn start(adjust: impl FnOnce(RestampBuilder) -> RestampBuilder) -> Rig {
    let mut rig = Rig::new("ARGO_ROLLOUTS", adjust);
    let mut command = rig.command("ARGO_ROLLOUTS_BIN");
    command.args(["--namespaced", "--namespace", rig.ns.name(), "--leader-elect=false"]);
    rig.spawn(
        command.args(["--metricsPort=0", "--healthzPort=0"]).env("POD_NAMESPACE", rig.ns.name()),
    );
    rig
}

fn rollout(strategy: Value) -> Manifest {
    let spec = json!({"replicas": 2, "strategy": strategy});
    reader("web")
        .merge(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "spec": spec}))
}

/// It stops half way until it is promoted.
fn manual() -> Manifest {
    rollout(json!({"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}}))
}

fn automatic() -> Manifest {
    rollout(json!({"canary": {"maxSurge": 1}}))
}

fn deploy(rig: &Rig, manifest: Manifest) -> Workload {
    let web = rig.ns.create(manifest);
    wait_for_field(&web, "/status/phase", "Healthy");
    web
}

fn plugin(rig: &Rig, words: &[&str]) {
    run(rig.command("ARGO_ROLLOUTS_PLUGIN").args(words).args(["-n", rig.ns.name()]), "").ok();
}

fn images(web: &Workload) -> Vec<Value> {
    web.running_pods().iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect()
}

fn release_until_paused(rig: &Rig, web: &Workload) {
    plugin(rig, &["set", "image", "web", "app=app:2"]);
    wait_for_field(web, "/status/phase", "Paused");
}

fn abort(rig: &Rig, web: &Workload) {
    plugin(rig, &["abort", "web"]);
    wait_for_field(web, "/status/phase", "Degraded");
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn an_aborted_image_stays_aborted_when_config_changes_and_the_change_follows_its_undo() {
    let rig = start(|options| options);
    let web = deploy(&rig, manual());
    let stable = images(&web);
    release_until_paused(&rig, &web);
    abort(&rig, &web);
    rig.change(NEW);
    rig.wait_for_state(WEB, "waiting stopped-release");
    wait_until("the canary to go", || images(&web) == stable);
    assert_eq!((rig.replica_sets(&web), &web.get()["status"]["abort"]), (2, &json!(true)));

    plugin(&rig, &["undo", "web"]);
    wait_until("the change to be tried", || rig.replica_sets(&web) == 3);
    wait_for_field(&web, "/status/phase", "Paused");
    plugin(&rig, &["promote", "web"]);
    web.wait_until_holding("level", &[NEW, NEW]);
    assert_eq!(images(&web), stable);
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn a_change_waits_for_an_image_release_that_is_under_way() {
    let rig = start(|options| options);
    let web = deploy(&rig, manual());
    release_until_paused(&rig, &web);
    rig.change(NEW);
    rig.wait_for_state(WEB, "waiting stopped-release");
    assert_eq!((rig.replica_sets(&web), &web.get()["status"]["currentStepIndex"]), (2, &json!(1)));

    plugin(&rig, &["promote", "web"]);
    wait_until("the change to be tried", || rig.replica_sets(&web) == 3);
    wait_for_field(&web, "/status/phase", "Paused");
    plugin(&rig, &["promote", "web"]);
    web.wait_until_holding("level", &[NEW, NEW]);
    rig.wait_for_state(WEB, "current");
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn a_change_that_is_aborted_and_then_reverted_leaves_every_pod_on_the_old_value() {
    let rig = start(|options| options);
    let web = deploy(&rig, manual());
    rig.change(NEW);
    wait_for_field(&web, "/status/phase", "Paused");
    abort(&rig, &web);
    // The stable ReplicaSet grows back, and its new pod reads the rejected value.
    wait_for_field(&web, "/status/updatedReplicas", Value::Null);
    web.wait_until_holding("level", &[NEW, OLD]);
    rig.change(OLD);
    wait_until("every pod to hold the old value", || {
        if web.get()["status"]["phase"] == "Paused" {
            plugin(&rig, &["promote", "web"]);
        }
        web.held("level") == [OLD, OLD]
    });
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn with_pins_an_abort_restores_the_config_too() {
    let rig = start(|options| options.flag("--pin", "all"));
    let web = deploy(&rig, manual());
    rig.change(NEW);
    wait_for_field(&web, "/status/phase", "Paused");
    web.wait_until_holding("level", &[NEW, OLD]);
    plugin(&rig, &["abort", "web"]);
    web.wait_until_holding("level", &[OLD, OLD]);
    wait_for_field(&web, "/status/phase", "Healthy");
    rig.wait_for_state(WEB, "rolled-back rolled-back");
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn an_analysis_that_fails_at_full_weight_halts_the_change() {
    let rig = start(|options| options.flag("--canaries", "1"));
    rig.files.write("verdict", r#"{"ok": false}"#);
    let provider = json!({"web": {"url": format!("{}/verdict", files::serve(&rig.files)), "jsonPath": "{$.ok}"}});
    let metric = json!({"name": "ok", "initialDelay": "3s", "successCondition": "result == true", "provider": provider});
    rig.ns.create(json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "AnalysisTemplate",
        "metadata": {"name": "check"}, "spec": {"metrics": [metric]},
    }));
    let steps =
        json!([{"setWeight": 100}, {"analysis": {"templates": [{"templateName": "check"}]}}]);
    let web = deploy(&rig, rollout(json!({"canary": {"steps": steps}})));
    let other = rig.ns.create(reader("other").annotation("restamp.dev/wave", "1"));
    other.wait_until_healthy();

    rig.change(NEW);
    wait_for_field(&web, "/status/phase", "Degraded");
    rig.wait_for_state("deploy/other", "waiting halted");
    assert_eq!((other.rollouts(), other.held("level")), (0, vec![OLD.to_owned()]));
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn a_manual_step_is_shown_holds_no_slot_and_is_no_canary() {
    let rig = start(|options| options.flag("--canaries", "1").flag("--max-rollouts", "1"));
    let web = deploy(&rig, manual());
    let other = rig.ns.create(reader("worker").replicas(3));
    other.wait_until_healthy();
    rig.change(NEW);
    other.wait_until_holding("level", &[NEW; 3]);
    wait_for_field(&web, "/status/phase", "Paused");
    rig.wait_for_state(WEB, "waiting cannot-move");

    let unrelated = rig.ns.config_map("unrelated", &[]);
    let third = rig.ns.create(restamp_testkit::deployment("third").env_from("configmap/unrelated"));
    unrelated.set("a", "b");
    third.wait_for_rollouts(1);
    plugin(&rig, &["promote", "web"]);
    rig.wait_for_state(WEB, "current");
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn blue_green_is_healthy_while_its_old_pods_stay() {
    let rig = start(|options| options);
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}], "clusterIP": "None"});
    rig.ns.create(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}),
    );
    let web = deploy(
        &rig,
        rollout(json!({"blueGreen": {"activeService": "web", "scaleDownDelaySeconds": 3600}})),
    );
    rig.change(NEW);
    web.wait_for_status("a healthy outcome", |status| status["last"]["outcome"] == "healthy");
    rig.ns.settle();
    assert_eq!((web.running_pods().len(), rig.replica_sets(&web)), (4, 2));
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn an_undo_to_before_the_first_stamp_returns_to_the_stable_replica_set() {
    let rig = start(|options| options);
    rig.ns.object().label("restamp.dev/enabled", None);
    wait_until("the API server to stop calling restamp", || {
        let created = rig.ns.api().dry_run().create(&rig.ns.place(manual())).ok();
        created["spec"]["template"]["metadata"]["annotations"].is_null()
    });
    let web = deploy(&rig, manual());
    let stable = web.get()["status"]["stableRS"].take();
    rig.ns.object().label("restamp.dev/enabled", "true");
    web.wait_for_ledger();
    rig.restamp.wait_admitting(rig.ns.name());
    rig.change(NEW);
    wait_for_field(&web, "/status/phase", "Paused");

    plugin(&rig, &["undo", "web"]);
    wait_for_field(&web, "/status/currentPodHash", stable);
    rig.ns.settle();
    assert_eq!((rig.replica_sets(&web), web.stamp()), (2, None));
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn a_quantity_that_argo_respells_is_no_change_of_template() {
    let rig = start(|options| options);
    let manifest = automatic().container(json!({"resources": {"limits": {"cpu": "1000m"}}}));
    let web = deploy(&rig, manifest.clone());
    rig.ns.object().annotate("restamp.dev/hold", "true");
    rig.change(NEW);
    rig.wait_for_state(WEB, "waiting hold");
    let stamp = web.stamp();
    // As the controller stores it, and then as it is typed.
    let respelt = manifest.clone().container(json!({"resources": {"limits": {"cpu": "1"}}}));
    for manifest in [respelt, manifest] {
        rig.ns.api().force_apply(&rig.ns.place(manifest)).ok();
        assert_eq!(web.stamp(), stamp);
    }
    assert_eq!(rig.replica_sets(&web), 1);
}

#[test]
#[ignore = "needs Argo Rollouts"]
fn a_restart_ends_the_wait_under_notify() {
    let rig = start(|options| options);
    let web = deploy(&rig, automatic().annotation("restamp.dev/on-change", "notify"));
    rig.change(NEW);
    rig.wait_for_state(WEB, "waiting notify");
    restamp_testkit::wait_until_clearly_later();
    plugin(&rig, &["restart", "web"]);
    web.wait_until_holding("level", &[NEW, NEW]);
    rig.wait_for_state(WEB, "current");
    assert_eq!(rig.replica_sets(&web), 1);
}
