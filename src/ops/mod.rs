//! What operators see: probes, metrics, logs and notifications.

pub mod burst;
pub mod by_namespace;
pub mod client;
pub mod logs;
pub mod metrics;
pub mod notify;
pub mod probes;
pub mod prometheus;
pub mod proxy;

/// The result of a command. Its error is only ever printed, so it can be of any type.
pub type Result<T = std::process::ExitCode, E = Box<dyn std::error::Error + Send + Sync>> =
    std::result::Result<T, E>;
