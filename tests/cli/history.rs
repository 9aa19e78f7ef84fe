//! `history`, of sources and of workloads, for a viewer and for a team.

use restamp_testkit::{Value, Workload, deployment, json, wait_for, wait_for_eq};

use crate::{scene::*, support::*};

/// One field of each change, newest first.
fn column(history: &Value, pointer: &str) -> Value {
    let changes = history["changes"].as_array().unwrap().iter();
    changes.map(|change| change.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn a_viewer_sees_who_changed_a_secret_whom_it_reached_and_who_stepped_in() {
    let scene = Scene::start("history");
    let secret = scene.ns.secret("db", &[("password", PASSWORD), ("user", "shop")]);
    let readers = scene.readers("web", 2, &["secret/db"]);
    scene.ns.create(deployment("other").env_key("secret/db", "user")).wait_until_healthy();
    let viewer = Cli::viewer(scene.ns.plane(), "historian", Some("history"));
    let history = |object: &str| viewer.json(&format!("history -n history {object}"));
    let wait_for_phases = |phases: &[&str]| {
        wait_for_eq("the phases", json!(phases), || column(&history("secret/db"), "/phase"));
    };
    assert!(viewer.run("history -n history secret/db").ok().contains("No change is recorded"));

    scene.run("pause --reason sale");
    let rotated = json!({"stringData": {"password": "hunter2-rotated"}});
    scene.ns.api().manager("rotator").patch(secret.path(), &rotated).ok();
    wait_for_phases(&["Waiting"]);
    scene.run("resume");
    wait_for_phases(&["Complete"]);
    secret.set("password", BAD);
    let (victim, waiting) = wait_for_halt(&readers);
    wait_for_phases(&["Halted", "Complete"]);

    let of_source = history("secret/db");
    assert_eq!(column(&of_source, "/keys"), json!([["password"], ["password"]]));
    assert_eq!(column(&of_source, "/manager"), json!(["test", "rotator"]));
    assert_eq!(column(&of_source, "/interventions/0/type"), json!([null, "Pause"]));
    assert_eq!(scene.json("history secret/db"), of_source);
    assert_eq!(
        column(&history(&named(victim)), "/readers/0/outcome"),
        json!(["Failed", "Succeeded"])
    );
    assert_eq!(column(&history(&named(waiting[0])), "/readers/0/reason"), json!(["halted", null]));
    assert_eq!(history("deploy/other")["changes"], json!([]));
    assert!(
        error(viewer.run("history -n history deploy/wbe")).starts_with("found no deployment/wbe")
    );
    let text = viewer.run("history -n history secret/db").ok();
    for part in
        ["Halted: secret/db (key password)", "by rotator", "CrashLoopBackOff", "Pause ", "sale"]
    {
        assert!(text.contains(part), "{part}:\n{text}");
    }

    scene.run("release secret/db");
    wait_for_eq("the release to be recorded", json!(["Release", "Pause"]), || {
        column(&history("secret/db"), "/interventions/0/type")
    });
    waiting[0].wait_for_rollouts(2);
    victim.delete();
    assert_eq!(column(&history(&named(victim)), "/readers/0/outcome")[0], "Failed");
}

#[test]
fn a_reader_that_the_record_has_no_room_for_still_has_its_history() {
    let scene = Scene::start("crowded");
    let reader = |at| deployment(&format!("web-{at:02}")).replicas(0).env_from("configmap/a");
    let readers: Vec<Workload> = (0..22).map(|at| scene.ns.create(reader(at))).collect();

    scene.a.set("a", "better");

    let change = wait_for("the change to complete", || {
        let change = scene.json("history cm/a")["changes"][0].clone();
        (change["phase"] == "Complete" && change["counts"]["readers"] == 22).then_some(change)
    });
    assert!(scene.run("history cm/a").contains("and 2 more"));
    let listed = change["readers"].to_string();
    let unlisted = readers.iter().find(|reader| !listed.contains(reader.name())).unwrap();
    let own = scene.json(&format!("history {}", named(unlisted)));
    assert_eq!(column(&own, "/record"), json!([change["record"]]));
    assert_eq!(own["changes"][0]["readers"][0]["time"], unlisted.status()["last"]["at"]);
}

#[test]
fn a_rollout_that_a_users_write_started_is_not_called_restamps() {
    let scene = Scene::start("by-user");
    let web =
        deployment("web").env_from("configmap/a").annotation("restamp.dev/quiet-period", "2m");
    let web = scene.ns.create(web);
    web.wait_until_healthy();
    scene.a.set("a", "better");
    scene.team.wait_for_state(&scene.ns, "deploy/web", "waiting", "quiet-period");

    web.set_image("app:2");

    wait_for_eq("the action", true, || web.status()["last"]["byUser"].take());
    for command in ["status", "explain", "history"] {
        let text = scene.run(&format!("{command} deploy/web"));
        assert!(text.contains("a user's rollout"), "{text}");
    }
}
