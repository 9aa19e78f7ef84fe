//! What operators see: probes, metrics, logs and notifications.

pub mod burst;
pub mod logs;
pub mod metrics;
pub mod notify;
pub mod probes;

/// What a command ends with. Its error is one line for people, so the type does not matter.
pub type Result<T = std::process::ExitCode, E = Box<dyn std::error::Error + Send + Sync>> =
    std::result::Result<T, E>;
