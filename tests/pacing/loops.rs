//! Sources that never stop changing.

use std::{thread::sleep, time::Duration};

use jiff::Timestamp;
use restamp_testkit::{FakeKubelet, PodState, Restamp, deployment, wait_until};

use crate::{
    BINARY,
    scene::{Scene, time, waits},
};

#[test]
fn an_app_that_writes_its_own_config_at_each_start_is_slowed_with_a_warning() {
    let (ns, options) = Restamp::private(BINARY);
    let _restamp = options.paced().start();
    let config = ns.config_map("app", &[("started", "never")]);
    let _kubelet = FakeKubelet::serving(&[&ns], move |pod, _| {
        let (config, name) = (config.clone(), pod["metadata"]["name"].to_string());
        // The app writes once it runs, which is after its pod has read the ConfigMap.
        std::thread::spawn(move || {
            sleep(Duration::from_millis(200));
            config.set("started", &name);
        });
        PodState::Ready
    });

    let web = ns.create(deployment("web").env_from("configmap/app"));

    let waiting = waits(&web, "slowed");
    assert!(time(&waiting["until"]) > time(&waiting["since"]), "{waiting}");
    assert!(web.rollouts() <= 6, "{} rollouts", web.rollouts());
    wait_until("a warning that names the source", || {
        web.events().iter().any(|event| event.is_warning && event.message.contains("configmap/app"))
    });
}

#[test]
fn a_source_that_changes_20_times_a_second_is_announced_at_most_once_in_each_max_wait() {
    let scene = Scene::start(&[]);
    // No gap that a slow machine leaves between two writes ends the wait sooner.
    let settings = [("on-change", "notify"), ("quiet-period", "1s"), ("max-wait", "1s")];
    let web = scene.idle("web", &settings);
    let started = Timestamp::now();

    for round in 0..100 {
        scene.change(&round.to_string());
        sleep(Duration::from_millis(50));
    }

    web.wait_for_event("ConfigChanged");
    scene.ns.settle();
    let limit = Timestamp::now().duration_since(started).as_secs() as u64 + 2;
    let events: u64 = web.events().iter().map(|event| event.count).sum();
    assert!(events <= limit, "{events} Events, where {limit} are allowed");
    let writes = scene.writes_to(&web) as u64;
    assert!(writes <= 2 * limit, "{writes} writes");
}
