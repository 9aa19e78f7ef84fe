//! The tools under measurement: how each is started, and when it has caught up.

use std::{
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{Result, audit::Activity, cluster::Cluster, process::Process, webhooks};

pub const OWN_NAMESPACE: &str = "restamp-system";
const OPS_ADDRESS: &str = "127.0.0.1:18080";

/// A tool has caught up once it goes this long without a request and with next to no CPU.
const IDLE: Duration = Duration::from_millis(400);
const IDLE_CPU: Duration = Duration::from_millis(8);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    Restamp,
    Reloader,
    Wave,
}

impl Kind {
    /// Its user in the cluster, its webhook and its log.
    pub const fn id(self) -> &'static str {
        match self {
            Self::Restamp => "restamp",
            Self::Reloader => "reloader",
            Self::Wave => "wave",
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Restamp => "restamp",
            Self::Reloader => "Reloader",
            Self::Wave => "Wave",
        }
    }

    /// What its webhook leaves on a new workload, if it has one.
    pub fn stamp(self) -> Option<&'static str> {
        match self {
            Self::Restamp => Some("restamp.dev/checksum"),
            Self::Reloader => None,
            Self::Wave => Some("wave.pusher.com/config-hash"),
        }
    }

    fn watches(self) -> &'static [&'static str] {
        match self {
            Self::Reloader => &["configmaps", "secrets"],
            Self::Restamp | Self::Wave => &["configmaps", "secrets", "deployments"],
        }
    }

    /// What it needs to run here.
    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Restamp => {
                &["serve", "--url=https://127.0.0.1:18443", "--listen=127.0.0.1:18443"]
            }
            Self::Reloader => &["--reload-strategy=annotations"],
            Self::Wave => &["--enable-webhooks", "--zap-devel=false"],
        }
    }

    /// The flags that turn its pacing off.
    fn unpaced(self) -> &'static [&'static str] {
        match self {
            Self::Restamp => &["--max-rollouts=0", "--canaries=0"],
            Self::Reloader => &[],
            Self::Wave => &["--update-rate=1000000", "--update-burst=1000000"],
        }
    }
}

#[derive(Clone)]
pub struct Tool {
    pub kind: Kind,
    pub binary: PathBuf,
}

impl Tool {
    /// The bare program, pointed at the cluster and at nothing of the caller's.
    pub fn command(&self, cluster: &Cluster) -> Command {
        let mut command = cluster.plane.command(&self.binary);
        command.env("KUBECONFIG", cluster.kubeconfig(self.kind.id()));
        command.env("TMPDIR", cluster.plane.scratch().path());
        command
    }

    /// With its fastest settings. Returns once it has caught up.
    pub async fn start<'a>(&self, cluster: &'a Cluster) -> Result<Running<'a>> {
        let flags: &[&str] = match self.kind {
            Kind::Restamp => &["--quiet-period=0s"],
            // Two lists fewer for each change.
            Kind::Reloader => &["--ignored-workload-types=jobs,cronjobs"],
            Kind::Wave => &[],
        };
        self.start_unpaced(cluster, flags).await
    }

    pub async fn start_unpaced<'a>(
        &self,
        cluster: &'a Cluster,
        flags: &[&str],
    ) -> Result<Running<'a>> {
        self.start_with(cluster, &[self.kind.unpaced(), flags].concat()).await
    }

    /// With its own defaults for all but `flags`.
    pub async fn start_with<'a>(
        &self,
        cluster: &'a Cluster,
        flags: &[&str],
    ) -> Result<Running<'a>> {
        let kind = self.kind;
        let mut command = self.command(cluster);
        command.args(kind.flags()).args(flags);
        command.envs([("RESTAMP_NAMESPACE", OWN_NAMESPACE), ("RESTAMP_OPS_LISTEN", OPS_ADDRESS)]);
        if kind == Kind::Wave {
            // Where controller-runtime looks, under TMPDIR.
            let (scratch, directory) =
                (cluster.plane.scratch(), "k8s-webhook-server/serving-certs");
            std::fs::create_dir_all(scratch.path().join(directory))?;
            let identity = cluster.loopback_identity();
            scratch.write(&format!("{directory}/tls.crt"), identity.certificate);
            scratch.write(&format!("{directory}/tls.key"), identity.key);
        }
        let started = Instant::now();
        let process = Process::spawn(&mut command, &cluster.log(kind.id()));
        let mut running = Running { kind, cluster, process, start_up: Duration::ZERO };
        running.start_up = running.catch_up().await? - started;
        if kind == Kind::Wave {
            let url = "https://127.0.0.1:9443/mutate-apps-v1-deployment";
            webhooks::register(cluster, kind.id(), url).await?;
        }
        Ok(running)
    }
}

pub struct Running<'a> {
    pub kind: Kind,
    pub process: Process,
    /// From its launch until it had caught up.
    pub start_up: Duration,
    cluster: &'a Cluster,
}

impl Running<'_> {
    pub fn activity(&self) -> Result<Activity> {
        self.cluster.audit.activity(self.kind.id())
    }

    /// Waits until it watches all that it needs and has gone idle. Returns when it went idle.
    pub async fn catch_up(&mut self) -> Result<Instant> {
        let (kind, audit) = (self.kind, &self.cluster.audit);
        let mut is_leading = kind != Kind::Restamp;
        let (mut idle_since, mut requests, mut busy) = (Instant::now(), 0, Duration::ZERO);
        let is_idle = async |process: &mut Process| {
            let activity = audit.activity(kind.id())?;
            if !kind.watches().iter().all(|resource| activity.is_watching(resource)) {
                (idle_since, requests) = (Instant::now(), usize::MAX);
                return Ok(false);
            }
            is_leading = is_leading || gauge("restamp_leader").await == Some(1);
            let cpu = process.meter.read()?;
            let busy_now = cpu.running + cpu.queued;
            if !is_leading || activity.requests != requests || busy_now > busy + IDLE_CPU {
                (idle_since, requests, busy) = (Instant::now(), activity.requests, busy_now);
            }
            Ok(idle_since.elapsed() > IDLE)
        };
        self.process.until(&format!("{} to catch up", kind.name()), is_idle).await?;
        Ok(idle_since)
    }

    /// Guards against timing a restamp that ignores the data.
    pub async fn confirm_tracking(&mut self, workloads: usize) -> Result<()> {
        if self.kind != Kind::Restamp {
            return Ok(());
        }
        let tracks_all =
            async |_: &mut Process| Ok(gauge("restamp_tracked_workloads").await == Some(workloads));
        self.process.until(&format!("restamp to track {workloads} workloads"), tracks_all).await
    }

    /// Waits until its webhook, if it has one, is called for the namespace.
    pub async fn until_admitting(&self, namespace: &str) -> Result<()> {
        let Some(stamp) = self.kind.stamp() else { return Ok(()) };
        webhooks::until_called(self.cluster, namespace, |answer| answer.contains(stamp)).await
    }

    /// restamp's registration stays, as in a real installation. Wave's is the benchmark's to remove.
    pub async fn stop(self) -> Result<()> {
        self.process.terminate().await;
        match self.kind {
            Kind::Wave => webhooks::unregister(self.cluster, self.kind.id()).await,
            Kind::Restamp | Kind::Reloader => Ok(()),
        }
    }
}

async fn gauge(name: &str) -> Option<usize> {
    let mut socket = TcpStream::connect(OPS_ADDRESS).await.ok()?;
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.ok()?;
    let mut page = String::new();
    socket.read_to_string(&mut page).await.ok()?;
    page.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}
