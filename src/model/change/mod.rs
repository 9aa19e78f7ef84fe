//! What a workload reads now, what its pods were given, and how the difference is going.

pub mod alert;
pub mod brake;
pub mod bulletin;
pub mod config;
pub mod config_change;
pub mod first_pod;
pub mod fit;
pub mod ledger;
pub mod new_value;
mod pinning;
pub mod status;
pub mod timeline;

#[cfg(test)]
mod tests;
