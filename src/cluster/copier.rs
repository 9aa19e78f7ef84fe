//! Makes the copies that a template is about to name.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{
    api::{self, Api, PROTOBUF_OR_JSON},
    clients::Clients,
    resource::Resource,
};
use crate::model::{
    Name,
    change::config::Pinning,
    digest::Key,
    notice::{Notice, Reason},
    source::{
        Source,
        copy::{Copy, Uncopyable},
    },
    source_id::SourceId,
    workload::pins::Pins,
};

/// The label that keeps an object out of Velero's backups.
const NO_BACKUP: &str = "velero.io/exclude-from-backup";
/// Each holds its values several times over.
const COPIES_IN_FLIGHT: usize = 4;
/// A write can be refused after its copies were made. Past this many such copies, a namespace gets no more for a while.
const MAX_UNCLAIMED: usize = 64;

/// Why a copy does not exist. None quotes the API server, since another webhook's refusal can quote a value.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its source changed while it was being copied")]
    Changed,
    #[error("a value in its data is not UTF-8; move that key to binaryData")]
    NotText,
    #[error("an object that is not restamp's has the copy's name; delete that object")]
    Taken,
    #[error(
        "the namespace has {MAX_UNCLAIMED} new copies that no workload took; wait for --pin-retention"
    )]
    TooMany,
    #[error("a ResourceQuota has no room for its copy; raise the quota")]
    Quota,
    #[error(
        "the API server refused its copy (HTTP {0}); run restamp doctor, and check the namespace's admission policies"
    )]
    Refused(u16),
    #[error("the API server is busy or out of reach")]
    Unavailable,
}

impl From<api::Error> for Error {
    fn from(error: api::Error) -> Self {
        match error {
            api::Error::Status { message, code: 403 } if message.contains("quota") => Self::Quota,
            // A quota that is being updated answers 409.
            api::Error::Status { code: code @ (400..=408 | 410..=428), .. } => Self::Refused(code),
            _ => Self::Unavailable,
        }
    }
}

impl Error {
    /// Whether it may work at the next attempt.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Changed | Self::Unavailable)
    }

    pub fn notice(&self, source: &SourceId) -> Notice {
        Notice::new(
            Reason::NotPinned,
            format!("{source} is not pinned, so pods read it live: {self}"),
        )
    }
}

/// The only part of restamp that writes users' values.
pub struct Copier {
    clients: Arc<Clients>,
    retention: Duration,
    /// The keys of the labels that a copy takes from its source.
    labels: Vec<Name>,
    permits: Semaphore,
    /// By namespace, the copies made here that no template has been seen to name, and when.
    unclaimed: Mutex<HashMap<Name, HashMap<SourceId, Instant>>>,
}

impl Copier {
    pub fn new(clients: Arc<Clients>, retention: Duration, labels: &[Name]) -> Self {
        Self {
            clients,
            retention,
            labels: labels.iter().cloned().chain([NO_BACKUP.into()]).collect(),
            permits: Semaphore::new(COPIES_IN_FLIGHT),
            unclaimed: Mutex::default(),
        }
    }

    /// Makes each copy of the present config that `pins` names. One that cannot be made is taken out, and returned.
    pub async fn provide(
        &self,
        key: &Key,
        namespace: &Name,
        pinning: &Pinning,
        pins: &mut Option<Box<str>>,
    ) -> Vec<(SourceId, Error)> {
        let mut named = Pins::parse(pins.as_deref());
        let wanted: Vec<Copy> = pinning
            .next
            .iter()
            .filter(|copy| named.0.get(&copy.source) == Some(&copy.name))
            .cloned()
            .collect();
        let failures = self.ensure_all(key, namespace, wanted).await;
        for (source, _) in &failures {
            named.0.remove(source);
            *pins = named.encode();
        }
        failures
    }

    /// Returns the sources whose copies could not be made.
    pub async fn ensure_all(
        &self,
        key: &Key,
        namespace: &Name,
        copies: Vec<Copy>,
    ) -> Vec<(SourceId, Error)> {
        // Asked once, so that a workload with more sources than the limit still gets all of them.
        let is_full = !copies.is_empty() && self.is_full(namespace);
        let attempts = stream::iter(copies).map(|copy| async move {
            let made = self.ensure(key, namespace, &copy, is_full).await;
            made.err().map(|error| (copy.source, error))
        });
        attempts.buffered(COPIES_IN_FLIGHT).filter_map(std::future::ready).collect().await
    }

    /// A copy's name is a keyed digest of its content, so a read that gives the same name has the same values.
    async fn ensure(
        &self,
        key: &Key,
        namespace: &Name,
        copy: &Copy,
        is_full: bool,
    ) -> Result<(), Error> {
        if let Some(cached) = self.clients.index.source(namespace, &copy.id()) {
            return is_it(&cached, copy);
        }
        let (api, _turn) = self.clients.for_source(namespace, &copy.source).await;
        let _permit = self.permits.acquire().await;
        self.reserve(namespace, copy, is_full)?;
        let result = make(api, key, namespace, copy, &self.labels).await;
        if result.as_ref().is_err_and(|error| !matches!(error, Error::Unavailable)) {
            self.unclaimed.lock().entry(namespace.clone()).or_default().remove(&copy.id());
        }
        result
    }

    /// Whether a namespace has too many copies that no workload took.
    fn is_full(&self, namespace: &Name) -> bool {
        let (mut unclaimed, state) = (self.unclaimed.lock(), self.clients.index.lock());
        unclaimed.retain(|namespace, copies| {
            copies.retain(|id, made| {
                made.elapsed() < self.retention
                    && state.space(namespace).is_some_and(|space| !space.is_named(id))
            });
            !copies.is_empty()
        });
        unclaimed.get(namespace).is_some_and(|copies| copies.len() >= MAX_UNCLAIMED)
    }

    /// Counts a copy before it is made. A review that runs out of time never learns whether it was.
    fn reserve(&self, namespace: &Name, copy: &Copy, is_full: bool) -> Result<(), Error> {
        let (mut unclaimed, state) = (self.unclaimed.lock(), self.clients.index.lock());
        let is_known = state.space(namespace).is_some_and(|space| space.is_named(&copy.id()))
            || unclaimed.get(namespace).is_some_and(|copies| copies.contains_key(&copy.id()));
        if is_full && !is_known {
            return Err(Error::TooMany);
        }
        unclaimed.entry(namespace.clone()).or_default().insert(copy.id(), Instant::now());
        Ok(())
    }
}

async fn make(
    api: &Api,
    key: &Key,
    namespace: &Name,
    copy: &Copy,
    labels: &[Name],
) -> Result<(), Error> {
    let resource = Resource::of_source(copy.source.kind);
    let read =
        async |name| api.get_as(&resource.object(Some(namespace), name), PROTOBUF_OR_JSON).await;
    let manifest = copy
        .manifest(key, namespace, read(&copy.source.name).await?.as_deref(), labels)
        .map_err(|why| match why {
            Uncopyable::Changed => Error::Changed,
            Uncopyable::NotText => Error::NotText,
        })?;
    match api.create_large(&resource.collection(Some(namespace)), manifest).await {
        Ok(()) => {
            tracing::debug!(%namespace, copy = %copy.id(), "copied");
            Ok(())
        }
        // Another reader of the same source was quicker, perhaps to the last place in a quota.
        Err(error) => {
            match read(&copy.name).await?.map(|bytes| Source::decode(copy.source.kind, &bytes, key))
            {
                Some(Ok((.., found))) => is_it(&found, copy),
                _ => Err(error.into()),
            }
        }
    }
}

fn is_it(found: &Source, copy: &Copy) -> Result<(), Error> {
    if found.stands_for(&copy.source, &copy.keys) { Ok(()) } else { Err(Error::Taken) }
}
