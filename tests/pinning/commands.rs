//! The command line on pinned workloads.

use restamp_testkit::{Value, config_map, deployment, json, path, wait_until};

use crate::scene::{APP, HOLD, NEW, OLD, PIN, Scene, reader, waits};

#[test]
fn rollback_of_a_workload_restores_its_config_and_leaves_its_image() {
    let scene = Scene::start();
    let all = scene.every_kind();
    scene.change(NEW);
    for (target, workload) in &all {
        workload.wait_until_holding("level", &[NEW]);
        workload.set_image("app:2");
        workload.wait_for_rollouts(2);
        workload.wait_until_healthy();

        assert!(
            scene.cli(&format!("rollback {target} --dry-run")).ok().contains("Would roll back")
        );
        assert_eq!(workload.rollouts(), 2);
        assert!(
            scene.cli(&format!("rollback {target}")).ok().contains("Git, still have the bad value")
        );

        scene.expect(workload, &[OLD], 3);
        assert_eq!(workload.pods()[0]["spec"]["containers"][0]["image"], "app:2");
    }
    let again = scene.cli("rollback deploy/a");
    assert!(
        again.status.code() == Some(1) && again.stdout.contains("rolled back already"),
        "{}",
        again.stdout
    );
}

#[test]
fn rollback_of_a_source_takes_back_those_that_took_its_change_and_says_whom_it_cannot() {
    let scene = Scene::start();
    let secret = scene.ns.secret("db", &[("password", OLD)]);
    let web = scene.run(reader("web").env_from("secret/db"));
    let live = scene.run(reader("live").annotation(PIN, "off"));
    let held = scene.run(reader("held").annotation(HOLD, "true"));
    scene.change(NEW);
    scene.expect(&live, &[NEW], 1);
    scene.expect(&web, &[NEW], 1);
    secret.set("password", NEW);
    web.wait_until_holding("password", &[NEW]);
    waits(&held, "hold");

    let output = scene.cli("rollback configmap/app -o json");

    let said: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    assert_eq!(
        json!([
            output.status.code(),
            said["rolledBack"][0]["name"],
            said["notRolledBack"][0]["name"],
            said["behind"]
        ]),
        json!([1, "web", "live", 1]),
        "{said}"
    );
    scene.expect(&web, &[OLD], 3);
    assert_eq!(web.held("password"), [NEW]);

    scene.cli("release configmap/app").ok();
    scene.expect(&web, &[NEW], 4);
}

#[test]
fn rollback_refuses_a_copy_that_is_gone() {
    let scene = Scene::start();
    let web = scene.run(reader("web"));
    let old = web.pin(APP).unwrap();
    scene.change(NEW);
    scene.expect(&web, &[NEW], 1);
    scene.ns.source(config_map(&old, &[])).delete();

    let output = scene.cli("rollback deploy/web");

    assert!(
        output.status.code() == Some(1) && output.stdout.contains(&format!("{old} is gone")),
        "{}",
        output.stdout
    );
    scene.expect(&web, &[NEW], 1);
}

#[test]
fn history_diff_shows_a_config_maps_lines_and_only_a_secrets_keys() {
    let scene = Scene::start();
    scene.change("first\nsecond");
    let secret = scene.ns.secret("db", &[("password", "hunter2")]);
    let web = scene.run(reader("web").env_from("secret/db"));
    scene.change("first\nthird\x1b[31m");
    secret.set("password", "hunter3");
    web.wait_until_holding("password", &["hunter3"]);

    let text = scene.wait_for_output("history configmap/app --diff", "- second");
    assert!(text.contains("+ third") && !text.contains('\x1b'), "{text}");
    let text = scene.wait_for_output("history secret/db --diff -o json", "password");
    assert!(!text.contains("hunter") && !text.contains("aHVudGVy"), "{text}");
    assert!(!scene.cli("history configmap/app").ok().contains("second"));
}

#[test]
fn the_reading_commands_know_pins_and_take_no_copy_for_a_source() {
    let scene = Scene::start();
    let web = scene.run(reader("web"));
    let copy = web.pin(APP).unwrap();

    assert!(scene.cli("explain deploy/web").ok().contains(&format!("pinned to {copy}")));
    let status: Value = serde_json::from_str(&scene.cli("status -o json").ok()).unwrap();
    assert_eq!(status["workloads"][0]["pins"], json!({APP: copy}));
    assert!(!scene.cli("graph").ok().contains(&copy));
    let file = scene
        .ns
        .plane()
        .scratch()
        .write(&format!("{copy}.json"), config_map("app", &[("level", NEW)]).to_string());
    let plan = scene.cli(&format!("plan -f {}", file.display()));
    assert!(plan.stdout.contains("a failure is rolled back"), "{}{}", plan.stdout, plan.stderr);
    let doctor = scene.restamp.run(&["doctor"]).stdout;
    assert!(doctor.contains("--allow-pin=all"), "{doctor}");

    // A pod that starts after the change is as stale as its copy.
    web.annotate(HOLD, "true");
    restamp_testkit::wait_until_clearly_later();
    scene.change(NEW);
    restamp_testkit::wait_until_clearly_later();
    scene.kubelet.restart(&web.pods()[0], "app");
    let audit = scene.wait_for_output("audit", "deployment/web");
    assert!(audit.contains(APP) && !audit.contains(&copy), "{audit}");
}

#[test]
fn after_an_uninstall_pods_keep_running_new_ones_start_and_the_copies_are_named() {
    let scene = Scene::start();
    let web = scene.run(reader("web"));
    let (copy, pods) = (web.pin(APP).unwrap(), web.pod_uids());
    scene.restamp.terminate();
    let kind = "MutatingWebhookConfiguration";
    scene
        .ns
        .api()
        .delete(&path("admissionregistration.k8s.io/v1", kind, "", scene.restamp.name()))
        .ok();

    scene.ns.kubectl(&["delete", "lease", "--all", "-n", &scene.restamp.namespace()]).ok();

    let text = scene.cli("uninstall").ok();

    assert!(text.contains(&copy) && text.contains("-l restamp.dev/copy"), "{text}");
    assert_eq!((web.rollouts(), web.pod_uids()), (0, pods));
    scene.kubelet.restart(&web.pods()[0], "app");
    web.scale(2);
    wait_until("a new pod", || web.held("level") == [OLD; 2]);
    scene.ns.create(deployment("other").env_from(APP)).wait_until_healthy();
}

#[test]
fn rollback_of_a_source_leaves_alone_a_held_workload_whose_image_was_undone() {
    let scene = Scene::start();
    let [web, held] = ["web", "held"].map(|name| scene.run(reader(name)));
    scene.change("warn");
    scene.expect(&web, &["warn"], 1);
    scene.expect(&held, &["warn"], 1);
    // An undo restores the annotations of its revision.
    held.annotate(HOLD, "true");
    wait_until("the revision to have the hold", || {
        held.revisions().iter().any(|revision| revision["metadata"]["annotations"][HOLD] == "true")
    });
    held.set_image("app:2");
    scene.expect(&held, &["warn"], 2);
    scene.change(NEW);
    scene.expect(&web, &[NEW], 2);
    waits(&held, "hold");
    scene.ns.kubectl(&["rollout", "undo", "deploy/held"]).ok();
    scene.expect(&held, &["warn"], 3);
    wait_until("both changes to have records", || {
        let records = scene.ns.list("restamp.dev/v1alpha1", "ConfigChange");
        records.iter().filter(|record| record["spec"]["source"] == APP).count() == 2
    });

    scene.cli("rollback configmap/app").ok();

    scene.expect(&web, &["warn"], 3);
    scene.expect(&held, &["warn"], 3);
}
