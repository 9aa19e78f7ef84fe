//! Updates that leave the template alone keep the live stamp, ledger and status.

use restamp_testkit::{
    ENABLED, Fault, LEDGER, Manifest, Restamp, STAMP, STATUS, daemon_set, deployment, json,
    stateful_set,
};

use crate::{
    QUIET_PERIOD, RESTAMP, app_config, namespace, proxied_namespace, records, web,
    with_long_quiet_period,
};

/// Sends the author's manifest, and an export from before a rollout, in every way that kubectl can.
fn no_way_of_writing_it_again_rolls(manifest: Manifest) {
    let ns = namespace();
    let config = app_config(&ns);
    let manifest = manifest.env_from("configmap/app");
    ns.kubectl_with_input(&["apply", "-f", "-"], &manifest.to_string()).ok();
    let live = ns.workload(&manifest);
    live.wait_until_observed();
    let stale = live.export();
    config.set("key", "2");
    live.wait_for_rollouts(1);
    live.wait_until_confirmed();
    let before = records(&live);

    for object in [&*manifest, &stale, &*manifest] {
        for verb in [&["apply"][..], &["apply", "--server-side", "--force-conflicts"], &["replace"]]
        {
            ns.kubectl_write(verb, &object.to_string());
            assert_eq!(records(&live), before, "after {verb:?} of {object}");
        }
    }

    ns.expect_rollouts(&[(&live, 1)]);
}

#[test]
fn no_way_of_writing_a_deployment_again_rolls_it() {
    no_way_of_writing_it_again_rolls(deployment("web"));
}

#[test]
fn no_way_of_writing_a_stateful_set_again_rolls_it() {
    no_way_of_writing_it_again_rolls(stateful_set("web"));
}

#[test]
fn no_way_of_writing_a_daemon_set_again_rolls_it() {
    no_way_of_writing_it_again_rolls(daemon_set("web"));
}

#[test]
fn a_scale_or_a_label_during_the_quiet_period_neither_starts_nor_loses_the_rollout() {
    let ns = namespace();
    let config = app_config(&ns);
    let live = ns.create(with_long_quiet_period(web()));
    let before = records(&live);

    config.set("key", "2");
    live.wait_for_event("QuietPeriod");
    live.patch(json!({"spec": {"replicas": 2}}));
    live.label("team", "shop");
    ns.api().replace(&ns.place(with_long_quiet_period(web()))).ok();

    assert_eq!(records(&live), before);
    live.annotate(QUIET_PERIOD, None);
    ns.expect_rollouts(&[(&live, 1)]);
}

#[test]
fn records_that_a_user_edits_or_strips_are_put_back() {
    let ns = namespace();
    let config = app_config(&ns);
    let live = ns.create(web());
    config.set("key", "2");
    live.wait_for_rollouts(1);
    live.wait_until_confirmed();
    let before = records(&live);

    for value in [json!("edited"), json!(null)] {
        live.patch(json!({
            "metadata": {"annotations": {LEDGER: value, STATUS: value}},
            "spec": {"template": {"metadata": {"annotations": {STAMP: value}}}},
        }));
        assert_eq!(records(&live), before, "{value}");
    }
}

#[test]
fn an_adopted_workload_stays_unstamped_through_a_replace() {
    let ns = Restamp::shared(RESTAMP).plane().namespace_labelled(None);
    app_config(&ns);
    let live = ns.create(web());
    ns.object().label(ENABLED, "true");
    Restamp::shared(RESTAMP).wait_admitting(ns.name());
    let ledger = live.wait_for_ledger();
    ns.settle();

    ns.api().replace(&ns.place(web())).ok();
    ns.api().replace(&ns.place(web().template_annotation(STAMP, "from-elsewhere"))).ok();

    assert_eq!((live.stamp(), live.ledger()), (None, Some(ledger)));
    ns.expect_rollouts(&[(&live, 0)]);
}

#[test]
fn a_replace_that_opts_out_keeps_the_stamp() {
    let ns = namespace();
    app_config(&ns);
    let live = ns.create(web());
    let stamp = live.stamp();

    for _ in 0..2 {
        ns.api().replace(&ns.place(web().annotation(ENABLED, "false"))).ok();
        ns.expect_rollouts(&[(&live, 0)]);
    }

    assert_eq!(live.stamp(), stamp);
}

#[test]
fn an_update_that_leaves_the_template_alone_is_answered_without_a_request() {
    let (ns, proxy, _restamp) = proxied_namespace();
    app_config(&ns);
    let live = ns.create(web());
    ns.settle();
    let before = records(&live);
    let name = ns.name().to_owned();
    let reads = proxy.inject(Fault::Hold, move |request| {
        let is_here = request.namespace == name || request.name == name;
        request.verb == "get" && is_here && request.name != "sentinel"
    });

    live.patch(json!({"spec": {"replicas": 2}}));
    live.label("team", "shop");
    ns.api().replace(&ns.place(web())).ok();

    assert_eq!((reads.hits(), records(&live)), (0, before));
}
