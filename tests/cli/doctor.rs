//! `doctor`, of a sound installation and of each way to break one.

use restamp_testkit::{ControlPlane, Object, Restamp, json, path, wait_for_eq, wait_until};

use crate::support::*;

const WEBHOOKS: (&str, &str) = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");

/// The checks with this result. A failure must come with its fix.
fn checks(cli: &Cli, name: &str, result: &str) -> Vec<String> {
    let output = cli.run(&format!("doctor --name {name} -o json"));
    let all = document(&output)["checks"].as_array().unwrap().clone();
    let failed: Vec<_> = all.iter().filter(|check| check["result"] == "failed").collect();
    assert!(failed.iter().all(|check| check["fix"].is_string()), "{failed:?}");
    assert_eq!(output.status.code(), Some(i32::from(!failed.is_empty())));
    all.iter()
        .filter(|check| check["result"] == result)
        .map(|check| check["check"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_sound_installation_is_found_and_passes_and_a_viewer_is_told_what_is_unknown() {
    let ns = namespace("doctor");
    let found = Cli::admin(ns.plane()).json("doctor");
    let results = found["checks"]
        .as_array()
        .unwrap()
        .iter()
        .take(8)
        .map(|check| json!([check["check"], check["result"]]));
    let expected = [
        "cluster",
        "registered",
        "trusted",
        "reachable",
        "leader",
        "rights",
        "namespaces",
        "records",
    ];
    assert_eq!(
        results.collect::<Vec<_>>(),
        expected.map(|check| json!([check, "ok"])),
        "{found:#}"
    );
    let viewer = Cli::viewer(ns.plane(), "doctor-viewer", Some("doctor"));
    assert_eq!(
        checks(&viewer, Restamp::shared(RESTAMP).name(), "unknown"),
        ["registered", "reachable", "leader", "rights", "namespaces", "records", "policy", "halts"]
    );
}

#[test]
fn each_fault_fails_its_own_check() {
    let (ns, options) = private_namespace("faults");
    let restamp = options.start();
    let (plane, admin) = (ns.plane(), Cli::admin(ns.plane()));
    let expect = |failed: &[&str]| {
        wait_for_eq("the failed checks", failed.to_vec(), || checks(&admin, "faults", "failed"))
    };
    expect(&[]);
    let role = Object::at(plane, path("rbac.authorization.k8s.io/v1", "ClusterRole", "", "faults"));
    let mut rules = role.get()["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["pods/eviction"]));
    role.patch(json!({"rules": rules}));
    wait_until("a warning", || checks(&admin, "faults", "warning").contains(&"rights".into()));
    let said = admin.run("doctor --name faults").stdout;
    assert!(said.contains("may not create pods/eviction in faults, so a change can"), "{said}");
    plane.kubectl(&["delete", "rolebinding", "faults-own", "-n", "faults-system"]).ok();
    restamp.kill();
    expect(&["reachable", "leader", "rights"]);

    let configuration = Object::at(plane, path(WEBHOOKS.0, WEBHOOKS.1, "", "faults"));
    let untrusting = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    plane.api().json_patch(configuration.path(), &untrusting).ok();
    expect(&["trusted", "leader", "rights"]);
}

#[test]
fn with_nothing_installed_it_says_so() {
    let failed = checks(&Cli::admin(ControlPlane::shared()), "absent", "failed");
    assert_eq!(failed, ["registered", "leader"]);
    // The lines before and after these depend on the port, and on other tests' namespaces.
    let text = Cli::admin(ControlPlane::shared()).run("doctor --name absent -n default").stdout;
    insta::assert_snapshot!("absent", text.lines().skip(1).take(5).collect::<Vec<_>>().join("\n"));
}
