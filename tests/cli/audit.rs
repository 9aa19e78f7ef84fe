//! `audit`, in namespaces that no restamp serves.

use restamp_testkit::{
    ControlPlane, FakeKubelet, deployment, json, stateful_set, wait_until_clearly_later,
};

use crate::support::*;

#[test]
fn only_pods_that_started_before_a_write_to_a_key_that_they_read_are_possibly_stale() {
    let ns = ControlPlane::shared().namespace_named("audit", None);
    let _kubelet = FakeKubelet::ready(&ns);
    let config = ns.config_map("settings", &[("level", "info"), ("region", "eu")]);
    let secret = ns.secret("db", &[("password", PASSWORD)]);
    let absent = ns.secret("absent", &[]);
    let old = [
        deployment("web").replicas(2).env_key("configmap/settings", "level").label("app", "web"),
        stateful_set("queue").volume("secret/db"),
        deployment("other-key").env_key("configmap/settings", "region"),
        deployment("ignoring").env_from("secret/db").annotation("restamp.dev/ignore", "secret/db"),
        deployment("broken").env_from("secret/absent").env_from("configmap/optional?"),
    ];
    for workload in old.map(|manifest| ns.create(manifest)) {
        workload.wait_until_healthy();
    }
    absent.delete();

    wait_until_clearly_later();
    ns.api().manager("editor").patch(config.path(), &json!({"data": {"level": "debug"}})).ok();
    ns.api()
        .manager("labeller")
        .patch(config.path(), &json!({"metadata": {"labels": {"a": "b"}}}))
        .ok();
    secret.set("password", "hunter2-rotated");
    ns.create(deployment("fresh").env_from("configmap/settings")).wait_until_healthy();

    let admin = Cli::admin(ns.plane());
    assert_transcript!("stale", admin.run("audit -n audit"));
    assert_eq!(admin.json("audit -n audit -l app=web")["pods"], 2);
    let partial = Cli::viewer(ns.plane(), "auditor", Some("audit")).json("audit -n audit");
    assert_eq!(
        (partial["possiblyStale"].as_array().unwrap().len(), &partial["missing"]),
        (1, &json!([]))
    );
    assert_eq!(
        partial["warnings"],
        json!(["you may not list secrets in namespace audit, so the answer is partial"])
    );
}

#[test]
fn what_would_differ_from_reloader_and_wave_is_listed() {
    let ns = ControlPlane::shared().namespace_named("peers", None);
    ns.config_map("a", &[("k", "1")]);
    let auto = |name| deployment(name).replicas(0).annotation("reloader.stakater.com/auto", "true");
    ns.create(auto("same").env_from("configmap/a"));
    ns.create(auto("one-key").env_key("configmap/a", "k"));
    ns.create(
        auto("pausing")
            .env_from("configmap/a")
            .annotation("deployment.reloader.stakater.com/pause-period", "5m"),
    );
    let wave = deployment("wave")
        .replicas(0)
        .annotation("wave.pusher.com/update-on-config-change", "true");
    ns.create(wave.annotation("wave.pusher.com/extra-secrets", "other/db"));
    ns.kubectl(&["create", "cronjob", "nightly", "--image=job", "--schedule=0 0 29 2 *"]).ok();
    ns.kubectl(&["annotate", "cronjob", "nightly", "reloader.stakater.com/auto=true"]).ok();
    assert_transcript!("peers", Cli::admin(ns.plane()).run("audit -n peers"));
}

#[test]
fn workloads_that_probably_reload_by_themselves_are_named_with_an_annotation_that_works() {
    let ns = ControlPlane::shared().namespace_named("self-reload", None);
    ns.config_map("rules", &[("k", "1")]);
    ns.secret("serving", &[("tls.crt", "c"), ("tls.key", "k")]);
    let mut sidecar = deployment("sidecar").volume("configmap/rules").0;
    let containers =
        sidecar.pointer_mut("/spec/template/spec/containers").unwrap().as_array_mut().unwrap();
    containers.push(json!({"name": "watcher", "image": "configmap-reload:1", "volumeMounts": containers[0]["volumeMounts"]}));
    ns.create(sidecar);
    let unmounted = json!({"volumes": [{"name": "idle", "configMap": {"name": "rules"}}]});
    let named = [
        deployment("certificate").volume("secret/serving"),
        deployment("managed")
            .env_from("configmap/rules")
            .label("app.kubernetes.io/managed-by", "db-operator"),
        deployment("plain").volume("configmap/rules").env_from("secret/serving"),
        deployment("wave")
            .pod(unmounted)
            .annotation("wave.pusher.com/update-on-config-change", "true"),
    ];
    named.into_iter().for_each(|manifest| drop(ns.create(manifest)));
    let admin = Cli::admin(ns.plane());
    assert_transcript!("self_reloading", admin.run("audit -n self-reload"));

    for found in admin.json("audit -n self-reload")["selfReloading"].as_array().unwrap() {
        let (key, value) = found["annotation"].as_str().unwrap().split_once(": ").unwrap();
        ns.workload(deployment(found["name"].as_str().unwrap()))
            .annotate(key, value.trim_matches('"'));
    }
    assert_eq!(admin.json("audit -n self-reload")["selfReloading"], json!([]));
}

#[test]
fn a_charts_checksum_annotation_is_named_where_the_workload_reads_config() {
    let ns = ControlPlane::shared().namespace_named("checksums", None);
    ns.config_map("a", &[("k", "1")]);
    let with = |name, key: &str| {
        let template = json!({"metadata": {"annotations": {key: "0"}}});
        deployment(name).replicas(0).merge(json!({"spec": {"template": template}}))
    };
    ns.create(with("chart", "checksum/config").env_from("configmap/a"));
    ns.create(with("stamped", "restamp.dev/checksum").env_from("configmap/a"));
    ns.create(with("reads-nothing", "checksum/config"));
    let cli = Cli::admin(ns.plane());

    let found = cli.json("audit -n checksums")["checksums"].take();

    assert_eq!((found.as_array().unwrap().len(), &found[0]["name"]), (1, &json!("chart")));
    assert!(cli.run("audit -n checksums").ok().contains("checksum/config"));
}
