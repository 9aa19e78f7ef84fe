//! A ConfigMap or Secret, reduced to one digest a key. Values never get past this module.

mod wire;

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;

use self::wire::Object;
use super::{
    Name, certificate,
    csi::Sighting,
    digest::{Digest, Key},
    settings::SourceSettings,
};

/// Secret types that are never watched: they are large or many, and no config.
pub const UNWATCHED_SECRET_TYPES: [&str; 2] =
    ["helm.sh/release.v1", "kubernetes.io/service-account-token"];

/// Where a TLS Secret keeps its certificate.
pub const CERTIFICATE_KEY: &str = "tls.crt";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    ConfigMap,
    Secret,
    /// A SecretProviderClass of the Secrets Store CSI driver.
    ProviderClass,
}

impl SourceKind {
    pub const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::ProviderClass];
    /// Those whose data is in the cluster.
    pub const STORED: [Self; 2] = [Self::ConfigMap, Self::Secret];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
            Self::ProviderClass => "secretproviderclass",
        }
    }

    /// Takes the spellings that kubectl takes.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "configmap" | "configmaps" | "cm" => Some(Self::ConfigMap),
            "secret" | "secrets" => Some(Self::Secret),
            "secretproviderclass" | "secretproviderclasses" | "spc" => Some(Self::ProviderClass),
            _ => None,
        }
    }
}

/// A source within one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    pub kind: SourceKind,
    pub name: Name,
}

impl SourceId {
    pub fn new(kind: SourceKind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.as_str(), self.name)
    }
}

/// Sources of one namespace. One that is not here does not exist.
pub type Sources = BTreeMap<SourceId, Arc<Source>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// Sorted by key.
    pub keys: Box<[(Name, Digest)]>,
    pub settings: SourceSettings,
    pub immutable: bool,
    /// Of the certificate under [`CERTIFICATE_KEY`].
    pub expires: Option<Timestamp>,
    /// Only a SecretProviderClass has one.
    pub sighting: Option<Sighting>,
    /// It exists, but what it holds is not known and counts for nothing.
    pub opaque: bool,
}

/// The object is not shaped like a source. It holds no detail, because a parser's would quote values.
#[derive(Debug, thiserror::Error)]
#[error("it is not a well-formed ConfigMap or Secret")]
pub struct Undecodable;

impl Source {
    pub fn opaque() -> Self {
        Self { opaque: true, ..Self::default() }
    }

    pub fn is_ignored(&self) -> bool {
        self.opaque || self.settings.ignored
    }

    pub fn has(&self, key: &str) -> bool {
        self.opaque || self.keys.binary_search_by(|(name, _)| name.as_str().cmp(key)).is_ok()
    }

    /// Takes JSON, or protobuf without its envelope.
    pub fn decode(
        kind: SourceKind,
        bytes: &[u8],
        key: &Key,
    ) -> Result<(Name, SourceId, Self), Undecodable> {
        let Object { namespace, name, secret_type, immutable, annotations, values } =
            Object::decode(kind, bytes).ok_or(Undecodable)?;
        let id = SourceId { kind, name };
        if UNWATCHED_SECRET_TYPES.contains(&&*secret_type) {
            return Ok((namespace, id, Self::opaque()));
        }

        let digests = values
            .iter()
            .map(|(name, value)| (name.clone(), key.digest(&namespace, &id, name, value)));
        let mut keys: Box<[_]> = digests.collect();
        keys.sort();
        let certificate = values.iter().find(|(name, _)| name == CERTIFICATE_KEY);
        let annotations = annotations.iter().map(|(key, value)| (&**key, &**value));
        let source = Self {
            keys,
            settings: SourceSettings::parse(annotations).0,
            immutable,
            expires: certificate.and_then(|(_, value)| certificate::expiry(value)),
            ..Self::default()
        };
        Ok((namespace, id, source))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::fixtures::key;

    fn decode(kind: SourceKind, mut object: Value) -> Result<Source, Undecodable> {
        object["metadata"]["namespace"] = json!("shop");
        object["metadata"]["name"] = json!("a");
        Source::decode(kind, object.to_string().as_bytes(), &key()).map(|(.., source)| source)
    }

    #[test]
    fn the_same_bytes_digest_alike_as_data_and_as_binary_data() {
        let plain = decode(SourceKind::ConfigMap, json!({"data": {"k": "a\n\"b"}})).unwrap();
        let binary = decode(SourceKind::ConfigMap, json!({"binaryData": {"k": "YQoiYg=="}}));
        assert_eq!(plain, binary.unwrap());
    }

    #[test]
    fn labels_and_foreign_annotations_count_for_nothing() {
        let bare = json!({"data": {"k": "dg=="}});
        let dressed = json!({"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}, "data": {"k": "dg=="}});
        let [bare, dressed] = [bare, dressed].map(|o| decode(SourceKind::Secret, o).unwrap());
        assert_eq!(bare, dressed);
    }

    #[test]
    fn a_decode_error_quotes_no_value() {
        for object in [json!({"data": "hunter2"}), json!({"data": {"k": "hunter2!"}})] {
            let error = decode(SourceKind::Secret, object).unwrap_err();
            assert!(!format!("{error} {error:?}").contains("hunter2"));
        }
    }
}
