//! A bad value and its fix, among many readers and across a change of leader.

use std::time::Duration;

use restamp_testkit::{
    Pair, Restamp, STATUS, Value, deployment, is_healthy, rollouts_of, wait_until, wait_within,
};

use crate::{
    BINARY,
    nodes::{CRASH, Nodes},
};

/// For a step in which every Deployment starts a pod.
const LONG_PATIENCE: Duration = Duration::from_secs(600);

fn is_halted(deployment: &Value) -> bool {
    let status = deployment["metadata"]["annotations"][STATUS].as_str().unwrap_or("null");
    serde_json::from_str::<Value>(status).unwrap()["waiting"]["reason"] == "halted"
}

#[test]
fn a_crashing_config_reaches_2_of_6_across_a_leader_kill_and_its_fix_reaches_all() {
    crash_and_fix(6);
}

#[test]
#[ignore = "it takes minutes; run make test-scale"]
fn a_crashing_config_reaches_2_of_100_across_a_leader_kill_and_its_fix_reaches_all() {
    crash_and_fix(100);
}

fn crash_and_fix(size: usize) {
    let (ns, options) = Restamp::private(BINARY);
    let options = options.paced().flag("--lease-duration", "8s");
    let (pair, nodes) = (Pair::start(ns.plane(), |_| options.clone()), Nodes::start(&[&ns]));
    let config = ns.config_map("app", &[("level", "info")]);
    let create = |at| ns.create(deployment(&format!("web-{at}")).env_from("configmap/app"));
    let fleet: Vec<_> = (0..size).map(create).collect();
    let count = |holds: fn(&Value) -> bool| {
        ns.list("apps/v1", "Deployment").iter().filter(|one| holds(one)).count()
    };
    let wait_for_count = |what, goal, holds| {
        wait_within(LONG_PATIENCE, what, || match count(holds) {
            seen if seen == goal => Ok(()),
            seen => {
                // A list of a hundred is dear.
                std::thread::sleep(Duration::from_millis(500));
                Err(seen.to_string())
            }
        });
    };
    wait_for_count("all to be healthy", size, is_healthy);

    // The leader dies with its canaries in flight and their outcome unknown.
    nodes.stall(&fleet);
    config.set("level", CRASH);
    wait_until("a canary", || count(|one| rollouts_of(one) > 0) > 0);
    let (leader, follower) = pair.roles();
    leader.restamp.kill();
    wait_until("the other to lead", || follower.leads());
    nodes.resume(&fleet);

    wait_for_count("the rest to be halted", size - 2, is_halted);
    wait_for_count("the rest to be seen healthy", size - 2, is_healthy);
    assert_eq!(count(|one| rollouts_of(one) > 0), 2);

    config.set("level", "fixed");
    wait_for_count("the fix to reach all", size, |one| {
        rollouts_of(one) > 0 && is_healthy(one) && !is_halted(one)
    });
    assert_eq!(
        (count(|one| rollouts_of(one) == 1), count(|one| rollouts_of(one) == 2)),
        (size - 2, 2)
    );
}
