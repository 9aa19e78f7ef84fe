//! The nouns: sources, workloads, pods, settings and restamp's records, each reduced to what the
//! rules need.
//!
//! Nothing here has a client or a clock, and nothing here imports from the rest of the crate.

pub mod backlog;
pub mod brake;
pub mod bulletin;
pub mod certificate;
pub mod config;
pub mod config_change;
pub mod csi;
mod delivery;
pub mod digest;
pub mod disruption_budget;
pub mod json;
pub mod kinds;
pub mod ledger;
pub mod names;
pub mod namespace;
pub mod new_value;
pub mod notice;
pub mod pattern;
pub mod peers;
pub mod pinning;
pub mod pins;
pub mod pod;
pub mod predecessor;
pub mod quantity;
pub mod references;
pub mod reload_action;
pub mod room;
pub mod self_check;
pub mod settings;
pub mod source;
pub mod source_id;
pub mod status;
pub mod template;
pub mod text;
pub mod timeline;
pub mod tracking;
pub mod unknown;
pub mod vitals;
pub mod workload;

#[cfg(test)]
pub(crate) mod fixtures;

/// A Kubernetes name or key. Most fit inline, which keeps the index small.
pub type Name = compact_str::CompactString;
