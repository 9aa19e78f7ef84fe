//! `on-change: evict`, against the real Eviction API and disruption controller.

use restamp_testkit::{FakeKubelet, PodState, Value, json, stateful_set, wait_for_eq, wait_until};

use crate::stage::{ON_CHANGE, Stage, name, shared};

const HOLD: &str = "restamp.dev/hold";

fn budget(name: &str, min_available: u32) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": "web"}}},
    })
}

#[test]
fn an_eviction_waits_for_the_budget_and_leaves_the_template_alone() {
    let stage = Stage::shared(|web| web.replicas(2).annotation(ON_CHANGE, "evict"));
    let budget = stage.ns.create(budget("web", 2));
    let (before, spec) = (stage.web.pod_uids(), stage.web.get()["spec"].take());

    stage.config.set("level", "debug");
    stage
        .web
        .wait_for_status("the budget", |status| status["waiting"].to_string().contains("budget"));
    assert_eq!(stage.web.pod_uids(), before);

    budget.patch(json!({"spec": {"minAvailable": 1}}));
    stage.wait_until_done("evict");
    assert!(stage.web.pod_uids().iter().all(|uid| !before.contains(uid)));
    assert_eq!((stage.web.get()["spec"].take(), stage.web.rollouts()), (spec, 0));
}

#[test]
fn an_on_delete_stateful_set_is_replaced_from_the_top_each_pod_once() {
    let ns = shared().plane().namespace();
    let (sender, started) = std::sync::mpsc::channel();
    let _kubelet = FakeKubelet::start(ns.plane(), ns.name(), move |pod| {
        let _ = sender.send((pod["metadata"]["uid"].clone(), name(pod).to_owned()));
        PodState::Ready
    });
    let config = ns.config_map("app", &[("level", "info")]);
    let db =
        stateful_set("db").replicas(3).env_from("configmap/app").annotation(ON_CHANGE, "evict");
    let db = ns.create(db.merge(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})));
    wait_for_eq("ready pods", 3, || db.get()["status"]["readyReplicas"].take());

    config.set("level", "debug");
    wait_until("the eviction to end", || {
        let status = db.status();
        status["last"]["action"] == "evict" && status["waiting"].is_null()
    });
    let mut started: Vec<_> = started.try_iter().collect();
    started.dedup();
    let names: Vec<&str> = started.iter().map(|(_, name)| name.as_str()).collect();
    assert_eq!(names, ["db-0", "db-1", "db-2", "db-2", "db-1", "db-0"]);
    assert_eq!(db.rollouts(), 0);
}

#[test]
fn a_change_that_comes_with_a_new_on_delete_template_is_still_evicted() {
    let ns = shared().plane().namespace();
    let _kubelet = FakeKubelet::start(ns.plane(), ns.name(), |_| PodState::Ready);
    let config = ns.config_map("app", &[("level", "info")]);
    let db = stateful_set("db").replicas(1).env_from("configmap/app");
    let db = db.annotation(ON_CHANGE, "evict").annotation(HOLD, "true");
    let db = ns.create(db.merge(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})));
    wait_for_eq("ready pods", 1, || db.get()["status"]["readyReplicas"].take());

    config.set("level", "debug");
    db.set_image("app:2");
    db.annotate(HOLD, None);

    wait_for_eq("the last action", "evict", || db.status()["last"]["action"].take());
    wait_for_eq("the pods' images", json!(["app:2"]), || {
        db.pods().iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect::<Value>()
    });
}

#[test]
fn a_pod_under_two_budgets_cannot_be_evicted_so_the_workload_rolls() {
    let stage = Stage::shared(|web| web.annotation(ON_CHANGE, "evict"));
    for name in ["one", "two"] {
        stage.ns.create(budget(name, 0));
    }

    stage.config.set("level", "debug");

    stage.assert_rolls_because("more than one PodDisruptionBudget");
}
