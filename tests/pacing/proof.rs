//! What it takes to prove a change, and how fast it spreads after that.

use std::time::Duration;

use restamp_testkit::{ControlPlane, Fault, PodState, Proxy, wait_until};

use crate::scene::{Scene, ends, split, waits};

#[test]
fn without_first_pods_those_that_crash_20_seconds_after_ready_break_two() {
    let scene = Scene::with(|options| options.with_defaults().without_first_pods());
    let fleet = scene.fleet(4);
    scene.nodes.set(&fleet, Some(PodState::CrashAfter(Duration::from_secs(20))));

    scene.change("debug");

    assert_eq!((split(&fleet, "halted").0.len(), scene.nodes.victims()), (2, 2));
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
fn a_canary_proves_nothing_while_its_pods_cannot_be_listed() {
    let proxy = Proxy::start(ControlPlane::shared());
    let scene = Scene::with(|options| options.paced().flag("--canaries", "1").via(proxy.url()));
    let fleet = scene.fleet(2);
    let refusal =
        proxy.inject(Fault::Status(403), |r| r.is("list", "pods") && r.uri.contains("web-"));
    scene.change("debug");
    let (canary, rest) = split(&fleet, "canary");
    canary[0].wait_until_holding("level", &["debug"]);

    refusal.wait_for_hits(1);
    scene.ns.expect_rollouts(&[(rest[0], 0)]);
    drop(refusal);

    rest[0].wait_until_holding("level", &["debug"]);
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
