//! Where there can be no extra pod, one is replaced. Where that cannot be either, the change still arrives.

use restamp_testkit::{
    Manifest, Mutator, Pods, RestampBuilder, Trouble, Value, daemon_set, deployment, json, path,
    stateful_set, wait_for_eq, wait_until,
};

use super::{App, BAD, NEW, OLD, Scene, restarts};

fn sets(scene: &Scene) -> [(App, usize); 2] {
    let agent = scene.kubelet.on_each_node(daemon_set("agent"));
    [(scene.run(stateful_set("db").replicas(3)), 3), (scene.run(agent), 5)]
}

fn lost(app: &App, before: &[Value]) -> usize {
    let now = app.workload.pod_uids();
    before.iter().filter(|uid| !now.contains(uid)).count()
}

#[test]
fn a_stateful_set_and_a_daemon_set_lose_one_pod_which_pins_put_back() {
    let scene = Scene::quick_with(RestampBuilder::allow_pin);
    scene.ns.configure("restamp.dev/pin", "all");
    let sets = sets(&scene);
    let before = sets.each_ref().map(|(app, _)| app.workload.pod_uids());

    sets.iter().for_each(|(app, _)| app.change(BAD));

    for ((app, count), before) in sets.iter().zip(before) {
        app.fails();
        app.arrives(OLD, *count, 0);
        assert_eq!(lost(app, &before), 1);
    }
    assert_eq!(scene.kubelet.pods_given(BAD), 2);
}

#[test]
fn a_failed_first_pod_whose_successor_can_have_no_pin_is_deleted_only_once() {
    let scene = Scene::quick_with(RestampBuilder::allow_pin);
    scene.ns.configure("restamp.dev/pin", "all");
    let config = scene.ns.config_map("db", &[("level", OLD), ("other", OLD)]);
    let one_file = json!({"subPath": "level"});
    let workload =
        scene.ns.create(stateful_set("db").replicas(2).volume_with("configmap/db", &[], one_file));
    workload.wait_until_healthy();
    let db = App { workload, config };
    let _injector = Mutator::mounting_whole_volume(&scene.ns);

    db.change(BAD);

    db.fails();
    wait_until("its successor to be in a crash loop", || {
        scene.kubelet.pods_given(BAD) > 1
            && db.workload.pods().iter().any(|it| restarts(it) > Some(2))
    });
    assert_eq!((scene.kubelet.pods_given(BAD), db.workload.rollouts()), (2, 0));
}

#[test]
fn without_pins_the_fix_goes_to_the_pod_that_is_broken() {
    let scene = Scene::quick();
    let sets = sets(&scene);
    let before = sets.each_ref().map(|(app, _)| app.workload.pod_uids());
    sets.iter().for_each(|(app, _)| app.change(BAD));
    for (app, _) in &sets {
        app.fails();
        app.workload.annotate(super::SOAK, "1h");
    }

    for ((app, count), before) in sets.iter().zip(before) {
        app.try_out(NEW);

        assert_eq!((lost(app, &before), app.workload.rollouts()), (1, 0));
        app.workload.annotate(super::SOAK, None);
        app.arrives(NEW, *count, 1);
    }
    assert_eq!(scene.kubelet.pods_given(BAD), 2);
}

#[test]
fn an_ordered_stateful_set_with_two_pods_down_loses_only_the_one_that_it_can_make_again() {
    let scene = Scene::quick();
    let db = scene.run(stateful_set("db").replicas(3));
    let pods = db.workload.pods();
    let outage = [0, 1].map(|at| scene.kubelet.inflict(Trouble::Crash, Pods::only(&pods[at])));
    wait_until("a crash loop", || restarts(&db.workload.pods()[1]) >= Some(3));
    let lowest = path("v1", "Pod", scene.ns.name(), "db-0");
    let keep = |finalizers| {
        scene.ns.api().patch(&lowest, &json!({"metadata": {"finalizers": finalizers}})).ok()
    };
    keep(json!(["example.com/slow"]));

    db.change(NEW);

    let is_deleted = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    wait_until("the eviction", || is_deleted(&scene.ns.api().get(&lowest).ok()));
    let has_stayed = |pod: &Value| {
        pod["metadata"]["uid"] == pods[1]["metadata"]["uid"] && restarts(pod) >= Some(4)
    };
    wait_until("the other to be restarted again", || db.workload.pods().iter().any(has_stayed));
    drop(outage);
    keep(json!([]));
    db.workload.wait_until_holding("level", &[NEW; 3]);
}

#[test]
fn a_budget_or_a_lack_of_room_does_not_keep_a_change_from_arriving() {
    let scene = Scene::quick();
    let db = scene.run(stateful_set("db").replicas(2));
    db.workload.budget(json!({"maxUnavailable": 0}));
    let strategy = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}});
    let web = scene.run(deployment("web").replicas(2).merge(strategy));
    let before = web.workload.pod_uids();
    let full = scene.kubelet.inflict(Trouble::Unschedulable, Pods::of(&web.workload));

    db.change(NEW);
    web.change(BAD);

    wait_until("a pod to make room", || lost(&web, &before) == 1);
    full.lift();
    web.fails();
    assert_eq!((lost(&web, &before), web.workload.rollouts()), (1, 0));
    db.arrives(NEW, 2, 1);
    let refused =
        |it: &&restamp_testkit::AuditEntry| it.uri.contains("db-1/eviction") && it.status == 429;
    assert!(scene.restamp.requests().iter().any(|it| refused(&it)));
}

#[test]
fn a_quota_that_refuses_the_extra_pod_does_not_keep_a_change_from_arriving() {
    let scene = Scene::quick();
    let web = scene.run(deployment("web").replicas(2));
    let (before, full) = (web.workload.pod_uids(), json!({"pods": "2"}));
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}, "spec": {"hard": full}});
    let quota = scene.ns.create(Manifest(quota));
    let status = json!({"status": {"hard": full, "used": full}});
    scene.ns.api().patch(&format!("{}/status", quota.path()), &status).ok();

    web.change(NEW);

    web.workload.wait_for_rollouts(1);
    web.is_left_with(&before);
    quota.delete();
    web.arrives(NEW, 2, 1);
}

#[test]
fn a_workload_that_can_have_no_first_pod_is_rolled_at_once() {
    let scene = Scene::quick_with(|options| options.flag("--canary-soak", "1h"));
    let apps = [
        deployment("recreate").merge(json!({"spec": {"strategy": {"type": "Recreate"}}})),
        deployment("opted-out").annotation("restamp.dev/first-pod", "false"),
        stateful_set("alone"),
    ]
    .map(|manifest| scene.run(manifest));

    apps.iter().for_each(|app| app.change(NEW));

    apps.iter().for_each(|app| app.arrives(NEW, 1, 1));
    assert_eq!(scene.kubelet.pods_given(NEW), 3);
    scene.run(deployment("protected"));
    let count = |by| scene.restamp.metrics().sum("restamp_protected_workloads", &[("by", by)]);
    wait_for_eq("the protected", [1.0, 0.0, 3.0], || ["first-pod", "pins", "nothing"].map(count));
    let status = scene.cli("status").ok();
    let why =
        "No pins and no first pod for deployment/recreate: its strategy is not RollingUpdate.";
    assert!(status.contains(why), "{status}");
}
