//! Gathers what the admission rules need for one review, within its deadline.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use json_patch::PatchOperation;
use tokio::time::timeout_at;

use super::{
    Webhook,
    registration::probe_answer,
    review::{Review, Subject, Write},
};
use crate::{
    cluster::api::Error,
    model::{namespace::Mode, tracking::Tracking},
    rules::admission::{self, Answer, Present, Request, Row},
};

/// Leaves a second of the webhook's timeout for answering without the config.
const READ_DEADLINE: Duration = Duration::from_secs(2);

pub struct Reply {
    /// The label of `restamp_admissions_total`.
    pub outcome: &'static str,
    pub patch: Vec<PatchOperation>,
    pub warnings: Vec<String>,
}

impl Reply {
    fn untouched(warnings: Vec<String>) -> Self {
        Self { outcome: "ignored", patch: Vec::new(), warnings }
    }
}

impl Webhook {
    pub(super) async fn admit(&self, review: Review, arrived: Instant) -> Reply {
        match review.subject {
            Subject::Workload(write) if self.policy.includes(&write.sent.id.namespace) => {
                self.admit_write(*write, arrived).await
            }
            Subject::Probe(name) if name == self.name => {
                Reply::untouched(vec![probe_answer(&name)])
            }
            Subject::Other(warnings) => Reply::untouched(warnings),
            Subject::Workload(_) | Subject::Probe(_) => Reply::untouched(Vec::new()),
        }
    }

    async fn admit_write(&self, write: Write, arrived: Instant) -> Reply {
        let request = Request {
            from_own_user: write.user == self.own_user,
            field_manager: write.field_manager.as_deref(),
            stamp_manager: write.stamp_manager.as_deref(),
            sent: &write.sent,
            live: write.live.as_ref(),
            template_changes: write.template_changes,
        };
        let (row, id) = (Row::of(&request), &write.sent.id);
        if row == Row::Own {
            return Reply {
                outcome: "own",
                patch: write.shape.drop_own_manager(),
                warnings: Vec::new(),
            };
        }

        let informed =
            timeout_at((arrived + READ_DEADLINE).into(), self.answer(row, &request, arrived));
        let (answer, outcome) = match informed.await.unwrap_or(Err(Error::Timeout)) {
            Ok(Some(answer)) if answer.records == write.sent.records => (answer, "unchanged"),
            Ok(Some(answer)) => (answer, "patched"),
            Ok(None) => return Reply::untouched(Vec::new()),
            Err(error) => {
                tracing::warn!(workload = %id, %error, "cannot read the config; the controller will catch up");
                (admission::decide(row, &request, Present::Unread), "degraded")
            }
        };
        tracing::debug!(workload = %id, ?row, outcome, "admitted");
        let patch = write.shape.set_records(&write.sent.records, &answer.records);
        Reply { outcome, patch, warnings: [answer.warnings, write.advice].concat() }
    }

    /// `None` if the namespace is not enabled.
    async fn answer(
        &self,
        row: Row,
        request: &Request<'_>,
        arrived: Instant,
    ) -> Result<Option<Answer>, Error> {
        let name = &request.sent.id.namespace;
        let mut namespace = self.index.namespace(name).unwrap_or_default();
        let is_off = |namespace: &_| self.policy.mode(name, namespace) == Mode::Off;
        // The API server may have seen a label that the cache has not.
        let is_at_stake = row.starts_pods()
            || request.live.is_some_and(|live| live.records != request.sent.records);
        if is_off(&namespace) && is_at_stake {
            namespace = Arc::new(self.reader.namespace(name).await?);
        }
        if is_off(&namespace) {
            return Ok(None);
        }

        let referred = self
            .index
            .referrer(&request.sent.id)
            .map(|rollout| request.sent.referred_to_by(&rollout));
        let Tracking { settings, selection, warnings } =
            Tracking::of(referred.as_ref().unwrap_or(request.sent), &namespace, &self.policy);
        let mut answer = match selection {
            Err(why) => admission::decide(row, request, Present::Untracked(why)),
            Ok(selection) if admission::needs_config(row, request.sent, &settings) => {
                let key = self.key.borrow().clone();
                let config = self.reader.config(&key, name, &selection, arrived).await?;
                admission::decide(row, request, Present::Read(&config))
            }
            Ok(_) => admission::decide(row, request, Present::Unread),
        };
        answer.warnings.extend(warnings.into_iter().map(|notice| notice.message));
        Ok(Some(answer))
    }
}
