//! restamp reads sources as protobuf, or as JSON where a proxy insists.

use restamp_testkit::{
    LEDGER, config_map, deployment, json, path, protobuf::config_map_with_bytes, secret,
};

use crate::proxied_namespace;

#[test]
fn both_encodings_give_the_same_ledger_and_the_same_rollouts() {
    let (ns, proxy, restamp) = proxied_namespace();
    let awkward = "<é>\u{2028}\"\\\n";
    let config = ns.config_map("app", &[("text", awkward), ("empty", ""), ("noise", "1")]);
    config.patch(json!({"binaryData": {"blob": "/wA="}}));
    config.annotate("restamp.dev/ignore-keys", "noise");
    ns.create(config_map("frozen", &[("k", "1")]).merge(json!({"immutable": true})));
    ns.create(secret("frozen", &[("k", awkward)]).merge(json!({"immutable": true})));
    let sources = ["configmap/app", "configmap/frozen", "secret/frozen"];
    let reader = |name| sources.iter().fold(deployment(name), |web, source| web.volume(source));
    let web = ns.create(reader("web"));

    proxy.speak_only_json();
    restamp.restart();

    let twin = ns.api().dry_run().create(&ns.place(reader("twin"))).ok();
    assert_eq!(twin["metadata"]["annotations"][LEDGER], web.wait_for_ledger());
    config.set("noise", "2");
    ns.expect_rollouts(&[(&web, 0)]);
    config.set("text", "plain");
    ns.expect_rollouts(&[(&web, 1)]);
}

/// JSON would show both values as U+FFFD, but a kubelet gives pods the bytes.
#[test]
fn a_value_that_is_not_utf_8_counts_by_its_bytes() {
    let (ns, _proxy, _restamp) = proxied_namespace();
    ns.config_map("app", &[]);
    let set = |value: u8| {
        let body = config_map_with_bytes("app", "file", &[value]);
        let path = path("v1", "ConfigMap", ns.name(), "app");
        ns.api().send("PUT", &path, "application/vnd.kubernetes.protobuf", body).ok();
    };
    set(0xff);
    let web = ns.create(deployment("web").volume("configmap/app"));

    set(0xfe);

    ns.expect_rollouts(&[(&web, 1)]);
}
