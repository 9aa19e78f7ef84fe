//! What pins make of one workload's config: the copies that its pods read, and those that its next pods would.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    config::{Config, Data, Pinning, Reading},
    status::PinChange,
};
use crate::model::{
    Name,
    digest::Key,
    source::{
        Source, Sources,
        copy::{Copy, keys_read},
    },
    source_id::SourceId,
    workload::{pins, tracking::Selection},
};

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
        let absent = Source::default();
        let content = |id: &SourceId| sources.get(id).map_or(&absent, |source| &**source);
        let copy_of = |id: &SourceId| {
            Copy::of(key, namespace, id, keys_read(&selection.references, id), content(id))
        };
        let is_read = |id: &SourceId| {
            matches!(present.readings.get(&*id.to_string()), Some(Reading::Data(_)))
        };
        let mut pinning = Self::default();

        let mut bytes = 0;
        for id in selection.to_pin.iter().filter(|id| is_read(id)) {
            let source = content(id);
            // A copy would freeze an ignored key, which its pods are meant to see change.
            if source.immutable
                || !source.settings.ignored_keys.is_empty()
                || selection.ignored_keys(id).next().is_some()
            {
                continue;
            }
            let copy = copy_of(id);
            bytes += format!("{id}={},", copy.name).len();
            if bytes <= pins::MAX_BYTES {
                pinning.next.push(copy);
            } else {
                pinning.crowded_out.push(id.clone());
            }
        }

        let is_next = |id: &SourceId| pinning.next.iter().any(|copy| copy.source == *id);
        let is_missing =
            |id: &SourceId| present.missing.iter().any(|missing| missing.source == *id);
        if pinning.next.iter().any(|copy| !selection.pins.0.contains_key(&copy.source)) {
            pinning.change = Some(PinChange::Begins);
        } else if selection
            .pins
            .0
            .keys()
            .any(|id| selection.refers_to(id) && !is_next(id) && !is_missing(id))
        {
            pinning.change = Some(PinChange::Ends);
        }

        let mut as_pinned = Sources::new();
        for (id, copy_id) in selection.pins.copies().filter(|(id, _)| selection.refers_to(id)) {
            match sources.get(&copy_id) {
                Some(copy) if copy.stands_for(id, &keys_read(&selection.references, id)) => {
                    as_pinned.insert(id.clone(), Arc::new(content(id).as_copied(copy)));
                }
                Some(_) => {}
                None => pinning.lost.extend(
                    Some(copy_of(id)).filter(|copy| copy.name == copy_id.name && is_read(id)),
                ),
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
