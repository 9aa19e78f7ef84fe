//! Kinds whose controllers run their pods through Deployments.

use restamp_testkit::{
    FakeKubelet, Manifest, Namespace, Value, Workload, deployment, json, wait_until,
};

use crate::{
    cluster::{start, wait_for_template_changes},
    samples::{self, controlled_by, documented_kinds_file, owned_by},
    user_kinds::with_kinds,
};

/// A Deployment that runs `template`, with these labels in place of its own.
fn running(name: &str, template: &Value, labels: Value) -> Manifest {
    let mut manifest = deployment(name);
    manifest.0["spec"]["template"] = template.clone();
    manifest.0["spec"]["template"]["metadata"]["labels"] = labels.clone();
    manifest.0["spec"]["selector"]["matchLabels"] = labels;
    manifest
}

fn report(ns: &Namespace, workload: &Workload, status: Value) {
    ns.api().patch(&format!("{}/status", workload.path()), &json!({"status": status})).ok();
}

fn is_confirmed(workload: &Workload) -> bool {
    serde_json::from_str::<Value>(&workload.wait_for_ledger()).unwrap()["past"].is_null()
}

/// Waits until restamp has checked its pods, and expects it to have found one with old config.
#[track_caller]
fn expect_a_stale_pod(workload: &Workload) {
    wait_until("a check", || is_confirmed(workload) || workload.status()["mixed"].is_object());
    assert_eq!(workload.status()["mixed"]["stale"], 1, "{:?}", workload.ledger());
}

#[test]
fn a_knative_service_is_confirmed_only_once_the_pods_of_its_earlier_revision_have_gone() {
    let (ns, _restamp) = start();
    let _kubelet = FakeKubelet::ready(&ns);
    let config = ns.config_map("app", &[("level", "info")]);
    let service = ns.create(samples::knative_service());
    let revise = |generation: u64| {
        let (object, name) = (service.get(), format!("knative-0000{generation}"));
        let labels = json!({
            "serving.knative.dev/revision": name,
            "serving.knative.dev/service": "knative",
            "serving.knative.dev/serviceUID": object["metadata"]["uid"],
        });
        let manifest = running(&format!("{name}-deployment"), &object["spec"]["template"], labels);
        let revision = ns.create(owned_by("serving.knative.dev/v1", "Revision", manifest));
        revision.wait_until_healthy();
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        report(&ns, &service, json!({"observedGeneration": generation, "conditions": conditions}));
        revision
    };
    let first = revise(1);

    config.set("level", "debug");
    wait_for_template_changes(&service, 1);
    let second = revise(2);
    expect_a_stale_pod(&service);
    assert_eq!([first.held("level"), second.held("level")], [["info"], ["debug"]]);

    first.scale(0);
    service.wait_until_confirmed();
    wait_for_template_changes(&service, 1);
}

#[test]
fn the_pods_of_a_custom_kind_are_found_through_its_deployment_and_none_found_confirms_nothing() {
    let kinds = documented_kinds_file().split("  rollout:").next().unwrap();
    let (ns, restamp) = with_kinds(kinds);
    let _restamp = restamp.start();
    let _kubelet = FakeKubelet::ready(&ns);
    let config = ns.config_map("app", &[("level", "info")]);
    let pool =
        |name: &str| ns.create(samples::worker_pool().merge(json!({"metadata": {"name": name}})));
    let template = |pool: &Workload| pool.get()["spec"]["worker"]["template"].take();
    // The pods of this one belong to something that restamp cannot see.
    let hidden = pool("hidden");
    let manifest = running("far", &template(&hidden), json!({"runs": "hidden"}));
    let far = ns.create(owned_by("example.com/v1", "Shard", manifest));
    let direct = pool("direct");
    let manifest = running("workers", &template(&direct), json!({"runs": "direct"}));
    let workers = ns.create(controlled_by(&direct.get(), manifest));
    [&far, &workers].into_iter().for_each(Workload::wait_until_healthy);

    config.set("level", "debug");
    wait_for_template_changes(&direct, 1);
    wait_for_template_changes(&hidden, 1);
    expect_a_stale_pod(&direct);

    let annotations = template(&direct)["metadata"]["annotations"].take();
    workers.patch(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    workers.wait_until_holding("level", &["debug"]);
    direct.wait_until_confirmed();
    ns.settle_and_confirm();
    assert_eq!((far.held("level"), is_confirmed(&hidden)), (vec!["info".into()], false));
}
