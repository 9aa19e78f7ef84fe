//! The ConfigChange that each change leaves.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use restamp_testkit::{Value, deployment, json, wait_for_eq, wait_until};

use crate::{
    nodes::CRASH,
    scene::{Scene, ends, split},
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
    scene.ns.object().annotate("restamp.dev/hold", "true");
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
        let listed = scene.records().pop().unwrap_or_default()["status"]["interventions"].take();
        listed.as_array().into_iter().flatten().map(|one| one["type"].clone()).collect()
    };

    run(&["pause"]);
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
