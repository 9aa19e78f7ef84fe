//! Sources that never stop changing.

use std::{thread::sleep, time::Duration};

use jiff::Timestamp;
use restamp_testkit::{
    FakeKubelet, PodState, Restamp, STATUS, Value, deployment, wait_for, wait_until,
};

use crate::{BINARY, scene::time};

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

    // The loop goes on, so the wait and the template that it keeps are read together.
    let (waiting, template) = wait_for("the loop to be slowed", || {
        let mut object = web.get();
        let mut status: Value =
            serde_json::from_str(object["metadata"]["annotations"][STATUS].as_str()?).unwrap();
        let is_slowed = status["waiting"]["reason"] == "slowed";
        is_slowed.then(|| (status["waiting"].take(), object["spec"]["template"].take()))
    });
    assert!(time(&waiting["until"]) > time(&waiting["since"]), "{waiting}");
    wait_until("the next rollout", || web.get()["spec"]["template"] != template);
    assert!(Timestamp::now() >= time(&waiting["until"]), "{waiting}");
    wait_until("a warning that names the source", || {
        web.events().iter().any(|event| event.is_warning && event.message.contains("configmap/app"))
    });
}
