//! Reads and writes ConfigChanges. Until it has their CRD and the right to them, the controller works from memory.

mod announce;

use std::time::Duration;

use backon::Retryable;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::sleep;

use super::{Controller, queue::RecordWrite};
use crate::{
    cluster::{
        api::{self, JSON, Patch},
        resource::Resource,
        retry,
        watch::list,
    },
    model::{
        Name,
        change::config_change::{API_VERSION, ConfigChange, KIND},
    },
};

/// How long changes from before a term wait for records that are forbidden, and may hold their halts.
const FORBIDDEN_WAIT: SignedDuration = SignedDuration::from_mins(5);
/// Without the CRD there are no records. But an API server that is starting can also answer 404.
const NOT_FOUND_WAIT: SignedDuration = SignedDuration::from_secs(3);
/// Only the leader writes records, so it needs no watch. A list this often finds those that are restored.
const RELIST: Duration = Duration::from_secs(3600);

/// What the first list of each scope gave.
#[derive(Default)]
pub(super) struct FirstRead {
    pub records: Vec<ConfigChange>,
    /// The scopes that were refused, and until when to wait for their records.
    pub refused: Vec<(Option<Name>, Timestamp)>,
}

fn is_unavailable(error: &api::Error) -> bool {
    error.is(403) || error.is(404)
}

impl Controller {
    /// Waits until every scope has been listed or refused.
    pub(super) async fn read_records(&self) -> FirstRead {
        let mut first = FirstRead::default();
        for scope in self.policy.scopes() {
            let read = || self.list_records(&scope);
            match read.retry(retry::backoff()).when(|error| !is_unavailable(error)).await {
                Ok(found) => first.records.extend(found),
                Err(error) => {
                    tracing::warn!(%error, "cannot read ConfigChanges, so none is written until that works; run restamp doctor");
                    let wait = if error.is(403) { FORBIDDEN_WAIT } else { NOT_FOUND_WAIT };
                    first.refused.push((scope, Timestamp::now() + wait));
                }
            }
        }
        first
    }

    /// Lists a scope again, until that works: at once if it `was_refused`, and otherwise in an hour.
    pub(super) async fn reread_records(
        &self,
        scope: Option<Name>,
        was_refused: bool,
    ) -> (Option<Name>, Vec<ConfigChange>) {
        if !was_refused {
            sleep(RELIST).await;
        }
        let read = || self.list_records(&scope);
        let found = read.retry(retry::backoff()).await.expect("it is retried without end");
        if was_refused {
            tracing::info!(namespace = scope.as_deref(), "ConfigChanges can be read now");
        }
        (scope, found)
    }

    async fn list_records(&self, scope: &Option<Name>) -> Result<Vec<ConfigChange>, api::Error> {
        let path = Resource::CONFIG_CHANGES.collection(scope.as_deref());
        let (mut found, mut unreadable) = (Vec::new(), 0);
        let take = |json: &[u8]| match serde_json::from_slice(json) {
            Ok(record) => found.push(record),
            Err(_) => unreadable += 1,
        };
        list(&self.api, &path, JSON, take).await?;
        if unreadable > 0 {
            tracing::warn!(unreadable, "some ConfigChanges are malformed, and are left alone");
        }
        Ok(found)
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
