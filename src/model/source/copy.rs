//! Copies: immutable ConfigMaps and Secrets that hold what one revision's pods read of a source.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{
    Source,
    wire::{self, Object},
};
use crate::model::{
    Name,
    digest::{Digest, Hash, Key},
    names::{COPY, COPY_KEYS, COPY_OF},
    references::{Keys, Reference},
    source_id::{SourceId, SourceKind},
};

/// In bytes. The name has them in hex.
const SUFFIX: usize = 5;
/// What is left of the longest name.
const MAX_STEM: usize = 253 - 1 - 2 * SUFFIX;
const ALL_KEYS: &str = "*";

/// The Secret types that the API server accepts only with all the keys of one of these lists.
const TYPED_KEYS: [(&str, &[&[&str]]); 5] = [
    ("kubernetes.io/tls", &[&["tls.crt", "tls.key"]]),
    ("kubernetes.io/basic-auth", &[&["username"], &["password"]]),
    ("kubernetes.io/ssh-auth", &[&["ssh-privatekey"]]),
    ("kubernetes.io/dockercfg", &[&[".dockercfg"]]),
    ("kubernetes.io/dockerconfigjson", &[&[".dockerconfigjson"]]),
];

/// A copy, whether or not it exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Copy {
    pub source: SourceId,
    pub keys: Keys,
    pub name: Name,
}

/// What an object that is shaped like a copy says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub source: SourceId,
    pub keys: Keys,
    /// Its name is the one that this installation's key gives its content.
    pub is_genuine: bool,
}

/// Why a copy cannot be made from a source as it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncopyable {
    /// The source no longer has the content that the copy is named after.
    Changed,
    /// A value in `data` is not UTF-8, which JSON cannot carry.
    NotText,
}

/// The keys that a copy must be made for, so that these references find in it all that they would in its source.
pub fn keys_read(references: &[Reference], source: &SourceId) -> Keys {
    let of_source = references.iter().filter(|reference| reference.source == *source);
    let needed = Keys::only(
        of_source.clone().flat_map(|reference| reference.needs.iter().flatten().cloned()),
    );
    Keys::union(of_source.map(|reference| &reference.sees).chain([&needed]))
}

fn stem(source: &str) -> &str {
    source.get(..MAX_STEM).unwrap_or(source).trim_end_matches(['.', '-'])
}

/// Whether a copy of the source of this name could be called `name`.
pub fn is_copy_name(source: &str, name: &str) -> bool {
    let suffix = name.strip_prefix(stem(source)).and_then(|rest| rest.strip_prefix('-'));
    suffix.is_some_and(|suffix| {
        suffix.len() == 2 * SUFFIX && suffix.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

impl Copy {
    /// The copy of these keys of `content`.
    pub fn of(key: &Key, namespace: &str, source: &SourceId, keys: Keys, content: &Source) -> Self {
        let held = content.positions(&keys).map(|at| content.keys[at].1);
        let binary = content.binary.iter().filter(|name| keys.contains(name));
        let suffix = Hash::<SUFFIX>::of([
            &key.source_tag(namespace, source).0[..],
            encode(&keys).as_bytes(),
            &Digest::of(held).0,
            &Digest::of(binary).0,
        ]);
        Self {
            source: source.clone(),
            keys,
            name: format!("{}-{}", stem(&source.name), suffix.hex()).into(),
        }
    }

    pub fn id(&self) -> SourceId {
        SourceId::new(self.source.kind, &self.name)
    }

    /// The object to create, from a read of the source. `None` stands for an optional source that
    /// is absent, whose copy is empty. It takes the source's `labels` with these keys. The result
    /// holds values, so it must never be logged.
    pub fn manifest(
        &self,
        key: &Key,
        namespace: &str,
        read: Option<&[u8]>,
        labels: &[Name],
    ) -> Result<Value, Uncopyable> {
        let kind = self.source.kind;
        let content = read
            .map(|bytes| Source::decode(kind, bytes, key))
            .transpose()
            .map_err(|_| Uncopyable::Changed)?;
        let content = content.map(|(.., content)| content).unwrap_or_default();
        if Self::of(key, namespace, &self.source, self.keys.clone(), &content) != *self {
            return Err(Uncopyable::Changed);
        }
        let object = read.and_then(|bytes| Object::decode(kind, bytes));
        let (mut data, mut binary) = (Map::new(), Map::new());
        for (name, value) in object
            .iter()
            .flat_map(|object| &object.values)
            .filter(|(name, _)| self.keys.contains(name))
        {
            let (map, text) = match kind {
                SourceKind::Secret => (&mut data, BASE64_STANDARD.encode(value)),
                _ if content.is_binary(name) => (&mut binary, BASE64_STANDARD.encode(value)),
                _ => {
                    (&mut data, str::from_utf8(value).map_err(|_| Uncopyable::NotText)?.to_owned())
                }
            };
            map.insert(name.to_string(), text.into());
        }
        let mut kept = read.and_then(wire::labels).unwrap_or_default();
        kept.retain(|key, _| labels.iter().any(|label| label == key));
        kept.insert(COPY.into(), "true".into());
        let metadata = json!({
            "name": self.name,
            "labels": kept,
            "annotations": {COPY_OF: self.source.name, COPY_KEYS: encode(&self.keys)},
        });
        let mut manifest = json!({"apiVersion": "v1", "metadata": metadata, "immutable": true});
        if kind == SourceKind::Secret {
            manifest["kind"] = json!("Secret");
            manifest["type"] =
                json!(secret_type(object.as_ref().map_or("", |object| &object.secret_type), &data));
        } else {
            manifest["kind"] = json!("ConfigMap");
            manifest["binaryData"] = binary.into();
        }
        manifest["data"] = data.into();
        Ok(manifest)
    }
}

fn secret_type<'a>(of_source: &'a str, data: &Map<String, Value>) -> &'a str {
    let has_all = |keys: &&[&str]| keys.iter().all(|key| data.contains_key(*key));
    let lacks_keys =
        TYPED_KEYS.iter().any(|(name, lists)| *name == of_source && !lists.iter().any(has_all));
    if of_source.is_empty() || lacks_keys { "Opaque" } else { of_source }
}

fn encode(keys: &Keys) -> String {
    match keys {
        Keys::All => ALL_KEYS.into(),
        Keys::Only(keys) => keys.join(","),
    }
}

/// Reads the annotation that says which keys a copy was made for.
pub fn parse_keys(text: &str) -> Keys {
    if text == ALL_KEYS { Keys::All } else { Keys::only(text.split_terminator(',')) }
}

impl Claim {
    /// A user's object that only has a copy's annotations, as after `kubectl get` and a rename, makes none.
    pub(super) fn of(kind: SourceKind, object: &Object) -> Option<Self> {
        let annotation = |name| {
            object.annotations.iter().find(|(key, _)| key == name).map(|(_, value)| &**value)
        };
        let source = annotation(COPY_OF).filter(|_| object.immutable)?;
        let keys = parse_keys(annotation(COPY_KEYS)?);
        is_copy_name(source, &object.name).then(|| Self {
            source: SourceId::new(kind, source),
            keys,
            is_genuine: false,
        })
    }

    /// Checks it against the name and content of the object that makes it.
    pub(super) fn checked(self, key: &Key, namespace: &str, name: &str, content: &Source) -> Self {
        let is_genuine = content.keys.iter().all(|(name, _)| self.keys.contains(name))
            && Copy::of(key, namespace, &self.source, self.keys.clone(), content).name == name;
        Self { is_genuine, ..self }
    }
}

impl Source {
    /// Whether this is restamp's copy of `source`, made for at least these keys.
    pub fn stands_for(&self, source: &SourceId, keys: &Keys) -> bool {
        self.copy.as_ref().is_some_and(|claim| {
            claim.is_genuine && claim.source == *source && claim.keys.includes(keys)
        })
    }

    /// This source as it would be if it still held what `copy` does.
    pub fn as_copied(&self, copy: &Self) -> Self {
        let is_live =
            |name: &str| copy.copy.as_ref().is_some_and(|claim| !claim.keys.contains(name));
        let live = self.keys.iter().zip(&self.shared).filter(|((name, _), _)| is_live(name));
        let mut keys: Vec<_> = live
            .chain(copy.keys.iter().zip(&copy.shared))
            .map(|(key, shared)| (key.clone(), *shared))
            .collect();
        let mut binary: Vec<Name> =
            self.binary.iter().filter(|name| is_live(name)).chain(&copy.binary).cloned().collect();
        keys.sort();
        binary.sort();
        let (keys, shared): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        Self {
            keys: keys.into(),
            shared: shared.into(),
            binary: binary.into(),
            expires: copy.expires.clone(),
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{NAMESPACE, id, key};

    fn decode(kind: SourceKind, object: &Value) -> Source {
        let mut object = object.clone();
        object["metadata"]["namespace"] = json!(NAMESPACE);
        Source::decode(kind, object.to_string().as_bytes(), &key()).unwrap().2
    }

    fn copy(source: &str, keys: Keys, mut object: Value) -> Value {
        let id = id(source);
        object["metadata"] =
            json!({"namespace": NAMESPACE, "name": id.name, "labels": {"team": "a"}});
        let copy = Copy::of(&key(), NAMESPACE, &id, keys, &decode(id.kind, &object));
        copy.manifest(&key(), NAMESPACE, Some(object.to_string().as_bytes()), &[]).unwrap()
    }

    #[test]
    fn a_copy_holds_the_keys_that_are_read_and_its_name_follows_only_those() {
        let of = |x, z| {
            copy(
                "configmap/app",
                Keys::only(["x", "y"]),
                json!({"data": {"x": x, "z": z}, "binaryData": {"y": "AP8="}}),
            )
        };
        let first = of("1\r\n", "1");
        assert_eq!(
            (&first["data"], &first["binaryData"]),
            (&json!({"x": "1\r\n"}), &json!({"y": "AP8="}))
        );
        assert_eq!(first["metadata"]["labels"], json!({COPY: "true"}));
        assert_eq!(first, of("1\r\n", "2"));
        assert_ne!(first["metadata"]["name"], of("2", "1")["metadata"]["name"]);
    }

    #[test]
    fn a_copy_stands_for_its_own_source_and_keys_until_it_is_tampered_with() {
        let (app, x) = (id("configmap/app"), Keys::only(["x"]));
        let made = copy("configmap/app", Keys::only(["x", "y"]), json!({"data": {"x": "1"}}));
        let genuine = decode(app.kind, &made);
        assert!(genuine.stands_for(&app, &x));
        assert!(
            !genuine.stands_for(&app, &Keys::All) && !genuine.stands_for(&id("configmap/b"), &x)
        );
        for (pointer, value) in [
            ("/data", json!({"x": "2"})),
            ("/data", json!({"x": "1", "z": "1"})),
            ("/immutable", json!(false)),
            ("/metadata/annotations/restamp.dev~1copy-keys", json!("*")),
        ] {
            let mut forged = made.clone();
            *forged.pointer_mut(pointer).unwrap() = value;
            assert!(!decode(app.kind, &forged).stands_for(&app, &x), "{pointer}");
        }
    }

    #[test]
    fn a_secret_keeps_its_type_where_its_keys_allow() {
        let tls = json!({"type": "kubernetes.io/tls", "data": {"tls.crt": "", "tls.key": ""}});
        assert_eq!(copy("secret/a", Keys::All, tls.clone())["type"], "kubernetes.io/tls");
        assert_eq!(copy("secret/a", Keys::only(["tls.crt"]), tls)["type"], "Opaque");
    }

    #[test]
    fn no_copy_is_made_from_other_content_and_the_longest_name_still_fits() {
        let long = id(&format!("secret/{}.{}", "a".repeat(241), "b".repeat(11)));
        let empty = Copy::of(&key(), NAMESPACE, &long, Keys::All, &Source::default());
        assert!(
            crate::model::settings::pattern::is_source_name(&empty.name)
                && !empty.name.contains(".-")
        );
        let made = empty.manifest(&key(), NAMESPACE, None, &[]).unwrap();
        assert!(decode(long.kind, &made).stands_for(&long, &Keys::All));
        let since =
            json!({"metadata": {"namespace": NAMESPACE, "name": long.name}, "data": {"x": ""}});
        assert_eq!(
            empty.manifest(&key(), NAMESPACE, Some(since.to_string().as_bytes()), &[]),
            Err(Uncopyable::Changed)
        );
    }
}
