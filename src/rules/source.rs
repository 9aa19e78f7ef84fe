//! A ConfigMap or Secret, reduced to one digest a key. Values never get past this file.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::Deserialize;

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

    /// Reduces a source straight from the API server's JSON, without building the object.
    pub fn decode(
        kind: SourceKind,
        json: &[u8],
        key: &Key,
    ) -> Result<(Name, SourceId, Self), Undecodable> {
        let wire: Wire = serde_json::from_slice(json).map_err(|_| Undecodable)?;
        let Metadata { namespace, name, annotations } = wire.metadata;
        let id = SourceId { kind, name };
        if wire.secret_type.is_some_and(|Text(name)| UNWATCHED_SECRET_TYPES.contains(&&*name)) {
            return Ok((namespace, id, Self::opaque()));
        }

        let (plain, encoded) = match kind {
            SourceKind::ConfigMap => (wire.data, wire.binary_data),
            SourceKind::Secret => (None, wire.data),
            SourceKind::ProviderClass => return Err(Undecodable),
        };
        let (mut keys, mut expires) = (Vec::new(), None);
        let mut take = |name: &str, value: &[u8]| {
            keys.push((Name::from(name), key.digest(&namespace, &id, name, value)));
            if name == CERTIFICATE_KEY {
                expires = certificate::expiry(value);
            }
        };
        entries(&plain).for_each(|(name, value)| take(name, value.as_bytes()));
        for (name, value) in entries(&encoded) {
            take(name, &BASE64_STANDARD.decode(value).map_err(|_| Undecodable)?);
        }
        keys.sort();

        let source = Self {
            keys: keys.into(),
            settings: SourceSettings::parse(entries(&annotations)).0,
            immutable: wire.immutable == Some(true),
            expires,
            ..Self::default()
        };
        Ok((namespace, id, source))
    }
}

/// A string that borrows from the input unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type TextMap<'a> = Option<BTreeMap<Text<'a>, Option<Text<'a>>>>;

fn entries<'a>(map: &'a TextMap<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    map.iter().flatten().map(|(key, value)| (&*key.0, value.as_ref().map_or("", |text| &*text.0)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(borrow)]
    data: TextMap<'a>,
    #[serde(borrow)]
    binary_data: TextMap<'a>,
    #[serde(borrow, rename = "type")]
    secret_type: Option<Text<'a>>,
    immutable: Option<bool>,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    namespace: Name,
    name: Name,
    #[serde(borrow)]
    annotations: TextMap<'a>,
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
