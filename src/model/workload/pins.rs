//! The pins annotation: which copy a revision's pods read in place of each source.

use std::collections::BTreeMap;

use crate::model::{
    Name,
    settings::pattern::is_source_name,
    source_id::{SourceId, SourceKind},
};

/// The annotation is also kept in the status, which is bounded.
pub const MAX_BYTES: usize = 4096;

/// The name of each source's copy, written as `configmap/app=app-3f9a1c2e7b,secret/db=db-01c4e2aa90`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pins(pub BTreeMap<SourceId, Name>);

impl Pins {
    /// Anyone who can create a pod can write it, so an entry that makes no sense is skipped.
    pub fn parse(text: Option<&str>) -> Self {
        let entry = |entry: &str| {
            let (source, copy) = entry.trim().split_once('=')?;
            let (kind, name) = source.split_once('/')?;
            let kind = SourceKind::parse(kind).filter(|kind| SourceKind::STORED.contains(kind))?;
            (is_source_name(name) && is_source_name(copy))
                .then(|| (SourceId::new(kind, name), copy.into()))
        };
        let text = text.filter(|text| text.len() <= MAX_BYTES).unwrap_or_default();
        Self(text.split(',').filter_map(entry).collect())
    }

    /// `None` if there are none.
    pub fn encode(&self) -> Option<Box<str>> {
        let entries: Vec<String> =
            self.0.iter().map(|(source, copy)| format!("{source}={copy}")).collect();
        (!entries.is_empty()).then(|| entries.join(",").into())
    }

    /// Each source with its copy.
    pub fn copies(&self) -> impl Iterator<Item = (&SourceId, SourceId)> {
        self.0.iter().map(|(source, copy)| (source, SourceId::new(source.kind, copy)))
    }

    /// Whether it pins the source that is written `kind/name`.
    pub fn has(&self, source: &str) -> bool {
        self.0.keys().any(|id| id.to_string() == source)
    }

    /// The sources that it pins, and `other` pins to another copy or to none.
    pub fn differing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a SourceId> {
        self.0
            .iter()
            .filter(|(source, copy)| other.0.get(source) != Some(copy))
            .map(|(source, _)| source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_is_read_back_and_nonsense_is_skipped() {
        let text = "configmap/app=app-3f9a1c2e7b,secret/db=db-01c4e2aa90";
        assert_eq!(Pins::parse(Some(text)).encode().as_deref(), Some(text));
        let noisy = format!("x, spc/a=b,secret/a=../b,secret/=a,configmap/a=, {text}\n");
        assert_eq!(Pins::parse(Some(&noisy)).encode().as_deref(), Some(text));
        assert_eq!(Pins::parse(Some(&format!("{text},").repeat(100))), Pins::default());
    }
}
