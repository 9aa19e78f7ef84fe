//! Canaries, halts and repairs.

use restamp_testkit::{PodState, Workload, deployment, json, secret, wait_until};

use crate::{
    nodes::CRASH,
    scene::{Scene, ends, split, waits},
};

fn rollouts(fleet: &[Workload]) -> Vec<u64> {
    let mut counts: Vec<_> = fleet.iter().map(Workload::rollouts).collect();
    counts.sort();
    counts
}

#[test]
fn the_rest_wait_until_both_canaries_are_healthy_and_canaries_have_running_pods() {
    let scene = Scene::start(&[]);
    let idle = scene.idle("a-idle", &[]);
    let fleet = scene.fleet(4);
    scene.nodes.stall(&fleet);

    scene.change("debug");
    let (canaries, _) = split(&fleet, "canary");
    assert_eq!(canaries.len(), 2);
    waits(&idle, "canary");

    scene.nodes.resume([canaries[0]]);
    ends(canaries[0], "healthy");
    scene.ns.settle();
    assert_eq!(rollouts(&fleet), [0, 0, 1, 1]);

    scene.nodes.resume([canaries[1]]);
    fleet.iter().chain([&idle]).for_each(|workload| workload.wait_for_rollouts(1));
}

#[test]
fn when_the_canaries_crash_the_change_halts_and_a_revert_touches_only_them() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(4);

    scene.change(CRASH);
    let (canaries, spared) = split(&fleet, "halted");
    assert_eq!(canaries.len(), 2);
    assert!(canaries[0].wait_for_event("RolloutFailed").message.contains("CrashLoopBackOff"));
    let halt = spared[0].wait_for_event("Halted");
    assert!(halt.is_warning && halt.message.contains("configmap/app"), "{halt:?}");
    scene.wait_for_metric("halted_changes", &[], 1);
    scene.wait_for_metric("stale_workloads", &[("reason", "halted")], 2);
    scene.wait_for_metric("rollout_results_total", &[("result", "failed")], 2);

    scene.change("info");
    canaries.iter().for_each(|canary| canary.wait_for_rollouts(2));
    scene.wait_for_metric("halted_changes", &[], 0);
    scene.wait_for_metric("stale_workloads", &[], 0);
    assert_eq!(rollouts(&fleet), [0, 0, 2, 2]);
}

#[test]
fn a_halt_outlasts_a_restart_and_the_undo_of_a_canary() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(4);
    scene.change(CRASH);
    let (canaries, spared) = split(&fleet, "halted");

    scene.nodes.set([canaries[0]], Some(PodState::Ready));
    scene.ns.kubectl(&["rollout", "undo", "deployment", canaries[0].name()]).ok();
    scene.wait_until_healthy([canaries[0]]);
    scene.restamp.restart();

    scene.wait_for_metric("halted_changes", &[], 1);
    scene.ns.settle();
    assert!(spared.iter().all(|workload| workload.rollouts() == 0));
}

#[test]
fn a_halt_outlasts_what_happens_to_its_canaries() {
    let scene = Scene::start(&[]);
    let reader = |name: &str| {
        scene.ns.secret(name, &[]);
        scene.add(deployment(name).env_from(&format!("secret/{name}")))
    };
    let fleet = ["a", "b", "c", "d"].map(reader);
    scene.wait_until_healthy(&fleet);
    scene.change(CRASH);
    let (canaries, spared) = split(&fleet, "halted");

    canaries[0].delete();
    scene.ns.source(secret(canaries[1].name(), &[])).set("token", "rotated");
    canaries[1].wait_for_rollouts(2);
    // It was broken before, so this rollout says nothing about the token.
    ends(canaries[1], "unproven");

    scene.ns.settle();
    assert!(spared.iter().all(|workload| workload.rollouts() == 0));
    scene.wait_for_metric("stale_workloads", &[("reason", "halted")], 2);
}

#[test]
fn a_change_that_passed_its_canary_halts_when_more_than_a_quarter_fail() {
    let scene = Scene::start(&[("--canaries", "1"), ("--max-rollouts", "1")]);
    let fleet = scene.fleet(4);
    scene.nodes.stall(&fleet);
    scene.change("debug");
    let (canary, rest) = split(&fleet, "canary");

    scene.nodes.set(rest, Some(PodState::CrashLoop));
    scene.nodes.resume(canary);

    assert_eq!(split(&fleet, "halted").0.len(), 2);
}

#[test]
fn a_workload_that_was_already_unhealthy_proves_nothing_and_blocks_nobody() {
    let scene = Scene::start(&[("--canaries", "1")]);
    scene.change(CRASH);
    let broken = scene.add(deployment("a-broken"));
    wait_until("its pod to crash", || {
        json!(broken.pods()).to_string().contains("CrashLoopBackOff")
    });
    scene.nodes.set([&broken], Some(PodState::CrashLoop));

    scene.change("alone");
    broken.wait_for_rollouts(1);
    let fleet = scene.fleet(2);
    scene.change("debug");

    fleet.iter().for_each(|workload| _ = ends(workload, "healthy"));
    broken.wait_for_rollouts(2);
    let events = scene.ns.events();
    assert!(events.iter().all(|event| !event.is_warning), "{events:#?}");
}

#[test]
fn a_repair_goes_first_and_at_once_whatever_the_cap_window_and_interval() {
    let scene = Scene::start(&[("--max-rollouts", "1")]);
    let fleet = scene.fleet(3);
    scene.change(CRASH);
    let (failed, spared) = split(&fleet, "halted");
    assert_eq!(failed.len(), 2);
    failed[0].annotate("restamp.dev/min-interval", "1h");
    failed[1].annotate("restamp.dev/window", crate::schedules::window_in(7200).0.as_str());
    scene.nodes.stall(failed.iter().copied());

    scene.change("fixed");
    failed.iter().for_each(|workload| workload.wait_for_rollouts(2));
    waits(spared[0], "canary");
    scene.wait_for_metric("actions_total", &[("reason", "repair")], 2);

    scene.nodes.resume(failed);
    spared[0].wait_for_rollouts(1);
}
