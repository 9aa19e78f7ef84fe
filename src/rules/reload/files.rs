//! What a volume holds once the kubelet has refreshed it, and what a container says it holds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use sha2::{Digest, Sha256};

use crate::model::{
    digest::Hash,
    json::Lenient,
    source_id::{SourceId, SourceKind},
    workload::pod::{Pod, named},
};

/// Ends a complete listing, so that one cut short is not taken for files that are missing.
pub const END: &str = "end";

/// SHA-256 in hex, by key or by path. Unkeyed, so it is never written anywhere.
pub type Sums = BTreeMap<String, String>;

/// One volume as one container mounts it.
#[derive(Clone, Copy)]
pub struct Volume<'a> {
    spec: &'a Value,
    pub name: &'a str,
    pub mount_path: &'a str,
}

impl<'a> Volume<'a> {
    /// The container's mounts of whole volumes that hold a ConfigMap or Secret.
    pub fn all(pod: &'a Pod, container: &str) -> impl Iterator<Item = Self> + use<'a> {
        let mounts = pod.container(container)["volumeMounts"].items().iter();
        let whole =
            mounts.filter(|m| m["subPath"].text().is_empty() && m["subPathExpr"].text().is_empty());
        whole.filter_map(|mount| {
            let (name, mount_path) = (mount["name"].text(), mount["mountPath"].text());
            let volume = Self { spec: named(&pod.spec()["volumes"], name)?, name, mount_path };
            volume.parts().next().map(|_| volume)
        })
    }

    /// Holds a service account's token, among other things.
    pub fn has_token(&self) -> bool {
        self.projections().iter().any(|part| part["serviceAccountToken"].is_object())
    }

    fn projections(&self) -> &'a [Value] {
        self.spec["projected"]["sources"].items()
    }

    /// Each source with its `items`, in the order in which the kubelet writes them.
    pub fn parts(&self) -> impl Iterator<Item = (SourceId, &'a [Value])> + use<'a> {
        let holders = std::iter::once(self.spec).chain(self.projections());
        let parts = holders.flat_map(|holder| {
            [(SourceKind::ConfigMap, &holder["configMap"]), (SourceKind::Secret, &holder["secret"])]
        });
        parts.filter_map(|(kind, part)| {
            let name = part["name"].as_str().or(part["secretName"].as_str())?;
            Some((SourceId::new(kind, name), part["items"].items()))
        })
    }

    /// The paths below the top level, which a listing of the top level would miss.
    pub fn nested_paths(&self) -> BTreeSet<String> {
        let paths = self.parts().flat_map(|(_, items)| items).map(path_of);
        paths.filter(|path| path.contains('/')).collect()
    }

    /// Whether the files are exactly what the sources hold. An absent source holds nothing.
    pub fn holds(&self, sources: &BTreeMap<SourceId, Sums>, mut seen: Sums) -> bool {
        let mut expected = Sums::new();
        for (id, items) in self.parts() {
            let Some(keys) = sources.get(&id) else { continue };
            if items.is_empty() {
                expected.extend(keys.clone());
            }
            let file = |item| Some((path_of(item), keys.get(item["key"].text())?.clone()));
            expected.extend(items.iter().filter_map(file));
        }
        // Tokens, trust bundles and downward API files come from elsewhere.
        let projections = self.projections().iter().filter_map(Value::as_object).flatten();
        for (_, other) in
            projections.filter(|(kind, _)| !matches!(&kind[..], "configMap" | "secret"))
        {
            let direct = other.pairs().filter(|(field, _)| field.to_lowercase().ends_with("path"));
            let listed = other["items"].items().iter().map(path_of);
            for path in direct.map(|(_, path)| cleaned(path)).chain(listed) {
                seen.remove(&path);
                expected.remove(&path);
            }
        }
        seen == expected
    }
}

/// As `sha256sum` prints it.
pub fn sum(bytes: &[u8]) -> String {
    Hash::<32>(Sha256::digest(bytes).into()).hex()
}

/// Reads `sha256sum`'s lines up to [`END`]. `None` if they are anything else.
pub fn parse_listing(text: &str) -> Option<Sums> {
    let line = |line: &str| {
        let (sum, path) = line.split_once("  ").filter(|(sum, _)| sum.len() == 64)?;
        Some((cleaned(path), sum.to_owned()))
    };
    text.trim_end().strip_suffix(END)?.lines().map(line).collect()
}

fn path_of(item: &Value) -> String {
    cleaned(item["path"].text())
}

fn cleaned(path: &str) -> String {
    path.split('/').filter(|step| !matches!(*step, "" | ".")).collect::<Vec<_>>().join("/")
}
