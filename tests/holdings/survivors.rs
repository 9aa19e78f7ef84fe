//! A workload that is created over pods which outlived it keeps them, unless they hold old config.

use restamp_testkit::{Manifest, Object, Value, Workload, json, path, stateful_set, wait_until};

use crate::scene::{NEW, OLD, Scene, web};

fn db() -> Manifest {
    stateful_set("db").replicas(2).env_from("configmap/app")
}

fn orphan(scene: &Scene) {
    scene.ns.kubectl(&["delete", "statefulset/db", "--cascade=orphan"]).ok();
}

#[test]
fn a_stateful_set_that_gained_a_reference_is_orphaned_and_applied_again_with_no_restart() {
    let scene = Scene::start();
    scene.ns.secret("tls", &[("key", "1")]);
    let live = scene.run(db());
    let manifest = db().volume("secret/tls");
    scene.ns.api().replace(&scene.ns.place(&manifest)).ok();
    live.wait_until_holding("secret/tls/key", &["1", "1"]);
    live.wait_until_healthy();
    let pods = live.pod_uids();

    orphan(&scene);
    scene.run(manifest);

    scene.expect(&live, &[OLD; 2], 1);
    assert_eq!(live.pod_uids(), pods);
}

#[test]
fn orphans_whose_config_changed_meanwhile_are_replaced_once() {
    let scene = Scene::start();
    scene.run(db());
    orphan(&scene);
    scene.change(NEW);

    let live = scene.ns.create(db());

    scene.expect(&live, &[NEW; 2], 1);
}

/// Its pods, its ReplicaSets and itself: the order in which Velero restores them, without owners.
fn back_up(scene: &Scene, web: &Workload) -> Vec<Value> {
    let export = |version, kind, listed: &Value| {
        let name = listed["metadata"]["name"].as_str().unwrap();
        Object::at(scene.ns.plane(), path(version, kind, scene.ns.name(), name)).export()
    };
    let mut backup: Vec<_> = web.pods().iter().map(|pod| export("v1", "Pod", pod)).collect();
    backup.extend(web.revisions().iter().map(|set| export("apps/v1", "ReplicaSet", set)));
    backup.push(web.export());
    backup
}

#[test]
fn a_restore_from_a_backup_that_predates_restamp_replaces_no_pod() {
    let scene = Scene::start();
    let backup = scene.before_installing(|| {
        let web = scene.run(web());
        let backup = back_up(&scene, &web);
        web.delete();
        wait_until("the pods to go", || scene.ns.list("v1", "Pod").is_empty());
        backup
    });
    assert!(!json!(backup).to_string().contains("restamp.dev/"));

    let mut pods = Vec::new();
    for object in backup {
        let mut restored = scene.ns.api().manager("velero-server").create(&object).ok();
        if restored["kind"] == "Pod" {
            pods.push(restored["metadata"]["uid"].take());
        }
    }

    let web = scene.ns.workload(web());
    scene.expect(&web, &[OLD; 2], 0);
    assert_eq!((web.pod_uids(), web.revisions().len()), (pods, 1));
    scene.change(NEW);
    scene.expect(&web, &[NEW; 2], 1);
}
