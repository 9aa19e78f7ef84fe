//! The admission policies, tried with the token of restamp's account.

use std::sync::LazyLock;

use restamp_testkit::{
    Api, LEDGER, Manifest, Mutator, Namespace, Order, Response, STAMP, STATUS, Value, daemon_set,
    deployment, json, secret, stateful_set, wait_until,
};

use crate::{
    chart::{text, worker_kind},
    installation::{Installation, define_kind, idle_plane},
};

const IMAGE: &str = "restamp:test";
const EXTRA: &str = "example.com/touched-by";
const PROGRESS: &str = "restamp.dev/progress";

struct Confined {
    installation: Installation,
    /// Enabled, and where it may reload.
    ns: Namespace,
    api: Api,
}

fn confined() -> &'static Confined {
    static CONFINED: LazyLock<Confined> = LazyLock::new(|| {
        let ns = idle_plane().namespace();
        let values = json!({
            "image": {"tag": "test"},
            "kinds": [worker_kind()],
            "reload": {"namespaces": [ns.name()]},
            "admissionPolicy": {"extraAnnotations": [EXTRA]},
        });
        let installation = Installation::new(idle_plane(), &values);
        let api = installation.api().manager("restamp");
        let paths = [ns.create(deployment("probe")), ns.create(pod("probe"))]
            .map(|object| object.path().to_owned());
        let label = json!({"metadata": {"labels": {"probe": "x"}}});
        for path in [&paths[0], &paths[1], installation.webhooks().path()] {
            wait_until("each policy to take effect", || {
                is_denied(&api.manager("another").dry_run().patch(path, &label))
            });
        }
        for path in &paths {
            wait_until("each guard to take effect", || {
                is_guarded(&api.dry_run().patch(path, &label))
            });
        }
        Confined { installation, ns, api }
    });
    &CONFINED
}

pub fn is_denied(response: &Response) -> bool {
    response.status == 403 && response.body.to_string().contains("denied request: restamp may")
}

/// Whether a guard refused it, which judges the writes that name restamp as their field manager.
pub fn is_guarded(response: &Response) -> bool {
    response.status == 500 && response.body.to_string().contains(".guard.restamp.dev")
}

/// `write` is refused whichever field manager it names.
#[track_caller]
pub fn assert_refused(api: &Api, naming: &str, write: impl Fn(&Api) -> Response) {
    let response = write(&api.manager("restamp"));
    assert!(is_guarded(&response), "expected a guard to refuse {naming}: {response:?}");
    assert_denied(write(&api.manager("another")), naming);
}

#[track_caller]
pub fn assert_denied(response: Response, naming: &str) {
    let named = response.body.to_string().contains(naming);
    assert!(is_denied(&response) && named, "expected a denial naming {naming}: {response:?}");
}

/// `value`, at a dotted path.
fn at(path: &str, value: Value) -> Value {
    path.rsplit('.').fold(value, |inner, field| json!({field: inner}))
}

/// Whether `whole` has every field of `part`.
fn holds(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(name, part)| holds(&whole[name], part)),
        Value::Array(items) => items.iter().enumerate().all(|(at, part)| holds(&whole[at], part)),
        _ => whole == part,
    }
}

fn stamp() -> Manifest {
    Manifest(json!({})).template_annotation(STAMP, "a")
}

pub fn pod(name: &str) -> Manifest {
    let spec = json!({"containers": [{"name": "app", "image": "app:1"}]});
    Manifest(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}))
}

/// Each kind of workload, with the path of its template.
fn every_kind(name: &str) -> Vec<(Manifest, String)> {
    let row = |group, version, kind: &str| {
        let plural = kind.to_lowercase() + "s";
        json!({"group": group, "version": version, "kind": kind, "plural": plural, "template": "spec.template"})
    };
    let custom = [
        row("apps.openshift.io", "v1", "DeploymentConfig"),
        row("argoproj.io", "v1alpha1", "Rollout"),
        row("apps.kruise.io", "v1alpha1", "CloneSet"),
        row("serving.knative.dev", "v1", "Service"),
        worker_kind(),
    ];
    let custom = custom.map(|row| {
        define_kind(idle_plane(), &row);
        let api_version = format!("{}/{}", text(&row["group"]), text(&row["version"]));
        let head =
            json!({"apiVersion": api_version, "kind": row["kind"], "metadata": {"name": name}});
        let path = text(&row["template"]);
        (Manifest(head).merge(at(path, json!({"spec": pod(name)["spec"]}))), path.to_owned())
    });
    let built_in = [deployment(name), stateful_set(name), daemon_set(name)];
    built_in
        .map(|manifest| (manifest, "spec.template".to_owned()))
        .into_iter()
        .chain(custom)
        .collect()
}

/// Knative 1.21 drops the `creationTimestamp: null` that its earlier releases stored.
#[test]
fn a_write_that_loses_a_templates_null_creation_time_is_allowed() {
    let Confined { ns, api, .. } = confined();
    let (service, _) = every_kind("timeless").swap_remove(6);
    let service = ns.create(service.merge(
        json!({"spec": {"template": {"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"}}}}),
    ));
    let metadata = json!({"annotations": {STAMP: "a"}, "creationTimestamp": null});
    let written = api.patch(service.path(), &at("spec.template.metadata", metadata)).ok();
    assert_eq!(written["kind"], "Service");
}

#[test]
fn its_annotations_can_be_added_changed_and_removed_on_every_kind() {
    let Confined { ns, api, .. } = confined();
    for (manifest, template) in every_kind("allowed") {
        let workload = ns.create(manifest);
        for value in [json!("a"), json!("b"), Value::Null] {
            let mut patch = at(&template, json!({"metadata": {"annotations": {STAMP: value}}}));
            patch["metadata"] = json!({"annotations": {LEDGER: value, STATUS: value}});
            let written = api.patch(workload.path(), &patch).ok();
            assert_eq!(written["metadata"]["annotations"][LEDGER], value);
        }
    }
}

#[test]
fn nothing_else_can_be_added_changed_or_removed_on_any_kind() {
    let Confined { ns, api, .. } = confined();
    for (manifest, template) in every_kind("denied") {
        let theirs = json!({"metadata": {"annotations": {"theirs": "1"}}});
        let workload = ns.create(manifest.merge(theirs.clone()).merge(at(&template, theirs)));
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "1"});
        let image = json!([{"name": "app", "image": "app:2"}]);
        let in_template = |path| format!("{template}.{path}");
        for (path, value) in [
            ("spec.minReadySeconds".to_owned(), json!(5)),
            ("metadata.labels".to_owned(), json!({"new": "1"})),
            ("metadata.finalizers".to_owned(), json!(["example.com/keep"])),
            ("metadata.ownerReferences".to_owned(), json!([owner])),
            ("metadata.annotations".to_owned(), Value::Null),
            ("metadata.annotations".to_owned(), json!({"theirs": "2"})),
            ("metadata.annotations".to_owned(), json!({"restamp.dev/hold": "true"})),
            ("metadata.annotations".to_owned(), json!({STAMP: "misplaced"})),
            (in_template("spec"), json!({"containers": image})),
            (in_template("metadata.labels"), json!({"new": "1"})),
            (in_template("metadata.annotations"), json!({"theirs": null})),
            (in_template("metadata.annotations"), json!({"restamp.dev/reload": "signal HUP"})),
        ] {
            // A legitimate change in the same write does not carry it through.
            let stamp = at(&template, json!({"metadata": {"annotations": {STAMP: "a"}}}));
            let patch = Manifest(stamp).annotation(LEDGER, "a");
            let mut patch = patch.merge(at(&path, json!({}))).0;
            let place = patch.pointer_mut(&format!("/{}", path.replace('.', "/"))).unwrap();
            match (place.as_object_mut(), value) {
                (Some(own), Value::Object(more)) => own.extend(more),
                (_, value) => *place = value,
            }
            let naming = format!("changes {path}");
            assert_refused(api, &naming, |api| api.patch(workload.path(), &patch));
        }
    }
}

#[test]
fn a_template_whose_annotations_are_null_can_be_stamped() {
    let Confined { ns, api, .. } = confined();
    let (Manifest(mut worker), template) = every_kind("null").pop().unwrap();
    worker["spec"]["pool"]["pod"]["metadata"] = json!({"annotations": null});
    let worker = ns.create(worker);
    let patch = at(&template, json!({"metadata": {"annotations": {STAMP: "a"}}}));
    api.patch(worker.path(), &patch).ok();
}

#[test]
fn it_can_drop_its_managed_fields_and_write_an_extra_annotation() {
    let Confined { ns, api, .. } = confined();
    let web = ns.create(deployment("extra"));
    let patch = Manifest(json!({})).annotation(EXTRA, "a").template_annotation(EXTRA, "a");
    let written = api.patch(web.path(), &patch).ok();
    let mut managers = written["metadata"]["managedFields"].as_array().unwrap().clone();
    managers.retain(|entry| entry["manager"] != "restamp");
    let written = api.patch(web.path(), &at("metadata.managedFields", json!(managers))).ok();
    assert_eq!(written["metadata"]["managedFields"], json!(managers));
}

#[test]
fn a_write_on_an_old_version_is_a_conflict() {
    let Confined { ns, api, .. } = confined();
    let patch = Manifest(at("metadata.resourceVersion", json!("1")));
    for (manifest, key) in [(deployment("stale"), LEDGER), (pod("stale"), PROGRESS)] {
        let patch = patch.clone().annotation(key, "a");
        assert_eq!(api.patch(ns.create(manifest).path(), &patch).status, 409);
    }
}

#[test]
fn it_is_confined_in_every_namespace_served_or_not() {
    let plane = idle_plane();
    let opt_in = Installation::new(plane, &json!({"unlabelled": "opt-in"}));
    let patch = stamp().pod(json!({"hostPID": true}));
    for it in [&confined().installation, &opt_in] {
        let api = it.api().manager("restamp").dry_run();
        let labelled = [None, Some("false"), Some("opt-in")].map(|l| plane.namespace_labelled(l));
        for ns in labelled.iter().chain([&it.home]) {
            let web = ns.create(deployment("web"));
            wait_until("the write to be refused", || {
                let response = api.patch(web.path(), &patch);
                is_denied(&response) || is_guarded(&response)
            });
            api.patch(web.path(), &stamp()).ok();
        }
    }
}

#[test]
fn a_policy_that_only_reports_refuses_nothing() {
    let values = json!({"admissionPolicy": {"actions": ["Warn", "Audit"]}});
    let (ns, it) = (idle_plane().namespace(), Installation::new(idle_plane(), &values));
    let web = ns.create(deployment("web"));
    let (patch, user) = (stamp().pod(json!({"hostPID": true})).to_string(), it.user());
    let write = ["patch", "deploy", web.name(), "--field-manager=restamp", "--dry-run=server"];
    wait_until("a warning", || {
        let output = ns.kubectl(&[&write[..], &["--as", &user, "--patch", &patch]].concat());
        output.status.success() && output.stderr.contains("spec.template.spec")
    });
}

#[test]
fn another_webhook_may_add_to_its_write_and_it_may_not_add_the_same() {
    let api = &confined().api;
    let additions = [
        Manifest(json!({})).annotation("example.com/by", "a").label("by", "a"),
        Manifest(at("spec.paused", json!(true))),
        Manifest(json!({})).template_annotation("sidecar.istio.io/inject", "true"),
        Manifest(at("spec.template.metadata.labels", json!({"injected": "true"}))),
        Manifest(json!({})).pod(json!({"initContainers": [{"name": "mesh", "image": "mesh:1"}]})),
    ];
    for order in [Order::BeforeRestamp, Order::AfterRestamp] {
        let ns = idle_plane().namespace();
        let all = additions.clone();
        let _other = Mutator::comparing(&ns, order, move |object, old| {
            if let Some(name) = old["metadata"]["name"].as_str() {
                let addition = all[name["web-".len()..].parse::<usize>().unwrap()].0.clone();
                *object = Manifest(object.take()).merge(addition).0;
            }
        });
        for (index, Manifest(addition)) in additions.iter().enumerate() {
            let web = ns.create(deployment(&format!("web-{index}")));
            let own = stamp().merge(addition.clone());
            assert_refused(api, "changes", |api| api.patch(web.path(), &own));

            // A write that keeps the stamp must start no rollout.
            let ledger = Manifest(json!({})).annotation(LEDGER, "a");
            let response = api.dry_run().patch(web.path(), &ledger);
            if addition["spec"]["template"].is_object() {
                assert_denied(response, "changes spec.template");
            } else {
                response.ok();
            }

            let written = api.patch(web.path(), &stamp()).ok();
            assert!(holds(&written, &own), "{written} lacks {addition}");
        }
    }
}

#[test]
fn another_webhook_may_label_a_pod_and_mirror_the_helpers_image() {
    let ns = &idle_plane().namespace();
    let values = json!({"image": {"tag": "test"}, "reload": {"namespaces": [ns.name()]}});
    let api = Installation::new(idle_plane(), &values).api().manager("restamp");
    let [labelled, restarted] = ["labelled", "restarted"].map(|name| ns.create(pod(name)));
    let _other = Mutator::comparing(ns, Order::BeforeRestamp, |object, _| {
        if object["metadata"]["name"] == "labelled" {
            object["metadata"]["labels"] = json!({"by": "a"});
            if let Some(image) = object.pointer_mut("/spec/ephemeralContainers/0/image") {
                *image = "mirror/restamp".into();
            }
        } else if object["metadata"]["name"] == "restarted" {
            object["spec"]["containers"][0]["image"] = "mirror/app".into();
        }
    });
    let progress = Manifest(json!({})).annotation(PROGRESS, "a");
    wait_until("the policy to take effect", || {
        is_denied(&api.dry_run().patch(restarted.path(), &progress))
    });
    assert_eq!(api.patch(labelled.path(), &progress).ok()["metadata"]["labels"]["by"], "a");
    let helper = at("spec.ephemeralContainers", json!([{"name": "restamp-1", "image": IMAGE}]));
    let written = api.patch(&format!("{}/ephemeralcontainers", labelled.path()), &helper).ok();
    assert_eq!(written["spec"]["ephemeralContainers"][0]["image"], "mirror/restamp");
}

#[test]
fn it_can_delete_only_a_pod_that_is_not_ready_and_will_be_replaced() {
    let Confined { ns, api, .. } = confined();
    let (api, unlabelled) = (api.dry_run(), idle_plane().namespace_labelled(None));
    let owned = |name, kind| {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": "db", "uid": "1", "controller": true});
        pod(name).merge(json!({"metadata": {"ownerReferences": [owner]}}))
    };
    let broken = ns.create(owned("broken", "StatefulSet"));
    api.delete(broken.path()).ok();

    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    ns.api().patch(&format!("{}/status", broken.path()), &ready).ok();
    let elsewhere = unlabelled.create(owned("broken", "StatefulSet"));
    assert_denied(api.delete(elsewhere.path()), "enabled namespace");
    for pod in [broken, ns.create(pod("bare")), ns.create(owned("job", "Job"))] {
        assert_denied(api.delete(pod.path()), "not ready");
    }
}

#[test]
fn it_can_only_set_a_pod_aside_and_give_it_back_and_evict_and_only_where_it_is_enabled() {
    let Confined { api, .. } = confined();
    let (ns, api) = (idle_plane().namespace(), api.manager("another"));
    let owner = |kind: &str| json!([{"apiVersion": "apps/v1", "kind": kind, "name": "web", "uid": kind, "controller": true}]);
    let metadata = |kind, hash: Option<&str>, aside: Option<&str>| {
        let labels = json!({"pod-template-hash": hash, "restamp.dev/aside": aside});
        json!({"metadata": {"labels": labels, "ownerReferences": owner(kind)}})
    };
    let (aside, back) =
        (metadata("Deployment", None, Some("1")), metadata("ReplicaSet", Some("1"), None));
    let [web, other] = ["web", "other"].map(|name| {
        ns.create(
            pod(name)
                .label("pod-template-hash", "1")
                .merge(json!({"metadata": {"ownerReferences": owner("ReplicaSet")}})),
        )
    });
    let cost =
        |cost| Manifest(json!({})).annotation("controller.kubernetes.io/pod-deletion-cost", cost).0;
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "other"}});
    let evict = || api.dry_run().post(&format!("{}/eviction", other.path()), &eviction);

    for (patch, naming) in [
        (metadata("ReplicaSet", Some("2"), None), "only move a pod"),
        (metadata("Deployment", None, Some("2")), "only move a pod"),
        (metadata("StatefulSet", None, Some("1")), "only move a pod"),
        (json!({"metadata": {"labels": {"app": "db"}}}), "metadata.labels.app"),
        (cost("5"), "lowest deletion cost"),
    ] {
        assert_denied(api.patch(web.path(), &patch), naming);
    }
    api.patch(web.path(), &cost("-2147483648")).ok();
    api.patch(web.path(), &aside).ok();
    evict().ok();

    ns.object().label("restamp.dev/enabled", None);
    wait_until("the label to be missed", || is_denied(&evict()));
    assert_denied(api.patch(other.path(), &aside), "enabled namespaces");
    api.patch(web.path(), &back).ok();
}

#[test]
fn other_accounts_are_not_confined() {
    let web = confined().ns.create(deployment("theirs"));
    assert_eq!(web.patch(json!({"spec": {"replicas": 3}}))["spec"]["replicas"], 3);
}

#[test]
fn it_can_create_only_its_own_secrets_and_lease() {
    let Confined { installation, api, .. } = confined();
    let create = |manifest: Manifest| api.dry_run().create(&installation.home.place(manifest));
    create(secret(&installation.own("key"), &[])).ok();
    create(secret(&installation.own("tls"), &[])).ok();
    assert_denied(create(secret("another", &[])), "Secrets");
    let token = secret(&installation.own("key"), &[])
        .annotation("kubernetes.io/service-account.name", "default")
        .merge(json!({"type": "kubernetes.io/service-account-token"}));
    assert_denied(create(token), "Secrets");

    let lease = |name: &str| {
        Manifest(
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}),
        )
    };
    create(lease(&installation.name)).ok();
    assert_denied(create(lease("another")), "Lease");
}

#[test]
fn it_can_change_only_the_ca_bundle_of_its_webhooks() {
    let Confined { installation, api, .. } = confined();
    let webhooks = installation.webhooks();
    let patch = |operation| api.dry_run().json_patch(webhooks.path(), &json!([operation]));
    let set = |field, value| {
        patch(json!({"op": "add", "path": format!("/webhooks/0/{field}"), "value": value}))
    };
    set("clientConfig/caBundle", json!("YQ==")).ok();
    for (field, value) in [
        ("clientConfig/service/name", json!("another")),
        ("clientConfig", json!({"url": "https://127.0.0.1:1"})),
        ("failurePolicy", json!("Fail")),
        ("namespaceSelector", json!({})),
        ("rules/0/resources/-", json!("replicasets")),
        ("name", json!("another.restamp.dev")),
    ] {
        assert_denied(set(field, value), "caBundle");
    }
    assert_denied(patch(json!({"op": "remove", "path": "/webhooks/0"})), "caBundle");
}

#[test]
fn on_a_pod_it_can_change_only_its_progress() {
    let Confined { ns, api, .. } = confined();
    let pod = ns.create(pod("annotated"));
    let annotate =
        |api: &Api, key| api.patch(pod.path(), &Manifest(json!({})).annotation(key, "a"));
    annotate(api, PROGRESS).ok();
    assert_refused(api, "restamp.dev/reload", |api| annotate(api, "restamp.dev/reload"));
    let image = at("spec.containers", json!([{"name": "app", "image": "app:2"}]));
    assert_refused(api, "spec.containers", |api| api.strategic_patch(pod.path(), &image));
}

#[test]
fn it_can_add_only_an_unprivileged_container_of_its_own_image() {
    let Confined { ns, api, .. } = confined();
    let path = ns.create(pod("debugged")).path().to_owned() + "/ephemeralcontainers";
    let add = |api: &Api, name, image, context| {
        let container = json!({"name": name, "image": image, "securityContext": context});
        api.strategic_patch(&path, &at("spec.ephemeralContainers", json!([container])))
    };
    // Someone else's debugger is no obstacle.
    add(ns.api(), "debugger", "shell:1", json!({"privileged": true})).ok();
    add(api, "restamp-1", IMAGE, json!({"capabilities": {"drop": ["ALL"]}})).ok();
    assert_refused(api, "its own image", |api| add(api, "restamp-2", "shell:1", json!({})));
    for context in [json!({"privileged": true}), json!({"capabilities": {"add": ["SYS_ADMIN"]}})] {
        assert_denied(add(api, "restamp-2", IMAGE, context), "unprivileged");
    }
}
