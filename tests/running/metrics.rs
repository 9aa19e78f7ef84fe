//! What `/metrics` says.

use restamp_testkit::{deployment, wait_for_eq};

use crate::scene::{app, namespace, wait_for_metric};

#[test]
fn metrics_follow_what_restamp_does_and_name_no_object() {
    let (ns, options) = namespace();
    let restamp = options.start();
    let metric = |name: &str, labels: &[(&str, &str)]| {
        restamp.metrics().sum(&format!("restamp_{name}"), labels)
    };
    let (config, web) = app(&ns, "checkout");
    let delayed = deployment("delayed").replicas(0).env_from("configmap/checkout");
    let delayed = ns.create(delayed.annotation("restamp.dev/quiet-period", "1h"));

    config.set("level", "debug");
    web.wait_for_rollouts(1);
    let quiet = [("reason", "quiet-period")];
    wait_for_metric(&restamp, "restamp_oldest_wait_seconds", &quiet, 1.0);
    wait_for_eq("stale workloads", 1.0, || metric("stale_workloads", &[]));
    assert_eq!(metric("actions_total", &[("action", "rollout")]), 1.0);
    assert_eq!((metric("tracked_workloads", &[]), metric("leader", &[])), (2.0, 1.0));
    assert!(metric("admissions_total", &[("outcome", "patched")]) >= 2.0);

    let page = restamp.metrics();
    let timed = page.sum("restamp_admission_duration_seconds_count", &[]);
    assert_eq!(timed, page.sum("restamp_admissions_total", &[]));
    assert!(!page.0.contains("checkout") && !page.0.contains("delayed"), "{}", page.0);

    delayed.delete();
    wait_for_eq("the oldest wait", 0.0, || metric("oldest_wait_seconds", &[]));
    assert_eq!((metric("stale_workloads", &[]), metric("tracked_workloads", &[])), (0.0, 1.0));
}

#[test]
fn a_namespace_has_series_of_its_own_while_something_waits_there() {
    let (ns, options) = namespace();
    let restamp = options.flag("--metrics-namespaces", "5").start();
    let (config, web) = app(&ns, "web");
    web.annotate("restamp.dev/hold", "true");
    config.set("level", "debug");
    let labels = [("workload_namespace", ns.name()), ("reason", "hold")];
    wait_for_metric(&restamp, "restamp_namespace_stale_workloads", &labels, 1.0);
    assert_eq!(restamp.metrics().sum("restamp_stale_workloads", &[]), 1.0);

    web.annotate("restamp.dev/hold", None);
    wait_for_eq("its series to remain", false, || {
        restamp.metrics().0.contains(&format!("workload_namespace=\"{}\"", ns.name()))
    });
}
