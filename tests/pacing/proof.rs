//! What it takes to prove a change, and how fast it spreads after that.

use std::time::Duration;

use restamp_testkit::{PodState, RestampBuilder, Workload, deployment, wait_for, wait_until};

use crate::{
    nodes::CRASH,
    scene::{Scene, ends, split, waits},
};

#[test]
fn with_defaults_pods_that_crash_20_seconds_after_ready_break_two() {
    let scene = Scene::with(RestampBuilder::with_defaults);
    let fleet = scene.fleet(6);
    scene.nodes.set(&fleet, Some(PodState::CrashAfter(Duration::from_secs(20))));

    scene.change("debug");

    assert_eq!((split(&fleet, "halted").0.len(), scene.nodes.victims()), (2, 2));
}

#[test]
fn one_healthy_canary_does_not_prove_what_breaks_the_other() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(8);
    scene.nodes.stall(&fleet);
    scene.change(CRASH);
    let (canaries, rest) = split(&fleet, "canary");

    scene.nodes.set([canaries[0]], Some(PodState::Ready));
    scene.nodes.resume(rest);
    ends(canaries[0], "healthy");
    scene.nodes.resume([canaries[1]]);

    split(&fleet, "halted");
    scene.expect_victims(2);
}

#[test]
fn a_container_that_is_caught_terminated_has_crashed() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(3);
    scene.nodes.set(&fleet, Some(PodState::Terminated));

    scene.change("debug");

    for canary in split(&fleet, "halted").0 {
        ends(canary, "failed");
    }
    scene.expect_victims(2);
}

#[test]
fn readers_that_are_short_of_a_pod_are_canaries_when_there_is_no_better() {
    let scene = Scene::start(&[]);
    let fleet: Vec<_> =
        (0..5).map(|at| scene.add(deployment(&format!("web-{at}")).replicas(2))).collect();
    scene.wait_until_healthy(&fleet);
    scene.nodes.stall(&fleet);
    for workload in &fleet {
        workload.scale(3);
        let pending = wait_for("a third pod", || {
            workload.pods().into_iter().find(|pod| pod["status"]["phase"] == "Pending")
        });
        scene.nodes.never_start(&pending);
    }
    scene.nodes.resume(&fleet);

    scene.change(CRASH);

    let (canaries, _) = split(&fleet, "halted");
    canaries[0].wait_for_event("RolloutFailed");
    scene.expect_victims(2);
}

#[test]
fn no_more_are_in_flight_than_have_succeeded() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(9);
    let started = || -> Vec<&Workload> { fleet.iter().filter(|one| one.rollouts() > 0).collect() };
    scene.nodes.stall(&fleet);

    scene.change("debug");

    for count in [2, 4, 8, 9] {
        wait_until(&format!("{count} to start"), || started().len() >= count);
        scene.ns.settle();
        let started = started();
        assert_eq!(started.len(), count);
        scene.nodes.resume(started);
    }
}

#[test]
fn canaries_that_fail_after_their_soak_still_halt_the_change() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(6);
    scene.nodes.stall(&fleet);
    scene.change("debug");
    let (canaries, _) = split(&fleet, "canary");
    scene.nodes.resume(canaries.clone());
    wait_until("two more to start", || fleet.iter().filter(|one| one.rollouts() > 0).count() == 4);

    scene.nodes.set(canaries.clone(), Some(PodState::CrashLoop));
    for canary in &canaries {
        scene.nodes.restart(canary);
    }

    assert_eq!(split(&fleet, "halted").1.len(), 2);
}

#[test]
fn a_workloads_own_soak_outlasts_the_flags() {
    let scene = Scene::start(&[("--canaries", "1")]);
    let fleet = scene.fleet(2);
    for workload in &fleet {
        workload.annotate("restamp.dev/canary-soak", "1h");
    }
    scene.change("debug");
    let (canary, rest) = split(&fleet, "canary");
    canary[0].wait_until_holding("level", &["debug"]);
    for _ in 0..2 {
        scene.ns.settle();
    }
    waits(rest[0], "canary");

    canary[0].annotate("restamp.dev/canary-soak", None);

    rest[0].wait_until_holding("level", &["debug"]);
}
