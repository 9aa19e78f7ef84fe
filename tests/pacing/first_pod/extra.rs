//! A Deployment gets an extra pod, and loses none.

use std::time::Duration;

use restamp_testkit::{
    ControlPlane, Pods, RestampBuilder, Trouble, Value, deployment, is_ready, json, path,
    wait_for_eq, wait_until,
};

use super::{BAD, NEW, OLD, SOAK, Scene, restarts};

#[test]
fn with_defaults_a_value_that_crashes_20_seconds_after_ready_costs_one_extra_pod() {
    let scene = Scene::on(ControlPlane::shared(), RestampBuilder::with_defaults);
    let apps = [("web", 12), ("lone", 1)].map(|(name, replicas)| {
        let app = scene.run(deployment(name).replicas(replicas));
        let before = (app.workload.pod_uids(), app.workload.get()["spec"].take());
        (app, format!("late-{name}"), before)
    });
    let late = Trouble::CrashAfter(Duration::from_secs(20));
    let _crashes =
        apps.each_ref().map(|it| scene.kubelet.inflict(late, Pods::all().holding(&it.1)));
    let mut watch = scene.ns.api().watch(&path("v1", "Pod", scene.ns.name(), ""));

    apps.iter().for_each(|(app, value, _)| app.change(value));
    apps[0].0.workload.wait_for_event("Crashing");

    for (app, value, (pods, spec)) in &apps {
        let why = app.fails()["message"].to_string();
        assert!(why.contains("exit code 1"), "{why}");
        app.is_left_with(pods);
        assert_eq!(scene.kubelet.pods_given(value), 1);
        assert_eq!((&app.workload.get()["spec"], app.workload.revisions().len()), (spec, 1));
    }
    let is_old = |pod: &Value| apps.iter().any(|it| it.2.0.contains(&pod["metadata"]["uid"]));
    let seen = std::iter::from_fn(|| watch.next_within(Duration::from_secs(1)));
    let old: Vec<_> = seen.map(|mut event| event["object"].take()).filter(is_old).collect();
    assert!(old.len() >= 4 && old.iter().all(is_ready), "{}", json!(old));
    let wait = scene.cli("wait deploy/web");
    assert!(
        wait.status.code() == Some(1)
            && (wait.stdout.clone() + &wait.stderr).contains("its first pod failed on"),
        "{wait:?}"
    );

    for (app, ..) in &apps {
        app.workload.annotate(SOAK, "1s");
        app.change(NEW);
    }

    apps[0].0.arrives(NEW, 12, 1);
    apps[1].0.arrives(NEW, 1, 1);
    assert_eq!(scene.kubelet.pods_given(NEW), 13 + 2);
}

#[test]
fn the_commands_name_the_first_pod_and_release_skips_its_trial() {
    let scene = Scene::quick();
    let (web, failed) = (scene.patient("web"), scene.run(deployment("failed")));

    let pod = web.try_out(NEW);
    failed.change(BAD);

    assert!(web.workload.wait_for_event("FirstPod").message.contains(&pod));
    for words in ["status", "history deploy/web", "wait deploy/web --timeout 1s"] {
        let output = scene.cli(words);
        let text = output.stdout + &output.stderr;
        assert!(text.contains(&pod) && text.contains(" left"), "{words}: {text}");
    }
    scene.cli("release deploy/web").ok();
    web.arrives(NEW, 2, 1);

    failed.fails();
    assert!(failed.workload.wait_for_event("FirstPodFailed").is_warning);
    scene.cli("release deploy/failed").ok();
    failed.workload.wait_for_rollouts(1);
}

#[test]
fn with_pins_only_the_first_pod_gets_the_value_and_the_canaries_are_first_pods() {
    let scene = Scene::quick_with(RestampBuilder::allow_pin);
    scene.ns.configure("restamp.dev/pin", "all");
    let web = scene.patient("web");
    web.try_out(NEW);

    web.workload.scale(4);

    // When the pod that was aside is given back, the ReplicaSet has one too many. It may delete the
    // first pod, and then another attempt follows.
    wait_until("one of at least four pods to hold the value", || {
        let held = web.workload.held("level");
        held.len() >= 4 && held.iter().filter(|level| *level == NEW).count() == 1
    });
    let given = scene.kubelet.pods_given(NEW) as u64;
    let attempts = web.workload.status()["firstPod"]["attempts"].as_u64().unwrap();
    assert!(given <= attempts, "{given} pods got the value in {attempts} attempts");

    let shared = scene.ns.config_map("shared", &[("level", OLD)]);
    let reader =
        |at| scene.ns.create(deployment(&format!("web-{at}")).env_from("configmap/shared"));
    let fleet = [0, 1, 2, 3].map(reader);
    fleet.iter().for_each(|one| one.wait_until_healthy());

    shared.set("level", BAD);

    wait_for_eq("the waits", ["first-pod-failed", "first-pod-failed", "halted", "halted"], || {
        let reason = |one: &restamp_testkit::Workload| one.status()["waiting"]["reason"].take();
        let mut reasons = fleet.each_ref().map(reason);
        reasons.sort_by_key(Value::to_string);
        reasons
    });
    fleet.iter().for_each(|one| one.wait_until_holding("level", &[OLD]));
    assert_eq!(scene.kubelet.pods_given(BAD), 2);
    assert!(fleet.iter().all(|one| one.rollouts() == 0));
}

#[test]
fn a_change_that_comes_during_the_rollout_of_another_still_goes_to_one_pod_first() {
    let scene = Scene::quick_with(RestampBuilder::allow_pin);
    scene.ns.configure("restamp.dev/pin", "all");
    let web = scene.run(deployment("web").replicas(2));
    web.workload.annotate(SOAK, "1h");
    web.try_out(NEW);
    web.workload.patch(json!({"spec": {"minReadySeconds": 4}}));
    web.workload.annotate(SOAK, None);
    web.workload.wait_for_rollouts(1);

    web.change(BAD);

    web.fails();
    web.arrives(NEW, 2, 1);
    assert_eq!(scene.kubelet.pods_given(BAD), 1);
}

#[test]
fn a_change_that_comes_during_a_users_rollout_still_goes_to_one_pod_first() {
    let scene = Scene::quick_with(RestampBuilder::allow_pin);
    scene.ns.configure("restamp.dev/pin", "all");
    let web = scene.run(deployment("web").replicas(2));
    web.workload.patch(json!({"spec": {"minReadySeconds": 4}}));
    web.workload.set_image("app:2");
    // A change that came any sooner would be part of the release.
    wait_until("a pod of the release", || web.workload.running_pods().len() == 3);
    restamp_testkit::wait_until_clearly_later();

    web.change(BAD);

    web.fails();
    web.arrives(OLD, 2, 1);
    assert_eq!(scene.kubelet.pods_given(BAD), 1);
}

#[test]
fn a_change_that_follows_a_run_of_quick_rollouts_still_goes_to_one_pod_first() {
    let scene = Scene::quick();
    let web = scene.run(deployment("web").annotation("restamp.dev/first-pod", "false"));
    for (rollouts, level) in (1..).zip(["a", "b", NEW]) {
        web.change(level);
        web.arrives(level, 1, rollouts);
    }
    web.workload.annotate("restamp.dev/first-pod", None);

    web.change(BAD);

    web.fails();
    web.arrives(NEW, 1, 3);
}

#[test]
fn a_value_that_starts_to_work_late_is_tried_again_on_one_pod_and_arrives() {
    let scene = Scene::quick();
    let web = scene.run(deployment("web").replicas(2));
    let early = scene.kubelet.inflict(Trouble::CrashAtStart, Pods::all().holding(NEW));
    let before = web.workload.pod_uids();
    web.change(NEW);
    web.fails();
    web.is_left_with(&before);
    early.lift();

    wait_until("the retry to be due", || scene.restamp.bring_retry_forward(&web.workload));

    web.arrives(NEW, 2, 1);
    assert_eq!(scene.kubelet.pods_given(NEW), 4);
}

#[test]
fn a_revert_does_not_leave_the_pods_of_a_scale_up_to_wait_out_their_back_off() {
    let scene = Scene::on(ControlPlane::shared(), |options| options);
    let web = scene.run(deployment("web").annotation("restamp.dev/on-change", "notify"));
    web.change(BAD);
    web.workload.scale(2);
    wait_until("a long back-off", || web.workload.pods().iter().any(|pod| restarts(pod) > Some(1)));
    restamp_testkit::wait_until_clearly_later();

    web.change(OLD);

    web.arrives(OLD, 2, 0);
    assert!(web.workload.pods().iter().all(|pod| restarts(pod) == Some(0)));
}
