//! Whatever cuts a trial short, no pod is left aside, and none is lost.

use restamp_testkit::{
    ApiRequest, ControlPlane, Fault, Proxy, Value, deployment, path, wait_for_eq, wait_until,
};

use super::{BAD, NEW, OLD, Scene};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

#[test]
fn a_revert_a_release_a_scale_to_zero_or_an_opt_out_leaves_no_pod_behind() {
    let scene = Scene::quick();
    let apps = ["reverted", "released", "stopped", "ignored"].map(|name| scene.patient(name));
    let before = apps.each_ref().map(|app| app.workload.pod_uids());
    restamp_testkit::wait_until_clearly_later();
    apps.iter().for_each(|app| app.change(NEW));
    for app in &apps {
        app.try_out(NEW);
        assert_eq!(app.aside().len(), 1);
    }
    let [reverted, released, stopped, ignored] = &apps;

    reverted.change(OLD);
    released.workload.set_image("app:2");
    stopped.workload.scale(0);
    ignored.workload.annotate("restamp.dev/enabled", "false");

    reverted.is_left_with(&before[0]);
    released.arrives(NEW, 2, 1);
    stopped.is_left_with(&[]);
    ignored.is_left_with(&before[3]);
    scene.ns.expect_rollouts(&[(&reverted.workload, 0), (&ignored.workload, 0)]);
}

#[test]
fn a_pod_is_given_back_by_a_leader_that_stops_by_uninstall_and_when_its_namespace_is_disabled() {
    let scene = Scene::quick();
    let web = scene.patient("web");
    let before = web.workload.pod_uids();
    web.try_out(NEW);

    scene.restamp.terminate();
    web.is_left_with(&before);

    scene.restamp.respawn();
    web.workload.wait_until_holding("level", &[NEW, OLD, OLD]);
    // Without its label, the namespace is closed to that patch.
    wait_until("the extra pod to have the lowest deletion cost", || {
        let cost = |pod: &Value| pod["metadata"]["annotations"][DELETION_COST].clone();
        web.workload.pods().iter().any(|pod| cost(pod) == "-2147483648")
    });
    scene.ns.object().label("restamp.dev/enabled", None);
    web.is_left_with(&before);

    scene.ns.object().label("restamp.dev/enabled", "true");
    web.workload.wait_until_holding("level", &[NEW, OLD, OLD]);
    scene.restamp.kill();
    scene.ns.object().label("restamp.dev/enabled", None);
    let lease =
        path("coordination.k8s.io/v1", "Lease", &scene.restamp.namespace(), scene.restamp.name());
    scene.ns.api().delete(&lease).ok();
    assert!(scene.cli("uninstall --plan").ok().contains("aside"));
    assert_eq!(web.aside().len(), 1);
    scene.cli("uninstall").ok();
    web.is_left_with(&before);
}

/// Every write of a trial is carried out, and the leader dies before it hears of that.
#[test]
fn a_leader_that_dies_at_each_step_makes_no_second_first_pod_and_forgets_no_failed_one() {
    let proxy = Proxy::start(ControlPlane::shared());
    let scene =
        Scene::quick_with(|options| options.via(proxy.url()).flag("--lease-duration", "3s"));
    let web = scene.run(deployment("web").replicas(2));
    let before = web.workload.pod_uids();
    let is_step = |it: &ApiRequest| {
        it.is_write()
            && it.name.starts_with("web")
            && !it.uri.contains("dryRun")
            && ["pods", "deployments"].contains(&&*it.resource)
    };
    let is_over = || {
        web.workload.status()["waiting"]["reason"] == "first-pod-failed"
            && web.workload.pod_uids() == before
    };
    let (mut kills, mut lost) = (0, proxy.inject_times(1, Fault::LoseAnswer, is_step));
    let mut held = proxy.inject(Fault::HangUp, is_step);

    web.change(BAD);

    while !is_over() {
        wait_until("the next step", || lost.hits() > 0 || is_over());
        scene.restamp.kill();
        kills += 1;
        assert!(kills < 20, "the trial does not end: {}", web.workload.status());
        drop((lost, held));
        lost = proxy.inject_times(1, Fault::LoseAnswer, is_step);
        held = proxy.inject(Fault::HangUp, is_step);
        scene.restamp.respawn();
    }
    drop((lost, held));

    scene.restamp.wait_ready();
    scene.ns.expect_rollouts(&[(&web.workload, 0)]);
    web.fails();
    web.is_left_with(&before);
    wait_for_eq("the pods that got the value", 1, || scene.kubelet.pods_given(BAD));
    assert!(kills >= 5, "{kills}");
}
