//! `plan` gives no all-clear for what it could not see or understand.

use std::process::Command;

use restamp_testkit::{ControlPlane, Value, config_map, deployment, json, run};

use crate::{
    scene::{Scene, wait_for_halt},
    support::*,
};

fn custom(api_version: &str, kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

/// The plan from one set of manifests to another, each beside a reader of `secret/db`.
fn compare(old: &str, new: &str) -> (Value, Option<i32>) {
    let (desk, web) = (Desk::default(), deployment("web").env_from("secret/db").to_string());
    desk.write("old/a.yaml", old)
        .write("new/a.yaml", new)
        .write("old/b.yaml", &web)
        .write("new/b.yaml", &web);
    let output = desk.run("plan --from old -f new -o json");
    (document(&output), output.status.code())
}

#[test]
fn a_change_to_what_writes_a_secret_may_roll_its_readers() {
    let sealed = |value| {
        custom(
            "bitnami.com/v1alpha1",
            "SealedSecret",
            "db",
            json!({"encryptedData": {"password": value}}),
        )
    };
    let external = |value| {
        custom(
            "external-secrets.io/v1",
            "ExternalSecret",
            "vault",
            json!({"target": {"name": "db"}, "dataFrom": [value]}),
        )
    };
    for (old, new) in [(sealed("a"), sealed("b")), (external("a"), external("b"))] {
        let (plan, code) = compare(&old, &new);
        assert_eq!((effects(&plan), code), (vec!["web may-roll".to_owned()], Some(1)), "{new}");
        assert_eq!(compare(&old, &old).1, Some(0));
    }
    let ns = namespace("plan-sealed");
    ns.secret("db", &[("password", PASSWORD)]);
    ns.create(deployment("web").env_from("secret/db"));
    let plan = Cli::admin(ns.plane()).pipe("plan -n plan-sealed -f - -o json", &sealed("a"));
    assert_eq!(effects(&document(&plan)), ["web may-roll"]);
}

#[test]
fn a_changed_helm_release_makes_the_plan_incomplete() {
    let release = |level| {
        custom(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "shop",
            json!({"values": {"level": level}}),
        )
    };
    let (plan, code) = compare(&release("info"), &release("debug"));
    assert_eq!((&plan["incomplete"], code), (&json!(true), Some(1)));
    assert_eq!(compare(&release("info"), &release("info")).1, Some(0));
}

#[test]
fn the_old_side_may_have_the_mistake_that_the_change_repairs() {
    let secret = |value: Value| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"port": value}}).to_string()
    };
    assert_eq!(effects(&compare(&secret(json!(80)), &secret(json!("80"))).0), ["web may-roll"]);
    let removed = deployment("api").merge(json!({"apiVersion": "extensions/v1beta1"}));
    let (plan, code) = compare(&removed.to_string(), &deployment("api").image("app:2").to_string());
    assert_eq!(
        (effects(&plan), code, &plan["warnings"]),
        (vec!["api roll".to_owned()], Some(1), &json!([]))
    );
    assert_eq!(compare("a: [", "").0["incomplete"], true);
}

#[test]
fn a_kustomize_folder_and_a_flux_variable_are_told_what_to_run() {
    let desk = Desk::default();
    desk.write("k/kustomization.yaml", "resources: [shop.yaml]").write("k/shop.yaml", SHOP);
    assert!(error(desk.run("plan --from k -f k")).contains("kubectl kustomize"));
    desk.write("a.yaml", shop_with(&[("replicas: 3", "replicas: ${replicas}")]));
    let message = error(desk.run("plan --from a.yaml -f a.yaml"));
    assert!(message.contains("envsubst") && !message.contains("quotes"), "{message}");
}

#[test]
fn input_that_expands_across_files_or_is_all_tiny_objects_is_refused_within_2_gib() {
    let desk = Desk::default();
    let aliases: String = (0..1000).map(|n| format!("  k{n}: *a\n")).collect();
    for n in 0..30 {
        let head = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c{n}}}\ndata:\n");
        desk.write(
            &format!("wide/{n}.yaml"),
            format!("{head}  a: &a {}\n{aliases}", "x".repeat(100_000)),
        );
    }
    desk.write("tiny.json", format!("[{}{{}}]", r#"{"a":1},"#.repeat(8_000_000)))
        .write("empty.yaml", "");
    for path in ["wide", "tiny.json"] {
        let mut limited: Command = desk.command("/bin/sh");
        limited.args([
            "-c",
            r#"ulimit -d 2097152 && exec "$@""#,
            "sh",
            RESTAMP,
            "plan",
            "--from=empty.yaml",
            "-f",
            path,
        ]);
        assert!(error(run(&mut limited, "")).contains("limit of"), "{path}");
    }
}

#[test]
fn workloads_that_cannot_be_listed_are_an_error() {
    let (ns, rbac) = (
        ControlPlane::shared().namespace_named("plan-blind", None),
        "rbac.authorization.k8s.io/v1",
    );
    let rule = json!({"apiGroups": ["", "apps"], "resources": ["configmaps", "statefulsets"], "verbs": ["list"]});
    ns.create(
        json!({"apiVersion": rbac, "kind": "Role", "metadata": {"name": "few"}, "rules": [rule]}),
    );
    ns.kubectl(&["create", "rolebinding", "few", "--role=few", "--user=blind"]).ok();
    restamp_testkit::wait_until("the binding", || {
        ns.kubectl(&["auth", "can-i", "list", "sts", "--as=blind"]).status.success()
    });
    let plan = Cli::admin(ns.plane())
        .pipe("plan -n plan-blind -f - --as blind", &config_map("a", &[]).to_string());
    assert!(error(plan).contains("deployments.apps"));
}

#[test]
fn a_null_that_the_server_defaults_is_no_change_and_a_real_one_names_its_field() {
    let ns = namespace("plan-null");
    ns.config_map("app", &[]);
    let mut manifest = deployment("web").volume("configmap/app").0;
    let mode = "/spec/template/spec/volumes/0/configMap";
    manifest.pointer_mut(mode).unwrap()["defaultMode"] = Value::Null;
    ns.kubectl_with_input(&["apply", "--server-side", "-f", "-"], &manifest.to_string()).ok();
    let plan = |manifest: &Value| {
        document(
            &Cli::admin(ns.plane()).pipe("plan -n plan-null -f - -o json", &manifest.to_string()),
        )
    };
    assert_eq!(plan(&manifest)["workloads"], json!([]));
    manifest.pointer_mut(mode).unwrap()["defaultMode"] = json!(0o400);
    assert_eq!(
        plan(&manifest)["workloads"][0]["templateField"],
        "spec.volumes[0].configMap.defaultMode"
    );
}

#[test]
fn a_new_image_for_a_halted_workload_is_said_to_take_the_halted_config() {
    let scene = Scene::start("plan-halt");
    let readers = scene.readers("web", 2, &["configmap/a"]);
    scene.a.set("a", BAD);
    let manifest =
        deployment(wait_for_halt(&readers).1[0].name()).env_from("configmap/a").image("app:2");
    let plan = scene.team.pipe("plan -n plan-halt -f -", &manifest.to_string());
    assert!(plan.stdout.contains("which is halted"), "{}", transcript(&plan));
}
