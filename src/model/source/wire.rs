//! A ConfigMap or Secret in either of the API server's encodings.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;
use thin_vec::ThinVec;

use super::Written;
use crate::model::{Name, json::is_json, source_id::SourceKind};

/// It holds values, so it must never get `Debug`.
pub struct Object<'a> {
    pub namespace: Name,
    pub name: Name,
    pub secret_type: Name,
    pub immutable: bool,
    pub annotations: Vec<(Name, Cow<'a, str>)>,
    /// As a pod would read them.
    pub values: Vec<(Name, Cow<'a, [u8]>)>,
    /// The keys of a ConfigMap's `binaryData`, sorted.
    pub binary: ThinVec<Name>,
    pub written: Option<Written>,
}

impl<'a> Object<'a> {
    /// No error is passed on, because a parser's would quote values.
    pub fn decode(kind: SourceKind, bytes: &'a [u8]) -> Option<Self> {
        match kind {
            SourceKind::ProviderClass => None,
            _ if is_json(bytes) => Self::of_json(kind, serde_json::from_slice(bytes).ok()?),
            SourceKind::ConfigMap => {
                let ConfigMap { metadata, data, binary_data, immutable } =
                    Message::decode(bytes).ok()?;
                let binary = binary_data.keys().map(|key| key.as_str().into()).collect();
                let values = data.into_iter().chain(binary_data);
                Some(Self { binary, ..Self::of_protobuf(metadata?, "", immutable, values) })
            }
            SourceKind::Secret => {
                let Secret { metadata, data, secret_type, immutable } =
                    Message::decode(bytes).ok()?;
                Some(Self::of_protobuf(metadata?, &secret_type, immutable, data.into_iter()))
            }
        }
    }

    fn of_json(kind: SourceKind, json: Json<'a>) -> Option<Self> {
        let binary = json.binary_data.iter().flat_map(BTreeMap::keys).cloned().collect();
        let (plain, encoded) = match kind {
            SourceKind::ConfigMap => (json.data, json.binary_data),
            _ => (None, json.data),
        };
        let plain = entries(plain).map(|(name, text)| match text {
            Cow::Borrowed(text) => Some((name, text.as_bytes().into())),
            Cow::Owned(text) => Some((name, text.into_bytes().into())),
        });
        let encoded = entries(encoded)
            .map(|(name, text)| Some((name, BASE64_STANDARD.decode(&*text).ok()?.into())));
        let managers = json.metadata.managers.into_iter().flatten().map(|entry| {
            (
                entry.manager,
                entry.time,
                entry.fields.map_or(&[][..], |fields| fields.get().as_bytes()),
            )
        });
        Some(Self {
            written: Written::of(&json.metadata.version, json.metadata.created, managers),
            namespace: json.metadata.namespace,
            name: json.metadata.name,
            secret_type: json.secret_type.unwrap_or_default(),
            immutable: json.immutable == Some(true),
            annotations: entries(json.metadata.annotations).collect(),
            values: plain.chain(encoded).collect::<Option<_>>()?,
            binary,
        })
    }

    fn of_protobuf(
        metadata: ObjectMeta,
        secret_type: &str,
        immutable: bool,
        values: impl Iterator<Item = (String, Vec<u8>)>,
    ) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned().into();
        let annotations = metadata.annotations.into_iter();
        let managers = metadata.managers.iter().map(|entry| {
            let fields = entry.fields.as_ref().map_or(&[][..], |fields| &fields.raw);
            (entry.manager.as_str().into(), Time::timestamp(entry.time), fields)
        });
        Self {
            written: Written::of(&metadata.version, Time::timestamp(metadata.created), managers),
            namespace: metadata.namespace.into(),
            name: metadata.name.into(),
            secret_type: secret_type.into(),
            immutable,
            annotations: annotations.map(|(key, value)| (key.into(), text(value))).collect(),
            values: values.map(|(name, value)| (name.into(), value.into())).collect(),
            binary: ThinVec::new(),
        }
    }
}

/// The labels of a ConfigMap or Secret. Only a copy needs them, so [`Object`] leaves them out.
pub fn labels(bytes: &[u8]) -> Option<BTreeMap<String, String>> {
    #[derive(Deserialize, Message)]
    struct Labelled {
        #[prost(message, tag = "1")]
        metadata: Option<Labels>,
    }
    #[derive(Deserialize, Message)]
    struct Labels {
        #[serde(default)]
        #[prost(btree_map = "string, string", tag = "11")]
        labels: BTreeMap<String, String>,
    }
    let object: Labelled = if is_json(bytes) {
        serde_json::from_slice(bytes).ok()?
    } else {
        Message::decode(bytes).ok()?
    };
    Some(object.metadata?.labels)
}

/// A string that borrows from the input unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type TextMap<'a> = Option<BTreeMap<Name, Option<Text<'a>>>>;

fn entries(map: TextMap<'_>) -> impl Iterator<Item = (Name, Cow<'_, str>)> {
    map.into_iter().flatten().map(|(key, value)| (key, value.map_or("".into(), |text| text.0)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Json<'a> {
    #[serde(borrow)]
    metadata: JsonMetadata<'a>,
    #[serde(borrow)]
    data: TextMap<'a>,
    #[serde(borrow)]
    binary_data: TextMap<'a>,
    #[serde(rename = "type")]
    secret_type: Option<Name>,
    immutable: Option<bool>,
}

#[derive(Deserialize)]
struct JsonMetadata<'a> {
    namespace: Name,
    name: Name,
    #[serde(borrow)]
    annotations: TextMap<'a>,
    #[serde(default, rename = "resourceVersion")]
    version: Name,
    #[serde(rename = "creationTimestamp")]
    created: Option<Timestamp>,
    #[serde(borrow, rename = "managedFields")]
    managers: Option<Vec<JsonManager<'a>>>,
}

#[derive(Deserialize)]
struct JsonManager<'a> {
    #[serde(default)]
    manager: Name,
    time: Option<Timestamp>,
    #[serde(borrow, rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

// The numbers are from `generated.proto` in k8s.io/api and k8s.io/apimachinery. Text that users
// supply is read as bytes, because the API server does not check that it is UTF-8.

#[derive(Message)]
#[prost(skip_debug)]
struct ConfigMap {
    #[prost(message, tag = "1")]
    metadata: Option<ObjectMeta>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    binary_data: BTreeMap<String, Vec<u8>>,
    #[prost(bool, tag = "4")]
    immutable: bool,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Secret {
    #[prost(message, tag = "1")]
    metadata: Option<ObjectMeta>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "3")]
    secret_type: String,
    #[prost(bool, tag = "5")]
    immutable: bool,
}

#[derive(Message)]
#[prost(skip_debug)]
struct ObjectMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(btree_map = "string, bytes", tag = "12")]
    annotations: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "6")]
    version: String,
    #[prost(message, tag = "8")]
    created: Option<Time>,
    #[prost(message, repeated, tag = "17")]
    managers: Vec<Manager>,
}

#[derive(Message)]
struct Manager {
    #[prost(string, tag = "1")]
    manager: String,
    #[prost(message, tag = "4")]
    time: Option<Time>,
    #[prost(message, tag = "7")]
    fields: Option<Fields>,
}

#[derive(Message)]
struct Fields {
    #[prost(bytes, tag = "1")]
    raw: Vec<u8>,
}

#[derive(Clone, Copy, Message)]
struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
}

impl Time {
    fn timestamp(time: Option<Self>) -> Option<Timestamp> {
        Timestamp::from_second(time?.seconds).ok()
    }
}
