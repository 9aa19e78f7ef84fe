//! The two clients through which sources are read and copied.
//!
//! A connection keeps a buffer as large as the largest answer that it has carried. Large sources
//! therefore get a few connections of their own, so that memory does not follow the size of values.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{api::Api, index::Index};
use crate::model::source_id::SourceId;

const LARGE_IN_FLIGHT: usize = 2;

pub struct Clients {
    pub usual: Api,
    pub index: Arc<Index>,
    large: Api,
    permits: Semaphore,
}

impl Clients {
    /// The two must not share their connections.
    pub fn new(usual: Api, large: Api, index: Arc<Index>) -> Arc<Self> {
        Arc::new(Self { usual, index, large, permits: Semaphore::new(LARGE_IN_FLIGHT) })
    }

    /// The client for a source, by the size that the cache knows, and a permit to hold while using it.
    pub async fn for_source(
        &self,
        namespace: &str,
        id: &SourceId,
    ) -> (&Api, Option<SemaphorePermit<'_>>) {
        if self.index.source(namespace, id).is_some_and(|source| source.is_large) {
            (&self.large, self.permits.acquire().await.ok())
        } else {
            (&self.usual, None)
        }
    }
}
