//! Rotation by the Secrets Store CSI driver, which reports the versions in each pod's mount.

use restamp_testkit::{Manifest, Namespace, Object, Value, Workload, deployment, json, wait_for};

use crate::cluster::{prepare, start};

const RELOADER_EXCLUDE: &str = "secretproviderclasses.exclude.reloader.stakater.com/reload";

/// Two replicas that mount the SecretProviderClass `class`. Pods never become ready here, so after
/// a rollout has begun the old two stay beside the new two.
fn mounting(name: &str, class: &str) -> Manifest {
    let csi = json!({
        "driver": "secrets-store.csi.k8s.io",
        "readOnly": true,
        "volumeAttributes": {"secretProviderClass": class},
    });
    let surge = json!({"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}});
    deployment(name)
        .replicas(2)
        .merge(json!({"spec": {"strategy": surge}}))
        .pod(json!({"volumes": [{"name": "store", "csi": csi}]}))
        .container(json!({"volumeMounts": [{"name": "store", "mountPath": "/mnt/store"}]}))
}

/// One pod's SecretProviderClassPodStatus.
struct Mount(Object);

fn objects(password_version: &str) -> Value {
    json!([{"id": "secret/password", "version": password_version}, {"id": "secret/user", "version": "1"}])
}

impl Mount {
    /// Waits for `N` pods that have no status yet, and writes theirs as the driver does.
    fn new_pods<const N: usize>(ns: &Namespace, workload: &Workload, version: &str) -> [Self; N] {
        let (api_version, kind) = ("secrets-store.csi.x-k8s.io/v1", "SecretProviderClassPodStatus");
        let known = ns.list(api_version, kind);
        let pods: [_; N] = wait_for("new pods", || {
            let mut pods = workload.pods();
            pods.retain(|pod| {
                known.iter().all(|status| status["status"]["podName"] != pod["metadata"]["name"])
            });
            pods.try_into().ok()
        });
        pods.map(|pod| {
            let (name, uid) = (pod["metadata"]["name"].as_str().unwrap(), &pod["metadata"]["uid"]);
            let volumes = pod["spec"]["volumes"].as_array().unwrap().iter();
            let mut classes = volumes.map(|v| &v["csi"]["volumeAttributes"]["secretProviderClass"]);
            let class = classes.find_map(|class| class.as_str()).unwrap();
            let status = json!({
                "apiVersion": api_version,
                "kind": kind,
                "metadata": {
                    "name": format!("{name}-{}-{class}", ns.name()),
                    "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}],
                },
                "status": {
                    "podName": name,
                    "secretProviderClassName": class,
                    "mounted": true,
                    "targetPath": format!("/var/lib/kubelet/pods/{name}/volumes/store/mount"),
                    "objects": objects(version),
                },
            });
            Self(ns.create(status).0)
        })
    }

    fn rotate(&self, version: &str) {
        self.0.patch(json!({"status": {"objects": objects(version)}}));
    }
}

#[track_caller]
fn assert_rollouts(ns: &Namespace, workload: &Workload, count: u64, when: &str) {
    workload.wait_for_rollouts(count);
    ns.settle();
    assert_eq!(workload.rollouts(), count, "{when}");
}

#[test]
fn a_rotation_that_reaches_the_pods_one_by_one_is_one_rollout() {
    let (ns, _restamp) = start();
    let created = ns.api().create(&ns.place(mounting("web", "vault")));
    assert_eq!(created.warnings, [""; 0], "no pod has mounted it yet, which is not a fault");
    let web = ns.workload(created.ok());
    let [first, second] = Mount::new_pods(&ns, &web, "1");
    assert_rollouts(&ns, &web, 0, "the first mounts");

    first.rotate("2");
    assert_rollouts(&ns, &web, 1, "the first pod's rotation");
    let new: [_; 2] = Mount::new_pods(&ns, &web, "2");
    assert_rollouts(&ns, &web, 1, "the new pods' mounts");
    second.rotate("2");
    assert_rollouts(&ns, &web, 1, "the second pod's rotation");
    [first, second].iter().for_each(|old| old.0.delete());
    assert_rollouts(&ns, &web, 1, "the old pods' end");

    new.iter().for_each(|mount| mount.rotate("3"));
    assert_rollouts(&ns, &web, 2, "the next rotation");
    let event = web.wait_for_event("RolledOut");
    assert!(event.message.contains("secretproviderclass/vault"), "{event:?}");
}

#[test]
fn an_old_pod_that_ends_without_rotating_costs_nothing_more() {
    let (ns, _restamp) = start();
    let web = ns.create(mounting("web", "vault"));
    let [rotated, lagging] = Mount::new_pods(&ns, &web, "1");
    ns.settle();
    rotated.rotate("2");
    assert_rollouts(&ns, &web, 1, "the rotation");

    rotated.0.delete();
    assert_rollouts(&ns, &web, 1, "only the old version is mounted");
    lagging.0.delete();
    assert_rollouts(&ns, &web, 1, "nothing is mounted");
}

#[test]
fn a_rewritten_status_with_the_same_versions_rolls_nothing() {
    let (ns, _restamp) = start();
    let web = ns.create(mounting("web", "vault"));
    let [mount, _] = Mount::new_pods(&ns, &web, "1");
    ns.settle();

    let mut reordered = objects("1");
    reordered.as_array_mut().unwrap().reverse();
    mount.0.patch(json!({"status": {"objects": reordered}}));
    mount.0.label("internal.secrets-store.csi.k8s.io/node-name", "node-2");
    assert_rollouts(&ns, &web, 0, "a new order and label");
}

#[test]
fn pods_that_start_from_zero_on_a_new_version_need_no_rollout() {
    let (ns, _restamp) = start();
    let web = ns.create(mounting("web", "vault"));
    let mounts: [_; 2] = Mount::new_pods(&ns, &web, "1");
    ns.settle();

    web.patch(json!({"spec": {"replicas": 0}}));
    wait_for("the pods to go", || web.pods().is_empty().then_some(()));
    // The garbage collector, if it runs, may be quicker.
    mounts.iter().for_each(|mount| drop(ns.api().delete(mount.0.path())));
    assert_rollouts(&ns, &web, 0, "no pods");
    web.patch(json!({"spec": {"replicas": 2}}));
    let _: [_; 2] = Mount::new_pods(&ns, &web, "2");
    assert_rollouts(&ns, &web, 0, "fresh pods");
    assert!(web.events().is_empty(), "{:?}", web.events());
}

#[test]
fn a_new_version_first_seen_in_an_added_pod_is_one_rollout() {
    let (ns, _restamp) = start();
    let web = ns.create(mounting("web", "vault"));
    let old: [_; 2] = Mount::new_pods(&ns, &web, "1");
    ns.settle();

    web.patch(json!({"spec": {"replicas": 3}}));
    let _: [_; 1] = Mount::new_pods(&ns, &web, "2");
    ns.settle();
    old.iter().for_each(|mount| mount.rotate("2"));
    assert_rollouts(&ns, &web, 1, "the rotation");
}

#[test]
fn only_the_workloads_that_mount_the_class_and_do_not_ignore_it_roll() {
    let (ns, _restamp) = start();
    let workloads = [
        mounting("web", "vault"),
        mounting("api", "vault"),
        mounting("other", "cloud"),
        mounting("deaf", "vault").annotation("restamp.dev/ignore", "secretproviderclass/vault"),
        mounting("excluded", "vault").annotation(RELOADER_EXCLUDE, "vault"),
    ]
    .map(|manifest| ns.create(manifest));
    let [web, api, _, deaf, excluded] =
        workloads.each_ref().map(|one| Mount::new_pods::<2>(&ns, one, "1"));
    ns.settle();

    [web, api, deaf, excluded].iter().flatten().for_each(|mount| mount.rotate("2"));
    workloads[0].wait_for_rollouts(1);
    assert_rollouts(&ns, &workloads[1], 1, "the rotation");
    assert_eq!(workloads.map(|workload| workload.rollouts()), [1, 1, 0, 0, 0]);
}

#[test]
fn a_rotation_while_restamp_is_down_is_one_rollout_and_a_restart_is_none() {
    let (ns, restamp) = prepare("true");
    let web = ns.create(mounting("web", "vault"));
    let [first, _] = Mount::new_pods(&ns, &web, "1");
    let restamp = restamp.start();
    assert_rollouts(&ns, &web, 0, "adoption");

    restamp.terminate();
    first.rotate("2");
    restamp.restart();
    assert_rollouts(&ns, &web, 1, "the missed rotation");
    restamp.terminate();
    restamp.restart();
    assert_rollouts(&ns, &web, 1, "a restart while both versions are mounted");
}

#[test]
fn a_secret_that_the_first_mount_will_make_draws_no_warning() {
    let (ns, _restamp) = start();
    let created = ns.api().create(&ns.place(mounting("web", "vault").env_from("secret/synced")));
    assert_eq!(created.warnings, [""; 0]);
    ns.settle();
    assert!(ns.workload(created.ok()).events().iter().all(|event| !event.is_warning));
}
