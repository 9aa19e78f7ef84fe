//! Callers of the webhook other than the API server.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use restamp_testkit::{Authority, Balancer, Object, json, path, run, secret, wait_for, wait_until};

use crate::{
    chart::items,
    installation::Installation,
    pod::{BINARY, Pod, binary, exclusive_plane, route_service},
};

/// The path that the API server is told to call.
pub fn called_path(it: &Installation) -> String {
    wait_for("a path", || {
        it.webhooks().get()["webhooks"][0]["clientConfig"]["service"]["path"]
            .as_str()
            .map(Into::into)
    })
}

#[test]
fn another_pod_learns_nothing_and_can_make_it_store_nothing() {
    let plane = exclusive_plane();
    let values = json!({"pin": {"allow": "all", "default": "all"}, "log": {"level": "trace"}});
    let (ns, it) = (plane.namespace(), Installation::new(&plane, &values));
    ns.secret("db", &[("password", "hunter2")]);
    let pod = Pod::start(&it);
    wait_until("the API server to call restamp", || pod.is_called_for(&ns));

    for guess in ["/mutate", "/", &format!("/mutate/{}", "0".repeat(32))] {
        let [present, absent] = ["secret/db", "secret/none"].map(|name| pod.ask(guess, &ns, name));
        assert_eq!((present.status, &present.body), (404, &absent.body), "{guess}");
    }
    assert!(ns.copies().is_empty());
    let requests = plane.requests_by(&it.user());
    assert!(requests.iter().all(|request| request.name != "db"), "{requests:#?}");

    // The same review, on the API server's path, is answered and makes a copy.
    let secret_path = called_path(&it);
    assert!(pod.ask(&secret_path, &ns, "secret/db").ok()["response"]["patch"].is_string());
    assert_eq!(ns.copies().len(), 1);
    let doctor = run(plane.command(BINARY).args(["doctor", "--name", &it.name]), "").stdout;
    assert!(doctor.contains("it answered a dry run") && !doctor.contains("any caller"), "{doctor}");
    for shown in [doctor, pod.log(), pod.metrics().0] {
        assert!(!shown.contains(&secret_path["/mutate/".len()..]));
    }
    pod.assert_nothing_was_forbidden();

    // Its account may replace the path, but neither open it nor turn the reviews away.
    let term = |operator| json!({"key": "restamp.dev/upgrade", "operator": operator});
    let last = items(&it.webhooks().get()["webhooks"]).len() - 1;
    let set = |field: &str, value| {
        let patch = json!([{"op": "add", "path": format!("/webhooks/{field}"), "value": value}]);
        it.api().dry_run().json_patch(it.webhooks().path(), &patch).status
    };
    assert_eq!(set("0/clientConfig/service/path", json!(format!("/mutate/{:032}", 1))), 200);
    for (field, value) in [
        ("0/clientConfig/service/path", json!("/mutate")),
        ("0/clientConfig/service/port", json!(8080)),
        ("0/clientConfig/service/namespace", json!("default")),
        ("0/objectSelector", json!({"matchExpressions": [term("Exists"), term("DoesNotExist")]})),
        (&*format!("{last}/objectSelector"), json!({})),
    ] {
        assert_eq!(set(field, value), 403, "{field}");
    }
}

#[test]
fn replicas_share_a_path_that_outlives_the_key_and_an_injected_certificate() {
    let plane = exclusive_plane();
    let values = json!({"tls": {"source": "openshift"}});
    let (ns, it) = (plane.namespace(), Installation::new(&plane, &values));
    let inject = |authority: &Authority| {
        let count = items(&it.webhooks().get()["webhooks"]).len();
        let set = |at| {
            let field = format!("/webhooks/{at}/clientConfig/caBundle");
            json!({"op": "add", "path": field, "value": BASE64.encode(authority.pem())})
        };
        plane.api().json_patch(it.webhooks().path(), &(0..count).map(set).collect()).ok();
        let pair = authority.issue("restamp", &[&format!("{}.{}.svc", it.name, it.home.name())]);
        let files = [("tls.crt", &*pair.certificate), ("tls.key", &pair.key)];
        plane.api().force_apply(&it.home.place(secret(&it.own("serving"), &files))).ok();
    };
    let balancer = Balancer::start();
    route_service(&it, balancer.port());
    let start_two = || [(); 2].map(|()| Pod::behind(&balancer, &it, &binary()));
    let assert_only_answered_on = |pods: &[Pod], path: &str| {
        for pod in pods {
            let status = |path| pod.ask(path, &ns, "secret/db").status;
            assert_eq!((status(path), status("/mutate")), (200, 404));
        }
        wait_until("the API server to call restamp", || pods[0].is_called_for(&ns));
    };
    inject(&Authority::generate());
    let pods = start_two();
    let first = called_path(&it);
    let key = Object::at(&plane, path("v1", "Secret", it.home.name(), &it.own("key")));
    key.delete();
    it.home.secret(&it.own("key"), &[("key", &"k".repeat(32))]);
    wait_until("the new key", || pods.iter().all(|pod| pod.log().contains("key was replaced")));
    assert_only_answered_on(&pods, &first);

    drop(pods);
    inject(&Authority::generate());
    let pods = start_two();
    assert_only_answered_on(&pods, &first);

    // A path that has leaked is replaced by removing it.
    let mut configuration = it.webhooks().get();
    for entry in configuration["webhooks"].as_array_mut().unwrap() {
        let service = entry["clientConfig"]["service"].as_object_mut().unwrap();
        service.retain(|_, value| value.as_str() != Some(first.as_str()));
    }
    plane.api().replace(&configuration).ok();
    assert_only_answered_on(&pods, &called_path(&it));
    wait_until("the old path to close", || pods[0].ask(&first, &ns, "secret/db").status == 404);
    it.webhooks().delete();
}
