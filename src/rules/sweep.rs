//! When a copy that nothing names may be deleted.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Name, source_id::SourceId};

/// A copy, by its namespace and id.
pub type Address = (Name, SourceId);

/// Since when each copy has been found unnamed. A new leader starts the count again.
pub struct Sweep {
    retention: SignedDuration,
    unnamed_since: BTreeMap<Address, Timestamp>,
}

impl Sweep {
    pub fn new(retention: SignedDuration) -> Self {
        Self { retention, unnamed_since: BTreeMap::new() }
    }

    /// The time between two rounds.
    pub fn interval(&self) -> SignedDuration {
        (self.retention / 4).clamp(SignedDuration::from_millis(250), SignedDuration::from_mins(15))
    }

    /// Takes the copies that one round has found unnamed for certain, and returns those to delete.
    /// Any other copy is named or in doubt, and its count starts again.
    pub fn round(&mut self, unnamed: Vec<Address>, now: Timestamp) -> Vec<Address> {
        let before = std::mem::take(&mut self.unnamed_since);
        let mut due = Vec::new();
        for copy in unnamed {
            // One round alone can fall between a copy's creation and the write that names it.
            let since = before.get(&copy).copied();
            if since.is_some_and(|since| now.duration_since(since) >= self.retention) {
                due.push(copy.clone());
            }
            self.unnamed_since.insert(copy, since.unwrap_or(now));
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{at, id};

    #[test]
    fn a_copy_goes_only_after_a_whole_retention_of_rounds_that_found_it_unnamed() {
        let (mut sweep, copy) =
            (Sweep::new(SignedDuration::from_secs(60)), ("shop".into(), id("secret/a")));
        let rounds = [(0, true), (59, true), (60, false), (61, true), (120, true), (121, true)];
        let deleted = rounds.map(|(second, is_unnamed)| {
            sweep.round(Vec::from_iter(is_unnamed.then(|| copy.clone())), at(second)).len()
        });
        assert_eq!(deleted, [0, 0, 0, 0, 0, 1]);
    }
}
