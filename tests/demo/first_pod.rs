//! A value that crashes pods after they have turned ready, for one Deployment of twelve.

use std::time::Duration;

use restamp_testkit::{FakeKubelet, PodState, Pods, Restamp, Trouble, deployment, wait_for_eq};

use crate::narrator::Narrator;

const REPLICAS: u32 = 12;
/// It scales with the demo's soak, as 20 s does with the default.
const READY_FOR: Duration = Duration::from_millis(1300);

pub fn contain_a_bad_change(restamp: &Restamp, narrator: &mut Narrator) {
    narrator.scene("A bad config costs one extra pod, with no pins and no annotation");
    let ns = restamp.plane().namespace_named("checkout", Some("true"));
    let kubelet = FakeKubelet::serving(&[&ns], |_, _| PodState::Ready);
    let kubelet = kubelet.with_back_off(Duration::from_secs(1));
    let _crashes = kubelet.inflict(Trouble::CrashAfter(READY_FOR), Pods::all().holding("0"));
    restamp.wait_admitting(ns.name());
    let config = ns.config_map("checkout", &[("pool", "10")]);
    let web = ns.create(deployment("checkout").replicas(REPLICAS).env_from("configmap/checkout"));
    web.wait_until_healthy();
    narrator.did(format!("create a Deployment of {REPLICAS} pods"));
    let old = web.pod_uids();

    config.set("pool", "0");
    narrator.did("set pool=0, on which a pod turns ready and then crashes");
    for reason in ["FirstPod", "FirstPodFailed"] {
        narrator.saw(format!("Event {reason}: {}", web.wait_for_event(reason).message));
    }
    wait_for_eq("the old pods alone", old, || web.pod_uids());
    let (reached, rollouts) = (kubelet.pods_given("0"), web.rollouts());
    narrator.saw(format!(
        "{reached} pod got the value, the same {REPLICAS} still serve, and there were {rollouts} rollouts"
    ));
    assert_eq!((reached, rollouts), (1, 0), "restamp broke its promise");

    config.set("pool", "20");
    narrator.did("set pool=20");
    web.wait_until_holding("pool", &["20"; REPLICAS as usize]);
    narrator.saw(format!("all {REPLICAS} have it, after {} rollout", web.rollouts()));
    assert_eq!(web.rollouts(), 1, "restamp broke its promise");
}
