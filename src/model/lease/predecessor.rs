//! What one leader leaves for the next.

use std::sync::Arc;

use jiff::Timestamp;

use super::backlog::Backlog;

/// What the Lease says of the leader before this one.
#[derive(Clone, Debug)]
pub struct Predecessor {
    pub renewed: Timestamp,
    pub unsaved_since: Option<i64>,
    /// `None` if it published none.
    pub backlog: Option<Arc<Backlog>>,
}
