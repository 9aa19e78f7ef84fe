//! A rollout of restamp's that fails goes back to its previous pins, with nobody's help.

use restamp_testkit::{
    FakeKubelet, PodState, Pods, Restamp, Trouble, Workload, deployment, json, stateful_set,
    until_not_overtaken,
};

use crate::{
    BINARY,
    scene::{APP, BAD, NEW, OLD, PIN, Scene, reader, waits},
};

const ON_FAILURE: &str = "restamp.dev/on-failure";

fn fails(workload: &Workload) {
    workload.wait_for_status("that it failed", |status| status["last"]["outcome"] == "failed");
}

#[test]
fn every_kind_is_rolled_back_and_recovering_does_not_end_the_halt() {
    let scene = Scene::with(|_, options| options.paced().flag("--canaries", "3"));
    let all = scene.every_kind();
    let later = scene.run(reader("later").annotation("restamp.dev/hold", "true"));

    scene.change(BAD);

    for (_, workload) in &all {
        scene.expect(workload, &[OLD], 2);
        workload.wait_for_event("RolledBack");
    }
    later.annotate("restamp.dev/hold", None);
    waits(&later, "halted");
    scene.restamp.restart();
    scene.expect(&later, &[OLD], 0);
    assert_eq!(scene.victims(), 3);

    scene.change(OLD);
    for (_, workload) in &all {
        workload.wait_for_status("that nothing waits", |status| status["waiting"].is_null());
        scene.expect(workload, &[OLD], 2);
    }
}

#[test]
fn a_stateful_set_that_is_stuck_on_its_broken_pod_loses_only_that_pod() {
    let scene = Scene::start();
    let secret = scene.ns.secret("db", &[("level", OLD)]);
    let db = scene.run(stateful_set("db").replicas(3).env_from("secret/db"));
    let before = db.pod_uids();

    secret.set("level", BAD);

    scene.expect(&db, &[OLD; 3], 2);
    assert_eq!(db.pod_uids()[..2], before[..2]);
}

#[test]
fn keep_leaves_the_failure_and_the_fix_still_gets_past_the_broken_pod() {
    let scene = Scene::start();
    let db = scene.run(stateful_set("db").env_from(APP).annotation(ON_FAILURE, "keep"));

    scene.change(BAD);
    fails(&db);
    scene.ns.expect_rollouts(&[(&db, 1)]);
    assert_eq!(db.held("level"), [BAD]);

    scene.change(NEW);
    scene.expect(&db, &[NEW], 2);
}

#[test]
fn a_failure_is_left_if_something_that_changed_is_not_pinned() {
    let scene = Scene::start();
    let secret = scene.ns.secret("db", &[("password", OLD)]);
    let web = scene.run(reader("web").env_from("secret/db").annotation(PIN, "configmaps"));

    secret.set("password", BAD);

    fails(&web);
    scene.ns.expect_rollouts(&[(&web, 1)]);
}

#[test]
fn a_good_key_that_came_with_a_bad_one_arrives_once_that_is_fixed() {
    let scene = Scene::start();
    let secret = scene.ns.secret("db", &[("password", OLD)]);
    let web = scene.run(reader("web").env_from("secret/db").annotation("restamp.dev/hold", "true"));
    scene.change(BAD);
    secret.set("password", NEW);
    scene.ns.settle();
    web.annotate("restamp.dev/hold", None);
    scene.expect(&web, &[OLD], 2);
    assert_eq!(web.held("password"), [OLD]);

    scene.change(NEW);

    scene.expect(&web, &[NEW], 3);
    assert_eq!(web.held("password"), [NEW]);
}

#[test]
fn a_bad_value_right_after_a_users_release_goes_back_to_that_releases_config() {
    let scene = Scene::with(|_, options| options.paced().flag("--canary-soak", "1h"));
    let web = scene.run(reader("web").annotation("restamp.dev/hold", "true"));
    scene.change(NEW);
    web.set_image("app:2");
    web.wait_until_holding("level", &[NEW]);
    web.annotate("restamp.dev/hold", None);

    scene.change(BAD);
    web.wait_for_event("Crashing");
    web.annotate("restamp.dev/canary-soak", "500ms");

    scene.expect(&web, &[NEW], 3);
    assert_eq!(web.pods()[0]["spec"]["containers"][0]["image"], "app:2");
}

#[test]
fn a_pod_that_never_turns_ready_is_rolled_back_only_at_the_timeout() {
    let (ns, options) = Restamp::private(BINARY);
    let _restamp =
        options.paced().allow_pin().flag("--pin", "all").flag("--rollout-timeout", "8s").start();
    let kubelet = FakeKubelet::serving(&[&ns], |_, _| PodState::Ready);
    let _bad = kubelet.inflict(Trouble::Unready, Pods::all().holding(BAD));
    let config = ns.config_map("app", &[("level", OLD)]);
    let web = ns.create(deployment("web").env_from(APP));
    web.wait_until_healthy();

    config.set("level", BAD);

    web.wait_for_rollouts(2);
    web.wait_until_healthy();
    assert!(web.wait_for_event("RolloutFailed").message.contains("is not ready"));
    assert_eq!(web.held("level"), [OLD]);
}

#[test]
fn an_undo_that_returns_to_what_was_rolled_back_is_warned_of_and_the_next_is_not() {
    let scene = Scene::start();
    let web = scene.run(reader("web"));
    scene.change(BAD);
    scene.expect(&web, &[OLD], 2);
    let undo = || {
        let output = until_not_overtaken(|| scene.ns.kubectl(&["rollout", "undo", "deploy/web"]));
        assert!(output.status.success(), "{output:?}");
        output
            .stderr
            .contains("returns to the change to configmap/app (key level) that was rolled back")
    };

    assert_eq!([undo(), undo()], [true, false]);
}

#[test]
fn a_halt_starts_with_what_is_down_and_prints_the_commands_that_show_and_mend_it() {
    let scene = Scene::start();
    let recreate = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let web = scene.run(reader("web").merge(recreate).annotation("restamp.dev/on-failure", "keep"));

    scene.change(BAD);

    // The record tells of the halt a moment before the workload's own status does.
    let text = scene.wait_for_output("status", "Roll it back:");
    assert!(text.starts_with("Halted, and pods are down: configmap/app"), "{text}");
    let command = |label: &str| {
        text.lines().find_map(|line| line.trim().strip_prefix(label)).expect(&text).trim()
    };
    assert_eq!(command("Down now:"), "deployment/web has 0 of 1 pods ready");
    let pod = web.pods()[0]["metadata"]["name"].take();
    assert!(
        command("See the crash:").contains(&format!("{} -c app --previous", pod.as_str().unwrap()))
    );
    let paste = |label| {
        scene
            .restamp
            .run(
                &command(label)
                    .split(' ')
                    .skip(1)
                    .take_while(|it| *it != "--name")
                    .collect::<Vec<_>>(),
            )
            .ok()
    };
    assert!(paste("See what changed:").contains(BAD));
    paste("Roll it back:");

    web.wait_until_holding("level", &[OLD]);
    let text = scene.wait_for_output("status", "Halted, and nothing is down");
    assert!(
        text.contains("all the pods that it has now are ready") && !text.contains("kubectl logs"),
        "{text}"
    );
}
