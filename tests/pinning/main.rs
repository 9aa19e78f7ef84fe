//! Pinning, judged by what pods were given. restamp runs under the shipped grant and its admission policy.

mod canaries;
mod commands;
mod copies;
mod first_minute;
mod forgery;
mod harmless;
mod lifetime;
mod revisions;
mod rollbacks;
mod scene;
mod selection;
mod upgrade;
mod verdicts;

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");
