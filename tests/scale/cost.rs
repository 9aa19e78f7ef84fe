//! What a good change costs the API server, by its audit log.

use std::collections::BTreeMap;

use restamp_testkit::{
    ControlPlane, FakeKubelet, LEDGER, PodState, Restamp, STATUS, Value, deployment, is_healthy,
    rollouts_of,
};

use crate::{BINARY, annotation, deployments, wait_for_count};

#[derive(Debug)]
struct Cost {
    /// By verb and resource.
    requests: BTreeMap<String, usize>,
    record_bytes: usize,
    record_writes: usize,
}

fn is_done(deployment: &Value) -> bool {
    rollouts_of(deployment) == 1
        && annotation(deployment, STATUS)["last"]["outcome"] == "healthy"
        && annotation(deployment, LEDGER)["past"].is_null()
}

/// Changes a ConfigMap with this many readers, in a namespace of its own.
fn change(restamp: &Restamp, readers: usize) -> Cost {
    let ns = restamp.plane().namespace();
    let config = ns.config_map("app", &[("level", "info")]);
    for at in 0..readers {
        ns.api()
            .create(&ns.place(deployment(&format!("web-{at:03}")).env_from("configmap/app")))
            .ok();
    }
    let count = |holds: fn(&Value) -> bool| {
        deployments(ns.plane(), ns.name()).into_iter().filter(holds).count()
    };
    let records = || ns.list("restamp.dev/v1alpha1", "ConfigChange");
    wait_for_count("all to be healthy", readers, || count(is_healthy));
    let before = restamp.requests().len();

    config.set("level", "debug");
    wait_for_count("all to be done", readers, || count(is_done));
    wait_for_count("a complete record", 1, || {
        records().iter().filter(|record| record["status"]["phase"] == "Complete").count()
    });

    let mut made = restamp.requests().split_off(before);
    made.retain(|request| request.namespace == ns.name() || request.name == ns.name());
    let mut requests = BTreeMap::new();
    for request in &made {
        let dry = if request.uri.contains("dryRun=") { " (dry run)" } else { "" };
        let refused = if request.status == 409 { " (conflict)" } else { "" };
        let kind = format!("{} {}{dry}{refused}", request.verb, request.resource);
        *requests.entry(kind).or_default() += 1;
    }
    let record = records().remove(0);
    assert_eq!(record["status"]["counts"]["succeeded"], readers, "{record:#}");
    made.retain(|request| request.is_write() && request.resource == "configchanges");
    Cost { requests, record_bytes: record["status"].to_string().len(), record_writes: made.len() }
}

#[test]
#[ignore = "it takes minutes; run make test-scale"]
fn a_change_to_250_readers_costs_at_most_8_requests_each_and_a_record_no_larger_than_for_25() {
    let plane = ControlPlane::builder().for_load().start();
    let options = Restamp::builder(BINARY, &plane).paced();
    let restamp = options.start();
    let _kubelet = FakeKubelet::everywhere(&plane, |_, _| PodState::Ready);

    let [few, many] = [25, 250].map(|readers| change(&restamp, readers));

    let total: usize = many.requests.values().sum();
    println!("25 readers: {few:#?}\n250 readers, {total} requests: {many:#?}");
    assert!(total <= 8 * 250);
    // Its counts have more digits, and a short change may skip a phase.
    assert!(many.record_bytes <= few.record_bytes + few.record_bytes / 10);
    assert!(many.record_writes <= few.record_writes + 2);
}
