//! The Secret that holds the digest key.

use restamp_testkit::{Restamp, Value, json, secret, wait_until};

use crate::scene::{app, namespace, own_secret, pair, wait_for_metric, wait_until_back, writes_to};

/// As `kubectl replace --force` does, since the Secret is immutable.
fn replace_key(restamp: &Restamp, key: &str) {
    let live = own_secret(restamp, "key");
    let metadata = json!({"metadata": {"namespace": restamp.namespace()}});
    let manifest: Value = secret(live.name(), &[("key", key)]).merge(metadata).into();
    let gets =
        || restamp.requests().iter().filter(|r| r.name == live.name() && r.status == 404).count();
    let before = gets();
    live.delete();
    wait_until("restamp to see it gone", || gets() > before);
    restamp.plane().api().create(&manifest).ok();
}

#[test]
fn a_deleted_key_is_put_back_as_it_was_and_no_change_is_lost() {
    let (ns, options) = namespace();
    let pair = pair(&options);
    let restamp = &pair.replicas[0].restamp;
    let [(config, web), (_, bystander)] = ["web", "bystander"].map(|name| app(&ns, name));
    let key = own_secret(restamp, "key");
    let before = key.get();

    key.delete();
    config.set("level", "debug");
    wait_until_back(ns.plane(), &key);

    assert_eq!((&key.get()["data"], &key.get()["immutable"]), (&before["data"], &json!(true)));
    ns.expect_rollouts(&[(&web, 1)]);
    assert_eq!(writes_to(restamp, &bystander), 0);
}

#[test]
fn a_key_that_is_too_short_is_not_used_and_stops_a_start_with_the_fix() {
    let (ns, options) = namespace();
    let restamp = options.start();
    let (config, web) = app(&ns, "web");

    replace_key(&restamp, "short");
    wait_for_metric(&restamp, "restamp_failures_total", &[("reason", "key")], 1.0);
    config.set("level", "debug");
    web.wait_for_rollouts(1);

    restamp.respawn();
    assert!(!restamp.wait_for_exit().success());
    assert!(restamp.logs().lines().last().unwrap().contains("32 or more random bytes"));
}
