//! What pins make of one workload's config: the copies that its pods read, and those that its next pods would.

use std::{collections::BTreeMap, sync::Arc};

use super::config::{Config, Data, Pinning, Reading};
use crate::model::{
    Name,
    digest::Key,
    settings::Pin,
    source::{
        Source, Sources,
        copy::{Copy, keys_read},
    },
    source_id::SourceId,
    workload::{pins, tracking::Selection},
};

const NO_ROOM: &str = "restamp.dev/pins has no room; merge sources or shorten their names";

impl Config {
    pub fn observe(key: &Key, namespace: &str, selection: &Selection, sources: &Sources) -> Self {
        let config = Self::unpinned(key, namespace, selection, sources);
        Self { pinning: Pinning::observe(key, namespace, selection, sources, &config), ..config }
    }
}

impl Pinning {
    /// `present` is what `selection` reads of the sources themselves.
    fn observe(
        key: &Key,
        namespace: &str,
        selection: &Selection,
        sources: &Sources,
        present: &Config,
    ) -> Self {
        if selection.pin == Pin::Off && selection.pins.is_empty() {
            return Self::default();
        }
        let absent = Source::default();
        let stored = |id: &SourceId| sources.get(id).map(|source| &**source);
        let content = |id: &SourceId| stored(id).unwrap_or(&absent);
        let mut pinning = Self { pins: selection.pins.clone(), ..Self::default() };
        let (mut as_pinned, mut bytes) = (Sources::new(), 0);
        for id in selection.named.keys().filter(|id| selection.refers_to(id)) {
            let (keys, pin) = (keys_read(&selection.references, id), selection.pins.0.get(id));
            let may_pin = selection.may_pin(id, stored(id));
            let found = pin.and_then(|pin| sources.get(&SourceId::new(id.kind, pin)));
            if let Some(copy) = found.filter(|copy| may_pin && copy.stands_for(id, &keys)) {
                as_pinned.insert(id.clone(), Arc::new(content(id).as_copied(copy)));
            }
            let is_wanted = selection.wants_pin(id, stored(id)) && !content(id).immutable;
            let is_read = matches!(present.readings.get(&*id.to_string()), Some(Reading::Data(_)));
            if !is_read || !(is_wanted || pin.is_some()) {
                continue;
            }
            let copy = Copy::of(key, namespace, id, keys, content(id));
            pinning.present.push(copy.name.clone());
            if found.is_none() && pin == Some(&copy.name) {
                pinning.lost.push(copy.clone());
            }
            if !is_wanted {
                continue;
            }
            bytes += format!("{id}={},", copy.name).len();
            match selection.pin_limit.filter(|_| !may_pin) {
                Some((_, why)) => pinning.refused.push((id.clone(), why)),
                None if bytes > pins::MAX_BYTES => pinning.refused.push((id.clone(), NO_ROOM)),
                None => pinning.next.push(copy),
            }
        }
        pinning.held = held(key, namespace, selection, sources, as_pinned);
        pinning
    }
}

/// Reads the pinned sources beside the live ones, since one source's key can hide another's.
fn held(
    key: &Key,
    namespace: &str,
    selection: &Selection,
    sources: &Sources,
    as_pinned: Sources,
) -> BTreeMap<Name, Data> {
    if as_pinned.is_empty() {
        return BTreeMap::new();
    }
    let names: Vec<Name> = as_pinned.keys().map(|id| id.to_string().into()).collect();
    let live = selection.named.keys().filter_map(|id| Some((id.clone(), sources.get(id)?.clone())));
    let mut readings =
        Config::unpinned(key, namespace, selection, &live.chain(as_pinned).collect()).readings;
    let data = |name: Name| match readings.remove(&name)? {
        Reading::Data(data) => Some((name, data)),
        _ => None,
    };
    names.into_iter().filter_map(data).collect()
}
