//! The fuzz targets for what the API server sends. An input's first byte says where the network cuts it.

use serde_json::Value;

use super::world::KEY;
use crate::{
    cluster::{
        frames::{LineSplitter, ListSplitter, TooLarge},
        protobuf,
        watch::{Metadata, split_event},
    },
    model::{json::parse_object, source::Source, source_id::SourceKind},
};

/// The objects that a splitter found, and whether it took the whole stream.
type Split = (Vec<Vec<u8>>, bool);

/// Splits a stream whole and in pieces, which must come to the same, and decodes what it holds.
fn check(input: &[u8], split: fn(std::slice::Chunks<u8>) -> Split) -> Split {
    let [size, stream @ ..] = input else { return Split::default() };
    let whole = split(stream.chunks(stream.len().max(1)));
    assert_eq!(whole, split(stream.chunks(usize::from(*size) + 1)));
    for object in whole.0.iter().map(Vec::as_slice).chain([stream]) {
        _ = Metadata::of(object);
        _ = parse_object(object);
        for (.., source) in
            SourceKind::STORED.iter().flat_map(|kind| Source::decode(*kind, object, &KEY))
        {
            assert!(source.keys.iter().all(|(key, _)| source.has(key)));
        }
    }
    whole
}

/// A list or a watch in protobuf, or one source.
pub fn protobuf(input: &[u8]) {
    check(input, |mut chunks| {
        let (mut splitter, mut found) = (protobuf::ListSplitter::default(), Vec::new());
        let fed = chunks.try_for_each(|chunk| splitter.feed(chunk, |item| found.push(item.into())));
        (found, fed.is_ok() && splitter.finish().is_ok())
    });
    check(input, |mut chunks| {
        let (mut splitter, mut found) = (protobuf::EventSplitter::default(), Vec::new());
        let mut keep = |_: &[u8], object: &[u8]| {
            found.push(object.into());
            Ok(())
        };
        let fed = chunks.try_for_each(|chunk| splitter.feed(chunk, &mut keep));
        (found, fed.is_ok())
    });
}

/// A list or a watch in JSON.
pub fn frames(input: &[u8]) {
    let (items, _) = check(input, |mut chunks| {
        let (mut splitter, mut found) = (ListSplitter::default(), Vec::new());
        let fed = chunks.try_for_each(|chunk| splitter.feed(chunk, |item| found.push(item.into())));
        (found, fed.is_ok())
    });
    // Of a well-formed list, the splitter finds only well-formed objects.
    if serde_json::from_slice::<Value>(input.get(1..).unwrap_or_default()).is_ok() {
        assert!(items.iter().all(|item| serde_json::from_slice::<Value>(item).is_ok()));
    }
    check(input, |mut chunks| {
        let (mut splitter, mut found) = (LineSplitter::default(), Vec::new());
        let mut keep = |line: &[u8]| {
            found.extend(split_event(line).map(|(_, object)| object.to_vec()));
            Ok::<_, TooLarge>(())
        };
        let fed = chunks.try_for_each(|chunk| splitter.feed(chunk, &mut keep));
        (found, fed.is_ok())
    });
}
