//! When a copy that nothing can use may be deleted.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::source_id::SourceId;

/// The time between two rounds in a namespace whose copies may be piling up.
pub const BUSY_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

/// A copy that nothing may need any more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spare {
    pub copy: SourceId,
    pub source: SourceId,
    /// Its resource version.
    pub version: u64,
    /// A new pod could be given it. Otherwise only the pods that read it already keep it.
    pub is_usable: bool,
}

/// The sweep of one namespace. A new leader starts its counts again.
pub struct Sweep {
    retention: SignedDuration,
    unnamed_since: BTreeMap<SourceId, Timestamp>,
    next_round: Timestamp,
    /// The namespace's count of writes at the last round.
    writes: u64,
}

/// The time between two rounds in any namespace.
pub fn interval(retention: SignedDuration) -> SignedDuration {
    (retention / 4).clamp(SignedDuration::from_millis(250), SignedDuration::from_mins(15))
}

/// Whether a later copy of the same source is among `all`.
fn is_surplus(one: &Spare, all: &[Spare]) -> bool {
    all.iter().any(|other| other.source == one.source && other.version > one.version)
}

impl Sweep {
    pub fn new(retention: SignedDuration, now: Timestamp) -> Self {
        let (unnamed_since, next_round) = (BTreeMap::new(), now + interval(retention));
        Self { retention, unnamed_since, next_round, writes: 0 }
    }

    /// Whether to list what names these copies now. After a rollout, that need not wait for the interval.
    pub fn is_due(&self, spare: &[Spare], writes: u64, now: Timestamp) -> bool {
        now >= self.next_round
            || (writes != self.writes && spare.iter().any(|one| is_surplus(one, spare)))
    }

    /// Takes the copies that one round has found unnamed for certain, and returns those to delete.
    /// Any other copy is named or in doubt, and its count starts again. Only a source's latest
    /// unnamed copy stays for the whole retention, so that the others do not fill a quota.
    pub fn round(&mut self, unnamed: &[Spare], writes: u64, now: Timestamp) -> Vec<Spare> {
        let before = std::mem::take(&mut self.unnamed_since);
        (self.writes, self.next_round) = (writes, now + interval(self.retention));
        let mut due = Vec::new();
        for one in unnamed {
            let stay = match is_surplus(one, unnamed) {
                true => BUSY_INTERVAL.min(self.retention),
                false => self.retention,
            };
            // One round alone can fall between a copy's creation and the write that names it.
            let since = before.get(&one.copy).copied();
            if since.is_some_and(|since| now.duration_since(since) >= stay) {
                due.push(one.clone());
            } else if stay < self.retention {
                self.next_round = self.next_round.min(now + stay);
            }
            self.unnamed_since.insert(one.copy.clone(), since.unwrap_or(now));
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{at, id};

    fn spare(source: &str, version: u64) -> Spare {
        let copy = id(&format!("{source}-{version}"));
        Spare { copy, source: id(source), version, is_usable: true }
    }

    #[test]
    fn a_copy_goes_only_after_a_whole_retention_of_rounds_that_found_it_unnamed() {
        let mut sweep = Sweep::new(SignedDuration::from_secs(60), at(0));
        let rounds = [(0, true), (59, true), (60, false), (61, true), (120, true), (121, true)];
        let deleted = rounds.map(|(second, is_unnamed)| {
            let unnamed = Vec::from_iter(is_unnamed.then(|| spare("secret/a", 1)));
            sweep.round(&unnamed, 0, at(second)).len()
        });
        assert_eq!(deleted, [0, 0, 0, 0, 0, 1]);
    }

    #[test]
    fn all_but_the_latest_unnamed_copy_of_a_source_go_at_the_next_round() {
        let mut sweep = Sweep::new(SignedDuration::from_hours(1), at(0));
        let all = [spare("secret/a", 1), spare("secret/a", 3), spare("secret/b", 2)];
        assert!(sweep.is_due(&all, 1, at(1)) && !sweep.is_due(&all[1..], 1, at(1)));
        assert_eq!(sweep.round(&all, 1, at(1)), []);
        assert!(!sweep.is_due(&all, 1, at(5)) && sweep.is_due(&all, 1, at(6)));
        assert_eq!(sweep.round(&all, 1, at(6)), all[..1]);
        assert!(!sweep.is_due(&all, 1, at(60)));
    }
}
