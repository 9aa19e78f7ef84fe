//! What the rest of Kubernetes makes of a pod that is aside.

use restamp_testkit::{ControlPlane, Manifest, Value, deployment, json, path, wait_for_eq};

use super::{NEW, OLD, Scene};

fn service(name: &str, selector: Value) -> Manifest {
    let spec = json!({"clusterIP": "None", "selector": selector, "ports": [{"port": 80}]});
    Manifest(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}),
    )
}

/// The plugin is one that OpenShift turns on.
#[test]
fn it_stays_an_endpoint_and_an_autoscaler_still_scales_its_deployment() {
    let plane = ControlPlane::builder()
        .controllers("deployment,replicaset,serviceaccount,garbagecollector,endpointslice,horizontalpodautoscaling")
        .api_server_flag("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
        .start();
    let scene = Scene::quick_on(&plane, |options| options);
    let (ns, web) = (&scene.ns, scene.patient("web"));
    ns.create(service("web", json!({"app": "web"})));
    for (at, pod) in web.workload.pods().iter().enumerate() {
        let (name, ip) = (pod["metadata"]["name"].as_str().unwrap(), format!("192.0.2.{}", at + 1));
        let status = json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}});
        ns.api().patch(&(path("v1", "Pod", ns.name(), name) + "/status"), &status).ok();
    }
    let endpoints = || {
        let slice = ns.list("discovery.k8s.io/v1", "EndpointSlice").pop().unwrap_or_default();
        let endpoints = slice["endpoints"].as_array().into_iter().flatten();
        let ready = endpoints.filter(|it| it["conditions"]["ready"] == true).count();
        (ready, slice["metadata"]["generation"].clone())
    };
    wait_for_eq("the ready endpoints", 2, || endpoints().0);
    let (before, pods) = (endpoints(), web.workload.pod_uids());
    restamp_testkit::wait_until_clearly_later();

    web.try_out(NEW);
    assert_eq!(web.aside().len(), 1);
    web.change(OLD);
    web.is_left_with(&pods);

    assert_eq!(endpoints(), before, "the slice was never written");

    web.try_out(NEW);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    ns.create(json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 1},
    }));

    web.workload.wait_until_holding("level", &[NEW, OLD]);
    assert_eq!((web.workload.rollouts(), web.aside().len()), (0, 1));
    web.workload.delete();
    wait_for_eq("the pods", 0, || ns.list("v1", "Pod").len());
}

#[test]
fn a_service_that_selects_by_the_template_hash_has_a_pod_replaced_instead() {
    let scene = Scene::quick_with(|options| options.flag("--canary-soak", "1h"));
    let web = scene.run(deployment("web").replicas(4));
    let labels = web.workload.pods()[0]["metadata"]["labels"].take();
    scene.ns.create(service("stable", labels));

    web.try_out(NEW);

    web.workload.wait_until_holding("level", &[NEW, OLD, OLD, OLD]);
    let mut requests = scene.restamp.requests().into_iter();
    assert!(!requests.any(|it| it.verb == "patch" && it.uri.contains("/pods/")));
}
