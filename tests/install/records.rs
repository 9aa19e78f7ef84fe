//! The ConfigChange definition: who installs it, and who may write records.

use restamp_testkit::{
    ControlPlane, Object, Restamp, Value, json, path, repository, run, tool, wait_until,
};

use crate::{
    chart::{self, render},
    installation::{Installation, plane_builder, webhook_configuration},
};

const RESTAMP: &str = env!("CARGO_BIN_EXE_restamp");
const RECORDS: &str = "configchanges.restamp.dev";

fn definition(plane: &ControlPlane) -> Object {
    Object::at(plane, path("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", RECORDS))
}

fn is_served(plane: &ControlPlane) -> bool {
    plane.api().get("/apis/restamp.dev/v1alpha1/configchanges").is_ok()
}

fn record() -> Value {
    json!({
        "apiVersion": "restamp.dev/v1alpha1",
        "kind": "ConfigChange",
        "metadata": {"name": "app-1"},
        "spec": {"source": "configmap/app", "keys": ["level"], "time": "2020-01-31T08:00:00.5Z"},
        "status": {
            "phase": "Halted",
            "message": "it broke deployment/web",
            "counts": {"readers": 9, "succeeded": 0, "failed": 2},
            "readers": [{"workload": "deployment/web", "outcome": "Later", "later": 1}],
            "later": {"field": true},
        },
    })
}

#[test]
fn the_binary_and_the_manifests_hold_the_same_definition() {
    let read = |file| std::fs::read_to_string(repository().join(file)).unwrap();
    for copy in ["manifests/base/crd.yaml", "manifests/chart/files/crd.yaml"] {
        assert!(read(copy) == read("src/serve/crd.yaml"), "copy src/serve/crd.yaml to {copy}");
    }
}

#[test]
fn a_value_leaves_the_definition_out() {
    let objects = render(&json!({"crd": {"install": false}}));
    assert!(objects.iter().all(|object| object["kind"] != "CustomResourceDefinition"));
}

#[test]
fn an_upgrade_from_the_first_release_installs_it_and_other_installations_share_it() {
    let plane = plane_builder().without_controller_manager().start();
    plane.namespace_named("restamp-system", None);
    let helm = |words: &[&str]| {
        run(plane.command(tool("helm")).args(words).arg("--namespace=restamp-system"), "").ok()
    };
    // What `helm package` made of the chart as it was released.
    let released = repository().join("tests/install/restamp-0.1.0.tgz");
    helm(&["install", "restamp", released.to_str().unwrap()]);
    assert!(!is_served(&plane));

    // This flag hides the new chart's defaults from its templates.
    let chart = chart::path();
    let upgrade = ["upgrade", "restamp", chart.to_str().unwrap(), "--reuse-values"];
    helm(&upgrade);
    wait_until("records to be served", || is_served(&plane));
    let ns = plane.namespace_labelled(None);
    let stored = plane.api().create(&ns.place(record())).ok();

    let second = Installation::new(&plane, &json!({"namespaces": [ns.name()]}));
    wait_until("its right to write records", || second.may("patch", RECORDS, ns.name(), "app-1"));
    assert!(!second.may("patch", RECORDS, "default", "app-1"));
    second.uninstall();
    helm(&upgrade);
    assert!(helm(&["get", "manifest", "restamp"]).contains("kind: CustomResourceDefinition"));
    wait_until("the release's definition to be kept from other tools", || {
        plane.api().dry_run().delete(definition(&plane).path()).status == 403
    });

    helm(&["uninstall", "restamp"]);
    assert_eq!(definition(&plane).get()["metadata"].get("deletionTimestamp"), None);
    assert_eq!(ns.list("restamp.dev/v1alpha1", "ConfigChange"), [stored]);
    helm(&["install", "restamp", chart.to_str().unwrap()]);
}

#[test]
fn restamp_writes_records_under_its_policies_and_users_only_read_them() {
    // The controller manager aggregates the roles.
    let plane = plane_builder().start();
    let ns = plane.namespace_labelled(None);
    let it = Installation::new(&plane, &json!({"reload": {"namespaces": [ns.name()]}}));
    let api = it.api().manager("restamp");
    wait_until("records to be served", || is_served(&plane));
    wait_until("the policies to take effect", || {
        let label = json!({"metadata": {"labels": {"probe": "x"}}});
        let answer = api.dry_run().patch(it.webhooks().path(), &label);
        answer.body.to_string().contains("restamp may")
    });
    let mut record = ns.place(record());
    api.force_apply(&record).ok();
    record["status"]["counts"]["succeeded"] = 1.into();
    assert_eq!(api.force_apply(&record).ok()["status"], record["status"]);

    for role in ["view", "edit", "admin"] {
        let (binding, user) = (format!("--clusterrole={role}"), format!("--user={role}"));
        ns.kubectl(&["create", "rolebinding", role, &binding, &user]).ok();
        let kubectl = |words: &[&str]| {
            ns.kubectl_with_input(&[words, &["--as", role]].concat(), &record.to_string())
        };
        wait_until("the role to be aggregated", || kubectl(&["get", RECORDS]).status.success());
        for words in [
            &["create", "--filename=-"][..],
            &["replace", "--filename=-"],
            &["patch", RECORDS, "app-1", "--type=merge", r#"--patch={"status":null}"#],
            &["delete", RECORDS, "app-1"],
        ] {
            assert!(kubectl(words).stderr.contains("orbidden"), "{role} may {}", words[0]);
        }
    }

    let table = ns.kubectl(&["get", "cfgchange"]).ok();
    let table = table.split_whitespace().collect::<Vec<_>>().join(" ");
    let start = r#"NAME SOURCE KEYS PHASE READERS SUCCEEDED FAILED AGE MESSAGE app-1 configmap/app ["level"] Halted 9 1 2 "#;
    assert!(table.starts_with(start) && table.ends_with("it broke deployment/web"), "{table}");
    api.delete(&path("restamp.dev/v1alpha1", "ConfigChange", ns.name(), "app-1")).ok();
}

#[test]
fn serve_installs_it_before_it_is_ready_and_leaves_anothers_alone() {
    let plane = plane_builder().without_controller_manager().start();
    let restamp = Restamp::builder(RESTAMP, &plane).as_admin().without_crd().start();
    assert!(is_served(&plane));

    let short_names = || definition(&plane).get()["spec"]["names"]["shortNames"].take();
    let rename = || definition(&plane).patch(json!({"spec": {"names": {"shortNames": ["old"]}}}));
    rename();
    restamp.restart();
    assert_eq!(short_names(), json!(["cfgchange"]));

    rename();
    definition(&plane).label("app.kubernetes.io/managed-by", "Helm");
    restamp.restart();
    assert_eq!(short_names(), json!(["old"]));
}

#[test]
fn deleting_the_base_leaves_the_records_to_other_installations() {
    let plane = plane_builder().without_controller_manager().start();
    let base = repository().join("manifests/base");
    let kubectl =
        |words: &[&str]| plane.kubectl(&[words, &["--kustomize", base.to_str().unwrap()]].concat());
    // No controller empties the namespace, so it is left terminating.
    let delete = || kubectl(&["delete", "--ignore-not-found", "--wait=false"]);
    let may_delete = || plane.api().dry_run().delete(definition(&plane).path()).is_ok();
    kubectl(&["apply"]).ok();
    wait_until("records to be served", || is_served(&plane));
    let ns = plane.namespace_labelled(None);
    let stored = plane.api().create(&ns.place(record())).ok();
    let other = Installation::new(&plane, &json!({"namespaces": [ns.name()]}));
    wait_until("the definition to be kept", || !may_delete());

    // The second time, only the other installation's policy is left.
    for _ in 0..2 {
        let refusal = delete().stderr;
        assert!(refusal.contains(&format!("{} keeps its records", other.name)), "{refusal}");
        assert_eq!(plane.api().get(webhook_configuration(&plane, "restamp").path()).status, 404);
        assert_eq!(definition(&plane).get()["metadata"].get("deletionTimestamp"), None);
        assert_eq!(ns.list("restamp.dev/v1alpha1", "ConfigChange"), std::slice::from_ref(&stored));
    }

    // The last installation takes the definition with it.
    let objects = chart::kustomize("manifests/base");
    let admission = objects.iter().filter(|o| o["apiVersion"] == "admissionregistration.k8s.io/v1");
    admission.for_each(|object| plane.ensure(object));
    other.uninstall();
    wait_until("the definition to be released", may_delete);
    delete().ok();
    wait_until("the definition to go", || plane.api().get(definition(&plane).path()).status == 404);
}
