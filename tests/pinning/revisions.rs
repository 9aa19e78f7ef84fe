//! A pod gets the config of its revision, whenever it starts.

use restamp_testkit::{deployment, json};

use crate::scene::{APP, HOLD, NEW, OLD, Scene, reader, waits};

#[test]
fn during_a_hold_a_restart_and_a_scale_up_keep_the_old_values_however_they_are_read() {
    let scene = Scene::start();
    let secret = scene.ns.secret("db", &[("password", OLD)]);
    let manifest =
        reader("web").env_from("secret/db").env_key(APP, "level").env_key("secret/db", "password");
    let manifest =
        manifest.volume(APP).volume("secret/db").projected(&[(APP, &[]), ("secret/db", &[])]);
    let web = scene.run(manifest.annotation(HOLD, "true"));
    let all = || {
        let pods = web.values();
        Vec::from_iter(pods.iter().flat_map(|pod| pod.iter().map(|(_, value)| value.to_owned())))
    };

    scene.change(NEW);
    secret.set("password", NEW);
    waits(&web, "hold");
    scene.kubelet.restart(&web.pods()[0], "app");
    web.scale(2);
    scene.expect(&web, &[OLD; 2], 0);
    assert_eq!(all(), [OLD; 16]);

    web.annotate(HOLD, None);
    scene.expect(&web, &[NEW; 2], 1);
    assert_eq!(all(), [NEW; 16]);
}

#[test]
fn an_undo_restores_the_config_of_every_kind_and_sticks_until_the_source_changes() {
    let scene = Scene::start();
    let all = scene.every_kind();
    let expect =
        |level, rollouts| all.iter().for_each(|(_, one)| scene.expect(one, &[level], rollouts));
    scene.change(NEW);
    expect(NEW, 1);

    for (target, workload) in &all {
        scene.ns.kubectl(&["rollout", "undo", target]).ok();
        waits(workload, "rolled-back");
    }
    // A pod that is made while restamp is down reads the source.
    expect(OLD, 2);
    scene.restamp.restart();
    expect(OLD, 2);
    scene.wait_for_output("status deploy/a", "pinned to older content of configmap/app");

    scene.change(OLD);
    for (_, workload) in &all {
        workload.wait_for_status("that nothing waits", |status| status["waiting"].is_null());
    }
    expect(OLD, 2);
    scene.change("trace");
    expect("trace", 3);
}

#[test]
fn a_users_own_rollout_takes_the_present_config_and_its_undo_the_old() {
    let scene = Scene::start();
    let web = scene.run(reader("web").annotation(HOLD, "true"));
    scene.change(NEW);
    waits(&web, "hold");

    let pod = json!({"containers": [{"name": "app", "image": "app:2"}]});
    let answer =
        scene.ns.api().strategic_patch(web.path(), &json!({"spec": {"template": {"spec": pod}}}));
    assert!(
        answer.warnings.concat().contains("also takes the change to configmap/app"),
        "{answer:?}"
    );
    scene.expect(&web, &[NEW], 1);

    scene.ns.kubectl(&["rollout", "undo", "deploy/web"]).ok();
    scene.expect(&web, &[OLD], 2);
}

#[test]
fn while_no_replica_answers_a_new_pod_reads_the_source_and_a_revert_then_replaces_it() {
    let scene = Scene::start();
    let web = scene.run(reader("web").annotation(HOLD, "true"));
    scene.change(NEW);
    waits(&web, "hold");

    scene.restamp.terminate();
    web.scale(2);
    web.wait_until_holding("level", &[OLD, NEW]);
    scene.restamp.restart();
    scene.wait_for_output("status", "1 pod unpinned");

    scene.change(OLD);
    web.annotate(HOLD, None);
    scene.expect(&web, &[OLD; 2], 1);
}

#[test]
fn an_optional_source_that_was_absent_stays_absent_for_that_revision() {
    let scene = Scene::start();
    let web = scene.run(deployment("web").env_from("secret/late?").annotation(HOLD, "true"));

    scene.ns.secret("late", &[("level", NEW)]);
    waits(&web, "hold");
    web.scale(2);
    scene.expect(&web, &[""; 2], 0);

    web.annotate(HOLD, None);
    scene.expect(&web, &[NEW; 2], 1);
}
