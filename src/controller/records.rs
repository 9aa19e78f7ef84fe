//! Reads and writes ConfigChanges. Without their CRD, or the right to them, the controller works from memory.

use backon::Retryable;
use serde_json::json;

use super::{Controller, queue::RecordWrite};
use crate::{
    cluster::{
        api::{self, JSON, Patch},
        resource::Resource,
        retry,
        watch::list,
    },
    model::config_change::{API_VERSION, ConfigChange, KIND},
};

fn is_unavailable(error: &api::Error) -> bool {
    error.is(403) || error.is(404)
}

impl Controller {
    /// Only the leader writes them, so it reads them once and needs no watch.
    pub(super) async fn read_records(&self) -> Vec<ConfigChange> {
        let mut records = Vec::new();
        for scope in self.policy.scopes() {
            let path = Resource::CONFIG_CHANGES.collection(scope.as_deref());
            let read = async || {
                let mut found = Vec::new();
                list(&self.api, &path, JSON, |json| {
                    found.extend(serde_json::from_slice::<ConfigChange>(json))
                })
                .await?;
                Ok(found)
            };
            // A halt that is not read would be forgotten, so only a lasting refusal is taken for an answer.
            match read.retry(retry::backoff()).when(|error| !is_unavailable(error)).await {
                Ok(found) => records.extend(found),
                Err(error) => {
                    tracing::warn!(%error, "cannot read ConfigChanges, so history is not kept; run restamp doctor")
                }
            }
        }
        records
    }

    /// Returns whether it succeeded.
    pub(super) async fn write_record(&self, write: RecordWrite) -> (RecordWrite, bool) {
        let (namespace, name) = (write.metadata.namespace.as_str(), write.metadata.name.as_str());
        let path = Resource::CONFIG_CHANGES.object(Some(namespace), name);
        let result = match &write.object {
            Some(record) => {
                let mut object = json!(record);
                object["apiVersion"] = json!(API_VERSION);
                object["kind"] = json!(KIND);
                self.api.patch(&path, Patch::Apply, &object).await.map(drop)
            }
            None => self.api.delete(&path).await,
        };
        let Err(error) = result else { return (write, true) };
        if is_unavailable(&error) {
            tracing::debug!(namespace, name, %error, "cannot write a ConfigChange");
        } else {
            tracing::warn!(namespace, name, %error, "cannot write a ConfigChange; retrying");
            self.metrics.count_failure("record");
        }
        (write, false)
    }
}
