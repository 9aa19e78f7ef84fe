//! Uncached reads of the present config. Every stamp and ledger is made from these.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::{
    api::{Api, Error, JSON, METADATA_LIST, PROTOBUF_OR_JSON},
    clients::Clients,
    feeds::source_feed,
    resource::{Resource, escaped},
    watch::{Metadata, list},
};
use crate::model::{
    Name,
    change::config_change::ConfigChange,
    digest::{Key, Tag},
    json::parse_object,
    settings::pattern::is_source_name,
    source::{
        Source, Sources,
        csi::{self, Mount},
    },
    source_id::{SourceId, SourceKind},
    workload::{Workload, WorkloadId, namespace::Namespace, pod::Pod, tracking::Selection},
};
use crate::rules::admission::Survivors;

/// Each holds a body of up to a few MiB.
const READS_IN_FLIGHT: usize = 24;
/// So that one workload with hundreds of sources leaves room for the others.
const READS_PER_WORKLOAD: usize = 8;
/// The oldest read that may be shared, whatever the caller would accept.
const SHARED_FOR: Duration = Duration::from_millis(250);

/// The last read of one source, and when it was sent.
type Slot = Arc<AsyncMutex<Option<(Instant, Option<Arc<Source>>)>>>;

pub struct Fetcher {
    clients: Arc<Clients>,
    permits: Semaphore,
    recent: Mutex<Recent>,
}

struct Recent {
    /// The tag stands for the key and the namespace.
    slots: HashMap<(Tag, SourceId), Slot>,
    swept: Instant,
}

impl Fetcher {
    pub fn new(clients: Arc<Clients>) -> Self {
        let recent = Recent { slots: HashMap::new(), swept: Instant::now() };
        Self { clients, permits: Semaphore::new(READS_IN_FLIGHT), recent: Mutex::new(recent) }
    }

    pub async fn namespace(&self, name: &str) -> Result<Namespace, Error> {
        let _permit = self.permits.acquire().await;
        let object: Option<Value> =
            self.clients.usual.get(&Resource::NAMESPACES.object(None, name)).await?;
        Ok(object.as_ref().map(Namespace::reduce).unwrap_or_default())
    }

    pub async fn workload(&self, id: &WorkloadId) -> Result<Option<Workload>, Error> {
        let _permit = self.permits.acquire().await;
        let path = Resource::of_workload(&id.kind).object(Some(&id.namespace), &id.name);
        let object: Option<Value> = self.clients.usual.get(&path).await?;
        Ok(object.and_then(|object| Workload::reduce(&id.kind, &object).ok()))
    }

    /// A namespace's ConfigChanges.
    pub async fn records(&self, namespace: &str) -> Result<Vec<ConfigChange>, Error> {
        let (_permit, mut found) = (self.permits.acquire().await, Vec::new());
        let path = Resource::CONFIG_CHANGES.collection(Some(namespace));
        let keep = |json: &[u8]| found.extend(serde_json::from_slice(json));
        list(&self.clients.usual, &path, JSON, keep).await?;
        Ok(found)
    }

    /// The pods that a workload would take over if it were created now.
    pub async fn survivors(
        &self,
        workload: &Workload,
        images: &[Name],
    ) -> Result<Survivors, Error> {
        let _permit = self.permits.acquire().await;
        let mut survivors = Survivors::default();
        if workload.selector().next().is_some() {
            pods_of(&self.clients.usual, workload, true, |pod| {
                survivors.add(workload, images, &pod)
            })
            .await?;
        }
        Ok(survivors)
    }

    /// The sources and copies of a selection, as they were at some moment after `not_before`.
    ///
    /// The readers of one change can thus share one request.
    pub async fn sources(
        &self,
        key: &Key,
        namespace: &Name,
        selection: &Selection,
        not_before: Instant,
    ) -> Result<Sources, Error> {
        let mut ids: BTreeSet<SourceId> =
            selection.named.keys().filter(|id| is_source_name(&id.name)).cloned().collect();
        ids.extend(selection.pins.copies().map(|(_, copy)| copy));
        for kind in selection.globs.iter().map(|glob| glob.kind).collect::<BTreeSet<_>>() {
            ids.extend(self.matching(namespace, kind, selection).await?);
        }
        let reads = stream::iter(ids).map(|id| async move {
            let source = self.shared(key, namespace, &id, not_before).await?;
            Ok::<_, Error>(source.map(|source| (id, source)))
        });
        let found: Vec<_> = reads.buffer_unordered(READS_PER_WORKLOAD).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn matching(
        &self,
        namespace: &Name,
        kind: SourceKind,
        selection: &Selection,
    ) -> Result<Vec<SourceId>, Error> {
        let _permit = self.permits.acquire().await;
        let mut ids = Vec::new();
        let keep = |json: &[u8]| {
            let id = SourceId { kind, name: Metadata::of(json).unwrap_or_default().name };
            if selection.has_glob_for(&id) {
                ids.push(id);
            }
        };
        list(&self.clients.usual, &source_feed(kind, Some(namespace)).path(), METADATA_LIST, keep)
            .await?;
        Ok(ids)
    }

    /// One source or copy, as it was at some moment after `not_before`.
    pub async fn shared(
        &self,
        key: &Key,
        namespace: &str,
        id: &SourceId,
        not_before: Instant,
    ) -> Result<Option<Arc<Source>>, Error> {
        let asked = Instant::now();
        let slot = self.slot(key.id(namespace), id);
        let mut last = slot.lock().await;
        if let Some((sent, source)) = &*last
            && *sent > not_before
            && *sent + SHARED_FOR > asked
        {
            return Ok(source.clone());
        }
        let (api, _turn) = self.clients.for_source(namespace, id).await;
        let _permit = self.permits.acquire().await;
        let sent = Instant::now();
        let source = match id.kind {
            SourceKind::ProviderClass => self.class(key, namespace, id).await?,
            _ => stored(api, key, namespace, id).await?,
        }
        .map(Arc::new);
        *last = Some((sent, source.clone()));
        Ok(source)
    }

    async fn class(
        &self,
        key: &Key,
        namespace: &str,
        id: &SourceId,
    ) -> Result<Option<Source>, Error> {
        let mut mounts = Vec::new();
        let keep = |json: &[u8]| {
            let mount = Mount::reduce(&serde_json::from_slice(json).unwrap_or_default(), key);
            mounts.extend(mount.filter(|mount| mount.class == *id));
        };
        match list(
            &self.clients.usual,
            &Resource::of_source(id.kind).collection(Some(namespace)),
            JSON,
            keep,
        )
        .await
        {
            // With no driver, or no right to ask it, the workload's other sources still count.
            Err(error) if error.is(404) || error.is(403) => Ok(None),
            result => result.map(|_| csi::newest(mounts.iter())),
        }
    }

    fn slot(&self, tag: Tag, id: &SourceId) -> Slot {
        let mut recent = self.recent.lock();
        if recent.swept.elapsed() > SHARED_FOR {
            recent.slots.retain(|_, slot| Arc::strong_count(slot) > 1);
            recent.swept = Instant::now();
        }
        recent.slots.entry((tag, id.clone())).or_default().clone()
    }
}

async fn stored(
    api: &Api,
    key: &Key,
    namespace: &str,
    id: &SourceId,
) -> Result<Option<Source>, Error> {
    let path = Resource::of_source(id.kind).object(Some(namespace), &id.name);
    let Some(object) = api.get_as(&path, PROTOBUF_OR_JSON).await? else { return Ok(None) };
    Ok(Some(Source::decode(id.kind, &object, key).map_err(|_| Error::Malformed)?.2))
}

/// Hands over the pods that have a workload's labels, one at a time.
pub async fn pods_of(
    api: &Api,
    workload: &Workload,
    may_lag: bool,
    mut take: impl FnMut(Pod) + Send,
) -> Result<(), Error> {
    // The selector's labels, since a release may change the others while old pods still run.
    let labels: Vec<String> =
        workload.selector().map(|(key, value)| format!("{key}={value}")).collect();
    let pods = Resource::PODS.collection(Some(&workload.id.namespace));
    // Version 0 is served from the API server's cache.
    let version = if may_lag { "resourceVersion=0&" } else { "" };
    let path = format!("{pods}?{version}labelSelector={}", escaped(&labels.join(",")));
    list(api, &path, JSON, |json| take(Pod(parse_object(json).unwrap_or_default()))).await.map(drop)
}
