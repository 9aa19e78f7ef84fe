//! `uninstall`: the records go, the stamps stay, and nothing restarts.

use restamp_testkit::{Workload, deployment, stateful_set, wait_until};

use crate::{scene::Scene, support::*};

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

    let plan = "uninstall -n leaving --name leaving --plan";
    wait_until("the record", || admin.json(plan)["configChanges"] == 1);
    assert_transcript!("plan", admin.run(plan));
    assert!(error(uninstall()).starts_with("the webhook leaving would put the annotations back"));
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

#[test]
fn it_lists_the_changes_that_wait_and_says_what_becomes_of_records_and_pauses() {
    let scene = Scene::start("leftovers");
    let web = scene.readers("web", 1, &["configmap/a"]).remove(0);
    scene.run("pause");
    scene.a.set("a", "better");
    wait_for_reason(&web, "paused");
    let admin = Cli::admin(scene.ns.plane());
    let line = "uninstall --plan --name leftovers -n leftovers";
    wait_until("the record", || admin.json(line)["configChanges"] == 1);

    let (answer, text) = (admin.json(line), admin.run(line).ok());

    assert_eq!(answer["waiting"][0]["name"], "web-0");
    assert_eq!(answer["pauseConfigMaps"][0], "leftovers");
    let whole = admin.run("uninstall --plan --name leftovers").ok();
    assert!(whole.contains("kubectl delete crd configchanges.restamp.dev"), "{whole}");
    let commands: Vec<&str> =
        text.lines().filter_map(|line| line.strip_prefix("  kubectl ")).collect();
    assert_eq!(commands.len(), 2, "{text}");
    for command in commands {
        let words = shlex::split(command).unwrap();
        let deleted =
            scene.ns.plane().kubectl(&words.iter().map(String::as_str).collect::<Vec<_>>()).ok();
        assert!(deleted.contains("deleted"), "{command}: {deleted}");
    }
}
