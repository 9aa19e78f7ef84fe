//! The ways in which a pod reads sources, taken from its spec.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Name,
    json::Lenient,
    source_id::{SourceId, SourceKind},
};

/// The Secrets Store CSI driver.
const CSI_DRIVER: &str = "secrets-store.csi.k8s.io";

/// A choice among the keys of a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keys {
    All,
    /// Sorted, each once.
    Only(Box<[Name]>),
}

impl Keys {
    pub fn only<N: Into<Name>>(keys: impl IntoIterator<Item = N>) -> Self {
        Self::Only(keys.into_iter().map(Into::into).collect::<BTreeSet<_>>().into_iter().collect())
    }

    pub fn contains(&self, key: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(keys) => keys.binary_search_by(|name| name.as_str().cmp(key)).is_ok(),
        }
    }

    pub fn includes(&self, other: &Self) -> bool {
        match other {
            Self::All => *self == Self::All,
            Self::Only(keys) => keys.iter().all(|key| self.contains(key)),
        }
    }

    /// The keys that are spelled out, which for `All` is none.
    pub fn named(&self) -> &[Name] {
        match self {
            Self::All => &[],
            Self::Only(keys) => keys,
        }
    }

    pub fn union<'a>(choices: impl IntoIterator<Item = &'a Self> + Clone) -> Self {
        if choices.clone().into_iter().any(|keys| *keys == Self::All) {
            return Self::All;
        }
        Self::only(choices.into_iter().flat_map(Self::named).cloned())
    }
}

/// How the data gets into a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Env,
    File,
    SubPath,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub source: SourceId,
    pub container: Name,
    pub access: Access,
    /// The keys that the container can see.
    pub sees: Keys,
    /// `None` if optional. Otherwise the pod cannot start without the source and these keys.
    pub needs: Option<Box<[Name]>>,
    /// `None` if nothing can replace its keys.
    pub placement: Option<Box<Placement>>,
}

/// The variables or files that a reference's keys become, where others can have the same names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Shared by the references that fill one environment or one volume. The last one wins.
    pub scope: usize,
    prefix: Name,
    /// Keys with their paths, sorted. Empty if each key is its own name.
    items: Box<[(Name, Name)]>,
    /// The names that the pod spec itself fills afterwards, sorted.
    replaced: Arc<[Name]>,
}

impl Placement {
    /// The names under which `key` arrives, unless another source replaces it.
    pub fn names_of(&self, key: &str) -> Vec<Name> {
        let mut names: Vec<Name> = if self.items.is_empty() {
            vec![format!("{}{key}", self.prefix).into()]
        } else {
            let first = self.items.partition_point(|(item, _)| item.as_str() < key);
            let items = self.items[first..].iter().take_while(|(item, _)| item == key);
            items.map(|(_, path)| path.clone()).collect()
        };
        names.retain(|name| self.replaced.binary_search(name).is_err());
        names
    }
}

/// Every reference of a pod spec, in a stable order.
pub fn references(pod: &Value) -> Box<[Reference]> {
    let volumes: BTreeMap<&str, &Value> =
        pod["volumes"].items().iter().map(|volume| (volume["name"].text(), volume)).collect();
    let mut found = Vec::new();
    for container in [&pod["initContainers"], &pod["containers"]].into_iter().flat_map(Value::items)
    {
        let name = container["name"].text();
        let env = Env::of(container);
        from_env(container, name, &env, &mut found);
        from_env_from(container, name, &env, &mut found);
        for mount in container["volumeMounts"].items() {
            if let Some(volume) = volumes.get(mount["name"].text()) {
                from_mount(volume, mount, name, &mut found);
            }
        }
    }
    // A reference with no name is legal when optional, and can never resolve.
    found.retain(|reference| !reference.source.name.is_empty());
    found.into()
}

/// Which values a container's `env` replaces before anything has read them.
struct Env<'a> {
    /// The entries, by position, that a later one replaces.
    replaced: BTreeSet<usize>,
    /// The variables whose value from `envFrom` is replaced.
    overrides: BTreeSet<&'a str>,
}

impl<'a> Env<'a> {
    fn of(container: &'a Value) -> Self {
        let mut env = Self { replaced: BTreeSet::new(), overrides: BTreeSet::new() };
        // Backwards, so that `overrides` holds what is set later and not expanded until then.
        for (position, variable) in container["env"].items().iter().enumerate().rev() {
            let name = variable["name"].text();
            if env.overrides.contains(name) {
                env.replaced.insert(position);
            }
            // The kubelet skips an optional entry whose key is absent.
            let mut selectors = variable["valueFrom"].as_object().into_iter().flatten();
            if !name.is_empty() && !selectors.any(|(_, selector)| selector["optional"].is_true()) {
                env.overrides.insert(name);
            }
            for rest in variable["value"].text().split("$(").skip(1) {
                env.overrides.remove(rest.split_once(')').map_or(rest, |(expanded, _)| expanded));
            }
        }
        env
    }
}

/// One reference for all the variables that a container takes from one source.
fn from_env(container: &Value, name: &str, env: &Env, found: &mut Vec<Reference>) {
    let mut keys: BTreeMap<(SourceId, bool), Vec<(usize, &str)>> = BTreeMap::new();
    for (position, variable) in container["env"].items().iter().enumerate() {
        for (field, kind) in
            [("configMapKeyRef", SourceKind::ConfigMap), ("secretKeyRef", SourceKind::Secret)]
        {
            let selector = &variable["valueFrom"][field];
            if selector.is_object() {
                let source = SourceId::new(kind, selector["name"].text());
                let optional = selector["optional"].is_true();
                let key = selector["key"].text();
                keys.entry((source, optional)).or_default().push((position, key));
            }
        }
    }
    for ((source, optional), keys) in keys {
        let kept = keys.iter().filter(|(position, _)| !env.replaced.contains(position));
        found.push(Reference {
            source,
            container: name.into(),
            access: Access::Env,
            sees: Keys::only(kept.map(|(_, key)| *key)),
            needs: (!optional).then(|| Keys::only(keys.iter().map(|(_, key)| *key)).named().into()),
            placement: None,
        });
    }
}

fn from_env_from(container: &Value, name: &str, env: &Env, found: &mut Vec<Reference>) {
    let (entries, scope) = (container["envFrom"].items(), found.len());
    let replaced: Arc<[Name]> = env.overrides.iter().copied().map(Name::from).collect();
    let is_contested = entries.len() > 1 || !replaced.is_empty();
    for entry in entries {
        for (field, kind) in
            [("configMapRef", SourceKind::ConfigMap), ("secretRef", SourceKind::Secret)]
        {
            if entry[field].is_object() {
                found.push(Reference {
                    source: SourceId::new(kind, entry[field]["name"].text()),
                    container: name.into(),
                    access: Access::Env,
                    sees: Keys::All,
                    needs: (!entry[field]["optional"].is_true()).then(Box::default),
                    placement: is_contested.then(|| {
                        let (prefix, replaced) = (entry["prefix"].text().into(), replaced.clone());
                        Box::new(Placement { scope, prefix, items: Box::default(), replaced })
                    }),
                });
            }
        }
    }
}

/// The paths of tokens and downward API files, each with the position of its projection.
fn generated_paths(projections: &[Value]) -> BTreeMap<&str, usize> {
    let mut paths = BTreeMap::new();
    for (position, part) in projections.iter().enumerate() {
        let files =
            part["downwardAPI"]["items"].items().iter().chain([&part["serviceAccountToken"]]);
        paths.extend(files.filter_map(|file| Some((file["path"].as_str()?, position))));
    }
    paths
}

fn from_mount(volume: &Value, mount: &Value, container: &str, found: &mut Vec<Reference>) {
    let direct = [
        (0, SourceKind::ConfigMap, &volume["configMap"], "name"),
        (0, SourceKind::Secret, &volume["secret"], "secretName"),
    ];
    let projections = volume["projected"]["sources"].items();
    let projected = projections.iter().enumerate().flat_map(|(position, part)| {
        [
            (position, SourceKind::ConfigMap, &part["configMap"], "name"),
            (position, SourceKind::Secret, &part["secret"], "name"),
        ]
    });
    let (generated, scope) = (generated_paths(projections), found.len());
    let is_partial =
        !(mount["subPath"].text().is_empty() && mount["subPathExpr"].text().is_empty());
    // The kubelet's `..data` link leads to the same files as the volume's root.
    let sub_path: Vec<&str> =
        steps(mount["subPath"].text()).skip_while(|step| *step == "..data").collect();

    let access = if is_partial { Access::SubPath } else { Access::File };

    if volume["csi"]["driver"] == CSI_DRIVER {
        let class = volume["csi"]["volumeAttributes"]["secretProviderClass"].text();
        let source = SourceId::new(SourceKind::ProviderClass, class);
        found.push(Reference {
            source,
            container: container.into(),
            access,
            sees: Keys::All,
            needs: None,
            placement: None,
        });
    }
    for (position, kind, part, name_field) in direct.into_iter().chain(projected) {
        if !part.is_object() {
            continue;
        }
        let items = part["items"].items();
        let sees = match (items, sub_path.first()) {
            ([], None) => Keys::All,
            ([], Some(key)) => Keys::only([*key]),
            _ => Keys::only(
                items
                    .iter()
                    .filter(|item| {
                        steps(item["path"].text()).take(sub_path.len()).eq(sub_path.iter().copied())
                    })
                    .map(|item| item["key"].text()),
            ),
        };
        let placement = (projections.len() > 1).then(|| {
            let file = |item: &Value| (item["key"].text().into(), item["path"].text().into());
            let mut items: Box<[(Name, Name)]> = items.iter().map(file).collect();
            items.sort();
            let later = generated.iter().filter(|(_, writer)| **writer > position);
            let replaced = later.map(|(path, _)| Name::from(*path)).collect();
            Box::new(Placement { scope, prefix: Name::default(), items, replaced })
        });
        found.push(Reference {
            placement,
            source: SourceId::new(kind, part[name_field].text()),
            container: container.into(),
            access,
            sees,
            // The kubelet builds the whole volume, whatever part of it is mounted.
            needs: (!part["optional"].is_true())
                .then(|| items.iter().map(|item| item["key"].text().into()).collect()),
        });
    }
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|step| !matches!(*step, "" | "."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn seen(pod: Value) -> Vec<String> {
        let describe = |r: &Reference| match &r.sees {
            Keys::All => format!("{} *", r.source),
            Keys::Only(keys) => format!("{} [{}]", r.source, keys.join(" ")),
        };
        references(&pod).iter().map(describe).collect()
    }

    fn mounted(mut volume: Value, mut mount: Value) -> Value {
        volume["name"] = json!("v");
        mount["name"] = json!("v");
        json!({"volumes": [volume], "containers": [{"name": "c", "volumeMounts": [mount]}]})
    }

    #[test]
    fn env_and_env_from_count_in_both_kinds_of_container() {
        let pod = json!({
            "initContainers": [{"envFrom": [{"secretRef": {"name": "s"}, "prefix": "X_"}]}],
            "containers": [{"env": [
                {"valueFrom": {"configMapKeyRef": {"name": "c", "key": "b"}}},
                {"valueFrom": {"configMapKeyRef": {"name": "c", "key": "a"}}},
                {"value": "plain"},
            ]}],
        });
        assert_eq!(seen(pod), ["secret/s *", "configmap/c [a b]"]);
    }

    #[test]
    fn unmounted_volumes_pull_secrets_and_nameless_references_do_not_count() {
        let pod = json!({
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [{"name": "v", "configMap": {"name": "c"}}],
            "containers": [{"envFrom": [{"configMapRef": null}, {"secretRef": {"optional": true}}]}],
        });
        assert_eq!(seen(pod), [""; 0]);
    }

    #[test]
    fn a_sub_path_narrows_a_volume_to_what_lies_under_it() {
        let whole = json!({"configMap": {"name": "c"}});
        let itemised = json!({"configMap": {"name": "c", "items": [
            {"key": "a", "path": "dir/a"}, {"key": "b", "path": "./dir/b"}, {"key": "c", "path": "dirt"},
        ]}});
        for (volume, mount, keys) in [
            (&whole, json!({}), "*"),
            (&whole, json!({"subPath": "a"}), "[a]"),
            (&whole, json!({"subPath": "./a"}), "[a]"),
            (&whole, json!({"subPath": "..data/a"}), "[a]"),
            (&whole, json!({"subPath": "."}), "*"),
            (&whole, json!({"subPathExpr": "$(POD)"}), "*"),
            (&itemised, json!({}), "[a b c]"),
            (&itemised, json!({"subPath": "dir/"}), "[a b]"),
            (&itemised, json!({"subPath": "dir/a"}), "[a]"),
            (&itemised, json!({"subPath": "dirt/x"}), "[]"),
            (&itemised, json!({"subPathExpr": "$(POD)"}), "[a b c]"),
        ] {
            let pod = mounted(volume.clone(), mount.clone());
            assert_eq!(seen(pod), [format!("configmap/c {keys}")], "{mount}");
        }
    }

    #[test]
    fn a_projected_volume_reads_each_of_its_sources() {
        let volume = json!({"projected": {"sources": [
            {"secret": {"name": "s", "items": [{"key": "k", "path": "p"}]}},
            {"configMap": {"name": "c"}},
            {"serviceAccountToken": {"path": "token"}},
        ]}});
        assert_eq!(seen(mounted(volume, json!({}))), ["secret/s [k]", "configmap/c *"]);
    }

    #[test]
    fn items_are_needed_even_where_a_sub_path_hides_them() {
        let items = json!([{"key": "a", "path": "a"}, {"key": "b", "path": "b"}]);
        let volume = json!({"secret": {"secretName": "s", "items": items}});
        let found = references(&mounted(volume, json!({"subPath": "a"})));
        assert_eq!(found[0].needs.as_deref(), Some(&["a".into(), "b".into()][..]));
    }
}
