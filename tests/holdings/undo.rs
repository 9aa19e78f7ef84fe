//! Going back to an earlier revision keeps its pods, and restamp does not hide what they hold.

use restamp_testkit::{Value, Workload, json, wait_until};

use crate::scene::{BROKEN_IMAGE, NEW, OLD, Scene, waits, web};

/// Returns the uids of the pods that go on serving.
fn release_a_broken_image(web: &Workload) -> Vec<Value> {
    let pods = web.pod_uids();
    web.set_image(BROKEN_IMAGE);
    wait_until("a pod of the new release", || web.running_pods().len() == 3);
    pods
}

/// As Ansible's `k8s_rollback` does it: the ReplicaSet's template whole, and no field manager.
fn roll_back_as_ansible(scene: &Scene, web: &Workload) {
    let previous = web.revisions().into_iter().nth_back(1).unwrap();
    let revision = &previous["metadata"]["annotations"]["deployment.kubernetes.io/revision"];
    let annotations = json!({"deployment.kubernetes.io/revision": revision});
    let patch = json!([
        {"op": "replace", "path": "/spec/template", "value": previous["spec"]["template"]},
        {"op": "replace", "path": "/metadata/annotations", "value": annotations},
    ]);
    scene.ns.api().manager("").json_patch(web.path(), &patch).ok();
}

#[test]
fn ansibles_rollback_of_an_adopted_workload_returns_to_the_old_replica_set() {
    let scene = Scene::start();
    let web = scene.before_installing(|| scene.run(web()));
    web.wait_for_ledger();
    let pods = release_a_broken_image(&web);

    roll_back_as_ansible(&scene, &web);

    scene.expect(&web, &[OLD; 2], 2);
    assert_eq!((web.revisions().len(), web.pod_uids()), (2, pods));
}

#[test]
fn ansibles_rollback_of_a_release_that_brought_the_first_stamp_returns_there_too() {
    let scene = Scene::start();
    // The release comes within the quiet period, which ends when Ansible replaces the annotations.
    let manifest = web().annotation("restamp.dev/quiet-period", "1h");
    let web = scene.before_installing(|| scene.run(manifest));
    web.wait_for_ledger();
    let pods = web.pod_uids();
    scene.config.set("level", NEW);
    release_a_broken_image(&web);
    assert!(web.stamp().is_some());

    roll_back_as_ansible(&scene, &web);

    waits(&web, "rolled-back");
    assert_eq!((web.revisions().len(), web.pod_uids()), (2, pods));
}

/// The config changes during a failed release, and an undo goes back to pods that lack the change.
fn undo_to_pods_with_old_config(scene: &Scene) -> Workload {
    let web = scene.run(web());
    let pods = release_a_broken_image(&web);
    scene.change(NEW);
    web.wait_for_rollouts(2);

    scene.ns.kubectl(&["rollout", "undo", "deployment/web", "--to-revision=1"]).ok();

    let status = waits(&web, "rolled-back");
    assert_eq!(status["mixed"], json!({"stale": 2, "pods": 2}));
    assert_eq!((web.pod_uids(), web.held("level")), (pods, vec![OLD.to_owned(); 2]));
    web
}

#[test]
fn an_undo_sticks_across_a_kill_until_the_command_in_its_status_is_run() {
    let scene = Scene::start();
    let web = undo_to_pods_with_old_config(&scene);
    scene.restamp.restart();
    scene.ns.expect_rollouts(&[(&web, 3)]);
    assert_ne!(scene.state(&web), "current");

    let status = waits(&web, "rolled-back");
    let message = status["waiting"]["message"].as_str().unwrap();
    let (_, command) = message.split_once("run restamp ").unwrap();
    scene.restamp.run(&command.split(' ').collect::<Vec<_>>()).ok();

    scene.expect(&web, &[NEW; 2], 4);
}
