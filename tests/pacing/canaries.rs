//! Canaries, halts and repairs.

use restamp_testkit::Workload;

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
