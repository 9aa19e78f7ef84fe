//! A failure counts against the value that caused it, whoever started the rollout.

use jiff::{Timestamp, ToSpan};
use restamp_testkit::{
    Source, Workload, deployment, json, stateful_set, wait_for_the_clock, wait_until,
};

use crate::{
    nodes::CRASH,
    scene::{Scene, ends, split, time, waits},
    schedules::window_in,
};

#[test]
fn readers_that_their_own_config_broke_do_not_halt_a_shared_secret() {
    let scene = Scene::start(&[]);
    let shared = scene.ns.secret("shared", &[("token", "old")]);
    let reader = |at| {
        let name = format!("web-{at}");
        let own = scene.ns.config_map(&name, &[("level", "info")]);
        let manifest = deployment(&name).env_from(&format!("configmap/{name}"));
        (own, scene.ns.create(manifest.env_from("secret/shared")))
    };
    let (own, fleet): (Vec<Source>, Vec<Workload>) = (0..6).map(reader).unzip();
    scene.wait_until_healthy(&fleet);
    for at in 0..2 {
        own[at].set("level", CRASH);
        ends(&fleet[at], "failed");
    }

    shared.set("token", "new");

    for workload in &fleet[2..] {
        workload.wait_until_holding("token", &["new"]);
    }
    scene.expect_victims(2);
    let records = scene.records();
    let record = records.iter().find(|record| record["spec"]["source"] == "secret/shared").unwrap();
    assert_ne!(record["status"]["phase"], "Halted");
    assert_eq!(record["status"]["counts"]["failed"], 0, "{record:#}");
}

#[test]
fn a_key_is_one_change_for_readers_of_many_keys_in_differing_subsets() {
    let scene = Scene::start(&[]);
    let key = |number: usize| format!("key-{number}");
    let keys: serde_json::Map<_, _> = (0..60).map(|number| (key(number), json!("1"))).collect();
    scene.config.patch(json!({"data": keys}));
    let reader = |at: usize| {
        let mut manifest = deployment(&format!("web-{at}")).env_key("configmap/app", "level");
        for number in at..at + 45 {
            manifest = manifest.env_key("configmap/app", &key(number));
        }
        scene.ns.create(manifest)
    };
    let fleet: Vec<_> = (0..6).map(reader).collect();
    scene.wait_until_healthy(&fleet);

    scene.change(CRASH);

    split(&fleet, "halted");
    scene.expect_victims(2);
}

fn ship_with_own_checksum(scene: &Scene, workload: &Workload) -> Vec<String> {
    let template = json!({"metadata": {"annotations": {"checksum/config": "2"}}});
    let answer = scene.ns.api().patch(workload.path(), &json!({"spec": {"template": template}}));
    assert!(answer.is_ok(), "{answer:?}");
    answer.warnings
}

#[test]
fn a_bad_value_that_a_chart_rolls_out_itself_is_followed_and_halts_the_other_readers() {
    let scene = Scene::start(&[("--quiet-period", "5s")]);
    let fleet = scene.fleet(4);

    scene.change(CRASH);
    for workload in &fleet[..2] {
        ship_with_own_checksum(&scene, workload);
    }

    for workload in &fleet[..2] {
        ends(workload, "failed");
        workload.wait_for_event("RolloutFailed");
        assert_eq!(workload.rollouts(), 1);
    }
    for workload in &fleet[2..] {
        waits(workload, "halted");
    }
    assert_eq!(scene.nodes.victims(), 2);
}

#[test]
fn a_users_write_that_takes_a_halted_or_held_change_is_warned_and_not_delayed() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(3);
    let held = scene.idle("held", &[("hold", "true")]);
    scene.change(CRASH);
    let (_, spared) = split(&fleet, "halted");
    waits(&held, "hold");

    for (workload, words) in [(spared[0], ["halt", "halted"]), (&held, ["hold", "held"])] {
        let warnings = ship_with_own_checksum(&scene, workload).join("\n");
        let is_said = words.iter().any(|word| warnings.contains(word));
        assert!(is_said && warnings.contains("configmap/app"), "{warnings:?}");
        assert_eq!(workload.rollouts(), 1);
    }
}

#[test]
fn a_slow_rollout_has_not_failed_so_the_next_change_waits_for_its_window() {
    const TIMEOUT: i64 = 8;
    let scene = Scene::start(&[("--rollout-timeout", &format!("{TIMEOUT}s"))]);
    let db = scene.add(stateful_set("db").replicas(10));
    db.wait_until_healthy();
    db.patch(json!({"spec": {"minReadySeconds": 2}}));
    db.wait_until_healthy();
    scene.change("debug");
    db.wait_for_rollouts(1);
    let started = time(&db.status()["last"]["at"]);
    wait_for_the_clock(started + (TIMEOUT + 2).seconds());
    assert!(db.held("level").contains(&"info".to_owned()), "it is not slow enough");

    db.annotate("restamp.dev/window", window_in(7200).0.as_str());
    scene.change("trace");

    waits(&db, "window");
    scene.ns.expect_rollouts(&[(&db, 1)]);
    let events = db.events();
    assert!(events.iter().all(|event| event.reason != "RolloutFailed"), "{events:#?}");
}

#[test]
fn a_revert_is_not_blamed_for_an_old_pod_that_restarted_into_the_bad_value() {
    let scene = Scene::start(&[]);
    let web = scene.add(deployment("web").replicas(2));
    web.wait_until_healthy();
    let (good, old_pod) = (web.stamp(), web.pods().remove(0));
    scene.change(CRASH);
    ends(&web, "failed");
    scene.nodes.restart_pod(&old_pod);
    // The crash has to be older than any clock skew.
    wait_for_the_clock(Timestamp::now() + 3.seconds());

    scene.change("info");

    wait_until("the return to the old revision", || web.stamp() == good);
    let checks = || scene.restamp.requests().iter().filter(|r| r.resource == "pods").count();
    let before = checks();
    wait_until("restamp to look at the crashed pod", || {
        checks() >= before + 2 || web.status()["last"]["outcome"] == "failed"
    });
    scene.nodes.restart_pod(&old_pod);
    ends(&web, "healthy");
    web.wait_until_holding("level", &["info"; 2]);
    let failures = web.events().into_iter().filter(|event| event.reason == "RolloutFailed");
    assert_eq!(failures.count(), 1);
}
