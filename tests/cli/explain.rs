//! `explain`, of workloads and of sources.

use restamp_testkit::{Namespace, deployment, json};

use crate::support::*;

fn populate(name: &str) -> Namespace {
    let ns = namespace(name);
    ns.object().annotate("restamp.dev/quiet-period", "100ms");
    let config = ns.config_map("settings", &[("level", "info"), ("banner", "hi"), ("unread", "x")]);
    ns.secret("db", &[("user", "shop"), ("password", PASSWORD)]);
    let web = deployment("web")
        .env_key("configmap/settings", "level")
        .volume("secret/db")
        .env_from("configmap/extra?")
        .annotation("restamp.dev/ignore", "secret/db:user")
        .annotation("restamp.dev/quiet-perod", "1s")
        .template_annotation("restamp.dev/max-wait", "1m");
    let web = ns.create(web);
    ns.create(
        deployment("batch")
            .env_key("configmap/settings", "banner")
            .annotation("restamp.dev/enabled", "false"),
    );
    config.set("level", "debug");
    web.wait_for_rollouts(1);
    Cli::admin(ns.plane()).wait_for_state(&ns, "deploy/web", "current", "");
    ns
}

#[test]
fn a_workload_shows_its_reads_its_settings_and_its_last_cause() {
    let ns = populate("explain");
    let admin = Cli::admin(ns.plane());
    assert_transcript!("workload", admin.run("explain deploy/web -n explain"));
    assert_transcript!("untracked", admin.run("explain deploy/batch -n explain"));
    assert_transcript!("config_map", admin.run("explain cm/settings -n explain"));
    assert_transcript!("secret", admin.run("explain secret db -n explain"));
    assert!(
        error(admin.run("explain cm/setings -n explain")).starts_with("found no configmap/setings")
    );
}

#[test]
fn the_view_role_gets_all_but_secrets_and_is_told_so() {
    let ns = populate("explain-view");
    let viewer = Cli::viewer(ns.plane(), "explainer", Some("explain-view"));
    let found = viewer.json("explain deploy/web -n explain-view");
    let exists = found["reads"].as_array().unwrap().iter().map(|read| &read["exists"]);
    assert_eq!(json!(exists.collect::<Vec<_>>()), json!([false, true, null]));
    assert_eq!(
        (&found["state"], &found["last"]["cause"]),
        (&json!("current"), &json!("configmap/settings (key level)"))
    );
    assert!(found["warnings"][0].as_str().unwrap().starts_with("you may not list secrets"));
    assert_transcript!("secret_by_viewer", viewer.run("explain secret/db -n explain-view"));
}

#[test]
fn a_pod_leads_to_its_workload_and_istios_own_volumes_point_to_watch() {
    let ns = namespace("explain-pod");
    ns.config_map("app", &[]);
    let volumes = r#"[{"name": "ca", "secret": {"secretName": "mesh-ca"}}]"#;
    let web = ns.create(
        deployment("web")
            .env_from("configmap/app")
            .template_annotation("sidecar.istio.io/userVolume", volumes),
    );
    let pod = restamp_testkit::wait_for("a pod", || web.pods().pop());
    let explain = || {
        Cli::admin(ns.plane()).json(&format!(
            "explain -n explain-pod pod/{}",
            pod["metadata"]["name"].as_str().unwrap()
        ))
    };
    assert_eq!(explain()["name"], "web");
    assert!(
        explain()["problems"][0].as_str().unwrap().ends_with("restamp.dev/watch: secret/mesh-ca")
    );
    web.annotate("restamp.dev/watch", "secret/mesh-ca");
    assert_eq!(explain()["problems"].get(0), None);
}
