//! A ConfigMap or Secret, reduced to one digest a key. Values never get past this module.

pub mod certificate;
pub mod copy;
pub mod csi;
pub mod delivery;
mod settings;
pub mod wire;
mod written;

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
use thin_vec::ThinVec;

use self::{copy::Claim, wire::Object};
pub use self::{settings::SourceSettings, written::Written};
use super::{
    Name,
    digest::{Digest, Key, Tag},
    references::Keys,
    source_id::{SourceId, SourceKind},
};

const HELM_RELEASE_TYPE: &str = "helm.sh/release.v1";
const HELM_RELEASE_PREFIX: &str = "sh.helm.release.v1.";
/// A credential that Kubernetes fills in, not config. It is watched only to know that it exists.
const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

const LARGE_BYTES: usize = 32 << 10;

/// Secret types that are never watched: they are large, many, and no config.
pub const UNWATCHED_SECRET_TYPES: [&str; 1] = [HELM_RELEASE_TYPE];

/// Whether Helm keeps a release under this name. The cache cannot know whether it exists.
pub fn is_helm_release(id: &SourceId) -> bool {
    id.kind == SourceKind::Secret && id.name.starts_with(HELM_RELEASE_PREFIX)
}

/// Where a TLS Secret keeps its certificate.
pub const CERTIFICATE_KEY: &str = "tls.crt";

/// Sources of one namespace. One that is not here does not exist.
pub type Sources = BTreeMap<SourceId, Arc<Source>>;

/// The index has one for each source in the cluster, so what few of them have takes one word.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// Sorted by key.
    pub keys: Box<[(Name, Digest)]>,
    /// For each of the keys, a tag of its value that is the same in every namespace.
    pub shared: Box<[Tag]>,
    /// Those of the keys that are in `binaryData`, sorted.
    pub binary: ThinVec<Name>,
    pub settings: SourceSettings,
    pub immutable: bool,
    /// Of the certificate under [`CERTIFICATE_KEY`].
    pub expires: Option<Box<Timestamp>>,
    /// Only a SecretProviderClass has one.
    pub sighting: Option<Sighting>,
    /// It exists, but what it holds is not known and counts for nothing.
    pub opaque: bool,
    /// Of a type that the watch leaves out, so only an uncached read finds it.
    pub unwatched: bool,
    /// It is over [`LARGE_BYTES`] on the wire.
    pub is_large: bool,
    pub written: Option<Written>,
    /// A copy is no source. Its digests are made as if it were the source that it names.
    pub copy: Option<Box<Claim>>,
}

/// The evidence behind a SecretProviderClass's versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    /// A resource version. It tells a pod that lags behind from a new rotation.
    pub as_of: u64,
    /// Some pod's files changed after it started. Otherwise every pod started with these versions.
    pub is_rotated: bool,
}

/// The object is not shaped like a source. It holds no detail, because a parser's would quote values.
#[derive(Debug, thiserror::Error)]
#[error("it is not a well-formed ConfigMap or Secret")]
pub struct Undecodable;

impl Source {
    pub fn opaque() -> Self {
        Self { opaque: true, ..Self::default() }
    }

    /// Whether both are one version, in whichever encoding each arrived.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.written, &self.keys) == (&other.written, &other.keys)
            && self.is_same_but_for_data(other)
    }

    /// Whether nothing differs but its keys, their values, and when it was written.
    pub fn is_same_but_for_data(&self, other: &Self) -> bool {
        let Self {
            keys: _,
            shared: _,
            written: _,
            is_large: _,
            expires: _,
            binary,
            settings,
            immutable,
            sighting,
            opaque,
            unwatched,
            copy,
        } = self;
        (binary, settings, immutable, copy)
            == (&other.binary, &other.settings, &other.immutable, &other.copy)
            && (sighting, opaque, unwatched) == (&other.sighting, &other.opaque, &other.unwatched)
    }

    /// The keys that only one of the two has, or that they give different values.
    pub fn changed_keys(&self, other: &Self) -> Vec<Name> {
        let pairs = self.keys.iter().merge_join_by(&other.keys, |a, b| a.0.cmp(&b.0));
        let differing = pairs.filter(|pair| pair.clone().both().is_none_or(|(a, b)| a.1 != b.1));
        differing.map(|pair| pair.into_left().0.clone()).collect()
    }

    /// Where `key` is among its keys.
    pub fn position(&self, key: &str) -> Option<usize> {
        self.keys.binary_search_by(|(name, _)| name.as_str().cmp(key)).ok()
    }

    /// Where the `chosen` keys that it has are, in order. The others cost nothing.
    pub fn positions(&self, chosen: &Keys) -> impl Iterator<Item = usize> {
        let all = if *chosen == Keys::All { self.keys.len() } else { 0 };
        (0..all).chain(chosen.named().iter().filter_map(|key| self.position(key)))
    }

    pub fn is_ignored(&self) -> bool {
        self.opaque || self.settings.ignored
    }

    pub fn has(&self, key: &str) -> bool {
        self.opaque || self.position(key).is_some()
    }

    pub fn is_binary(&self, key: &str) -> bool {
        self.binary.binary_search_by(|name| name.as_str().cmp(key)).is_ok()
    }

    /// Takes JSON, or protobuf without its envelope.
    pub fn decode(
        kind: SourceKind,
        bytes: &[u8],
        key: &Key,
    ) -> Result<(Name, SourceId, Self), Undecodable> {
        let object = Object::decode(kind, bytes).ok_or(Undecodable)?;
        let claim = Claim::of(kind, &object);
        let Object {
            namespace,
            name,
            secret_type,
            immutable,
            annotations,
            mut values,
            binary,
            written,
        } = object;
        let id = SourceId { kind, name };
        let unwatched = UNWATCHED_SECRET_TYPES.contains(&&*secret_type);
        if unwatched || secret_type == TOKEN_TYPE {
            return Ok((namespace, id, Self { unwatched, ..Self::opaque() }));
        }

        values.sort_by(|(a, _), (b, _)| a.cmp(b));
        let owner = claim.as_ref().map_or(&id, |claim| &claim.source);
        let digest = |(name, value): &(Name, Cow<[u8]>)| {
            (name.clone(), key.digest(&namespace, owner, name, value))
        };
        let keys = values.iter().map(digest).collect();
        let shared =
            values.iter().map(|(name, value)| key.shared_tag(owner, name, value)).collect();
        let certificate = values.iter().find(|(name, _)| name == CERTIFICATE_KEY);
        let annotations = annotations.iter().map(|(key, value)| (&**key, &**value));
        let mut source = Self {
            keys,
            shared,
            binary,
            written,
            settings: SourceSettings::parse(annotations).0,
            immutable,
            is_large: bytes.len() > LARGE_BYTES,
            expires: certificate.and_then(|(_, value)| certificate::expiry(value).map(Box::new)),
            ..Self::default()
        };
        source.copy =
            claim.map(|claim| Box::new(claim.checked(key, &namespace, &id.name, &source)));
        Ok((namespace, id, source))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::fixtures::key;

    fn decode(kind: SourceKind, mut object: Value) -> Result<Source, Undecodable> {
        object["metadata"]["namespace"] = json!("shop");
        object["metadata"]["name"] = json!("a");
        Source::decode(kind, object.to_string().as_bytes(), &key()).map(|(.., source)| source)
    }

    #[test]
    fn the_same_bytes_digest_alike_as_data_and_as_binary_data() {
        let plain = decode(SourceKind::ConfigMap, json!({"data": {"k": "a\n\"b"}})).unwrap();
        let binary = decode(SourceKind::ConfigMap, json!({"binaryData": {"k": "YQoiYg=="}}));
        let binary = binary.unwrap();
        assert_eq!(plain.keys, binary.keys);
        assert_eq!([plain.is_binary("k"), binary.is_binary("k")], [false, true]);
    }

    #[test]
    fn labels_and_foreign_annotations_count_for_nothing() {
        let bare = json!({"data": {"k": "dg=="}});
        let dressed = json!({"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}, "data": {"k": "dg=="}});
        let [bare, dressed] = [bare, dressed].map(|o| decode(SourceKind::Secret, o).unwrap());
        assert_eq!(bare, dressed);
    }

    #[test]
    fn a_write_in_the_second_of_its_creation_is_not_the_creators() {
        let entry = |manager: &str, data: Value| json!({"manager": manager, "time": "2026-01-05T00:00:00Z", "fieldsV1": {"f:data": data}});
        let managers = [
            entry("editor", json!({"f:k": {}})),
            entry("maker", json!({".": {}})),
            entry("of-one-key", json!({})),
        ];
        let object = json!({"metadata": {"resourceVersion": "2", "managedFields": managers}});
        assert_eq!(
            decode(SourceKind::ConfigMap, object).unwrap().written.unwrap().manager,
            "editor"
        );
    }

    #[test]
    fn a_decode_error_quotes_no_value() {
        for object in [json!({"data": "hunter2"}), json!({"data": {"k": "hunter2!"}})] {
            let error = decode(SourceKind::Secret, object).unwrap_err();
            assert!(!format!("{error} {error:?}").contains("hunter2"));
        }
    }
}
