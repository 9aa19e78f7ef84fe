//! `restamp in-pod`: what the ephemeral helper container runs. Not for people.

use std::{path::PathBuf, process::ExitCode};

use rustix::process::Pid;

use super::local;
use crate::model::workload::reload_action::Signal;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    task: Task,
}

/// A helper outlives upgrades of restamp, so these and their output can only be added to.
#[derive(Debug, clap::Subcommand)]
enum Task {
    /// Keep the container alive
    Idle,
    /// Print the digest of each file in a directory
    List { directory: PathBuf, nested: Vec<PathBuf> },
    /// Signal the first process of the container that this one was started for
    Signal { signal: Signal },
}

pub async fn run(args: Args) -> crate::ops::Result {
    match args.task {
        Task::Idle => local::terminated()?.await,
        Task::List { directory, nested } => println!("{}", local::listing(&directory, &nested)?),
        Task::Signal { signal } => {
            // A runtime that cannot join another container's processes leaves the helper as 1.
            if local::is_helper(Pid::INIT) {
                return Err("the runtime did not share the container's processes".into());
            }
            let state = local::signal_state(Pid::INIT);
            if let Err(error) = local::send(signal, Pid::INIT) {
                // The controller starts another helper as that user.
                if let Some(user) = local::user_of(Pid::INIT) {
                    println!("user {user}");
                }
                return Err(error.into());
            }
            println!("{state}");
        }
    }
    Ok(ExitCode::SUCCESS)
}
