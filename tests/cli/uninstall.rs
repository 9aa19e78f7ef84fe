//! `uninstall`: the records go, the stamps stay, and nothing restarts.

use restamp_testkit::{Workload, deployment, stateful_set, wait_until};

use crate::support::*;

#[test]
fn it_waits_until_restamp_is_gone_and_then_restarts_nothing() {
    let (ns, options) = private_namespace("leaving");
    let config = ns.config_map("a", &[("k", "1"), ("other", "1")]);
    let adopted = ns.create(stateful_set("adopted").env_key("configmap/a", "other"));
    let restamp = options.start();
    let web = ns.create(deployment("web").env_key("configmap/a", "k"));
    config.set("k", "2");
    web.wait_for_rollouts(1);
    wait_until("the adoption", || adopted.ledger().is_some());
    let (admin, stamp) = (Cli::admin(ns.plane()), web.stamp());
    let uninstall = || admin.run("uninstall -n leaving --name leaving");

    assert_transcript!("plan", admin.run("uninstall -n leaving --name leaving --plan"));
    assert!(error(uninstall()).starts_with("the webhook leaving would put the records back"));
    // Stopped, it cannot register again, and its Lease is still fresh.
    restamp.signal("STOP");
    let lease = r#"{"spec": {"leaseDurationSeconds": 600}}"#;
    ns.plane().kubectl(&["patch", "lease", "leaving", "-n", "leaving-system", "-p", lease]).ok();
    ns.plane().kubectl(&["delete", "mutatingwebhookconfiguration", "leaving"]).ok();
    assert!(error(uninstall()).contains("still has a leader"));
    assert!(web.ledger().is_some());

    restamp.kill();
    ns.plane().kubectl(&["delete", "lease", "leaving", "-n", "leaving-system"]).ok();
    assert_transcript!("done", uninstall());
    assert_eq!((web.ledger(), web.status().is_null(), adopted.ledger()), (None, true, None));
    assert_eq!((web.stamp(), [&web, &adopted].map(Workload::rollouts)), (stamp, [1, 0]));
    assert!(uninstall().ok().starts_with("Removed the ledger and status of 0 workloads."));
}

#[test]
fn one_namespace_can_leave_while_restamp_serves_the_rest() {
    let ns = namespace("leaving-alone");
    let web = ns.create(deployment("web").env_from("configmap/a?"));
    assert!(web.ledger().is_some());
    ns.object().label("restamp.dev/enabled", None);
    wait_until("the webhook to let go", || {
        Cli::admin(ns.plane()).run("uninstall -n leaving-alone").status.success()
    });
    assert_eq!((web.ledger(), web.rollouts()), (None, 0));
}

#[test]
fn a_user_who_cannot_see_the_webhook_is_still_not_told_that_it_worked() {
    let ns = namespace("leaving-blind");
    let web = ns.create(deployment("web").env_from("configmap/a?"));
    ns.kubectl(&["create", "role", "r", "--verb=patch", "--resource=deployments"]).ok();
    ns.kubectl(&["create", "rolebinding", "r", "--role=r", "--user=leaver"]).ok();
    assert_transcript!(
        "blind",
        Cli::viewer(ns.plane(), "leaver", Some("leaving-blind")).run("uninstall -n leaving-blind")
    );
    assert!(web.ledger().is_some());
}
