//! A whole incident on the default pacing. It is the longest test here, and its name starts it first.

use restamp_testkit::wait_until;

use crate::scene::{BAD, NEW, OLD, Scene, reader, waits};

#[test]
fn with_default_settings_and_a_kill_two_try_a_bad_value_all_end_healthy_and_the_fix_reaches_all() {
    let scene = Scene::with(|_, options| options.with_defaults().without_first_pods());
    let fleet = Vec::from_iter((0..5).map(|at| scene.run(reader(&format!("web-{at}")))));

    scene.change(BAD);
    scene.wait_for_victims(2);
    scene.restamp.restart();
    // The verdict takes two soaks, which is most of one wait's patience.
    wait_until("a crash loop", || {
        fleet.iter().any(|web| web.status()["last"]["crash"]["loop"] == true)
    });
    wait_until("two rollbacks", || fleet.iter().filter(|web| web.rollouts() == 2).count() == 2);
    let (canaries, spared): (Vec<_>, Vec<_>) = fleet.iter().partition(|web| web.rollouts() > 0);
    for web in &spared {
        waits(web, "halted");
    }
    spared[0].scale(2);
    spared[0].wait_until_holding("level", &[OLD; 2]);
    spared[0].scale(1);
    for web in &fleet {
        web.wait_until_holding("level", &[OLD]);
        web.wait_until_healthy();
    }

    scene.change(NEW);
    for (group, rollouts) in [(canaries, 3), (spared, 1)] {
        for web in group {
            web.wait_until_holding("level", &[NEW]);
            assert_eq!(web.rollouts(), rollouts);
        }
    }
    assert_eq!(scene.victims(), 2);
}
