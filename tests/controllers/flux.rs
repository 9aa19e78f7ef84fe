//! Flux's kustomize-controller. The test stands in for its source-controller.

use std::{fs, process::Command};

use restamp_testkit::{Manifest, Value, Workload, config_map, json, run, wait_until};
use sha2::{Digest, Sha256};

use crate::{
    files,
    rig::{BAD, NEW, OLD, Rig, plane, reader, wait_for_field},
};

const SOURCES: &str = "source.toolkit.fluxcd.io";

struct Flux {
    rig: Rig,
    repository: Workload,
    url: String,
}

fn define_sources() {
    let plane = plane("FLUX");
    let kinds = [
        ("GitRepository", "gitrepositories"),
        ("OCIRepository", "ocirepositories"),
        ("Bucket", "buckets"),
        ("ExternalArtifact", "externalartifacts"),
    ];
    for (kind, plural) in kinds {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        plane.ensure(&json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{SOURCES}")},
            "spec": {
                "group": SOURCES, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        }));
        wait_until("the kind to be served", || {
            plane.api().get(&format!("/apis/{SOURCES}/v1/{plural}")).is_ok()
        });
    }
}

impl Flux {
    fn start(quiet_period: &str) -> Self {
        define_sources();
        let mut rig = Rig::new("FLUX", |options| options.flag("--quiet-period", quiet_period));
        let mut command = rig.command("FLUX_BIN");
        command.args([
            "--watch-all-namespaces=false",
            "--metrics-addr=0",
            "--health-addr=0",
            "--requeue-dependency=3s",
        ]);
        rig.spawn(command.env("RUNTIME_NAMESPACE", rig.ns.name()));
        let repository = json!({"apiVersion": format!("{SOURCES}/v1"), "kind": "GitRepository", "metadata": {"name": "git"}});
        Self { repository: rig.ns.create(repository), url: files::serve(&rig.files), rig }
    }

    /// Publishes the ConfigMap in the folder `config` and the workload in `app`. Returns the revision.
    fn push(&self, level: &str, workload: &Manifest) -> String {
        let files = &self.rig.files;
        for (folder, manifest) in
            [("config", &config_map("app", &[("level", level)])), ("app", workload)]
        {
            fs::create_dir_all(files.path().join(folder)).unwrap();
            files.write(&format!("{folder}/object.yaml"), self.rig.ns.place(manifest).to_string());
        }
        let name = files.unique("archive");
        run(
            Command::new("tar").args(["czf", &name, "config", "app"]).current_dir(files.path()),
            "",
        )
        .ok();
        let digest: String = Sha256::digest(fs::read(files.path().join(&name)).unwrap())
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let revision = format!("main@sha256:{digest}");
        self.repository.patch(json!({"status": {"artifact": {
            "path": name, "url": format!("{}/{name}", self.url), "revision": revision,
            "digest": format!("sha256:{digest}"), "lastUpdateTime": "2026-01-01T00:00:00Z",
        }}}));
        revision
    }

    fn kustomization(&self, name: &str, more: Value) -> Workload {
        let spec = json!({"interval": "2s", "prune": true, "wait": true, "timeout": "30s", "sourceRef": {"kind": "GitRepository", "name": "git"}});
        let head = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": name}, "spec": spec});
        self.rig.ns.create(Manifest(head).merge(json!({"spec": more})))
    }
}

const APPLIED: &str = "/status/lastAppliedRevision";

#[test]
#[ignore = "needs Flux"]
fn with_apply_and_depends_on_its_health_check_sees_a_config_change_and_fails_a_bad_one() {
    let flux = Flux::start("1h");
    flux.rig.ns.object().annotate("restamp.dev/pin", "all");
    let manifest = reader("web").annotation("restamp.dev/with-apply", "true");
    let first = flux.push(OLD, &manifest);
    flux.kustomization("config", json!({"path": "config"}));
    let app = flux.kustomization("app", json!({"path": "app", "dependsOn": [{"name": "config"}]}));
    wait_for_field(&app, APPLIED, first);
    let web = flux.rig.ns.workload(manifest.clone());

    let good = flux.push(NEW, &manifest);
    wait_for_field(&app, APPLIED, good.clone());
    assert_eq!(web.rollouts(), 1);
    web.wait_until_holding("level", &[NEW]);

    flux.push(BAD, &manifest);
    wait_until("the health check to fail", || {
        app.get()["status"]["conditions"].to_string().contains("HealthCheckFailed")
    });
    assert_eq!(app.get().pointer(APPLIED), Some(&json!(good)));
}

/// It makes every dry run of a Kustomization before any write, so the workload looks unchanged.
#[test]
#[ignore = "needs Flux"]
fn within_one_kustomization_with_apply_acts_only_at_the_next_reconcile() {
    let flux = Flux::start("1h");
    let manifest = reader("web").annotation("restamp.dev/with-apply", "true");
    let first = flux.push(OLD, &manifest);
    let all = flux.kustomization("all", json!({"interval": "1h"}));
    wait_for_field(&all, APPLIED, first);
    let web = flux.rig.ns.workload(manifest.clone());
    wait_for_field(&all, APPLIED, flux.push(NEW, &manifest));
    assert_eq!(web.rollouts(), 0);
    all.annotate("reconcile.fluxcd.io/requestedAt", "now");
    web.wait_for_rollouts(1);
}

/// `--requeue-dependency` is 3 s here. docs/gitops.md gives the quiet period for its default.
#[test]
#[ignore = "needs Flux"]
fn with_depends_on_a_quiet_period_that_outlasts_the_requeue_makes_one_rollout() {
    let flux = Flux::start("30s");
    let first = flux.push(OLD, &reader("web"));
    flux.kustomization("config", json!({"path": "config"}));
    let app = flux.kustomization("app", json!({"path": "app", "dependsOn": [{"name": "config"}]}));
    wait_for_field(&app, APPLIED, first);
    let web = flux.rig.ns.workload(reader("web"));

    wait_for_field(&app, APPLIED, flux.push(NEW, &reader("web").image("app:2")));
    flux.rig.wait_for_state("deploy/web", "current");
    assert_eq!((web.rollouts(), web.held("level")), (1, vec![NEW.to_owned()]));
}
