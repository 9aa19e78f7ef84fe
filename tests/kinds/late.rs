//! Kinds that come and go while restamp runs.

use restamp_testkit::{ControlPlane, Restamp, wait_until};

use crate::{
    cluster::{BINARY, install_crds, on_crds, template_changes, wait_for_template_changes},
    samples,
};

#[test]
fn kinds_are_used_once_they_appear_and_again_after_being_removed() {
    let plane = ControlPlane::start();
    let kinds = plane.scratch().write("kinds.yaml", samples::documented_kinds_file());
    let restamp = Restamp::builder(BINARY, &plane)
        .flag("--kinds-file", kinds.to_str().unwrap())
        .flag("--watch-timeout", "2s")
        .start();
    let ns = plane.namespace();
    let config = ns.config_map("app", &[("level", "info")]);

    for level in ["debug", "trace"] {
        install_crds(&plane);
        let all = samples::built_in().into_iter().chain([samples::worker_pool()]);
        let workloads: Vec<_> = all.map(|sample| ns.create(sample)).collect();
        wait_until("all to be tracked", || workloads.iter().all(|one| one.ledger().is_some()));

        config.set("level", level);
        workloads.iter().for_each(|workload| wait_for_template_changes(workload, 1));
        ns.settle();
        assert_eq!(workloads.iter().map(template_changes).collect::<Vec<_>>(), [1; 6]);

        on_crds(&plane, &["delete"]);
        ns.settle();
        assert!(restamp.is_ready() && restamp.ops().get("/livez").is_ok());
    }
}
