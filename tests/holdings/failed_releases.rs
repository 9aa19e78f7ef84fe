//! A release whose pods never run does not erase what the old pods were given.

use restamp_testkit::{
    Manifest, Source, Workload, deployment, json, repository, run, tool, wait_until,
    wait_until_clearly_later,
};

use crate::scene::{OLD, Scene, waits, web};

const PASSWORD: &str = "secret/db/password";

fn first_release() -> Manifest {
    web().env_key("secret/db", "password")
}

fn helm(scene: &Scene, arguments: &[&str], values: &str) {
    let mut helm = scene.ns.plane().command(tool("helm"));
    run(helm.args(arguments).args(["--namespace", scene.ns.name()]), values).ok();
}

fn release(scene: &Scene, manifest: Manifest) {
    let chart = repository().join("tests/holdings/chart").display().to_string();
    let values = json!({"workload": *manifest}).to_string();
    helm(scene, &["upgrade", "--install", "web", &chart, "--values=-"], &values);
}

/// Installs the first release, and upgrades to `next`, which leaves the old pods serving.
fn fail_to_release(scene: &Scene, next: Manifest) -> (Source, Workload) {
    let db = scene.ns.secret("db", &[("password", "old")]);
    release(scene, first_release());
    let web = scene.ns.workload(web());
    web.wait_until_holding(PASSWORD, &["old", "old"]);
    release(scene, next);
    wait_until("a pod of the new release", || web.pods().len() == 3);
    wait_until_clearly_later();
    (db, web)
}

fn roll_back(scene: &Scene) {
    helm(scene, &["rollback", "web"], "");
}

#[test]
fn with_defaults_a_password_that_rotated_behind_an_absent_key_reaches_the_pods_on_rollback() {
    let scene = Scene::with_defaults();
    let (db, web) = fail_to_release(&scene, first_release().env_key("secret/db", "absent"));
    waits(&web, "missing-source");
    db.set("password", "new");
    assert_ne!(scene.state(&web), "current");

    roll_back(&scene);

    web.wait_until_holding(PASSWORD, &["new", "new"]);
    web.wait_until_confirmed();
    // The first ReplicaSet, the failed one, and one for the new password.
    assert_eq!(web.revisions().len(), 3);
}

#[test]
fn it_reaches_them_even_if_restamp_misses_the_rotation_and_the_rollback() {
    let scene = Scene::start();
    let (db, web) = fail_to_release(&scene, first_release().env_key("secret/db", "absent"));
    scene.restamp.kill();
    db.set("password", "new");
    wait_until_clearly_later();
    roll_back(&scene);
    web.wait_until_healthy();
    assert_eq!(web.held(PASSWORD), ["old", "old"]);

    scene.restamp.restart();

    web.wait_until_holding(PASSWORD, &["new", "new"]);
    scene.expect(&web, &[OLD, OLD], 3);
}

#[test]
fn with_no_rotation_the_rollback_keeps_the_old_pods() {
    let scene = Scene::start();
    let next = deployment("web").replicas(2).env_key("secret/db", "absent");
    let (_, web) = fail_to_release(&scene, next);
    waits(&web, "missing-source");
    let old_pods: Vec<_> =
        web.running_pods().iter().map(|pod| pod["metadata"]["uid"].clone()).collect();

    roll_back(&scene);

    web.wait_until_healthy();
    scene.expect(&web, &[OLD, OLD], 2);
    assert_eq!((web.revisions().len(), web.pod_uids()), (2, old_pods));
}
