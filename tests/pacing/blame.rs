//! A failure counts against the value that caused it, whoever started the rollout.

use jiff::{Timestamp, ToSpan};
use restamp_testkit::{Workload, deployment, json, wait_for_the_clock, wait_until};

use crate::{
    nodes::CRASH,
    scene::{Scene, ends, split, waits},
};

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
    let fleet: Vec<_> = (0..3).map(reader).collect();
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
fn a_revert_replaces_and_is_not_blamed_for_an_old_pod_that_restarted_into_the_bad_value() {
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
    // It would otherwise sit out its back-off.
    web.wait_for_event("PodDeleted");
    ends(&web, "healthy");
    web.wait_until_holding("level", &["info"; 2]);
    let failures = web.events().into_iter().filter(|event| event.reason == "RolloutFailed");
    assert_eq!(failures.count(), 1);
}
