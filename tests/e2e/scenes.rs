use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use restamp_testkit::{Manifest, Value, json, wait_until};

use crate::{
    apps::{ON_CHANGE, httpd, nginx, nginx_conf, reloading, with_sidecar},
    cluster::stamp,
    stage::{App, Scene, scene},
};

fn deploy<'a>(scene: &'a Scene, manifest: Manifest) -> App<'a> {
    let app = scene.deploy(manifest, &[("nginx.conf", &nginx_conf("old")), ("spare", "")]);
    app.wait_to_serve("old");
    app
}

/// Each pod's UID, with how often its first container has restarted.
fn lives(pods: &[Value]) -> Vec<(Value, Value)> {
    let restarts = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].clone();
    pods.iter().map(|pod| (pod["metadata"]["uid"].clone(), restarts(pod))).collect()
}

fn helpers(pod: &Value) -> usize {
    pod["spec"]["ephemeralContainers"].as_array().map_or(0, Vec::len)
}

#[track_caller]
fn assert_verified(app: &App) {
    wait_until("the Reloaded Event", || app.events().contains("Reloaded"));
    assert!(!app.events().contains("unverified"), "{}", app.events());
}

/// Changes the config while a client keeps asking every pod, and expects the same pods to serve it.
fn reloads_under_load(scene: &Scene, app: &App, text: &str) -> Vec<Value> {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (workload, before, stop) = (app.get(), app.pods(), AtomicBool::new(false));
    let answers: Vec<Result<String, String>> = thread::scope(|scope| {
        let client = scope.spawn(|| {
            let pods = before.iter().cycle().take_while(|_| !stop.load(Ordering::Relaxed));
            let paced = pods.inspect(|_| thread::sleep(Duration::from_millis(20)));
            paced.map(|pod| scene.fetch(pod)).collect()
        });
        let stopper = StopOnDrop(&stop);
        app.configure(json!({"nginx.conf": nginx_conf(text)}));
        app.wait_to_serve(text);
        app.wait_until_done("reload");
        drop(stopper);
        client.join().unwrap()
    });
    let failed: Vec<_> = answers.iter().filter(|answer| answer.is_err()).collect();
    assert!(failed.is_empty(), "of {} requests, these failed: {failed:?}", answers.len());
    let new = answers.iter().filter(|answer| answer.as_deref() == Ok(text)).count();
    assert!(0 < new && new < answers.len(), "the client did not span the reload");
    println!("{} requests, none failed", answers.len());

    let after = app.pods();
    assert_eq!((lives(&after), stamp(&app.get())), (lives(&before), stamp(&workload)));
    assert_verified(app);
    after
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn a_changed_config_map_is_read_inside_a_new_pod() {
    let scene = scene();
    let app =
        scene.deploy(httpd("rolled", scene.tag).env_from("configmap/rolled"), &[("text", "old")]);
    let old = app.pods().remove(0);
    assert_eq!(scene.exec(&old, &["sh", "-c", "echo $text"]), "old\n");

    app.configure(json!({"text": "new"}));
    let new = app.wait_to_serve("new").remove(0);
    assert_ne!(new["metadata"]["uid"], old["metadata"]["uid"]);
    assert_eq!(scene.exec(&new, &["sh", "-c", "echo $text"]), "new\n");
    assert_eq!(app.get()["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn nginx_reloads_by_command_with_no_failed_request() {
    let scene = scene();
    let action = "exec nginx -e stderr -c /etc/app/nginx.conf -s reload";
    let app = deploy(&scene, reloading(nginx("command", scene.tag).replicas(3), action));
    assert!(reloads_under_load(&scene, &app, "new").iter().all(|pod| helpers(pod) == 0));
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn nginx_reloads_by_signal_with_no_failed_request() {
    let scene = scene();
    let app = deploy(&scene, reloading(nginx("signal", scene.tag).replicas(3), "signal HUP"));
    assert!(reloads_under_load(&scene, &app, "new").iter().all(|pod| helpers(pod) == 0));
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn an_image_with_no_shell_is_reloaded_twice_through_one_restricted_helper() {
    let scene = scene();
    let manifest = nginx("bare", scene.tag).image(&format!("restamp-e2e-no-shell:{}", scene.tag));
    let manifest = manifest.pod(json!({"securityContext": {"runAsUser": 101}}));
    let app = deploy(&scene, reloading(manifest, "signal HUP"));
    for text in ["second", "third"] {
        assert_eq!(helpers(&reloads_under_load(&scene, &app, text)[0]), 1);
    }
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn a_process_whose_user_only_the_image_knows_is_signalled_too() {
    let scene = scene();
    let manifest = nginx("user", scene.tag).image(&format!("restamp-e2e-no-shell:{}", scene.tag));
    let app = deploy(&scene, reloading(manifest, "signal HUP"));
    let pod = reloads_under_load(&scene, &app, "new").remove(0);
    let last = &pod["spec"]["ephemeralContainers"][helpers(&pod) - 1];
    assert_eq!(last["securityContext"]["runAsUser"], 101);
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn signal_term_restarts_the_container_and_keeps_the_pod() {
    let scene = scene();
    let app = deploy(&scene, reloading(nginx("term", scene.tag), "signal TERM"));
    let uid = app.pods()[0]["metadata"]["uid"].clone();

    app.configure(json!({"nginx.conf": nginx_conf("new"), "spare": null}));
    app.wait_until_done("reload");
    assert_eq!(lives(&app.wait_to_serve("new")), [(uid, json!(1))]);
    assert_verified(&app);
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn an_http_call_reloads_the_same_pod() {
    let scene = scene();
    let manifest = reloading(httpd("http", scene.tag), "http POST :web/cgi-bin/reload");
    let app = scene.deploy(manifest, &[("text", "old")]);
    let before = app.wait_to_serve("old");

    app.configure(json!({"text": "new"}));
    app.wait_until_done("reload");
    assert_eq!(lives(&app.wait_to_serve("new")), lives(&before));
    assert_verified(&app);
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn an_eviction_waits_for_its_disruption_budget() {
    let scene = scene();
    let app =
        deploy(&scene, nginx("evicted", scene.tag).replicas(2).annotation(ON_CHANGE, "evict"));
    let budget = scene.create(json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "evicted"},
        "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "evicted"}}},
    }));
    let (workload, before) = (app.get(), lives(&app.pods()));

    app.configure(json!({"nginx.conf": nginx_conf("new")}));
    app.wait_for_status("a wait for the budget", |s| s["waiting"].to_string().contains("budget"));
    assert_eq!(lives(&app.wait_to_serve("old")), before);

    scene.api.patch(&budget, &json!({"spec": {"minAvailable": 1}})).ok();
    app.wait_until_done("evict");
    assert!(lives(&app.wait_to_serve("new")).iter().all(|life| !before.contains(life)));
    assert_eq!(app.get()["spec"], workload["spec"]);
}

#[test]
#[ignore = "needs a real node: make e2e"]
fn the_sidecar_reloads_nginx_with_no_rights() {
    let scene = scene();
    let app = deploy(&scene, with_sidecar("sidecar", scene.tag));
    let before = app.pods();

    app.configure(json!({"nginx.conf": nginx_conf("new")}));
    assert_eq!(lives(&app.wait_to_serve("new")), lives(&before));
    assert_eq!(app.status(), Value::Null);
}
