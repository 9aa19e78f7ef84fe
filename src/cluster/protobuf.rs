//! Kubernetes' protobuf framing, in which ConfigMaps and Secrets are read.
//!
//! They are nearly all of the bytes that restamp reads, and JSON would escape or base64-encode each
//! value, at a cost on both sides. The field numbers are from k8s.io/apimachinery's `generated.proto`.

use bytes::Bytes;
use prost::{Message, decode_length_delimiter};

use super::{
    api::Error,
    frames::{KEPT_CAPACITY, MAX_OBJECT},
};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
/// Comes before the envelope of an object or a list.
const MAGIC: &[u8] = b"k8s\0";
/// The keys of the first two fields of a message, if they have a length.
const FIRST: usize = 1 << 3 | 2;
const SECOND: usize = 2 << 3 | 2;

#[derive(Message)]
#[prost(skip_debug)]
struct Envelope {
    #[prost(bytes = "bytes", tag = "2")]
    raw: Bytes,
}

#[derive(Message)]
pub struct Status {
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(uint32, tag = "6")]
    pub code: u32,
}

#[derive(Message)]
pub struct ListMeta {
    #[prost(string, tag = "2")]
    pub resource_version: String,
    #[prost(string, tag = "3")]
    pub next_page: String,
}

/// Any object, read for its address and version.
#[derive(Message)]
pub struct Object {
    #[prost(message, required, tag = "1")]
    pub metadata: ObjectMeta,
}

#[derive(Message)]
pub struct ObjectMeta {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(string, tag = "6")]
    pub resource_version: String,
}

#[derive(Message)]
#[prost(skip_debug)]
struct WatchEvent {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(message, required, tag = "2")]
    object: Extension,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Extension {
    #[prost(bytes = "bytes", tag = "1")]
    raw: Bytes,
}

pub fn decode<T: Message + Default>(bytes: impl bytes::Buf) -> Result<T, Error> {
    T::decode(bytes).map_err(|_| Error::Malformed)
}

pub fn is_wrapped(body: &[u8]) -> bool {
    body.starts_with(MAGIC)
}

/// The object in an envelope.
pub fn unwrap(body: &Bytes) -> Result<Bytes, Error> {
    if !is_wrapped(body) {
        return Err(Error::Malformed);
    }
    decode::<Envelope>(body.slice(MAGIC.len()..)).map(|envelope| envelope.raw)
}

/// Splits a list into its items, so that only one is in memory at a time.
#[derive(Default)]
pub struct ListSplitter {
    pending: Vec<u8>,
    place: Place,
    metadata: Option<ListMeta>,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Start,
    Envelope,
    List {
        bytes_left: usize,
    },
}

impl ListSplitter {
    pub fn feed(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) -> Result<(), Error> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(chunk);
        let mut used = 0;
        while let Some(size) = self.step(&pending[used..], &mut emit)? {
            used += size;
        }
        pending.drain(..used);
        self.pending = pending;
        if self.pending.len() > MAX_OBJECT { Err(Error::Malformed) } else { Ok(()) }
    }

    /// How many bytes it used, or `None` if it needs more.
    fn step(&mut self, bytes: &[u8], emit: impl FnOnce(&[u8])) -> Result<Option<usize>, Error> {
        if let Place::Start = self.place {
            let Some(start) = bytes.get(..MAGIC.len()) else { return Ok(None) };
            self.place = Place::Envelope;
            return if start == MAGIC { Ok(Some(MAGIC.len())) } else { Err(Error::Malformed) };
        }
        // Every field of an envelope and of a list has a length.
        let mut rest = bytes;
        let mut number = || decode_length_delimiter(&mut rest).ok();
        let Some((key, length)) = number().zip(number()) else { return Ok(None) };
        let head = bytes.len() - rest.len();
        if let (Place::Envelope, SECOND) = (self.place, key) {
            self.place = Place::List { bytes_left: length };
            return Ok(Some(head));
        }
        let Some(field) = rest.get(..length) else { return Ok(None) };
        if let Place::List { bytes_left: bytes_left @ 1.. } = &mut self.place {
            *bytes_left = bytes_left.checked_sub(head + length).ok_or(Error::Malformed)?;
            match key {
                FIRST => self.metadata = Some(decode(field)?),
                SECOND => emit(field),
                _ => {}
            }
        }
        Ok(Some(head + length))
    }

    /// Fails unless the whole list arrived.
    pub fn finish(self) -> Result<ListMeta, Error> {
        if !matches!(self.place, Place::List { bytes_left: 0 }) {
            return Err(Error::Malformed);
        }
        self.metadata.ok_or(Error::Malformed)
    }
}

/// Splits a watch into its events, each of which comes after its length.
#[derive(Default)]
pub struct EventSplitter(Vec<u8>);

impl EventSplitter {
    /// `emit` gets an event's type and its object.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut emit: impl FnMut(&[u8], &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.0.extend_from_slice(chunk);
        let mut rest = &self.0[..];
        while let Some((length, tail)) = rest.split_first_chunk() {
            let length = u32::from_be_bytes(*length) as usize;
            if length > MAX_OBJECT {
                return Err(Error::Malformed);
            }
            let Some((frame, tail)) = tail.split_at_checked(length) else { break };
            let WatchEvent { kind, object } = decode(frame)?;
            emit(kind.as_bytes(), &unwrap(&object.raw)?)?;
            rest = tail;
        }
        self.0.drain(..self.0.len() - rest.len());
        if self.0.is_empty() {
            self.0.shrink_to(KEPT_CAPACITY);
        }
        Ok(())
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn field(number: u8, content: &[u8]) -> Vec<u8> {
        let mut bytes = vec![number << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut bytes).unwrap();
        [bytes, content.into()].concat()
    }

    pub fn wrapped(raw: &[u8]) -> Vec<u8> {
        [MAGIC.into(), field(1, b"type"), field(2, raw), field(3, b""), field(4, b"")].concat()
    }

    fn items() -> [Vec<u8>; 3] {
        [b"one".into(), vec![7; 300], Vec::new()]
    }

    fn list() -> Vec<u8> {
        let metadata = field(1, &[field(2, b"41"), field(3, b"more")].concat());
        wrapped(&[metadata, items().map(|item| field(2, &item)).concat()].concat())
    }

    #[test]
    fn a_list_splits_the_same_wherever_the_network_cuts_it() {
        for size in 1..=list().len() {
            let (mut splitter, mut found) = (ListSplitter::default(), Vec::new());
            for chunk in list().chunks(size) {
                splitter.feed(chunk, |item| found.push(item.to_vec())).unwrap();
            }
            let ListMeta { resource_version, next_page } = splitter.finish().unwrap();
            assert_eq!((&found[..], &*resource_version, &*next_page), (&items()[..], "41", "more"));
        }
    }

    #[test]
    fn a_list_that_is_cut_short_is_an_error() {
        let after_the_items = field(3, b"").len() + field(4, b"").len();
        for length in 0..list().len() - after_the_items {
            let mut splitter = ListSplitter::default();
            splitter.feed(&list()[..length], |_| {}).unwrap();
            assert!(splitter.finish().is_err(), "after {length} bytes");
        }
    }

    #[test]
    fn events_split_the_same_wherever_the_network_cuts_them() {
        let framed = |object: Vec<u8>| {
            let event = [field(1, b"ADDED"), field(2, &field(1, &wrapped(&object)))].concat();
            [(event.len() as u32).to_be_bytes().into(), event].concat()
        };
        let watch = items().map(framed).concat();
        for size in 1..=watch.len() {
            let (mut splitter, mut found) = (EventSplitter::default(), Vec::new());
            for chunk in watch.chunks(size) {
                let keep = |kind: &[u8], object: &[u8]| {
                    assert_eq!(kind, b"ADDED");
                    found.push(object.to_vec());
                    Ok(())
                };
                splitter.feed(chunk, keep).unwrap();
            }
            assert_eq!(found, items());
        }
    }

    #[test]
    fn what_is_endless_or_not_protobuf_is_refused() {
        let endless = wrapped(&field(2, &vec![0; 2 * MAX_OBJECT]));
        for body in [&endless[..MAX_OBJECT + 100], br#"{"items":[]}"#] {
            assert!(ListSplitter::default().feed(body, |_| {}).is_err());
            assert!(EventSplitter::default().feed(body, |_, _| Ok(())).is_err());
        }
    }
}
