//! `kubectl rollout undo` goes back, and restamp does not roll it forward again.

use restamp_testkit::{
    ENABLED, Manifest, Namespace, Restamp, Workload, daemon_set, deployment, stateful_set,
};

use crate::{RESTAMP, app_config, namespace, web};

/// Gives what kubectl printed on standard error.
fn undo(ns: &Namespace, workload: &Workload, flags: &[&str]) -> String {
    let target = format!("{}/{}", workload.get()["kind"].as_str().unwrap(), workload.name());
    let output = ns.kubectl(&[&["rollout", "undo", &target], flags].concat());
    let warnings = output.stderr.clone();
    output.ok();
    warnings
}

fn undo_three_times_over(manifest: Manifest) {
    let ns = namespace();
    let config = app_config(&ns);
    let live = ns.create(manifest.env_from("configmap/app"));
    let old = live.stamp();
    config.set("key", "2");
    live.wait_for_rollouts(1);
    let new = live.stamp();

    for (count, stamp) in (2..).zip([&old, &new, &old]) {
        let warnings = undo(&ns, &live, &[]);
        assert!(warnings.contains("not ConfigMaps or Secrets"), "{warnings}");
        ns.expect_rollouts(&[(&live, count)]);
        assert_eq!((&live.stamp(), live.revisions().len()), (stamp, 2));
    }

    // The pods were started with the second config, under the first one's stamp.
    config.set("key", "1");
    ns.expect_rollouts(&[(&live, 5)]);
}

#[test]
fn a_deployment_can_be_undone_three_times_over() {
    undo_three_times_over(deployment("web"));
}

#[test]
fn a_stateful_set_can_be_undone_three_times_over() {
    undo_three_times_over(stateful_set("web"));
}

#[test]
fn a_daemon_set_can_be_undone_three_times_over() {
    undo_three_times_over(daemon_set("web"));
}

#[test]
fn an_adopted_deployment_can_be_undone_to_its_unstamped_replica_set_three_times_over() {
    let ns = Restamp::shared(RESTAMP).plane().namespace_labelled(None);
    let config = app_config(&ns);
    let live = ns.create(web());
    ns.object().label(ENABLED, "true");
    Restamp::shared(RESTAMP).wait_admitting(ns.name());
    live.wait_for_ledger();
    ns.expect_rollouts(&[(&live, 0)]);
    config.set("key", "2");
    live.wait_for_rollouts(1);
    let new = live.stamp();

    for (count, stamp) in (2..).zip([None, new, None]) {
        undo(&ns, &live, &[]);
        ns.expect_rollouts(&[(&live, count)]);
        assert_eq!((live.stamp(), live.revisions().len()), (stamp, 2));
    }

    config.set("key", "3");
    ns.expect_rollouts(&[(&live, 5)]);
}

#[test]
fn an_undo_past_a_release_and_a_change_of_config_returns_to_that_replica_set() {
    let ns = namespace();
    let config = app_config(&ns);
    let live = ns.create(web());
    let first = live.revisions().remove(0);
    live.set_image("app:2");
    live.wait_for_rollouts(1);
    config.set("key", "2");
    live.wait_for_rollouts(2);

    undo(&ns, &live, &["--to-revision=1"]);

    ns.expect_rollouts(&[(&live, 3)]);
    assert_eq!(live.revisions()[2]["metadata"]["uid"], first["metadata"]["uid"]);
}

#[test]
fn an_undo_keeps_the_live_status() {
    let ns = namespace();
    let config = app_config(&ns);
    let live = ns.create(web());
    config.set("key", "2");
    live.wait_for_rollouts(1);
    let last = live.status()["last"].take();
    assert_eq!(last["action"], "rollout");

    undo(&ns, &live, &[]);

    assert_eq!(live.status()["last"], last);
}
