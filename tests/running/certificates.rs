//! The certificate that restamp makes and renews itself.

use restamp_testkit::{Restamp, Value, json, wait_for_eq, wait_until};

use crate::{
    scene::{namespace, own_secret, pair, registration, wait_until_back},
    traffic::Traffic,
};

fn bundles(restamp: &Restamp) -> Vec<Value> {
    let registration = registration(restamp).get();
    let entries = registration["webhooks"].as_array().unwrap().iter();
    entries.map(|entry| entry["clientConfig"]["caBundle"].clone()).collect()
}

pub fn expiry(restamp: &Restamp) -> f64 {
    restamp.metrics().sum("restamp_certificate_expiry_timestamp_seconds", &[])
}

/// Over a new connection, trusting what the API server trusts.
pub fn is_trusted(restamp: &Restamp) -> bool {
    restamp.webhook().get("/").status != 0
}

#[test]
fn ca_and_leaf_are_renewed_on_both_replicas_with_no_failed_admission() {
    let (ns, options) = namespace();
    // The API server gets a tenth of this to load a new CA.
    let pair = pair(&options.flag("--certificate-lifetime", "50s"));
    let [first, second] = pair.replicas.each_ref().map(|replica| &replica.restamp);
    let (secret, traffic) = (own_secret(first, "tls"), Traffic::start(&ns));
    let (before, first_expiry) = (secret.get()["data"].take(), expiry(first));
    let is_renewed = || {
        let after = secret.get()["data"].take();
        ["ca.crt", "tls.crt", "tls.key"].iter().all(|field| after[field] != before[field])
    };

    // The Secret may already have been one renewal ahead of the replica.
    wait_until("the first certificate to expire, and the Secret to be renewed", || {
        assert!(is_trusted(first) && is_trusted(second));
        jiff::Timestamp::now().as_second() as f64 > first_expiry && is_renewed()
    });

    traffic.assert_none_missed();
    assert!(expiry(first) > first_expiry && expiry(second) > first_expiry);
}

#[test]
fn a_deleted_or_damaged_certificate_secret_is_put_back_with_no_failed_admission() {
    let (ns, options) = namespace();
    let pair = pair(&options);
    let (secret, traffic) = (own_secret(&pair.replicas[0].restamp, "tls"), Traffic::start(&ns));
    let before = secret.get()["data"].take();

    secret.delete();
    wait_until_back(ns.plane(), &secret);
    assert_eq!(secret.get()["data"], before);

    for field in ["ca.crt", "tls.crt", "tls.key"] {
        secret.patch(json!({"data": {field: "b29wcw=="}}));
        wait_until("it to be mended", || secret.get()["data"] == before);
    }
    traffic.assert_none_missed();
}

#[test]
fn a_ca_bundle_that_is_taken_out_is_put_back() {
    let (ns, options) = namespace();
    let restamp = options.start();
    let before = bundles(&restamp);

    let removal = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    ns.api().json_patch(registration(&restamp).path(), &removal).ok();

    wait_for_eq("the bundles", before, || bundles(&restamp));
    restamp.wait_admitting(ns.name());
}

#[test]
fn a_restart_keeps_the_certificate_unless_it_has_expired() {
    let (_ns, options) = namespace();
    let short = options.clone().flag("--certificate-lifetime", "5s").start();
    short.kill();
    let stopped = jiff::Timestamp::now().as_second();
    wait_until("it to expire", || jiff::Timestamp::now().as_second() > stopped + 5);

    let restamp = options.start();
    let (renewed, secret) = (expiry(&restamp), own_secret(&restamp, "tls").get());
    assert!(renewed > (stopped + 364 * 86_400) as f64);
    restamp.restart();
    assert_eq!((expiry(&restamp), own_secret(&restamp, "tls").get()), (renewed, secret));
}
