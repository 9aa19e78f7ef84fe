//! The test kit's control plane, with an identity for each subject and data that can be copied.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use restamp_testkit::{ControlPlane, Identity, Scratch, run};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Bench, Result,
    api::{Api, collection},
    audit::Audit,
    objects,
    process::{DEADLINE, blocking},
    tools::Kind,
};

/// The baselines' requests are authorised and audited like any tool's.
pub const BARE_USER: &str = "bare";
const USERS: [&str; 4] = [Kind::Restamp.id(), Kind::Reloader.id(), Kind::Wave.id(), BARE_USER];

pub struct Cluster {
    pub plane: ControlPlane,
    /// The administrator, who makes the changes that the subjects answer.
    pub api: Api,
    pub audit: Audit,
    logs: PathBuf,
    /// Outlives the plane, so that etcd's data can be copied at rest.
    files: Scratch,
}

impl Cluster {
    pub async fn empty(bench: &Bench) -> Result<Self> {
        Self::start(bench, Scratch::new(), None).await
    }

    pub async fn with_controllers(bench: &Bench, controllers: &'static str) -> Result<Self> {
        Self::start(bench, Scratch::new(), Some(controllers)).await
    }

    pub async fn restore(bench: &Bench, saved: &Path) -> Result<Self> {
        let files = Scratch::new();
        copy(saved, &files.path().join("etcd")).await?;
        Self::start(bench, files, None).await
    }

    pub async fn save(self, to: &Path) -> Result<()> {
        drop(self.plane);
        let partial = to.with_extension("partial");
        _ = fs::remove_dir_all(&partial);
        copy(&self.files.path().join("etcd"), &partial).await?;
        Ok(fs::rename(partial, to)?)
    }

    async fn start(
        bench: &Bench,
        files: Scratch,
        controllers: Option<&'static str>,
    ) -> Result<Self> {
        let accounts = json!({"level": "Metadata", "userGroups": ["system:serviceaccounts"]});
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [accounts],
        });
        let policy = files.write("audit-policy.json", policy.to_string());
        let builder = ControlPlane::builder()
            .for_load()
            .etcd_flag(format!("--data-dir={}", files.path().join("etcd").display()))
            // A copy then has little of its log to replay.
            .etcd_flag("--snapshot-count=2000")
            .api_server_flag(format!("--audit-policy-file={}", policy.display()))
            // Only Go clients ask for it, and on loopback it would only slow them.
            .api_server_flag("--feature-gates=APIResponseCompression=false")
            // Its first turn would fall in the middle of some measurement.
            .api_server_flag("--etcd-compaction-interval=0");
        let builder = match controllers {
            Some(controllers) => builder.controllers(controllers),
            None => builder.without_controller_manager(),
        };
        let directory = files.path().to_owned();
        let plane = blocking(move || {
            let plane = builder.start();
            for user in USERS {
                plane.ensure(&json!({
                    "apiVersion": "rbac.authorization.k8s.io/v1",
                    "kind": "ClusterRoleBinding",
                    "metadata": {"name": user},
                    "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
                    "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": user}],
                }));
                let kubeconfig = plane.kubeconfig_for_service_account("default", user);
                fs::copy(kubeconfig, directory.join(user))?;
            }
            std::io::Result::Ok(plane)
        });
        let plane = plane.await??;
        let api = Api::connect(plane.kubeconfig())?;
        let audit = Audit::follow(&plane.scratch().path().join("audit.log"))?;
        let cluster = Self { plane, api, audit, logs: bench.logs.clone(), files };
        cluster.until_cached().await?;
        Ok(cluster)
    }

    /// The server is ready before it has filled its caches, and until then it refuses to read them.
    async fn until_cached(&self) -> Result<()> {
        let started = Instant::now();
        for kind in ["ConfigMap", "Secret", "Deployment", "Pod"] {
            let nothing = collection(kind, "default") + "?resourceVersion=0&labelSelector=none";
            while let Err(error) = self.api.read(&nothing).await {
                if started.elapsed() > DEADLINE {
                    return Err(error);
                }
                sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    }

    /// Restarts the API server, which then knows no resource version that any client holds.
    pub async fn restart(&self) -> Result<()> {
        let newer = objects::namespace(&self.files.unique("restart"), &json!({}));
        self.api.create("", &newer).await?;
        let plane = self.plane.clone();
        blocking(move || plane.restart_api_server()).await?;
        self.until_cached().await?;
        self.audit.reset()
    }

    /// Otherwise a collection, which takes as long as a large list, falls on whoever is measured next.
    pub async fn collect_garbage(&self) -> Result<()> {
        self.api.read("/debug/pprof/heap?gc=1").await.map(drop)
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.files.path().join(user)
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.logs.join(format!("{name}.log"))
    }

    pub fn loopback_identity(&self) -> Identity {
        self.plane.authority().issue("webhook", &["127.0.0.1"])
    }
}

async fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut command = Command::new("cp");
    command.arg("-R").args([from, to]);
    blocking(move || drop(run(&mut command, "").ok())).await
}
