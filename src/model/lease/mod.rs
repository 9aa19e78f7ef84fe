//! What the leader says of itself on its Lease.

pub mod backlog;
pub mod predecessor;
pub mod self_check;
