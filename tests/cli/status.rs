//! `status`, for an administrator and for someone with the view role.

use restamp_testkit::{
    ControlPlane, FakeKubelet, Namespace, PodState, Process, Restamp, deployment, json,
    wait_for_eq, wait_until,
};

use crate::support::*;

/// One workload that has rolled, one that is held, one that lacks a source and one that is opted out.
fn populate(ns: &Namespace) {
    let config = ns.config_map("settings", &[("level", "info")]);
    let reader = |name| deployment(name).env_from("configmap/settings").label("app", name);
    let web = ns.create(reader("web"));
    let held = ns.create(reader("held").annotation("restamp.dev/hold", "2999-01-01T00:00:00Z"));
    let broken = ns.create(deployment("broken").env_from("secret/absent"));
    ns.create(reader("batch").annotation("restamp.dev/enabled", "false"));
    config.set("level", "debug");
    web.wait_for_rollouts(1);
    Cli::admin(ns.plane()).wait_for_state(ns, "deploy/web", "current", "");
    wait_for_reason(&held, "hold");
    wait_for_reason(&broken, "missing-source");
}

#[test]
fn each_workload_is_current_or_says_why_it_waits_and_the_view_role_sees_the_same() {
    let ns = namespace("status");
    populate(&ns);
    let (admin, viewer) =
        (Cli::admin(ns.plane()), Cli::viewer(ns.plane(), "status-viewer", Some("status")));
    assert_transcript!("all", admin.run("status -n status --all"));
    let answer = admin.json("status -n status");
    assert_eq!(viewer.json("status -n status"), answer);
    assert_eq!((&answer["untracked"], &answer["warnings"]), (&json!(1), &json!([])));
    assert_eq!(answer["workloads"][1]["waiting"]["until"], "2999-01-01T00:00:00Z");
    assert!(admin.run("status -n status -o wide").ok().contains("2999-01-01T00:00:00Z"));
    assert_eq!(
        admin.json("status -n status -l app=web")["workloads"],
        json!([answer["workloads"][2]])
    );
    assert!(error(viewer.run("status -A")).contains("try -n NAMESPACE"));
}

#[test]
fn a_kind_that_may_not_be_listed_is_named_and_the_rest_is_answered() {
    let ns = namespace("partial");
    ns.create(deployment("web").env_from("configmap/a?"));
    ns.kubectl(&["create", "role", "r", "--verb=list", "--resource=deployments"]).ok();
    ns.kubectl(&["create", "rolebinding", "r", "--role=r", "--user=partial"]).ok();
    let line = format!(
        "status -n partial --kubeconfig {}",
        ns.plane().kubeconfig_for_user("partial").display()
    );
    wait_until("the binding to take effect", || Desk::default().run(&line).status.success());
    assert_transcript!("partial", Desk::default().run(&line));
}

#[test]
fn the_whole_cluster_takes_lists_and_no_request_per_object() {
    let ns = namespace("lists");
    (0..5).for_each(|n| _ = ns.create(deployment(&format!("web-{n}")).env_from("configmap/a?")));
    let viewer = Cli::viewer(ns.plane(), "lister", None);
    for command in ["status -A", "audit -A", "graph -A"] {
        viewer.run(command).ok();
    }
    let requests = ns.plane().requests_by("lister");
    assert!(requests.iter().any(|request| request.resource == "deployments"));
    // restamp's Leases and its pauses are read by name.
    let mut of_users = requests.iter().filter(|request| !request.name.contains("restamp"));
    assert!(
        of_users.all(|request| request.name.is_empty() && request.namespace.is_empty()),
        "{requests:?}"
    );
}

#[test]
fn flags_of_the_server_are_read_from_its_webhook_or_else_not_guessed() {
    let plane = ControlPlane::shared();
    let (unlabelled, outside) =
        (plane.namespace_named("bare", None), plane.namespace_named("outside", Some("true")));
    let _restamp = Restamp::builder(RESTAMP, plane)
        .only(&[&unlabelled])
        .name("bare")
        .flag("--unlabelled", "opt-in")
        .start();
    for ns in [&unlabelled, &outside] {
        ns.create(
            deployment("web").env_from("configmap/a?").annotation("restamp.dev/enabled", "true"),
        );
    }
    let (admin, viewer) = (Cli::admin(plane), Cli::viewer(plane, "flags-viewer", None));
    for (cli, namespace, state, why) in [
        (&admin, "bare", "current", ""),
        (&admin, "outside", "untracked", "--namespaces leaves its namespace out"),
        (&viewer, "bare", "unknown", "only if restamp runs with --unlabelled opt-in"),
        (&viewer, "outside", "unadopted", "does not cover this namespace"),
    ] {
        let row =
            &cli.json(&format!("status deploy/web -n {namespace} --name bare"))["workloads"][0];
        assert!(
            row["state"] == state && row["why"].as_str().unwrap_or_default().contains(why),
            "{row}"
        );
    }
}

#[test]
fn a_rollout_is_not_called_current_until_its_pods_are_healthy() {
    let (ns, options) = private_namespace("outcomes");
    let _restamp = options.paced().start();
    let config = ns.config_map("a", &[("k", "1")]);
    let kubelet = FakeKubelet::ready(&ns);
    let web = ns.create(deployment("web").env_from("configmap/a"));
    web.wait_until_healthy();
    drop(kubelet);
    let state =
        || Cli::admin(ns.plane()).json("status -n outcomes")["workloads"][0]["state"].clone();

    config.set("k", "2");
    wait_for_eq("the state", "updating", state);
    let kubelet = FakeKubelet::start(ns.plane(), ns.name(), |_| PodState::CrashLoop);
    wait_for_eq("the state", "failed", state);
    drop(kubelet);
    config.set("k", "3");
    let _kubelet = FakeKubelet::ready(&ns);
    wait_for_eq("the state", "current", state);
}

#[test]
fn watching_prints_a_row_for_each_change_and_none_for_other_writes() {
    let ns = namespace("watching");
    let config = ns.config_map("a", &[("k", "1")]);
    let web = ns.create(
        deployment("web")
            .env_from("configmap/a")
            .label("app", "web")
            .annotation("restamp.dev/hold", "true"),
    );
    ns.create(deployment("other").env_from("configmap/a"));
    let (viewer, desk) = (Cli::viewer(ns.plane(), "watcher", Some("watching")), Desk::default());
    let arguments = ["status", "-n", "watching", "-l", "app=web", "--watch"];
    let watching = Process::spawn(viewer.command().args(arguments), &desk.path().join("log"));
    let expect = |states: &[&str]| {
        let state = |line: &str| line.split_whitespace().nth(1).unwrap_or_default().to_owned();
        // Whether the rollout shows depends on how soon its pods are confirmed. A busy machine can
        // also keep the leader behind for long enough to show.
        let lasts = |state: &String| state != "updating" && state != "unknown";
        wait_for_eq("the rows", states.to_vec(), || {
            let rows: Vec<String> = watching.log().lines().skip(1).map(state).collect();
            // The state from before `unknown` is printed again after it.
            let is_repeat =
                |at: usize| at >= 2 && rows[at - 1] == "unknown" && rows[at - 2] == rows[at];
            let news = (0..rows.len()).filter(|at| !is_repeat(*at)).map(|at| rows[at].clone());
            news.filter(lasts).collect::<Vec<_>>()
        });
    };
    expect(&["current"]);
    web.patch(json!({"spec": {"replicas": 2}}));
    config.set("k", "2");
    expect(&["current", "waiting"]);
    web.annotate("restamp.dev/hold", None);
    expect(&["current", "waiting", "current"]);
    ns.object().label("restamp.dev/enabled", "false");
    expect(&["current", "waiting", "current", "untracked"]);
    web.delete();
    wait_until("the deletion to show", || watching.log().contains("it was deleted"));
}

#[test]
fn several_names_and_kubectls_bare_forms_work() {
    let ns = namespace("status-names");
    ns.config_map("app", &[]);
    for name in ["a", "b", "c"] {
        ns.create(deployment(name).env_from("configmap/app"));
    }
    let status =
        |words| Cli::admin(ns.plane()).run(&format!("status -n status-names {words}")).ok();
    assert_eq!(status("deploy/a deploy/b -o name"), "deployment.apps/a\ndeployment.apps/b\n");
    let bare = status("deploy c --no-headers");
    assert!(bare.starts_with("deployment/c ") && bare.lines().count() == 1, "{bare}");
}
