//! `current` is a finding: where restamp cannot know what pods hold, it says so.

use restamp_testkit::{
    FakeKubelet, Fault, LEDGER, Namespace, Object, Proxy, Value, deployment, free_port, json,
    path_of, wait_until, wait_until_clearly_later,
};

use crate::support::*;

/// Somebody's fail-closed webhook for the Deployments of `ns`, whose server is down.
fn dead_webhook(ns: &Namespace, web: &Object) -> Object {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": ns.name()},
        "webhooks": [{
            "name": "down.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]}],
        }],
    });
    ns.plane().ensure(&configuration);
    let probe = json!({"metadata": {"labels": {"a": "b"}}});
    wait_until("writes to fail", || ns.api().dry_run().patch(web.path(), &probe).status == 500);
    Object::at(ns.plane(), path_of(&configuration))
}

#[test]
fn a_write_that_keeps_failing_is_refused_with_no_event_left_and_under_the_next_leader() {
    let (ns, options) = private_namespace("failing");
    let restamp = options.start();
    let secret = ns.secret("db", &[("password", "old")]);
    let web = ns.create(deployment("web").replicas(0).env_from("secret/db"));
    let viewer = Cli::viewer(ns.plane(), "failing-viewer", Some("failing"));
    let webhook = dead_webhook(&ns, &web);

    secret.set("password", PASSWORD);

    assert!(web.wait_for_event("WriteRefused").message.contains("down.example.com"));
    ns.kubectl(&["delete", "events", "--all"]).ok();
    let why = viewer.wait_for_state(&ns, "deploy/web", "refused", "write-refused");
    assert!(why.contains("down.example.com") && why.contains("HTTP 500"), "{why}");
    assert_eq!(viewer.json("explain -n failing deploy/web")["state"], "refused");
    assert_eq!(viewer.run("wait -n failing deploy/web").status.code(), Some(1));

    restamp.restart();
    web.wait_for_event("WriteRefused");
    viewer.wait_for_state(&ns, "deploy/web", "refused", "write-refused");
    webhook.delete();
    viewer.wait_for_state(&ns, "deploy/web", "current", "");
    assert_eq!(web.rollouts(), 1);
}

#[test]
fn a_change_that_restamp_has_not_been_sent_yet_is_not_current() {
    let (ns, options) = private_namespace("deaf");
    let proxy = Proxy::start(ns.plane());
    let _restamp = options.via(proxy.url()).start();
    let config = ns.config_map("a", &[("k", "1")]);
    let web = ns.create(deployment("web").replicas(0).env_from("configmap/a"));
    let viewer = Cli::viewer(ns.plane(), "deaf-viewer", Some("deaf"));
    viewer.wait_for_state(&ns, "deploy/web", "current", "");

    let stall = proxy.inject(Fault::HoldEvents, |request| request.resource == "configmaps");
    config.set("k", "2");

    assert_eq!(viewer.row(&ns, "deploy/web")["reason"], "unseen");
    stall.lift();
    viewer.wait_for_state(&ns, "deploy/web", "current", "");
    assert_eq!(web.rollouts(), 1);
}

#[test]
fn pods_older_than_a_change_that_restamp_did_not_follow_are_unknown_and_stay() {
    let (ns, options) = private_namespace("older");
    ns.object().label("restamp.dev/enabled", None);
    let restamp = options.paced().start();
    let _kubelet = FakeKubelet::ready(&ns);
    let secret = ns.secret("db", &[("password", "old")]);
    let [stale, fresh] = ["stale", "fresh"].map(|n| ns.create(deployment(n).env_from("secret/db")));
    let watching = ns.create(deployment("watching").env_from("configmap/none?"));
    [&stale, &fresh, &watching].iter().for_each(|one| one.wait_until_healthy());
    wait_until_clearly_later();
    secret.set("password", PASSWORD);
    ns.kubectl(&["rollout", "restart", "deployment/fresh"]).ok();
    fresh.wait_until_holding("password", &[PASSWORD]);
    let pods = stale.pod_uids();

    ns.object().label("restamp.dev/enabled", "true");

    // The role view may not list Secrets.
    let viewer = Cli::viewer(ns.plane(), "older-viewer", Some("older"));
    let why = viewer.wait_for_state(&ns, "deploy/stale", "unknown", "older-pods");
    assert!(why.contains("secret/db"), "{why}");
    viewer.wait_for_state(&ns, "deploy/fresh", "current", "");
    viewer.wait_for_state(&ns, "deploy/watching", "current", "");
    assert_eq!(viewer.run("wait -n older deploy/stale").status.code(), Some(1));

    for watch in ["secret/db", "secret/d*"] {
        watching.annotate("restamp.dev/watch", watch);
        wait_until(watch, || {
            let row = viewer.row(&ns, "deploy/watching");
            row["reason"] == "older-pods" && row["why"].as_str().unwrap().contains(watch)
        });
    }

    // A ledger as the last release wrote it on adoption is checked too.
    restamp.kill();
    let mut ledger: Value = serde_json::from_str(&stale.ledger().unwrap()).unwrap();
    ledger.as_object_mut().unwrap().remove("unverified").unwrap();
    stale.annotate(LEDGER, &*ledger.to_string());
    restamp.restart();
    ns.settle();
    viewer.wait_for_state(&ns, "deploy/stale", "unknown", "older-pods");
    assert_eq!((stale.pod_uids(), stale.held("password")), (pods, vec!["old".to_owned()]));
    assert_eq!((stale.rollouts(), watching.rollouts()), (0, 0));

    ns.kubectl(&["rollout", "restart", "deployment/stale"]).ok();
    viewer.run("wait -n older deploy/stale").ok();
    assert_eq!(stale.held("password"), [PASSWORD]);
}
