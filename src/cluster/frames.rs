//! Cutting streams of JSON into objects, so that only one is in memory at a time.
//!
//! A page of a list can hold 500 MiB, and serde cannot pause in the middle of a document.

/// Several times what etcd will store.
pub const MAX_OBJECT: usize = 32 << 20;
/// A buffer that one large object grew is not kept.
pub const KEPT_CAPACITY: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub struct TooLarge;

/// Finds the brackets and commas that lie outside strings, across any cuts in the input.
#[derive(Default)]
pub struct Punctuation {
    in_string: bool,
    escaped: bool,
}

impl Punctuation {
    /// The position of the next one at or after `at`.
    pub fn find(&mut self, bytes: &[u8], mut at: usize) -> Option<usize> {
        while at < bytes.len() {
            if self.escaped {
                self.escaped = false;
            } else if self.in_string {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..])?;
                self.escaped = bytes[at] == b'\\';
                self.in_string = self.escaped;
            } else if bytes[at] == b'"' {
                self.in_string = true;
            } else if matches!(bytes[at], b'{' | b'}' | b'[' | b']' | b',') {
                return Some(at);
            }
            at += 1;
        }
        None
    }
}

/// The start of an object whose end has not arrived.
#[derive(Default)]
struct Partial(Vec<u8>);

impl Partial {
    fn push(&mut self, bytes: &[u8]) -> Result<(), TooLarge> {
        self.0.extend_from_slice(bytes);
        if self.0.len() > MAX_OBJECT { Err(TooLarge) } else { Ok(()) }
    }

    fn finish<T>(&mut self, end: &[u8], emit: impl FnOnce(&[u8]) -> T) -> T {
        if self.0.is_empty() {
            return emit(end);
        }
        self.0.extend_from_slice(end);
        let result = emit(&self.0);
        self.0.clear();
        self.0.shrink_to(KEPT_CAPACITY);
        result
    }
}

/// Splits `{"items": [{..}, {..}], ..}` into its items and the envelope that is left.
#[derive(Default)]
pub struct ListSplitter {
    punctuation: Punctuation,
    depth: usize,
    in_items: bool,
    item: Partial,
    envelope: Partial,
}

impl ListSplitter {
    pub fn feed(&mut self, chunk: &[u8], mut emit: impl FnMut(&[u8])) -> Result<(), TooLarge> {
        let (mut start, mut from) = (0, 0);
        while let Some(at) = self.punctuation.find(chunk, from) {
            from = at + 1;
            match chunk[at] {
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => continue,
            }
            match (chunk[at], self.depth, self.in_items) {
                (b'[', 2, false) => {
                    self.in_items = true;
                    self.envelope.push(&chunk[start..from])?;
                }
                (b'{' | b'[', 3, true) => start = at,
                (b'}' | b']', 2, true) => self.item.finish(&chunk[start..from], &mut emit),
                (b'}' | b']', 1, true) => {
                    self.in_items = false;
                    start = at;
                }
                _ => {}
            }
        }
        match (self.in_items, self.depth) {
            (false, _) => self.envelope.push(&chunk[start..]),
            (true, 3..) => self.item.push(&chunk[start..]),
            (true, _) => Ok(()),
        }
    }

    /// The list with no items. It is valid JSON only if the whole list arrived.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope.0
    }
}

/// Splits a watch into its events, which come one a line.
#[derive(Default)]
pub struct LineSplitter(Partial);

impl LineSplitter {
    pub fn feed<E: From<TooLarge>>(
        &mut self,
        chunk: &[u8],
        mut emit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            self.0.finish(&chunk[start..end], &mut emit)?;
            start = end + 1;
        }
        Ok(self.0.push(&chunk[start..])?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_list_splits_the_same_wherever_the_network_cuts_it() {
        let items = json!([{"a": "}]\"\\", "b": [{"c": []}]}, {}, {"d": "\\\"{"}]);
        let list = json!({"apiVersion": "[", "items": items, "metadata": {"continue": "x"}});
        for text in [list.to_string(), serde_json::to_string_pretty(&list).unwrap()] {
            for size in 1..=text.len() {
                let (mut splitter, mut found) = (ListSplitter::default(), Vec::<Value>::new());
                for chunk in text.as_bytes().chunks(size) {
                    splitter
                        .feed(chunk, |item| found.push(serde_json::from_slice(item).unwrap()))
                        .unwrap();
                }
                assert_eq!(json!(found), items, "in chunks of {size}");
                let envelope: Value = serde_json::from_slice(splitter.envelope()).unwrap();
                assert_eq!(
                    envelope,
                    json!({"apiVersion": "[", "items": [], "metadata": {"continue": "x"}})
                );
            }
        }
    }

    #[test]
    fn a_list_that_is_cut_short_has_no_valid_envelope() {
        let mut splitter = ListSplitter::default();
        splitter.feed(br#"{"metadata":{},"items":[{"a":1},{"b""#, |_| {}).unwrap();
        assert!(serde_json::from_slice::<Value>(splitter.envelope()).is_err());
    }

    #[test]
    fn lines_split_the_same_wherever_the_network_cuts_them() {
        for size in 1..=12 {
            let (mut splitter, mut found) = (LineSplitter::default(), Vec::new());
            for chunk in b"one\ntwo\nthr".chunks(size) {
                let keep = |line: &[u8]| {
                    found.push(line.to_vec());
                    Ok::<_, TooLarge>(())
                };
                splitter.feed(chunk, keep).unwrap();
            }
            assert_eq!(found, [b"one", b"two"]);
        }
    }

    #[test]
    fn an_endless_object_is_refused() {
        let endless = vec![b'x'; MAX_OBJECT + 1];
        assert_eq!(LineSplitter::default().feed(&endless, |_| Ok(())), Err(TooLarge));
    }
}
