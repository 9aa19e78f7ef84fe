//! `pause`, `resume` and `release`, against a running controller.

use restamp_testkit::{
    FakeKubelet, PodState, Workload, config_map, deployment, wait_for_eq, wait_until,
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
        "pause -A --reason no",
        "release -n pausing deploy/api",
    ];
    insta::assert_snapshot!("refusals", refused.map(|line| error(run(line))).join("\n"));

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
    let _restamp = options.flag("--canaries", "1").start();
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
