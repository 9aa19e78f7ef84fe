//! The watches that fill the index. Each object is reduced as it arrives.

use std::{collections::HashSet, convert::Infallible, sync::Arc};

use serde_json::Value;
use tokio::{sync::watch, task::JoinSet};

use super::{
    index::{Index, Listed, Space},
    resource::Resource,
    watch::{Feed, Metadata, Sink, Watcher},
};
use crate::rules::{
    Name,
    digest::Key,
    json::Lenient,
    kinds::{Kind, Kinds},
    namespace::Namespace,
    source::{Source, SourceId, SourceKind, UNWATCHED_SECRET_TYPES},
    workload::{Workload, WorkloadId},
};

pub fn spawn(
    tasks: &mut JoinSet<Infallible>,
    watcher: &Watcher,
    index: &Arc<Index>,
    kinds: &Kinds,
    scopes: &[Option<Name>],
    key: &watch::Receiver<Key>,
) {
    for scope in scopes {
        let target =
            || Target { watcher: watcher.clone(), index: index.clone(), scope: scope.clone() };
        let namespaces = target();
        tasks.spawn(async move {
            namespaces.fill(Feed::new(Resource::NAMESPACES, None), Namespaces).await
        });
        for kind in SourceKind::ALL {
            tasks.spawn(target().fill_sources(kind, key.clone()));
        }
        for kind in kinds.iter() {
            let (target, kind) = (target(), kind.clone());
            let feed = Feed::new(Resource::of_workload(&kind), None);
            tasks.spawn(async move { target.fill(feed, Workloads(kind)).await });
        }
    }
}

pub fn source_feed(kind: SourceKind, namespace: Option<&Name>) -> Feed {
    let unwatched = UNWATCHED_SECRET_TYPES.map(|name| format!("type!={name}")).join(",");
    let field_selector = (kind == SourceKind::Secret).then_some(unwatched);
    Feed { field_selector, ..Feed::new(Resource::of_source(kind), namespace) }
}

struct Target {
    watcher: Watcher,
    index: Arc<Index>,
    scope: Option<Name>,
}

impl Target {
    async fn fill(&self, feed: Feed, table: impl Table) -> Infallible {
        let feed = Feed { namespace: self.scope.clone(), ..feed };
        self.watcher
            .run(&feed, &mut Filler { target: self, table, unconfirmed: HashSet::new() })
            .await
    }

    /// Digests are keyed, so a new key means reading every source again.
    async fn fill_sources(self, kind: SourceKind, mut key: watch::Receiver<Key>) -> Infallible {
        loop {
            let table = SourceTable { kind, key: key.borrow_and_update().clone() };
            tokio::select! {
                never = self.fill(source_feed(kind, None), table) => return never,
                Ok(()) = key.changed() => self.index.set_listed(self.scope.as_ref(), Listed::Sources(kind), false),
            }
        }
    }
}

/// A namespace and a name.
type Address = (Name, Name);

/// One kind of object in the index.
trait Table: Send {
    fn listed(&self) -> Option<Listed>;
    /// `None` if the object cannot be decoded.
    fn put(&self, index: &Index, json: &[u8]) -> Option<Address>;
    fn put_undecodable(&self, index: &Index, namespace: &str, name: &str) {
        self.remove(index, namespace, name);
    }
    fn remove(&self, index: &Index, namespace: &str, name: &str);
    fn addresses(&self, namespace: &Name, space: &Space) -> Vec<Address>;
}

/// Updates the index in place, so that a relist needs no second copy of it.
struct Filler<'a, T> {
    target: &'a Target,
    table: T,
    /// In the index from before this list, and not yet seen in it.
    unconfirmed: HashSet<Address>,
}

impl<T: Table> Sink for Filler<'_, T> {
    fn begin_list(&mut self) {
        let state = self.target.index.lock();
        let spaces = state.spaces(self.target.scope.as_ref());
        self.unconfirmed =
            spaces.flat_map(|(name, space)| self.table.addresses(name, space)).collect();
    }

    fn put(&mut self, json: &[u8]) {
        let address = self.table.put(&self.target.index, json).unwrap_or_else(|| {
            let Metadata { namespace, name, .. } = Metadata::of(json).unwrap_or_default();
            tracing::warn!(
                namespace = namespace.as_str(),
                name = name.as_str(),
                "skipping an object that cannot be decoded"
            );
            self.target.watcher.metrics.count_failure("undecodable");
            self.table.put_undecodable(&self.target.index, &namespace, &name);
            (namespace, name)
        });
        self.unconfirmed.remove(&address);
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        self.table.remove(&self.target.index, namespace, name);
    }

    fn end_list(&mut self) {
        for (namespace, name) in std::mem::take(&mut self.unconfirmed) {
            self.remove(&namespace, &name);
        }
        if let Some(what) = self.table.listed() {
            self.target.index.set_listed(self.target.scope.as_ref(), what, true);
        }
    }
}

struct Namespaces;

impl Table for Namespaces {
    fn listed(&self) -> Option<Listed> {
        Some(Listed::Namespaces)
    }

    fn put(&self, index: &Index, json: &[u8]) -> Option<Address> {
        let object: Value = serde_json::from_slice(json).ok()?;
        let name = object["metadata"]["name"].text();
        index.set_namespace(name, Some(Namespace::reduce(&object)));
        Some((Name::default(), name.into()))
    }

    fn remove(&self, index: &Index, _: &str, name: &str) {
        index.set_namespace(name, None);
    }

    fn addresses(&self, namespace: &Name, _: &Space) -> Vec<Address> {
        vec![(Name::default(), namespace.clone())]
    }
}

struct SourceTable {
    kind: SourceKind,
    key: Key,
}

impl Table for SourceTable {
    fn listed(&self) -> Option<Listed> {
        Some(Listed::Sources(self.kind))
    }

    fn put(&self, index: &Index, json: &[u8]) -> Option<Address> {
        let (namespace, id, source) = Source::decode(self.kind, json, &self.key).ok()?;
        let name = id.name.clone();
        index.set_source(&namespace, id, Some(source));
        Some((namespace, name))
    }

    /// It exists, so it must not look missing. Its readers get confirmed by an uncached read.
    fn put_undecodable(&self, index: &Index, namespace: &str, name: &str) {
        index.set_source(namespace, SourceId::new(self.kind, name), Some(Source::opaque()));
    }

    fn remove(&self, index: &Index, namespace: &str, name: &str) {
        index.set_source(namespace, SourceId::new(self.kind, name), None);
    }

    fn addresses(&self, namespace: &Name, space: &Space) -> Vec<Address> {
        let ids = space.sources.keys().filter(|id| id.kind == self.kind);
        ids.map(|id| (namespace.clone(), id.name.clone())).collect()
    }
}

struct Workloads(Arc<Kind>);

impl Table for Workloads {
    fn listed(&self) -> Option<Listed> {
        None
    }

    fn put(&self, index: &Index, json: &[u8]) -> Option<Address> {
        let workload = Workload::reduce(&self.0, &serde_json::from_slice(json).ok()?).ok()?;
        let id = workload.id.clone();
        index.set_workload(&id, Some(workload));
        Some((id.namespace, id.name))
    }

    fn remove(&self, index: &Index, namespace: &str, name: &str) {
        let id =
            WorkloadId { namespace: namespace.into(), name: name.into(), kind: self.0.clone() };
        index.set_workload(&id, None);
    }

    fn addresses(&self, _: &Name, space: &Space) -> Vec<Address> {
        let ids = space.workloads.keys().filter(|id| id.kind == self.0);
        ids.map(|id| (id.namespace.clone(), id.name.clone())).collect()
    }
}
