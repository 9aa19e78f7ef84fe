//! Admits a pod: its references are renamed to the copies that its workload should give it now.

use std::sync::Arc;

use futures::future::join_all;
use tokio::time::timeout_at;

use super::{Webhook, admit::Reply, deadline::Deadline, patch::set_pins};
use crate::{
    cluster::api::Error,
    model::{
        Name,
        source::{Source, Sources},
        source_id::SourceId,
        workload::{Workload, pins::Pins, pod::Pod, tracking::Tracking},
    },
    rules::rename::{Owner, is_left_behind, pins_for, renames},
};

impl Webhook {
    pub(super) async fn admit_pod(
        &self,
        namespace: &Name,
        pod: &Pod,
        is_dry_run: bool,
        warnings: Vec<String>,
        deadline: Deadline,
    ) -> Reply {
        let Some(pins) = self.pins(namespace, pod, is_dry_run, deadline).await else {
            return Reply::of(Vec::new(), warnings, false);
        };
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
        let renamed = renames(pod, pins, |id| copies.get(id).map(|copy| &**copy));
        Reply::of(set_pins(pod, renamed), warnings, is_degraded)
    }

    /// The pins that a pod should have. `None` if it is another installation's.
    async fn pins(
        &self,
        name: &Name,
        pod: &Pod,
        is_dry_run: bool,
        deadline: Deadline,
    ) -> Option<Pins> {
        let namespace = self.index.namespace(name).unwrap_or_default();
        if self.policy.yields(name, &namespace) {
            return None;
        }
        let workload = self.owner(name, pod, deadline).await;
        let tracking = workload.as_ref().map(|it| Tracking::of(it, &namespace, &self.policy));
        let owner = workload.as_deref().zip(tracking.as_ref());
        let exists = |id: &SourceId| self.index.source(name, id).is_some();
        let owner = owner.map(|(workload, tracking)| Owner {
            workload,
            tracking,
            offer: self.offers.lock().take(pod, workload, is_dry_run, exists),
        });
        let state = self.index.lock();
        let find = |id: &SourceId| Some(&**state.space(name)?.sources.get(id)?);
        Some(pins_for(pod, owner, find))
    }

    /// A pod's workload. The cache will do, unless the pod may be newer than it where that matters.
    async fn owner(
        &self,
        namespace: &Name,
        pod: &Pod,
        deadline: Deadline,
    ) -> Option<Arc<Workload>> {
        let cached = self.index.lock().space(namespace)?.owner(namespace, pod, &self.kinds)?;
        let is_pinned = || pod.pins().is_some() || !cached.annotations.present_pins().is_empty();
        if !(is_left_behind(pod, &cached) && is_pinned()) {
            return Some(cached);
        }
        let read = timeout_at(deadline.reads_by.into(), self.fetcher.workload(&cached.id));
        read.await.ok()?.ok()?.map(Arc::new)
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
