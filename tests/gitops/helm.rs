use restamp_testkit::{Namespace, Output, json, repository, run, tool, until_not_overtaken};

use crate::{
    kubectl::Kubectl,
    trial::{Release, Tool, Trial},
};

pub const SERVER_SIDE: &[&str] = &["--server-side=true"];
/// Helm 3's way.
pub const CLIENT_SIDE: &[&str] = &["--server-side=false"];
pub const FORCE_REPLACE: &[&str] = &["--server-side=false", "--force-replace"];

pub struct Helm {
    flags: &'static [&'static str],
    /// The chart hashes its config into the pod template itself.
    checksum: bool,
}

impl Helm {
    pub fn with(flags: &'static [&'static str]) -> Self {
        Self { flags, checksum: false }
    }

    pub fn on_chart(&self, ns: &Namespace, verb: &[&str], release: &Release) -> Output {
        let values = json!({
            "level": release.level,
            "image": release.image(),
            "replicas": release.replicas,
            "workloads": release.workloads,
            "checksum": self.checksum,
        });
        let mut helm = ns.plane().command(tool("helm"));
        helm.args(verb).arg("app").arg(repository().join("tests/gitops/chart"));
        run(helm.args(["--namespace", ns.name(), "--values=-"]), &values.to_string())
    }

    fn roll_back(&self, ns: &Namespace, revision: &str) {
        let mut helm = ns.plane().command(tool("helm"));
        helm.args(["rollback", "app", revision, "--namespace", ns.name()]).args(self.flags);
        until_not_overtaken(|| run(&mut helm, "")).ok();
    }
}

fn deployed_revision(ns: &Namespace) -> String {
    let secrets = ns.list("v1", "Secret");
    let mut labels = secrets.iter().map(|secret| &secret["metadata"]["labels"]);
    let deployed = labels.find(|labels| labels["status"] == "deployed").expect("a release");
    deployed["version"].as_str().unwrap().to_owned()
}

impl Tool for Helm {
    fn apply(&self, ns: &Namespace, release: &Release) {
        let verb = [&["upgrade", "--install"], self.flags].concat();
        until_not_overtaken(|| self.on_chart(ns, &verb, release)).ok();
    }

    /// Helm has no diff of its own.
    fn drift(&self, ns: &Namespace, release: &Release) -> Option<String> {
        Kubectl::Apply.diff(ns, &self.on_chart(ns, &["template"], release).ok())
    }
}

/// Each is an upgrade to this version of the image with a change of config, and its rollback.
fn rolls_back_to_the_old_replica_set(trial: &Trial<Helm>, versions: &[u32]) {
    let templates = || trial.workloads().map(|web| web.get()["spec"]["template"].take());
    let replica_sets = || trial.workloads().map(|web| web.revisions().len());
    let (before, revision) = (templates(), deployed_revision(&trial.ns));
    for &version in versions {
        let (next, known) = (Release { level: 9, version, ..trial.release }, replica_sets());
        trial.assert_cost("the upgrade", 1, |trial| trial.tool.apply(&trial.ns, &next));
        trial.assert_cost("the rollback", 1, |trial| trial.tool.roll_back(&trial.ns, &revision));
        assert_eq!(templates(), before);
        assert_eq!(replica_sets(), known.map(|count| count + 1));
    }
}

#[test]
fn a_server_side_upgrade_and_its_rollback_pass_through() {
    let trial = Trial::start(Helm::with(SERVER_SIDE));
    rolls_back_to_the_old_replica_set(&trial, &[1, 9]);
    trial.run_all();
}

#[test]
fn a_client_side_upgrade_and_its_rollback_pass_through() {
    let trial = Trial::start(Helm::with(CLIENT_SIDE));
    rolls_back_to_the_old_replica_set(&trial, &[9]);
    trial.run_all();
}

#[test]
fn force_replace_and_its_rollback_pass_through() {
    let trial = Trial::start(Helm::with(FORCE_REPLACE));
    rolls_back_to_the_old_replica_set(&trial, &[9]);
    trial.run_all();
}

#[test]
fn a_charts_own_checksum_adds_no_rollout() {
    let mut trial = Trial::start(Helm { flags: SERVER_SIDE, checksum: true });
    trial.change_config();
    trial.apply_again();
    trial.change_config_and_image(1);
}

#[test]
fn pins_are_no_drift_and_a_rollback_returns_to_the_old_ones() {
    let mut trial = Trial::pinned(Helm::with(SERVER_SIDE));
    trial.change_config();
    rolls_back_to_the_old_replica_set(&trial, &[9]);
    trial.assert_no_drift("after a rollback");
}

#[test]
fn a_first_pod_is_no_drift_to_helm() {
    crate::first_pod::is_no_drift(Helm::with(&[]));
}
