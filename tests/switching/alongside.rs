//! Taking over from Reloader and Wave, whose writes are replayed here.

use restamp_testkit::{ENABLED, Manifest, STAMP, Value, deployment, json, wait_until};

use crate::{AUTO, PAUSE_PERIOD, RESTAMP, WAVE, namespace};

fn reader(name: &str, opt_in: &str) -> Manifest {
    deployment(name).env_from("configmap/app").annotation(opt_in, "true")
}

/// Each tool's opt-in, and the patch with which it rolls a workload for config of this hash.
fn triggers(hash: &str) -> [(&'static str, Value); 3] {
    let variable = json!({"name": "STAKATER_APP_CONFIGMAP", "value": hash});
    let annotation = |key: &str| json!({"metadata": {"annotations": {key: hash}}});
    [
        (AUTO, json!({"spec": {"containers": [{"name": "app", "env": [variable]}]}})),
        (AUTO, annotation("reloader.stakater.com/last-reloaded-from")),
        (WAVE, annotation("wave.pusher.com/config-hash")),
    ]
    .map(|(opt_in, template)| (opt_in, json!({"spec": {"template": template}})))
}

#[test]
fn switching_restarts_nothing_and_a_change_costs_one_rollout_at_every_stage() {
    let ns = namespace(Some("false"));
    let config = ns.config_map("app", &[]);
    let workloads = [0, 1, 2].map(|n| ns.create(reader(&format!("web-{n}"), triggers("")[n].0)));
    let rollouts = || workloads.each_ref().map(|workload| workload.rollouts());
    let change_and_let_the_other_tool_act = |level| {
        config.set("level", level);
        for (workload, (_, patch)) in workloads.iter().zip(triggers(level)) {
            // Neither tool names a field manager.
            ns.api().manager("").strategic_patch(workload.path(), &patch).ok();
        }
    };
    assert_eq!(rollouts(), [0; 3]);
    change_and_let_the_other_tool_act("before");
    assert_eq!(rollouts(), [1; 3]);

    ns.object().label(ENABLED, None);
    RESTAMP.wait_admitting(ns.name());
    wait_until("adoption", || workloads.iter().all(|workload| workload.ledger().is_some()));
    assert_eq!(rollouts(), [1; 3], "restamp arrives");

    ns.configure("restamp.dev/quiet-period", "1h");
    change_and_let_the_other_tool_act("both");
    ns.configure("restamp.dev/quiet-period", None);
    ns.settle();
    assert_eq!(rollouts(), [2; 3], "both run");

    let templates_without_stamps = || {
        workloads.each_ref().map(|workload| {
            let unstamp = json!({"metadata": {"annotations": {STAMP: null}}});
            Manifest(workload.get()["spec"]["template"].take()).merge(unstamp).0
        })
    };
    let left_behind = templates_without_stamps();
    config.set("level", "after");
    workloads.iter().for_each(|workload| workload.wait_for_rollouts(3));
    ns.settle();
    assert_eq!(rollouts(), [3; 3], "restamp alone");
    assert_eq!(templates_without_stamps(), left_behind);
}

#[test]
fn rewriting_their_annotations_as_restamps_rolls_nothing() {
    let ns = namespace(None);
    let config = ns.config_map("app", &[("level", "info")]);
    let web = ns.create(reader("web", AUTO));
    web.patch(json!({"metadata": {"annotations": {AUTO: null, ENABLED: "true"}}}));
    ns.settle();
    assert_eq!(web.rollouts(), 0);

    config.set("level", "debug");
    web.wait_for_rollouts(1);
}

#[test]
fn a_pause_period_is_a_quiet_period_and_pauses_nothing() {
    let ns = namespace(None);
    let config = ns.config_map("app", &[]);
    let web = ns.create(reader("web", AUTO).annotation(PAUSE_PERIOD, "1h30m"));
    web.wait_for_rollouts(0);
    for level in ["debug", "trace"] {
        config.set("level", level);
        ns.settle();
        assert_eq!((web.rollouts(), &web.get()["spec"]["paused"]), (0, &Value::Null));
    }

    web.annotate(PAUSE_PERIOD, "0.5s");
    web.wait_for_rollouts(1);
    ns.settle();
    assert_eq!(web.rollouts(), 1);
}

#[test]
fn reloaders_own_pause_is_one_rollout_when_it_ends() {
    let ns = namespace(None);
    let config = ns.config_map("app", &[]);
    let web = ns.create(reader("web", AUTO).annotation(PAUSE_PERIOD, "1h"));
    assert_eq!(web.rollouts(), 0);
    let send = |patch: &Value| ns.api().manager("").strategic_patch(web.path(), patch).ok();

    for level in ["debug", "trace"] {
        config.set("level", level);
        send(&json!({"spec": {"paused": true}}));
        send(&triggers(level)[0].1);
    }
    send(&json!({"spec": {"paused": false}}));
    web.annotate(PAUSE_PERIOD, None);
    ns.settle();
    assert_eq!(web.rollouts(), 1);
}
