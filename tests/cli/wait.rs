//! `wait`, as a pipeline with the view role runs it.

use std::time::Duration;

use restamp_testkit::{
    FakeKubelet, Namespace, Output, PodState, Restamp, RestampBuilder, Source, Workload,
    config_map, deployment,
};

use crate::support::*;

/// A pod that is given it crashes once it has been ready for a moment.
const SLOWLY_BAD: &str = "slowly";

struct Pipeline {
    cli: Cli,
    restamp: Restamp,
    _kubelet: FakeKubelet,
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
        Self { cli, restamp, _kubelet: kubelet, config, secret, readers, ns }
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
