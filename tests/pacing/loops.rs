//! Sources that never stop changing.

use std::{thread::sleep, time::Duration};

use restamp_testkit::{FakeKubelet, PodState, Restamp, deployment, wait_until};

use crate::{
    BINARY,
    scene::{time, waits},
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
