//! `restamp serve`: starts the parts in order, and stops them in order.

mod alerts;
mod args;
mod connections;
mod control;
mod crd;
mod listeners;
mod parse;
mod receivers;
mod self_check;
mod shutdown;
mod startup;

use std::{convert::Infallible, process::ExitCode, sync::Arc};

use tokio::task::JoinSet;

pub use self::{args::Args, startup::load_kinds};
use self::{listeners::Listeners, shutdown::Shutdown};
use crate::{
    cluster::{index::Index, watch::Watcher},
    model::workload::{kinds::Kinds, tracking::Policy},
    ops::{Result, logs, metrics::Metrics, probes::Readiness},
};

/// The state of the server that its start-up, its controller and its shutdown share.
struct Process {
    args: Args,
    policy: Policy,
    kinds: Kinds,
    watcher: Watcher,
    index: Arc<Index>,
    readiness: Readiness,
    shutdown: Shutdown,
    listeners: Listeners,
    /// The watches. One ends only if it panics, and then the process ends too.
    background: JoinSet<Infallible>,
}

pub async fn run(args: Args) -> Result {
    let shutdown = Shutdown::on_signal()?;
    logs::init(args.tuning.log_level, args.tuning.log_format);
    let kinds = load_kinds(args.kinds_file.as_deref())?;
    let receivers = args.receivers()?;
    let prometheus = args.alerts.connect()?.filter(|_| !args.observe).map(Arc::new);
    let api = args.connection.connect().await?;
    let metrics = Arc::new(Metrics::default());
    metrics.by_namespace.set_limit(args.tuning.metrics_namespaces);
    let mut process = Process {
        policy: args.policy(&receivers),
        kinds,
        listeners: Listeners::new(metrics.clone(), shutdown.clone())?,
        watcher: Watcher {
            api,
            metrics,
            timeout: args.tuning.watch_timeout,
            resync_period: Some(args.tuning.resync_period).filter(|period| !period.is_zero()),
        },
        index: Arc::default(),
        readiness: Readiness::default(),
        shutdown: shutdown.clone(),
        background: JoinSet::new(),
        args,
    };
    if let Some(started) = shutdown.requested.run_until_cancelled(process.start()).await {
        process.control(started?, receivers, prometheus).await?;
    }
    process.listeners.close().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}
