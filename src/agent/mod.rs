//! What runs inside users' pods: the sidecar, and the helper that a reload adds to a pod with no shell.

pub mod helper;
mod local;
pub mod sidecar;
pub mod watcher;
