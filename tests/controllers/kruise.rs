//! OpenKruise, with the webhooks that default a CloneSet and convert it between its versions.

use restamp_testkit::{Object, PATIENCE, free_port, json, path, wait_within};

use crate::rig::{NEW, Rig, plane, reader, wait_for_field};

/// Kruise fills in the addresses and certificates of all this when it starts.
fn register_webhooks() {
    let plane = plane("KRUISE");
    plane.namespace_named("kruise-system", None);
    let client = |path: &str| json!({"service": {"namespace": "kruise-system", "name": "kruise-webhook-service", "path": path}});
    for (kind, verb, name) in
        [("Mutating", "mutate", "mutating"), ("Validating", "validate", "validating")]
    {
        let rule = json!({"apiGroups": ["apps.kruise.io"], "apiVersions": ["v1alpha1", "v1beta1"], "operations": ["CREATE", "UPDATE"], "resources": ["clonesets"]});
        plane.ensure(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": format!("kruise-{name}-webhook-configuration")},
            "webhooks": [{
                "name": "cloneset.kb.io", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
                "clientConfig": client(&format!("/{verb}-apps-kruise-io-cloneset")),
            }],
        }));
    }
    let definition =
        path("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "clonesets.apps.kruise.io");
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client("/convert")});
    Object::at(plane, definition)
        .patch(json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}));
}

#[test]
#[ignore = "needs OpenKruise"]
fn a_clone_set_rolls_once_and_keeps_the_fields_of_its_newer_version() {
    register_webhooks();
    let mut rig = Rig::new("KRUISE", |options| options);
    let mut command = rig.command("KRUISE_BIN");
    command.args([
        "--enable-leader-election=false",
        "--enable-pprof=false",
        "--metrics-addr=0",
        "--health-probe-addr=0",
    ]);
    command.env("WEBHOOK_HOST", "localhost").env("WEBHOOK_PORT", free_port().to_string());
    rig.spawn(command.env("WEBHOOK_CERT_DIR", rig.files.path().join("certificates")));

    let spec = json!({"replicas": 2, "scaleStrategy": {"excludePreparingDelete": true}});
    // Kruise counts no pod as available until it is on a node.
    let manifest = reader("web")
        .pod(json!({"nodeName": "node"}))
        .merge(json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "CloneSet", "spec": spec}));
    wait_within(PATIENCE, "Kruise's webhooks to answer", || {
        let created = rig.ns.api().create(&rig.ns.place(&manifest));
        if created.is_ok() { Ok(()) } else { Err(created.body.to_string()) }
    });
    let web = rig.ns.workload(manifest);
    wait_for_field(&web, "/status/availableReplicas", 2);
    let before = web.get()["spec"]["scaleStrategy"].take();

    rig.change(NEW);
    web.wait_until_holding("level", &[NEW, NEW]);
    rig.wait_for_state("cloneset/web", "current");
    assert_eq!(rig.ns.list("apps/v1", "ControllerRevision").len(), 2);
    assert_eq!(
        (&web.get()["spec"]["scaleStrategy"], &before["excludePreparingDelete"]),
        (&before, &json!(true))
    );
}
