//! A first pod on a real kubelet, with no pins and the default soak.

use restamp_testkit::{Value, is_ready, json, wait_within};

use crate::{
    apps::{FIRST_POD, nginx},
    cluster::PATIENCE,
    stage::scene,
};

/// It serves its variable. On the value `late` it exits 20 s after it has begun to.
const SERVER: &str = r"echo -n $VALUE_0 >/tmp/index.html
    trap 'exit 0' TERM
    httpd -f -p 8080 -h /tmp &
    [ $VALUE_0 = late ] && sleep 20 && exit 1
    wait";

#[test]
#[ignore = "needs a real node: make e2e"]
fn a_value_that_crashes_after_ready_costs_one_extra_pod_and_its_fix_one_rollout() {
    let scene = scene();
    let manifest = nginx("first", scene.tag).container(json!({"command": ["sh", "-c", SERVER]}));
    let manifest = manifest.env_key("configmap/first", "text").annotation(FIRST_POD, "true");
    let app = scene.deploy(manifest.replicas(12), &[("text", "old")]);
    let uids = |pods: Vec<Value>| {
        pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>()
    };
    let revision =
        || app.get()["metadata"]["annotations"]["deployment.kubernetes.io/revision"].take();
    let (old, spec) = (uids(app.wait_to_serve("old")), app.get()["spec"].take());

    app.configure(json!({"text": "late"}));

    wait_within(PATIENCE * 2, "the first pod to fail and to go", || {
        let (pods, status) = (app.pods(), app.status());
        let ready = uids(pods.iter().filter(|pod| is_ready(pod)).cloned().collect());
        assert!(old.iter().all(|uid| ready.contains(uid)), "an old pod is down: {}", json!(pods));
        let is_over = status["waiting"]["reason"] == "first-pod-failed" && uids(pods) == old;
        if is_over { Ok(()) } else { Err(status.to_string()) }
    });
    assert_eq!((app.get()["spec"].take(), revision()), (spec, json!("1")));

    app.configure(json!({"text": "new"}));

    app.wait_to_serve("new");
    assert_eq!(revision(), "2");
}
