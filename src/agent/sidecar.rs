//! `restamp sidecar`: reloads a program when its files change, from inside its pod, with no rights.

use std::{
    net::Ipv4Addr,
    path::PathBuf,
    process::{Child, Command, ExitCode, Stdio},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{sleep, timeout};

use super::{local, watcher::FileWatcher};
use crate::{
    model::{
        settings::values,
        workload::reload_action::{Endpoint, Port, ReloadAction, Signal},
    },
    ops::logs,
    reload::{ACTION_TIMEOUT, http},
    rules::reload::signal::is_discarded,
};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(Duration::from_secs(60))
    .without_max_times();

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Directories or files to watch
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// What to do on a change: "signal HUP", "exec PROGRAM ARGS" or "http POST :9090/-/reload"
    #[arg(long, env = "RESTAMP_RELOAD", value_name = "ACTION")]
    reload: ReloadAction,
    /// The program to signal, by name; the pod needs shareProcessNamespace
    #[arg(long, env = "RESTAMP_PROCESS", value_name = "NAME")]
    process: Option<String>,
    /// How long the files must stay the same before the action
    #[arg(long, env = "RESTAMP_DEBOUNCE", default_value = "1s", value_parser = values::duration)]
    debounce: jiff::SignedDuration,
    /// Also act once at the start, for a change made while the sidecar was down
    #[arg(long, env = "RESTAMP_AT_START")]
    at_start: bool,
    /// How to write the log, on standard error
    #[arg(long, env = "RESTAMP_LOG_FORMAT", default_value = "json", ignore_case = true)]
    log_format: logs::Format,
}

pub async fn run(args: Args) -> crate::ops::Result {
    match (&args.reload, &args.process) {
        (ReloadAction::Signal(_), None) => {
            return Err("a signal needs a program to go to; add --process NAME".into());
        }
        (ReloadAction::Http(Endpoint { port: Port::Named(name), .. }), _) => {
            return Err(
                format!("the sidecar cannot look up the port {name}; give its number").into()
            );
        }
        _ => {}
    }
    let terminated = local::terminated()?;
    let watcher = FileWatcher::new(args.paths.clone(), args.debounce.unsigned_abs())
        .map_err(|error| format!("cannot watch {error}; is the volume mounted here too?"))?;
    logs::init(tracing::Level::INFO, args.log_format);
    tracing::info!(files = watcher.content().len(), action = %args.reload, "watching");
    tokio::select! {
        () = follow(&args, watcher) => {}
        () = terminated => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn follow(args: &Args, mut watcher: FileWatcher) {
    if !args.at_start {
        watcher.changed().await;
    }
    loop {
        reload(args, &mut watcher).await;
    }
}

/// Acts until that succeeds, and returns at the next change. New content cuts a backoff short.
async fn reload(args: &Args, watcher: &mut FileWatcher) {
    for delay in BACKOFF.build() {
        let result = timeout(ACTION_TIMEOUT, act(args)).await;
        let Err(why) = result.unwrap_or_else(|_| Err("it did not finish in time".into())) else {
            tracing::info!(action = %args.reload, "reloaded");
            return watcher.changed().await;
        };
        tracing::warn!(action = %args.reload, why, retry_in = ?delay, "reload failed");
        if watcher.changed_within(delay).await {
            return;
        }
    }
}

async fn act(args: &Args) -> Result<(), String> {
    match &args.reload {
        ReloadAction::Signal(name) => signal(*name, args.process.as_deref().unwrap_or_default()),
        ReloadAction::Exec(command) => execute(command).await,
        ReloadAction::Http(endpoint) => http::call(Ipv4Addr::LOCALHOST.into(), endpoint).await,
    }
}

fn signal(signal: Signal, process: &str) -> Result<(), String> {
    let masters = local::masters_named(process).map_err(|error| error.to_string())?;
    if masters.is_empty() {
        return Err(format!("no process is named {process}; is shareProcessNamespace set?"));
    }
    if masters.iter().any(|pid| is_discarded(signal, &local::signal_state(*pid), pid.is_init())) {
        return Err(format!("{process} ignores {}; use another action", signal.name()));
    }
    let sent = masters.into_iter().try_for_each(|pid| local::send(signal, pid));
    sent.map_err(|error| format!("{error}; run the sidecar as the same user as {process}"))
}

/// Its output is dropped: a program that rejects its config tends to quote it.
async fn execute(command: &[String]) -> Result<(), String> {
    let mut program = Command::new(&command[0]);
    program.args(&command[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child =
        KillOnDrop(program.spawn().map_err(|error| format!("it cannot start: {error}"))?);
    loop {
        match child.0.try_wait().map_err(|error| error.to_string())? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(format!("it ended with {status}")),
            None => sleep(Duration::from_millis(20)).await,
        }
    }
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
