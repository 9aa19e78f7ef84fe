//! How the fixtures were made. They stand for what users' clusters hold, so do not make them again
//! with a later build.

use jiff::Timestamp;
use restamp_testkit::{
    Authority, ControlPlane, Manifest, Namespace, Object, Restamp, Value, Workload, config_map,
    daemon_set, deployment, json, path, stateful_set, wait_for_eq,
};

use crate::fixtures::{self, CRASH, Fixture, NAMESPACES, NEW, OLD, OWN_NAMESPACE};

#[test]
#[ignore = "overwrites the fixtures; RESTAMP_BIN must name a build of 678356d"]
fn capture_the_fixtures() {
    assert!(std::env::var_os("RESTAMP_BIN").is_some(), "set RESTAMP_BIN to a build of 678356d");
    let plane = ControlPlane::start();
    let _kubelet = fixtures::kubelet(&plane);
    let namespaces = NAMESPACES.map(|name| plane.namespace_named(name, Some("true")));
    let [steady, changed, held, paused, fixed, released] = &namespaces;
    for ns in &namespaces {
        ns.config_map("app", &[("level", OLD), ("unread", "first")]);
        ns.secret("db", &[("password", "not-a-secret")]);
    }
    let adopted = [steady, changed].map(|ns| add(ns, deployment("adopted")));
    let restamp = Restamp::builder("restamp", &plane).paced().start();
    prolong_certificate(&restamp);
    for workload in adopted {
        workload.wait_for_ledger();
    }
    for ns in [steady, changed] {
        add(ns, deployment("stamped"));
        add(ns, stateful_set("stateful"));
        add(ns, daemon_set("daemon"));
        assert!(add(ns, with_many_sources("folded")).wait_for_ledger().contains("folded"));
    }
    let held_web = add(held, deployment("web").annotation("restamp.dev/hold", "true"));
    let paused_web = add(paused, deployment("web"));
    restamp.run(&["pause", "--namespace", "paused", "deployment/web", "--reason", "sale"]).ok();
    let fleets = [fixed, released].map(|ns| ["a", "b", "c"].map(|name| add(ns, deployment(name))));
    let before = namespaces.each_ref().map(stored);

    let changed_at = Timestamp::now();
    let set = |ns: &Namespace, level| ns.source(config_map("app", &[])).set("level", level);
    for (ns, level) in [(held, NEW), (paused, NEW), (fixed, CRASH), (released, CRASH)] {
        set(ns, level);
    }
    wait_for_states(&[held_web, paused_web], &["hold", "paused"]);
    for fleet in &fleets {
        wait_for_states(fleet, &["failed", "failed", "halted"]);
    }
    restamp.terminate();
    set(changed, NEW);

    for (ns, before) in namespaces.iter().zip(before) {
        let mut after = stored(ns);
        after.retain(|object| !before.contains(object));
        fixtures::write(ns.name(), &Fixture { before, changed_at, after });
    }
    let after = stored(&plane.namespace_named(OWN_NAMESPACE, None));
    fixtures::write(OWN_NAMESPACE, &Fixture { before: Vec::new(), changed_at, after });
}

/// Its own certificate lasts a year at most. This one has the same form, and lasts until 4096.
fn prolong_certificate(restamp: &Restamp) {
    let authority = Authority::generate();
    let leaf = authority.issue("restamp", &["127.0.0.1"]);
    let stored = Object::at(restamp.plane(), path("v1", "Secret", OWN_NAMESPACE, "restamp-tls"));
    restamp.terminate();
    let chain = leaf.certificate + &authority.pem();
    let data = json!({"ca.crt": authority.pem(), "tls.crt": chain, "tls.key": leaf.key});
    let prolonged = stored.patch(json!({"stringData": data}));
    restamp.restart();
    assert_eq!(stored.get(), prolonged, "the release does not take it for its own");
}

/// Creates a reader of one key of the ConfigMap and of the whole Secret.
fn add(ns: &Namespace, manifest: Manifest) -> Workload {
    let from = json!({"configMapKeyRef": {"name": "app", "key": "level"}});
    let manifest = manifest.container(json!({"env": [{"name": "level", "valueFrom": from}]}));
    let workload = ns.create(manifest.volume("secret/db"));
    workload.wait_until_healthy();
    workload
}

/// Its sources' names alone are too long for a ledger.
fn with_many_sources(name: &str) -> Manifest {
    let mut manifest = deployment(name);
    for number in 0..60 {
        manifest = manifest.env_from(&format!("configmap/{}-{number}?", "x".repeat(240)));
    }
    manifest
}

/// Each workload's reason to wait, or else the outcome of its last action, in sorted order.
fn wait_for_states(workloads: &[Workload], expected: &[&str]) {
    wait_for_eq("the workloads' states", expected, || {
        let state = |status: Value| {
            let state = status["waiting"]["reason"].as_str().or(status["last"]["outcome"].as_str());
            state.unwrap_or_default().to_owned()
        };
        let mut states: Vec<_> = workloads.iter().map(Workload::status).map(state).collect();
        states.sort();
        states
    });
}

/// Sources first, as they must be created.
fn stored(ns: &Namespace) -> Vec<Value> {
    let mut objects = Vec::new();
    let sources = ["ConfigMap", "Secret"].map(|kind| ("v1", kind));
    let workloads = ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| ("apps/v1", kind));
    for (version, kind) in sources.into_iter().chain(workloads) {
        for object in ns.list(version, kind) {
            if object["metadata"]["name"] == "kube-root-ca.crt" {
                continue;
            }
            let assigned = json!({
                "uid": null, "resourceVersion": null, "generation": null,
                "creationTimestamp": null, "managedFields": null,
            });
            let portable =
                json!({"apiVersion": version, "kind": kind, "metadata": assigned, "status": null});
            objects.push(Manifest(object).merge(portable).into());
        }
    }
    objects
}
