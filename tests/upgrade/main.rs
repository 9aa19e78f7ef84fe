//! This build takes over from release 0.1.0 (commit 678356d), whose objects are kept as fixtures.
//!
//! It must open them whole, restart nothing, and end each wait correctly. Later builds may rewrite
//! the ledger and the status, so the tests judge by pods, revisions and metrics.

mod capture;
mod cluster;
mod fixtures;

use restamp_testkit::{Workload, path, wait_until};

use crate::{
    cluster::{CLUSTER, Tenant},
    fixtures::{CRASH, NEW, OLD, OWN_NAMESPACE},
};

/// Checks that each workload has exactly one more rollout, which leaves its pod with `level`.
#[track_caller]
fn expect_one_rollout(tenant: &Tenant, workloads: &[&Workload], level: &str) {
    for workload in workloads {
        workload.wait_until_holding("level", &[level]);
    }
    let expected: Vec<_> =
        workloads.iter().map(|one| (*one, tenant.rollouts_before(one) + 1)).collect();
    tenant.ns.expect_rollouts(&expected);
}

#[test]
fn the_key_and_the_certificate_are_kept() {
    let api = CLUSTER.restamp.plane().api();
    let stored = fixtures::read(OWN_NAMESPACE).after;
    let data = |name: &str| {
        let secret = stored.iter().find(|object| object["metadata"]["name"] == name).unwrap();
        let live = api.get(&path("v1", "Secret", OWN_NAMESPACE, name)).ok();
        assert_eq!(live["data"], secret["data"], "{name}");
        &secret["data"]
    };
    let kind = "MutatingWebhookConfiguration";
    let registration = api.get(&path("admissionregistration.k8s.io/v1", kind, "", "restamp")).ok();

    assert!(data("restamp-key")["key"].is_string());
    assert_eq!(
        registration["webhooks"][0]["clientConfig"]["caBundle"],
        data("restamp-tls")["ca.crt"]
    );
}

#[test]
fn adopted_stamped_and_folded_workloads_rest_until_a_change_which_costs_one_rollout() {
    let tenant = CLUSTER.tenant("steady");
    tenant.assert_untouched();

    for workload in tenant.workloads() {
        workload.label("edited", "true");
    }
    tenant.config().set("unread", "changed");
    tenant.assert_untouched();

    tenant.config().set("level", NEW);
    expect_one_rollout(tenant, &tenant.workloads(), NEW);
}

/// A ledger that was taken for damaged would be adopted over, and the change lost.
#[test]
fn a_change_made_between_the_two_releases_costs_one_rollout() {
    let tenant = CLUSTER.tenant("changed");
    expect_one_rollout(tenant, &tenant.workloads(), NEW);
}

#[test]
fn a_hold_still_holds_and_lifting_it_costs_one_rollout() {
    let tenant = CLUSTER.tenant("held");
    let web = tenant.workloads()[0];
    tenant.assert_untouched();
    assert_eq!(web.held("level"), [OLD]);

    web.annotate("restamp.dev/hold", None);
    expect_one_rollout(tenant, &[web], NEW);
}

#[test]
fn a_pause_still_holds_and_resuming_costs_one_rollout() {
    let tenant = CLUSTER.tenant("paused");
    let web = tenant.workloads()[0];
    tenant.assert_untouched();
    assert_eq!(web.held("level"), [OLD]);

    CLUSTER.restamp.run(&["resume", "--namespace", "paused", "deployment/web"]).ok();
    expect_one_rollout(tenant, &[web], NEW);
}

#[test]
fn a_halt_still_halts_and_a_fix_costs_each_reader_one_rollout() {
    let tenant = CLUSTER.tenant("halted-then-fixed");
    tenant.assert_untouched();

    tenant.config().set("level", NEW);
    expect_one_rollout(tenant, &tenant.workloads(), NEW);
}

#[test]
fn a_halt_still_halts_and_a_release_rolls_only_the_reader_that_it_spared() {
    let records =
        || CLUSTER.tenant("halted-then-released").ns.list("restamp.dev/v1alpha1", "ConfigChange");
    wait_until("the halt to get a record", || {
        records().iter().any(|record| record["status"]["phase"] == "Halted")
    });
    let tenant = CLUSTER.tenant("halted-then-released");
    tenant.assert_untouched();
    let (spared, canaries): (Vec<_>, Vec<_>) =
        tenant.workloads().into_iter().partition(|one| one.held("level") == [OLD]);
    assert_eq!((spared.len(), canaries.len()), (1, 2));

    CLUSTER.restamp.run(&["release", "--namespace", tenant.ns.name(), "configmap/app"]).ok();

    // Its new pod crashes, so its old one stays.
    spared[0].wait_until_holding("level", &[OLD, CRASH]);
    tenant.ns.expect_rollouts(&[(spared[0], 1), (canaries[0], 1), (canaries[1], 1)]);
}
