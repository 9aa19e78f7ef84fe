//! Watches that stop delivering without an error, and what catches the changes that they miss.

use restamp_testkit::{
    ControlPlane, FakeKubelet, Fault, Proxy, Restamp, deployment, wait_for_eq, wait_until,
};

use crate::{
    BINARY,
    scene::{app, behind_proxy, namespace, wait_for_metric, writes_to},
};

const RELISTS: &str = "restamp_relists_total";
const BACKWARDS: &str =
    "the resource version went backwards, as after a restore of etcd; listed again";

fn resource_version(plane: &ControlPlane) -> u64 {
    let list = plane.api().get("/api/v1/namespaces?limit=1").ok();
    list["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

/// Writes to etcd until its revision is above `version`.
fn advance_past(plane: &ControlPlane, version: u64) {
    let noise = plane.namespace_labelled(None).config_map("noise", &[]);
    for round in resource_version(plane)..=version {
        noise.set("round", &round.to_string());
    }
}

#[test]
fn watches_that_never_deliver_again_are_made_up_for_by_lists() {
    let (ns, options) = namespace();
    let (restamp, proxy) = behind_proxy(options.flag("--watch-timeout", "1s"));
    let [(config, web), (_, bystander)] = ["web", "bystander"].map(|name| app(&ns, name));
    ns.settle();

    let silent = proxy.inject(Fault::HoldEvents, |request| request.resource == "configmaps");
    config.set("level", "debug");

    web.wait_for_rollouts(1);
    wait_for_metric(&restamp, RELISTS, &[("cause", "stalled")], 1.0);
    wait_for_metric(&restamp, "restamp_watch_errors_total", &[], 1.0);
    silent.lift();
    ns.settle();
    assert_eq!((web.rollouts(), writes_to(&restamp, &bystander)), (1, 0));
}

#[test]
fn the_resync_finds_a_change_that_a_healthy_watch_lost_and_writes_nothing_else() {
    let (ns, options) = namespace();
    let options = options.flag("--watch-timeout", "1s").flag("--resync-period", "1s");
    let (restamp, proxy) = behind_proxy(options);
    proxy.speak_only_json();
    let [(config, web), (_, bystander)] = ["web", "bystander"].map(|name| app(&ns, name));
    let wait_for_lists = |resource: &str, more: usize| {
        let lists = || proxy.count(|r| r.is("list", resource) && !r.uri.contains("metadata.name"));
        let before = lists();
        wait_until("a resync", || lists() >= before + more);
    };
    wait_for_lists("configmaps", 1);

    // The watch stays up and its version moves, but its changes are dropped.
    let _lossy =
        proxy.inject(Fault::Rewrite("MODIFIED", "BOOKMARK"), |r| r.is("watch", "configmaps"));
    config.set("level", "debug");
    web.wait_for_rollouts(1);
    web.wait_for_event("RolledOut");
    wait_for_metric(&restamp, RELISTS, &[("cause", "resync")], 1.0);

    web.wait_until_confirmed();
    wait_until("its record", || {
        let records = ns.list("restamp.dev/v1alpha1", "ConfigChange");
        records.iter().any(|record| record["status"]["phase"] == "Complete")
    });
    let writes = || proxy.count(|request| request.is_write() && request.resource != "leases");
    wait_for_lists("deployments", 1);
    let before = writes();
    wait_for_lists("deployments", 2);
    assert_eq!((writes(), web.rollouts(), writes_to(&restamp, &bystander)), (before, 1, 0));
}

#[test]
fn an_idle_cluster_costs_only_watches_and_the_lease() {
    let (ns, options) = namespace();
    let (_restamp, proxy) = behind_proxy(options.flag("--watch-timeout", "4s"));
    app(&ns, "web");
    ns.settle_and_confirm();

    let requests = proxy.requests_while_idle(ns.api(), 1);
    assert!(requests.is_empty(), "{requests:#?}");
}

#[test]
fn a_stale_view_is_shown_and_the_replica_stays_in_the_service() {
    let (_ns, options) = namespace();
    let (restamp, proxy) = behind_proxy(options);
    let view = || {
        let stale = restamp.metrics().sum("restamp_stale_watches", &[]);
        (stale, restamp.ops().get("/readyz/watches").status)
    };
    wait_for_eq("a fresh view", (0.0, 200), view);

    let broken = proxy.inject(Fault::Status(500), |request| request.resource == "deployments");
    proxy.drop_watches();
    wait_for_eq("a stale view", (1.0, 503), view);
    let ready = restamp.ops().get("/readyz").ok();
    assert!(ready.as_str().unwrap().contains("stale"), "{ready}");

    broken.lift();
    wait_for_eq("a fresh view", (0.0, 200), view);
}

#[test]
fn after_etcd_is_restored_a_change_costs_one_rollout_and_the_restore_is_logged() {
    let plane = ControlPlane::start();
    let restamp = Restamp::builder(BINARY, &plane).start();
    let ns = plane.namespace();
    let _kubelet = FakeKubelet::ready(&ns);
    let config = ns.config_map("web", &[("level", "info")]);
    let web = ns.create(deployment("web").replicas(1).env_from("configmap/web"));
    let (_, bystander) = app(&ns, "bystander");
    web.wait_until_holding("level", &["info"]);
    let snapshot = plane.snapshot();
    advance_past(&plane, resource_version(&plane) + 300);
    config.set("level", "lost");
    web.wait_until_holding("level", &["lost"]);

    plane.restore(&snapshot);
    wait_until("the restore to be logged", || !restamp.logged(BACKWARDS).is_empty());
    config.set("level", "debug");

    web.wait_until_holding("level", &["debug"]);
    ns.expect_rollouts(&[(&web, 1), (&bystander, 0)]);
    wait_for_metric(&restamp, RELISTS, &[("cause", "backwards")], 1.0);
}

#[test]
fn a_restore_is_caught_up_with_even_if_the_new_history_has_passed_the_old() {
    let plane = ControlPlane::start();
    let proxy = Proxy::start(&plane);
    let restamp = Restamp::builder(BINARY, &plane).via(proxy.url()).start();
    let ns = plane.namespace();
    let [(config, web), (_, bystander)] = ["web", "bystander"].map(|name| app(&ns, name));
    ns.settle();
    let snapshot = plane.snapshot();
    advance_past(&plane, resource_version(&plane) + 300);
    ns.settle();
    let lost = resource_version(&plane);

    // restamp comes back only when the change lies before the version that it would resume from.
    let outage = proxy.inject(Fault::HangUp, |_| true);
    plane.restore(&snapshot);
    config.set("level", "debug");
    assert!(resource_version(&plane) < lost - 100);
    advance_past(&plane, lost + 20);
    outage.lift();

    web.wait_for_rollouts(1);
    ns.expect_rollouts(&[(&web, 1), (&bystander, 0)]);
    assert!(!restamp.logged("listed again").is_empty() && restamp.logged(BACKWARDS).is_empty());
}
