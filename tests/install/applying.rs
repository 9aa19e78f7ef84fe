//! What a real API server makes of the manifests.

use restamp_testkit::{Object, Value, json, repository};

use crate::{
    chart::{items, many_options},
    installation::{Installation, idle_plane, webhook_configuration},
};

const BUNDLE: &str = "YSBidW5kbGU=";

fn publish_bundle(configuration: &Object) {
    let mut webhooks = configuration.get()["webhooks"].take();
    for webhook in webhooks.as_array_mut().unwrap() {
        webhook["clientConfig"]["caBundle"] = BUNDLE.into();
    }
    configuration.patch(json!({"webhooks": webhooks}));
}

#[track_caller]
fn assert_bundle_kept(configuration: &Object, after: &str) {
    for webhook in items(&configuration.get()["webhooks"]) {
        assert_eq!(webhook["clientConfig"]["caBundle"], BUNDLE, "after {after}");
    }
}

#[test]
fn applying_the_base_again_keeps_the_ca_bundle_and_shows_no_drift() {
    let (plane, base) = (idle_plane(), repository().join("manifests/base"));
    let kubectl = |verb, side| plane.kubectl(&[verb, side, "--kustomize", base.to_str().unwrap()]);
    let first = kubectl("apply", "--server-side=false");
    assert_eq!(first.stderr, "", "the API server has warnings");
    first.ok();

    let configuration = webhook_configuration(plane, "restamp");
    publish_bundle(&configuration);
    for side in ["--server-side=false", "--server-side=true"] {
        kubectl("apply", side).ok();
        assert_bundle_kept(&configuration, side);
        assert_eq!(kubectl("diff", side).ok(), "");
    }
}

#[test]
fn a_helm_upgrade_keeps_the_ca_bundle() {
    let served = idle_plane().namespace_labelled(None);
    let installation = Installation::new(idle_plane(), &json!({}));
    publish_bundle(&installation.webhooks());
    for (side, values) in [
        ("--server-side=true", json!({"namespaces": [served.name()]})),
        ("--server-side=false", json!({})),
    ] {
        let before = installation.webhooks().get()["webhooks"].take();
        installation.upgrade(&values, &[side]);
        assert_ne!(installation.webhooks().get()["webhooks"], before);
        assert_bundle_kept(&installation.webhooks(), side);
    }
}

#[test]
fn a_helm_upgrade_keeps_the_selector_terms_that_a_platform_has_added() {
    let installation = Installation::new(idle_plane(), &json!({}));
    let configuration = installation.webhooks();
    let term =
        json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    let mut webhooks = configuration.get()["webhooks"].take();
    for webhook in webhooks.as_array_mut().unwrap() {
        let terms = &mut webhook["namespaceSelector"]["matchExpressions"];
        *terms = terms.as_array().into_iter().flatten().chain([&term]).cloned().collect();
    }
    let enforcer = idle_plane().api().manager("admissionsenforcer");
    enforcer.patch(configuration.path(), &json!({"webhooks": webhooks})).ok();
    for replicas in [3, 4] {
        installation.upgrade(&json!({"replicas": replicas}), &["--server-side=true"]);
        assert_eq!(configuration.get()["webhooks"], webhooks);
    }
}

#[test]
fn pod_security_admits_the_pods_as_restricted() {
    let mut everything = many_options();
    everything["unlabelled"] = "off".into();
    everything["tls"] =
        json!({"source": "own-files", "secretName": "mine", "clientCA": {"configMapName": "ca"}});
    for values in [json!({}), everything] {
        let installation = Installation::new(idle_plane(), &values);
        let create = |spec: &Value| {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "restamp"}, "spec": spec});
            idle_plane().api().dry_run().create(&installation.home.place(pod))
        };
        let mut spec = installation.pod_template()["spec"].take();
        create(&spec).ok();

        // The profile is really enforced here.
        spec["securityContext"]["runAsNonRoot"] = false.into();
        assert!(create(&spec).body.to_string().contains("violates PodSecurity"));
    }
}
