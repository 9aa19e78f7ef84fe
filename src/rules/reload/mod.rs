//! Reloading in place and evicting: what to do in which container, and to which pod next.

pub mod batch;
pub mod checkpoint;
pub mod files;
pub mod helper;
mod plan;
pub mod signal;

use std::time::Duration;

pub use self::plan::{Plan, Targets, plan};

/// A way to deliver a change without a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Reload,
    Evict,
}

/// What one step of a reload or eviction came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Working {
        message: String,
        retry_in: Duration,
    },
    /// `unverified` of the `pods` were reloaded without proof that they had the new files.
    Done {
        pods: usize,
        unverified: usize,
    },
    /// This cannot be done in place; a rollout can still deliver the change.
    FallBack(String),
    /// The change itself broke a pod. Further steps do nothing unless that pod recovers.
    Failed(String),
}

#[cfg(test)]
mod tests;
