//! `pause`, `resume` and `release`, against a running controller.

use restamp_testkit::{
    FakeKubelet, Namespace, Output, PodState, Workload, config_map, deployment, path, wait_for_eq,
    wait_until,
};

use crate::support::*;

#[test]
fn a_pause_holds_its_scope_until_it_is_resumed() {
    let (ns, options) = private_namespace("pausing");
    let _restamp = options.start();
    let config = ns.config_map("a", &[("k", "1")]);
    let [web, api] = ["web", "api"].map(|name| ns.create(deployment(name).env_from("configmap/a")));
    let admin = Cli::admin(ns.plane());
    let run = |line: &str| admin.run(&format!("{line} --name pausing"));

    assert_eq!(run("pause -A --reason incident").ok(), "Paused the cluster.\n");
    assert_eq!(run("pause -n pausing").ok(), "Paused namespace pausing.\n");
    assert_eq!(run("pause -n pausing deploy/web").ok(), "Paused deployment/web in pausing.\n");
    let change = config_map("a", &[("k", "2")]).to_string();
    assert_eq!(
        effects(&document(&admin.pipe("plan -f - -n pausing -o json", &change))),
        ["api wait", "web wait"]
    );
    config.set("k", "2");
    wait_for_reason(&api, "paused");
    assert!(run("status -n pausing").ok().contains("the cluster is paused (incident)"));

    let refused = [
        "pause",
        "resume",
        "pause -n pausing deploy/wbe",
        "pause -n pausnig",
        "pause -A --until 2020-01-01T00:00Z",
        "release -n pausing deploy/api",
    ];
    let refusals = refused.map(|line| error(run(line))).join("\n");
    let user =
        ns.kubectl(&["auth", "whoami", "--output=jsonpath={.status.userInfo.username}"]).ok();
    insta::assert_snapshot!("refusals", refusals.replace(&format!("by {user};"), "by USER;"));

    assert_eq!(
        run("resume -A").ok(),
        "Resumed the cluster. Still paused: namespace.pausing, workload.pausing.deployment.web.\n"
    );
    run("resume -n pausing").ok();
    api.wait_for_rollouts(1);
    assert_eq!(web.rollouts(), 0);
    assert_eq!(
        run("resume -n pausing deploy/web").ok(),
        "Resumed deployment/web in pausing. Nothing is paused.\n"
    );
    web.wait_for_rollouts(1);
    assert_eq!(run("resume -A").ok(), "There was no pause on the cluster. Nothing is paused.\n");
}

#[test]
fn a_release_ends_one_wait_and_no_later_one() {
    let ns = namespace("releasing");
    let config = ns.config_map("a", &[("k", "1")]);
    let web = ns.create(
        deployment("web").env_from("configmap/a").annotation("restamp.dev/on-change", "notify"),
    );
    let release = || Cli::admin(ns.plane()).run("release deploy/web -n releasing");
    assert!(error(release()).contains("waits for nothing"));
    config.set("k", "2");
    wait_for_reason(&web, "notify");
    assert_eq!(release().ok(), "Released deployment/web from its wait (notify).\n");
    web.wait_for_rollouts(1);
    config.set("k", "3");
    wait_for_reason(&web, "notify");
    assert_eq!(web.rollouts(), 1);
}

#[test]
fn a_halted_change_of_several_keys_goes_on_when_its_source_is_released() {
    let (ns, options) = private_namespace("halting");
    let _restamp = options.paced().flag("--canaries", "1").start();
    let config = ns.config_map("a", &[("k", "1"), ("l", "1")]);
    let kubelet = FakeKubelet::ready(&ns);
    let workloads = ["a", "b", "c"].map(|name| ns.create(deployment(name).env_from("configmap/a")));
    wait_until("all to be healthy", || {
        workloads.iter().all(|w| w.get()["status"]["availableReplicas"] == 1)
    });
    drop(kubelet);
    let _kubelet = FakeKubelet::start(ns.plane(), ns.name(), |_| PodState::CrashLoop);
    config.patch(restamp_testkit::json!({"data": {"k": "2", "l": "2"}}));
    wait_for_eq("the halted", 2, || {
        workloads.iter().filter(|w| w.status()["waiting"]["reason"] == "halted").count()
    });

    let release = |what: &str| {
        Cli::admin(ns.plane()).run(&format!("release {what} -n halting --name halting"))
    };
    assert_eq!(
        error(release("cm/other")),
        "no change to configmap/other is halted in namespace halting"
    );
    assert_eq!(
        release("cm/a").ok(),
        "Released configmap/a (keys k, l), for 2 waiting workloads.\n"
    );
    wait_for_eq("the rollouts", [1, 1, 1], || workloads.each_ref().map(Workload::rollouts));
    assert_eq!(error(release("--halted")), "no change is halted in namespace halting");
}

/// The user `dev`, who has Kubernetes' own `edit` role in one namespace and nothing else.
fn team(ns: &Namespace, installation: &str) -> impl Fn(&str) -> Output + use<> {
    ns.kubectl(&["create", "rolebinding", "dev", "--clusterrole=edit", "--user=dev"]).ok();
    wait_for_eq("the binding to take effect", "yes\n", || {
        ns.kubectl(&["auth", "can-i", "patch", "configmaps", "--as=dev"]).stdout
    });
    let (plane, name) = (ns.plane().clone(), installation.to_owned());
    let kubeconfig = plane.kubeconfig_for_user("dev");
    move |line| {
        let mut command = plane.command(RESTAMP);
        command.env("KUBECONFIG", &kubeconfig).env("RESTAMP_NAME", &name);
        execute(command.env("RESTAMP_NAMESPACE", format!("{name}-system")), line, "")
    }
}

#[test]
fn a_team_pauses_releases_and_resumes_its_own_namespace_and_no_other() {
    let (ns, options) = private_namespace("team");
    let other = ns.plane().namespace_named("team-next-door", Some("true"));
    let restamp = options.only(&[&ns, &other]).name("team").start();
    let [(config, web), (other_config, other_web)] = [&ns, &other].map(|ns| {
        let config = ns.config_map("a", &[("k", "1")]);
        (config, ns.create(deployment("web").replicas(0).env_from("configmap/a")))
    });
    let dev = team(&ns, "team");

    assert_eq!(dev("pause -n team --reason sale").ok(), "Paused namespace team.\n");
    let own = ns.source(config_map("team-pause", &[]));
    for key in ["cluster", "namespace.team-next-door", "workload.team-next-door.deployment.web"] {
        own.set(key, "true");
    }
    for line in ["pause -A", "pause -n team-next-door", "resume -n team-next-door"] {
        assert!(error(dev(line)).contains("forbidden"), "{line}");
    }
    config.set("k", "2");
    other_config.set("k", "2");
    other_web.wait_for_rollouts(1);
    wait_for_reason(&web, "paused");
    restamp.restart();
    assert!(dev("explain -n team deploy/web").ok().contains("is paused (sale) by dev"));

    web.annotate("restamp.dev/on-change", "notify");
    assert_eq!(dev("resume -n team").ok(), "Resumed namespace team. Nothing is paused.\n");
    wait_for_reason(&web, "notify");
    assert_eq!(web.rollouts(), 0);
    dev("release -n team deploy/web").ok();
    web.wait_for_rollouts(1);
}

#[test]
fn a_team_sees_an_administrators_pause_and_cannot_lift_it() {
    let (ns, options) = private_namespace("frozen");
    let restamp = options.start();
    let config = ns.config_map("a", &[("k", "1")]);
    let web = deployment("web").replicas(0).annotation("restamp.dev/watch", "configmap/*");
    let web = ns.create(web.env_from("configmap/a"));
    let admin = |line: &str| Cli::admin(ns.plane()).run(&format!("{line} --name frozen")).ok();
    let dev = team(&ns, "frozen");

    admin("pause -n frozen --reason freeze --until 2999-01-04T08:00Z");
    wait_until("the team to see the pause", || {
        let seen = dev("explain -n frozen deploy/web").ok();
        seen.contains("(freeze) by ") && seen.contains("until 2999-01-04T08:00:00Z")
    });
    let mut by_flags = ns.plane().command(RESTAMP);
    by_flags.env("KUBECONFIG", ns.plane().kubeconfig_for_user("dev"));
    let line = "explain -n frozen deploy/web --name frozen --restamp-namespace frozen-system";
    assert!(execute(&mut by_flags, line, "").ok().contains("(freeze) by "));
    config.set("k", "2");
    wait_for_reason(&web, "paused");
    assert_eq!(web.status()["waiting"]["until"], "2999-01-04T08:00:00Z");
    assert!(dev("status -n frozen").ok().contains("(freeze) by "));

    dev("pause -n frozen").ok();
    assert_eq!(
        dev("resume -n frozen").ok(),
        "Lifted one of two pauses on namespace frozen. Still paused, and not yours to lift: namespace.frozen.\n"
    );
    let own = ns.source(config_map("frozen-pause", &[]));
    own.set("namespace.frozen", "false");
    own.set(
        "release.workload.frozen.deployment.web",
        web.status()["waiting"]["since"].as_str().unwrap(),
    );
    config.set("l", "1");
    wait_until("the second change to wait too", || web.status().to_string().contains("keys k, l"));
    assert_eq!(web.rollouts(), 0);

    // An administrator lifts the team's as well. Neither write counts as a change under the `watch`.
    dev("pause -n frozen").ok();
    assert_eq!(admin("resume -n frozen"), "Resumed namespace frozen. Nothing is paused.\n");
    web.wait_for_rollouts(1);
    assert!(!web.status().to_string().contains("frozen-pause"));

    drop(restamp);
    let lease = path("coordination.k8s.io/v1", "Lease", "frozen", "status.restamp.dev");
    let long_ago = restamp_testkit::json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
    ns.api().patch(&lease, &long_ago).ok();
    assert!(dev("status -n frozen").stderr.contains("frozen has no leader"));
}

#[test]
fn a_pause_ends_by_itself() {
    let (ns, options) = private_namespace("timed");
    let _restamp = options.start();
    let config = ns.config_map("a", &[("k", "1")]);
    let web = ns.create(deployment("web").replicas(0).env_from("configmap/a"));
    let admin = |line: &str| Cli::admin(ns.plane()).run(&format!("{line} --name timed")).ok();
    admin("pause -n timed --for 1h");
    config.set("k", "2");
    wait_for_reason(&web, "paused");

    assert!(admin("pause -n timed --for 3s").starts_with("Paused namespace timed until 2"));
    web.wait_for_rollouts(1);
    assert!(admin("resume -A").ends_with("Nothing is paused.\n"));
}
