//! `current` is never false: each way in which pods can lack the present config has its own state.

use restamp_testkit::{
    Fault, Mutator, Namespace, Object, Order, Process, Proxy, Value, deployment, json, path_of,
    stateful_set, wait_for_eq, wait_until,
};

use crate::support::*;

const POLICY_API: &str = "admissionregistration.k8s.io/v1";

/// `status --watch`, which prints one object a line.
struct Watching(Process, #[expect(dead_code, reason = "it holds the log")] Desk);

impl Watching {
    fn start(cli: &Cli, ns: &Namespace) -> Self {
        let (desk, mut command) = (Desk::default(), cli.command());
        command.args(["status", "--watch", "-o", "json", "-n", ns.name()]);
        Self(Process::spawn(&mut command, &desk.path().join("log")), desk)
    }

    #[track_caller]
    fn wait_for(&self, state: &str) {
        wait_for_eq("the last row's state", state, || {
            let log = self.0.log();
            let mut rows = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            rows.rfind(|row| row["name"] != "sentinel").unwrap_or_default()["state"].take()
        });
    }
}

#[test]
fn a_change_to_a_key_that_it_reads_waits_in_its_quiet_period_until_it_is_reverted() {
    let ns = namespace("quiet");
    let config = ns.config_map("a", &[("k", "1"), ("unread", "1")]);
    let web = deployment("web").env_key("configmap/a", "k");
    ns.create(web.annotation("restamp.dev/quiet-period", "2m"));
    let viewer = Cli::viewer(ns.plane(), "quiet-viewer", Some("quiet"));
    let watching = Watching::start(&viewer, &ns);
    config.set("unread", "2");
    ns.settle();
    assert_eq!(viewer.row(&ns, "deploy/web")["state"], "current");

    config.set("k", "2");

    viewer.wait_for_state(&ns, "deploy/web", "waiting", "quiet-period");
    let refusal = error(Cli::admin(ns.plane()).run("release -n quiet deploy/web"));
    assert!(refusal.contains("quiet period"), "{refusal}");
    assert!(viewer.row(&ns, "deploy/web")["waiting"]["until"].is_string());
    watching.wait_for("waiting");

    // Well before the end that was announced.
    config.set("k", "1");
    viewer.wait_for_state(&ns, "deploy/web", "current", "");
    watching.wait_for("current");
}

#[test]
fn pods_that_an_undo_kept_are_rolled_back_and_counted_until_a_release() {
    let ns = namespace("undone");
    let _kubelet = crashing_on_bad(&[&ns]);
    let config = ns.config_map("a", &[("k", "good")]);
    let web = ns.create(deployment("web").replicas(2).env_from("configmap/a"));
    web.wait_until_healthy();
    config.set("k", BAD);
    web.wait_for_rollouts(1);
    let viewer = Cli::viewer(ns.plane(), "undone-viewer", Some("undone"));
    // Pacing is off, so nothing follows the rollout, and the old pods still serve.
    let why = viewer.wait_for_state(&ns, "deploy/web", "updating", "rolling-out");
    assert!(why.starts_with("2 of 3 pods"), "{why}");

    ns.kubectl(&["rollout", "undo", "deployment/web"]).ok();

    let why = viewer.wait_for_state(&ns, "deploy/web", "rolled-back", "rolled-back");
    assert!(why.contains("2 of 2 pods"), "{why}");
    assert_eq!(web.held("k"), ["good", "good"]);
    assert_eq!(viewer.json("explain deploy/web -n undone")["state"], "rolled-back");
    assert_eq!(viewer.json("audit -n undone")["notCurrent"][0]["state"], "rolled-back");
    Cli::admin(ns.plane()).run("release -n undone deploy/web").ok();
    wait_until("a pod to get the change", || web.held("k").contains(&BAD.into()));
}

#[test]
fn a_rollout_that_a_person_has_paused_half_way_is_mixed() {
    let ns = namespace("halfway");
    let _kubelet = crashing_on_bad(&[&ns]);
    let config = ns.config_map("a", &[("k", "good")]);
    let web = ns.create(deployment("web").env_from("configmap/a"));
    web.wait_until_healthy();
    config.set("k", BAD);
    web.wait_until_holding("k", &[BAD, "good"]);

    web.patch(json!({"spec": {"paused": true}}));

    let viewer = Cli::viewer(ns.plane(), "halfway-viewer", Some("halfway"));
    let why = viewer.wait_for_state(&ns, "deploy/web", "mixed", "cannot-move");
    assert!(why.starts_with("1 of 2 pods"), "{why}");
}

/// Refuses every write to a Deployment in `ns`. Returns the binding, whose deletion ends that.
fn freeze(ns: &Namespace, web: &Object) -> Object {
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]});
    ns.plane().ensure(&json!({
        "apiVersion": POLICY_API,
        "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": ns.name()},
        "spec": {
            "matchConstraints": {
                "resourceRules": [rule],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
            },
            "validations": [{"expression": "false", "message": "frozen for the sale"}],
        },
    }));
    let binding = json!({
        "apiVersion": POLICY_API,
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": ns.name()},
        "spec": {"policyName": ns.name(), "validationActions": ["Deny"]},
    });
    ns.plane().ensure(&binding);
    let probe = json!({"metadata": {"labels": {"a": "b"}}});
    wait_until("the policy to refuse", || !ns.api().dry_run().patch(web.path(), &probe).is_ok());
    Object::at(ns.plane(), path_of(&binding))
}

#[test]
fn a_workload_is_refused_for_as_long_as_a_policy_refuses_restamps_writes() {
    let ns = namespace("refused");
    let config = ns.config_map("a", &[("k", "1")]);
    let web = ns.create(deployment("web").replicas(0).env_from("configmap/a"));
    let viewer = Cli::viewer(ns.plane(), "refused-viewer", Some("refused"));
    let watching = Watching::start(&viewer, &ns);
    watching.wait_for("current");
    let binding = freeze(&ns, &web);

    config.set("k", "2");

    let why = viewer.wait_for_state(&ns, "deploy/web", "refused", "write-refused");
    assert!(why.contains("frozen for the sale"), "{why}");
    watching.wait_for("refused");
    binding.delete();
    web.wait_for_rollouts(1);
    watching.wait_for("current");
    assert_eq!(viewer.row(&ns, "deploy/web")["state"], "current");
}

#[test]
fn a_workload_whose_records_another_webhook_keeps_out_is_not_current() {
    let (ns, options) = private_namespace("mirrored");
    let _restamp = options.start();
    let config = ns.config_map("a", &[("k", "1")]);
    let web = deployment("web").replicas(0).env_from("configmap/a");
    let web = ns.create(web.annotation("restamp.dev/hold", "true"));
    let _mirror = Mutator::start(&ns, Order::BeforeRestamp, |object| {
        object["spec"]["template"]["spec"]["containers"][0]["image"] = json!("mirror/app:1");
    });
    let viewer = Cli::viewer(ns.plane(), "mirrored-viewer", Some("mirrored")).of("mirrored");

    config.set("k", "2");

    viewer.wait_for_state(&ns, "deploy/web", "unknown", "unrecorded");
    web.label("applied", "again");
    wait_until("its records to be stored", || {
        viewer.row(&ns, "deploy/web")["reason"] != "unrecorded"
    });
}

#[test]
fn nothing_is_current_without_a_leader() {
    let (ns, options) = private_namespace("leaderless");
    let restamp = options.flag("--lease-duration", "5s").start();
    for name in ["api", "web"] {
        ns.create(deployment(name).replicas(0).env_from("configmap/a?"));
    }
    let viewer = Cli::viewer(ns.plane(), "leaderless-viewer", Some("leaderless"));
    let watching = Watching::start(&viewer, &ns);
    watching.wait_for("current");

    restamp.kill();

    watching.wait_for("unknown");
    for cli in [&viewer, &Cli::admin(ns.plane())] {
        let answer = cli.json("status -n leaderless");
        assert_eq!(answer["workloads"][0]["reason"], "not-running", "{answer}");
        assert_eq!(answer["warnings"].to_string().matches("has no leader").count(), 1, "{answer}");
    }
    restamp.restart();
    watching.wait_for("current");
}

#[test]
fn a_stuck_stateful_set_and_a_failed_eviction_have_failed() {
    let (ns, options) = private_namespace("broken");
    let proxy = Proxy::start(ns.plane());
    let _refusal = proxy.inject(Fault::Status(403), |request| request.is("delete", "pods"));
    let options = options.paced().flag("--rollout-timeout", "12s").via(proxy.url());
    let _restamp = options.switch("--allow-reload").start();
    let _kubelet = crashing_on_bad(&[&ns]);
    let [of_db, of_web] = ["db", "web"].map(|name| ns.config_map(name, &[("k", "good")]));
    let db = ns.create(stateful_set("db").env_from("configmap/db"));
    let web = deployment("web").replicas(2).annotation("restamp.dev/on-change", "evict");
    let web = ns.create(web.env_from("configmap/web"));
    db.wait_until_healthy();
    web.wait_until_healthy();
    let viewer = Cli::viewer(ns.plane(), "broken-viewer", Some("broken")).of("broken");

    of_db.set("k", BAD);
    of_web.set("k", BAD);

    viewer.wait_for_state(&ns, "sts/db", "failed", "rollout-failed");
    of_db.set("k", "fixed");
    viewer.wait_for_state(&ns, "deploy/web", "failed", "reload-failed");
    viewer.wait_for_state(&ns, "sts/db", "failed", "stuck");
}

#[test]
fn a_workload_with_no_room_for_its_records_is_not_current() {
    let ns = namespace("no-room");
    let config = ns.config_map("a", &[("k", "1")]);
    let leaving = |name, free: usize| {
        let web = deployment(name).replicas(0).env_from("configmap/a");
        let web = web.annotation("restamp.dev/hold", "true");
        ns.create(web.annotation("filler", &"x".repeat((256 << 10) - free)))
    };
    leaving("no-ledger", 200);
    let cramped = leaving("no-status", 1000);
    let viewer = Cli::viewer(ns.plane(), "no-room-viewer", Some("no-room"));

    config.set("k", "2");

    cramped.wait_for_event("NoRoom");
    viewer.wait_for_state(&ns, "deploy/no-ledger", "unadopted", "no-room");
    viewer.wait_for_state(&ns, "deploy/no-status", "unknown", "no-room");
}
