//! The binary, run as the chart's pod would be, and called by the API server through the Service.

mod callers;
mod self_check;
mod upgrade;

use std::{path::Path, process::Command};

use restamp_testkit::{
    Authority, LEDGER, Manifest, Restamp, STAMP, Scratch, Value, deployment, documents, json, run,
    secret, tool, wait_for, wait_until,
};

use crate::{
    chart::{assert_same_json, find, items, many_options, render, text, worker_kind},
    installation::{Installation, define_kind, webhook_configuration},
    pod::{BINARY, CALLERS, Pod, exclusive_plane},
};

fn quick() -> Value {
    json!({"quietPeriod": "200ms"})
}

/// The base in `manifests` as one List, under an overlay with these fields and with more flags for
/// restamp. The objects that other tests share are left out.
fn overlay(manifests: &Path, mut fields: Value, flags: &[&str]) -> String {
    let overlay = Scratch::new();
    std::os::unix::fs::symlink(manifests.join("base"), overlay.path().join("base")).unwrap();
    fields["resources"] = json!(["base"]);
    overlay.write("kustomization.yaml", fields.to_string());
    let mut kustomize = Command::new(tool("kustomize"));
    let mut objects = documents(&run(kustomize.arg("build").arg(overlay.path()), "").ok());
    objects.retain(|o| !["CustomResourceDefinition", "Namespace"].contains(&text(&o["kind"])));
    for object in &mut objects {
        if let Some(Value::Array(args)) =
            object.pointer_mut("/spec/template/spec/containers/0/args")
        {
            args.extend(flags.iter().map(|flag| json!(flag)));
        }
    }
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

#[test]
fn a_default_installation_does_the_main_job() {
    let plane = exclusive_plane();
    let (ns, it) = (plane.namespace(), Installation::new(&plane, &json!({"pacing": quick()})));
    let pod = Pod::start(&it);
    pod.roll_a_workload_in(&ns);
    pod.assert_nothing_was_forbidden();
}

#[test]
fn uninstalling_rolls_nothing_and_installing_again_catches_up() {
    let (plane, values) = (exclusive_plane(), json!({"pacing": quick()}));
    let (ns, it) = (plane.namespace(), Installation::new(&plane, &values));
    let pod = Pod::start(&it);
    wait_until("the API server to call restamp", || pod.is_called_for(&ns));
    let [changed, _] = ["changed", "same"].map(|name| ns.config_map(name, &[]));
    let manifests = ["changed", "same"]
        .map(|name| ns.place(deployment(name).replicas(0).env_from(&format!("configmap/{name}"))));
    let apply = || manifests.iter().for_each(|manifest| drop(ns.api().apply(manifest).ok()));
    apply();
    let workloads = manifests.each_ref().map(|manifest| ns.workload(manifest.clone()));

    drop(pod);
    it.uninstall();
    apply();
    changed.set("level", "debug");
    assert_eq!(workloads.each_ref().map(|workload| workload.rollouts()), [0, 0]);

    it.install(&values);
    let _pod = Pod::start(&it);
    ns.settle();
    assert_eq!(workloads.each_ref().map(|workload| workload.rollouts()), [1, 0]);
}

#[test]
fn roles_are_enough_for_listed_namespaces() {
    let plane = exclusive_plane();
    let (served, other) = (plane.namespace(), plane.namespace());
    let it = Installation::new(&plane, &json!({"namespaces": [served.name()], "pacing": quick()}));
    let pod = Pod::start(&it);
    pod.roll_a_workload_in(&served);
    assert_eq!(other.create(deployment("web").env_from("configmap/app?")).ledger(), None);
    pod.assert_nothing_was_forbidden();
}

#[test]
fn your_own_certificate_and_key_are_used() {
    let plane = exclusive_plane();
    let values = json!({
        "tls": {"source": "own-files", "secretName": "serving"},
        "key": {"secretName": "mine"},
        "pacing": quick(),
    });
    let (ns, it) = (plane.namespace(), Installation::new(&plane, &values));
    let authority = Authority::generate();
    let serving = authority.issue("restamp", &[&format!("{}.{}.svc", it.name, it.home.name())]);
    let ca = authority.pem();
    let files = [("tls.crt", &*serving.certificate), ("tls.key", &serving.key), ("ca.crt", &ca)];
    it.home.secret("serving", &files);
    it.home.secret("mine", &[("key", &"k".repeat(32))]);

    let pod = Pod::start(&it);
    pod.roll_a_workload_in(&ns);
    pod.assert_nothing_was_forbidden();
    assert!(!it.may("create", "secrets", it.home.name(), ""));
}

#[test]
fn a_client_ca_admits_only_an_api_server_that_it_signed_for() {
    let plane = exclusive_plane();
    let values = json!({"tls": {"clientCA": {"configMapName": "callers", "key": "ca.pem"}}});
    let (ns, it) = (plane.namespace(), Installation::new(&plane, &values));
    let callers = it.home.config_map("callers", &[("ca.pem", &Authority::generate().pem())]);
    let pod = Pod::start(&it);
    wait_until("the API server to be turned away", || {
        assert!(!pod.is_called_for(&ns));
        pod.metrics().sum("restamp_connections_dropped_total", &[]) > 0.0
    });

    drop(pod);
    it.uninstall();
    it.install(&values);
    callers.set("ca.pem", &CALLERS.pem());
    let pod = Pod::start(&it);
    wait_until("the API server to be let in", || pod.is_called_for(&ns));
}

#[test]
fn an_observer_counts_what_it_would_do_with_read_only_rights() {
    let plane = exclusive_plane();
    let ns = plane.namespace();
    let config = ns.config_map("app", &[]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    let values = json!({"observe": true, "namespaces": [ns.name()], "pacing": quick()});
    let it = Installation::new(&plane, &values);
    let pod = Pod::start(&it);
    let observed = || pod.metrics().sum("restamp_observed_actions_total", &[]);
    wait_until("the adoption to be counted", || observed() >= 1.0);
    config.set("level", "debug");
    wait_until("the rollout to be counted", || observed() >= 2.0);
    assert_eq!(web.ledger(), None);
    pod.assert_nothing_was_forbidden();
}

#[test]
fn every_option_is_understood_and_a_users_kind_rolls() {
    let plane = exclusive_plane();
    define_kind(&plane, &worker_kind());
    let (ns, it) = (plane.namespace(), Installation::new(&plane, &many_options()));
    let url = format!("http://127.0.0.1:{}/chat", restamp_testkit::free_port());
    it.home.create(secret("chat", &[("url", &url)]));
    let pod = Pod::start(&it);
    wait_until("the API server to call restamp", || pod.is_called_for(&ns));

    let config = ns.config_map("app", &[]);
    let template = deployment("w").env_from("configmap/app")["spec"]["template"].clone();
    let worker = ns.create(Manifest(json!({
        "apiVersion": "example.com/v1", "kind": "Worker", "metadata": {"name": "w"},
        "spec": {"pool": {"pod": template}},
    })));
    let stamp = || worker.get()["spec"]["pool"]["pod"]["metadata"]["annotations"][STAMP].clone();
    let created = stamp();
    assert!(created.is_string() && worker.annotation(LEDGER).is_some());
    config.set("level", "debug");
    wait_until("the Worker to roll", || stamp() != created);
    assert_eq!(ns.copies().len(), 2);
    pod.assert_nothing_was_forbidden();

    // The controller manager checks each policy against the schemas of the kinds it names.
    for suffix in ["workloads", "own", "pods", "pin"] {
        let policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
        let path = format!("{policies}/{}", it.own(suffix));
        let checked = wait_for("the type check", || {
            plane.api().get(&path).ok().pointer("/status/typeChecking").cloned()
        });
        assert_eq!(checked, json!({}), "{suffix}");
    }
}

#[test]
fn the_charts_webhooks_equal_those_that_restamp_registers_itself() {
    let plane = exclusive_plane();
    let replaced = json!({"group": "apps.kruise.io", "version": "v1beta1", "kind": "CloneSet", "plural": "clonesets"});
    let kinds = json!([worker_kind(), replaced]);
    let kinds_file = plane.scratch().write("kinds.yaml", kinds.to_string());
    let [a, b] = [(); 2].map(|()| plane.namespace());
    let list = format!("{},{}", a.name(), b.name());
    let cases = [
        (json!({}), vec![]),
        (
            json!({"unlabelled": "opt-in", "kinds": kinds}),
            vec![("--unlabelled", "opt-in"), ("--kinds-file", kinds_file.to_str().unwrap())],
        ),
        (
            json!({"unlabelled": "opt-in", "namespaces": [a.name(), b.name()], "pin": {"allow": "configmaps"}}),
            vec![
                ("--unlabelled", "opt-in"),
                ("--namespaces", &list),
                ("RESTAMP_ALLOW_PIN", "configmaps"),
            ],
        ),
    ];
    let without_addresses = |configuration: Value| {
        let webhooks = items(&configuration["webhooks"]).iter().cloned();
        let webhooks = webhooks.filter(|hook| !text(&hook["name"]).contains("-upgrade."));
        Value::from_iter(webhooks.map(|hook| Manifest(hook).merge(json!({"clientConfig": null})).0))
    };
    for (values, flags) in cases {
        // A dry run fills in the same defaults.
        let rendered = render(&values);
        let rendered =
            plane.api().dry_run().create(find(&rendered, "MutatingWebhookConfiguration"));

        let builder = Restamp::builder(BINARY, &plane).as_admin().with_shipped_timeout();
        let restamp = flags
            .iter()
            .fold(builder, |b, (name, value)| {
                if name.starts_with("--") { b.flag(name, value) } else { b.env(name, value) }
            })
            .start();
        let registered = webhook_configuration(&plane, restamp.name());
        let [ours, its] = [rendered.ok(), registered.get()].map(without_addresses);
        restamp.kill();
        registered.delete();
        assert_same_json(
            &format!("with {values}, the chart's webhooks and restamp's"),
            &ours,
            &its,
        );
    }
}
