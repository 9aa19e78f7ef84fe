//! Structured logs on standard error.
//!
//! Only restamp's own events are ever logged, at any level: libraries log bodies and headers.

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

pub fn init(level: Level, format: Format) {
    let logs = tracing_subscriber::registry().with(Targets::new().with_target("restamp", level));
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
    match format {
        Format::Json => logs.with(lines.json().flatten_event(true)).init(),
        Format::Text => logs.with(lines).init(),
    }
}
