//! Pods that were all created after a change hold it already.

use restamp_testkit::{Workload, wait_until};

use crate::scene::{NEW, OLD, Scene, web};

fn scale_to_zero(web: &Workload) {
    web.scale(0);
    wait_until("the pods to go", || web.pods().is_empty());
}

#[test]
fn with_defaults_a_scale_from_zero_just_after_a_change_restarts_nothing() {
    let scene = Scene::with_defaults();
    let web = scene.run(web());
    scale_to_zero(&web);
    let ledger = web.ledger();
    scene.change(NEW);
    web.wait_for_event("QuietPeriod");

    web.scale(2);

    web.wait_until_holding("level", &[NEW; 2]);
    let pods = web.pod_uids();
    wait_until("the ledger to take the change", || web.ledger() != ledger);
    web.wait_until_confirmed();
    assert_eq!((web.rollouts(), web.pod_uids()), (0, pods));
}

#[test]
fn pods_that_started_from_zero_while_restamp_was_down_stay_until_the_change_is_reverted() {
    let scene = Scene::start();
    let web = scene.run(web());
    scale_to_zero(&web);
    scene.restamp.kill();
    scene.change(NEW);
    web.scale(2);
    web.wait_until_healthy();

    scene.restamp.restart();
    scene.expect(&web, &[NEW; 2], 0);

    // The stamp on the template is still the one that this config had.
    scene.change(OLD);
    scene.expect(&web, &[OLD; 2], 1);
}
