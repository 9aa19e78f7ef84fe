//! This build takes over a halt and its rollbacks from the last release.
//!
//! `RESTAMP_OLD_BIN` names that release's binary. Without it the present one plays its part.

use restamp_testkit::{Workload, wait_until};

use crate::{
    BINARY,
    scene::{BAD, NEW, OLD, Scene, reader, waits},
};

#[test]
fn an_upgrade_restarts_no_pod_and_lifts_no_halt_and_the_fix_then_costs_one_rollout() {
    let old = std::env::var_os("RESTAMP_OLD_BIN").unwrap_or(BINARY.into());
    let scene = Scene::with(|_, options| options.paced().binary(old));
    let fleet = ["a", "b", "c"].map(|name| scene.run(reader(name)));
    scene.change(BAD);
    let count =
        |reason| fleet.iter().filter(|web| web.status()["waiting"]["reason"] == reason).count();
    wait_until("two rollbacks and a halt", || (count("rolled-back"), count("halted")) == (2, 1));
    wait_until("the halt's record", || {
        let records = scene.ns.list("restamp.dev/v1alpha1", "ConfigChange");
        records.iter().any(|record| record["status"]["phase"] == "Halted")
    });
    fleet.iter().for_each(|web| web.wait_until_holding("level", &[OLD]));
    let running = |web: &Workload| (web.rollouts(), web.pods()[0]["metadata"]["uid"].take());
    let before = fleet.each_ref().map(running);

    scene.restamp.terminate();
    let _new = scene.restamp.replica().binary(BINARY).start();

    scene.ns.settle();
    assert_eq!(fleet.each_ref().map(running), before);
    for (web, (rollouts, _)) in fleet.iter().zip(&before) {
        waits(web, if *rollouts == 0 { "halted" } else { "rolled-back" });
    }
    scene.change(NEW);
    for (web, (rollouts, _)) in fleet.iter().zip(&before) {
        scene.expect(web, &[NEW], rollouts + 1);
    }
}
