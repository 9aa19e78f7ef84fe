//! What operators see: probes, metrics, logs and notifications.

pub mod burst;
pub mod logs;
pub mod metrics;
pub mod notify;
pub mod probes;
