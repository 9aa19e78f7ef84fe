//! `watch`, `ignore`, `ignore-keys` and `quiet-period`, and what a bad one does.

use std::thread;

use restamp_testkit::{Fault, deployment, json, secret, wait_until};

use crate::{namespace, proxied_namespace};

const WATCH: &str = "restamp.dev/watch";
const IGNORE: &str = "restamp.dev/ignore";
const IGNORE_KEYS: &str = "restamp.dev/ignore-keys";
const QUIET_PERIOD: &str = "restamp.dev/quiet-period";

#[test]
fn a_watch_beside_real_references_lets_either_source_roll() {
    let ns = namespace();
    let (read, watched) =
        (ns.config_map("read", &[("k", "1")]), ns.secret("watched", &[("k", "1")]));
    let web = ns.create(deployment("web").env_from("configmap/read"));

    web.annotate(WATCH, "secret/watched");
    ns.expect_rollouts(&[(&web, 0)]);
    watched.set("k", "2");
    web.wait_for_rollouts(1);
    read.set("k", "2");
    web.wait_for_rollouts(2);
    web.annotate(WATCH, None);

    ns.expect_rollouts(&[(&web, 2)]);
}

#[test]
fn a_glob_follows_what_matches_it_and_keeps_their_names_out_of_the_ledger() {
    let ns = namespace();
    let (matching, other) = (ns.secret("tls-shop", &[("k", "1")]), ns.secret("db", &[("k", "1")]));
    let web = ns.create(deployment("web").annotation(WATCH, "secret/tls-*"));

    other.set("k", "2");
    ns.expect_rollouts(&[(&web, 0)]);
    matching.set("k", "2");
    web.wait_for_rollouts(1);
    ns.secret("tls-mail", &[("k", "1")]);

    ns.expect_rollouts(&[(&web, 2)]);
    let ledger = web.wait_for_ledger();
    assert!(!ledger.contains("shop") && !ledger.contains("mail"), "{ledger}");
}

#[test]
fn helm_releases_are_not_config_even_to_a_glob() {
    let ns = namespace();
    let web = ns.create(deployment("web").annotation(WATCH, "secret/sh.helm.*"));

    let release = secret("sh.helm.release.v1.web.v1", &[("release", "x")]);
    ns.create_source(release.merge(json!({"type": "helm.sh/release.v1"})));

    ns.expect_rollouts(&[(&web, 0)]);
}

#[test]
fn adding_or_removing_an_ignore_rolls_nothing_and_changes_count_only_outside_it() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    let set_ignore = |value| {
        let before = web.ledger();
        web.annotate(IGNORE, value);
        wait_until("the ledger to follow", || web.ledger() != before);
    };

    set_ignore(Some("configmap/app"));
    config.set("key", "2");
    ns.expect_rollouts(&[(&web, 0)]);
    set_ignore(None);
    ns.expect_rollouts(&[(&web, 0)]);
    config.set("key", "3");

    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn one_key_can_be_ignored_by_one_workload() {
    let ns = namespace();
    let config = ns.config_map("app", &[("noisy", "1"), ("level", "1")]);
    let manifest = |name| deployment(name).volume("configmap/app");
    let deaf = ns.create(manifest("deaf").annotation(IGNORE, " ConfigMap/app:noisy ,\r\n"));
    let other = ns.create(manifest("other"));

    config.set("noisy", "2");
    ns.expect_rollouts(&[(&other, 1), (&deaf, 0)]);
    config.set("level", "2");

    ns.expect_rollouts(&[(&other, 2), (&deaf, 1)]);
}

#[test]
fn a_source_can_have_itself_or_some_of_its_keys_ignored_by_every_reader() {
    let ns = namespace();
    let partly = ns.config_map("partly", &[("noisy", "1"), ("level", "1")]);
    let wholly = ns.secret("wholly", &[("key", "1")]);
    let web = ns.create(deployment("web").volume("configmap/partly").volume("secret/wholly"));

    partly.annotate(IGNORE_KEYS, "noisy, absent");
    wholly.annotate(IGNORE, "true");
    ns.settle();
    partly.set("noisy", "2");
    wholly.set("key", "2");
    ns.expect_rollouts(&[(&web, 0)]);

    partly.annotate(IGNORE_KEYS, None);
    wholly.annotate(IGNORE, None);
    ns.expect_rollouts(&[(&web, 0)]);
    partly.set("noisy", "3");
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_workloads_setting_wins_over_its_templates_and_that_over_its_namespaces() {
    let ns = namespace();
    ns.configure(QUIET_PERIOD, "1h");
    let config = ns.config_map("app", &[("key", "1")]);
    let manifest = |name| deployment(name).env_from("configmap/app");
    let by_namespace = ns.create(manifest("by-namespace"));
    let by_template = ns.create(manifest("by-template").template_annotation(QUIET_PERIOD, "0s"));
    let own = manifest("by-own").template_annotation(QUIET_PERIOD, "0s");
    let by_own = ns.create(own.annotation(QUIET_PERIOD, "1h"));
    // Slower than the flag, which would have rolled the others by the time that this one has.
    let clock = ns.create(manifest("clock").annotation(QUIET_PERIOD, "2s"));

    config.set("key", "2");

    clock.wait_for_rollouts(1);
    assert_eq!([&by_namespace, &by_template, &by_own].map(|w| w.rollouts()), [0, 1, 0]);
    ns.object().annotate(QUIET_PERIOD, None);
    ns.expect_rollouts(&[(&by_namespace, 1), (&by_template, 1), (&by_own, 0)]);
}

#[test]
fn a_namespaces_setting_is_in_force_once_the_kit_has_configured_it_however_its_watch_lags() {
    let (ns, proxy, _restamp) = proxied_namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    let lag = proxy.inject(Fault::HoldEvents, |request| request.resource == "namespaces");

    thread::scope(|scope| {
        let configuring = scope.spawn(|| ns.configure("restamp.dev/hold", "true"));
        ns.settle();
        assert!(!configuring.is_finished(), "it did not wait for the watch");
        lag.lift();
    });
    config.set("key", "2");

    web.wait_for_status("the hold", |status| status["waiting"]["reason"] == "hold");
}

#[test]
fn a_bad_value_gets_an_event_and_holds_that_workload_alone_until_it_is_fixed() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let manifest = |name| deployment(name).env_from("configmap/app");
    let bad = ns.create(manifest("bad").annotation(QUIET_PERIOD, "soon"));
    let good = ns.create(manifest("good"));

    let event = bad.wait_for_event("BadSetting");
    assert!(event.is_warning && event.message.contains(QUIET_PERIOD), "{event:?}");
    config.set("key", "2");
    ns.expect_rollouts(&[(&good, 1), (&bad, 0)]);
    assert_eq!(bad.status()["waiting"]["reason"], "bad-setting");

    bad.annotate(QUIET_PERIOD, "100ms");
    ns.expect_rollouts(&[(&bad, 1)]);
}

#[test]
fn a_misspelt_key_gets_one_event_with_the_right_spelling_and_stops_nothing() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let manifest = deployment("web").env_from("configmap/app");
    let web = ns.create(manifest.annotation("restamp.dev/qiuet-period", "1h"));

    config.set("key", "2");

    ns.expect_rollouts(&[(&web, 1)]);
    let message = web.wait_for_event("BadSetting").message;
    assert!(message.contains("qiuet-period") && message.contains(QUIET_PERIOD), "{message}");
    assert_eq!(web.events().iter().filter(|event| event.reason == "BadSetting").count(), 1);
}
