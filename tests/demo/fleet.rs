//! A change that crashes pods, in a ConfigMap that a hundred Deployments share.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use restamp_testkit::{
    FakeKubelet, Namespace, PATIENCE, PodState, Restamp, Value, deployment, is_healthy,
    rollouts_of, wait_for, wait_for_eq, wait_until, wait_within,
};

use crate::narrator::Narrator;

const SIZE: usize = 100;
/// restamp's default.
const CANARIES: usize = 2;
const BAD_PORT: &str = "eighty";
/// Listing the fleet more often would slow the rollouts that it watches.
const POLL: Duration = Duration::from_millis(500);

pub fn survive_a_bad_change(leader: &Restamp, narrator: &mut Narrator) {
    narrator.scene(
        "A bad config is tried on one pod in two of a hundred Deployments, even if the leader dies",
    );
    let ns = leader.plane().namespace_named("fleet", Some("true"));
    ns.configure("restamp.dev/pin", "all");
    narrator.did("annotate namespace fleet restamp.dev/pin=all");
    let config = ns.config_map("shared", &[("port", "80")]);
    let kubelet = FakeKubelet::serving(&[&ns], |_, values| {
        if values.get("port") == Some(BAD_PORT) { PodState::CrashLoop } else { PodState::Ready }
    });
    let standby = leader.replica().start();
    narrator.did(format!(
        "start a second restamp, and create {SIZE} Deployments that read configmap/shared"
    ));
    for number in 0..SIZE {
        ns.create(deployment(&format!("service-{number:02}")).env_from("configmap/shared"));
    }
    wait_for_eq("the healthy Deployments", SIZE, || count(&ns, is_healthy));
    narrator.saw(format!("{} are healthy", count(&ns, is_healthy)));

    config.set("port", BAD_PORT);
    narrator.did(format!("set port={BAD_PORT}, which crashes any pod that starts with it"));
    wait_until("a first pod", || kubelet.pods_given(BAD_PORT) > 0);
    leader.kill();
    narrator.did("kill -9 the leader as soon as one pod has the value");
    wait_until("the standby to lead", || standby.metrics().sum("restamp_leader", &[]) == 1.0);
    narrator.saw("the second restamp has taken over");
    let halt =
        wait_for("a halt", || ns.events().into_iter().find(|event| event.reason == "Halted"));
    narrator.saw(format!("{}: Event {}: {}", halt.object, halt.reason, halt.message));
    wait_until("the extra pods to go", || {
        sleep(POLL);
        ns.list("v1", "Pod").len() == SIZE && fleet(&ns).iter().all(is_healthy)
    });
    ns.settle();
    let (reached, rolled) = (kubelet.pods_given(BAD_PORT), count(&ns, has_rolled));
    let healthy = count(&ns, is_healthy);
    narrator.saw(format!(
        "the value reached {reached} pods; {rolled} Deployments rolled, and {healthy} are healthy"
    ));
    assert_eq!((reached, rolled, healthy), (CANARIES, 0, SIZE), "restamp broke its promise");

    let spared = ns.workload(deployment("service-99"));
    spared.scale(2);
    narrator.did(format!("scale up {} while the ConfigMap still has the bad value", spared.name()));
    spared.wait_until_holding("port", &["80"; 2]);
    narrator.saw(format!("its pods were given port={}", spared.held("port").join(" and port=")));

    narrator.scene("Its fix reaches them all, a few at a time");
    config.set("port", "8080");
    narrator.did("set port=8080");
    let (started, mut reported) = (Instant::now(), 0);
    wait_within(4 * PATIENCE, "the fix to reach every Deployment", || {
        sleep(POLL);
        let fixed = count(&ns, |deployment| has_rolled(deployment) && is_healthy(deployment));
        if fixed >= reported + SIZE / 4 || fixed == SIZE {
            narrator.saw(format!(
                "{fixed} of {SIZE} have rolled and are healthy after {:.0?}",
                started.elapsed()
            ));
            reported = fixed;
        }
        if fixed == SIZE { Ok(()) } else { Err(fixed.to_string()) }
    });
    let rollouts: u64 = fleet(&ns).iter().map(rollouts_of).sum();
    narrator.saw(format!("{rollouts} rollouts in all, for the bad change and its fix"));
    assert_eq!(rollouts as usize, SIZE, "restamp broke its promise");
}

fn fleet(ns: &Namespace) -> Vec<Value> {
    let mut all = ns.list("apps/v1", "Deployment");
    all.retain(|deployment| deployment["metadata"]["name"] != "sentinel");
    all
}

fn count(ns: &Namespace, holds: impl Fn(&Value) -> bool) -> usize {
    fleet(ns).iter().filter(|deployment| holds(deployment)).count()
}

fn has_rolled(deployment: &Value) -> bool {
    rollouts_of(deployment) > 0
}
