//! The ledger of a pinned workload, whose pods are given what its copies hold.

use super::{Contents, Ledger, Past, entry::Entry};
use crate::model::{
    Name,
    change::{
        config::{Config, Data, Reading},
        new_value::NewValue,
        status::Revision,
    },
    digest::{Tag, value_id},
    source_id::SourceId,
    workload::pins::Repin,
};

/// It keeps the ledger small. With more, any change to the source ends a rollback.
const MAX_DECLINED_VALUES: usize = 16;

/// For the present revision, the one to go back to, and one whose pods have been freed.
const MAX_REPINS: usize = 3;

pub(super) fn content(config: &Config, source: &str) -> Option<Tag> {
    match config.readings.get(source)? {
        Reading::Data(data) => Some(Tag::of([data.digest()])),
        _ => None,
    }
}

impl Ledger {
    /// With other pins for one revision.
    pub fn repinned(mut self, new: Repin) -> Self {
        self.repins.retain(|old| !old.is_for(new.stamp.as_deref(), new.over.as_deref()));
        self.repins.extend(Some(new).filter(|new| new.pins != new.over));
        self.repins.drain(..self.repins.len().saturating_sub(MAX_REPINS));
        self
    }

    /// Keeps the repins of its last two revisions, and of the one that a rollback would go `to`.
    pub fn without_old_repins(mut self, to: Option<&Revision>) -> Self {
        let previous = self.previous.as_ref().map(|previous| &previous.stamp);
        let stamps = [Some(&self.stamp), previous, to.map(|to| &to.stamp)];
        self.repins.retain(|repin| stamps.contains(&Some(&repin.stamp)));
        self
    }

    /// For a template with this stamp, whose pods are to get `pins`: what to write on it, and the
    /// ledger to go with that. A revision that was repinned to them is returned to as it was.
    pub fn pinning(
        self,
        stamp: &Option<Box<str>>,
        pins: Option<Box<str>>,
    ) -> (Option<Box<str>>, Self) {
        match self
            .repins
            .iter()
            .find(|it| (&it.stamp, &it.pins) == (stamp, &pins) && pins.is_some())
        {
            Some(repin) => (repin.over.clone(), self),
            None => (
                pins.clone(),
                self.repinned(Repin { stamp: stamp.clone(), over: pins.clone(), pins }),
            ),
        }
    }

    /// Corrects each entry that says something other than its copy, as after an undo.
    /// A value that a copy holds, or a source that is not read, is no longer turned down.
    pub fn with_pins_of(mut self, config: &Config) -> Self {
        let Contents::Entries(entries) = &mut self.contents else { return self };
        self.past.declined.retain(|source, _| config.readings.contains_key(source));
        for (source, held) in &config.pinning.held {
            if !self.past.declined_values.is_empty() {
                let ids: Vec<Tag> = held.value_ids().collect();
                self.past.declined_values.retain(|id| !ids.contains(id));
            }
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

    /// Notes that a rollback has turned down the present content of these sources, for the sake
    /// of these values. Where some are not in it, as for a key that was removed, all of it counts.
    pub fn declining<'a>(
        mut self,
        config: &Config,
        sources: impl Iterator<Item = &'a SourceId>,
        values: &[Tag],
    ) -> Self {
        let mut all = [values, &self.past.declined_values].concat();
        let is_exact = self.past.declined.is_empty() || !self.past.declined_values.is_empty();
        for source in sources.map(|source| Name::from(source.to_string())) {
            self.past.declined.extend(content(config, &source).map(|content| (source, content)));
        }
        if !is_exact || all.len() > MAX_DECLINED_VALUES || !self.has_values(config, &all) {
            all.clear();
        }
        self.past.declined_values = all;
        self
    }

    /// Ends a rollback if one of its values has been replaced and written again, however quickly.
    /// A source that is deleted and made again has no other value in between.
    pub fn with_rewrites(mut self, recent: &[NewValue]) -> Self {
        let is_rewritten = |value: &NewValue| {
            let absent = || value.tag.map(|tag| value_id(tag, None));
            self.past.declined_values.contains(&value.id)
                && value.replaces.is_some_and(|other| Some(other) != absent())
                && value.written.as_ref().is_some_and(|written| written.version > self.past.seen)
        };
        if recent.iter().any(is_rewritten) {
            (self.past.declined, self.past.declined_values) = Default::default();
        }
        self
    }

    /// Whether a rollback still sticks: nothing that it turned down has been replaced since.
    pub fn declines(&self, config: &Config) -> bool {
        let Past { declined, declined_values: values, .. } = &self.past;
        let is_same = |(source, declined): (&Name, &Tag)| {
            content(config, source).is_none_or(|now| now == *declined)
        };
        !declined.is_empty()
            && (declined.iter().all(is_same)
                || (!values.is_empty() && self.has_values(config, values)))
    }

    /// Whether the sources that were turned down hold all these values.
    fn has_values(&self, config: &Config, values: &[Tag]) -> bool {
        let readings = self.past.declined.keys().filter_map(|source| config.readings.get(source));
        let data = readings.filter_map(|reading| match reading {
            Reading::Data(data) => Some(data),
            _ => None,
        });
        let present: Vec<Tag> = data.flat_map(Data::value_ids).collect();
        values.iter().all(|id| present.contains(id))
    }

    /// With what an `earlier` ledger turned down, if that still sticks.
    pub(super) fn still_declining(mut self, earlier: &Self, config: &Config) -> Self {
        if earlier.declines(config) {
            self.past.declined = earlier.past.declined.clone();
            self.past.declined_values = earlier.past.declined_values.clone();
        }
        self
    }

    /// Whether its pods were given the value with this id. `None` if it does not name a source's values.
    pub fn holds(&self, source: &str, id: Tag) -> Option<bool> {
        let marks = self.given(source)?.marks.as_ref()?;
        Some(marks.iter().any(|(tag, mark)| Tag::of([&tag.0[..], &mark.0[..]]) == id))
    }
}
