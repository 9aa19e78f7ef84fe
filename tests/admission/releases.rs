//! Updates that change the template anyway, so that a change of config rides along for free.

use restamp_testkit::{Fault, Restamp, Workload, daemon_set, deployment, stateful_set, wait_until};

use crate::{
    QUIET_PERIOD, app_config, namespace, proxied_namespace, records, web, with_long_quiet_period,
};

/// Checks that restamp's one write to it was the one that follows its check of the pods.
#[track_caller]
fn assert_only_confirmed(restamp: &Restamp, workload: &Workload) {
    workload.wait_until_confirmed();
    assert_eq!((restamp.wait_for_writes_to(workload.name(), 1), workload.rollouts()), (1, 1));
}

#[test]
fn config_and_image_in_one_release_cost_one_rollout_while_every_watch_lags() {
    let (ns, proxy, restamp) = proxied_namespace();
    let config = app_config(&ns);
    let all = [deployment("a"), stateful_set("b"), daemon_set("c")]
        .map(|manifest| ns.create(manifest.env_from("configmap/app")));
    ns.settle();

    let lag = proxy.hold_watches();
    config.set("key", "2");
    for workload in &all {
        let stamp = workload.stamp();
        workload.set_image("app:2");
        assert_ne!(workload.stamp(), stamp);
        workload.wait_for_rollouts(1);
    }
    lag.lift();

    ns.expect_rollouts(&all.each_ref().map(|workload| (workload, 1)));
    for workload in &all {
        assert_only_confirmed(&restamp, workload);
    }
}

#[test]
fn a_ledger_that_is_newer_than_the_cached_source_causes_no_second_rollout() {
    let (ns, proxy, restamp) = proxied_namespace();
    let config = app_config(&ns);
    let live = ns.create(web());
    ns.settle();
    let reads = || proxy.count(|request| request.is("get", "configmaps") && request.name == "app");

    let lag = proxy.inject(Fault::HoldEvents, |request| request.resource == "configmaps");
    config.set("key", "2");
    let before = reads();
    live.set_image("app:2");
    // One read is the webhook's; the next is the controller checking what its cache suggests.
    wait_until("the controller to confirm", || reads() >= before + 2);
    lag.lift();

    ns.expect_rollouts(&[(&live, 1)]);
    assert_only_confirmed(&restamp, &live);
}

#[test]
fn a_release_is_not_rolled_again_while_only_the_workloads_watch_lags() {
    let (ns, proxy, _restamp) = proxied_namespace();
    let config = app_config(&ns);
    let live = ns.create(web());
    ns.settle();

    let lag = proxy.inject(Fault::HoldEvents, |request| request.resource == "deployments");
    let write = proxy.inject(Fault::Hold, |request| request.is_write() && request.name == "web");
    config.set("key", "2");
    live.set_image("app:2");
    write.wait_for_hits(1);
    write.lift();
    ns.settle();
    lag.lift();

    ns.expect_rollouts(&[(&live, 1)]);
}

#[test]
fn a_chart_with_a_checksum_of_its_own_costs_one_rollout_in_total() {
    let ns = namespace();
    let config = app_config(&ns);
    let chart = |checksum| {
        ns.place(with_long_quiet_period(web()).template_annotation("checksum/config", checksum))
    };
    let helm = ns.api().manager("helm");
    helm.apply(&chart("one")).ok();
    let live = ns.workload(web());
    assert_eq!(live.rollouts(), 0);

    config.set("key", "2");
    helm.apply(&chart("two")).ok();

    live.annotate(QUIET_PERIOD, None);
    ns.expect_rollouts(&[(&live, 1)]);
}

#[test]
fn a_rollout_restart_takes_a_waiting_change_with_it() {
    let ns = namespace();
    let config = app_config(&ns);
    let live = ns.create(with_long_quiet_period(web()));
    assert_eq!(live.rollouts(), 0);

    config.set("key", "2");
    ns.kubectl(&["rollout", "restart", "deployment/web"]).ok();

    live.annotate(QUIET_PERIOD, None);
    ns.expect_rollouts(&[(&live, 1)]);
}

#[test]
fn a_new_image_or_a_new_reference_keeps_the_stamp_while_the_data_is_the_same() {
    let ns = namespace();
    app_config(&ns);
    let extra = ns.secret("extra", &[("key", "1")]);
    let live = ns.create(web());
    let stamp = live.stamp();

    for (count, manifest) in (1..).zip([web().image("app:2"), web().volume("secret/extra")]) {
        live.wait_for_rollouts(count - 1);
        ns.api().replace(&ns.place(manifest)).ok();
        assert_eq!(live.stamp(), stamp);
    }

    ns.expect_rollouts(&[(&live, 2)]);
    extra.set("key", "2");
    ns.expect_rollouts(&[(&live, 3)]);
}

#[test]
fn a_release_to_a_renamed_source_lets_the_old_one_be_pruned() {
    let ns = namespace();
    let old = app_config(&ns);
    let live = ns.create(web());
    assert_eq!(live.rollouts(), 0);

    ns.config_map("app-5f7c", &[("key", "2")]);
    ns.api().replace(&ns.place(deployment("web").env_from("configmap/app-5f7c"))).ok();
    old.delete();

    ns.expect_rollouts(&[(&live, 1)]);
    assert!(live.events().is_empty());
}

#[test]
fn if_the_config_cannot_be_read_the_write_keeps_its_records_and_the_controller_catches_up() {
    let (ns, proxy, _restamp) = proxied_namespace();
    let config = app_config(&ns);
    let live = ns.create(web());
    assert_eq!(live.rollouts(), 0);
    let before = records(&live);

    let outage = proxy.inject(Fault::Status(500), |request| request.name == "app");
    config.set("key", "2");
    ns.api().replace(&ns.place(web().image("app:2"))).ok();
    assert_eq!(records(&live), before);
    live.wait_for_rollouts(1);
    outage.lift();

    // Nothing shows which config the new pods got, so they are rolled to be sure.
    ns.expect_rollouts(&[(&live, 2)]);
}

#[test]
fn a_read_that_hangs_is_given_up_in_time_to_answer() {
    let (ns, proxy, restamp) = proxied_namespace();
    app_config(&ns);

    let hang = proxy.inject(Fault::Hold, |request| request.name == "app");
    let live = ns.create(web());

    let degraded = || restamp.metrics().sum("restamp_admissions_total", &[("outcome", "degraded")]);
    wait_until("a degraded answer", || degraded() >= 1.0);
    hang.lift();
    live.wait_for_ledger();
    ns.expect_rollouts(&[(&live, 0)]);
}
