//! A bad value in a Secret that is replicated to many namespaces.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use restamp_testkit::{
    ControlPlane, FakeKubelet, Pair, PodState, Restamp, Value, deployment, is_healthy, rollouts_of,
    wait_until,
};

use crate::{BINARY, deployments, is_halted, wait_for_count};

const SIZE: usize = 200;

#[test]
#[ignore = "it takes minutes; run make test-scale"]
fn with_defaults_it_breaks_2_of_200_namespaces_across_a_leader_kill_and_its_fix_reaches_all() {
    let plane = ControlPlane::builder().for_load().start();
    let options = Restamp::builder(BINARY, &plane).with_defaults();
    let pair = Pair::start(&plane, |_| options.clone());
    let broken = Arc::new(Mutex::new(HashSet::new()));
    let noted = broken.clone();
    let _kubelet = FakeKubelet::everywhere(&plane, move |pod, values| {
        if !values.contains("bad") {
            return PodState::Ready;
        }
        noted.lock().insert(pod["metadata"]["namespace"].to_string());
        PodState::CrashLoop
    });
    let team = |_| {
        let ns = plane.namespace();
        ns.object().annotate("restamp.dev/group", "shop");
        let secret = ns.secret("db", &[("password", "old")]);
        let manifest = ns.place(deployment("web").env_from("secret/db"));
        ns.api().create(&manifest).ok();
        (secret, ns.workload(manifest))
    };
    let teams: Vec<_> = (0..SIZE).map(team).collect();
    let replicate = |password| {
        for (secret, _) in &teams {
            secret.set("password", password);
        }
    };
    let count =
        |holds: fn(&Value) -> bool| deployments(&plane, "").into_iter().filter(holds).count();
    wait_for_count("all to be healthy", SIZE, || count(is_healthy));

    replicate("bad");
    wait_until("a canary", || !broken.lock().is_empty());
    let (leader, follower) = pair.roles();
    leader.restamp.kill();
    wait_until("the other to lead", || follower.leads());

    wait_for_count("the rest to be halted", SIZE - 2, || count(is_halted));
    assert_eq!(broken.lock().len(), 2);

    replicate("fixed");
    wait_for_count("the fix to reach all", SIZE, || {
        count(|one| rollouts_of(one) > 0 && is_healthy(one) && !is_halted(one))
    });
    for (_, web) in &teams {
        web.wait_until_holding("password", &["fixed"]);
    }
    assert_eq!(broken.lock().len(), 2);
    assert_eq!(count(|one| rollouts_of(one) == 1), SIZE);
}
