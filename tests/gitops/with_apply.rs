//! `with-apply`: a release of config alone rolls within the tool's own write, so its gate sees it.

use restamp_testkit::{
    FakeKubelet, Namespace, PodState, Restamp, RestampBuilder, Workload, deployment, json,
};

use crate::{
    helm::{CLIENT_SIDE, FORCE_REPLACE, Helm, SERVER_SIDE},
    kubectl::Kubectl,
    trial::{Release, Tool},
};

const FIRST: Release = Release { level: 1, version: 1, replicas: 1, workloads: &["web"] };
const SECOND: Release = Release { level: 2, ..FIRST };
const CRASHING: Release = Release { level: 13, ..FIRST };

pub struct Pipeline {
    _restamp: Restamp,
    _kubelet: FakeKubelet,
    ns: Namespace,
    web: Workload,
}

impl Pipeline {
    /// The controller is given an hour's quiet period, so that every rollout is the webhook's.
    pub fn start(tool: &dyn Tool) -> Self {
        Self::with(tool, |options| options.flag("--quiet-period", "1h"))
    }

    fn with(tool: &dyn Tool, adjust: impl FnOnce(RestampBuilder) -> RestampBuilder) -> Self {
        let (ns, options) = Restamp::private(env!("CARGO_BIN_EXE_restamp"));
        let restamp = adjust(options.paced().switch("--with-apply")).start();
        let kubelet = FakeKubelet::serving(&[&ns], |_, values| {
            if values.contains("13") { PodState::CrashLoop } else { PodState::Ready }
        });
        tool.apply(&ns, &FIRST);
        let web = ns.workload(deployment("web"));
        web.wait_until_healthy();
        Self { _restamp: restamp, _kubelet: kubelet, ns, web }
    }

    /// How many rollouts have begun when the tool has applied a change of config.
    pub fn rollouts_after_a_change(&self, tool: &dyn Tool) -> u64 {
        tool.apply(&self.ns, &SECOND);
        self.web.rollouts()
    }
}

#[test]
fn a_tool_that_sends_an_unchanged_workload_starts_the_rollout_and_one_that_skips_it_does_not() {
    let tools: [(&str, &dyn Tool, u64); 6] = [
        ("helm", &Helm::with(SERVER_SIDE), 1),
        ("helm, replacing", &Helm::with(FORCE_REPLACE), 1),
        ("helm, client-side", &Helm::with(CLIENT_SIDE), 0),
        ("kubectl, server-side", &Kubectl::ServerSideApply, 1),
        ("kubectl replace", &Kubectl::Replace, 1),
        ("kubectl, client-side", &Kubectl::Apply, 0),
    ];
    for (name, tool, rollouts) in tools {
        let pipeline = Pipeline::start(tool);
        assert_eq!(tool.drift(&pipeline.ns, &FIRST), None, "{name}");
        assert_eq!(pipeline.rollouts_after_a_change(tool), rollouts, "{name}");
        if rollouts > 0 {
            pipeline.web.wait_until_healthy();
            pipeline.web.wait_until_confirmed();
        }
        assert_eq!(tool.drift(&pipeline.ns, &SECOND), None, "{name}");
        assert_eq!(pipeline.rollouts_after_a_change(tool), rollouts, "{name}, again");
    }
}

#[test]
fn a_crashing_config_fails_helms_wait_and_its_rollback_returns_to_the_old_replica_set() {
    for pin in ["off", "all"] {
        let helm = Helm::with(SERVER_SIDE);
        let Pipeline { ns, web, .. } =
            &Pipeline::with(&helm, |options| options.allow_pin().flag("--pin", pin));
        let (pods, stamp) = (web.pod_uids(), web.stamp());
        let failed = helm.on_chart(
            ns,
            &["upgrade", "--wait", "--rollback-on-failure", "--timeout=10s"],
            &CRASHING,
        );
        assert!(
            !failed.status.success() && failed.stderr.contains("rolled back"),
            "{pin}: {}{}",
            failed.stdout,
            failed.stderr
        );
        web.wait_until_holding("level", &["1"]);
        ns.settle();
        assert_eq!((web.pod_uids(), web.stamp(), web.revisions().len()), (pods, stamp, 2), "{pin}");
    }
}

#[test]
fn scaling_and_a_dry_run_move_nothing_and_a_hold_is_obeyed() {
    let tool = Kubectl::ServerSideApply;
    let Pipeline { ns, web, .. } = &Pipeline::start(&tool);
    tool.send(ns, &SECOND.config().to_string());
    ns.kubectl(&["scale", "deploy/web", "--replicas=1"]).ok();
    web.label("team", "a");
    let scaler = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 1}});
    ns.api().manager("autoscaler").apply(&ns.place(scaler)).ok();
    assert!(tool.drift(ns, &SECOND).is_some(), "an apply would roll, so a diff says so");
    assert_eq!(web.rollouts(), 0);

    web.annotate("restamp.dev/hold", "true");
    assert_eq!(tool.drift(ns, &SECOND), None);
    let held = ns.api().manager("kubectl").apply(&ns.place(&SECOND.deployments()[0]));
    assert!(held.warnings.iter().any(|text| text.contains("starts no rollout")), "{held:?}");
    assert_eq!(web.rollouts(), 0);
    web.annotate("restamp.dev/hold", None);
    tool.apply(ns, &SECOND);
    assert_eq!(web.rollouts(), 1);
}

#[test]
fn a_halted_change_is_not_taken_by_an_apply() {
    let tool = Kubectl::ServerSideApply;
    let Pipeline { ns, web, .. } =
        &Pipeline::with(&tool, |options| options.flag("--canaries", "1"));
    ns.create(deployment("first").env_from("configmap/app").annotation("restamp.dev/wave", "-1"))
        .wait_until_healthy();
    tool.send(ns, &CRASHING.config().to_string());
    web.wait_for_status("the halt", |status| status["waiting"]["reason"] == "halted");
    tool.apply(ns, &CRASHING);
    assert_eq!(web.rollouts(), 0);
}
