//! Deletes the copies that nothing can use any more. When in doubt, they stay.

use std::{collections::HashMap, convert::Infallible};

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
    model::{Name, json::parse_object},
    rules::sweep::{BUSY_INTERVAL, Spare, Sweep, interval},
};

/// What can name a copy that no workload's template does. Other kinds keep their revisions in these, or in Deployments.
const REVISIONS: [Resource; 3] =
    [Resource::REPLICA_SETS, Resource::CONTROLLER_REVISIONS, Resource::REPLICATION_CONTROLLERS];

impl Controller {
    pub(super) async fn sweep(&self) -> Infallible {
        if self.observe {
            return std::future::pending().await;
        }
        let mut sweeps: HashMap<Name, Sweep> = HashMap::new();
        loop {
            sleep(interval(self.pin_retention).min(BUSY_INTERVAL).unsigned_abs()).await;
            let mut before = std::mem::take(&mut sweeps);
            let names =
                Vec::from_iter(self.index.lock().spaces(None).map(|(name, _)| name.clone()));
            for namespace in names {
                let Some((spare, writes)) = self.spare_copies(&namespace) else { continue };
                let new = || Sweep::new(self.pin_retention, Timestamp::now());
                let mut sweep = before.remove(&namespace).unwrap_or_else(new);
                if sweep.is_due(&spare, writes, Timestamp::now()) {
                    let unnamed = self.unnamed(&namespace, spare).await;
                    let unnamed = unnamed.inspect_err(|error| self.sweep_failed(&namespace, error));
                    for copy in sweep.round(&unnamed.unwrap_or_default(), writes, Timestamp::now())
                    {
                        if let Err(error) = self.delete_copy(&namespace, &copy).await {
                            self.sweep_failed(&namespace, &error);
                        }
                    }
                }
                sweeps.insert(namespace, sweep);
            }
        }
    }

    /// A namespace's spare copies and its count of writes, if it has any and the cache has every template.
    fn spare_copies(&self, namespace: &Name) -> Option<(Vec<Spare>, u64)> {
        let state = self.index.lock();
        let space = state.space(namespace)?;
        let spare = space.spare_copies(namespace, &self.policy);
        (!spare.is_empty() && state.knows_all(namespace)).then_some((spare, space.writes))
    }

    /// A copy's name ends in a digest, so an object that has it anywhere in its text names it.
    async fn unnamed(&self, namespace: &str, mut spare: Vec<Spare>) -> Result<Vec<Spare>, Error> {
        let names =
            |text: &[u8], one: &Spare| memmem::find(text, one.copy.name.as_bytes()).is_some();
        for resource in REVISIONS {
            if spare.iter().any(|one| one.is_usable) {
                let strike = |json: &[u8]| spare.retain(|one| !(one.is_usable && names(json, one)));
                list(&self.api, &resource.collection(Some(namespace)), JSON, strike).await?;
            }
        }
        if !spare.is_empty() {
            // A pod has its template's annotation even where it was given no copy.
            let strike = |json: &[u8]| {
                if spare.iter().any(|one| names(json, one)) {
                    let spec = parse_object(json).map(|pod| pod["spec"].to_string());
                    spare.retain(|one| !names(spec.as_ref().map_or(json, String::as_bytes), one));
                }
            };
            list(&self.api, &Resource::PODS.collection(Some(namespace)), JSON, strike).await?;
        }
        Ok(spare)
    }

    /// A template may have come to name it while the lists were read.
    async fn delete_copy(&self, namespace: &Name, spare: &Spare) -> Result<(), Error> {
        if !self.spare_copies(namespace).is_some_and(|(all, _)| all.contains(spare)) {
            return Ok(());
        }
        let Spare { copy, version, .. } = spare;
        let path = Resource::of_source(copy.kind).object(Some(namespace), &copy.name);
        if self.api.delete_if(&path, json!({"resourceVersion": version.to_string()})).await? {
            tracing::info!(%namespace, %copy, "deleted a copy that nothing can use");
        }
        Ok(())
    }

    fn sweep_failed(&self, namespace: &str, error: &Error) {
        tracing::warn!(namespace, %error, "cannot sweep copies, so they stay; run restamp doctor");
        self.metrics.count_failure("sweep");
    }
}
