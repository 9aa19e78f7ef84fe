//! Flagger's releases, with the writes that its source (pkg/canary and pkg/router, at 15bd6ad5) makes.

use restamp_testkit::{
    FakeKubelet, Manifest, Namespace, Restamp, Value, Workload, daemon_set, deployment, json,
    wait_for_eq,
};

use crate::{
    cluster::{prepare, start, verdict},
    samples::{self, owned_by},
};

const SCALE_TO_ZERO: &str = "flagger.app/scale-to-zero";
const PRIMARY_REVISION: &str = "flagger.app/primary-revision";

/// The template that Flagger gives the primary of the target `web`.
fn promoted(target: &Workload) -> Value {
    let object = target.get();
    let id = &object["metadata"]["resourceVersion"];
    let changes = json!({
        "metadata": {"labels": {"app": "web-primary"}, "annotations": {"flagger-id": id}},
        "spec": {"nodeSelector": null},
    });
    Manifest(object["spec"]["template"].clone()).merge(changes).0
}

/// A target with no pods of its own, and its primary, for a Canary whose config tracking is off.
struct Canary<'a> {
    ns: &'a Namespace,
    target: Workload,
    primary: Workload,
}

impl<'a> Canary<'a> {
    fn new(ns: &'a Namespace, kind: fn(&str) -> Manifest) -> Self {
        let target = ns.create(kind("web").env_from("configmap/app"));
        let copy = kind("web-primary").merge(json!({"spec": {"template": promoted(&target)}}));
        let primary = ns.create(owned_by("flagger.app/v1beta1", "Canary", copy));
        let canary = Self { ns, target, primary };
        canary.primary.wait_until_healthy();
        canary.run_target(false);
        canary
    }

    fn run_target(&self, runs: bool) {
        if self.target.get()["kind"] == "DaemonSet" {
            let selector = json!({SCALE_TO_ZERO: (!runs).then_some("true")});
            self.target.patch(json!({"spec": {"template": {"spec": {"nodeSelector": selector}}}}));
        } else {
            self.target.scale(runs.into());
        }
        wait_for_eq("the target to have pods", runs, || !self.target.running_pods().is_empty());
    }

    fn promote(&self) {
        let template = promoted(&self.target);
        let patch = json!([{"op": "replace", "path": "/spec/template", "value": template}]);
        self.ns.api().json_patch(self.primary.path(), &patch).ok();
        self.primary.wait_until_healthy();
    }
}

#[track_caller]
fn waits(workload: &Workload, reason: &str) {
    workload.wait_for_status(reason, |status| status["waiting"]["reason"] == reason);
}

#[track_caller]
fn ends(workload: &Workload, outcome: &str) {
    workload.wait_for_status(outcome, |status| status["last"]["outcome"] == outcome);
}

fn start_paced() -> (Namespace, Restamp) {
    let (ns, restamp) = prepare("true");
    (ns, restamp.paced().start())
}

#[test]
fn a_change_to_a_daemon_set_counts_only_once_promoted_and_scaling_it_restarts_no_analysis() {
    let (ns, restamp) = start_paced();
    FakeKubelet::add_node(ns.plane(), ns.name());
    let _kubelet = FakeKubelet::ready(&ns);
    let config = ns.config_map("app", &[("level", "info")]);
    let canary = Canary::new(&ns, daemon_set);
    let Canary { target, primary, .. } = &canary;
    let before = target.stamp();

    config.set("level", "debug");
    wait_for_eq("a new stamp", true, || target.stamp() != before);
    let analysed = target.stamp();
    ns.settle_and_confirm();
    assert_eq!(verdict(&restamp, &ns, "daemonset/web"), ("updating".into(), false));

    canary.run_target(true);
    config.set("level", "trace");
    waits(target, "other-release");
    target.annotate("restamp.dev/hold", "true");
    canary.promote();
    canary.run_target(false);
    ends(target, "healthy");
    assert_eq!((target.stamp(), primary.stamp()), (analysed.clone(), analysed));
}

#[test]
fn a_change_waits_for_a_release_that_changes_only_pod_metadata() {
    let (ns, _restamp) = start();
    let _kubelet = FakeKubelet::ready(&ns);
    let config = ns.config_map("app", &[("level", "info")]);
    let canary = Canary::new(&ns, deployment);
    let target = &canary.target;

    for (level, metadata) in [
        ("debug", json!({"annotations": {"example.com/build": "2"}})),
        ("trace", json!({"labels": {"version": "3"}})),
        ("error", json!({"annotations": {"example.com/build": null}})),
    ] {
        target.patch(json!({"spec": {"template": {"metadata": metadata}}}));
        canary.run_target(true);
        let analysed = target.stamp();

        config.set("level", level);
        ns.settle();
        assert_eq!(target.stamp(), analysed, "{metadata}");
        waits(target, "other-release");

        canary.promote();
        target.wait_for_status("that nothing waits", |status| status["waiting"].is_null());
        canary.promote();
        canary.primary.wait_until_holding("level", &[level]);
        canary.run_target(false);
    }
}

#[test]
fn a_knative_service_is_judged_by_its_promotion_and_no_change_restarts_its_analysis() {
    let (ns, restamp) = start_paced();
    let config = ns.config_map("app", &[("level", "info")]);
    let service = ns.create(samples::knative_service());
    // As Flagger routes it, and then as Knative reports on that.
    let route = |primary: &str, latest: &str, weight: u32| {
        let traffic = json!([
            {"latestRevision": true, "percent": weight},
            {"revisionName": primary, "percent": 100 - weight},
        ]);
        let metadata = json!({"annotations": {PRIMARY_REVISION: primary}});
        let routed = service.patch(json!({"metadata": metadata, "spec": {"traffic": traffic}}));
        let status = json!({
            "observedGeneration": routed["metadata"]["generation"],
            "latestCreatedRevisionName": latest,
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        ns.api().patch(&format!("{}/status", service.path()), &json!({"status": status})).ok();
    };
    let change = |level: &str| {
        let before = service.stamp();
        config.set("level", level);
        wait_for_eq("a new stamp", true, || service.stamp() != before);
        service.stamp()
    };
    route("r-1", "r-1", 0);

    let analysed = change("debug");
    route("r-1", "r-2", 0);
    route("r-1", "r-2", 20);
    config.set("level", "trace");
    ns.settle();
    assert_eq!(service.stamp(), analysed);
    waits(&service, "other-release");

    route("r-2", "r-2", 0);
    wait_for_eq("the next stamp", true, || service.stamp() != analysed);
    route("r-2", "r-3", 20);
    service.wait_for_status("analysed", |status| status["last"]["analysed"] == true);
    assert_eq!(verdict(&restamp, &ns, "service/knative"), ("updating".into(), false));
    route("r-2", "r-3", 0);
    ends(&service, "failed");

    change("error");
    route("r-4", "r-4", 0);
    ends(&service, "healthy");
    wait_for_eq("the verdict", ("current".to_owned(), true), || {
        verdict(&restamp, &ns, "service/knative")
    });
}
