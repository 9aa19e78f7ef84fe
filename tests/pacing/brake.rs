//! The pause ConfigMap, and the commands that edit it.

use restamp_testkit::{Source, config_map, deployment};

use crate::scene::{Scene, waits};

fn pause_by_hand(scene: &Scene, key: &str) -> Source {
    let own = scene.ns.plane().namespace_named(&scene.restamp.namespace(), None);
    own.create_source(config_map(&format!("{}-pause", scene.restamp.name()), &[(key, "sale")]))
}

/// The pause has a watch of its own, so a change that follows it may be seen first.
pub fn wait_until_paused(scene: &Scene) {
    let config = scene.ns.config_map("probe", &[]);
    let probe = deployment("probe").replicas(0).env_from("configmap/probe");
    let probe = scene.ns.create(probe.annotation("restamp.dev/hold", "true"));
    config.set("level", "debug");
    waits(&probe, "paused");
    probe.delete();
}

#[test]
fn a_pause_outlasts_a_restart_delays_no_users_write_and_ends_with_its_config_map() {
    let scene = Scene::start(&[]);
    let [web, api] = ["web", "api"].map(|name| scene.idle(name, &[]));
    let brake = pause_by_hand(&scene, "cluster");
    wait_until_paused(&scene);

    scene.change("debug");
    assert!(waits(&web, "paused")["message"].to_string().contains("sale"));
    scene.restamp.restart();
    scene.wait_for_metric("stale_workloads", &[("reason", "paused")], 2);
    api.set_image("app:2");
    assert_eq!((web.rollouts(), api.rollouts()), (0, 1));

    brake.delete();
    scene.ns.expect_rollouts(&[(&web, 1), (&api, 1)]);
}
