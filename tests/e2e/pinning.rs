//! Pins on a real kubelet: a ConfigMap and a Secret, each read as a variable and as a file.

use restamp_testkit::{Manifest, Value, json, secret};

use crate::{
    apps::nginx,
    cluster::{CLUSTER, NAMESPACE},
    stage::{App, Scene, scene},
};

const HOLD: &str = "restamp.dev/hold";
/// It serves its two variables, and its two files as they are at each request. It exits on the value `crash`.
const SERVER: &str = r"mkdir -p /tmp/cgi-bin && cd /tmp
    case $VALUE_0$VALUE_1 in *crash*) exit 1; esac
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
        .annotation("restamp.dev/pin", "all")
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
    // The shell may die with its container before it has exited.
    _ = CLUSTER
        .kubectl(NAMESPACE, &["exec", crate::cluster::name(&pod), "--", "sh", "-c", "kill 1"]);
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
    let revisions = || {
        apps.each_ref().map(|app| {
            app.get()["metadata"]["annotations"]["deployment.kubernetes.io/revision"]
                .as_str()
                .unwrap()
                .parse::<u32>()
                .unwrap()
                - 1
        })
    };
    let set_config = |text: &str| apps[0].configure(json!({"text": text}));
    let set_secret =
        |text: &str| drop(scene.api.patch(&secret, &json!({"stringData": {"text": text}})).ok());

    for set in [&set_config as &dyn Fn(&str), &set_secret] {
        apps.iter().for_each(|app| drop(serves(app, "old")));
        let before: u32 = revisions().iter().sum();
        set("crash");
        restamp_testkit::wait_within(
            crate::cluster::PATIENCE,
            "two rollouts and two rollbacks",
            || {
                if revisions().iter().sum::<u32>() == before + 4 {
                    Ok(())
                } else {
                    Err(format!("{:?}", revisions()))
                }
            },
        );
        apps.iter().for_each(|app| drop(serves(app, "old")));
        set("old");
        apps.iter().for_each(|app| {
            app.wait_for_status("that nothing waits", |status| status["waiting"].is_null())
        });
        assert_eq!(revisions().iter().sum::<u32>(), before + 4);
    }
}
