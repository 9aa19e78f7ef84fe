//! Whole reloads through `restamp serve`, with the one action that needs no kubelet.

use std::{collections::BTreeSet, net::Ipv4Addr};

use restamp_testkit::{ControlPlane, Restamp, Value, json, wait_until};

use crate::stage::{Endpoint, Stage, allowing_reload, name, shared};

#[test]
fn each_pod_is_called_once_and_nothing_rolls() {
    let stage = Stage::shared(|web| web.replicas(3));
    let (uids, ledger) = (stage.web.pod_uids(), stage.web.ledger());

    stage.config.set("level", "debug");
    stage.wait_until_done("reload");
    stage.ns.settle();
    assert_eq!(stage.endpoint.requests(), ["POST /-/reload HTTP/1.1"; 3]);
    assert_eq!(BTreeSet::from_iter(stage.endpoint.called()).len(), 3);
    assert_eq!((stage.web.pod_uids(), stage.web.rollouts()), (uids, 0));
    assert_ne!(stage.web.ledger(), ledger);
    assert!(stage.web.wait_for_event("Reloaded").message.contains("unverified"));
}

#[test]
fn an_endpoint_that_refuses_three_times_is_retried() {
    let stage = Stage::shared(|web| web);
    stage.endpoint.answer(|earlier| if earlier < 3 { "503 No" } else { "204 Fine" }.into());

    stage.config.set("level", "debug");
    stage.wait_until_done("reload");
    assert_eq!((stage.endpoint.called().len(), stage.web.rollouts()), (4, 0));
}

#[test]
fn a_lasting_failure_rolls_and_shows_neither_the_answer_nor_a_followed_redirect() {
    let (stage, elsewhere) = (Stage::shared(|web| web.replicas(2)), Endpoint::new());
    elsewhere.listen(Ipv4Addr::LOCALHOST, "elsewhere");
    let port = elsewhere.port;
    stage.endpoint.answer(move |_| format!("307 Go\r\nlocation: http://127.0.0.1:{port}/"));

    stage.config.set("level", "debug");
    stage.assert_rolls_because("HTTP 307");
    let called = stage.endpoint.called();
    assert_eq!(called, vec![called[0].clone(); 5], "only the first pod is tried");
    assert_eq!(elsewhere.called(), [""; 0]);
    let said = format!("{:?} {} {}", stage.ns.events(), stage.web.get(), shared().logs());
    assert!(!said.contains("hunter2"));
}

#[test]
fn a_pod_that_only_matches_the_selector_is_left_alone() {
    let stage = Stage::shared(|web| web);
    let mut stranger = stage.web.get()["spec"]["template"].take();
    let keeper = &stage.config.get()["metadata"];
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "app", "uid": keeper["uid"], "controller": true});
    let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "stranger", "ownerReferences": [owner]}});
    json_patch::merge(&mut stranger, &identity);
    let stranger = stage.ns.create(stranger);
    wait_until("the stranger to run", || stranger.get()["status"]["phase"] == "Running");
    stage.give_address(&stranger.get(), 99);

    stage.config.set("level", "debug");
    stage.wait_until_done("reload");
    assert!(matches!(&stage.endpoint.called()[..], [only] if only != "stranger"));
    assert_eq!(stranger.annotation("restamp.dev/progress"), None);
}

/// The first pod's trial lasts a minute, which holds the reload open after one call.
fn stopped_after_the_first_pod() -> (Stage, String) {
    let probe = json!({"readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 20}});
    let stage = Stage::shared(|web| web.replicas(3).container(probe));
    stage.config.set("level", "broken");
    let first = stage.endpoint.wait_for_calls(1).remove(0);
    (stage, first)
}

#[test]
fn a_pod_that_turns_unready_stops_the_reload_and_a_revert_reloads_only_that_pod() {
    let (stage, first) = stopped_after_the_first_pod();
    stage.set_ready(&first, "False");
    assert!(stage.web.wait_for_event("ReloadFailed").message.contains(&first));
    assert_eq!((stage.endpoint.called().len(), stage.web.rollouts()), (1, 0));

    stage.config.set("level", "info");
    stage.endpoint.wait_for_calls(2);
    stage.web.wait_for_status("the end of the run", |status| status["waiting"].is_null());
    assert_eq!((stage.endpoint.called(), stage.web.rollouts()), (vec![first; 2], 0));
}

#[test]
fn a_template_change_takes_a_pending_reload_along_in_one_rollout() {
    let (stage, _) = stopped_after_the_first_pod();
    let (old_pods, old_stamp) = (stage.web.pod_uids(), stage.web.stamp());

    stage.web.set_image("app:2");
    wait_until("every old pod to go", || {
        stage.web.pod_uids().iter().all(|uid| !old_pods.contains(uid))
    });
    stage.web.wait_for_status("the end of the run", |status| status["waiting"].is_null());
    stage.ns.settle();
    assert_ne!(stage.web.stamp(), old_stamp);
    assert_eq!((stage.web.rollouts(), stage.endpoint.called().len()), (1, 1));
}

#[test]
fn a_hold_keeps_a_reload_from_starting() {
    let stage = Stage::shared(|web| web.annotation("restamp.dev/hold", "true"));
    stage.config.set("level", "debug");
    stage.web.wait_for_status("the hold", |status| status["waiting"]["reason"] == "hold");
    assert!(stage.web.pods()[0]["metadata"]["annotations"]["restamp.dev/progress"].is_null());

    stage.web.annotate("restamp.dev/hold", None);
    stage.wait_until_done("reload");
    assert_eq!(stage.endpoint.called().len(), 1);
}

#[test]
fn a_reload_resumes_after_kill_9_and_repeats_no_finished_pod() {
    let ns = ControlPlane::shared().namespace();
    let restamp = allowing_reload(Restamp::builder(crate::BINARY, ns.plane()).only(&[&ns])).start();
    let stage = Stage::new(ns, |web| web.replicas(3));
    let entries =
        || serde_json::from_str::<Value>(&stage.web.wait_for_ledger()).unwrap()["sources"].take();
    let before = entries();

    // The second pod keeps refusing until the kill, so the kill falls in the middle.
    stage.endpoint.answer(|earlier| if earlier == 0 { "200 OK" } else { "503 No" }.into());
    stage.config.set("level", "debug");
    let first = stage.endpoint.wait_for_calls(2).remove(0);
    restamp.kill();
    assert_eq!(entries(), before, "the ledger advances last");
    stage.endpoint.answer(|_| "200 OK".into());
    restamp.restart();

    stage.wait_until_done("reload");
    let called = stage.endpoint.called();
    assert_eq!(called.iter().filter(|pod| **pod == first).count(), 1);
    assert!(stage.web.pods().iter().all(|pod| called.iter().any(|one| one == name(pod))));
    assert_eq!(stage.web.rollouts(), 0);
}
