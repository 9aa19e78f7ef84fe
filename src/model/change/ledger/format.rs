//! The ledger as text, version 1. src/model/README.md describes it.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    Contents, Folded, Ledger, MAX_STAMP, Past, Previous,
    entry::{Entry, Given},
};
use crate::model::{
    Name,
    change::config::Coverage,
    digest::{Digest, Hash, Tag},
    unknown::keep_unknown,
    workload::pins::Repin,
};

const VERSION: u64 = 1;
pub const MAX_BYTES: usize = 16 * 1024;
/// Past this, sources with many keys give up their marks.
const USUAL_BYTES: usize = 1024;
/// A source with no more keys than this keeps its marks, which tell exactly which values are new.
const FEW_MARKS: usize = 64;
/// A tag and a mark, in base64.
const BYTES_PER_MARK: usize = 12;

/// What was found in the annotation, which anyone who can edit the workload can write.
#[derive(Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "it is nearly always a ledger, and is not kept")]
pub enum Stored {
    /// Absent or malformed.
    Nothing,
    /// Written by a later release, in this version of the format.
    Newer(u64),
    Ledger(Ledger),
}

impl Stored {
    pub fn parse(text: Option<&str>) -> Self {
        #[derive(Deserialize)]
        struct Versioned {
            v: u64,
        }
        let Some(text) = text else { return Self::Nothing };
        if text.len() <= MAX_BYTES
            && let Some(ledger) = serde_json::from_str(text).ok().and_then(Wire::into_ledger)
        {
            return Self::Ledger(ledger);
        }
        match serde_json::from_str(text) {
            Ok(Versioned { v }) if v > VERSION && text.trim_start().starts_with('{') => {
                Self::Newer(v)
            }
            _ => Self::Nothing,
        }
    }

    /// The ledger, if there is one that this key can check.
    pub fn under(self, key_id: Tag) -> Option<Ledger> {
        match self {
            Self::Ledger(ledger) if ledger.is_under(key_id) => Some(ledger),
            _ => None,
        }
    }
}

impl Ledger {
    /// At most [`MAX_BYTES`]. To fit, it gives up the names of changed keys, then those of sources.
    pub fn encode(&self) -> Box<str> {
        let mut wire = Wire::of(self);
        let mut text = wire.text();
        if text.len() >= USUAL_BYTES {
            wire.shed_marks(text.len() + 1 - USUAL_BYTES, FEW_MARKS);
            text = wire.text();
        }
        // These come and go, so they are no reason to give up marks while there is room.
        if self.past != Past::default() || !self.repins.is_empty() {
            (wire.past, wire.repins) = (self.past.clone(), self.repins.clone());
            text = wire.text();
        }
        let savings: [&dyn Fn(&mut Wire); 5] = [
            &|wire| wire.shed_marks(usize::MAX, 0),
            &Wire::shed_members,
            &|wire| wire.repins.clear(),
            &|wire| wire.past.timelines.clear(),
            &|wire| {
                wire.sources = None;
                wire.folded = Some(self.folded());
            },
        ];
        for save in savings {
            if text.len() > MAX_BYTES {
                save(&mut wire);
                text = wire.text();
            }
        }
        text.into()
    }

    /// Like [`Self::encode`], keeping what a later release put in the `stored` text.
    pub fn encode_over(&self, stored: Option<&str>) -> Box<str> {
        let wanted = self.encode();
        let Some(stored) = stored.filter(|stored| **stored != *wanted) else { return wanted };
        match Stored::parse(Some(stored)).under(self.key_id) {
            Some(understood) => {
                let bare = Wire::of(&understood);
                let whole = Wire { past: understood.past, repins: understood.repins, ..bare };
                keep_unknown(stored, &whole.text(), wanted, MAX_BYTES)
            }
            None => wanted,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Wire {
    v: u64,
    key: Tag,
    stamp: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<Previous>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<BTreeMap<Name, WireEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    folded: Option<Folded>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    repins: Vec<Repin>,
    #[serde(flatten)]
    past: Past,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum WireEntry {
    Given(Box<WireGiven>),
    Word(Word),
    /// From a later release. The source is followed from its present content on.
    #[serde(skip_serializing)]
    Unknown(IgnoredAny),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Word {
    Awaited,
    Ignored,
}

#[derive(Serialize, Deserialize)]
struct WireGiven {
    digest: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    except: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    marks: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    unread: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    immutable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Timestamp>,
    #[serde(rename = "asOf", skip_serializing_if = "Option::is_none")]
    as_of: Option<u64>,
}

impl Wire {
    fn of(ledger: &Ledger) -> Self {
        let (sources, folded) = match &ledger.contents {
            Contents::Entries(entries) => (
                Some(entries.iter().map(|(name, e)| (name.clone(), WireEntry::of(e))).collect()),
                None,
            ),
            Contents::Folded(folded) => (None, Some(*folded)),
        };
        let (stamp, previous) = (ledger.stamp.clone(), ledger.previous.clone());
        Self {
            v: VERSION,
            key: ledger.key_id,
            stamp,
            previous,
            sources,
            folded,
            repins: Vec::new(),
            past: Past::default(),
        }
    }

    fn text(&self) -> String {
        serde_json::to_string(self).expect("a ledger has only string keys")
    }

    /// Drops the longest lists of marks, down to those of `spared` keys, until `excess` bytes are saved.
    fn shed_marks(&mut self, mut excess: usize, spared: usize) {
        let entries = self.sources.iter_mut().flat_map(BTreeMap::values_mut);
        let mut lists: Vec<&mut Option<String>> = entries
            .filter_map(|entry| match entry {
                WireEntry::Given(given) => Some(&mut given.marks),
                _ => None,
            })
            .collect();
        let length = |marks: &Option<String>| marks.as_ref().map_or(0, String::len);
        lists.sort_by_key(|marks| std::cmp::Reverse(length(marks)));
        for marks in lists {
            if excess == 0 || (spared > 0 && length(marks) <= spared * BYTES_PER_MARK) {
                break;
            }
            excess = excess.saturating_sub(length(marks));
            *marks = None;
        }
    }

    fn shed_members(&mut self) {
        for entry in self.sources.iter_mut().flat_map(BTreeMap::values_mut) {
            if let WireEntry::Given(given) = entry {
                given.members = None;
            }
        }
    }

    fn into_ledger(self) -> Option<Ledger> {
        let contents = match (self.sources, self.folded) {
            (Some(sources), None) => Contents::Entries(
                sources
                    .into_iter()
                    .map(|(name, e)| Some((name, e.into_entry()?)))
                    .collect::<Option<_>>()?,
            ),
            (None, Some(folded)) => Contents::Folded(folded),
            _ => return None,
        };
        let fits =
            |stamp: &Option<Box<str>>| stamp.as_ref().is_none_or(|stamp| stamp.len() <= MAX_STAMP);
        let is_sound =
            self.v == VERSION && fits(&self.stamp) && self.previous.iter().all(|p| fits(&p.stamp));
        is_sound.then_some(Ledger {
            key_id: self.key,
            stamp: self.stamp,
            previous: self.previous,
            contents,
            repins: self.repins,
            past: self.past,
        })
    }
}

impl WireEntry {
    fn of(entry: &Entry) -> Self {
        let given = match entry {
            Entry::Awaited => return Self::Word(Word::Awaited),
            Entry::Ignored => return Self::Word(Word::Ignored),
            Entry::Given(given) => given,
        };
        let (only, except) = match &given.coverage {
            Coverage::Only(tags) => (Some(pack_tags(tags)), String::new()),
            Coverage::Except(tags) => (None, pack_tags(tags)),
        };
        let marks = given.marks.as_ref().map(|marks| {
            pack(marks.iter().flat_map(|(tag, mark)| tag.0.into_iter().chain(mark.0)))
        });
        Self::Given(Box::new(WireGiven {
            digest: given.digest,
            only,
            except,
            marks,
            unread: pack_tags(&given.unread),
            binary: given.binary.as_ref().map(pack_tags),
            members: given.members.as_ref().map(|members| {
                pack(members.iter().flat_map(|(tag, digest)| tag.0.into_iter().chain(digest.0)))
            }),
            immutable: given.immutable,
            expires: given.expires,
            as_of: given.as_of,
        }))
    }

    fn into_entry(self) -> Option<Entry> {
        let given = match self {
            Self::Word(Word::Awaited) | Self::Unknown(_) => return Some(Entry::Awaited),
            Self::Word(Word::Ignored) => return Some(Entry::Ignored),
            Self::Given(given) => given,
        };
        let coverage = match &given.only {
            Some(only) => Coverage::Only(unpack(only, Hash)?),
            None => Coverage::Except(unpack(&given.except, Hash)?),
        };
        let split = |[tag @ .., a, b, c]: [u8; 9]| (Hash(tag), Hash([a, b, c]));
        let marks = match &given.marks {
            Some(marks) => Some(unpack(marks, split)?),
            None => None,
        };
        let binary = match &given.binary {
            Some(binary) => Some(unpack(binary, Hash)?),
            None => None,
        };
        let halve = |[tag @ .., a, b, c, d, e, f]: [u8; 12]| (Hash(tag), Hash([a, b, c, d, e, f]));
        let members = match &given.members {
            Some(members) => Some(unpack(members, halve)?),
            None => None,
        };
        Some(Entry::Given(Given {
            unread: unpack(&given.unread, Hash)?,
            binary,
            members,
            digest: given.digest,
            coverage,
            marks,
            immutable: given.immutable,
            expires: given.expires,
            as_of: given.as_of,
        }))
    }
}

fn pack_tags(tags: &BTreeSet<Tag>) -> String {
    pack(tags.iter().flat_map(|tag| tag.0))
}

fn pack(bytes: impl Iterator<Item = u8>) -> String {
    BASE64.encode(bytes.collect::<Vec<_>>())
}

fn unpack<const N: usize, T, C: FromIterator<T>>(
    text: &str,
    item: impl Fn([u8; N]) -> T,
) -> Option<C> {
    let bytes = BASE64.decode(text).ok()?;
    let (items, rest) = bytes.as_chunks();
    rest.is_empty().then(|| items.iter().copied().map(item).collect())
}
