//! Lists and watch events as the API server sends them.

use std::{
    fmt,
    time::{Duration, Instant},
};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::Sink;
use crate::{
    cluster::{
        api::{Api, Chunks, Error, decode, with_query},
        frames::{LineSplitter, ListSplitter, TooLarge},
        protobuf,
        resource::escaped,
    },
    model::{Name, json::is_json},
};

/// Bounds the API server's memory. restamp's own does not depend on it.
const PAGE_SIZE: usize = 500;
/// The API server's own limit for a list.
pub const LIST_TIMEOUT: Duration = Duration::from_secs(60);

impl From<TooLarge> for Error {
    fn from(_: TooLarge) -> Self {
        Self::Malformed
    }
}

/// Streams every object of a collection to `emit`, and returns the list's resource version.
pub async fn list(
    api: &Api,
    path: &str,
    accept: &str,
    mut emit: impl FnMut(&[u8]),
) -> Result<Name, Error> {
    let first_page = with_query(path, &format!("limit={PAGE_SIZE}"));
    let mut page = first_page.clone();
    loop {
        let chunks = api.stream(&page, accept, LIST_TIMEOUT).await?;
        let metadata = if chunks.is_protobuf {
            protobuf_page(chunks, &mut emit).await?
        } else {
            json_page(chunks, &mut emit).await?
        };
        if metadata.next_page.is_empty() {
            return Ok(metadata.resource_version);
        }
        page = with_query(&first_page, &format!("continue={}", escaped(&metadata.next_page)));
    }
}

async fn json_page(mut chunks: Chunks, mut emit: impl FnMut(&[u8])) -> Result<Metadata, Error> {
    let mut splitter = ListSplitter::default();
    while let Some(chunk) = chunks.next().await? {
        splitter.feed(&chunk, &mut emit)?;
    }
    // Only a list that arrived whole leaves a well-formed envelope.
    decode::<IgnoredAny>(splitter.envelope())?;
    Metadata::of_json(splitter.envelope())
}

async fn protobuf_page(mut chunks: Chunks, mut emit: impl FnMut(&[u8])) -> Result<Metadata, Error> {
    let mut splitter = protobuf::ListSplitter::default();
    while let Some(chunk) = chunks.next().await? {
        splitter.feed(&chunk, &mut emit)?;
    }
    let protobuf::ListMeta { resource_version, next_page } = splitter.finish()?;
    Ok(Metadata { resource_version: resource_version.into(), next_page, ..Metadata::default() })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: Name,
    pub name: Name,
    resource_version: Name,
    #[serde(rename = "continue")]
    next_page: String,
}

impl Metadata {
    pub fn of(object: &[u8]) -> Result<Self, Error> {
        if is_json(object) {
            return Self::of_json(object);
        }
        let protobuf::Object { metadata } = protobuf::decode(object)?;
        Ok(Self {
            namespace: metadata.namespace.into(),
            name: metadata.name.into(),
            resource_version: metadata.resource_version.into(),
            next_page: String::new(),
        })
    }

    /// Reads no further than the metadata, which comes before the bulk of an object.
    fn of_json(json: &[u8]) -> Result<Self, Error> {
        struct Finder<'a>(&'a mut Option<Metadata>);

        impl<'de> Visitor<'de> for Finder<'_> {
            type Value = ();

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
                while fields.next_key::<Name>()?.is_some_and(|name| name != "metadata") {
                    fields.next_value::<IgnoredAny>()?;
                }
                fields.next_value().map(|metadata| *self.0 = Some(metadata))
            }
        }

        let mut found = None;
        // The parser complains of the fields that were left unread.
        _ = serde_json::Deserializer::from_slice(json).deserialize_map(Finder(&mut found));
        found.ok_or(Error::Malformed)
    }
}

/// How far a watch has got.
pub struct Position {
    /// The resource version up to which the sink has every change.
    pub version: Name,
    /// When that version arrived. A list that replaces the watch has to doubt all the time since.
    pub reached: Instant,
}

impl Position {
    pub fn at(version: Name) -> Self {
        Self { version, reached: Instant::now() }
    }
}

/// Hands a watch's events to the sink until it ends, keeping `position` at the last one.
pub async fn follow(
    mut chunks: Chunks,
    position: &mut Position,
    sink: &mut dyn Sink,
    on_contact: &(impl Fn() + Sync),
) -> Result<(), Error> {
    let (mut lines, mut frames) = (LineSplitter::default(), protobuf::EventSplitter::default());
    let mut take = |kind: &[u8], object: &[u8]| {
        let version = apply(kind, object, sink)?;
        if version != position.version {
            *position = Position::at(version);
        }
        Ok(())
    };
    while let Some(chunk) = chunks.next().await? {
        if chunks.is_protobuf {
            frames.feed(&chunk, &mut take)?
        } else {
            lines.feed(&chunk, |line| {
                split_event(line).and_then(|(kind, object)| take(kind, object))
            })?
        }
        on_contact();
    }
    Ok(())
}

/// Returns the event's resource version.
fn apply(kind: &[u8], object: &[u8], sink: &mut dyn Sink) -> Result<Name, Error> {
    if kind == b"ERROR" {
        return Err(Error::from_status(None, object));
    }
    let metadata = Metadata::of(object)?;
    match kind {
        b"ADDED" | b"MODIFIED" => sink.put(object),
        b"DELETED" => sink.remove(&metadata.namespace, &metadata.name),
        _ => {}
    }
    sink.note_version(&metadata.resource_version);
    Ok(metadata.resource_version)
}

/// An event's type and object. In the API server's own layout that takes no pass over the object.
pub fn split_event(line: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let usual = || {
        let rest = line.strip_prefix(br#"{"type":""#)?;
        let (kind, rest) = rest.split_at(memchr::memchr(b'"', rest)?);
        Some((kind, rest.strip_prefix(br#"","object":"#)?.strip_suffix(b"}")?))
    };
    usual().map_or_else(
        || {
            decode::<Event>(line)
                .map(|event| (event.r#type.as_bytes(), event.object.get().as_bytes()))
        },
        Ok,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_split_the_same_in_any_layout() {
        for line in
            [r#"{"type":"ADDED","object":{"a":1}}"#, r#"{ "object": {"a":1}, "type": "ADDED" }"#]
        {
            assert_eq!(split_event(line.as_bytes()).unwrap(), (&b"ADDED"[..], &br#"{"a":1}"#[..]));
        }
    }

    #[test]
    fn metadata_is_found_wherever_it_comes_and_its_absence_is_an_error() {
        assert_eq!(
            Metadata::of(br#"{"a":{"metadata":1},"metadata":{"name":"n"},"z":2}"#).unwrap().name,
            "n"
        );
        assert!([&b"{}"[..], b"[]", br#"{"a":1}"#].iter().all(|json| Metadata::of(json).is_err()));
    }
}
