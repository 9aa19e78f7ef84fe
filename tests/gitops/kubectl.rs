use restamp_testkit::{Namespace, wait_for};

use crate::trial::{Release, Tool, Trial};

#[derive(Clone, Copy)]
pub enum Kubectl {
    Apply,
    ServerSideApply,
    Replace,
}

impl Kubectl {
    pub fn send(self, ns: &Namespace, manifests: &str) {
        let verb: &[&str] = match self {
            Self::Apply => &["apply"],
            Self::ServerSideApply => &["apply", "--server-side"],
            Self::Replace => &["replace"],
        };
        ns.kubectl_write(verb, manifests);
    }

    pub fn diff(self, ns: &Namespace, manifests: &str) -> Option<String> {
        let side = format!("--server-side={}", matches!(self, Self::ServerSideApply));
        // kubectl reads an object and then makes a dry run, and shows any write in between as a difference.
        let output = wait_for("a diff of objects that stood still", || {
            let output = ns.kubectl_with_input(&["diff", &side, "--filename=-"], manifests);
            (!output.stdout.contains("\n+  resourceVersion:")).then_some(output)
        });
        if output.status.code() == Some(1) {
            return Some(output.stdout);
        }
        output.ok();
        None
    }
}

impl Tool for Kubectl {
    fn apply(&self, ns: &Namespace, release: &Release) {
        if let Self::Replace = self {
            for object in [release.config()].into_iter().chain(release.deployments()) {
                ns.plane().ensure(&ns.place(object));
            }
        }
        self.send(ns, &release.config_first());
    }

    fn drift(&self, ns: &Namespace, release: &Release) -> Option<String> {
        self.diff(ns, &release.config_first())
    }
}

#[test]
fn client_side_apply_passes_through_with_pins() {
    Trial::pinned(Kubectl::Apply).run_all();
}

#[test]
fn server_side_apply_passes_through_with_pins() {
    Trial::pinned(Kubectl::ServerSideApply).run_all();
}

#[test]
fn replace_passes_through_with_pins() {
    Trial::pinned(Kubectl::Replace).run_all();
}

#[test]
fn a_workload_listed_before_its_config_costs_two_rollouts_when_both_change() {
    let trial = Trial::start(Kubectl::Apply);
    let next = Release { level: 2, version: 2, ..trial.release };
    trial.assert_cost("the costly order", 2, |trial| {
        trial.tool.send(&trial.ns, &next.config_last());
        // Kubernetes would otherwise be free to skip the first template.
        trial.workloads().iter().for_each(|workload| workload.wait_for_rollouts(1));
    });
}

#[test]
fn an_export_with_an_old_stamp_neither_conflicts_nor_drifts_nor_rolls() {
    for kubectl in [Kubectl::Apply, Kubectl::ServerSideApply] {
        let mut trial = Trial::start(kubectl);
        trial.change_config();
        let export = trial.export();
        trial.change_config();

        trial.assert_cost("applying the export", 0, |trial| kubectl.send(&trial.ns, &export));
        assert_eq!(kubectl.diff(&trial.ns, &export), None);
    }
}
