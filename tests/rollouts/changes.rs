//! What a change of data costs, and what restamp says and writes when it acts.

use std::time::{Duration, Instant};

use restamp_testkit::{
    LEDGER, Restamp, STAMP, STATUS, Value, config_map, daemon_set, deployment, json, stateful_set,
    wait_until,
};

use crate::{RESTAMP, namespace};

const QUIET_PERIOD: &str = "restamp.dev/quiet-period";

#[test]
fn three_sources_changed_within_the_quiet_period_cost_one_rollout() {
    let ns = namespace();
    let sources = ["a", "b", "c"].map(|name| ns.config_map(name, &[("key", "1")]));
    let manifest = deployment("web").env_from("configmap/a").volume("configmap/b");
    let web = ns.create(manifest.env_key("configmap/c", "key").annotation(QUIET_PERIOD, "1h"));

    sources.iter().for_each(|source| source.set("key", "2"));
    ns.settle();
    web.annotate(QUIET_PERIOD, None);

    let message = web.wait_for_event("RolledOut").message;
    for name in ["configmap/a", "configmap/b", "configmap/c"] {
        assert!(message.contains(name), "{message}");
    }
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_source_that_never_goes_quiet_rolls_at_max_wait() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "0")]);
    let manifest = deployment("web").env_from("configmap/app").annotation(QUIET_PERIOD, "1h");
    let web = ns.create(manifest.annotation("restamp.dev/max-wait", "1s"));
    let (first, started) = (web.stamp(), Instant::now());

    wait_until("a rollout amid changes", || {
        config.set("key", &format!("{:?}", started.elapsed()));
        web.stamp() != first
    });

    assert!(started.elapsed() >= Duration::from_secs(1), "it did not wait for quiet at all");
}

#[test]
fn a_revert_returns_to_the_old_revision() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let all = [deployment("a"), stateful_set("b"), daemon_set("c")]
        .map(|manifest| ns.create(manifest.env_from("configmap/app")));
    let newest = || all.each_ref().map(|w| w.revisions().pop().unwrap()["metadata"]["name"].take());
    let first = newest();

    config.set("key", "2");
    all.iter().for_each(|workload| workload.wait_for_rollouts(1));
    config.set("key", "1");

    ns.expect_rollouts(&all.each_ref().map(|workload| (workload, 2)));
    assert_eq!(newest(), first);
}

#[test]
fn labels_annotations_and_an_equal_rewrite_of_a_source_cost_nothing() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    let before = web.ledger();

    config.label("chart", "app-1.0.1");
    config.annotate("note", "bumped");
    ns.api().replace(&ns.place(config_map("app", &[("key", "1")]))).ok();

    ns.expect_rollouts(&[(&web, 0)]);
    assert_eq!(web.ledger(), before);
}

#[test]
fn a_source_and_its_reader_created_back_to_back_in_either_order_make_one_replica_set() {
    let ns = namespace();
    let mut workloads = Vec::new();
    for round in 0..5 {
        let (early, late) = (format!("early-{round}"), format!("late-{round}"));
        ns.config_map(&early, &[("key", "1")]);
        workloads.push(ns.create(deployment(&early).env_from(&format!("configmap/{early}"))));
        workloads.push(ns.create(deployment(&late).env_from(&format!("configmap/{late}"))));
        ns.config_map(&late, &[("key", "1")]);
    }

    ns.expect_rollouts(&workloads.iter().map(|workload| (workload, 0)).collect::<Vec<_>>());
}

#[test]
fn the_event_and_the_status_name_the_source_and_the_key_and_nothing_shows_the_value() {
    let ns = namespace();
    let secret = ns.secret("db", &[("user", "app"), ("password", "old-hunter2")]);
    let web =
        ns.create(deployment("web").env_key("secret/db", "password").env_key("secret/db", "user"));

    secret.set("password", "new-hunter2");

    let event = web.wait_for_event("RolledOut");
    assert_eq!(event.message, "rolling out: secret/db (key password) changed");
    assert!(!event.is_warning);
    let last = web.status()["last"].take();
    assert_eq!(
        (&last["action"], &last["cause"]),
        (&json!("rollout"), &json!("secret/db (key password)"))
    );
    let restamp = Restamp::shared(RESTAMP);
    let visible =
        format!("{}{:?}{}{}", web.get(), ns.events(), restamp.logs(), restamp.metrics().0);
    let encoded = secret.get()["data"]["password"].take();
    assert!(!visible.contains("hunter2") && !visible.contains(encoded.as_str().unwrap()));
}

#[test]
fn every_rollout_gets_an_event_of_its_own() {
    let ns = namespace();
    let sources = ["a", "b"].map(|name| ns.config_map(name, &[("key", "1")]));
    let web = ns.create(deployment("web").env_from("configmap/a").volume("configmap/b"));

    for (count, source) in (1..).zip(&sources) {
        source.set("key", "2");
        web.wait_for_rollouts(count);
    }

    wait_until("two Events", || web.events().len() == 2);
    let events = web.events();
    assert!(events[0].message.contains("configmap/a") && events[1].message.contains("configmap/b"));
}

#[test]
fn a_rollout_and_the_check_of_its_pods_are_two_writes_that_change_only_restamps_annotations() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    // Fields that are newer than the oldest Kubernetes that restamp supports.
    let recent = json!({"hostUsers": false, "resources": {"limits": {"cpu": "1"}}});
    let manifest = deployment("only-annotations").env_from("configmap/app").pod(recent);
    let web = ns.create(manifest.annotation("mine", "kept").template_annotation("mine", "kept"));
    let users_part = |mut object: Value| {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| {
            !matches!(&**field, "generation" | "resourceVersion" | "managedFields")
        });
        for key in [LEDGER, STATUS, "deployment.kubernetes.io/revision"] {
            metadata["annotations"][key] = Value::Null;
        }
        object["spec"]["template"]["metadata"]["annotations"][STAMP] = Value::Null;
        json!([object["metadata"], object["spec"]])
    };
    let (before, source_before) =
        (users_part(web.get()), config.patch(json!({"data": {"key": "2"}})));

    ns.expect_rollouts(&[(&web, 1)]);
    web.wait_until_confirmed();

    assert_eq!(users_part(web.get()), before);
    assert_eq!(config.get(), source_before);
    assert_eq!(Restamp::shared(RESTAMP).wait_for_writes_to(web.name(), 2), 2);
}
