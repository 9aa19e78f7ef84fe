//! Argo CD's application controller, with its repo server and a repository on disk.

use std::{fs, process::Command};

use restamp_testkit::{Manifest, Workload, config_map, free_port, json, run, wait_until};

use crate::rig::{NEW, OLD, Rig, reader, wait_for_field};

struct ArgoCd {
    rig: Rig,
    application: Workload,
}

fn own(manifest: Manifest) -> Manifest {
    manifest.label("app.kubernetes.io/part-of", "argocd")
}

impl ArgoCd {
    fn start(quiet_period: &str) -> Self {
        let mut rig = Rig::new("ARGO_CD", |options| options.flag("--quiet-period", quiet_period));
        let ns = rig.ns.name().to_owned();
        rig.ns.create(own(config_map("argocd-cm", &[])));
        rig.ns.create(own(restamp_testkit::secret(
            "argocd-secret",
            &[("server.secretkey", "for-tests")],
        )));
        let [redis, repositories] = [(); 2].map(|()| free_port().to_string());
        rig.spawn(rig.command("REDIS_BIN").args(["--port", &redis, "--save", ""]));
        let repository_server = format!("localhost:{repositories}");
        for (name, flags) in [
            ("argocd-repo-server", ["--port", &repositories, "--address", "127.0.0.1"]),
            (
                "argocd-application-controller",
                ["--repo-server", &repository_server, "--namespace", &ns],
            ),
        ] {
            let mut command = rig.command("ARGO_CD_BIN");
            command.args(flags).args([
                "--redis",
                &format!("localhost:{redis}"),
                "--metrics-port=0",
            ]);
            command.env("ARGOCD_BINARY_NAME", name).env("ARGOCD_FAKE_IN_CLUSTER", "true");
            command.env("ARGOCD_GPG_ENABLED", "false").env("TMPDIR", rig.files.path());
            rig.spawn(command.env("ARGOCD_ASK_PASS_SOCK", rig.files.path().join("socket")));
        }

        let git = rig.files.path().join("git");
        fs::create_dir(&git).unwrap();
        let destination = json!({"server": "https://kubernetes.default.svc", "namespace": ns});
        let object = |kind, name, spec| json!({"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        rig.ns.create(object(
            "AppProject",
            "default",
            json!({"sourceRepos": ["*"], "destinations": [destination]}),
        ));
        let source = json!({"repoURL": format!("file://{}", git.display()), "path": "."});
        let application = object(
            "Application",
            &ns,
            json!({"project": "default", "source": source, "destination": destination}),
        );
        Self { application: rig.ns.create(application), rig }
    }

    /// Commits the ConfigMap and the workload, and returns once a sync has applied them.
    fn release(&self, level: &str, workload: &Manifest, options: &[&str]) {
        let files = &self.rig.files;
        files.write("git/config.json", config_map("app", &[("level", level)]).to_string());
        files.write("git/web.json", workload.to_string());
        let git = |words: &[&str]| {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(words);
            run(git.current_dir(files.path().join("git")), "").ok()
        };
        for words in
            [&["init"][..], &["add", "."], &["commit", "--allow-empty", "--message=release"]]
        {
            git(words);
        }
        let revision = git(&["rev-parse", "HEAD"]).trim().to_owned();
        let sync =
            json!({"sync": {"revision": revision, "syncOptions": options}, "retry": {"limit": 5}});
        self.application.patch(json!({"operation": sync}));
        wait_for_field(&self.application, "/status/operationState/syncResult/revision", revision);
        wait_for_field(&self.application, "/status/operationState/phase", "Succeeded");
    }

    fn assert_in_sync(&self) {
        self.application.annotate("argocd.argoproj.io/refresh", "hard");
        wait_until("the refresh", || {
            self.application.annotation("argocd.argoproj.io/refresh").is_none()
        });
        assert_eq!(self.application.get()["status"]["sync"]["status"], "Synced");
        wait_for_field(&self.application, "/status/health/status", "Healthy");
    }
}

#[test]
#[ignore = "needs Argo CD"]
fn a_pinned_change_is_one_rollout_and_no_drift() {
    let argo = ArgoCd::start("300ms");
    argo.rig.ns.object().annotate("restamp.dev/pin", "all");
    let web = argo.rig.ns.workload(reader("web"));
    argo.release(OLD, &reader("web"), &[]);
    argo.release(NEW, &reader("web"), &[]);
    web.wait_until_holding("level", &[NEW]);
    argo.assert_in_sync();
    argo.release(NEW, &reader("web"), &[]);
    argo.rig.ns.expect_rollouts(&[(&web, 1)]);
    assert_eq!(argo.rig.ns.copies().len(), 2);
}

#[test]
#[ignore = "needs Argo CD"]
fn with_apply_a_server_side_sync_has_begun_the_rollout_when_it_ends() {
    let argo = ArgoCd::start("1h");
    let manifest = reader("web").annotation("restamp.dev/with-apply", "true");
    let web = argo.rig.ns.workload(manifest.clone());
    argo.release(OLD, &manifest, &["ServerSideApply=true"]);
    argo.release(NEW, &manifest, &["ServerSideApply=true"]);
    assert_eq!(web.rollouts(), 1);
    web.wait_until_holding("level", &[NEW]);
    argo.assert_in_sync();
}
