//! A tracked workload's ledger, set beside the present config.

use super::{Facts, evidence::Evidence};
use crate::{
    model::{
        config::Config,
        digest::{Hash, Tag},
        ledger::{Change, Ledger},
        status::{Status, WaitReason},
        text::{clipped, listed},
    },
    rules::gates::Gates,
};

/// These two keep the status annotation small whatever changed.
pub const MAX_TEXT: usize = 1000;
const MAX_IDS: usize = 16;

/// What every step of one decision reads. No step changes it.
pub struct Situation<'a> {
    pub facts: &'a Facts<'a>,
    pub config: &'a Config,
    pub ledger: &'a Ledger,
    /// What pods lack: sources that differ from the ledger, or else those that some pod holds otherwise.
    pub changes: Vec<Change>,
    /// The changes are of the second kind.
    pub is_lingering: bool,
    pub evidence: Evidence,
    /// With the last action's outcome brought up to date.
    pub status: Status,
}

impl Situation<'_> {
    pub fn waits_for(&self) -> Option<WaitReason> {
        self.status.waiting.as_ref().map(|waiting| waiting.reason)
    }

    /// The sources and keys that changed, in words.
    pub fn cause(&self) -> String {
        match &self.status.last {
            // A revert in the middle of a reload: the ledger never moved, and some pods did.
            Some(last) if self.changes.is_empty() => last.cause.clone(),
            _ => clipped(&listed(&self.changes), MAX_TEXT),
        }
    }

    /// A digest of every new value that waits.
    pub fn content(&self) -> Tag {
        Hash::of(self.changes.iter().flat_map(|change| &change.ids))
    }

    /// Each source's first ids come first, so that a source with many changed keys crowds out no other.
    pub fn change_ids(&self) -> Vec<Tag> {
        let ranked = self.changes.iter().flat_map(|change| change.ids.iter().copied().enumerate());
        let mut ids: Vec<(usize, Tag)> = ranked.collect();
        ids.sort();
        ids.into_iter().take(MAX_IDS).map(|(_, id)| id).collect()
    }

    pub fn gates(&self, is_repair: bool) -> Gates<'_> {
        let Facts { workload, tracking, brakes, now, .. } = *self.facts;
        let pause = brakes.pause(&workload.id, now);
        let waiting = self.status.waiting.as_ref();
        Gates {
            id: &workload.id,
            settings: &tracking.settings,
            paused_until: pause.as_ref().and_then(|pause| pause.until),
            pause: pause.map(|pause| format!("{}; run {}", pause.description, pause.cure)),
            last_action: self.status.last.as_ref().map(|last| last.at),
            changes: &self.changes,
            is_released: waiting.is_some_and(|wait| brakes.releases_wait(&workload.id, wait.since)),
            is_repair,
            now,
        }
    }
}
