//! What waits when the digest key is replaced still waits afterwards.

use restamp_testkit::{Value, Workload, deployment, json, path, secret, wait_until};

use crate::{
    nodes::CRASH,
    scene::{Scene, split, waits},
};

fn key_id(workload: &Workload) -> Value {
    serde_json::from_str::<Value>(&workload.ledger().unwrap()).unwrap()["key"].take()
}

/// Runs `replace`, and waits until these workloads have ledgers under the new key.
fn rekeyed<'a>(scene: &Scene, all: impl IntoIterator<Item = &'a Workload>, replace: impl FnOnce()) {
    let before: Vec<_> = all.into_iter().map(|one| (one, key_id(one))).collect();
    replace();
    wait_until("new ledgers", || before.iter().all(|(one, key)| key_id(one) != *key));
    scene.ns.settle();
}

fn key_path(scene: &Scene) -> String {
    path("v1", "Secret", &scene.restamp.namespace(), &format!("{}-key", scene.restamp.name()))
}

#[test]
fn a_held_rotation_and_one_that_is_settling_each_still_cost_one_rollout() {
    let scene = Scene::start(&[]);
    let db = scene.ns.secret("db", &[("password", "old")]);
    let reader = |name, key: &str, value| {
        scene.add(
            deployment(name).env_from("secret/db").annotation(&format!("restamp.dev/{key}"), value),
        )
    };
    let (held, settling) =
        (reader("held", "hold", "true"), reader("settling", "quiet-period", "1h"));
    let bystander = scene.add(deployment("bystander").annotation("restamp.dev/hold", "true"));
    let all = [&held, &settling, &bystander];
    scene.wait_until_healthy(all);
    db.set("password", "new");
    waits(&held, "hold");
    settling.wait_for_event("QuietPeriod");

    rekeyed(&scene, all, || {
        let name = format!("{}-key", scene.restamp.name());
        let metadata = json!({"metadata": {"namespace": scene.restamp.namespace()}});
        let key: Value =
            secret(&name, &[("key", &"another key ".repeat(4))]).merge(metadata).into();
        // On a slow machine, restamp may put the old one back first.
        wait_until("the key to be replaced", || {
            scene.ns.api().delete(&key_path(&scene)).ok();
            scene.ns.api().create(&key).is_ok()
        });
    });

    assert!(waits(&held, "hold")["message"].as_str().unwrap().contains("secret/db"));
    assert_eq!(all.map(Workload::rollouts), [0; 3]);
    for workload in all {
        workload.annotate("restamp.dev/quiet-period", None);
        workload.annotate("restamp.dev/hold", None);
    }
    held.wait_until_holding("password", &["new"]);
    settling.wait_until_holding("password", &["new"]);
    scene.ns.expect_rollouts(&[(&held, 1), (&settling, 1), (&bystander, 0)]);
}

#[test]
fn a_halt_outlasts_a_key_that_is_lost_with_the_leader_and_ends_with_the_fix() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(4);
    scene.change(CRASH);
    let (_, spared) = split(&fleet, "halted");

    rekeyed(&scene, &fleet, || {
        scene.restamp.kill();
        scene.ns.api().delete(&key_path(&scene)).ok();
        scene.restamp.restart();
    });

    scene.expect_victims(2);
    spared.iter().for_each(|workload| _ = waits(workload, "halted"));
    scene.change("fixed");
    fleet.iter().for_each(|workload| workload.wait_until_holding("level", &["fixed"]));
    assert!(spared.iter().all(|workload| workload.rollouts() == 1));
    scene.wait_for_metric("halted_changes", &[], 0);
}
