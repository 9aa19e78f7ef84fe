//! Pins: which copy a revision's pods read in place of each source.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Annotations;
use crate::model::{
    Name,
    settings::pattern::is_source_name,
    source_id::{SourceId, SourceKind},
};

/// The annotation is also kept in the status, which is bounded.
pub const MAX_BYTES: usize = 8192;

/// The name of each source's copy, written as `configmap/app=app-3f9a1c2e7b,secret/db=db-01c4e2aa90`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pins(pub BTreeMap<SourceId, Name>);

/// The pins that one revision's pods get in place of those on its template, which cannot change
/// without a rollout. The ledger keeps them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repin {
    /// The stamp and pins on that template.
    pub stamp: Option<Box<str>>,
    pub over: Option<Box<str>>,
    pub pins: Option<Box<str>>,
}

impl Repin {
    pub fn is_for(&self, stamp: Option<&str>, pins: Option<&str>) -> bool {
        (self.stamp.as_deref(), self.over.as_deref()) == (stamp, pins)
    }
}

impl Annotations {
    /// Those of its ledger. Every new pod asks, so the rest of the ledger is not read.
    pub fn repins(&self) -> Vec<Repin> {
        #[derive(Deserialize)]
        struct Part {
            repins: Vec<Repin>,
        }
        let text = self.ledger.as_deref().filter(|text| text.contains("\"repins\""));
        text.and_then(|text| serde_json::from_str::<Part>(text).ok())
            .map_or(Vec::new(), |it| it.repins)
    }

    /// The pins of the revision whose template has this stamp and these pins.
    pub fn pins_of(&self, stamp: Option<&str>, pins: Option<&str>) -> Pins {
        match self.repins().iter().find(|repin| repin.is_for(stamp, pins)) {
            Some(repin) => Pins::parse(repin.pins.as_deref()),
            None => Pins::parse(pins),
        }
    }

    /// The pins of its present revision.
    pub fn present_pins(&self) -> Pins {
        self.pins_of(self.stamp.as_deref(), self.pins.as_deref())
    }
}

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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
        assert_eq!(Pins::parse(Some(&format!("{text},").repeat(200))), Pins::default());
    }
}
