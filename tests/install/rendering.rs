//! What the chart and the kustomizations render.

use std::collections::BTreeMap;

use restamp_testkit::{Value, documents, json};

use crate::chart::{
    assert_same_json, find, items, kustomize, many_options, render, text, try_render,
};

fn by_name(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let name = |object: &Value| format!("{} {}", object["kind"], object["metadata"]["name"]);
    let objects = objects.into_iter().filter(|object| object["kind"] != "Namespace");
    objects.map(|object| (name(&object), object)).collect()
}

#[track_caller]
fn assert_same(directory: &str, values: &Value) {
    let (built, rendered) = (by_name(kustomize(directory)), by_name(render(values)));
    assert_eq!(Vec::from_iter(built.keys()), Vec::from_iter(rendered.keys()), "{directory}");
    for (name, object) in &built {
        assert_same_json(
            &format!("{name} in {directory} and in the chart"),
            object,
            &rendered[name],
        );
    }
}

fn container(objects: &[Value]) -> &Value {
    &find(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]
}

#[test]
fn the_base_equals_the_chart() {
    assert_same("manifests/base", &json!({}));
}

#[test]
fn each_certificate_overlay_equals_the_chart() {
    for source in ["cert-manager", "openshift", "own-files"] {
        let values = json!({"tls": {"source": source, "secretName": "restamp-serving"}});
        assert_same(&format!("certs/{source}"), &values);
    }
}

#[test]
fn the_replace_policy_overlay_equals_the_chart() {
    assert_same("manifests/replace-policy", &json!({"replacePolicy": {"enabled": true}}));
    let v1 = json!({"replacePolicy": {"enabled": true, "version": "v1"}});
    assert_same("manifests/replace-policy-v1", &v1);
}

#[test]
fn the_pinning_overlay_equals_the_chart() {
    assert_same("manifests/pinning", &json!({"pin": {"allow": "all"}}));
}

#[test]
fn the_chart_and_its_image_have_the_version_of_the_crate() {
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(documents(include_str!("../../manifests/chart/Chart.yaml"))[0]["version"], version);
    assert_eq!(container(&render(&json!({})))["image"], format!("restamp:{version}"));
}

#[test]
fn nothing_generated_is_rendered() {
    for source in ["self-managed", "cert-manager", "openshift", "own-files"] {
        let mut values = many_options();
        values["tls"] = json!({"source": source, "secretName": "mine"});
        let objects = render(&values);
        assert_eq!(objects, render(&values), "{source}");
        assert!(objects.iter().all(|object| object["kind"] != "Secret"), "{source}");
        for webhook in items(&find(&objects, "MutatingWebhookConfiguration")["webhooks"]) {
            assert_eq!(webhook["clientConfig"].get("caBundle"), None, "{source}");
        }
    }
}

#[test]
fn the_pods_are_redundant_and_fit_openshift_and_meshes() {
    let objects = render(&json!({}));
    let spec = &find(&objects, "Deployment")["spec"];
    let (metadata, pod) = (&spec["template"]["metadata"], &spec["template"]["spec"]);
    assert_eq!(spec["replicas"], 2);
    assert_eq!(spec["strategy"]["rollingUpdate"]["maxUnavailable"], 0);
    assert_eq!(find(&objects, "PodDisruptionBudget")["spec"]["selector"], spec["selector"]);
    assert_eq!(find(&objects, "Service")["spec"]["selector"], spec["selector"]["matchLabels"]);
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], spec["selector"]);
    for fixed_id in ["runAsUser", "runAsGroup", "fsGroup"] {
        assert!(!pod.to_string().contains(fixed_id), "{fixed_id}");
    }
    assert_eq!(pod["enableServiceLinks"], false);
    assert_eq!(metadata["labels"]["sidecar.istio.io/inject"], "false");
    assert_eq!(metadata["annotations"]["linkerd.io/inject"], "disabled");
}

#[test]
fn helper_containers_run_the_image_that_restamp_runs() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let image = json!({"repository": "registry.example:5000/restamp", "digest": digest});
    let objects = render(&json!({"image": image, "reload": {"namespaces": ["shop"]}}));
    let expected = format!("registry.example:5000/restamp@{digest}");
    assert_eq!(container(&objects)["image"], expected);
    assert!(
        items(&container(&objects)["args"]).contains(&json!(format!("--helper-image={expected}")))
    );
}

#[test]
fn a_change_of_kinds_restarts_restamp() {
    let template = |values: &Value| find(&render(values), "Deployment")["spec"]["template"].clone();
    let mut values = many_options();
    let before = template(&values);
    values["kinds"][0]["rollout"]["paused"] = "spec.paused".into();
    assert_ne!(template(&values), before);
}

#[test]
fn a_platforms_values_are_laid_over_the_charts_own() {
    let mut values = many_options();
    values["serviceMonitor"] = json!({"enabled": true, "labels": {"cost-centre": "13"}});
    values["extraObjects"] =
        json!([{"kind": "Extra", "metadata": {"name": "{{ .Release.Name }}"}}]);
    let objects = render(&values);
    let deployment = find(&objects, "Deployment");
    let pod = &deployment["spec"]["template"];
    for object in [deployment, pod, find(&objects, "MutatingWebhookConfiguration")] {
        assert_eq!(object["metadata"]["labels"]["cost-centre"], "12");
    }
    assert_eq!(
        deployment["spec"]["selector"],
        find(&render(&json!({})), "Deployment")["spec"]["selector"]
    );
    assert_eq!(deployment["spec"]["revisionHistoryLimit"], 0);
    let security = &pod["spec"]["securityContext"];
    assert_eq!((&security["runAsUser"], &security["runAsNonRoot"]), (&json!(1000), &json!(true)));
    assert_eq!(container(&objects)["readinessProbe"]["httpGet"]["path"], "/readyz");
    assert_eq!(find(&objects, "PodDisruptionBudget")["spec"].get("maxUnavailable"), None);
    assert_eq!(find(&objects, "Extra")["metadata"]["name"], "restamp");

    // Argo CD's label tracking gives the Service another instance.
    let mut labels = find(&objects, "Service")["metadata"]["labels"].clone();
    labels["app.kubernetes.io/instance"] = "an-application".into();
    let monitor = find(&objects, "ServiceMonitor");
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    assert!(selector.iter().all(|(key, value)| labels[key] == *value), "{selector:?}");
    assert_eq!(monitor["metadata"]["labels"]["cost-centre"], "13");
}

#[test]
fn values_work_as_people_type_them() {
    let plain =
        try_render("unlabelled: 'off'\npacing: {quietPeriod: '0'}\nnamespaces: ['1', 'no']\n");
    let typed = "\u{feff}---\r\nunlabelled: off\r\npacing:\r\n  quietPeriod: 0\r\n\
        namespaces: ['1', 'no']\r\npodLabels:\r\nextraArgs:\r\nkinds:\r\n";
    let objects = documents(&try_render(typed).ok());
    assert_eq!(objects, documents(&plain.ok()));
    let roles =
        objects.iter().filter(|o| o["kind"] == "Role" && o["metadata"]["name"] == "restamp");
    let namespaces: Vec<_> = roles.map(|role| text(&role["metadata"]["namespace"])).collect();
    assert_eq!(namespaces, ["1", "no"]);
}

#[test]
fn a_bad_value_is_refused_by_name() {
    let kind = "group: example.com, version: v1, kind: Worker";
    for (values, named) in [
        ("replicaCount: 3", "replicaCount"),
        ("pin: {allow: secrets}", "configmaps"),
        ("pacing: {canarySoak: 60}", "pacing.canarySoak is 60; write 60s"),
        ("resyncPeriod: 1 hour", "such as 30s"),
        ("image: {tag: 1.2}", "write \"1.2\""),
        ("fullnameOverride: My_Restamp", "such as restamp"),
        ("pacing: {quietperiod: 10s}", "quietperiod"),
        ("pacing: {canaries: -1}", "canaries"),
        ("namespaces: a,b", "write [a,b]"),
        ("namespaces: [Shop]", "Shop"),
        ("notifications: {url: 'https://chat.example/hook'}", "url"),
        ("notifications: {receivers: {a: {url: 'https://chat.example/hook'}}}", "secretName"),
        ("tls: {source: certmanager}", "cert-manager"),
        ("tls: {source: own-files}", "tls.secretName"),
        ("tls: {source: cert-manager, issuerRef: {kind: ClusterIssuer}}", "name"),
        ("{namespaces: [a], reload: {namespaces: [b]}}", "reload.namespaces has b"),
        (&format!("kinds: [{{{kind}}}]"), "plural"),
        (&format!("kinds: [{{{kind}, plural: a}}, {{{kind}, plural: b}}]"), "two rows for Worker"),
        (&format!("kinds: [{{{kind}, plural: '*'}}]"), "plural"),
        (&format!("kinds: [{{{kind}, plural: workers, template: \"it's\"}}]"), "template"),
    ] {
        let output = try_render(values);
        assert!(!output.status.success(), "{values} was accepted");
        assert!(output.stderr.contains(named), "{values}: {}", output.stderr);
    }
}

#[test]
fn the_credentials_for_prometheus_are_files_that_can_rotate() {
    let pod = |prometheus: Value| {
        let objects = render(&json!({"prometheus": prometheus}));
        find(&objects, "Deployment")["spec"]["template"]["spec"].to_string()
    };
    let url = "https://mimir.monitoring/prometheus";
    let by_token =
        pod(json!({"url": url, "secretName": "token", "caConfigMapName": "ca", "tenant": "shop"}));
    let by_login =
        pod(json!({"url": url, "secretName": "login", "user": "ann", "gateAlerts": "a=b"}));
    for (pod, expected) in [
        (&by_token, "--prometheus-url=https://mimir.monitoring/prometheus"),
        (&by_token, "--prometheus-token-file=/etc/restamp/prometheus/token"),
        (&by_token, "--prometheus-ca-file=/etc/restamp/prometheus-ca/ca.crt"),
        (&by_token, "--prometheus-tenant=shop"),
        (&by_token, r#""mountPath":"/etc/restamp/prometheus-ca""#),
        (&by_login, "--prometheus-password-file=/etc/restamp/prometheus/password"),
        (&by_login, "--gate-alerts=a=b"),
        (&by_login, r#""secretName":"login""#),
    ] {
        assert!(pod.contains(expected), "{expected}: {pod}");
    }
    assert!(!pod(json!({"url": ""})).contains("prometheus"));
}
