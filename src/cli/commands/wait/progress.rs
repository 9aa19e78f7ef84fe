//! Whether a leader has caught up with the moment at which `wait` was called.
//!
//! Until then a workload's annotations may say `current`, or tell of a failure that the new change repairs.

use jiff::{SignedDuration, Timestamp};

use crate::model::lease::backlog::Backlog;

/// For a renewal that was on its way at the call, and for the watch of a source whose version the
/// caller may not read.
const MARGIN: SignedDuration = SignedDuration::from_millis(500);

/// When a namespace's Lease, and the leader's own, were last renewed, where they can be read.
pub type Renewals = [Option<Timestamp>; 2];

/// What the Leases of one namespace have shown since the call. Only the leader's own clock is used.
pub struct Progress {
    renewals: Renewals,
    /// The first renewal after the call.
    first: Option<Timestamp>,
}

impl Progress {
    /// From the Leases as they were at the call.
    pub fn new(renewals: Renewals) -> Self {
        Self { renewals, first: None }
    }

    /// Returns whether a Lease has been renewed since the last look.
    pub fn note(&mut self, renewals: Renewals) -> bool {
        let pairs = renewals.into_iter().zip(std::mem::replace(&mut self.renewals, renewals));
        // The latest, since a Lease that could not be read before may be an old one.
        let renewed = pairs.filter(|(now, before)| now != before).filter_map(|(now, _)| now).max();
        self.first = self.first.or(renewed);
        renewed.is_some()
    }

    /// Whether the leader said this after it could have seen every write from before the call.
    pub fn is_since_call(&self, backlog: &Backlog) -> bool {
        self.first.is_some_and(|first| backlog.at >= first + MARGIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Option<Timestamp> {
        Timestamp::from_second(second).ok()
    }

    #[test]
    fn only_what_a_leader_says_well_after_the_call_counts() {
        let said = |second| Backlog { at: at(second).unwrap(), ..Backlog::default() };
        let mut progress = Progress::new([at(5), at(10)]);
        assert!(!progress.note([at(5), at(10)]) && !progress.is_since_call(&said(11)));
        assert!(progress.note([at(5), at(12)]) && !progress.is_since_call(&said(12)));
        assert!(progress.note([at(14), at(12)]) && progress.is_since_call(&said(13)));
    }
}
