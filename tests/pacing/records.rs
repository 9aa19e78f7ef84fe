//! The ConfigChange that each change leaves.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use jiff::{SignedDuration, Timestamp};
use restamp_testkit::{
    ControlPlane, Fault, Injected, Proxy, Value, Workload, deployment, json, wait_for_eq,
    wait_until,
};

use crate::{
    brake::wait_until_paused,
    nodes::CRASH,
    scene::{Scene, ends, split, waits},
};

/// Each reader's outcome, sorted.
fn outcomes(record: &Value) -> Vec<&str> {
    let readers = record["status"]["readers"].as_array().unwrap().iter();
    let mut outcomes: Vec<_> = readers.map(|reader| reader["outcome"].as_str().unwrap()).collect();
    outcomes.sort();
    outcomes
}

fn is_true(record: &Value, condition: &str) -> bool {
    let mut conditions = record["status"]["conditions"].as_array().unwrap().iter();
    conditions.any(|one| one["type"] == condition && one["status"] == "True")
}

#[test]
fn a_good_change_goes_from_waiting_to_complete_and_names_its_keys_writer_and_readers() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(3);
    scene.nodes.stall(&fleet);
    scene.ns.configure("restamp.dev/hold", "true");
    scene.ns.config_map("unread", &[]).set("level", "debug");

    let change = json!({"data": {"level": "debug"}});
    scene.ns.api().manager("deployer").patch(scene.config.path(), &change).ok();

    scene.wait_for_phases(&["Waiting"]);
    scene.ns.object().annotate("restamp.dev/hold", None);
    assert!(is_true(&scene.wait_for_phases(&["Canary"])[0], "Progressing"));
    scene.nodes.resume(split(&fleet, "canary").0);
    scene.wait_for_phases(&["Spreading"]);
    scene.nodes.resume(&fleet);
    let record = scene.wait_for_phases(&["Complete"]).remove(0);

    let spec = &record["spec"];
    assert_eq!(
        json!([spec["source"], spec["keys"], spec["manager"]]),
        json!(["configmap/app", ["level"], "deployer"])
    );
    assert_eq!(outcomes(&record), ["Succeeded"; 3]);
    assert!(is_true(&record, "Complete") && !is_true(&record, "Progressing"), "{record:#}");
    let table = scene.ns.kubectl(&["get", "cfgchange"]).ok();
    assert!(
        ["configmap/app", "level", "Complete"].iter().all(|word| table.contains(word)),
        "{table}"
    );
}

#[test]
fn a_halted_change_names_its_victims_and_their_reason_but_no_value_and_a_revert_rolls_it_back() {
    const GOOD: &str = "good-hunter2";
    const BAD: &str = "crash-hunter2";
    let scene = Scene::start(&[]);
    let secret = scene.ns.secret("db", &[("password", GOOD)]);
    let reader = |at| scene.ns.create(deployment(&format!("web-{at}")).env_from("secret/db"));
    let fleet: Vec<_> = (0..3).map(reader).collect();
    scene.wait_until_healthy(&fleet);

    secret.set("password", BAD);

    let (victims, _) = split(&fleet, "halted");
    let record = scene.wait_for_phases(&["Halted"]).remove(0);
    assert!(is_true(&record, "Halted"));
    assert_eq!(outcomes(&record), ["Failed", "Failed", "Waiting"]);
    for victim in &victims {
        let mut readers = record["status"]["readers"].as_array().unwrap().iter();
        let listed = readers.find(|one| one["workload"] == format!("deployment/{}", victim.name()));
        assert!(listed.unwrap()["reason"].to_string().contains("CrashLoopBackOff"), "{record:#}");
    }

    scene.restamp.restart();
    secret.set("password", GOOD);
    scene.wait_for_phases(&["RolledBack", "Complete"]);
    let text = json!([record, scene.records()]).to_string();
    for value in ["hunter2".to_owned(), BASE64.encode(GOOD), BASE64.encode(BAD)] {
        assert!(!text.contains(&value), "{text}");
    }
}

#[test]
fn a_change_that_is_overtaken_is_superseded() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(3);
    scene.nodes.stall(&fleet);
    scene.change("debug");
    scene.wait_for_phases(&["Canary"]);

    scene.change("trace");
    wait_until("a second record", || scene.records().len() == 2);
    scene.nodes.resume(&fleet);

    scene.wait_for_phases(&["Superseded", "Complete"]);
}

#[test]
fn a_record_lists_the_pause_and_the_release_that_touched_it() {
    let scene = Scene::start(&[("--canaries", "1")]);
    let fleet = scene.fleet(2);
    let run = |words: &[&str]| scene.restamp.run(&[words, &["-n", scene.ns.name()]].concat()).ok();
    let interventions = || -> Vec<Value> {
        let record =
            scene.records().into_iter().rfind(|one| one["spec"]["source"] == "configmap/app");
        let listed = record.unwrap_or_default()["status"]["interventions"].take();
        listed.as_array().into_iter().flatten().map(|one| one["type"].clone()).collect()
    };

    run(&["pause"]);
    wait_until_paused(&scene);
    scene.change(CRASH);
    wait_for_eq("the interventions", ["Pause"], interventions);
    run(&["resume"]);
    let (_, spared) = split(&fleet, "halted");
    run(&["release", "configmap/app"]);

    ends(spared[0], "failed");
    wait_for_eq("the interventions", ["Pause", "Release"], interventions);
}

#[test]
fn the_last_ten_of_a_source_are_kept_and_an_older_one_that_is_still_halted() {
    let scene = Scene::start(&[]);
    let broken = scene.ns.create(deployment("broken").env_key("configmap/app", "level"));
    scene.config.set("round", "0");
    let idle = scene.ns.create(deployment("idle").replicas(0).env_key("configmap/app", "round"));
    broken.wait_until_healthy();
    scene.change(CRASH);
    scene.wait_for_phases(&["Halted"]);

    let mut versions = Vec::new();
    for round in 1..=12 {
        let written = scene.config.patch(json!({"data": {"round": round.to_string()}}));
        let version = written["metadata"]["resourceVersion"].as_str().unwrap();
        versions.push(version.parse::<u64>().unwrap());
        idle.wait_for_rollouts(round);
    }

    wait_for_eq("the versions after the halted one", &versions[2..], || -> Vec<_> {
        let records = scene.records().into_iter().skip(1);
        records.map(|record| record["spec"]["sourceVersion"].as_u64().unwrap()).collect()
    });
    assert_eq!(scene.records()[0]["status"]["phase"], "Halted");
}

/// Starts a leader whose lists of records get `status`, `times` times. Only a record knows of a halt
/// there: its victims are gone, and the reader that is returned was on hold until just now.
fn refused_with_a_halt(proxy: &Proxy, status: u16, times: usize) -> (Scene, Workload, Injected) {
    let scene = Scene::with(|options| options.paced().via(proxy.url()));
    let victims = scene.fleet(2);
    let spared = scene.add(deployment("spared").annotation("restamp.dev/hold", "true"));
    spared.wait_until_healthy();
    scene.change(CRASH);
    scene.wait_for_phases(&["Halted"]);
    waits(&spared, "hold");

    scene.restamp.kill();
    victims.iter().for_each(|victim| victim.delete());
    spared.annotate("restamp.dev/hold", None);
    let refusal = proxy
        .inject_times(times, Fault::Status(status), |request| request.is("list", "configchanges"));
    scene.restamp.restart();
    refusal.wait_for_hits(1);
    (scene, spared, refusal)
}

#[test]
fn one_404_as_a_leader_lists_the_records_loses_no_halt() {
    let proxy = Proxy::start(ControlPlane::shared());
    let (scene, spared, _refusal) = refused_with_a_halt(&proxy, 404, 1);

    scene.ns.expect_rollouts(&[(&spared, 0)]);
    waits(&spared, "halted");
}

#[test]
fn until_a_leader_may_list_the_records_it_overwrites_none_and_gives_no_turn() {
    let proxy = Proxy::start(ControlPlane::shared());
    let (scene, spared, refusal) = refused_with_a_halt(&proxy, 403, usize::MAX);
    let stored = scene.records();
    let other = scene.ns.config_map("other", &[("level", "info")]);
    let idle = scene.ns.create(deployment("idle").replicas(0).env_from("configmap/other"));

    other.set("level", "debug");
    for workload in [&idle, &spared] {
        let event = workload.wait_for_event("WriteRefused").message;
        assert!(event.contains("may not list ConfigChanges"), "{event}");
        assert_eq!(workload.rollouts(), 0);
    }
    assert_eq!(scene.records(), stored);

    refusal.lift();
    waits(&spared, "halted");
    let halted = scene.wait_for_phases(&["Halted", "Complete"]).remove(0);
    assert_eq!(outcomes(&halted), ["Failed", "Failed", "Waiting"]);
    scene.ns.expect_rollouts(&[(&idle, 1), (&spared, 0)]);
}

#[test]
fn records_that_are_restored_without_their_status_are_shown_and_pruned() {
    let scene = Scene::start(&[]);
    scene.restamp.kill();
    let restore = |source: &str, version: i64, age: SignedDuration| {
        let time = Timestamp::now() - age;
        let record = json!({
            "apiVersion": "restamp.dev/v1alpha1",
            "kind": "ConfigChange",
            "metadata": {"name": format!("restored-{version}")},
            "spec": {"source": source, "keys": ["level"], "time": time, "sourceVersion": version},
        });
        scene.ns.api().create(&scene.ns.place(record)).ok();
    };
    for version in 1..=12 {
        restore("configmap/app", version, SignedDuration::from_hours(24 - version));
    }
    restore("secret/old", 13, SignedDuration::from_hours(31 * 24));

    scene.restamp.restart();

    wait_for_eq("the versions that are kept", Vec::from_iter(3..=12), || -> Vec<_> {
        let records = scene.records().into_iter();
        records.map(|record| record["spec"]["sourceVersion"].as_u64().unwrap()).collect()
    });
    let history =
        scene.restamp.run(&["history", "configmap/app", "-n", scene.ns.name(), "-o", "json"]);
    let history: Value = serde_json::from_str(&history.ok()).unwrap();
    let changes = history["changes"].as_array().unwrap().iter();
    assert_eq!(changes.map(|change| &change["phase"]).collect::<Vec<_>>(), ["Unknown"; 10]);
}

#[test]
fn with_pacing_off_a_record_is_written_after_its_rollout_even_by_a_leader_that_is_stopped() {
    let scene = Scene::with(|options| options);
    let web = scene.idle("web", &[]);

    scene.change("debug");
    web.wait_for_rollouts(1);
    assert!(scene.restamp.terminate().success());

    assert_eq!(scene.records().len(), 1);
}
