//! A copy is as protected as its source, and lives no longer than it is of use.

use restamp_testkit::{COPY, ENABLED, Workload, deployment, json, secret, wait_for_eq};

use crate::scene::{APP, NEW, OLD, PIN, Scene, ends, reader};

const NO_BACKUP: &str = "velero.io/exclude-from-backup";

#[test]
fn ordinary_changes_leave_no_more_copies_than_a_quota_is_sized_for() {
    let scene = Scene::start();
    let web = scene.run(reader("web").merge(json!({"spec": {"revisionHistoryLimit": 0}})));

    for round in 1..=5 {
        scene.change(&round.to_string());
        web.wait_until_holding("level", &[&round.to_string()]);
        ends(&web, "healthy");
    }

    // That of its one revision, and the latest that nothing names.
    wait_for_eq("the copies", 2, || scene.copies().len());
}

/// A workload that has had two values of a Secret, and so has two copies of it.
fn rotated() -> (Scene, Workload) {
    let scene = Scene::with(|_, options| options.paced().flag("--pin-retention", "1s"));
    let secret = scene.ns.secret("db", &[("level", OLD)]);
    let web = scene.run(deployment("web").env_from("secret/db"));
    secret.set("level", NEW);
    scene.expect(&web, &[NEW], 1);
    assert_eq!(scene.copies().len(), 2);
    (scene, web)
}

/// The copy that a pod reads stays until that pod has gone, whatever templates and revisions name.
#[track_caller]
fn assert_swept(scene: &Scene, web: &Workload) {
    let read = web.pin("secret/db").unwrap();
    wait_for_eq("the copies", [read].into(), || -> std::collections::BTreeSet<_> {
        scene.copies()
    });
    scene.wait_until_pinned(web, "secret/db", false);
    scene.delete_pod(&web.pods()[0]);
    wait_for_eq("the copies", 0, || scene.copies().len());
    web.wait_until_holding("level", &[NEW]);
}

#[test]
fn copies_go_once_the_grant_is_narrowed() {
    let (mut scene, web) = rotated();

    scene.restamp.terminate();
    scene.restamp = scene.restamp.replica().flag("--allow-pin", "configmaps").start();

    assert_swept(&scene, &web);
}

#[test]
fn copies_go_once_the_namespace_is_unlabelled() {
    let (scene, web) = rotated();

    scene.ns.object().label(ENABLED, None);

    assert_swept(&scene, &web);
}

#[test]
fn copies_go_once_their_source_refuses_to_be_pinned() {
    let (scene, web) = rotated();

    scene.ns.source(secret("db", &[])).annotate(PIN, "Off");

    assert_swept(&scene, &web);
}

#[test]
fn a_copy_stays_out_of_the_backups_that_its_source_stays_out_of() {
    let scene =
        Scene::with(|_, options| options.as_admin().flag("--pin-labels", "a.example/skip, b"));
    let labelled = secret("db", &[]).label(NO_BACKUP, "true").label("b", "1").label("team", "shop");
    scene.ns.create(labelled);

    scene.ns.create(deployment("web").replicas(0).env_from("secret/db"));

    let labels = scene.ns.copies()[0]["metadata"]["labels"].clone();
    assert_eq!(labels, json!({COPY: "true", NO_BACKUP: "true", "b": "1"}));
}

#[test]
fn a_pinned_pod_names_its_sources_where_cleaners_look_and_gets_nothing_by_it() {
    let scene = Scene::start();
    scene.ns.secret("db", &[("password", OLD)]);

    let web = scene.run(reader("web").env_from("secret/db"));

    let spec = web.pods()[0]["spec"].clone();
    let volume = spec["volumes"].as_array().unwrap().last().unwrap();
    let [config, secret] = [0, 1].map(|at| &volume["projected"]["sources"][at]);
    for (part, name, source) in
        [(&config["configMap"], "app", APP), (&secret["secret"], "db", "secret/db")]
    {
        assert_eq!(
            json!([part["name"], part["optional"], part["items"][0]["key"]]),
            json!([name, true, web.pin(source)])
        );
    }
    assert!(!spec["containers"].to_string().contains(volume["name"].as_str().unwrap()));
}
