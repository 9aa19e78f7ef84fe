//! `wait`, as a pipeline with the view role runs it.

use std::time::Duration;

use restamp_testkit::{
    FakeKubelet, Namespace, Output, PodState, Pods, Restamp, RestampBuilder, Source, Trouble,
    Workload, config_map, deployment, wait_until,
};

use crate::support::*;

/// A pod that is given it crashes once it has been ready for a moment.
const SLOWLY_BAD: &str = "slowly";

struct Pipeline {
    cli: Cli,
    restamp: Restamp,
    kubelet: FakeKubelet,
    config: Source,
    secret: Source,
    readers: [Workload; 2],
    ns: Namespace,
}

impl Pipeline {
    fn start(name: &str, adjust: impl FnOnce(RestampBuilder) -> RestampBuilder) -> Self {
        let (ns, options) = private_namespace(name);
        let restamp = adjust(options.paced().flag("--canaries", "1")).start();
        let kubelet = FakeKubelet::serving(&[&ns], |_, values| match () {
            () if values.contains(BAD) => PodState::CrashLoop,
            () if values.contains(SLOWLY_BAD) => PodState::CrashAfter(Duration::from_secs(5)),
            () => PodState::Ready,
        });
        let (config, secret) = (
            ns.config_map("app", &[("level", "info")]),
            ns.secret("db", &[("password", PASSWORD)]),
        );
        let readers = ["a", "b"].map(|name| {
            ns.create(
                deployment(name).label("app", name).env_from("configmap/app").env_from("secret/db"),
            )
        });
        readers.iter().for_each(Workload::wait_until_healthy);
        let cli = Cli::viewer(ns.plane(), &format!("{name}-pipeline"), Some(name)).of(name);
        Self { cli, restamp, kubelet, config, secret, readers, ns }
    }

    fn wait(&self, words: &str) -> Output {
        self.cli.run(&format!("wait -n {} {words}", self.ns.name()))
    }

    #[track_caller]
    fn expect(&self, words: &str, code: i32, text: &str) {
        let output = self.wait(words);
        assert!(
            output.status.code() == Some(code) && transcript(&output).contains(text),
            "{}",
            transcript(&output)
        );
    }

    fn held(&self, key: &str) -> Vec<String> {
        self.readers.iter().flat_map(|reader| reader.held(key)).collect()
    }
}

#[test]
fn it_passes_only_once_every_pod_has_the_change_even_to_a_secret_that_it_may_not_see() {
    let pipeline = Pipeline::start("wait-good", |options| options.flag("--quiet-period", "5s"));
    pipeline.secret.set("password", "rotated");
    pipeline.expect("secret/db", 0, "has reached 2 workloads");
    assert_eq!(pipeline.held("password"), ["rotated"; 2]);

    pipeline.config.set("level", "debug");
    let manifests = config_map("app", &[("level", "debug")]).to_string();
    let answer = document(&pipeline.cli.pipe("wait -n wait-good -f - -o json", &manifests));
    assert_eq!(
        (answer["outcome"].as_str(), answer["delivered"].as_u64()),
        (Some("delivered"), Some(2))
    );
    assert_eq!(pipeline.held("level"), ["debug"; 2]);
}

#[test]
fn it_fails_on_a_halt_and_then_waits_for_the_repair() {
    let pipeline = Pipeline::start("wait-bad", |options| options.flag("--quiet-period", "3s"));
    pipeline.config.set("level", BAD);
    pipeline.expect("", 1, "needs a person");
    pipeline.config.set("level", "fixed");
    pipeline.expect("deploy a b", 0, "has reached 2 workloads");
    assert_eq!(pipeline.held("level"), ["fixed"; 2]);
}

#[test]
fn with_default_settings_a_crash_after_ready_fails_it() {
    let pipeline = Pipeline::start("wait-soak", RestampBuilder::with_defaults);
    pipeline.config.set("level", SLOWLY_BAD);
    pipeline.expect("-l app=a", 1, "needs a person");
}

#[test]
fn a_hold_fails_it_at_once_and_it_never_passes_while_restamp_is_down() {
    let pipeline = Pipeline::start("wait-down", |options| options);
    pipeline.readers[0].annotate("restamp.dev/hold", "true");
    pipeline.config.set("level", "debug");
    pipeline.expect("deploy/a --timeout 1h", 1, "hold");
    pipeline.expect("deploy/b", 0, "has reached 1 workload.");

    pipeline.restamp.kill();
    pipeline.expect("deploy/b --timeout 3s", 1, "Timed out");
}

#[test]
fn it_does_not_pass_on_a_first_deploy_that_crashes_nor_between_two_crashes() {
    let pipeline = Pipeline::start("wait-first", |options| options.flag("--canary-soak", "3s"));
    let flaky = Trouble::CrashAfter(Duration::from_secs(1));
    let _flaky = pipeline.kubelet.inflict(flaky, Pods::all().running("flaky:1"));
    pipeline.ns.config_map("broken", &[("level", BAD)]);
    pipeline.ns.create(deployment("crashing").env_from("configmap/broken"));
    pipeline.ns.create(deployment("flaky").image("flaky:1").env_from("configmap/app"));

    pipeline.expect("deploy/crashing", 1, "CrashLoopBackOff");
    pipeline.expect("deploy/flaky --timeout 10s", 1, "flaky");
    pipeline.expect("deploy/a", 0, "has reached 1 workload.");
}

#[test]
fn it_waits_for_old_pods_to_stop_and_fails_if_its_workload_is_deleted() {
    let mut pipeline = Pipeline::start("wait-drain", |options| options);
    pipeline.kubelet = pipeline.kubelet.with_nodes(1);
    let _slow =
        pipeline.kubelet.inflict(Trouble::SlowToStop(Duration::from_secs(600)), Pods::all());
    let patient = restamp_testkit::json!({"terminationGracePeriodSeconds": 600});
    let web = pipeline.ns.create(deployment("web").env_from("configmap/app").pod(patient));
    web.wait_until_healthy();
    pipeline.config.set("level", "debug");
    wait_until("its rollout", || {
        web.rollouts() == 1 && web.status()["last"]["outcome"] == "healthy"
    });

    let mut command = pipeline.cli.command();
    command.args(["wait", "-n", "wait-drain", "deploy/web", "--timeout=10m"]);
    let mut waiting = restamp_testkit::Process::spawn(
        &mut command,
        &pipeline.ns.plane().scratch().path().join("drain.log"),
    );
    wait_until("it to name the old pod", || waiting.log().contains("still shutting down"));
    web.delete();

    assert_eq!(waiting.wait().code(), Some(1));
    assert!(waiting.log().contains("was deleted"), "{}", waiting.log());
}

#[test]
fn what_leads_to_no_tracked_workload_is_an_error() {
    let pipeline = Pipeline::start("wait-typo", |options| options);
    pipeline.readers[1].annotate("restamp.dev/enabled", "false");
    for (words, text) in [
        ("deploy/c", "found no deployment/c"),
        ("secret/bd", "reads secret/bd"),
        ("-l app=c", "nothing to wait for"),
        ("deploy/b", "does not track"),
        ("--timeout 60", "such as 30s"),
    ] {
        pipeline.expect(words, 2, text);
    }
}
