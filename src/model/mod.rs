//! The nouns: sources, workloads, pods, settings and restamp's annotations, each reduced to what the
//! rules need.
//!
//! Nothing here has a client or a clock, and nothing here imports from the rest of the crate.
//! Each folder imports only from those below it, and from the files beside this one.
//!
//! | folder | what it holds |
//! | --- | --- |
//! | [`change`] | what a workload reads now, what its pods were given, and how the difference is going |
//! | [`lease`] | what the leader says of itself |
//! | [`workload`] | workloads, their kinds and their pods, and whether they are tracked |
//! | [`source`] | ConfigMaps and Secrets, as digests |
//! | [`settings`] | annotations, parsed |

pub mod change;
pub mod digest;
pub mod json;
pub mod lease;
pub mod names;
pub mod notice;
pub mod quantity;
pub mod references;
pub mod settings;
pub mod source;
pub mod source_id;
pub mod text;
pub mod unknown;
pub mod workload;

#[cfg(test)]
pub(crate) mod fixtures;

/// A Kubernetes name or key. Most fit inline, which keeps the index small.
pub type Name = compact_str::CompactString;
