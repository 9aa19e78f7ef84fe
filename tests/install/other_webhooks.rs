//! A rotation under the chart's policies, beside webhooks that add to restamp's write.

use restamp_testkit::{FakeKubelet, Manifest, Mutator, Order, Value, deployment, json, wait_until};

use crate::{
    installation::{Installation, plane_builder},
    pod::Pod,
};

/// What each workload's webhook does when its template changes.
fn add(object: &mut Value, old: &Value) {
    if old.is_null() || object["spec"]["template"] == old["spec"]["template"] {
        return;
    }
    let version = old["metadata"]["resourceVersion"].as_str().unwrap();
    let manifest = Manifest(object.take());
    *object = match old["metadata"]["name"].as_str().unwrap() {
        // As Amazon CloudWatch's.
        "monitored" => {
            manifest.template_annotation("instrumentation.opentelemetry.io/inject-java", "true")
        }
        // As Kruise Rollouts'.
        "paused" => manifest
            .annotation("rollouts.kruise.io/in-progressing", "true")
            .merge(json!({"spec": {"paused": true}})),
        // Something else each time, so that a second write would be a second rollout.
        "versioned" => manifest
            .label("version", version)
            .container(json!({"env": [{"name": "VERSION", "value": version}]})),
        // A sidecar with a source of its own.
        "meshed" => {
            let reads = json!([{"secretRef": {"name": "mesh"}}]);
            let proxy = json!({"name": "proxy", "image": "proxy:1", "envFrom": reads});
            let app = manifest["spec"]["template"]["spec"]["containers"][0].clone();
            manifest.pod(json!({"containers": [app, proxy]}))
        }
        _ => manifest,
    }
    .0;
}

#[test]
fn a_rotation_rolls_once_whatever_another_webhook_adds() {
    let plane = plane_builder().start();
    let pacing = json!({"quietPeriod": "200ms", "canarySoak": "1s"});
    let it = Installation::new(&plane, &json!({"pacing": pacing}));
    let pod = Pod::start(&it);
    let namespaces = [(); 2].map(|()| plane.namespace());
    let _kubelets = namespaces.each_ref().map(FakeKubelet::ready);
    let [before, after] = &namespaces;
    let _others = [(before, Order::BeforeRestamp), (after, Order::AfterRestamp)]
        .map(|(ns, order)| Mutator::comparing(ns, order, add));

    let mut readers = Vec::new();
    for ns in &namespaces {
        wait_until("the API server to call restamp", || pod.is_called_for(ns));
        ns.secret("mesh", &[("certificate", "1")]);
        for name in ["monitored", "paused", "versioned", "meshed"] {
            let secret = ns.secret(name, &[("password", "0")]);
            readers.push((ns.create(deployment(name).env_from(&format!("secret/{name}"))), secret));
        }
    }
    readers.iter().for_each(|(workload, _)| workload.wait_until_healthy());

    for count in [1, 2] {
        let password = count.to_string();
        readers.iter().for_each(|(_, secret)| secret.set("password", &password));
        for (workload, _) in readers.iter().filter(|(workload, _)| workload.name() == "paused") {
            wait_until("the webhook to pause it", || workload.get()["spec"]["paused"] == true);
            workload.patch(json!({"spec": {"paused": false}}));
        }
        for (workload, _) in &readers {
            workload.wait_until_holding("password", &[&password]);
            workload.wait_until_healthy();
        }
    }
    namespaces.iter().for_each(|ns| ns.settle());
    for (workload, _) in &readers {
        workload.wait_until_confirmed();
        assert_eq!(workload.rollouts(), 2, "{}", workload.path());
        assert_eq!(workload.get()["spec"].get("paused"), None, "{}", workload.path());
    }
    pod.assert_nothing_was_forbidden();

    // Nothing can tell restamp's change from one that is made before the guard sees it.
    let _first = Mutator::comparing(before, Order::First, add);
    let (workload, secret) = &readers[2];
    secret.set("password", "3");
    let event = workload.wait_for_event("WriteRefused");
    assert!(event.message.contains("exempt restamp's account there"), "{}", event.message);
}
