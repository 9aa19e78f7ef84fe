//! Deletes the copies that nothing has named for `--pin-retention`. When in doubt, they stay.

use std::convert::Infallible;

use jiff::Timestamp;
use memchr::memmem;
use serde_json::json;
use tokio::time::sleep;

use super::Controller;
use crate::{
    cluster::{
        api::{Error, JSON},
        resource::Resource,
        watch::list,
    },
    model::{Name, settings::Pin, source_id::SourceId},
    rules::sweep::{Address, Sweep},
};

/// What can name a copy that no workload's template does. Other kinds keep their revisions in these, or in Deployments.
const NAMERS: [Resource; 4] = [
    Resource::REPLICA_SETS,
    Resource::CONTROLLER_REVISIONS,
    Resource::REPLICATION_CONTROLLERS,
    Resource::PODS,
];

impl Controller {
    pub(super) async fn sweep(&self) -> Infallible {
        if self.policy.allow_pin == Pin::Off {
            return std::future::pending().await;
        }
        let mut sweep = Sweep::new(self.pin_retention);
        loop {
            sleep(sweep.interval().unsigned_abs()).await;
            let mut unnamed = Vec::new();
            for (namespace, copies) in self.spare_copies() {
                match self.unnamed(&namespace, copies).await {
                    Ok(copies) => {
                        unnamed.extend(copies.into_iter().map(|copy| (namespace.clone(), copy)))
                    }
                    Err(error) => self.sweep_failed(&namespace, &error),
                }
            }
            for copy in sweep.round(unnamed, Timestamp::now()) {
                if let Err(error) = self.delete_copy(&copy).await {
                    self.sweep_failed(&copy.0, &error);
                }
            }
        }
    }

    /// By namespace, the copies that no template names, where the cache has every template.
    fn spare_copies(&self) -> Vec<(Name, Vec<SourceId>)> {
        let (state, mut found) = (self.index.lock(), Vec::new());
        for (name, space) in state.spaces(None) {
            let copies: Vec<SourceId> = space
                .spare_copies()
                .filter(|copy| self.policy.allow_pin.covers(copy.kind))
                .cloned()
                .collect();
            let is_anothers = space
                .namespace
                .as_ref()
                .is_none_or(|namespace| self.policy.yields(name, namespace));
            if !copies.is_empty() && !is_anothers && state.knows_all(name) {
                found.push((name.clone(), copies));
            }
        }
        found
    }

    /// A copy's name ends in a digest, so an object that has it anywhere in its text names it.
    async fn unnamed(
        &self,
        namespace: &str,
        mut copies: Vec<SourceId>,
    ) -> Result<Vec<SourceId>, Error> {
        for resource in NAMERS {
            if copies.is_empty() {
                break;
            }
            let strike = |json: &[u8]| {
                copies.retain(|copy| memmem::find(json, copy.name.as_bytes()).is_none())
            };
            list(&self.api, &resource.collection(Some(namespace)), JSON, strike).await?;
        }
        Ok(copies)
    }

    /// A template may have come to name it while the lists were read.
    async fn delete_copy(&self, (namespace, copy): &Address) -> Result<(), Error> {
        let version = self.index.lock().space(namespace).and_then(|space| {
            let source = space
                .sources
                .get(copy)
                .filter(|source| source.copy.is_some() && !space.is_named(copy))?;
            Some(source.written.as_ref()?.version)
        });
        let Some(version) = version else { return Ok(()) };
        let path = Resource::of_source(copy.kind).object(Some(namespace), &copy.name);
        if self.api.delete_if(&path, json!({"resourceVersion": version.to_string()})).await? {
            tracing::info!(%namespace, %copy, "deleted a copy that nothing names");
        }
        Ok(())
    }

    fn sweep_failed(&self, namespace: &str, error: &Error) {
        tracing::warn!(namespace, %error, "cannot sweep copies, so they stay; run restamp doctor");
        self.metrics.count_failure("sweep");
    }
}
