//! Admits a pinned pod: its references are renamed to the copies of its revision.

use std::sync::Arc;

use futures::future::join_all;
use tokio::time::timeout_at;

use super::{Webhook, admit::Reply, deadline::Deadline, patch::set_names};
use crate::{
    cluster::api::Error,
    model::{
        Name,
        source::{Source, Sources},
        source_id::SourceId,
        workload::{pins::Pins, pod::Pod},
    },
    rules::rename::renames,
};

impl Webhook {
    pub(super) async fn admit_pod(
        &self,
        namespace: &Name,
        pod: &Pod,
        warnings: Vec<String>,
        deadline: Deadline,
    ) -> Reply {
        let pins = Pins::parse(pod.pins());
        let wanted = pins
            .copies()
            .map(|(_, copy)| copy)
            .filter(|copy| self.policy.allow_pin.covers(copy.kind));
        let found =
            join_all(wanted.map(async |id| (self.copy(namespace, &id, deadline).await, id))).await;
        let (mut copies, mut is_degraded) = (Sources::new(), false);
        for (copy, id) in found {
            match copy {
                Ok(copy) => copies.extend(copy.map(|copy| (id, copy))),
                Err(error) => {
                    tracing::warn!(%namespace, copy = %id, %error, "cannot check a copy, so a new pod reads its source");
                    is_degraded = true;
                }
            }
        }
        let patch = set_names(renames(pod, |id| copies.get(id).map(|copy| &**copy)));
        Reply::of(patch, warnings, is_degraded)
    }

    /// A copy never changes, so the cache will do. Only a copy that it lacks is read.
    async fn copy(
        &self,
        namespace: &Name,
        id: &SourceId,
        deadline: Deadline,
    ) -> Result<Option<Arc<Source>>, Error> {
        if let Some(cached) = self.index.source(namespace, id) {
            return Ok(Some(cached));
        }
        let key = self.key.borrow().clone();
        let read = self.fetcher.shared(&key, namespace, id, deadline.arrived);
        timeout_at(deadline.reads_by.into(), read).await.unwrap_or(Err(Error::Timeout))
    }
}
