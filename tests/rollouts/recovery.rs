//! Restarts, lost watches and a slow or failing API server.

use restamp_testkit::{Fault, Namespace, Proxy, Source, Workload, deployment, wait_until};

use crate::{private_namespace, proxied_namespace};

fn app(ns: &Namespace) -> (Source, Workload) {
    (ns.secret("app", &[("key", "1")]), ns.create(deployment("web").env_from("secret/app")))
}

#[test]
fn a_restart_a_failover_and_a_relist_write_to_no_workload() {
    let (ns, proxy, first) = proxied_namespace();
    let (_, web) = app(&ns);

    first.terminate();
    first.restart();
    ns.settle();

    let lists =
        || proxy.count(|request| request.is("list", "secrets") && request.namespace == ns.name());
    let before = lists();
    proxy.expire_watches();
    wait_until("a relist", || lists() > before);
    ns.settle();

    let second = first.replica().start();
    first.kill();
    ns.expect_rollouts(&[(&web, 0)]);

    let writes = second.writes_to("web");
    assert!(writes.is_empty(), "{writes:?}");
}

#[test]
fn one_of_ten_sources_changed_while_restamp_is_down_rolls_its_reader_once() {
    let (ns, options) = private_namespace();
    let restamp = options.start();
    let sources: Vec<_> =
        (0..10).map(|n| ns.config_map(&format!("c{n}"), &[("key", "1")])).collect();
    let reads = |name, count| {
        (0..count).fold(deployment(name), |m, n| m.volume(&format!("configmap/c{n}")))
    };
    let (all, some) = (ns.create(reads("all", 10)), ns.create(reads("some", 7)));

    restamp.terminate();
    sources[7].set("key", "2");
    restamp.restart();

    ns.expect_rollouts(&[(&all, 1), (&some, 0)]);
    assert_eq!(all.wait_for_event("RolledOut").message.matches("configmap/").count(), 1);
}

#[test]
fn a_slow_list_of_secrets_at_start_up_takes_nothing_for_missing() {
    let (ns, proxy, restamp) = proxied_namespace();
    let (_, required) = app(&ns);
    let optional = ns.create(deployment("optional").env_from("secret/app?"));
    restamp.terminate();

    let name = ns.name().to_owned();
    let slow = proxy.inject(Fault::Hold, move |r| r.is("list", "secrets") && r.namespace == name);
    let renewals = || proxy.count(|request| request.is("update", "leases"));
    let before = renewals();
    restamp.respawn();
    slow.wait_for_hits(1);
    // It has led for several quiet periods, with every workload listed.
    wait_until("the Lease to be won and renewed", || renewals() >= before + 3);
    slow.lift();

    ns.expect_rollouts(&[(&required, 0), (&optional, 0)]);
    for workload in [required, optional] {
        let (writes, events) = (restamp.writes_to(workload.name()), workload.events());
        assert!(writes.is_empty() && events.is_empty(), "{writes:?} {events:?}");
    }
}

#[test]
fn a_watch_that_stalls_in_silence_is_replaced_and_catches_up() {
    let (ns, options) = private_namespace();
    let proxy = Proxy::start(ns.plane());
    let _restamp = options.via(proxy.url()).flag("--watch-timeout", "2s").start();
    let (secret, web) = app(&ns);
    ns.settle();

    proxy.stall_watches();
    secret.set("key", "2");

    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_refused_write_gets_an_event_and_does_not_stop_other_workloads() {
    let (ns, proxy, _restamp) = proxied_namespace();
    let (secret, web) = app(&ns);
    let other = ns.create(deployment("other").env_from("secret/app"));
    let refusal = proxy.inject(Fault::Status(403), |r| r.verb == "patch" && r.name == "web");

    secret.set("key", "2");

    assert!(web.wait_for_event("WriteRefused").is_warning);
    ns.expect_rollouts(&[(&other, 1), (&web, 0)]);
    refusal.lift();
    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_source_that_cannot_be_decoded_stops_no_other_and_is_not_taken_for_changed() {
    let (ns, proxy, restamp) = proxied_namespace();
    let (secret, web) = app(&ns);
    ns.config_map("odd", &[("poison", "1")]);
    let reader = ns.create(deployment("reader").env_from("configmap/odd?"));
    restamp.terminate();

    proxy.speak_only_json();
    let garbling = proxy.inject(Fault::Rewrite(r#""poison":"1""#, r#""poison":[]"#), |_| true);
    restamp.restart();
    secret.set("key", "2");

    ns.expect_rollouts(&[(&web, 1), (&reader, 0)]);
    assert!(restamp.logs().contains("cannot be decoded"));
    garbling.lift();
    proxy.expire_watches();
    ns.expect_rollouts(&[(&web, 1), (&reader, 0)]);
}
