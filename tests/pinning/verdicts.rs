//! Blame needs evidence: troubles that are not a value's fault take nothing back, and disarm nothing.

use std::time::Duration;

use restamp_testkit::{
    Autoscaler, Inflicted, Pods, Trouble, Value, Workload, json, stateful_set, wait_until,
};

use crate::scene::{APP, BAD, NEW, OLD, PIN, Scene, ends, reader, waits};

/// The rollout is the trial, as for a workload that can have no first pod.
fn with_defaults() -> Scene {
    Scene::with(|_, options| options.with_defaults().without_first_pods())
}

fn wait_for_restarts(workload: &Workload, count: u64) {
    wait_until("its containers to restart", || {
        let pods = workload.pods();
        pods.iter().any(|pod| {
            pod["status"]["containerStatuses"][0]["restartCount"].as_u64() >= Some(count)
        })
    });
}

fn strike(scene: &Scene, trouble: Trouble) -> Inflicted {
    scene.kubelet.inflict(trouble, Pods::all())
}

#[test]
fn an_outage_after_a_proven_rotation_sends_nobody_back_to_the_revoked_password() {
    let scene = with_defaults();
    let web = scene.run(reader("web"));
    scene.change(NEW);
    scene.cli("wait").ok();
    let _revoked = scene.kubelet.inflict(Trouble::Crash, Pods::all().holding(OLD));

    let outage = strike(&scene, Trouble::Crash);
    web.wait_for_event("Crashing");
    outage.lift();

    web.wait_until_healthy();
    ends(&web, "healthy");
    scene.expect(&web, &[NEW], 1);
}

#[test]
fn a_failure_after_the_soak_only_prints_the_command_that_goes_back() {
    let scene = Scene::quick();
    let web = scene.run(reader("web"));
    scene.change(NEW);
    ends(&web, "healthy");

    let _outage = strike(&scene, Trouble::Crash);

    let failure = web.wait_for_event("RolloutFailed").message;
    assert!(failure.contains("restamp rollback -n"), "{failure}");
    scene.ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_revert_to_a_revoked_password_is_taken_back_although_the_new_one_had_not_soaked() {
    let scene = Scene::with(|_, options| options.paced().flag("--canary-soak", "1h"));
    let db = scene.run(stateful_set("db").env_from(APP));
    scene.change(NEW);
    scene.expect(&db, &[NEW], 1);
    let _revoked = scene.kubelet.inflict(Trouble::Crash, Pods::all().holding(OLD));

    scene.change(OLD);

    waits(&db, "rolled-back");
    scene.expect(&db, &[NEW], 3);
}

#[test]
fn a_password_that_starts_to_work_late_goes_on_once_its_canaries_have_recovered() {
    let scene = with_defaults();
    let fleet = ["a", "b", "c"].map(|name| scene.run(reader(name).annotation(PIN, "off")));
    let too_early = scene.kubelet.inflict(Trouble::Crash, Pods::all().holding(NEW));

    scene.change(NEW);

    let rolled = || fleet.iter().filter(|web| web.rollouts() > 0).collect::<Vec<_>>();
    wait_until("two canaries", || rolled().len() == 2);
    let canaries = rolled();
    canaries.iter().for_each(|web| wait_for_restarts(web, 2));
    assert_eq!(rolled().len(), 2);
    too_early.lift();
    canaries.iter().for_each(|web| web.wait_until_healthy());
    fleet.iter().for_each(|web| scene.expect(web, &[NEW], 1));
}

#[test]
fn pods_that_cannot_start_only_delay_a_change() {
    let scene = with_defaults();
    let [pulling, crowded] = ["pulling", "crowded"].map(|name| scene.run(reader(name)));
    let cases = [
        (&pulling, Trouble::NoImage, "Image"),
        (&crowded, Trouble::Unschedulable, "Unschedulable"),
    ];
    let troubles = cases.map(|(web, trouble, _)| scene.kubelet.inflict(trouble, Pods::of(web)));

    scene.change(NEW);

    for (web, _, reason) in cases {
        waits(web, "cannot-start");
        assert!(web.wait_for_event("CannotStart").message.contains(reason));
        let state =
            scene.wait_for_output(&format!("explain deploy/{}", web.name()), "cannot-start");
        assert!(state.contains(reason), "{state}");
    }
    let waiting =
        || scene.restamp.metrics().sum("restamp_stale_workloads", &[("reason", "cannot-start")]);
    wait_until("the metric", || waiting() == 2.0);
    drop(troubles);
    for (web, ..) in cases {
        ends(web, "healthy");
        assert_eq!((web.held("level"), web.rollouts()), (vec![NEW.to_owned()], 1));
    }
}

#[test]
fn a_program_that_crashes_twice_as_it_starts_gets_its_change() {
    let scene = with_defaults();
    let db = scene.run(stateful_set("db").env_from(APP));
    let _habit = strike(&scene, Trouble::CrashTimes(2));

    scene.change(NEW);

    db.wait_for_event("Crashing");
    ends(&db, "healthy");
    assert_eq!((db.held("level"), db.rollouts()), (vec![NEW.to_owned()], 1));
}

#[test]
fn one_sick_pod_of_five_does_not_let_a_bad_value_take_the_others() {
    let scene = with_defaults();
    let web = scene.run(reader("web").replicas(5));
    let _sick = scene.kubelet.inflict(Trouble::Crash, Pods::only(&web.pods()[0]));
    wait_for_restarts(&web, 2);
    let _bad = scene
        .kubelet
        .inflict(Trouble::CrashAfter(Duration::from_secs(5)), Pods::all().holding(NEW));

    scene.change(NEW);
    web.wait_for_event("Crashing");

    assert_eq!(scene.cli("wait deploy/web").status.code(), Some(1));
    web.wait_until_holding("level", &[OLD; 5]);
    waits(&web, "rolled-back");
}

#[test]
fn a_sick_pod_does_not_cost_the_others_their_pins_while_a_change_waits_for_its_trial() {
    let scene = Scene::quick();
    let _canary = scene.run(reader("canary").annotation("restamp.dev/canary-soak", "1h"));
    let web = scene.run(reader("web").replicas(2).annotation("restamp.dev/wave", "1"));
    let _sick = scene.kubelet.inflict(Trouble::Crash, Pods::only(&web.pods()[0]));

    scene.change(NEW);

    waits(&web, "wave");
    // The wait before this restart is far longer than two soaks.
    wait_for_restarts(&web, 6);
    web.scale(3);
    web.wait_until_holding("level", &[OLD; 3]);
}

#[test]
fn a_crash_is_still_seen_if_the_node_was_lost_for_the_rest_of_the_watch() {
    let scene = Scene::with(|_, options| options.paced().flag("--rollout-timeout", "10s"));
    let scene = Scene { kubelet: scene.kubelet.with_nodes(1), ..scene };
    let db = scene.run(stateful_set("db").env_from(APP));
    scene.change(NEW);
    ends(&db, "healthy");

    let lost = scene.kubelet.nodes()[0].lose();

    waits(&db, "cannot-start");
    let _late = strike(&scene, Trouble::Crash);
    lost.lift();
    db.wait_for_event("Crashing");
}

#[test]
fn a_canary_that_is_scaled_all_the_time_still_proves_its_change() {
    let scene = with_defaults();
    let [canary, other] = [("canary", "0"), ("other", "1")]
        .map(|(name, wave)| scene.run(reader(name).annotation("restamp.dev/wave", wave)));
    let _autoscaler = Autoscaler::start(&canary, &[2, 1], Duration::from_secs(20));

    scene.change(NEW);

    other.wait_until_holding("level", &[NEW]);
    assert_eq!(canary.rollouts(), 1);
}

#[test]
fn a_value_is_tried_again_if_a_fresh_pod_on_the_old_config_fails_too() {
    let scene = Scene::quick();
    let db = scene.run(stateful_set("db").env_from(APP));
    let outage = strike(&scene, Trouble::CrashAtStart);

    scene.change(NEW);

    db.wait_for_status("a retry", |status| status["last"]["retry"].is_string());
    outage.lift();
    wait_until("the change to arrive", || {
        db.held("level") == [NEW] && db.status()["last"]["outcome"] == "healthy"
    });
}

#[test]
fn a_value_that_suits_the_canaries_is_tried_again_on_other_images() {
    let scene = with_defaults();
    let on = |name, image, wave| {
        scene.run(reader(name).image(image).annotation("restamp.dev/wave", wave))
    };
    let _canaries = ["a", "b"].map(|name| on(name, "tolerant:1", "0"));
    let picky = ["c", "d", "e"].map(|name| on(name, "picky:1", "1"));
    let struck = Pods::all().running("picky:1").holding(NEW);
    let _bad = scene.kubelet.inflict(Trouble::CrashAfter(Duration::from_secs(12)), struck);

    scene.change(NEW);
    wait_until("the second wave", || picky.iter().any(|web| web.rollouts() > 0));

    assert_eq!(scene.cli("wait configmap/app").status.code(), Some(1));
    wait_until("a halt", || picky.iter().any(|web| web.status()["waiting"]["reason"] == "halted"));
    assert_eq!(picky.iter().filter(|web| web.rollouts() > 0).count(), 2);
}

#[test]
fn a_rollback_by_hand_halts_the_change_and_keeps_its_key_out_when_another_changes() {
    let scene = Scene::with(|_, options| options.paced().flag("--canary-soak", "1h"));
    let fleet = ["a", "b", "c"].map(|name| scene.run(reader(name)));
    scene.change(NEW);
    wait_until("two canaries", || {
        fleet.iter().filter(|web| web.held("level") == [NEW]).count() == 2
    });
    let spared = fleet.iter().find(|web| web.rollouts() == 0).unwrap();
    scene.wait_for_output("history configmap/app", "Canary");

    scene.cli("rollback configmap/app").ok();
    waits(spared, "halted");
    scene.config.set("colour", "blue");

    for web in &fleet {
        scene.expect(web, &[OLD], if web.path() == spared.path() { 0 } else { 2 });
    }
    scene.cli("release configmap/app").ok();
    for web in &fleet {
        web.wait_until_holding("colour", &["blue"]);
    }
}

#[test]
fn a_release_straight_after_the_write_passes_the_canaries_and_is_not_taken_back() {
    let scene = Scene::with(|_, options| options.paced().flag("--quiet-period", "1h"));
    let fleet = ["a", "b", "c"].map(|name| scene.run(reader(name)));

    scene.change(BAD);
    scene.cli("release configmap/app").ok();
    scene.ns.configure("restamp.dev/quiet-period", "300ms");

    fleet.iter().for_each(|web| ends(web, "failed"));
    scene.ns.expect_rollouts(&fleet.each_ref().map(|web| (web, 1)));
}

#[test]
fn a_paused_lower_wave_keeps_the_next_waiting_and_is_judged_once_it_is_resumed() {
    let scene = with_defaults();
    let [staging, production] = [("staging", "0"), ("production", "1")]
        .map(|(name, wave)| scene.run(reader(name).annotation("restamp.dev/wave", wave)));
    staging.patch(json!({"spec": {"paused": true}}));

    scene.change(BAD);
    waits(&staging, "cannot-move");
    waits(&production, "wave");
    staging.patch(json!({"spec": {"paused": false}}));

    waits(&staging, "rolled-back");
    waits(&production, "halted");
    assert_eq!(production.rollouts(), 0);
}

#[test]
fn nothing_goes_back_to_a_copy_that_is_gone() {
    let scene = Scene::start();
    let web = scene.run(reader("web").annotation("restamp.dev/on-failure", "keep"));
    let old = web.pin(APP).unwrap();
    scene.change(BAD);
    ends(&web, "failed");

    scene.ns.kubectl(&["delete", "configmap", &old]).ok();
    scene.ns.settle();
    web.annotate("restamp.dev/on-failure", None);

    scene.ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn the_fix_of_one_among_a_hundred_keys_that_changed_together_ends_their_halt() {
    let scene = Scene::start();
    let set_all = |others: &str, level: &str| {
        let keys = (1..100).map(|key| (format!("key-{key}"), json!(others)));
        let mut data = Value::from_iter(keys);
        data["level"] = level.into();
        scene.config.patch(json!({"data": data}));
    };
    set_all("first", OLD);
    let fleet = ["a", "b", "c"].map(|name| scene.run(reader(name)));
    set_all("second", BAD);
    let count =
        |reason| fleet.iter().filter(|web| web.status()["waiting"]["reason"] == reason).count();
    wait_until("two rollbacks and a halt", || (count("rolled-back"), count("halted")) == (2, 1));

    scene.change(NEW);

    fleet.iter().for_each(|web| web.wait_until_holding("level", &[NEW]));
}
