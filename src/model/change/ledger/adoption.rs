//! What a ledger can say of pods that started before restamp began to follow their sources.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{Contents, Ledger, entry::Entry};
use crate::model::{
    Name,
    change::{
        config::{Config, Reading},
        timeline,
    },
    digest::Hash,
    source::Written,
};

/// Pods that are newer than the latest few writes are newer than the others.
const MAX_UNVERIFIED: usize = 8;

impl Ledger {
    /// The sources of which some pod may hold content from before restamp followed them.
    pub fn unverified(&self) -> impl Iterator<Item = &Name> {
        self.past.unverified.iter().flat_map(BTreeMap::keys)
    }

    /// Marks as unverified the sources that `is_new` picks, if they were written after the workload
    /// was `created`. None of its pods can be older than the others.
    fn suspecting(
        mut self,
        config: &Config,
        created: i64,
        is_new: impl Fn(&Self, &str, &Written) -> bool,
    ) -> Self {
        let mut found = Vec::new();
        for (source, reading) in &config.readings {
            if let Reading::Data(data) = reading
                && let Some(written) = data.last_write().filter(|at| is_new(&self, source, at))
                && let Some(second) = written.second.filter(|second| *second > created)
            {
                found.push((source.clone(), second));
            }
        }
        if !found.is_empty() {
            let mut all = self.past.unverified.take().unwrap_or_default();
            all.extend(found);
            let mut all = Vec::from_iter(all);
            all.sort_by_key(|(_, second)| Reverse(*second));
            self.past.unverified = Some(all.into_iter().take(MAX_UNVERIFIED).collect());
        }
        self
    }

    /// For the first ledger of a workload that may already have pods.
    pub fn adopting(self, config: &Config, created: i64) -> Self {
        self.suspecting(config, created, |_, _, _| true)
    }

    /// Brings the unverified sources up to date: it adds those that are followed from now on, as
    /// under a new `watch`, and drops those that no longer are.
    ///
    /// A ledger that the webhook or an earlier release began without a stamp has never been checked
    /// against the pods. That is done now, unless restamp `has_acted` on the workload since.
    pub fn with_unverified(mut self, config: &Config, created: i64, has_acted: bool) -> Self {
        if let Some(unverified) = &mut self.past.unverified {
            unverified.retain(|source, _| {
                matches!(config.readings.get(source), Some(Reading::Data(_) | Reading::Missing))
            });
        }
        let is_unchecked = self.past.unverified.is_none()
            && (self.stamp.is_none() && self.previous.is_none() && !has_acted)
            && self.is_confirmed();
        self.suspecting(config, created, |ledger, source, written| match &ledger.contents {
            Contents::Entries(_) if ledger.given(source).is_none() => true,
            _ => is_unchecked && written.version <= ledger.past.seen,
        })
    }

    /// Keeps only the unverified sources that `is_still` picks.
    pub fn verifying(mut self, is_still: impl Fn(&Name) -> bool) -> Self {
        if let Some(unverified) = &mut self.past.unverified {
            unverified.retain(|source, _| is_still(source));
        }
        // Only without a stamp does an empty list say more than none.
        self.past.unverified.take_if(|left| left.is_empty() && self.stamp.is_some());
        self
    }

    /// The sources whose last version is known to differ from what the pods were given. This needs
    /// no key, since the ledger holds both sides.
    pub fn pending_sources(&self) -> BTreeSet<Name> {
        let differs = |source: &Name, timeline: &timeline::Timeline| {
            self.given(source).is_some_and(|given| {
                timeline.has_changes()
                    && !timeline.ends_with(timeline::content(given.coverage.digest(), given.digest))
            })
        };
        let pending = self.past.timelines.iter().filter(|(source, line)| differs(source, line));
        pending.map(|(source, _)| source.clone()).collect()
    }

    /// Notes that the pods hold other content of these sources than the present, and that nothing
    /// more is known of it. With `is_declined`, a rollback has turned the present content down.
    pub fn lacking(mut self, config: &Config, sources: &BTreeSet<Name>, is_declined: bool) -> Self {
        let Contents::Entries(entries) = &mut self.contents else { return self };
        for source in sources {
            if let Some(Entry::Given(given)) = entries.get_mut(source) {
                given.digest = Hash::of([given.digest]);
                (given.marks, given.members, given.as_of) = (None, None, None);
                let declined = super::pinned::content(config, source).filter(|_| is_declined);
                self.past.declined.extend(declined.map(|content| (source.clone(), content)));
            }
        }
        self
    }
}
