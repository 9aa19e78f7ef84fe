//! The keys that have changed lately, for readers whose ledgers are too large to tell.

use std::{collections::HashMap, sync::Arc};

use crate::{
    cluster::index::SourceUpdate,
    model::{
        Name,
        change::{config_change::MAX_VALUES, new_value::NewValue},
        digest::Key,
    },
};

/// Past this, a namespace's oldest are forgotten.
const MAX_PER_NAMESPACE: usize = 4 * MAX_VALUES;

/// By namespace, the present value of each such key, oldest first.
#[derive(Default)]
pub struct Recent(HashMap<Name, Arc<Vec<NewValue>>>);

impl Recent {
    pub fn of(&self, namespace: &str) -> Arc<Vec<NewValue>> {
        self.0.get(namespace).cloned().unwrap_or_default()
    }

    pub fn add_update(&mut self, key: &Key, update: &SourceUpdate) {
        let SourceUpdate { namespace, keys: changed, .. } = update;
        if changed.len() > MAX_VALUES {
            let source = update.id.to_string();
            return self.edit(namespace).retain(|value| value.source != source);
        }
        for name in changed {
            let [before, now] = [&update.old, &update.new].map(|source| {
                NewValue::present(key, namespace, &update.id, source.as_deref(), name)
            });
            self.add(namespace, NewValue { replaces: Some(before.id), ..now });
        }
    }

    /// Adds a value that a reader or a record has named, unless its key is known.
    pub fn add_unknown(&mut self, namespace: &Name, value: &NewValue) {
        let is_known = |known: &NewValue| {
            (&known.source, &known.key) == (&value.source, &value.key)
                && (known.tag.is_some() || known.id == value.id)
        };
        if !self.of(namespace).iter().any(is_known) {
            self.add(namespace, value.clone());
        }
    }

    /// Replaces a key's value that came from a record, if the cache has another.
    pub fn correct(&mut self, namespace: &Name, present: &NewValue) {
        if !self.of(namespace).iter().any(|known| known.id == present.id) {
            self.add(namespace, present.clone());
        }
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.0.remove(namespace);
    }

    fn add(&mut self, namespace: &Name, value: NewValue) {
        let values = self.edit(namespace);
        values.retain(|known| (&known.source, &known.key) != (&value.source, &value.key));
        if values.len() >= MAX_PER_NAMESPACE {
            values.remove(0);
        }
        values.push(value);
    }

    fn edit(&mut self, namespace: &Name) -> &mut Vec<NewValue> {
        Arc::make_mut(self.0.entry(namespace.clone()).or_default())
    }
}
