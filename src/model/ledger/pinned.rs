//! The ledger of a pinned workload, whose pods are given what its copies hold.

use std::collections::BTreeMap;

use super::{Contents, Ledger, entry::Entry};
use crate::model::{
    Name,
    config::{Config, Reading},
    digest::Tag,
    source_id::SourceId,
};

pub(super) fn content(config: &Config, source: &str) -> Option<Tag> {
    match config.readings.get(source)? {
        Reading::Data(data) => Some(Tag::of([data.digest()])),
        _ => None,
    }
}

impl Ledger {
    /// Corrects each entry that says something other than its copy, as after an undo.
    pub fn with_pins_of(mut self, config: &Config) -> Self {
        let Contents::Entries(entries) = &mut self.contents else { return self };
        for (source, held) in &config.pinning.held {
            // A copy for other keys may hold just what the source does, and so turns nothing down.
            let content = content(config, source);
            if content == Some(Tag::of([held.digest()]))
                && self.past.declined.get(source) == content.as_ref()
            {
                self.past.declined.remove(source);
            }
            if !matches!(entries.get(source), Some(Entry::Given(given)) if given.change(source, held).is_none())
            {
                entries.insert(source.clone(), Entry::of(&Reading::Data(held.clone())));
            }
        }
        self
    }

    /// Records that a rollback has turned down the present content of these sources.
    pub fn declining<'a>(
        mut self,
        config: &Config,
        sources: impl Iterator<Item = &'a SourceId>,
    ) -> Self {
        for source in sources.map(|source| Name::from(source.to_string())) {
            self.past.declined.extend(content(config, &source).map(|content| (source, content)));
        }
        self
    }

    /// Whether a rollback still sticks: none of the sources that it turned down has changed since.
    pub fn declines(&self, config: &Config) -> bool {
        let declined = &self.past.declined;
        !declined.is_empty()
            && declined.iter().all(|(source, declined)| {
                content(config, source).is_none_or(|now| now == *declined)
            })
    }

    pub(super) fn still_declined(&self, config: &Config) -> BTreeMap<Name, Tag> {
        if self.declines(config) { self.past.declined.clone() } else { BTreeMap::new() }
    }
}
