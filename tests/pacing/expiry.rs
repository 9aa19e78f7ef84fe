//! Waiting must not let the certificate that pods hold expire.

use std::time::SystemTime;

use jiff::{Timestamp, ToSpan};
use rcgen::{CertificateParams, KeyPair};
use restamp_testkit::{Workload, deployment};

use crate::{
    scene::{Scene, time, waits},
    schedules::window_in,
};

fn in_hours(hours: i64) -> Timestamp {
    window_in(hours * 3600).1
}

fn certificate(expires: Timestamp) -> String {
    let mut params = CertificateParams::default();
    params.not_after = SystemTime::from(expires).into();
    params.self_signed(&KeyPair::generate().unwrap()).unwrap().pem()
}

/// A workload with one setting, whose pods hold a certificate that has just been renewed.
fn renewed(scene: &Scene, name: &str, expires: Timestamp, (key, value): (&str, &str)) -> Workload {
    let secret = scene.ns.secret(name, &[("tls.crt", &certificate(expires))]);
    let manifest = deployment(name).replicas(0).volume(&format!("secret/{name}"));
    let workload = scene.ns.create(manifest.annotation(&format!("restamp.dev/{key}"), value));
    secret.set("tls.crt", &certificate(in_hours(90 * 24)));
    workload
}

#[test]
fn a_window_and_an_interval_give_way_to_a_certificate_with_under_a_day_left() {
    let scene = Scene::start(&[]);
    let closed = window_in(10 * 3600).0;
    let urgent = renewed(&scene, "urgent", in_hours(23), ("window", &closed));
    let expires = in_hours(26);
    let not_yet = renewed(&scene, "not-yet", expires, ("window", &closed));

    urgent.wait_for_rollouts(1);
    assert_eq!(time(&waits(&not_yet, "window")["until"]), expires - 24.hours());

    let secret = scene.ns.secret("rested", &[("tls.crt", &certificate(in_hours(1)))]);
    let manifest = deployment("rested").replicas(0).volume("secret/rested");
    let rested = scene.ns.create(manifest.annotation("restamp.dev/min-interval", "7d"));
    for (round, hours) in [(1, 2), (2, 48)] {
        secret.set("tls.crt", &certificate(in_hours(hours)));
        rested.wait_for_rollouts(round);
    }
    assert_eq!(not_yet.rollouts(), 0);
}

#[test]
fn a_hold_stays_and_raises_the_alarm() {
    let scene = Scene::start(&[]);
    let held = renewed(&scene, "held", in_hours(23), ("hold", "true"));
    let calm = renewed(&scene, "calm", in_hours(48), ("hold", "true"));

    assert!(held.wait_for_event("CertificateExpiring").is_warning);
    waits(&calm, "hold");
    scene.wait_for_metric("expiring_certificates", &[], 1);
    assert_eq!((held.rollouts(), calm.events().len()), (0, 0));

    held.annotate("restamp.dev/hold", None);
    held.wait_for_rollouts(1);
    scene.wait_for_metric("expiring_certificates", &[], 0);
}
