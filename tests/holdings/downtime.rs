//! What happened while no replica answered, or before restamp served the namespace.

use jiff::Timestamp;
use restamp_testkit::{
    ENABLED, RestampBuilder, Value, deployment, wait_until, wait_until_clearly_later,
};

use crate::scene::{NEW, OLD, Scene, web};

#[test]
fn a_workload_created_while_restamp_is_down_is_rolled_if_its_pods_predate_a_change() {
    let scene = Scene::start();
    scene.restamp.kill();
    let early = scene.run(web());
    scene.change(NEW);
    let late = scene.run(deployment("late").env_from("configmap/app"));

    scene.restamp.restart();

    scene.expect(&early, &[NEW; 2], 1);
    scene.expect(&late, &[NEW], 0);
}

#[test]
fn enabling_a_namespace_restarts_nothing_even_where_pods_predate_a_change() {
    let scene = Scene::labelled(None, RestampBuilder::paced);
    let web = scene.run(web());
    scene.change(NEW);

    scene.ns.object().label(ENABLED, "true");

    scene.expect(&web, &[OLD; 2], 0);
}

#[test]
fn nor_does_enabling_it_while_restamp_is_down() {
    let scene = Scene::start();

    let web = scene.before_installing(|| {
        let web = scene.run(web());
        scene.change(NEW);
        web
    });

    scene.expect(&web, &[OLD; 2], 0);
}

#[test]
fn a_change_and_its_revert_while_restamp_is_down_cost_a_rollout_only_where_a_container_started() {
    let scene = Scene::start();
    let still = scene.ns.create(deployment("still").env_from("configmap/app"));
    still.wait_until_healthy();
    let web = scene.run(web());
    scene.wait_until_past_doubt();
    scene.restamp.kill();
    scene.change(NEW);
    scene.kubelet.restart(&web.pods()[0], "app");
    wait_until_clearly_later();
    scene.change(OLD);
    assert_eq!(web.held("level"), [NEW, OLD]);

    scene.restamp.restart();

    scene.expect(&web, &[OLD; 2], 1);
    scene.expect(&still, &[OLD], 0);
}

#[test]
fn a_neighbours_unrecorded_change_does_not_widen_the_doubt_of_a_restart() {
    let scene = Scene::start();
    let other = scene.ns.config_map("other", &[("level", OLD)]);
    let slow = deployment("slow").replicas(0).annotation("restamp.dev/quiet-period", "1h");
    scene.ns.create(slow.env_from("configmap/other"));
    other.set("level", NEW);
    let web = scene.run(deployment("web").env_key("configmap/app", "level"));
    scene.wait_until_past_doubt();

    scene.restamp.terminate();
    scene.config.set("notes", "unread");
    scene.restamp.restart();

    scene.ns.settle();
    web.wait_until_confirmed();
    assert_eq!(web.rollouts(), 0);
}

/// Starts a pod, writes to a key that it does not read, and restarts restamp after `stop`.
fn an_unread_write_costs_nothing_across(stop: impl FnOnce(&Scene)) {
    let scene = Scene::start();
    let web = scene.run(deployment("web").env_key("configmap/app", "level"));
    let pods = web.pod_uids();
    scene.config.set("notes", "unread");
    scene.ns.settle();

    stop(&scene);
    scene.restamp.restart();

    scene.ns.settle();
    web.wait_until_confirmed();
    assert_eq!((web.rollouts(), web.pod_uids()), (0, pods));
}

#[test]
fn a_stop_just_after_a_write_to_an_unread_key_restarts_nothing() {
    an_unread_write_costs_nothing_across(|scene| _ = scene.restamp.terminate());
}

#[test]
fn nor_does_a_kill_once_the_lease_has_been_renewed() {
    an_unread_write_costs_nothing_across(|scene| {
        let written = Timestamp::now();
        wait_until("the Lease to tell of that write", || {
            let lease = scene.lease();
            let backlog = lease["metadata"]["annotations"]["restamp.dev/backlog"].as_str().unwrap();
            let backlog: Value = serde_json::from_str(backlog).unwrap();
            backlog["at"].as_str().unwrap().parse::<Timestamp>().unwrap() > written
        });

        scene.restamp.kill();
    });
}
