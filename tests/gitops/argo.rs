use restamp_testkit::Namespace;

use crate::{
    go::flux_argo,
    trial::{Release, Tool, Trial, undisturbed},
};

const DIFFS: [&str; 4] = ["legacy", "structured-merge", "server-side", "server-side-with-webhooks"];

/// Syncs in one way, and compares in all.
struct Argo {
    sync: &'static str,
}

fn out_of_sync(ns: &Namespace, diff: &str, manifests: &str) -> Option<String> {
    flux_argo(ns, &["-diff", diff, "argo", "diff"], manifests)
}

impl Tool for Argo {
    fn apply(&self, ns: &Namespace, release: &Release) {
        flux_argo(ns, &["-sync", self.sync, "argo", "apply"], &release.config_last());
    }

    fn drift(&self, ns: &Namespace, release: &Release) -> Option<String> {
        let reports = undisturbed(ns, || {
            let reports = DIFFS.map(|diff| out_of_sync(ns, diff, &release.config_last()));
            reports.iter().any(Option::is_some).then_some(reports)
        })?;
        assert!(reports.iter().all(Option::is_some), "{DIFFS:?} disagree: {reports:#?}");
        reports.into_iter().flatten().next()
    }
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn a_sync_by_apply_passes_through() {
    Trial::start(Argo { sync: "apply" }).run_all();
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn a_sync_by_server_side_apply_passes_through() {
    Trial::start(Argo { sync: "server-side" }).run_all();
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn a_sync_by_replace_passes_through() {
    Trial::start(Argo { sync: "replace" }).run_all();
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn an_old_stamp_in_git_stays_out_of_sync_but_syncing_it_rolls_nothing() {
    let mut trial = Trial::start(Argo { sync: "apply" });
    trial.change_config();
    let export = trial.export();
    trial.change_config();

    trial.assert_cost("syncing the export", 0, |trial| {
        flux_argo(&trial.ns, &["argo", "apply"], &export);
    });
    assert!(out_of_sync(&trial.ns, "legacy", &export).is_some());
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn pins_are_in_sync_however_it_syncs() {
    for sync in ["apply", "server-side", "replace"] {
        Trial::pinned(Argo { sync }).run_all();
    }
}

#[test]
#[ignore = "needs Go; run make test-flux-argo"]
fn a_first_pod_is_no_drift_to_argo_cd() {
    crate::first_pod::is_no_drift(Argo { sync: "apply" });
}
