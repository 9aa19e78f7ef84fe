//! Rollouts that the workload's own settings, or its own broken pod, keep from moving.

use restamp_testkit::{Workload, deployment, json, path, stateful_set, wait_until};

use crate::{
    nodes::CRASH,
    scene::{Scene, ends, waits},
};

#[test]
fn on_delete_a_partition_and_a_users_pause_show_as_stale_and_hold_no_slot() {
    let scene = Scene::start(&[("--max-rollouts", "1"), ("--canaries", "0")]);
    let strategy = |strategy| json!({"spec": {"updateStrategy": strategy}});
    let on_delete =
        scene.add(stateful_set("on-delete").merge(strategy(json!({"type": "OnDelete"}))));
    let partition = strategy(json!({"rollingUpdate": {"partition": 1}}));
    let partitioned = scene.add(stateful_set("partitioned").replicas(2).merge(partition));
    let paused = scene.add(deployment("paused"));
    let (idle, web) = (scene.idle("idle", &[]), scene.add(deployment("web")));
    scene.wait_until_healthy([&on_delete, &partitioned, &paused, &web]);
    paused.patch(json!({"spec": {"paused": true}}));
    scene.nodes.stall([&web]);

    scene.change("debug");

    web.wait_for_rollouts(1);
    idle.wait_for_rollouts(1);
    for workload in [&on_delete, &partitioned, &paused] {
        waits(workload, "cannot-move");
    }
    scene.wait_for_metric("stale_workloads", &[("reason", "cannot-move")], 3);
    scene.wait_for_metric("rollouts_in_flight", &[], 1);
    scene.wait_for_metric("rollout_results_total", &[("result", "healthy")], 0);
    assert_eq!(paused.get()["spec"]["paused"], true);

    paused.patch(json!({"spec": {"paused": false}}));
    delete_first_pod(&scene, &on_delete);
    for workload in [&paused, &on_delete] {
        ends(workload, "healthy");
        wait_until("the wait to end", || workload.status()["waiting"].is_null());
    }
    assert_eq!(partitioned.status()["last"]["outcome"], "blocked");
}

#[test]
fn the_repair_of_a_parallel_stateful_set_needs_no_help_and_gets_no_warning_of_a_stuck_pod() {
    let scene = Scene::start(&[]);
    let parallel = json!({"spec": {"podManagementPolicy": "Parallel"}});
    let db = scene.add(stateful_set("db").merge(parallel));
    scene.wait_until_healthy([&db]);
    scene.change(CRASH);
    ends(&db, "failed");

    scene.change("fixed");

    db.wait_until_holding("level", &["fixed"]);
    ends(&db, "healthy");
    let events = db.events();
    assert!(events.iter().all(|event| event.reason != "PodStuck"), "{events:#?}");
}

fn delete_first_pod(scene: &Scene, set: &Workload) {
    scene.ns.api().delete(&path("v1", "Pod", scene.ns.name(), &format!("{}-0", set.name()))).ok();
}

#[test]
fn a_fix_moves_a_broken_stateful_sets_stamp_at_once_and_its_stuck_pod_is_deleted() {
    let scene = Scene::start(&[]);
    let db = scene.add(stateful_set("db").annotation("restamp.dev/min-interval", "1h"));
    scene.wait_until_healthy([&db]);
    scene.change(CRASH);
    ends(&db, "failed");

    scene.change("fixed");

    db.wait_for_rollouts(2);
    assert!(db.wait_for_event("PodDeleted").message.contains("db-0"));
    db.wait_until_holding("level", &["fixed"]);
    ends(&db, "healthy");
}
