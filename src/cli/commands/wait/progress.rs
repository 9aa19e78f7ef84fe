//! Whether a leader has caught up with the moment at which `wait` was called.
//!
//! Until then a workload's records may say `current`, or tell of a failure that the new change repairs.

use jiff::{SignedDuration, Timestamp};

use crate::model::{backlog::Backlog, source_id::SourceKind};

/// For a renewal that was on its way at the call, and for the watch of a source whose version the
/// caller may not read.
const MARGIN: SignedDuration = SignedDuration::from_millis(500);

/// What one Lease has shown since the call. Only the leader's own clock is used.
pub struct Progress {
    renewed: Option<Timestamp>,
    /// The first renewal after the call.
    first: Option<Timestamp>,
    backlog: Backlog,
}

impl Progress {
    /// From the Lease as it was at the call.
    pub fn new(renewed: Option<Timestamp>) -> Self {
        Self { renewed, first: None, backlog: Backlog::default() }
    }

    /// Returns whether the Lease has been renewed since the last look.
    pub fn note(&mut self, renewed: Option<Timestamp>, backlog: Backlog) -> bool {
        if renewed == self.renewed {
            return false;
        }
        *self = Self { renewed, first: self.first.or(renewed), backlog };
        true
    }

    /// Whether a workload's records, if read from now on, account for these versions of its sources.
    pub fn covers(&self, uid: &str, versions: &[(SourceKind, u64)]) -> bool {
        self.first.is_some_and(|first| self.backlog.at >= first + MARGIN)
            && versions.iter().all(|(kind, version)| self.backlog.has_seen(*kind, *version))
            && self.backlog.is_done_with(uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::backlog::tag;

    fn at(second: i64) -> Option<Timestamp> {
        Timestamp::from_second(second).ok()
    }

    fn backlog(second: i64, behind: &[&str]) -> Backlog {
        let workloads = Some(behind.iter().map(|uid| tag(uid)).collect());
        Backlog { at: at(second).unwrap(), workloads, config_maps: 7, secrets: 0 }
    }

    #[test]
    fn only_what_a_leader_says_well_after_the_call_counts() {
        let mut progress = Progress::new(at(10));
        assert!(!progress.note(at(10), backlog(10, &[])) && !progress.covers("a", &[]));
        assert!(progress.note(at(12), backlog(12, &[])) && !progress.covers("a", &[]));
        assert!(progress.note(at(14), backlog(12, &[])) && !progress.covers("a", &[]));
        progress.note(at(16), backlog(15, &["b"]));
        assert!(progress.covers("a", &[(SourceKind::ConfigMap, 7)]));
        assert!(!progress.covers("a", &[(SourceKind::ConfigMap, 8)]) && !progress.covers("b", &[]));
        progress.note(at(18), Backlog { workloads: None, ..backlog(17, &[]) });
        assert!(!progress.covers("a", &[]));
    }
}
