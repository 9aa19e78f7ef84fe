//! Records from a later release, workloads that are full, and sources that the cache lacks.

use restamp_testkit::{LEDGER, STATUS, Value, json, secret, wait_until};

use crate::scene::{HOLD, NEW, OLD, Scene, waits, web};

#[test]
fn words_and_fields_of_a_later_release_outlast_a_wait_and_a_rollout() {
    let scene = Scene::start();
    let web = scene.run(web().annotation(HOLD, "true"));
    let ledger = || serde_json::from_str::<Value>(&web.wait_for_ledger()).unwrap();
    let mut later_ledger = ledger();
    later_ledger["later"] = json!([1]);
    let last =
        json!({"action": "teleport", "at": "2026-01-05T00:00:20Z", "cause": "c", "later": 1});
    let later_status = json!({"v": 2, "later": {"a": 1}, "last": last});
    // The webhook would put the records back.
    scene.restamp.terminate();
    web.annotate(LEDGER, &*later_ledger.to_string());
    web.annotate(STATUS, &*later_status.to_string());
    scene.restamp.restart();

    scene.change(NEW);
    let mut status = waits(&web, "hold");
    status.as_object_mut().unwrap().remove("waiting");
    assert_eq!(status, later_status);

    web.annotate(HOLD, None);
    scene.expect(&web, &[NEW; 2], 1);
    assert_eq!((&web.status()["later"], &ledger()["later"]), (&json!({"a": 1}), &json!([1])));
}

const FILLER: &str = "filler";

/// A value that leaves `free` bytes of a set of annotations.
fn leaving(free: usize) -> String {
    "x".repeat((256 << 10) - FILLER.len() - free)
}

#[test]
fn a_workload_with_no_room_for_a_ledger_still_gets_each_rollout() {
    let scene = Scene::start();
    let web = scene.run(web().annotation(FILLER, &leaving(200)));
    assert!(web.wait_for_event("NoRoom").message.contains(LEDGER));

    for (count, level) in [(1, NEW), (2, OLD)] {
        scene.change(level);
        web.wait_until_holding("level", &[level; 2]);
        scene.ns.expect_rollouts(&[(&web, count)]);
    }
}

#[test]
fn a_template_with_no_room_for_a_stamp_gets_an_event_and_its_rollout_once_there_is_room() {
    let scene = Scene::start();
    let web = scene.run(web().template_annotation(FILLER, &leaving(10)));

    scene.change(NEW);

    let event = web.wait_for_event("WriteRefused");
    assert!(event.message.contains("no room for restamp.dev/checksum"), "{event:?}");
    assert_eq!(web.held("level"), [OLD; 2]);
    web.patch(json!({"spec": {"template": {"metadata": {"annotations": {FILLER: null}}}}}));
    scene.expect(&web, &[NEW; 2], 1);
}

#[test]
fn where_the_cache_lacks_a_source_restamp_goes_by_the_read_and_counts_it() {
    let scene = Scene::start();
    scene.ns.create(secret("odd", &[("k", "1")]).merge(json!({"type": "helm.sh/release.v1"})));
    let web = scene.run(web().env_from("secret/odd"));

    scene.change(NEW);

    scene.expect(&web, &[NEW; 2], 1);
    let labels = [("reason", "cache-disagrees")];
    wait_until("the disagreement to be counted", || {
        scene.restamp.metrics().sum("restamp_failures_total", &labels) > 0.0
    });
    let reads = || scene.restamp.requests().iter().filter(|request| request.name == "odd").count();
    let before = reads();
    scene.ns.settle();
    assert!(reads() - before <= 2, "it spins: {} more reads", reads() - before);
}
