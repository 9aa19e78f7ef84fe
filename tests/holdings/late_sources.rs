//! Pods that wait for a source start with its first version, whichever restamp reads first.

use restamp_testkit::{
    ControlPlane, Fault, Proxy, Source, Workload, deployment, wait_until_clearly_later,
};

use crate::scene::{NEW, OLD, Scene, waits};

/// The source arrives, the pod starts, and `edit` follows, all before restamp's read is answered.
fn during_one_slow_read(proxy: &Proxy, edit: impl FnOnce(&Source)) -> (Scene, Workload) {
    let scene = Scene::with(|options| options.paced().via(proxy.url()));
    let web = scene.ns.create(deployment("web").env_from("configmap/late"));
    waits(&web, "missing-source");

    let slow = proxy.inject(Fault::Hold, |r| r.is("get", "configmaps") && r.name == "late");
    let late = scene.ns.config_map("late", &[("level", OLD)]);
    web.wait_until_holding("level", &[OLD]);
    slow.wait_for_hits(1);
    wait_until_clearly_later();
    edit(&late);
    (scene, web)
}

#[test]
fn a_source_that_arrives_and_changes_during_one_slow_read_costs_one_rollout() {
    let proxy = Proxy::start(ControlPlane::shared());
    let (scene, web) = during_one_slow_read(&proxy, |late| late.set("level", NEW));

    scene.expect(&web, &[NEW], 1);
}

#[test]
fn a_source_that_came_and_went_during_one_slow_read_costs_one_rollout_when_it_returns_changed() {
    let proxy = Proxy::start(ControlPlane::shared());
    let (scene, web) = during_one_slow_read(&proxy, |late| late.delete());
    scene.ns.settle();

    scene.ns.config_map("late", &[("level", NEW)]);

    scene.expect(&web, &[NEW], 1);
}
