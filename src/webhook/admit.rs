//! Gathers what the admission rules need for one review, within its deadline.

use std::time::Instant;

use json_patch::PatchOperation;
use tokio::time::timeout_at;
use tracing::Instrument;

use super::{
    Webhook,
    deadline::Deadline,
    registration::probe_answer,
    review::{Review, Subject, Write},
};
use crate::{
    cluster::api::Error,
    model::{
        change::config::Config,
        settings::Settings,
        workload::tracking::{Tracking, Untracked},
    },
    rules::admission::{self, Answer, Applied, Present, Request, Row, Survivors},
};

/// The answer to one review, which always allows the write.
pub struct Reply {
    /// The label of `restamp_admissions_total`.
    pub outcome: &'static str,
    pub patch: Vec<PatchOperation>,
    pub warnings: Vec<String>,
}

impl Reply {
    /// It `is_degraded` if it had to do without a read.
    pub fn of(patch: Vec<PatchOperation>, warnings: Vec<String>, is_degraded: bool) -> Self {
        let outcome = if is_degraded {
            "degraded"
        } else if patch.is_empty() {
            "unchanged"
        } else {
            "patched"
        };
        Self { outcome, patch, warnings }
    }

    fn untouched(warnings: Vec<String>) -> Self {
        Self { outcome: "ignored", patch: Vec::new(), warnings }
    }
}

impl Webhook {
    pub(super) async fn admit(&self, review: Review, deadline: Deadline) -> Reply {
        match review.subject {
            Subject::Workload(write) if self.policy.includes(&write.sent.id.namespace) => {
                let span = tracing::info_span!(
                    "admission",
                    workload = %write.sent.id,
                    operation = if write.live.is_some() { "UPDATE" } else { "CREATE" },
                    field_manager = write.field_manager.as_deref(),
                );
                self.admit_write(*write, deadline).instrument(span).await
            }
            Subject::Probe(name) if name == self.name => {
                Reply::untouched(vec![probe_answer(&name)])
            }
            Subject::Pod { namespace, pod, is_dry_run, warnings }
                if self.policy.includes(&namespace) =>
            {
                let span = tracing::info_span!("admission", %namespace, pod_of = ?pod.owner(), operation = "CREATE");
                self.admit_pod(&namespace, &pod, is_dry_run, warnings, deadline)
                    .instrument(span)
                    .await
            }
            Subject::Other(warnings) => Reply::untouched(warnings),
            Subject::Workload(_) | Subject::Pod { .. } | Subject::Probe(_) => {
                Reply::untouched(Vec::new())
            }
        }
    }

    async fn admit_write(&self, write: Write, deadline: Deadline) -> Reply {
        let referrer = self.index.referrer(&write.sent.id);
        let referred = write.live.as_ref().zip(referrer).map(|(live, by)| live.referred_to_by(&by));
        let request = Request {
            from_own_user: write.user == self.own_user,
            field_manager: write.field_manager.as_deref(),
            stamp_manager: write.stamp_manager.as_deref(),
            sent: &write.sent,
            live: referred.as_ref().or(write.live.as_ref()),
            is_apply: write.is_apply,
            template_changes: write.template_changes,
            is_followed: self.policy.pacing.follows_rollouts(),
            now: jiff::Timestamp::now(),
        };
        let (row, id) = (Row::of(&request), &write.sent.id);
        if row == Row::Own {
            return Reply {
                outcome: "own",
                patch: write.shape.drop_own_manager(),
                warnings: Vec::new(),
            };
        }

        let informed = timeout_at(
            deadline.reads_by.into(),
            self.answer(row, &request, &write, deadline.arrived),
        );
        let informed = informed.await.unwrap_or(Err(Error::Timeout));
        let is_degraded = informed.is_err();
        let answer = match informed {
            Ok(Some(answer)) => answer,
            Ok(None) => return Reply::untouched(Vec::new()),
            Err(error) => {
                tracing::warn!(workload = %id, %error, "cannot read the config; the controller will catch up");
                admission::decide(row, &request, Present::Unread)
            }
        };
        let live = write.live.as_ref().map(|live| &live.annotations);
        let (annotations, shortfall) = write.sent.fit(answer.annotations, live);
        let patch = write.shape.set_annotations(&write.sent.annotations, &annotations);
        let shortfall = shortfall.map(|shortfall| shortfall.to_string());
        let warnings = shortfall.into_iter().chain(answer.warnings).chain(write.advice).collect();
        let reply = Reply::of(patch, warnings, is_degraded);
        tracing::debug!(workload = %id, ?row, outcome = reply.outcome, "admitted");
        reply
    }

    /// The pods that a new workload takes over. If they cannot be listed, it is stamped as if alone.
    async fn survivors(&self, write: &Write) -> Survivors {
        if write.live.is_some() {
            return Survivors::default();
        }
        self.fetcher.survivors(&write.sent, &write.images).await.unwrap_or_else(|error| {
            tracing::warn!(workload = %write.sent.id, %error, "cannot look for pods that outlived it");
            Survivors::default()
        })
    }

    /// An apply that takes a change counts as a change of the template. One that may not gets a warning.
    async fn with_apply(
        &self,
        row: Row,
        request: &Request<'_>,
        config: &Config,
        settings: &Settings,
    ) -> Result<(Row, Option<String>), Error> {
        let applied =
            request.live.filter(|_| row == Row::Apply).and_then(|live| Applied::find(live, config));
        let brakes = self.index.lock().brakes();
        let Some((applied, brakes)) = applied.zip(brakes) else { return Ok((row, None)) };
        let records = self.fetcher.records(&request.sent.id.namespace).await?;
        let waits = applied.obstacle(settings, &brakes, &records, request.now);
        Ok((if waits.is_some() { row } else { Row::TemplateChange }, waits))
    }

    /// `None` if the namespace is not enabled.
    async fn answer(
        &self,
        row: Row,
        request: &Request<'_>,
        write: &Write,
        arrived: Instant,
    ) -> Result<Option<Answer>, Error> {
        let name = &request.sent.id.namespace;
        let referred = self
            .index
            .referrer(&request.sent.id)
            .map(|rollout| request.sent.referred_to_by(&rollout));
        let workload = referred.as_ref().unwrap_or(request.sent);
        let cached = self.index.namespace(name).unwrap_or_default();
        let mut tracking = Tracking::of(workload, &cached, &self.policy);

        // The namespace may have a label or a setting that the cache has not seen yet.
        let is_at_stake = row.starts_pods()
            || request.live.is_some_and(|live| live.annotations != request.sent.annotations);
        if is_at_stake && tracking.selection.as_ref().is_err_and(depends_on_namespace) {
            tracking = Tracking::of(workload, &self.fetcher.namespace(name).await?, &self.policy);
        }

        let Tracking { settings, selection, warnings } = tracking;
        let mut answer = match selection {
            Err(Untracked::NamespaceOff) => return Ok(None),
            Err(why) => admission::decide(row, request, Present::Untracked(why)),
            Ok(selection) if admission::needs_config(row, request.sent, &settings) => {
                let key = self.key.borrow().clone();
                let sources = self.fetcher.sources(&key, name, &selection, arrived);
                let (sources, survivors) = tokio::join!(sources, self.survivors(write));
                let config = Config::observe(&key, name, &selection, &sources?);
                let (row, waits) = self.with_apply(row, request, &config, &settings).await?;
                let mut answer =
                    admission::decide_over(row, request, Present::Read(&config), &survivors);
                answer.warnings.extend(waits);
                if !write.is_dry_run && row.starts_pods() {
                    let failures = self
                        .copier
                        .provide(&key, name, &config.pinning, &mut answer.annotations.pins)
                        .await;
                    answer.warnings.extend(
                        failures.iter().map(|(source, error)| error.notice(source).message),
                    );
                }
                answer
            }
            Ok(_) => admission::decide(row, request, Present::Unread),
        };
        answer.warnings.extend(warnings.into_iter().map(|notice| notice.message));
        Ok(Some(answer))
    }
}

/// Whether the namespace's label, or its `enabled` or `watch` annotation, can be the cause.
fn depends_on_namespace(why: &Untracked) -> bool {
    matches!(
        why,
        Untracked::NamespaceOff
            | Untracked::NotOptedIn
            | Untracked::OptedOut
            | Untracked::NoReferences
    )
}
