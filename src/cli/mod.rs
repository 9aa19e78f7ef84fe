//! The command line: parses the arguments, and runs one command.

mod bulletins;
mod commands;
mod halts;
mod installation;
mod invocation;
mod manifests;
mod output;
mod pins;
mod reads;
mod records;
mod scope;
mod states;
mod survey;
mod target;
mod tracking;
mod unseen;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};
use tokio::runtime::Builder;

use self::{
    commands::{
        audit, brake, doctor, explain, graph, history, plan, rollback, status, uninstall, wait,
    },
    invocation::program,
    output::Tone,
};
use crate::{
    agent::{helper, sidecar},
    ops::Result,
    serve,
};

/// As with `kubectl diff`, 1 is kept for "there is a difference".
const FAILURE: u8 = 2;
/// More would only cost memory: the work is waiting on the API server.
const MAX_THREADS: usize = 4;

/// Rolls Kubernetes workloads exactly once when the ConfigMaps and Secrets they read change
#[derive(Parser)]
#[command(
    name = "restamp",
    version,
    after_help = "Examples:
  restamp plan -f deploy/        what would this restart?
  restamp explain deploy/web     why did it?
  restamp status -A              what waits?
  restamp audit -A               what is stale?"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show whether each tracked workload is current, or why it waits
    Status(status::Args),
    /// Show what a workload reads and why it last rolled, or who reads a source
    Explain(explain::Args),
    /// Show the changes to a source, or those that a workload was given, and how they went
    History(history::Args),
    /// Show what applying some manifests would restart
    Plan(plan::Args),
    /// Wait until config changes have reached every pod; for the end of a pipeline
    Wait(wait::Args),
    /// Find pods that may hold old config, and missing sources; needs no installation
    Audit(audit::Args),
    /// Draw which workloads read which sources
    Graph(graph::Args),
    /// Stop restamp from acting on the cluster, a namespace or a workload
    Pause(brake::pause::Pause),
    /// Lift a pause
    Resume(brake::pause::Resume),
    /// Roll a waiting workload now, or go on past a halt
    Release(brake::release::Args),
    /// Return a workload, or the readers of a source, to their previous pinned config
    Rollback(rollback::Args),
    /// Check an installation, and say how to fix it
    Doctor(doctor::Args),
    /// Take restamp's annotations off workloads, restarting nothing
    Uninstall(uninstall::Args),
    /// Print a shell's completion script
    #[command(
        alias = "completions",
        after_help = "Examples:
  restamp completion bash > ~/.local/share/bash-completion/completions/restamp
  restamp completion zsh > \"${fpath[1]}/_restamp\""
    )]
    Completion {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Run the webhook and the controller
    Serve(Box<serve::Args>),
    /// Reload a program when its files change, from inside its pod
    Sidecar(sidecar::Args),
    #[command(hide = true)]
    InPod(helper::Args),
}

pub fn main() -> ExitCode {
    let arguments = invocation::command_first(std::env::args_os().collect());
    let matches = invocation::named(Cli::command()).try_get_matches_from(arguments);
    let result = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => run(cli.command),
        Err(error)
            if !error.use_stderr()
                || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => Err(usage_error(&error).into()),
    };
    result.unwrap_or_else(|error| {
        output::complain(Tone::Bad, "error:", &error.to_string());
        ExitCode::from(FAILURE)
    })
}

fn run(command: Command) -> Result {
    _ = crate::webhook::tls::provider().install_default();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let runtime = match command {
        // It starts one more thread itself, for the webhook.
        Command::Serve(_) => Builder::new_current_thread().enable_all().build()?,
        _ => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
    };
    runtime.block_on(async {
        match command {
            Command::Status(args) => status::run(args).await,
            Command::Explain(args) => explain::run(args).await,
            Command::History(args) => history::run(args).await,
            Command::Plan(args) => plan::run(args).await,
            Command::Wait(args) => wait::run(args).await,
            Command::Audit(args) => audit::run(args).await,
            Command::Graph(args) => graph::run(args).await,
            Command::Pause(args) => brake::pause::pause(args).await,
            Command::Resume(args) => brake::pause::resume(args).await,
            Command::Release(args) => brake::release::run(args).await,
            Command::Rollback(args) => rollback::run(args).await,
            Command::Doctor(args) => doctor::run(args).await,
            Command::Uninstall(args) => uninstall::run(args).await,
            Command::Completion { shell } => complete(shell),
            Command::Serve(args) => serve::run(*args).await,
            Command::Sidecar(args) => sidecar::run(args).await,
            Command::InPod(args) => helper::run(args).await,
        }
    })
}

fn complete(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "restamp", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

/// clap's message and tip on one line, without its usage block.
fn usage_error(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !(line.starts_with("Usage:") || line.starts_with("For more")));
    let message = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    format!("{}; see --help", message.trim_start_matches("error: "))
}
