//! What a copy holds, and what is left live.

use restamp_testkit::{COPY, Restamp, config_map, deployment, json, path, secret};

use crate::{
    BINARY,
    scene::{APP, OLD, PIN, Scene, reader},
};

#[test]
fn readers_of_the_same_keys_share_a_copy_that_holds_only_those_and_nothing_of_its_sources_metadata()
{
    let scene = Scene::start();
    let source = config_map("shared", &[("read", "a\r\n"), ("unread", "1")]);
    let source =
        source.label("grafana_dashboard", "1").annotation("argocd.argoproj.io/tracking-id", "x");
    let source = scene.ns.create_source(source.merge(json!({"binaryData": {"blob": "AP8="}})));
    let [a, b] = ["a", "b"].map(|name| {
        scene.ns.create(deployment(name).replicas(0).volume_with(
            "configmap/shared",
            &["read", "blob"],
            json!({}),
        ))
    });

    source.set("unread", "2");

    scene.ns.expect_rollouts(&[(&a, 0), (&b, 0)]);
    let [copy] = &scene.ns.copies()[..] else { panic!("{:?}", scene.copies()) };
    assert_eq!(
        [&a, &b].map(|one| json!(one.pin("configmap/shared"))),
        [0; 2].map(|_| copy["metadata"]["name"].clone())
    );
    assert_eq!(
        json!([copy["data"], copy["binaryData"], copy["immutable"], copy["metadata"]["labels"]]),
        json!([{"read": "a\r\n"}, {"blob": "AP8="}, true, {COPY: "true"}])
    );
    assert!(!copy["metadata"].to_string().contains("argocd"));
    assert_eq!(a.get()["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"], "shared");
}

#[test]
fn a_secret_keeps_its_type_where_the_api_server_allows() {
    let scene = Scene::start();
    let tls = secret("tls", &[("tls.crt", "c"), ("tls.key", "k")]);
    scene.ns.create(tls.merge(json!({"type": "kubernetes.io/tls"})));
    for (name, keys, expected) in
        [("all", &[][..], "kubernetes.io/tls"), ("part", &["tls.crt"], "Opaque")]
    {
        let web = scene.ns.create(deployment(name).replicas(0).volume_with(
            "secret/tls",
            keys,
            json!({}),
        ));
        let copy = path("v1", "Secret", scene.ns.name(), &web.pin("secret/tls").unwrap());
        assert_eq!(scene.ns.api().get(&copy).ok()["type"], expected);
    }
}

#[test]
fn what_must_change_under_a_pod_or_cannot_change_is_left_live() {
    let scene = Scene::start();
    scene.ns.secret("db", &[("password", OLD)]);
    scene.ns.create(config_map("frozen", &[]).merge(json!({"immutable": true})));
    let web = || deployment("web").volume(APP).env_from("secret/db").env_from("configmap/frozen");
    for (key, value, expected) in [
        ("pin", "all", vec![APP, "secret/db"]),
        ("pin", "ConfigMaps", vec![APP]),
        ("ignore", "configmap/app", vec!["secret/db"]),
        ("ignore", "secret/db:password", vec![APP]),
        ("on-change", "reload", vec!["secret/db"]),
        ("on-change", "evict", vec![]),
    ] {
        let manifest = scene.ns.place(web().annotation(&format!("restamp.dev/{key}"), value));
        let admitted = scene.ns.api().dry_run().create(&manifest).ok();
        let pins =
            admitted["spec"]["template"]["metadata"]["annotations"][restamp_testkit::PINS].as_str();
        let pins = pins.unwrap_or_default().split_terminator(',');
        assert_eq!(
            Vec::from_iter(pins.map(|pin| pin.split('=').next().unwrap())),
            expected,
            "{key}: {value}"
        );
    }
}

#[test]
fn a_pattern_passes_over_copies() {
    let scene = Scene::start();
    let watcher =
        scene.run(deployment("watcher").annotation("restamp.dev/watch", "configmap/app*"));

    scene.run(reader("web"));

    assert_eq!(scene.copies().len(), 1);
    scene.ns.expect_rollouts(&[(&watcher, 0)]);
}

#[test]
fn without_the_grant_nothing_is_pinned_no_pod_is_sent_to_restamp_and_the_setting_gets_a_warning() {
    let (ns, options) = Restamp::private(BINARY);
    let restamp = options.start();
    ns.config_map("app", &[("level", OLD)]);

    let answer = ns.api().create(&ns.place(reader("web").annotation(PIN, "all")));

    assert!(answer.warnings.concat().contains("--allow-pin=all"), "{answer:?}");
    assert_eq!((ns.workload(reader("web")).pin(APP), ns.copies().len()), (None, 0));
    let kind = "MutatingWebhookConfiguration";
    let registered =
        ns.api().get(&path("admissionregistration.k8s.io/v1", kind, "", restamp.name())).ok();
    for webhook in registered["webhooks"].as_array().unwrap() {
        assert!(webhook["sideEffects"] == "None" && webhook["name"] != "pods.restamp.dev");
    }
}
