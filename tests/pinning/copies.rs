//! The life of a copy: made before it is named, made again if it is lost, and swept.

use std::collections::BTreeSet;

use restamp_testkit::{
    Fault, Manifest, PINS, Proxy, Value, config_map, json, path, wait_for_eq, wait_until,
};

use crate::scene::{APP, HOLD, NEW, OLD, Scene, reader, waits};

fn pins(workload: &Value) -> &Value {
    &workload["spec"]["template"]["metadata"]["annotations"][PINS]
}

#[test]
fn a_dry_run_gets_the_same_answer_and_makes_nothing() {
    let scene = Scene::start();
    let manifest = scene.ns.place(reader("web").replicas(0));

    let rehearsed = scene.ns.api().dry_run().create(&manifest).ok();

    assert!(pins(&rehearsed).is_string() && scene.copies().is_empty());
    assert_eq!(pins(&scene.ns.api().create(&manifest).ok()), pins(&rehearsed));
    assert_eq!(scene.copies().len(), 1);
}

#[test]
fn refused_writes_leave_a_bounded_number_of_copies() {
    let scene = Scene::start();
    // The API server validates after the webhook has answered.
    let invalid = scene.ns.place(reader("web").merge(json!({"spec": {"replicas": -1}})));

    for round in 0..70 {
        scene.change(&round.to_string());
        assert_eq!(scene.ns.api().create(&invalid).status, 422);
    }

    // A review that runs out of time uses up a place, and may have made nothing.
    let made = scene.copies().len();
    assert!((32..=64).contains(&made), "{made} copies");
}

#[test]
fn under_a_full_quota_the_source_is_read_live_with_a_warning_and_changes_arrive_and_pins_return() {
    let scene = Scene::start();
    scene.ns.settle();
    let full = json!({"count/configmaps": "2"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}, "spec": {"hard": full}});
    let quota = scene.ns.create(Manifest(quota));
    let status = json!({"status": {"hard": full, "used": full}});
    scene.ns.api().patch(&format!("{}/status", quota.path()), &status).ok();
    wait_until("the quota to take effect", || {
        scene
            .ns
            .api()
            .dry_run()
            .create(&scene.ns.place(config_map("more", &[])))
            .body
            .to_string()
            .contains("exceeded quota")
    });

    let answer = scene.ns.api().create(&scene.ns.place(reader("web")));

    assert!(answer.is_ok() && answer.warnings.concat().contains("raise the quota"), "{answer:?}");
    let web = scene.ns.workload(reader("web"));
    scene.expect(&web, &[OLD], 0);
    scene.change(NEW);
    scene.expect(&web, &[NEW], 1);
    assert!(web.wait_for_event("NotPinned").is_warning);
    scene.wait_for_output(
        "status",
        "unprotected: new pods read configmap/app live: a ResourceQuota",
    );

    quota.delete();
    scene.wait_until_pinned(&web, APP, true);
    assert_eq!(web.rollouts(), 1);
}

#[test]
fn a_deleted_copy_is_made_again_and_a_deleted_source_stops_no_pod() {
    let scene = Scene::start();
    let web = scene.run(reader("web"));
    let copies = scene.copies();

    scene.ns.source(config_map(&web.pin(APP).unwrap(), &[])).delete();
    wait_for_eq("the copies", copies, || scene.copies());
    scene.config.delete();
    scene.kubelet.restart(&web.pods()[0], "app");
    web.scale(2);

    scene.expect(&web, &[OLD; 2], 0);
}

#[test]
fn a_pod_whose_copy_cannot_be_made_again_reads_the_source() {
    let scene = Scene::start();
    let web = scene.run(reader("web").annotation(HOLD, "true"));
    scene.change(NEW);
    waits(&web, "hold");

    scene.ns.source(config_map(&web.pin(APP).unwrap(), &[])).delete();
    scene.ns.settle();
    web.scale(2);

    web.wait_until_holding("level", &[OLD, NEW]);
    web.annotate(HOLD, None);
    scene.expect(&web, &[NEW; 2], 1);
}

#[test]
fn the_sweep_takes_only_what_no_revision_or_pod_names_and_nothing_after_a_failed_list() {
    let mut proxy = None;
    let scene = Scene::with(|ns, options| {
        options
            .paced()
            .flag("--pin-retention", "1s")
            .via(proxy.insert(Proxy::start(ns.plane())).url())
    });
    let failing = proxy
        .as_ref()
        .unwrap()
        .inject(Fault::Status(500), |request| request.resource == "controllerrevisions");
    let web = scene.run(reader("web").merge(json!({"spec": {"revisionHistoryLimit": 1}})));
    let mut bare = web.pods().remove(0);
    bare = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": bare["spec"]});
    let bare = scene.ns.create(Manifest(bare));
    let mut names = vec![web.pin(APP).unwrap()];
    for round in 1..=4 {
        scene.change(&round.to_string());
        web.wait_until_holding("level", &[&round.to_string()]);
        web.wait_for_status("that it is healthy", |status| status["last"]["outcome"] == "healthy");
        names.push(web.pin(APP).unwrap());
    }
    wait_for_eq("its revisions", 2, || web.revisions().len());
    let failures = || scene.restamp.metrics().sum("restamp_failures_total", &[("reason", "sweep")]);
    let before = failures();
    wait_until("two retentions of failed rounds", || failures() > before + 8.0);
    assert_eq!(scene.copies().len(), 5);

    failing.lift();
    let of = |which: &[usize]| BTreeSet::from_iter(which.iter().map(|at| names[*at].clone()));
    wait_for_eq("the copies", of(&[0, 3, 4]), || scene.copies());
    scene.restamp.restart();
    bare.delete();
    wait_for_eq("the copies", of(&[3, 4]), || scene.copies());
    scene.ns.kubectl(&["rollout", "undo", "deploy/web"]).ok();
    web.wait_until_holding("level", &["3"]);

    web.delete();
    for kind in
        [path("apps/v1", "ReplicaSet", scene.ns.name(), ""), path("v1", "Pod", scene.ns.name(), "")]
    {
        scene.ns.api().delete(&kind).ok();
    }
    wait_for_eq("the copies", of(&[]), || scene.copies());
}
