//! Backing etcd up, and restoring it.

use std::{fs, path::PathBuf, process::Command};

use super::ControlPlane;
use crate::{run, tool};

/// A backup of etcd, from [`ControlPlane::snapshot`].
pub struct Snapshot(PathBuf);

impl ControlPlane {
    /// Backs etcd up while it runs.
    pub fn snapshot(&self) -> Snapshot {
        let file = self.scratch().path().join(self.scratch().unique("snapshot"));
        let mut save = self.etcdctl();
        run(save.args(["--endpoints", self.etcd_url(), "snapshot", "save"]).arg(&file), "").ok();
        Snapshot(file)
    }

    /// Stops the control plane, restores etcd, starts it all again on the same ports, and waits
    /// until it is ready. Every later write is lost, and resource versions go backwards.
    pub fn restore(&self, snapshot: &Snapshot) {
        let inner = &self.0;
        *inner.controller_manager.lock() = None;
        self.stop_api_server();
        inner.etcd.lock().kill();
        fs::remove_dir_all(self.scratch().path().join("etcd")).expect("etcd's data");
        let peers = &inner.etcd_urls.peers;
        let mut restore = self.etcdctl();
        restore
            .args(["snapshot", "restore", "--data-dir=etcd"])
            .arg(format!("--initial-advertise-peer-urls={peers}"))
            .arg(format!("--initial-cluster=default={peers}"))
            .arg(&snapshot.0);
        run(&mut restore, "").ok();
        *inner.etcd.lock() = inner.options.etcd(self.scratch(), &inner.etcd_urls);
        self.restart_api_server();
    }

    fn etcdctl(&self) -> Command {
        let mut command = Command::new(tool("etcd").with_file_name("etcdctl"));
        command.current_dir(self.scratch().path()).env_clear();
        command
    }
}
