//! The rules, as pure functions: values and `now` go in, a decision with its reason comes out.
//!
//! Nothing here has a client or a clock, and nothing here imports from the rest of the crate.

pub mod admission;
pub mod advice;
pub mod brake;
pub mod certificate;
pub mod config;
pub mod csi;
pub mod digest;
pub mod json;
pub mod kinds;
pub mod ledger;
pub mod names;
pub mod namespace;
pub mod notice;
pub mod pacing;
pub mod pattern;
pub mod peers;
pub mod quiet;
pub mod reconcile;
pub mod references;
pub mod reload;
pub mod settings;
pub mod source;
pub mod status;
pub mod template;
pub mod text;
pub mod tracking;
pub mod workload;

#[cfg(test)]
pub(crate) mod fixtures;

/// A Kubernetes name or key. Most fit inline, which keeps the index small.
pub type Name = compact_str::CompactString;
