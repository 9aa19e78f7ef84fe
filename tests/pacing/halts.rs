//! A halt belongs to the value: what ends one, and what does not.

use restamp_testkit::{ControlPlane, Fault, PodState, Proxy, Source, Workload, deployment};

use crate::{
    nodes::CRASH,
    scene::{Scene, split, waits},
};

#[test]
fn changes_to_other_keys_wait_behind_a_halt_and_say_so() {
    let scene = Scene::start(&[]);
    let reader = |at| {
        let name = format!("web-{at}");
        let own = scene.ns.secret(&name, &[("token", "0")]);
        (own, scene.add(deployment(&name).env_from(&format!("secret/{name}"))))
    };
    let (secrets, fleet): (Vec<Source>, Vec<Workload>) = (0..3).map(reader).unzip();
    scene.wait_until_healthy(&fleet);
    scene.change(CRASH);
    let (_, spared) = split(&fleet, "halted");

    for round in 1..=2 {
        for secret in &secrets {
            secret.set("token", &round.to_string());
        }
        scene.expect_victims(2);
    }

    let message = waits(spared[0], "halted")["message"].to_string();
    let own = format!("secret/{}", spared[0].name());
    assert!(message.contains("configmap/app") && message.contains(&own), "{message}");
    scene.change("fixed");
    for workload in &fleet {
        workload.wait_until_holding("token", &["2"]);
    }
}

#[test]
fn canaries_whose_requests_hang_still_get_the_next_value_before_anyone_else() {
    let proxy = Proxy::start(ControlPlane::shared());
    let scene = Scene::with(|options| options.paced().via(proxy.url()));
    let fleet = scene.fleet(4);
    scene.nodes.stall(&fleet);
    scene.change("debug");
    let (canaries, spared) = split(&fleet, "canary");
    let holds = canaries.iter().map(|canary| {
        let name = canary.name().to_owned();
        proxy.inject(Fault::Hold, move |r| r.is("list", "pods") && r.uri.contains(&name))
    });
    let holds: Vec<_> = holds.collect();
    holds.iter().for_each(|hold| hold.wait_for_hits(1));

    scene.change(CRASH);
    scene.ns.settle();
    scene.nodes.resume(&fleet);
    drop(holds);

    for workload in spared {
        waits(workload, "halted");
    }
    scene.expect_victims(2);
}

#[test]
fn a_halt_ends_when_all_its_victims_stay_healthy_on_the_same_value() {
    let scene = Scene::start(&[("--canary-soak", "200ms")]);
    let fleet = scene.fleet(3);
    scene.nodes.set(&fleet, Some(PodState::CrashLoop));
    scene.change("debug");
    let (victims, spared) = split(&fleet, "halted");

    // What they could not reach is back.
    scene.nodes.resume(&fleet);
    scene.nodes.restart(victims[0]);
    victims[0].wait_until_healthy();
    for _ in 0..3 {
        scene.ns.settle();
    }
    assert_eq!(spared[0].rollouts(), 0);
    scene.nodes.restart(victims[1]);

    spared[0].wait_until_holding("level", &["debug"]);
    scene.wait_for_phases(&["Complete"]);
}
