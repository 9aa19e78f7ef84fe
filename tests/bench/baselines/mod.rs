//! Programs that do the least that a job allows.
//!
//! Each is this executable again, in a process of its own: one that shared the measuring client's
//! would be woken more cheaply than any real tool.

mod client;
mod watch;
pub mod webhook;

use std::{env, fs, path::PathBuf};

use serde::{Deserialize, Serialize};

pub use self::client::Duties;
use crate::{
    Result,
    api::Api,
    cluster::{BARE_USER, Cluster},
    process::Process,
};

const BRIEF: &str = "BENCH_BASELINE";

#[derive(Deserialize, Serialize)]
pub enum Role {
    Webhook { certificate: String, key: String, port: u16, is_dutiful: bool },
    Client { workloads: usize, duties: Duties },
    Watch,
}

#[derive(Deserialize, Serialize)]
pub struct Brief {
    role: Role,
    kubeconfig: PathBuf,
    /// Created once it is at work.
    ready: PathBuf,
}

impl Role {
    /// Returns once it is at work. Dropping the process ends it.
    pub async fn start(self, cluster: &Cluster) -> Result<Process> {
        let scratch = cluster.plane.scratch();
        let ready = scratch.path().join(scratch.unique("ready"));
        let brief = Brief { role: self, kubeconfig: cluster.kubeconfig(BARE_USER), ready };
        let mut command = cluster.plane.command(env::current_exe()?);
        command.env(BRIEF, serde_json::to_string(&brief)?);
        let mut process = Process::spawn(&mut command, &cluster.log("baselines"));
        process.until("a baseline to start", async |_| Ok(brief.ready.exists())).await?;
        Ok(process)
    }
}

impl Brief {
    /// If this process is a baseline.
    pub fn given() -> Option<Self> {
        serde_json::from_str(&env::var(BRIEF).ok()?).ok()
    }

    /// Returns only if it fails.
    pub fn follow(self) -> Result<()> {
        let (api, ready) = (Api::connect(&self.kubeconfig)?, || fs::write(&self.ready, ""));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            match self.role {
                Role::Webhook { certificate, key, port, is_dutiful } => {
                    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
                    ready()?;
                    webhook::serve(listener, &certificate, &key, is_dutiful.then_some(api)).await
                }
                Role::Client { workloads, duties } => {
                    let client = client::Client::start(api, workloads, duties).await?;
                    ready()?;
                    client.run().await
                }
                Role::Watch => {
                    let watches = watch::open(&api).await?;
                    ready()?;
                    watch::discard(watches).await
                }
            }
        })
    }
}
