//! A halt belongs to the value: what ends one, and what does not.

use restamp_testkit::{
    ControlPlane, Fault, PodState, Proxy, Source, Workload, deployment, wait_until,
};

use crate::{
    nodes::CRASH,
    scene::{Scene, ends, split, waits},
};

#[test]
fn pointing_a_canary_at_a_good_copy_proves_nothing() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(6);
    scene.change(CRASH);
    let (canaries, spared) = split(&fleet, "halted");

    scene.ns.config_map("copy", &[("level", "info")]);
    for canary in &canaries {
        let rescued = deployment(canary.name()).env_from("configmap/copy");
        scene.ns.api().replace(&scene.ns.place(rescued)).ok();
        canary.wait_until_healthy();
    }
    scene.ns.settle();
    scene.restamp.restart();

    scene.expect_victims(2);
    for workload in spared {
        waits(workload, "halted");
    }
}

#[test]
fn changes_to_other_keys_wait_behind_a_halt_and_say_so() {
    let scene = Scene::start(&[]);
    let reader = |at| {
        let name = format!("web-{at}");
        let own = scene.ns.secret(&name, &[("token", "0")]);
        (own, scene.add(deployment(&name).env_from(&format!("secret/{name}"))))
    };
    let (secrets, fleet): (Vec<Source>, Vec<Workload>) = (0..6).map(reader).unzip();
    scene.wait_until_healthy(&fleet);
    scene.change(CRASH);
    let (_, spared) = split(&fleet, "halted");

    for round in 1..=4 {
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
        workload.wait_until_holding("token", &["4"]);
    }
}

#[test]
fn a_key_that_keeps_getting_bad_values_goes_to_the_same_two_until_one_is_cured() {
    let scene = Scene::start(&[]);
    let fleet = scene.fleet(6);

    for round in 0..6 {
        let level = format!("{CRASH}-{round}");
        scene.change(&level);
        wait_until("a pod with that value", || {
            fleet.iter().any(|workload| workload.held("level").contains(&level))
        });
        if round == 3 {
            scene.restamp.restart();
        }
    }

    split(&fleet, "halted");
    scene.expect_victims(2);
    scene.change("fixed");
    for workload in &fleet {
        workload.wait_until_holding("level", &["fixed"]);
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

#[test]
fn releasing_one_source_leaves_the_halt_of_another() {
    let scene = Scene::start(&[]);
    let other = scene.ns.config_map("other", &[("colour", "red")]);
    let reader = |at| scene.add(deployment(&format!("web-{at}")).env_from("configmap/other"));
    let fleet: Vec<_> = (0..3).map(reader).collect();
    scene.wait_until_healthy(&fleet);
    scene.change(CRASH);
    let (_, spared) = split(&fleet, "halted");
    other.set("colour", "blue");
    scene.ns.settle();

    // It may refuse, since nothing of that source is halted.
    let _ = scene.restamp.run(&["release", "-n", scene.ns.name(), "configmap/other"]);

    scene.expect_victims(2);
    waits(spared[0], "halted");
    assert_eq!(spared[0].rollouts(), 0);
}

#[test]
fn the_command_in_an_event_releases_that_halt_and_no_other() {
    let scene = Scene::start(&[("--canaries", "1")]);
    let [first, second] = ["first", "second"].map(|name| {
        let config = scene.ns.config_map(name, &[("level", "info")]);
        let reader =
            |at| deployment(&format!("{name}-{at}")).env_from(&format!("configmap/{name}"));
        let fleet = [0, 1].map(|at| scene.ns.create(reader(at)));
        scene.wait_until_healthy(&fleet);
        config.set("level", CRASH);
        split(&fleet, "halted").1[0].clone()
    });
    let message = first.wait_for_event("Halted").message;
    let (_, rest) = message.split_once("restamp release").expect("a command");
    let arguments = rest.split([';', ',', '`']).next().unwrap().split_whitespace();

    scene.restamp.run(&["release"].into_iter().chain(arguments).collect::<Vec<_>>()).ok();

    ends(&first, "failed");
    scene.expect_victims(3);
    assert_eq!(second.rollouts(), 0);
}
