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

struct Confined {
    installation: Installation,
    /// Where it may reload.
    ns: Namespace,
    api: Api,
}

fn confined() -> &'static Confined {
    static CONFINED: LazyLock<Confined> = LazyLock::new(|| {
        let ns = idle_plane().namespace_labelled(None);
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
                is_denied(&api.dry_run().patch(path, &label))
            });
        }
        Confined { installation, ns, api }
    });
    &CONFINED
}

pub fn is_denied(response: &Response) -> bool {
    response.status == 403 && response.body.to_string().contains("denied request: restamp may")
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
            let patch = Manifest(json!({})).annotation(LEDGER, "a");
            let mut patch = patch.merge(at(&path, json!({}))).0;
            *patch.pointer_mut(&format!("/{}", path.replace('.', "/"))).unwrap() = value;
            assert_denied(api.patch(workload.path(), &patch), &format!("changes {path}"));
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
fn another_webhooks_change_to_its_write_is_denied_unless_it_changes_nothing() {
    let api = &confined().api;
    let ns = idle_plane().namespace_labelled(None);
    let older = ns.create(deployment("older"));
    let _injector = Mutator::start(&ns, Order::AfterRestamp, |workload| {
        workload["spec"]["template"]["metadata"]["labels"]["injected"] = "true".into();
    });
    let newer = ns.create(deployment("newer"));
    let patch = Manifest(json!({})).annotation(LEDGER, "a");
    api.patch(newer.path(), &patch).ok();
    assert_denied(api.patch(older.path(), &patch), "changes spec.template.metadata.labels");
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
    let annotate = |key| api.patch(pod.path(), &Manifest(json!({})).annotation(key, "a"));
    annotate("restamp.dev/progress").ok();
    assert_denied(annotate("restamp.dev/reload"), "restamp.dev/reload");
    let image = at("spec.containers", json!([{"name": "app", "image": "app:2"}]));
    assert_denied(api.strategic_patch(pod.path(), &image), "spec.containers");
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
    for (image, context) in [
        ("shell:1", json!({})),
        (IMAGE, json!({"privileged": true})),
        (IMAGE, json!({"capabilities": {"add": ["SYS_ADMIN"]}})),
    ] {
        assert_denied(add(api, "restamp-2", image, context), "unprivileged");
    }
}
