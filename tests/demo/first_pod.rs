//! A value that crashes pods after they have turned ready, for one Deployment of twelve.

use restamp_testkit::{Restamp, wait_for_eq};

use crate::{
    example::{BAD_POOL, Example},
    narrator::Narrator,
};

const REPLICAS: u32 = 12;
/// By as much, the demo's soak is shorter than the default.
const SPEED: u32 = 15;

pub fn contain_a_bad_change(restamp: &Restamp, narrator: &mut Narrator) {
    narrator.scene("A bad config costs one extra pod, with no pins and no annotation");
    let Example { config, checkout: web, kubelet, .. } = &Example::start(restamp, SPEED);
    narrator.did(format!("apply manifests/example, a Deployment of {REPLICAS} pods"));
    let old = web.pod_uids();

    config.set("pool", BAD_POOL);
    narrator.did("set pool=0, on which a pod turns ready and then crashes");
    for reason in ["FirstPod", "FirstPodFailed"] {
        narrator.saw(format!("Event {reason}: {}", web.wait_for_event(reason).message));
    }
    wait_for_eq("the old pods alone", old, || web.pod_uids());
    let (reached, rollouts) = (kubelet.pods_given(BAD_POOL), web.rollouts());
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
