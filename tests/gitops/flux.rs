use restamp_testkit::Namespace;

use crate::{
    go::flux_argo,
    kubectl::Kubectl,
    trial::{Release, Tool, Trial},
};

struct Flux;

impl Tool for Flux {
    fn apply(&self, ns: &Namespace, release: &Release) {
        flux_argo(ns, &["flux", "apply"], &release.config_last());
    }

    fn drift(&self, ns: &Namespace, release: &Release) -> Option<String> {
        flux_argo(ns, &["flux", "diff"], &release.config_last())
    }
}

fn assert_reconciles_without_a_write(ns: &Namespace, manifests: &str) {
    let actions = flux_argo(ns, &["flux", "apply"], manifests).unwrap();
    assert!(actions.lines().all(|line| line.ends_with(" unchanged")), "{actions}");
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn flux_passes_through() {
    Trial::start(Flux).run_all();
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn taking_over_a_stamp_that_kubectl_owns_rolls_nothing() {
    let mut trial = Trial::start(Kubectl::Apply);
    trial.change_config();
    trial.change_config();
    trial.assert_cost("an undo", 1, |trial| {
        trial.ns.kubectl(&["rollout", "undo", "deployment/adopted", "deployment/created"]).ok();
    });

    trial.assert_cost("the takeover", 0, |trial| Flux.apply(&trial.ns, &trial.release));
    assert_reconciles_without_a_write(&trial.ns, &trial.release.config_last());
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn an_old_stamp_in_git_is_no_drift_to_flux() {
    let mut trial = Trial::start(Flux);
    trial.change_config();
    let export = trial.export();
    trial.change_config();

    trial.assert_cost("applying the export", 0, |trial| {
        flux_argo(&trial.ns, &["flux", "apply"], &export);
    });
    assert_reconciles_without_a_write(&trial.ns, &export);
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn pins_are_no_drift_to_flux() {
    Trial::pinned(Flux).run_all();
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn a_first_pod_is_no_drift_to_flux() {
    crate::first_pod::is_no_drift(Flux);
}
