//! Keyed digests. Without the key, a digest on a pod is no help in guessing a password.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

use super::source_id::SourceId;

/// The first `N` bytes of a hash, written as unpadded URL-safe base64.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash<const N: usize>(pub [u8; N]);

impl<const N: usize> Default for Hash<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

/// Stands for content.
pub type Digest = Hash<16>;
/// Stands for the name of a source or key, which a ledger must not reveal.
pub type Tag = Hash<6>;

impl<const N: usize> Hash<N> {
    fn truncating(bytes: &[u8]) -> Self {
        Self(std::array::from_fn(|i| bytes[i]))
    }

    /// Hashes parts that are already keyed, or that are no secret.
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hash = Sha256::new();
        frame(parts, |bytes| hash.update(bytes));
        Self::truncating(&hash.finalize())
    }

    pub fn hex(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Feeds each part after its length, so that no two lists of parts give the same bytes.
fn frame<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>, mut feed: impl FnMut(&[u8])) {
    for part in parts {
        feed(&(part.as_ref().len() as u64).to_be_bytes());
        feed(part.as_ref());
    }
}

impl<const N: usize> AsRef<[u8]> for Hash<N> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl<const N: usize> fmt::Display for Hash<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64.encode(self.0))
    }
}

impl<const N: usize> fmt::Debug for Hash<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<const N: usize> Serialize for Hash<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, const N: usize> Deserialize<'de> for Hash<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        bytes.try_into().map(Self).map_err(|_| de::Error::custom("wrong length"))
    }
}

/// The installation's HMAC-SHA-256 key.
#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

impl Key {
    pub fn new(bytes: &[u8]) -> Self {
        Self(Hmac::new_from_slice(bytes).expect("HMAC takes a key of any length"))
    }

    /// Says which key made a ledger. It differs by namespace, as digests do, so a ledger that was
    /// copied to another namespace is adopted over rather than taken for a change.
    pub fn id(&self, namespace: &str) -> Tag {
        self.sign(&[namespace.as_bytes()])
    }

    pub fn source_tag(&self, namespace: &str, source: &SourceId) -> Tag {
        self.sign(&[namespace, source.kind.as_str(), &source.name].map(str::as_bytes))
    }

    pub fn key_tag(&self, namespace: &str, source: &SourceId, key: &str) -> Tag {
        self.sign(&[namespace, source.kind.as_str(), &source.name, key].map(str::as_bytes))
    }

    pub fn digest(&self, namespace: &str, source: &SourceId, key: &str, value: &[u8]) -> Digest {
        let [namespace, kind, name, key] =
            [namespace, source.kind.as_str(), &source.name, key].map(str::as_bytes);
        self.sign(&[namespace, kind, name, key, value])
    }

    /// The same for an equal value under the same name and key in any namespace.
    pub fn shared_tag(&self, source: &SourceId, key: &str, value: &[u8]) -> Tag {
        let [kind, name, key] = [source.kind.as_str(), &source.name, key].map(str::as_bytes);
        self.sign(&[b"", b"", kind, name, key, value])
    }

    /// Each use signs a different number of parts, which keeps the uses apart.
    fn sign<const N: usize>(&self, parts: &[&[u8]]) -> Hash<N> {
        let mut mac = self.0.clone();
        frame(parts, |bytes| mac.update(bytes));
        Hash::truncating(&mac.finalize().into_bytes())
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.sign::<16>(&[]) == other.sign(&[])
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// Of the value with this digest, or with `None` of the key's absence.
pub fn value_id(key: Tag, digest: Option<&Digest>) -> Tag {
    Hash::of([&key.0[..], digest.map_or(&[][..], |digest| &digest.0[..3])])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{id, key};

    /// The expected values were computed apart from this code, with Python's `hmac`.
    #[test]
    fn digests_match_the_fixed_vectors() {
        let source = id("secret/db");
        assert_eq!(
            key().digest("shop", &source, "password", b"hunter2").hex(),
            "89463cf74707d3ca9b9971181fa2a26d"
        );
        assert_eq!(key().key_tag("shop", &source, "password").hex(), "c90cb414d427");
        assert_eq!(key().source_tag("shop", &source).hex(), "d1d0a0ba40e7");
        assert_eq!(key().id("shop").hex(), "d68b7610492f");
    }

    #[test]
    fn every_part_and_every_boundary_counts() {
        let digests = std::collections::BTreeSet::from([
            key().digest("n", &id("secret/a"), "ab", b"c"),
            key().digest("n", &id("secret/a"), "a", b"bc"),
            key().digest("m", &id("secret/a"), "ab", b"c"),
            key().digest("n", &id("secret/b"), "ab", b"c"),
            key().digest("n", &id("configmap/a"), "ab", b"c"),
            Key::new(b"another key").digest("n", &id("secret/a"), "ab", b"c"),
        ]);
        assert_eq!(digests.len(), 6);
    }
}
