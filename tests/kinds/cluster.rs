//! A control plane with the CRDs, and a restamp for each test.

use std::{env, path::PathBuf, sync::Once};

use restamp_testkit::{
    ControlPlane, Namespace, Restamp, RestampBuilder, Value, Workload, repository, wait_for_eq,
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_restamp");

/// Those that their projects publish, and that `RESTAMP_TEST_CRDS` must therefore hold.
const PUBLISHED: [&str; 4] = [
    "argo-rollouts-rollout.yaml",
    "knative-service.yaml",
    "kruise-cloneset.yaml",
    "secretproviderclasspodstatus.yaml",
];
const STAND_INS: [&str; 2] = ["openshift-deploymentconfig.yaml", "worker-pool.yaml"];

/// Runs `kubectl VERB` on every CRD.
pub fn on_crds(plane: &ControlPlane, verb: &[&str]) {
    let outlines = repository().join("tests/kinds/crds");
    let published = env::var_os("RESTAMP_TEST_CRDS").map_or(outlines.clone(), PathBuf::from);
    let files = PUBLISHED.map(|name| published.join(name));
    let files = files.into_iter().chain(STAND_INS.map(|name| outlines.join(name)));
    let flags: Vec<_> = files.map(|file| format!("--filename={}", file.display())).collect();
    plane.kubectl(&[verb, &flags.iter().map(String::as_str).collect::<Vec<_>>()].concat()).ok();
}

pub fn install_crds(plane: &ControlPlane) {
    on_crds(plane, &["create", "--validate=false"]);
    plane.wait_for_crds();
}

/// A namespace with this label, and a restamp for it that has yet to be started.
pub fn prepare(label: &str) -> (Namespace, RestampBuilder) {
    static INSTALLED: Once = Once::new();
    let plane = ControlPlane::shared();
    INSTALLED.call_once(|| install_crds(plane));
    let ns = plane.namespace_labelled(Some(label));
    let restamp = Restamp::builder(BINARY, plane).only(&[&ns]);
    (ns, restamp)
}

pub fn start() -> (Namespace, Restamp) {
    let (ns, restamp) = prepare("true");
    (ns, restamp.start())
}

/// A custom resource's generation ignores its metadata and status, so it counts new templates.
pub fn template_changes(workload: &Workload) -> u64 {
    workload.get()["metadata"]["generation"].as_u64().unwrap() - 1
}

#[track_caller]
pub fn wait_for_template_changes(workload: &Workload, count: u64) {
    wait_for_eq(&format!("the template changes of {}", workload.path()), count, || {
        template_changes(workload)
    });
}

/// The state that `restamp status` gives a workload, and whether `restamp wait` passes it.
/// That takes a renewal of the Lease, so `wait` is given time for two.
pub fn verdict(restamp: &Restamp, ns: &Namespace, workload: &str) -> (String, bool) {
    let run = |words: &[&str]| restamp.run(&[words, &[workload, "-n", ns.name()]].concat());
    let explained: Value = serde_json::from_str(&run(&["explain", "-o", "json"]).ok()).unwrap();
    let state = explained["state"].as_str().unwrap_or_else(|| panic!("{explained:#}"));
    (state.to_owned(), run(&["wait", "--timeout", "4s"]).status.success())
}
