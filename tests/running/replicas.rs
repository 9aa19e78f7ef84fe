//! Every replica admits, and one writes.

use std::time::Duration;

use restamp_testkit::{
    ApiRequest, Fault, LEDGER, Object, Proxy, Replica, STAMP, deployment, json, path, wait_until,
};

use crate::{
    scene::{app, behind_proxy, namespace, pair, wait_until_back, writes_to},
    traffic::Traffic,
};

fn is_rollout(request: &ApiRequest) -> bool {
    request.is("patch", "deployments") && request.is_write()
}

fn lease(Replica { restamp, .. }: &Replica) -> Object {
    let path = path("coordination.k8s.io/v1", "Lease", &restamp.namespace(), restamp.name());
    Object::at(restamp.plane(), path)
}

#[test]
fn replicas_that_start_together_give_the_same_answer_and_only_one_writes() {
    let (ns, options) = namespace();
    let pair = pair(&options.flag("--lease-duration", "60s"));
    let (leader, follower) = pair.roles();
    let (config, web) = app(&ns, "web");

    let request = json!({
        "uid": "u", "operation": "CREATE", "namespace": ns.name(),
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "object": ns.place(deployment("new").env_from("configmap/web")),
    });
    let [first, second] = [leader, follower].map(|replica| {
        replica
            .restamp
            .webhook()
            .post(&replica.restamp.webhook_path(), &json!({"request": request}))
            .ok()
    });
    assert!(first["response"]["patch"].is_string(), "{first}");
    assert_eq!(first, second);

    config.set("level", "debug");
    web.wait_for_rollouts(1);
    assert_eq!(follower.proxy.count(is_rollout), 0);
}

#[test]
fn a_partitioned_leader_stops_before_the_other_starts_and_its_late_write_does_nothing() {
    let (ns, options) = namespace();
    let pair = pair(&options.flag("--lease-duration", "8s"));
    let (config, web) = app(&ns, "web");
    let (old, new) = pair.roles();

    let late = old.proxy.inject(Fault::Hold, is_rollout);
    config.set("level", "debug");
    late.wait_for_hits(1);
    let partition = old.proxy.partition();
    wait_until("the other to lead", || new.leads());
    assert!(!old.leads());
    web.wait_for_rollouts(1);
    let attempts = old.proxy.count(is_rollout);

    config.set("level", "trace");
    web.wait_for_rollouts(2);
    drop((partition, late));
    ns.settle();
    assert_eq!((web.rollouts(), old.proxy.count(is_rollout)), (2, attempts));
}

#[test]
fn a_leader_that_was_frozen_past_its_deadline_writes_nothing_when_it_wakes() {
    let (ns, options) = namespace();
    let pair = pair(&options.flag("--lease-duration", "8s"));
    let (config, web) = app(&ns, "web");
    let (old, new) = pair.roles();

    // Its cache stays behind, so on waking it has every reason to act.
    let _behind = old.proxy.inject(Fault::HoldEvents, |r| r.resource == "deployments");
    let slow = old.proxy.inject(Fault::Hold, |request| request.is("get", "configmaps"));
    config.set("level", "debug");
    slow.wait_for_hits(1);
    old.restamp.signal("STOP");
    slow.lift();
    wait_until("the other to lead", || new.leads());
    old.restamp.signal("CONT");

    web.wait_for_rollouts(1);
    ns.settle();
    assert_eq!((old.leads(), old.proxy.count(is_rollout)), (false, 0));
}

#[test]
fn the_lease_is_won_and_kept_through_slow_answers_and_a_lost_request() {
    let (_ns, options) = namespace();
    let (restamp, proxy) = behind_proxy(options.flag("--lease-duration", "6s"));
    let renewals = || proxy.count(|request| request.is("update", "leases"));

    restamp.kill();
    let terms = restamp.logged("leading").len();
    let slow = proxy.inject(Fault::Delay(Duration::from_millis(800)), |r| r.resource == "leases");
    restamp.respawn();
    wait_until("it to lead", || restamp.logged("leading").len() > terms);
    slow.lift();

    let lost = proxy.inject_times(1, Fault::Hold, |request| request.is("update", "leases"));
    lost.wait_for_hits(1);
    let before = renewals();
    wait_until("more renewals", || renewals() >= before + 4);
    assert!(!restamp.logs().contains("lost the Lease"));
}

#[test]
fn a_deleted_lease_is_made_again_and_changes_no_leader() {
    let (ns, options) = namespace();
    let pair = pair(&options.flag("--lease-duration", "8s"));
    let (leader, follower) = pair.roles();
    let polls = || follower.proxy.count(|request| request.is("get", "leases"));
    let before = polls();
    wait_until("the follower to have seen the Lease", || polls() > before + 1);

    lease(leader).delete();
    wait_until_back(ns.plane(), &lease(leader));
    ns.settle();
    assert!(leader.leads() && follower.restamp.logged("leading").is_empty());
}

#[test]
fn a_rolling_upgrade_under_continuous_writes_fails_no_admission_and_rolls_nothing() {
    let (ns, options) = namespace();
    let options = options.flag("--shutdown-delay", "2s").flag("--lease-duration", "20s");
    let pair = pair(&options);
    let (_, web) = app(&ns, "web");
    let records = || (web.stamp(), web.annotation(LEDGER));
    let (before, traffic) = (records(), Traffic::start(&ns));

    let (leader, follower) = pair.roles();
    let proxy = Proxy::start(ns.plane());
    let _successors = [leader, follower].map(|old| {
        let new = options.clone().flag("--url", &pair.balancer.url).via(proxy.url()).spawn();
        pair.balancer.add(&new);
        pair.balancer.wait_for(&new, true);
        assert!(old.restamp.terminate().success());
        traffic.flow();
        new
    });

    traffic.assert_none_missed();
    ns.settle();
    assert!(before.0.is_some(), "no {STAMP}");
    assert_eq!((records(), writes_to(&leader.restamp, &web)), (before, 0));
}

#[test]
fn a_leader_that_is_told_to_stop_frees_the_lease_at_once() {
    let (_ns, options) = namespace();
    let restamp = options.flag("--lease-duration", "1h").start();
    wait_until("it to lead", || restamp.metrics().sum("restamp_leader", &[]) == 1.0);
    assert!(restamp.terminate().success());

    let successor = restamp.replica().start();
    wait_until("its successor to lead", || successor.metrics().sum("restamp_leader", &[]) == 1.0);
}
