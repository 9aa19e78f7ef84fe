//! A trial on a first pod is no drift, and nor is one that has failed.

use restamp_testkit::{FakeKubelet, PodState, Restamp, wait_for_eq};

use crate::trial::{Release, Tool, Trial, WORKLOADS};

pub fn is_no_drift(tool: impl Tool) {
    let (ns, options) = Restamp::private(env!("CARGO_BIN_EXE_restamp"));
    let _restamp = options.with_first_pods().flag("--canary-soak", "1h").start();
    let _kubelet = FakeKubelet::serving(&[&ns], |_, values| {
        if values.get("level") == Some("3") { PodState::CrashLoop } else { PodState::Ready }
    });
    let release = Release { level: 1, version: 1, replicas: 1, workloads: &WORKLOADS };
    let mut trial = Trial { ns, tool, release };
    trial.apply();
    let workloads = trial.workloads();
    workloads.iter().for_each(|web| web.wait_until_healthy());

    trial.release.level = 2;
    trial.apply();
    workloads.iter().for_each(|web| web.wait_until_holding("level", &["1", "2"]));
    let pods = workloads.each_ref().map(|web| web.pod_uids());

    trial.assert_no_drift("during a trial");
    trial.apply();
    trial.ns.settle();
    assert_eq!(workloads.each_ref().map(|web| web.pod_uids()), pods, "applying again");

    trial.release.level = 3;
    trial.apply();
    trial.ns.object().annotate("restamp.dev/canary-soak", "3s");
    for web in &workloads {
        wait_for_eq("the wait", "first-pod-failed", || web.status()["waiting"]["reason"].take());
        web.wait_until_holding("level", &["1"]);
    }

    trial.assert_no_drift("after a failed trial");
    trial.apply();
    trial.ns.expect_rollouts(&[(&workloads[0], 0), (&workloads[1], 0)]);
}
