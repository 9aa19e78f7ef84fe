//! Sources and keys that come and go.

use restamp_testkit::{Restamp, config_map, deployment, json, secret, wait_until};

use crate::{RESTAMP, namespace};

#[test]
fn a_deleted_source_is_named_in_an_event_and_costs_nothing_if_it_returns_equal() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));

    config.delete();

    let event = web.wait_for_event("SourceMissing");
    assert!(event.is_warning && event.message.contains("configmap/app"), "{event:?}");
    assert_eq!(web.status()["waiting"]["reason"], "missing-source");

    ns.config_map("app", &[("key", "1")]);

    wait_until("the wait to end", || web.status()["waiting"].is_null());
    ns.expect_rollouts(&[(&web, 0)]);
}

#[test]
fn a_source_deleted_and_made_again_at_once_counts_only_by_its_data() {
    let ns = namespace();
    let sources = ["same", "other"].map(|name| ns.config_map(name, &[("key", "1")]));
    let same = ns.create(deployment("same").env_from("configmap/same"));
    let other = ns.create(deployment("other").env_from("configmap/other"));

    for (source, value) in sources.iter().zip(["1", "2"]) {
        source.delete();
        ns.config_map(source.name(), &[("key", value)]);
    }

    ns.expect_rollouts(&[(&other, 1), (&same, 0)]);
}

#[test]
fn a_missing_required_key_holds_other_changes_until_it_is_back() {
    let ns = namespace();
    let db = ns.secret("db", &[("password", "1")]);
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_key("secret/db", "password").volume("configmap/app"));

    db.remove("password");
    let message = web.wait_for_event("SourceMissing").message;
    assert!(message.contains("key password of secret/db"), "{message}");
    config.set("key", "2");
    ns.expect_rollouts(&[(&web, 0)]);

    db.set("password", "1");
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_source_that_the_pods_were_waiting_for_is_recorded_without_a_rollout() {
    let ns = namespace();
    let web = ns.create(deployment("web").env_from("configmap/late"));
    web.wait_for_event("SourceMissing");
    let waiting = web.ledger();

    let config = ns.config_map("late", &[("key", "1")]);

    wait_until("the ledger to take it in", || web.ledger() != waiting);
    ns.expect_rollouts(&[(&web, 0)]);
    config.set("key", "2");
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn an_optional_source_costs_one_rollout_when_it_appears_and_one_when_it_goes() {
    let ns = namespace();
    let web = ns.create(deployment("web").volume("secret/extra?"));

    let extra = ns.secret("extra", &[("key", "1")]);
    ns.expect_rollouts(&[(&web, 1)]);
    extra.delete();
    ns.expect_rollouts(&[(&web, 2)]);

    assert!(web.events().iter().all(|event| !event.is_warning), "{:?}", web.events());
}

#[test]
fn an_optional_key_costs_one_rollout_when_it_appears_and_one_when_it_goes() {
    let ns = namespace();
    let config = ns.config_map("app", &[("other", "1")]);
    let web = ns.create(deployment("web").env_key("configmap/app?", "flag"));

    config.set("flag", "");
    web.wait_for_rollouts(1);
    config.remove("flag");

    ns.expect_rollouts(&[(&web, 2)]);
}

#[test]
fn an_immutable_source_made_again_with_other_data_rolls_once_with_a_warning() {
    let ns = namespace();
    let frozen = |value| config_map("app", &[("key", value)]).merge(json!({"immutable": true}));
    let config = ns.create_source(frozen("1"));
    let web = ns.create(deployment("web").volume("configmap/app"));

    config.delete();
    ns.create_source(frozen("2"));

    ns.expect_rollouts(&[(&web, 1)]);
    let event = web.wait_for_event("ImmutableReplaced");
    assert!(event.is_warning && event.message.contains("configmap/app"), "{event:?}");
}

#[test]
fn a_mounted_token_secret_is_not_config_and_not_taken_for_missing() {
    let ns = namespace();
    let token = secret("token", &[("token", "1")])
        .annotation("kubernetes.io/service-account.name", "default");
    ns.create_source(token.merge(json!({"type": "kubernetes.io/service-account-token"})));
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").volume("secret/token").env_from("configmap/app"));

    config.set("key", "2");

    ns.expect_rollouts(&[(&web, 1)]);
    assert!(web.events().iter().all(|event| !event.is_warning), "{:?}", web.events());
    let mut feeds = Restamp::shared(RESTAMP).requests();
    feeds.retain(|request| request.resource == "secrets" && request.namespace.is_empty());
    let filters = |uri: &str| uri.contains("release.v1");
    assert!(!feeds.is_empty() && feeds.iter().all(|feed| filters(&feed.uri)), "{feeds:?}");
}
