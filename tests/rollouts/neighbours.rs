//! Others who write the same workload.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use restamp_testkit::{
    ENABLED, FakeKubelet, Fault, Restamp, STAMP, deployment, json, wait_for_eq, wait_until,
};

use crate::{RESTAMP, namespace, proxied_namespace};

#[test]
fn a_conflict_with_another_writer_loses_neither_change() {
    let (ns, proxy, restamp) = proxied_namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    let in_flight =
        proxy.inject(Fault::Hold, |request| request.is_write() && request.name == "web");

    config.set("key", "2");
    in_flight.wait_for_hits(1);
    web.patch(json!({"spec": {"replicas": 3}}));
    in_flight.lift();

    ns.expect_rollouts(&[(&web, 1)]);
    assert_eq!(web.get()["spec"]["replicas"], 3);
    assert_eq!(restamp.writes_to("web")[0].status, 409);
}

#[test]
fn a_release_that_overtakes_restamps_write_is_the_only_rollout() {
    let (ns, proxy, _restamp) = proxied_namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    let in_flight =
        proxy.inject(Fault::Hold, |request| request.is_write() && request.name == "web");

    config.set("key", "2");
    in_flight.wait_for_hits(1);
    web.set_image("app:2");
    web.wait_for_rollouts(1);
    in_flight.lift();

    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_paused_deployment_stays_paused_and_rolls_once_when_its_user_resumes_it() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(deployment("web").env_from("configmap/app"));
    assert_eq!(web.rollouts(), 0);
    web.patch(json!({"spec": {"paused": true}}));

    for value in ["2", "3"] {
        config.set("key", value);
        ns.expect_rollouts(&[(&web, 0)]);
    }
    assert_eq!(web.get()["spec"]["paused"], true);
    web.patch(json!({"spec": {"paused": false}}));

    ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn an_operator_that_keeps_putting_its_own_template_does_not_undo_the_rollout() {
    let ns = namespace();
    let _kubelet = FakeKubelet::ready(&ns);
    let config = ns.config_map("app", &[("key", "1")]);
    let manifest = deployment("operated").replicas(3).env_from("configmap/app");
    let desired = ns.place(manifest.annotation(ENABLED, "true"));
    let web = ns.create(desired.clone());
    let first = web.stamp();
    let done = AtomicBool::new(false);

    thread::scope(|scope| {
        scope.spawn(|| {
            // As controller-runtime does, it names no field manager.
            let operator = ns.api().manager("");
            wait_until("the test to end", || {
                let answer = operator.replace(&desired);
                assert!(answer.is_ok() || answer.status == 409, "{answer:?}");
                thread::sleep(Duration::from_millis(50));
                done.load(Ordering::Relaxed)
            });
        });
        config.set("key", "2");
        ns.expect_rollouts(&[(&web, 1)]);
        let stamps = || -> Vec<_> {
            web.pods().iter().map(|pod| pod["metadata"]["annotations"][STAMP].clone()).collect()
        };
        wait_for_eq("the pods' stamps", vec![json!(web.stamp()); 3], stamps);
        done.store(true, Ordering::Relaxed);
    });

    assert_ne!(web.stamp(), first);
    ns.expect_rollouts(&[(&web, 1)]);
    web.wait_until_confirmed();
    let writes = Restamp::shared(RESTAMP).wait_for_writes_to("operated", 2);
    assert_eq!(writes, 2, "one for the rollout, and one after the check of its pods");
}
