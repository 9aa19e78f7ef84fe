//! Workloads that restamp meets with no ledger, or with one that it cannot use.

use restamp_testkit::{
    ENABLED, LEDGER, Mutator, Order, Restamp, daemon_set, deployment, json, stateful_set,
    wait_until,
};

use crate::{RESTAMP, namespace, private_namespace};

#[test]
fn installing_restamp_adopts_what_exists_without_a_rollout() {
    let (ns, options) = private_namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let all = [deployment("a"), stateful_set("b"), daemon_set("c")]
        .map(|manifest| ns.create(manifest.env_from("configmap/app")));

    let _restamp = options.start();

    for workload in &all {
        workload.wait_for_ledger();
        assert_eq!(workload.stamp(), None);
    }
    ns.expect_rollouts(&all.each_ref().map(|workload| (workload, 0)));
    config.set("key", "2");
    ns.expect_rollouts(&all.each_ref().map(|workload| (workload, 1)));
}

#[test]
fn labelling_a_namespace_rolls_nothing_and_a_revert_returns_to_the_unstamped_replica_set() {
    let ns = Restamp::shared(RESTAMP).plane().namespace_labelled(None);
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));

    ns.object().label(ENABLED, "true");
    web.wait_for_ledger();
    ns.expect_rollouts(&[(&web, 0)]);
    config.set("key", "2");
    web.wait_for_rollouts(1);
    config.set("key", "1");

    ns.expect_rollouts(&[(&web, 2)]);
    assert_eq!((web.stamp(), web.revisions().len()), (None, 2));
}

#[test]
fn a_workload_created_while_the_webhook_is_down_is_adopted_without_a_rollout() {
    let (ns, options) = private_namespace();
    let restamp = options.start();
    let config = ns.config_map("app", &[("key", "1")]);

    restamp.terminate();
    let web = ns.create(deployment("web").env_from("configmap/app"));
    assert_eq!(web.ledger(), None);
    restamp.restart();

    web.wait_for_ledger();
    ns.expect_rollouts(&[(&web, 0)]);
    config.set("key", "2");
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_malformed_ledger_is_adopted_over_and_a_newer_one_is_left_alone_with_a_warning() {
    let ns = Restamp::shared(RESTAMP).plane().namespace_labelled(None);
    let config = ns.config_map("app", &[("key", "1")]);
    let with = |name, ledger| {
        ns.create(deployment(name).env_from("configmap/app").annotation(LEDGER, ledger))
    };
    let (deep, newer_ledger) = ("[".repeat(100_000), r#"{"v":99,"shape":"unknown"}"#);
    let malformed = [("empty", ""), ("text", "hello"), ("hollow", r#"{"v":1}"#), ("deep", &*deep)];
    let malformed = malformed.map(|(name, ledger)| (with(name, ledger), ledger));
    let newer = with("newer", newer_ledger);

    ns.object().label(ENABLED, "true");

    for (workload, ledger) in &malformed {
        wait_until("a fresh ledger", || workload.ledger().as_deref() != Some(*ledger));
        assert_eq!(workload.rollouts(), 0);
    }
    assert!(newer.wait_for_event("NewerLedger").is_warning);
    config.set("key", "2");
    ns.expect_rollouts(&malformed.each_ref().map(|(workload, _)| (workload, 1)));
    assert_eq!((newer.rollouts(), newer.ledger().as_deref()), (0, Some(newer_ledger)));
}

#[test]
fn adoption_waits_if_another_webhook_would_turn_the_write_into_a_rollout() {
    let (ns, options) = private_namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    let _mirror = Mutator::start(&ns, Order::AfterRestamp, |object| {
        if object["metadata"]["name"] == "web" {
            object["spec"]["template"]["spec"]["containers"][0]["image"] = json!("mirror/app:1");
        }
    });

    let _restamp = options.start();

    assert!(web.wait_for_event("TemplateWouldChange").is_warning);
    ns.expect_rollouts(&[(&web, 0)]);
    config.set("key", "2");
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_workload_that_gains_its_first_reference_pays_only_for_its_own_change() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web"));
    assert_eq!((web.rollouts(), web.stamp(), web.ledger()), (0, None, None));

    ns.api().replace(&ns.place(deployment("web").env_from("configmap/app"))).ok();
    ns.expect_rollouts(&[(&web, 1)]);
    config.set("key", "2");

    ns.expect_rollouts(&[(&web, 2)]);
}
