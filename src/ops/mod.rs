//! What operators see: probes, metrics and logs.

pub mod logs;
pub mod metrics;
pub mod probes;
