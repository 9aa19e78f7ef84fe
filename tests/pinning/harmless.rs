//! A pin never stops a pod that would have started or recovered without it.

use restamp_testkit::{
    Manifest, Mutator, Pods, Restamp, STAMP, Trouble, config_map, deployment, json, stateful_set,
    wait_for_eq,
};

use crate::{
    BINARY,
    scene::{APP, BAD, HOLD, NEW, OLD, PIN, Scene, reader, waits},
};

/// Without `rollingUpdate`, its controller makes a pod that the rollout has yet to reach from the old revision.
fn database(name: &str) -> Manifest {
    let strategy = json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}});
    stateful_set(name).replicas(3).env_from(APP).merge(strategy)
}

#[test]
fn a_stateful_set_recovers_from_a_rotation_whose_old_password_is_revoked_at_once() {
    let scene = Scene::quick();
    let all = [database("a"), stateful_set("b").replicas(3).env_from(APP)].map(|it| scene.run(it));

    scene.change(NEW);
    let _revoked = scene.kubelet.inflict(Trouble::Crash, Pods::all().holding(OLD));

    all.iter().for_each(|db| scene.expect(db, &[NEW; 3], 1));
}

#[test]
fn a_pod_that_is_drained_during_such_a_rotation_comes_back_on_the_new_password() {
    let scene = Scene::quick();
    let db = scene.run(database("db"));
    let slow = scene.kubelet.inflict(Trouble::Unready, Pods::only(&db.pods()[2]).holding(NEW));
    scene.change(NEW);
    db.wait_until_holding("level", &[OLD, OLD, NEW]);
    let _revoked = scene.kubelet.inflict(Trouble::CrashAtStart, Pods::all().holding(OLD));

    scene.delete_pod(&db.pods()[0]);

    db.wait_until_holding("level", &[NEW, OLD, NEW]);
    assert_ne!(db.pods()[0]["metadata"]["annotations"][STAMP], json!(db.stamp()));
    slow.lift();
    scene.expect(&db, &[NEW; 3], 1);
}

#[test]
fn a_pod_that_keeps_failing_on_its_pin_is_replaced_although_no_rollout_would_reach_it() {
    let scene = Scene::start().with_short_back_off();
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    let held = scene.run(reader("held").annotation(HOLD, "true"));
    let db = scene.run(stateful_set("db").env_from(APP).merge(on_delete));
    scene.change(NEW);
    waits(&held, "hold");
    waits(&db, "cannot-move");

    let _revoked = scene.kubelet.inflict(Trouble::Crash, Pods::all().holding(OLD));

    for workload in [&held, &db] {
        workload.wait_until_holding("level", &[NEW]);
        workload.wait_until_healthy();
        workload.wait_for_event("PodDeleted");
    }
    assert_eq!(held.rollouts(), 0);
}

#[test]
fn a_workload_that_is_down_on_its_pin_behind_a_halt_and_has_no_first_pod_is_freed_at_the_timeout() {
    let scene = Scene::with(|_, options| options.paced().flag("--rollout-timeout", "5s"))
        .with_short_back_off();
    let canary = scene.run(reader("canary").image("picky:1"));
    let web = scene.run(reader("web").annotation("restamp.dev/wave", "1"));
    let _bad = scene.kubelet.inflict(Trouble::Crash, Pods::all().running("picky:1").holding(NEW));
    scene.change(NEW);
    waits(&canary, "rolled-back");
    waits(&web, "halted");

    let _expired = scene.kubelet.inflict(Trouble::Crash, Pods::of(&web).holding(OLD));

    scene.expect(&web, &[NEW], 0);
}

#[test]
fn a_pod_from_before_pins_that_restarts_into_a_halted_value_is_given_the_old_one() {
    let scene = Scene::start().with_short_back_off();
    let canary = scene.run(reader("canary"));
    let web = scene.run(reader("web").annotation(PIN, "off").annotation("restamp.dev/wave", "1"));
    web.annotate(PIN, None);
    scene.wait_until_pinned(&web, APP, true);
    restamp_testkit::wait_until_clearly_later();
    scene.change(BAD);
    waits(&canary, "rolled-back");
    waits(&web, "halted");

    scene.kubelet.restart(&web.pods()[0], "app");

    web.wait_for_event("PodDeleted");
    scene.expect(&web, &[OLD], 0);
}

#[test]
fn an_account_that_lists_its_secrets_gets_pods_that_read_them_and_status_says_so() {
    let scene = Scene::start();
    scene.ns.secret("db", &[("password", OLD)]);
    let web = deployment("web").env_from("secret/db").env_from(APP);
    let account = scene.ns.create(json!({
        "apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "strict"},
        "secrets": [{"name": "db"}],
    }));
    let web = scene.run(web.pod(json!({"serviceAccountName": "strict"})));

    account.annotate("kubernetes.io/enforce-mountable-secrets", "true");

    let said = scene.wait_for_output("status", "unprotected: new pods read secret/db live");
    assert!(said.contains("enforce-mountable-secrets"), "{said}");
    web.scale(2);
    scene.expect(&web, &[OLD; 2], 0);
    scene.wait_until_pinned(&web, APP, true);
}

#[test]
fn a_sidecar_that_is_injected_later_and_mounts_the_whole_volume_has_every_file() {
    let scene = Scene::start();
    scene.config.set("other", NEW);
    let _injector = Mutator::mounting_whole_volume(&scene.ns);

    let web = scene.run(deployment("web").volume_with(APP, &[], json!({"subPath": "level"})));

    assert_eq!([web.held("/all/level"), web.held("/all/other")], [[OLD], [NEW]]);
    scene.wait_for_output("status", "1 pod unpinned");
}

#[test]
fn a_workload_that_is_restored_elsewhere_with_its_pods_starts_and_keeps_them() {
    let scene = Scene::start();
    let (ns, options) = Restamp::private(BINARY);
    let _kubelet = restamp_testkit::FakeKubelet::ready(&ns);
    let _restamp = options.paced().allow_pin().flag("--pin", "all").start();
    let db = scene.run(stateful_set("db").env_from(APP));
    let moved = |mut object: restamp_testkit::Value| {
        let kept =
            ["name", "labels", "annotations"].map(|key| (key, object["metadata"][key].take()));
        object["metadata"] = kept.into_iter().collect();
        object["status"] = json!({});
        Manifest(object)
    };
    let mut pod = db.pods().remove(0);
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());

    ns.config_map("app", &[("level", OLD)]);
    let uid = ns.create(moved(pod)).get()["metadata"]["uid"].take();
    let restored = ns.create(moved(db.get()));

    restored.wait_until_holding("level", &[OLD]);
    restored.wait_until_healthy();
    wait_for_eq("its own copy", 1, || ns.copies().len());
    ns.expect_rollouts(&[(&restored, 0)]);
    assert_eq!(restored.pod_uids(), [uid]);
}

#[test]
fn a_pod_whose_copy_a_cleaner_took_during_a_hold_is_replaced_and_status_says_why() {
    let scene = Scene::start().with_short_back_off();
    let web = scene.run(reader("web").annotation(HOLD, "true"));
    scene.change(NEW);
    waits(&web, "hold");

    scene.ns.source(config_map(&web.pin(APP).unwrap(), &[])).delete();
    scene.wait_for_output(
        "status",
        "unprotected: new pods read configmap/app live: the copy is gone",
    );
    let _crash = scene.kubelet.inflict(Trouble::Crash, Pods::only(&web.pods()[0]));

    web.wait_for_event("PodDeleted");
    scene.expect(&web, &[NEW], 0);
}

#[test]
fn seventy_sources_are_all_pinned() {
    let scene = Scene::start();
    let names =
        Vec::from_iter((0..70).map(|number| format!("a-rather-long-name-for-config-{number}")));
    let mut web = deployment("web").replicas(0);
    for name in &names {
        scene.ns.config_map(name, &[]);
        web = web.env_from(&format!("configmap/{name}"));
    }

    let web = scene.ns.create(web);

    assert!(names.iter().all(|name| web.pin(&format!("configmap/{name}")).is_some()));
}

#[test]
fn a_pod_that_starts_to_crash_with_no_count_moving_is_freed_from_its_pin() {
    let scene = Scene::start().with_short_back_off();
    let web = scene.run(reader("web").annotation(HOLD, "true"));
    let away = scene.kubelet.inflict(Trouble::NoImage, Pods::all());
    scene.delete_pod(&web.pods()[0]);
    scene.change(NEW);
    waits(&web, "hold");
    scene.ns.settle();

    let _revoked = scene.kubelet.inflict(Trouble::CrashAtStart, Pods::all().holding(OLD));
    away.lift();

    scene.expect(&web, &[NEW], 0);
}
