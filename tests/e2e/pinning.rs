//! Pins on a real kubelet: a ConfigMap and a Secret, each read as a variable and as a file.

use restamp_testkit::{Manifest, Value, config_map, is_ready, json, secret, wait_within};

use crate::{
    apps::nginx,
    cluster::{CLUSTER, NAMESPACE, PATIENCE, name},
    stage::{App, Scene, scene},
};

const HOLD: &str = "restamp.dev/hold";
const PIN: &str = "restamp.dev/pin";
/// It serves its two variables, and its two files as they are at each request. It exits on the value
/// `crash`, and on a Secret that differs from a third variable, if it has one.
const SERVER: &str = r"mkdir -p /tmp/cgi-bin && cd /tmp
    case $VALUE_0$VALUE_1 in *crash*) exit 1; esac
    [ ${VALUE_2:-$VALUE_1} = $VALUE_1 ] || exit 1
    printf '#!/bin/sh\necho; echo -n %s %s $(cat /etc/app/text) $(cat /etc/volume-2/text)\n' $VALUE_0 $VALUE_1 >cgi-bin/index.cgi
    chmod +x cgi-bin/index.cgi
    trap 'exit 0' TERM
    httpd -f -p 8080 & wait";

fn server(scene: &Scene, name: &str, source: &str) -> Manifest {
    let [config, secret] = ["configmap", "secret"].map(|kind| format!("{kind}/{source}"));
    let mut manifest = nginx(name, scene.tag).container(json!({"command": ["sh", "-c", SERVER]}));
    manifest.0["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"] = source.into();
    manifest
        .env_key(&config, "text")
        .env_key(&secret, "text")
        .volume(&secret)
        .annotation(PIN, "all")
}

/// The shell may die with its container before it has exited, so the result says nothing.
fn restart(pod: &Value) {
    _ = CLUSTER.kubectl(NAMESPACE, &["exec", name(pod), "--", "sh", "-c", "kill 1"]);
}

fn revision(app: &App) -> u32 {
    let annotations = &app.get()["metadata"]["annotations"];
    annotations["deployment.kubernetes.io/revision"].as_str().unwrap().parse().unwrap()
}

fn serves(app: &App, text: &str) -> Vec<Value> {
    app.wait_to_serve(&[text; 4].join(" "))
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn pinned_pods_keep_the_old_value_through_a_restart_and_a_scale_up_and_an_undo_brings_it_back() {
    let scene = scene();
    let secret = scene.create(secret("pinned", &[("text", "old")]));
    let app = scene
        .deploy(server(&scene, "pinned", "pinned").annotation(HOLD, "true"), &[("text", "old")]);
    let pod = serves(&app, "old").remove(0);

    app.configure(json!({"text": "new"}));
    scene.api.patch(&secret, &json!({"stringData": {"text": "new"}})).ok();
    app.wait_for_status("the hold", |status| {
        status["waiting"].to_string().contains("secret/pinned")
    });
    restart(&pod);
    app.wait_for_all("restart", |pod| match pod["status"]["containerStatuses"][0]["restartCount"]
        .as_u64()
    {
        Some(1..) => Ok(()),
        _ => Err("it has not restarted".into()),
    });
    app.patch(json!({"spec": {"replicas": 2}}));
    serves(&app, "old");

    app.patch(json!({"metadata": {"annotations": {HOLD: null}}, "spec": {"replicas": 1}}));
    serves(&app, "new");

    CLUSTER.kubectl(NAMESPACE, &["rollout", "undo", "deployment/pinned"]).ok();
    serves(&app, "old");
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn a_pinned_config_that_crashes_ends_with_every_workload_healthy() {
    let scene = scene();
    let secret = scene.create(secret("fleet", &[("text", "old")]));
    // With Recreate no old pod stays up, so only a rollback can make it healthy again.
    let manifest = |name| {
        server(&scene, name, "fleet").merge(json!({"spec": {"strategy": {"type": "Recreate"}}}))
    };
    let apps = [
        scene.deploy(manifest("fleet"), &[("text", "old")]),
        scene.deploy(manifest("fleet-2"), &[]),
        scene.deploy(manifest("fleet-3"), &[]),
    ];
    let revisions = || apps.each_ref().map(revision);
    let set_config = |text: &str| apps[0].configure(json!({"text": text}));
    let set_secret =
        |text: &str| drop(scene.api.patch(&secret, &json!({"stringData": {"text": text}})).ok());

    for set in [&set_config as &dyn Fn(&str), &set_secret] {
        apps.iter().for_each(|app| drop(serves(app, "old")));
        let before: u32 = revisions().iter().sum();
        set("crash");
        wait_within(PATIENCE, "two rollouts and two rollbacks", || {
            if revisions().iter().sum::<u32>() == before + 4 {
                Ok(())
            } else {
                Err(format!("{:?}", revisions()))
            }
        });
        apps.iter().for_each(|app| drop(serves(app, "old")));
        set("old");
        apps.iter().for_each(|app| {
            app.wait_for_status("that nothing waits", |status| status["waiting"].is_null())
        });
        assert_eq!(revisions().iter().sum::<u32>(), before + 4);
    }
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn the_first_bad_value_after_pins_are_turned_on_is_rolled_back() {
    let scene = scene();
    scene.create(secret("late", &[("text", "old")]));
    let recreate = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let manifest = server(&scene, "late", "late").annotation(PIN, "off").merge(recreate);
    let app = scene.deploy(manifest, &[("text", "old")]);
    let pod = serves(&app, "old").remove(0);

    app.patch(json!({"metadata": {"annotations": {PIN: "all"}}}));
    wait_within(PATIENCE, "the copies", || {
        let copies = CLUSTER.kubectl(NAMESPACE, &["get", "cm,secret", "-l", "restamp.dev/copy"]);
        let copies = copies.ok();
        (copies.matches("/late-").count() == 2).then_some(()).ok_or(copies)
    });
    assert_eq!((name(&serves(&app, "old")[0]), revision(&app)), (name(&pod), 1));
    app.configure(json!({"text": "crash"}));

    app.wait_for_status("the rollback", |status| status["waiting"]["reason"] == "rolled-back");
    serves(&app, "old");
    assert_eq!(revision(&app), 3);
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn a_stateful_set_recovers_from_a_rotation_whose_old_password_is_revoked_at_once() {
    let scene = scene();
    let password = scene.create(secret("db", &[("text", "old")]));
    // It stands for the database: a container that starts learns from it which password works.
    let accepted = scene.create(config_map("accepted", &[("text", "old")]));
    let manifest = server(&scene, "db", "db")
        .env_key("configmap/accepted", "text")
        .annotation("restamp.dev/ignore", "configmap/accepted")
        .annotation(HOLD, "true")
        .merge(json!({"kind": "StatefulSet", "spec": {"serviceName": "db", "replicas": 2}}));
    let app = scene.deploy(manifest, &[("text", "old")]);
    let pods = serves(&app, "old");

    scene.api.patch(&password, &json!({"stringData": {"text": "new"}})).ok();
    scene.api.patch(&accepted, &json!({"data": {"text": "new"}})).ok();
    pods.iter().for_each(restart);
    wait_within(PATIENCE, "both pods to be down", || {
        let ready = app.pods().into_iter().find(is_ready);
        ready.map_or(Ok(()), |pod| Err(name(&pod).to_owned()))
    });
    app.patch(json!({"metadata": {"annotations": {HOLD: null}}}));

    app.wait_to_serve("old new old new");
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn a_pod_starts_although_its_copy_was_deleted_and_cannot_be_made_again() {
    let scene = scene();
    scene.create(secret("swept", &[("text", "old")]));
    let app =
        scene.deploy(server(&scene, "swept", "swept").annotation(HOLD, "true"), &[("text", "old")]);
    let pod = serves(&app, "old").remove(0);
    app.configure(json!({"text": "new"}));
    app.wait_for_status("the hold", |status| status["waiting"]["reason"] == "hold");

    let copy = pod["spec"]["volumes"][0]["configMap"]["name"].as_str().unwrap();
    assert_ne!(copy, "swept");
    CLUSTER.kubectl(NAMESPACE, &["delete", "configmap", copy]).ok();
    app.wait_for_status("that it is unprotected", |status| status["unprotected"].is_string());
    app.patch(json!({"spec": {"replicas": 2}}));

    let (old, new) = (name(&pod), "new old new old");
    app.wait_for_all("serve their own config", |pod| {
        let (body, wanted) =
            (scene.fetch(pod)?, if name(pod) == old { "old old old old" } else { new });
        (body == wanted).then_some(()).ok_or(body)
    });
    assert_eq!(revision(&app), 1);
}
