//! How each kind of object goes into the index.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    cluster::index::{Index, Space},
    model::{
        Name,
        change::brake::{self, Entries},
        digest::Key,
        json::{Lenient, parse_object},
        source::{
            Source,
            csi::{self, Mount},
            wire,
        },
        source_id::{SourceId, SourceKind},
        workload::{
            Workload, WorkloadId, disruption_budget::Budget, kinds::Kind, namespace::Namespace,
            tracking::Policy,
        },
    },
};

/// A namespace and a name.
pub type Address = (Name, Name);

/// Stores the objects of one resource in the index.
pub trait Table: Send {
    /// `None` if the object cannot be decoded.
    fn put(&mut self, index: &Index, object: &[u8]) -> Option<Address>;
    fn put_undecodable(&mut self, index: &Index, namespace: &str, name: &str) {
        self.remove(index, namespace, name);
    }
    fn remove(&mut self, index: &Index, namespace: &str, name: &str);
    fn addresses(&self, namespace: &Name, space: &Space) -> Vec<Address>;
}

pub struct Namespaces;

impl Table for Namespaces {
    fn put(&mut self, index: &Index, json: &[u8]) -> Option<Address> {
        let object: Value = serde_json::from_slice(json).ok()?;
        let name = object["metadata"]["name"].text();
        index.set_namespace(name, Some(Namespace::reduce(&object)));
        Some((Name::default(), name.into()))
    }

    fn remove(&mut self, index: &Index, _: &str, name: &str) {
        index.set_namespace(name, None);
    }

    fn addresses(&self, namespace: &Name, _: &Space) -> Vec<Address> {
        vec![(Name::default(), namespace.clone())]
    }
}

/// Picks the teams' pause ConfigMaps out of the watch on sources.
#[derive(Clone)]
pub struct TeamBrakes {
    name: String,
    /// The ConfigMap there is the administrator's, and has a watch of its own.
    own_namespace: Name,
}

impl TeamBrakes {
    pub fn of(policy: &Policy) -> Self {
        let name = brake::config_map_name(&policy.installation);
        Self { name, own_namespace: policy.own_namespace.clone() }
    }

    /// Does nothing for any other source. `object` is `None` if it was deleted.
    fn set(&self, index: &Index, namespace: &str, id: &SourceId, object: Option<&[u8]>) {
        if id.kind != SourceKind::ConfigMap
            || id.name != self.name
            || namespace == self.own_namespace
        {
            return;
        }
        let object = object.and_then(|bytes| wire::Object::decode(id.kind, bytes));
        let values = object.iter().flat_map(|object| &object.values);
        let data =
            values.map(|(key, value)| (key.as_str(), str::from_utf8(value).unwrap_or_default()));
        index.set_team_brakes(namespace, Entries::of_team(namespace, data));
    }
}

pub struct SourceTable {
    pub kind: SourceKind,
    pub key: Key,
    pub brakes: TeamBrakes,
}

impl Table for SourceTable {
    fn put(&mut self, index: &Index, object: &[u8]) -> Option<Address> {
        let (namespace, id, source) = Source::decode(self.kind, object, &self.key).ok()?;
        let name = id.name.clone();
        self.brakes.set(index, &namespace, &id, Some(object));
        index.set_source(&namespace, id, Some(source));
        Some((namespace, name))
    }

    /// Stores a placeholder, so that the source is not taken for missing. An uncached read then
    /// decides for the workloads that use it.
    fn put_undecodable(&mut self, index: &Index, namespace: &str, name: &str) {
        index.set_source(namespace, SourceId::new(self.kind, name), Some(Source::opaque()));
    }

    fn remove(&mut self, index: &Index, namespace: &str, name: &str) {
        let id = SourceId::new(self.kind, name);
        self.brakes.set(index, namespace, &id, None);
        index.set_source(namespace, id, None);
    }

    fn addresses(&self, namespace: &Name, space: &Space) -> Vec<Address> {
        let ids = space.sources.keys().filter(|id| id.kind == self.kind);
        ids.map(|id| (namespace.clone(), id.name.clone())).collect()
    }
}

pub struct Workloads(pub Arc<Kind>);

impl Table for Workloads {
    fn put(&mut self, index: &Index, json: &[u8]) -> Option<Address> {
        let workload = Workload::reduce(&self.0, &parse_object(json)?).ok()?;
        let id = workload.id.clone();
        index.set_workload(&id, Some(workload));
        Some((id.namespace, id.name))
    }

    fn remove(&mut self, index: &Index, namespace: &str, name: &str) {
        let id =
            WorkloadId { namespace: namespace.into(), name: name.into(), kind: self.0.clone() };
        index.set_workload(&id, None);
    }

    fn addresses(&self, _: &Name, space: &Space) -> Vec<Address> {
        let ids = space.workloads.keys().filter(|id| id.kind == self.0);
        ids.map(|id| (id.namespace.clone(), id.name.clone())).collect()
    }
}

pub struct Budgets;

impl Table for Budgets {
    fn put(&mut self, index: &Index, json: &[u8]) -> Option<Address> {
        let (object, (namespace, name)) = addressed(json)?;
        index.set_budget(&namespace, &name, Some(Budget::reduce(&object)));
        Some((namespace, name))
    }

    fn remove(&mut self, index: &Index, namespace: &str, name: &str) {
        index.set_budget(namespace, name, None);
    }

    fn addresses(&self, namespace: &Name, space: &Space) -> Vec<Address> {
        space.budgets.keys().map(|name| (namespace.clone(), name.clone())).collect()
    }
}

pub struct Accounts;

impl Table for Accounts {
    fn put(&mut self, index: &Index, json: &[u8]) -> Option<Address> {
        let (object, (namespace, name)) = addressed(json)?;
        let setting = &object["metadata"]["annotations"]["kubernetes.io/enforce-mountable-secrets"];
        // The spellings that Go's ParseBool takes for true.
        let is_strict = ["1", "t", "T", "true", "True", "TRUE"].contains(&setting.text());
        index.set_account(&namespace, &name, is_strict);
        Some((namespace, name))
    }

    fn remove(&mut self, index: &Index, namespace: &str, name: &str) {
        index.set_account(namespace, name, false);
    }

    fn addresses(&self, namespace: &Name, space: &Space) -> Vec<Address> {
        space.strict_accounts.iter().map(|name| (namespace.clone(), name.clone())).collect()
    }
}

/// SecretProviderClassPodStatuses. The index gets one source for all those of a class.
pub struct Mounts {
    key: Key,
    by_namespace: HashMap<Name, BTreeMap<Name, Mount>>,
}

impl Mounts {
    pub fn new(key: Key) -> Self {
        Self { key, by_namespace: HashMap::new() }
    }

    fn set(&mut self, index: &Index, namespace: &str, name: &str, new: Option<Mount>) {
        let mounts = self.by_namespace.entry(namespace.into()).or_default();
        let old = match new.clone() {
            Some(mount) => mounts.insert(name.into(), mount),
            None => mounts.remove(name),
        };
        for Mount { class, .. } in old.into_iter().chain(new) {
            let source = csi::newest(mounts.values().filter(|mount| mount.class == class));
            index.set_source(namespace, class, source);
        }
        if mounts.is_empty() {
            self.by_namespace.remove(namespace);
        }
    }
}

impl Table for Mounts {
    fn put(&mut self, index: &Index, json: &[u8]) -> Option<Address> {
        let (object, (namespace, name)) = addressed(json)?;
        self.set(index, &namespace, &name, Mount::reduce(&object, &self.key));
        Some((namespace, name))
    }

    fn remove(&mut self, index: &Index, namespace: &str, name: &str) {
        self.set(index, namespace, name, None);
    }

    fn addresses(&self, namespace: &Name, _: &Space) -> Vec<Address> {
        let names = self.by_namespace.get(namespace).into_iter().flat_map(BTreeMap::keys);
        names.map(|name| (namespace.clone(), name.clone())).collect()
    }
}

fn addressed(json: &[u8]) -> Option<(Value, Address)> {
    let object = parse_object(json)?;
    let address =
        (object["metadata"]["namespace"].text().into(), object["metadata"]["name"].text().into());
    Some((object, address))
}
