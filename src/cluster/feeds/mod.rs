//! The watches that fill the index. Each object is reduced as it arrives.

mod tables;

use std::{
    collections::HashSet,
    convert::Infallible,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use serde_json::Value;
use tokio::{sync::watch, task::JoinSet};

use self::tables::{
    Accounts, Address, Budgets, Mounts, Namespaces, SourceTable, Table, TeamBrakes, Workloads,
};
use super::{
    api::{Error, JSON, PROTOBUF_OR_JSON},
    index::{Index, Listed, Listing},
    resource::Resource,
    watch::{Feed, Metadata, Sink, Watcher},
};
use crate::model::{
    Name,
    change::brake::{self, Brakes},
    digest::Key,
    json::Lenient,
    source::UNWATCHED_SECRET_TYPES,
    source_id::SourceKind,
    workload::{kinds::Kinds, tracking::Policy},
};

/// What is needed to start the watches that fill the index.
pub struct Feeds<'a> {
    pub watcher: &'a Watcher,
    pub index: &'a Arc<Index>,
    pub kinds: &'a Kinds,
    pub policy: &'a Policy,
    pub key: &'a watch::Receiver<Key>,
}

impl Feeds<'_> {
    pub fn spawn(&self, tasks: &mut JoinSet<Infallible>) {
        for scope in self.policy.scopes() {
            let target = |feed: Feed, what: Listed| {
                self.index.set_listing(scope.as_ref(), &what, Listing::Awaited);
                let feed = Feed { namespace: scope.clone(), ..feed };
                Target { watcher: self.watcher.clone(), index: self.index.clone(), feed, what }
            };
            tasks.spawn(
                target(Feed::new(Resource::NAMESPACES, None), Listed::Namespaces).fill(Namespaces),
            );
            for kind in SourceKind::ALL {
                // Sources may be listed from a cache that lags, since an uncached read confirms each
                // change. Workloads may not: an old list could hide a rollout in flight.
                let feed = Feed { may_lag: true, ..source_feed(kind, None) };
                tasks.spawn(target(feed, Listed::Sources(kind)).fill_sources(
                    kind,
                    self.key.clone(),
                    TeamBrakes::of(self.policy),
                ));
            }
            for kind in self.kinds.iter() {
                let feed = Feed::new(Resource::of_workload(kind), None);
                tasks.spawn(
                    target(feed, Listed::Workloads(kind.clone())).fill(Workloads(kind.clone())),
                );
            }
            if self.policy.allow_pin.covers(SourceKind::Secret) {
                let feed = Feed::new(Resource::SERVICE_ACCOUNTS, None);
                tasks.spawn(target(feed, Listed::Accounts).fill(Accounts));
            }
            if self.policy.pacing.is_on() {
                tasks.spawn(
                    target(Feed::new(Resource::BUDGETS, None), Listed::Budgets).fill(Budgets),
                );
            }
        }
        let (watcher, mut sink) =
            (self.watcher.clone(), BrakeSink { index: self.index.clone(), is_present: false });
        let name = brake::config_map_name(&self.policy.installation);
        let feed = Feed::named(Resource::CONFIG_MAPS, Some(&self.policy.own_namespace), &name);
        tasks.spawn(async move { watcher.run(&feed, &mut sink).await });
    }
}

pub fn source_feed(kind: SourceKind, namespace: Option<&Name>) -> Feed {
    let unwatched = UNWATCHED_SECRET_TYPES.map(|name| format!("type!={name}")).join(",");
    let field_selector = (kind == SourceKind::Secret).then_some(unwatched);
    let accept = if SourceKind::STORED.contains(&kind) { PROTOBUF_OR_JSON } else { JSON };
    Feed { field_selector, accept, ..Feed::new(Resource::of_source(kind), namespace) }
}

/// One feed, and the part of the index that it fills.
struct Target {
    watcher: Watcher,
    index: Arc<Index>,
    feed: Feed,
    what: Listed,
}

impl Target {
    async fn fill(self, mut table: impl Table) -> Infallible {
        loop {
            tokio::select! {
                biased;
                () = self.index.relist_requested(&self.what) => {}
                never = self.run(&mut table) => return never,
            }
        }
    }

    /// Digests are keyed, so a new key means reading every source again.
    async fn fill_sources(
        self,
        kind: SourceKind,
        mut keys: watch::Receiver<Key>,
        brakes: TeamBrakes,
    ) -> Infallible {
        loop {
            let key = keys.borrow_and_update().clone();
            let mut table: Box<dyn Table> = match kind {
                SourceKind::ProviderClass => Box::new(Mounts::new(key)),
                _ => Box::new(SourceTable { kind, key, brakes: brakes.clone() }),
            };
            tokio::select! {
                never = self.run(&mut *table) => return never,
                Ok(()) = keys.changed() => self.set_listing(Listing::Awaited),
            }
        }
    }

    async fn run(&self, table: &mut dyn Table) -> Infallible {
        self.watcher
            .run(
                &self.feed,
                &mut Filler { target: self, table, listed: None, hasher: RandomState::new() },
            )
            .await
    }

    fn set_listing(&self, listing: Listing) {
        self.index.set_listing(self.feed.namespace.as_ref(), &self.what, listing);
    }
}

/// The sink of a [`Target`]. It updates the index in place, so that a relist needs no second copy.
struct Filler<'a> {
    target: &'a Target,
    table: &'a mut dyn Table,
    /// During a list, a hash of each address that it has brought. The addresses would take six times the memory.
    listed: Option<HashSet<u64>>,
    hasher: RandomState,
}

impl Sink for Filler<'_> {
    fn note_silence(&mut self, silence: std::time::Duration) {
        if let Listed::Sources(kind) = self.target.what {
            let since = jiff::Timestamp::now() - silence;
            self.target.index.note_gap(
                self.target.feed.namespace.as_ref(),
                kind,
                since.as_second(),
            );
        }
    }

    fn begin_list(&mut self) {
        self.target.index.begin_list(self.target.feed.namespace.as_ref(), &self.target.what);
        self.listed = Some(HashSet::new());
    }

    fn put(&mut self, object: &[u8]) {
        let address = self.table.put(&self.target.index, object).unwrap_or_else(|| {
            let Metadata { namespace, name, .. } = Metadata::of(object).unwrap_or_default();
            let resource = self.target.feed.resource.plural.as_str();
            tracing::warn!(
                resource,
                namespace = namespace.as_str(),
                name = name.as_str(),
                "skipping an object that cannot be decoded"
            );
            self.target.watcher.metrics.count_failure("undecodable");
            self.table.put_undecodable(&self.target.index, &namespace, &name);
            (namespace, name)
        });
        if let Some(listed) = &mut self.listed {
            listed.insert(self.hasher.hash_one(&address));
        }
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        self.table.remove(&self.target.index, namespace, name);
    }

    fn end_list(&mut self) {
        let (listed, state) = (self.listed.take().unwrap_or_default(), self.target.index.lock());
        let spaces = state.spaces(self.target.feed.namespace.as_ref());
        let known = spaces.flat_map(|(name, space)| self.table.addresses(name, space));
        let gone: Vec<Address> =
            known.filter(|address| !listed.contains(&self.hasher.hash_one(address))).collect();
        drop(state);
        for (namespace, name) in gone {
            self.remove(&namespace, &name);
        }
        self.target.set_listing(Listing::Complete);
    }

    fn note_version(&mut self, version: &str) {
        if let (Listed::Sources(kind), Ok(version)) = (&self.target.what, version.parse()) {
            self.target.index.set_version(self.target.feed.namespace.as_ref(), *kind, version);
        }
    }

    fn list_failed(&mut self, error: &Error) {
        // An add-on's API can be down for days, and must not keep every other kind from rolling.
        if error.is(403) || self.target.feed.resource.is_add_on() {
            self.target.set_listing(Listing::Refused);
        }
    }
}

/// The sink of the ConfigMap that holds the administrator's pauses.
struct BrakeSink {
    index: Arc<Index>,
    is_present: bool,
}

impl Sink for BrakeSink {
    fn begin_list(&mut self) {
        self.is_present = false;
    }

    fn put(&mut self, json: &[u8]) {
        self.is_present = true;
        if let Ok(object) = serde_json::from_slice::<Value>(json) {
            self.index.set_brakes(Brakes::parse(object["data"].pairs()));
        }
    }

    fn remove(&mut self, _: &str, _: &str) {
        self.index.set_brakes(Brakes::default());
    }

    fn end_list(&mut self) {
        if !self.is_present {
            self.index.set_brakes(Brakes::default());
        }
    }
}
