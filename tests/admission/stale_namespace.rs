//! A write is judged by its namespace as it is, though the cache has not seen the last change.

use restamp_testkit::{ControlPlane, ENABLED, Fault, Proxy, Restamp, deployment, json};

use crate::{RESTAMP, app_config, web};

#[test]
fn a_workload_is_stamped_right_after_its_namespace_starts_to_track_it() {
    let plane = ControlPlane::shared();
    let [unlabelled, opt_in, opted_out, watching] =
        [None, Some("opt-in"), Some("true"), Some("true")]
            .map(|label| plane.namespace_labelled(label));
    opted_out.object().annotate(ENABLED, "false");
    let proxy = Proxy::start(plane);
    let options =
        Restamp::builder(RESTAMP, plane).only(&[&watching, &unlabelled, &opt_in, &opted_out]);
    let _restamp = options.flag("--unlabelled", "opt-in").via(proxy.url()).start();
    let _lag = proxy.inject(Fault::HoldEvents, |request| request.resource == "namespaces");

    for (ns, change, manifest) in [
        (&unlabelled, json!({"labels": {ENABLED: "true"}}), web()),
        (&opt_in, json!({"labels": {ENABLED: "true"}}), web()),
        (&opted_out, json!({"annotations": {ENABLED: null}}), web()),
        (
            &watching,
            json!({"annotations": {"restamp.dev/watch": "configmap/app"}}),
            deployment("web"),
        ),
    ] {
        app_config(ns);
        ns.object().patch(json!({"metadata": change}));
        assert!(ns.create(manifest).stamp().is_some(), "{change}");
    }
}
