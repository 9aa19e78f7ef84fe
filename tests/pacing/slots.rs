//! `--max-rollouts`, and PodDisruptionBudgets.

use restamp_testkit::{
    ControlPlane, Fault, Namespace, Proxy, Restamp, Workload, deployment, json, stateful_set,
    wait_for_eq, wait_until,
};

use crate::{
    BINARY,
    nodes::Nodes,
    scene::{Scene, ends, split, time, waits},
};

/// `count` healthy readers of the Secret `tls` in each namespace, whose next pods will stall.
fn stalled_readers(nodes: &Nodes, namespaces: &[(&Namespace, usize)]) -> Vec<Workload> {
    let mut fleet = Vec::new();
    for (ns, count) in namespaces {
        ns.secret("tls", &[("ca.crt", "old")]);
        fleet.extend(
            (0..*count).map(|at| ns.create(deployment(&format!("web-{at}")).volume("secret/tls"))),
        );
    }
    fleet.iter().for_each(Workload::wait_until_healthy);
    nodes.stall(&fleet);
    fleet
}

fn renew(ns: &Namespace) {
    ns.source(restamp_testkit::secret("tls", &[])).set("ca.crt", "new");
}

fn capped(namespaces: &[&Namespace], cap: &str) -> Restamp {
    Restamp::builder(BINARY, ControlPlane::shared())
        .only(namespaces)
        .flag("--max-rollouts", cap)
        .start()
}

#[test]
fn a_secret_copied_into_many_namespaces_keeps_to_the_cap_across_a_kill_and_all_finish() {
    let namespaces: Vec<_> = (0..4).map(|_| ControlPlane::shared().namespace()).collect();
    let namespaces: Vec<_> = namespaces.iter().collect();
    let (restamp, nodes) = (capped(&namespaces, "2"), Nodes::start(&namespaces));
    let fleet = stalled_readers(&nodes, &namespaces.iter().map(|ns| (*ns, 1)).collect::<Vec<_>>());

    namespaces.iter().for_each(|ns| renew(ns));
    let (started, _) = split(&fleet, "max-rollouts");
    assert_eq!(started.len(), 2);

    restamp.restart();
    nodes.resume([started[0]]);
    wait_until("a third to start", || split(&fleet, "max-rollouts").0.len() >= 3);
    namespaces[0].settle();
    assert_eq!(split(&fleet, "max-rollouts").0.len(), 3);
    wait_for_eq("rollouts in flight", 2.0, || {
        restamp.metrics().sum("restamp_rollouts_in_flight", &[])
    });

    nodes.resume(&fleet);
    fleet.iter().for_each(|workload| _ = ends(workload, "healthy"));
    assert!(fleet.iter().all(|workload| workload.rollouts() == 1));
}

#[test]
fn a_freed_slot_goes_to_the_namespace_that_has_none_although_another_asked_first() {
    let [busy, other, quiet] = [(); 3].map(|()| ControlPlane::shared().namespace());
    let all = [&busy, &other, &quiet];
    let (_restamp, nodes) = (capped(&all, "3"), Nodes::start(&all));
    let fleet = stalled_readers(&nodes, &[(&busy, 4), (&other, 1), (&quiet, 1)]);
    let (crowd, latecomer) = (&fleet[..4], &fleet[5]);

    renew(&busy);
    let (started, _) = split(crowd, "max-rollouts");
    assert_eq!(started.len(), 2, "one namespace's share");
    renew(&other);
    fleet[4].wait_for_rollouts(1);
    renew(&quiet);
    waits(latecomer, "max-rollouts");
    nodes.resume([started[0]]);

    latecomer.wait_for_rollouts(1);
    assert_eq!(split(crowd, "max-rollouts").0.len(), 2);
}

#[test]
fn a_namespace_whose_sources_become_forbidden_gives_up_its_slot() {
    let [lost, other] = [(); 2].map(|()| ControlPlane::shared().namespace());
    let (proxy, nodes) = (Proxy::start(lost.plane()), Nodes::start(&[&lost, &other]));
    let options = Restamp::builder(BINARY, lost.plane()).only(&[&lost, &other]).via(proxy.url());
    let _restamp = options.flag("--max-rollouts", "1").start();
    let fleet = stalled_readers(&nodes, &[(&lost, 1), (&other, 1)]);
    renew(&lost);
    fleet[0].wait_for_rollouts(1);
    renew(&other);
    waits(&fleet[1], "max-rollouts");

    let name = lost.name().to_owned();
    let _forbidden = proxy.inject(Fault::Status(403), move |request| {
        request.namespace == name && request.resource == "secrets"
    });
    proxy.expire_watches();

    fleet[1].wait_for_rollouts(1);
}

#[test]
fn a_rollout_that_neither_finishes_nor_fails_frees_its_slot() {
    let scene =
        Scene::start(&[("--max-rollouts", "1"), ("--canaries", "0"), ("--rollout-timeout", "2s")]);
    let fleet = scene.fleet(2);
    scene.nodes.stall(&fleet);

    scene.change("debug");

    let [a, b] = [0, 1].map(|at| time(&ends(&fleet[at], "cannot-start")["at"]));
    assert!(a.duration_since(b).abs().as_secs() >= 2, "they started at {a} and {b}");
    scene.wait_for_metric("rollout_results_total", &[("result", "cannot-start")], 2);
    scene.nodes.resume(&fleet);
    ends(&fleet[0], "healthy");
}

#[test]
fn two_stateful_sets_under_one_disruption_budget_go_one_after_the_other() {
    let scene = Scene::start(&[("--canaries", "0")]);
    let tier = json!({"spec": {"template": {"metadata": {"labels": {"tier": "db"}}}}});
    let pair = ["east", "west"].map(|name| scene.add(stateful_set(name).merge(tier.clone())));
    let outsider = scene.add(deployment("web"));
    scene.ns.create(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"tier": "db"}}},
    }));
    scene.wait_until_healthy(pair.iter().chain([&outsider]));
    scene.nodes.stall(&pair);

    scene.change("debug");
    let (first, second) = split(&pair, "disruption-budget");
    assert_eq!((first.len(), second.len()), (1, 1));
    ends(&outsider, "healthy");
    assert_eq!(second[0].rollouts(), 0);

    scene.nodes.resume(first);
    second[0].wait_for_rollouts(1);
}

#[test]
fn a_new_leader_starts_nothing_until_it_knows_what_is_in_flight() {
    let ns = ControlPlane::shared().namespace();
    let (proxy, nodes) = (Proxy::start(ns.plane()), Nodes::start(&[&ns]));
    let options = Restamp::builder(BINARY, ns.plane()).only(&[&ns]).via(proxy.url());
    let restamp = options.flag("--max-rollouts", "1").start();
    let [(db_config, db), (web_config, web)] =
        [("db", stateful_set("db")), ("web", deployment("web"))].map(|(name, manifest)| {
            (ns.config_map(name, &[]), ns.create(manifest.env_from(&format!("configmap/{name}"))))
        });
    [&db, &web].into_iter().for_each(Workload::wait_until_healthy);
    nodes.stall([&db]);
    db_config.set("level", "debug");
    db.wait_for_rollouts(1);
    web_config.set("level", "debug");
    waits(&web, "max-rollouts");

    let slow = Fault::Delay(std::time::Duration::from_secs(3));
    let _slow = proxy.inject(slow, |request| request.is("list", "statefulsets"));
    let watches = || proxy.count(|request| request.is("watch", "statefulsets"));
    let before = watches();
    restamp.restart();
    wait_until("the StatefulSets to be listed", || watches() > before);

    ns.settle();
    assert_eq!(web.rollouts(), 0);
}
