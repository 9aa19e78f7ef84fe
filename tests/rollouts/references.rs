//! Which ways of reading a source count, and for which keys.

use restamp_testkit::{Manifest, Workload, daemon_set, deployment, json, secret, stateful_set};

use crate::namespace;

/// Checks every form of reference to one kind of source against a change of each of two keys.
fn each_form_follows_the_keys_that_it_sees(kind: &str) {
    let ns = namespace();
    let data = [("a", "1"), ("b", "1")];
    let source =
        if kind == "secret" { ns.secret("app", &data) } else { ns.config_map("app", &data) };
    let app = &*format!("{kind}/app");
    let create = |manifest: Manifest| ns.create(manifest.replicas(0));
    let in_init_container = |manifest: Manifest| {
        let mut init = manifest["spec"]["template"]["spec"]["containers"][0].clone();
        init["name"] = json!("init");
        manifest
            .container(json!({"envFrom": null, "volumeMounts": null}))
            .pod(json!({"initContainers": [init]}))
    };
    let see_both = [
        deployment("env-from").env_from(app),
        deployment("volume").volume(app),
        deployment("projected").projected(&[(app, &[])]),
        deployment("sub-path-expr").volume_with(app, &[], json!({"subPathExpr": "$(KEY)"})),
        deployment("twice").env_key(app, "a").env_from(app).volume(app),
        in_init_container(deployment("init-env").env_from(app)),
        in_init_container(deployment("init-volume").volume(app)),
    ]
    .map(create);
    let see_a = [
        deployment("env-key").env_key(app, "a"),
        deployment("items").volume_with(app, &["a"], json!({})),
        deployment("projected-items").projected(&[(app, &["a"])]),
        deployment("sub-path").volume_with(app, &[], json!({"subPath": "a"})),
        deployment("items-sub-path").volume_with(app, &["a", "b"], json!({"subPath": "a"})),
    ]
    .map(create);
    let see_nothing = [
        deployment("unmounted").volume(app).container(json!({"volumeMounts": null})),
        deployment("pull-secret").pod(json!({"imagePullSecrets": [{"name": "app"}]})),
    ]
    .map(create);
    let expect = |counts: [u64; 3]| {
        let groups: [&[Workload]; 3] = [&see_both, &see_a, &see_nothing];
        let pairs =
            groups.into_iter().zip(counts).flat_map(|(group, n)| group.iter().map(move |w| (w, n)));
        ns.expect_rollouts(&pairs.collect::<Vec<_>>());
    };

    expect([0, 0, 0]);
    source.set("b", "2");
    expect([1, 0, 0]);
    source.set("a", "2");
    expect([2, 1, 0]);
}

#[test]
fn each_form_of_reference_to_a_config_map_follows_the_keys_that_it_sees() {
    each_form_follows_the_keys_that_it_sees("configmap");
}

#[test]
fn each_form_of_reference_to_a_secret_follows_the_keys_that_it_sees() {
    each_form_follows_the_keys_that_it_sees("secret");
}

#[test]
fn deployments_stateful_sets_and_daemon_sets_each_roll_once() {
    let ns = namespace();
    let config = ns.config_map("app", &[("level", "info")]);
    let [a, b, c] = [deployment("a"), stateful_set("b"), daemon_set("c")]
        .map(|manifest| ns.create(manifest.env_from("configmap/app")));

    config.set("level", "debug");

    ns.expect_rollouts(&[(&a, 1), (&b, 1), (&c, 1)]);
}

#[test]
fn a_source_of_the_same_name_but_another_kind_or_namespace_is_not_the_one_that_is_read() {
    let (ns, elsewhere) = (namespace(), namespace());
    ns.config_map("app", &[("key", "1")]);
    let twins = [ns.secret("app", &[("key", "1")]), elsewhere.config_map("app", &[("key", "1")])];
    let web = ns.create(deployment("web").env_from("configmap/app"));

    twins.iter().for_each(|twin| twin.set("key", "2"));

    ns.expect_rollouts(&[(&web, 0)]);
}

#[test]
fn binary_data_counts_by_its_bytes() {
    let ns = namespace();
    let config = ns.config_map("app", &[("file", "hi")]);
    let web = ns.create(deployment("web").volume("configmap/app"));

    config.patch(json!({"data": null, "binaryData": {"file": "aGk="}}));
    ns.expect_rollouts(&[(&web, 0)]);

    config.patch(json!({"binaryData": {"file": "/w=="}}));
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn adding_or_removing_a_key_rolls_the_readers_of_the_whole_source() {
    let ns = namespace();
    let config = ns.config_map("app", &[("a", "1")]);
    let whole = ns.create(deployment("whole").volume("configmap/app"));
    let one_key = ns.create(deployment("one-key").env_key("configmap/app", "a"));

    config.set("b", "");
    whole.wait_for_rollouts(1);
    config.remove("b");

    ns.expect_rollouts(&[(&whole, 2), (&one_key, 0)]);
}

#[test]
fn a_workload_with_hundreds_of_sources_keeps_a_small_ledger_and_still_rolls_once() {
    let ns = namespace();
    let name = |number| format!("a-source-with-a-name-as-long-as-some-charts-give-{number:03}");
    let config = ns.config_map(&name(123), &[("key", "1")]);
    let reads =
        |manifest: Manifest, number| manifest.env_from(&format!("configmap/{}?", name(number)));
    let web = ns.create((0..200).fold(deployment("web").replicas(0), reads));
    assert!(web.wait_for_ledger().len() <= 16 << 10);

    config.set("key", "2");

    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn keys_that_no_container_gets_roll_nothing() {
    let ns = namespace();
    let base = ns.config_map("base", &[("fixed", "1"), ("shared", "1"), ("moves", "hi")]);
    ns.config_map("overlay", &[("shared", "9")]);
    let web = deployment("web").env_from("configmap/base").env_from("configmap/overlay");
    let web = ns.create(web.container(json!({"env": [{"name": "fixed", "value": "x"}]})));

    base.patch(json!({"data": {"fixed": "2", "shared": "2"}, "binaryData": {"logo": "/w=="}}));
    ns.expect_rollouts(&[(&web, 0)]);

    base.patch(json!({"data": {"moves": null}, "binaryData": {"moves": "aGk="}}));
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_needed_variable_that_moves_to_binary_data_is_held_as_missing() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_key("configmap/app", "key"));

    config.patch(json!({"data": null, "binaryData": {"key": "aGk="}}));

    assert!(web.wait_for_event("SourceMissing").message.contains("binaryData"));
    ns.expect_rollouts(&[(&web, 0)]);
}

#[test]
fn a_new_hashed_name_under_a_pattern_costs_one_rollout_with_its_prune() {
    for (setting, pattern) in [
        ("restamp.dev/watch", "configmap/cfg-*"),
        ("configmap.reloader.stakater.com/reload", "cfg-.*"),
    ] {
        let ns = namespace();
        let old = ns.config_map("cfg-1", &[("key", "1")]);
        let web = deployment("web").env_from("configmap/cfg-1").annotation(setting, pattern);
        let web = ns.create(web);

        let new = ns.config_map("cfg-2", &[("key", "2")]);
        ns.expect_rollouts(&[(&web, 0)]);
        let release = deployment("web").env_from("configmap/cfg-2");
        web.patch(json!({"spec": release["spec"]}));
        old.delete();
        ns.expect_rollouts(&[(&web, 1)]);

        new.set("key", "3");
        ns.expect_rollouts(&[(&web, 2)]);
    }
}

#[test]
fn a_token_or_helm_secret_keeps_no_other_change_from_rolling() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let mut readers = Vec::new();
    for (name, secret_type) in [
        ("token", "kubernetes.io/service-account-token"),
        ("sh.helm.release.v1.web.v1", "helm.sh/release.v1"),
        ("renamed-release", "helm.sh/release.v1"),
    ] {
        let source = secret(name, &[("k", "1")]).merge(json!({"type": secret_type}));
        ns.create_source(source.annotation("kubernetes.io/service-account.name", "default"));
        let source = format!("secret/{name}");
        let reader = |how| deployment(&format!("{how}-{}", &name[..2])).env_from("configmap/app");
        readers.push(ns.create(reader("optional").env_from(&format!("{source}?"))));
        readers.push(ns.create(reader("required").env_from(&source)));
        readers.push(ns.create(reader("watching").annotation("restamp.dev/watch", &source)));
    }

    config.set("key", "2");

    ns.expect_rollouts(&readers.iter().map(|reader| (reader, 1)).collect::<Vec<_>>());
}
