//! One replica, and an API server that misbehaves.

use restamp_testkit::{ApiRequest, ControlPlane, Fault, Proxy, deployment, wait_until};

use crate::scene::{app, behind_proxy, namespace, writes_to};

fn is_rollout(request: &ApiRequest) -> bool {
    request.is("patch", "deployments") && request.is_write()
}

/// Whether it lists all ConfigMaps, and not one by its name.
fn is_list(request: &ApiRequest) -> bool {
    request.is("list", "configmaps") && !request.uri.contains("metadata.name")
}

#[test]
fn a_dropped_watch_resumes_where_it_was_without_a_list() {
    let (ns, options) = namespace();
    let (_restamp, proxy) = behind_proxy(options);
    let (config, web) = app(&ns, "web");
    ns.settle();
    let lists = proxy.count(is_list);

    let held = proxy.hold_watches();
    config.set("level", "debug");
    proxy.drop_watches();
    held.lift();

    web.wait_for_rollouts(1);
    assert_eq!(proxy.count(is_list), lists);
}

#[test]
fn a_watch_that_cannot_recover_shows_in_the_metrics() {
    let (ns, options) = namespace();
    let (restamp, proxy) = behind_proxy(options.flag("--watch-timeout", "1s"));
    let _broken = proxy.inject(Fault::Status(500), |request| request.resource == "configmaps");
    wait_until("one watch to fall behind another", || {
        let (metrics, name) = (restamp.metrics(), "restamp_watch_last_contact_timestamp_seconds");
        let contact = |resource| metrics.sum(name, &[("resource", resource), ("scope", ns.name())]);
        contact("deployments") - contact("configmaps") >= 3.0
    });
}

#[test]
fn a_relist_after_410_finds_what_changed_and_vanished_and_writes_nothing_else() {
    let (ns, options) = namespace();
    let (restamp, proxy) = behind_proxy(options);
    let [(changed, web), (deleted, api), (_, bystander)] =
        ["web", "api", "bystander"].map(|name| app(&ns, name));
    ns.settle();
    let lists = proxy.count(is_list);

    let held = proxy.hold_watches();
    changed.set("level", "debug");
    deleted.delete();
    proxy.expire_watches();
    held.lift();

    web.wait_for_rollouts(1);
    api.wait_for_event("SourceMissing");
    ns.settle();
    assert!(proxy.count(is_list) > lists);
    assert_eq!((web.rollouts(), api.rollouts(), writes_to(&restamp, &bystander)), (1, 0, 0));
}

#[test]
fn a_rollout_is_retried_through_429_500_and_lost_connections() {
    let (ns, options) = namespace();
    let (restamp, proxy) = behind_proxy(options);
    let (config, web) = app(&ns, "web");
    for (round, fault) in (1..).zip([Fault::Status(429), Fault::Status(500), Fault::HangUp]) {
        let reads = proxy.inject_times(1, fault, |request| request.is("get", "configmaps"));
        let writes = proxy.inject_times(1, fault, is_rollout);
        config.set("level", &round.to_string());
        web.wait_for_rollouts(round);
        assert_eq!((reads.hits(), writes.hits()), (1, 1), "{fault:?}");
    }
    let failures = |reason| restamp.metrics().sum("restamp_failures_total", &[("reason", reason)]);
    assert_eq!((failures("read"), failures("write")), (3.0, 3.0));
    assert!(web.events().iter().all(|event| !event.is_warning), "{:?}", web.events());
}

#[test]
fn a_rollout_whose_answer_is_lost_is_not_made_twice() {
    let (ns, options) = namespace();
    let (_restamp, proxy) = behind_proxy(options);
    let (config, web) = app(&ns, "web");
    ns.settle();

    let held = proxy.inject(Fault::HoldEvents, |request| request.resource == "deployments");
    let _lost = proxy.inject_times(1, Fault::LoseAnswer, is_rollout);
    config.set("level", "debug");
    wait_until("a second attempt", || proxy.count(|r| is_rollout(r) && r.name == "web") >= 2);
    held.lift();

    ns.settle();
    assert_eq!(web.rollouts(), 1);
}

#[test]
fn a_failing_list_is_retried_with_backoff_and_takes_nothing_for_missing() {
    let (ns, options) = namespace();
    let (restamp, proxy) = behind_proxy(options);
    let (_, web) = app(&ns, "web");

    let refused = proxy.inject_times(5, Fault::Status(429), is_list);
    let before = proxy.count(is_list);
    restamp.respawn();
    refused.wait_for_hits(5);
    ns.settle();

    let lists: Vec<_> = proxy.requests().into_iter().filter(is_list).skip(before).collect();
    assert!((lists[5].at - lists[4].at).as_secs() >= 1, "the fifth retry did not wait");
    assert_eq!((writes_to(&restamp, &web), web.events().len()), (0, 0));
}

#[test]
fn a_busy_api_server_at_start_up_is_waited_for() {
    let (ns, options) = namespace();
    let proxy = Proxy::start(ControlPlane::shared());
    let faults = [
        ("selfsubjectreviews", "", 429),
        ("namespaces", "-system", 503),
        ("secrets", "-key", 500),
        ("secrets", "-tls", 429),
        ("mutatingwebhookconfigurations", "", 500),
    ]
    .map(|(resource, suffix, code)| {
        let is_it = move |r: &ApiRequest| r.resource == resource && r.name.ends_with(suffix);
        proxy.inject_times(1, Fault::Status(code), is_it)
    });

    let _restamp = options.via(proxy.url()).start();

    assert_eq!(faults.each_ref().map(|fault| fault.hits()), [1; 5]);
    let (config, web) = app(&ns, "web");
    config.set("level", "debug");
    web.wait_for_rollouts(1);
}

#[test]
fn a_write_succeeds_and_keeps_its_stamp_while_restamp_cannot_read() {
    let (ns, options) = namespace();
    let (restamp, proxy) =
        behind_proxy(options.flag("--lease-duration", "60s").with_shipped_timeout());
    let (_, web) = app(&ns, "web");
    let stamp = web.stamp();

    let silent = proxy.inject(Fault::Hold, |request| request.is("get", "configmaps"));
    let manifest = deployment("web").replicas(0).env_from("configmap/web").image("app:2");
    ns.api().replace(&ns.place(manifest)).ok();
    silent.lift();

    ns.settle();
    assert_eq!((web.stamp(), web.rollouts()), (stamp, 1));
    assert!(restamp.metrics().sum("restamp_admissions_total", &[("outcome", "degraded")]) >= 1.0);
}
