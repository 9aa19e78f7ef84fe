//! The troubles of the fake kubelet, and what Kubernetes' own controllers make of them.

use std::{collections::BTreeSet, time::Duration};

use restamp_testkit::{
    Autoscaler, ControlPlane, FakeKubelet, Manifest, Namespace, PATIENCE, Pods, Source, Trouble,
    Value, Watch, Workload, daemon_set, deployment, json, path, stateful_set, wait_for,
    wait_for_eq, wait_until,
};

const CONTAINER: &str = "/status/containerStatuses/0";
const HOUR: Duration = Duration::from_secs(3600);

struct Scene {
    kubelet: FakeKubelet,
    db: Source,
    ns: Namespace,
}

impl Scene {
    /// Two nodes, a short back-off, and a Secret whose password is `old`.
    fn start() -> Self {
        let ns = ControlPlane::shared().namespace();
        let kubelet = FakeKubelet::ready(&ns).with_nodes(2);
        let kubelet = kubelet.with_back_off(Duration::from_millis(200));
        Self { kubelet, db: ns.secret("db", &[("password", "old")]), ns }
    }

    fn create(&self, manifest: Manifest) -> Workload {
        self.ns.create(manifest.env_from("secret/db"))
    }

    fn run(&self, manifest: Manifest) -> Workload {
        let workload = self.create(manifest);
        workload.wait_until_healthy();
        workload
    }

    /// Every version of its pods from now on, so that a test sees states that last only a moment.
    fn watch(&self) -> Watch {
        let pods = path("v1", "Pod", self.ns.name(), "");
        let list = self.ns.api().get(&pods).ok();
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        self.ns.api().watch(&format!("{pods}?resourceVersion={version}"))
    }
}

fn at(object: &Value, pointer: &str) -> Value {
    object.pointer(pointer).cloned().unwrap_or_default()
}

fn container(pod: &Value, pointer: &str) -> Value {
    at(pod, &format!("{CONTAINER}{pointer}"))
}

fn condition(object: &Value, kind: &str) -> Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

#[track_caller]
fn next_where(watch: &mut Watch, holds: impl Fn(&Value) -> bool) -> Value {
    let mut pods = std::iter::from_fn(|| Some(watch.next_within(PATIENCE)?["object"].take()));
    pods.find(holds).expect("a pod in that state")
}

#[track_caller]
fn next_waiting(watch: &mut Watch, reason: &str) -> Value {
    next_where(watch, |pod| container(pod, "/state/waiting/reason") == reason)
}

#[track_caller]
fn wait_for_ready(workload: &Workload, count: u64) {
    wait_for_eq("its ready pods", count, || {
        workload.get()["status"]["readyReplicas"].as_u64().unwrap_or(0)
    });
}

fn restarts(workload: &Workload) -> Vec<Value> {
    workload.pods().iter().map(|pod| container(pod, "/restartCount")).collect()
}

#[test]
fn a_rollout_waits_for_room_and_then_for_its_image_while_the_old_pod_serves() {
    let scene = Scene::start();
    let web = scene.run(deployment("web"));
    let mut watch = scene.watch();
    let full = scene.kubelet.inflict(Trouble::Unschedulable, Pods::all());
    let no_image = scene.kubelet.inflict(Trouble::NoImage, Pods::all().running("app:2"));
    scene.db.set("password", "new");

    web.set_image("app:2");

    let pod = next_where(&mut watch, |pod| condition(pod, "PodScheduled")["status"] == "False");
    assert_eq!(condition(&pod, "PodScheduled")["reason"], "Unschedulable");
    assert!(pod["spec"]["nodeName"].is_null() && container(&pod, "").is_null(), "{pod}");
    full.lift();
    for reason in ["ErrImagePull", "ImagePullBackOff", "ErrImagePull"] {
        let pod = next_waiting(&mut watch, reason);
        assert!(pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending");
        assert!(condition(&pod, "PodScheduled")["reason"].is_null(), "{pod}");
    }
    assert_eq!((web.held("password"), scene.kubelet.pods_given("new")), (vec!["old".into()], 0));
    no_image.lift();
    web.wait_until_holding("password", &["new"]);
}

#[test]
fn while_a_dependency_is_away_every_pod_crashes_and_backs_off_and_then_all_recover() {
    let scene = Scene::start();
    let web = scene.run(deployment("web"));
    let (pods, mut watch) = (web.pod_uids(), scene.watch());

    let away = scene.kubelet.inflict(Trouble::Crash, Pods::all());

    let pod = next_where(&mut watch, |pod| container(pod, "/state/terminated/exitCode") == 1);
    assert_eq!(condition(&pod, "Ready")["reason"], "ContainersNotReady");
    for (restarts, delay) in [(1, "200ms"), (2, "400ms")] {
        let pod = next_waiting(&mut watch, "CrashLoopBackOff");
        let message = container(&pod, "/state/waiting/message").to_string();
        assert!(message.contains(&format!("back-off {delay} restarting")), "{message}");
        assert_eq!(container(&pod, "/restartCount"), restarts);
        assert_eq!(container(&pod, "/lastState/terminated/exitCode"), 1);
    }
    wait_for_ready(&web, 0);
    away.lift();
    wait_for_ready(&web, 1);
    assert_eq!(web.pod_uids(), pods);
}

#[test]
fn a_crashed_container_waits_out_its_back_off_although_its_trouble_is_over() {
    let mut scene = Scene::start();
    scene.kubelet = scene.kubelet.with_back_off(HOUR);
    let web = scene.run(deployment("web"));
    let mut watch = scene.watch();
    let away = scene.kubelet.inflict(Trouble::Crash, Pods::all());
    next_waiting(&mut watch, "CrashLoopBackOff");

    away.lift();

    scene.run(deployment("later"));
    assert_eq!(container(&web.pods()[0], "/state/waiting/reason"), "CrashLoopBackOff");
}

#[test]
fn a_revoked_password_spares_running_containers_and_a_new_one_works_late() {
    let scene = Scene::start();
    let web = scene.run(deployment("web").replicas(2));
    let _revoked = scene.kubelet.inflict(Trouble::CrashAtStart, Pods::all().holding("old"));
    let too_early = scene.kubelet.inflict(Trouble::Crash, Pods::all().holding("new"));
    let mut watch = scene.watch();

    scene.kubelet.restart(&web.pods()[0], "app");

    next_waiting(&mut watch, "CrashLoopBackOff");
    scene.db.set("password", "new");
    web.wait_until_holding("password", &["new", "old"]);
    next_waiting(&mut watch, "CrashLoopBackOff");
    wait_for_ready(&web, 1);
    too_early.lift();
    wait_for_ready(&web, 2);
    assert_eq!((&restarts(&web)[1], scene.kubelet.pods_given("new")), (&json!(0), 1));
}

#[test]
fn a_container_whose_secret_has_gone_cannot_restart_until_that_is_back() {
    let scene = Scene::start();
    let web = scene.run(deployment("web"));
    let mut watch = scene.watch();
    scene.db.delete();

    scene.kubelet.inflict(Trouble::Crash, Pods::all()).lift();

    next_waiting(&mut watch, "CreateContainerConfigError");
    scene.ns.secret("db", &[("password", "new")]);
    web.wait_until_holding("password", &["new"]);
}

#[test]
fn a_program_that_crashes_twice_as_it_starts_then_runs() {
    let scene = Scene::start();
    let _flaky = scene.kubelet.inflict(Trouble::CrashTimes(2), Pods::all());

    let web = scene.run(deployment("web").replicas(2));

    assert_eq!(restarts(&web), [2, 2]);
}

#[test]
fn a_value_breaks_one_program_after_it_was_ready_and_suits_another() {
    let scene = Scene::start();
    let picky = Pods::all().running("picky:1").holding("old");
    let _bad = scene.kubelet.inflict(Trouble::CrashAfter(Duration::from_millis(300)), picky);
    let easy = scene.run(deployment("easy"));
    let mut watch = scene.watch();

    scene.create(deployment("picky").image("picky:1"));

    next_where(&mut watch, |pod| {
        pod["metadata"]["labels"]["app"] == "picky" && condition(pod, "Ready")["status"] == "True"
    });
    next_waiting(&mut watch, "CrashLoopBackOff");
    assert_eq!(restarts(&easy), [0]);
}

#[test]
fn one_sick_pod_is_unready_and_recovers_with_no_restart() {
    let scene = Scene::start();
    let web = scene.run(deployment("web").replicas(3));

    let sick = scene.kubelet.inflict(Trouble::Unready, Pods::only(&web.pods()[0]));

    wait_for_ready(&web, 2);
    assert!(container(&web.pods()[0], "/state/running").is_object());
    sick.lift();
    wait_for_ready(&web, 3);
    assert_eq!(restarts(&web), [0, 0, 0]);
}

#[test]
fn a_lost_node_has_unready_pods_and_once_they_are_given_up_only_a_deployments_is_replaced() {
    let scene = Scene::start();
    let web = scene.run(deployment("web").replicas(2));
    let db = scene.run(stateful_set("db").replicas(2));
    let agent = scene.run(scene.kubelet.on_each_node(daemon_set("agent")));
    wait_for_eq("the ready agents", 2, || agent.get()["status"]["numberReady"].take());
    let (agents, node) = (agent.pod_uids(), scene.kubelet.nodes().remove(0));

    let lost = node.lose();

    let object = scene.ns.api().get(&path("v1", "Node", "", node.name())).ok();
    assert_eq!(condition(&object, "Ready")["status"], "Unknown");
    assert_eq!(node.pods().len(), 3);
    for pod in node.pods() {
        assert_eq!(condition(&pod, "Ready")["status"], "False");
        assert_eq!(container(&pod, "/ready"), true);
    }
    wait_for_ready(&web, 1);

    node.give_up();

    wait_for_eq("its pods", 3, || web.pods().len());
    wait_for_ready(&web, 2);
    let stuck = wait_for("a terminating pod", || db.terminating_pods().pop());
    assert_eq!(condition(&stuck, "DisruptionTarget")["reason"], "DeletionByTaintManager");
    wait_for_ready(&db, 1);

    lost.lift();

    wait_until("the old pods to go", || web.pods().len() == 2 && db.terminating_pods().is_empty());
    wait_for_ready(&db, 2);
    agent.wait_until_healthy();
    assert_eq!(agent.pod_uids(), agents);
}

#[test]
fn a_drain_evicts_only_as_the_budget_allows() {
    let scene = Scene::start();
    let web = scene.run(deployment("web").replicas(4));
    let budget = web.budget(json!({"maxUnavailable": 1}));
    wait_for_eq("the allowed disruptions", 1, || at(&budget.get(), "/status/disruptionsAllowed"));
    let full = scene.kubelet.inflict(Trouble::Unschedulable, Pods::all());
    let (node, mut watch) = (scene.kubelet.nodes().remove(0), scene.watch());

    let _drain = node.drain();

    let evicted = next_where(&mut watch, |pod| pod["status"]["phase"] == "Succeeded");
    assert_eq!(condition(&evicted, "DisruptionTarget")["reason"], "EvictionByEvictionAPI");
    next_where(&mut watch, |pod| condition(pod, "PodScheduled")["status"] == "False");
    assert_eq!(web.running_pods().len(), 3);
    full.lift();
    wait_until("the node to be empty", || node.pods().is_empty());
    wait_for_eq("its running pods", 4, || web.running_pods().len());
}

#[test]
fn a_pod_that_its_kubelet_evicts_stays_as_failed_beside_its_replacement() {
    let scene = Scene::start();
    let web = scene.run(deployment("web"));
    scene.db.set("password", "new");

    assert!(scene.kubelet.evict(&web.pods()[0]));

    web.wait_until_holding("password", &["new"]);
    let failed = web.pods().into_iter().find(|pod| pod["status"]["phase"] == "Failed").unwrap();
    assert_eq!(failed["status"]["reason"], "Evicted");
    assert_eq!(container(&failed, "/state/terminated/exitCode"), 137);
}

#[test]
fn a_pod_that_is_slow_to_stop_outlasts_its_rollout_but_not_its_grace_period() {
    let scene = Scene::start();
    let grace = |seconds: u64| json!({"terminationGracePeriodSeconds": seconds});
    let web = scene.run(deployment("web").pod(grace(HOUR.as_secs())));
    let brief = scene.run(deployment("brief").pod(grace(1)));
    let slow = scene.kubelet.inflict(Trouble::SlowToStop(HOUR), Pods::all());
    let mut watch = scene.watch();

    web.set_image("app:2");
    brief.scale(0);

    let killed = next_where(&mut watch, |pod| pod["status"]["phase"] == "Failed");
    assert_eq!(container(&killed, "/state/terminated/exitCode"), 137);
    web.wait_until_healthy();
    let old = wait_for("a terminating pod", || web.terminating_pods().pop());
    assert!(container(&old, "/state/running").is_object(), "{old}");
    slow.lift();
    wait_until("both to go", || web.pods().len() == 1 && brief.pods().is_empty());
}

#[test]
fn an_autoscaler_adds_and_removes_pods_with_no_rollout() {
    let scene = Scene::start();
    let web = scene.run(deployment("web"));

    let _autoscaler = Autoscaler::start(&web, &[3, 2], Duration::from_millis(300));

    let mut seen = BTreeSet::new();
    wait_until("more pods than it ever has at once", || {
        seen.extend(web.pod_uids().iter().map(Value::to_string));
        seen.len() > 3
    });
    assert_eq!(web.rollouts(), 0);
}
