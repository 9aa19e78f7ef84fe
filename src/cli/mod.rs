//! The command line: one module a command.

pub mod connection;
mod in_pod;
mod serve;
mod sidecar;

use std::process::ExitCode;

use clap::{Parser, Subcommand, error::ErrorKind};

use crate::rules::text::one_line;

/// Errors are one line for people, so their types do not matter past here.
pub type Result<T = ExitCode> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// As with `kubectl diff`, 1 is kept for "there is a difference".
const FAILURE: u8 = 2;
/// More would only cost memory: the work is waiting on the API server.
const MAX_THREADS: usize = 4;

/// Rolls Kubernetes workloads exactly once when the ConfigMaps and Secrets they read change
#[derive(Parser)]
#[command(name = "restamp", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the webhook and the controller
    Serve(Box<serve::Args>),
    /// Reload a program when its files change, from inside its pod
    Sidecar(sidecar::Args),
    #[command(hide = true)]
    InPod(in_pod::Args),
}

pub fn main() -> ExitCode {
    let result = match Cli::try_parse() {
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
        eprintln!("error: {}", one_line(&error.to_string()));
        ExitCode::from(FAILURE)
    })
}

fn run(command: Command) -> Result {
    _ = crate::webhook::tls::provider().install_default();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args).await,
            Command::Sidecar(args) => sidecar::run(args).await,
            Command::InPod(args) => in_pod::run(args).await,
        }
    })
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
