//! Reads and writes ConfigChanges.

mod announce;

use std::time::Duration;

use backon::Retryable;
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
        change::config_change::{API_VERSION, ConfigChange, INSTALL_CRD, KIND, RESTORE_ROLES},
    },
};

/// Only the leader writes records, so it needs no watch. A list this often finds those that are restored.
const RELIST: Duration = Duration::from_secs(3600);

/// What the first list of each scope gave.
#[derive(Default)]
pub(super) struct FirstRead {
    pub records: Vec<ConfigChange>,
    /// The scopes that were refused, and what to tell people about that.
    pub refused: Vec<(Option<Name>, String)>,
}

/// The message for a list of records that only an administrator can make work.
fn refusal(error: &api::Error) -> Option<String> {
    let (cause, fix) = match error {
        _ if error.is(404) => ("the ConfigChange CRD is missing", INSTALL_CRD),
        _ if error.is(403) => ("restamp may not list ConfigChanges", RESTORE_ROLES),
        _ => return None,
    };
    Some(format!("{cause}, so no change gets a turn; {fix}"))
}

impl Controller {
    /// Waits until every scope has been listed or refused.
    pub(super) async fn read_records(&self) -> FirstRead {
        let mut first = FirstRead::default();
        for scope in self.policy.scopes() {
            let read = || self.list_records(&scope);
            match read.retry(retry::backoff()).when(|error| refusal(error).is_none()).await {
                Ok(found) => first.records.extend(found),
                Err(error) => first.refused.extend(refusal(&error).map(|why| (scope, why))),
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
        let report = |error: &api::Error, _| {
            if let Some(why) = refusal(error).filter(|_| was_refused) {
                tracing::error!(namespace = scope.as_deref(), %error, "{why}");
            }
            self.metrics.count_failure("record");
        };
        let read = (|| self.list_records(&scope)).retry(retry::backoff()).notify(report);
        let found = read.await.expect("it is retried without end");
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
        if !error.is_namespace_gone() {
            tracing::warn!(namespace, name, %error, "cannot write a ConfigChange; retrying, and restamp doctor may say why");
            self.metrics.count_failure("record");
        }
        (write, false)
    }
}
