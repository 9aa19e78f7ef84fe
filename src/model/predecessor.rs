//! What one leader leaves for the next.

use jiff::Timestamp;

/// What the Lease says of the leader before this one.
#[derive(Clone, Copy, Debug)]
pub struct Predecessor {
    pub renewed: Timestamp,
    pub unsaved_since: Option<i64>,
}
