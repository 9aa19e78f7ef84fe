//! A container that starts while a change waits gets that change, and keeps it after a revert.

use jiff::SignedDuration;
use restamp_testkit::{
    ControlPlane, Proxy, Workload, deployment, wait_until, wait_until_clearly_later,
};

use crate::scene::{HOLD, NEW, OLD, Scene, waits, web};

fn held_with_a_change(scene: &Scene) -> Workload {
    let web = scene.run(web().annotation(HOLD, "true"));
    scene.change(NEW);
    waits(&web, "hold");
    web
}

fn scale_up(web: &Workload) {
    web.scale(3);
    web.wait_until_holding("level", &[OLD, OLD, NEW]);
    wait_until_clearly_later();
}

fn restart_a_container(scene: &Scene, web: &Workload) {
    scene.kubelet.restart(&web.pods()[0], "app");
    assert_eq!(web.held("level"), [NEW, OLD]);
    wait_until_clearly_later();
}

#[test]
fn a_container_that_restarted_during_a_hold_is_replaced_although_restamp_was_killed() {
    let scene = Scene::start();
    let web = held_with_a_change(&scene);
    restart_a_container(&scene, &web);

    scene.restamp.kill();
    scene.change(OLD);
    web.annotate(HOLD, None);
    scene.restamp.restart();

    scene.expect(&web, &[OLD; 2], 1);
}

#[test]
fn a_change_and_its_revert_behind_a_stalled_watch_replace_a_container_that_started_between() {
    let proxy = Proxy::start(ControlPlane::shared());
    let scene =
        Scene::with(|options| options.paced().via(proxy.url()).flag("--watch-timeout", "10s"));
    let web = scene.run(web());
    // The watch that stalls has made progress, so only the time of its last event dates the stall.
    let watches = || proxy.count(|request| request.is("watch", "configmaps"));
    let before = watches();
    wait_until("a new watch", || watches() > before);
    scene.ns.settle();

    proxy.stall_watches();
    scene.change(NEW);
    restart_a_container(&scene, &web);
    scene.change(OLD);

    scene.expect(&web, &[OLD; 2], 1);
}

#[test]
fn a_node_with_a_skewed_clock_costs_one_rollout_and_the_event_says_why() {
    for minutes in [-10, 10] {
        let scene = Scene::start();
        scene.kubelet.skew_clock(SignedDuration::from_mins(minutes));
        let web = held_with_a_change(&scene);
        restart_a_container(&scene, &web);

        scene.change(OLD);
        web.annotate(HOLD, None);

        scene.expect(&web, &[OLD; 2], 1);
        let message = web.wait_for_event("RolledOut").message;
        assert!(message.contains("start times"), "{message}");
    }
}

#[test]
fn mixed_pods_that_wait_for_a_person_cost_no_request_while_nothing_happens() {
    let proxy = Proxy::start(ControlPlane::shared());
    let scene =
        Scene::with(|options| options.paced().via(proxy.url()).flag("--watch-timeout", "4s"));
    let rolled = scene.ns.create(deployment("rolled").env_from("configmap/app"));
    let web = held_with_a_change(&scene);
    scale_up(&web);
    web.wait_for_status("that it is mixed", |status| status["mixed"]["stale"] == 2);
    rolled.wait_for_status("that it is healthy", |status| status["last"]["outcome"] == "healthy");
    rolled.wait_until_confirmed();
    scene.ns.settle_and_confirm();

    let requests = proxy.requests_while_idle(scene.ns.api(), 2);
    assert!(requests.is_empty(), "{requests:#?}");
}
