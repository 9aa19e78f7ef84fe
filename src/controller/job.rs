//! One job: confirm a suspicion against uncached reads and write, or look at pods.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Controller,
    memory::{self, Assumed, Lane},
    write::path,
};
use crate::{
    cluster::{
        api::{self, JSON},
        resource::{Resource, escaped},
        watch::list,
    },
    model::{
        brake::Brakes,
        config::Config,
        ledger::Stored,
        notice::{Notice, Reason},
        status::Status,
        tracking::Tracking,
        workload::Workload,
    },
    reload,
    rules::{
        pacing::pods,
        quiet::Timer,
        reconcile::{self, Decision, Facts, Notes, Purpose},
        reload::{Mode, Progress},
    },
};

/// Pods are looked at often at first, and less as a rollout gets older.
const POD_CHECKS: std::ops::Range<Duration> = Duration::from_secs(1)..Duration::from_secs(15);
/// After a reload broke a pod, in case it recovers.
const RECOVERY_CHECK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Confirm,
    /// Confirm, and take one step of a reload or eviction.
    Step,
    CheckPods,
}

pub struct Job {
    pub task: Task,
    pub lane: Lane,
    pub workload: Arc<Workload>,
    pub tracking: Tracking,
    pub brakes: Arc<Brakes>,
    /// Reads that began before this may be older than the workload's ledger.
    pub not_before: Instant,
    pub notes: Notes,
    pub assumed: Option<Box<Assumed>>,
}

pub struct Done {
    pub outcome: Outcome,
    /// When to look at its pods again.
    pub poll_in: Option<Duration>,
}

pub enum Outcome {
    Pods(pods::Report),
    Acted(Option<Box<Assumed>>),
    Written {
        timer: Option<Timer>,
        assumed: Option<Box<Assumed>>,
    },
    /// The cache was wrong, or the time has not come.
    Unwritten(Box<Decision>),
    /// The workload has changed or gone, and the index now knows.
    Overtaken,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot read the config: {0}")]
    Read(api::Error),
    #[error("cannot act on its pods: {0}")]
    Pods(api::Error),
    #[error("cannot write: {0}")]
    Write(api::Error),
    #[error("cannot write: a webhook or the schema undid restamp's annotations")]
    Undone,
}

impl Failure {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Pods(_) => "pods",
            Self::Write(_) | Self::Undone => "write",
        }
    }

    /// Only a refusal is the user's to fix. An outage would fail the Event too.
    pub fn notice(&self) -> Option<Notice> {
        let is_refusal =
            matches!(self, Self::Undone | Self::Write(api::Error::Status { code: 400..=428, .. }));
        is_refusal.then(|| Notice::new(Reason::WriteRefused, format!("{self}; retrying")))
    }
}

impl Controller {
    pub(super) async fn perform(&self, job: &Job) -> Result<Done, Failure> {
        if job.task == Task::CheckPods {
            return Ok(self.check_pods(job).await);
        }
        let records = memory::records(&job.workload, job.assumed.as_deref());
        let (key, namespace) = (self.key.borrow().clone(), &job.workload.id.namespace);
        let config = match &job.tracking.selection {
            Ok(selection) => Ok(self
                .reader
                .config(&key, namespace, selection, job.not_before)
                .await
                .map_err(Failure::Read)?),
            Err(why) => Err(*why),
        };
        let decide = |progress| {
            let Job { workload, tracking, brakes, notes, .. } = job;
            let (config, policy, now) =
                (config.as_ref().map_err(|why| *why), &self.policy, Timestamp::now());
            reconcile::decide(&Facts {
                workload,
                records,
                tracking,
                config,
                policy,
                brakes,
                notes,
                progress,
                now,
            })
        };

        let (mut decision, mut poll_in) = (decide(None), None);
        let progress;
        if let (Task::Step, Some(mode), Ok(config)) = (job.task, decision.step, &config) {
            progress = self.step(job, mode, config).await.map_err(Failure::Pods)?;
            poll_in = Some(match &progress {
                Some(Progress::Working { retry_in, .. }) => *retry_in,
                Some(Progress::Failed(_)) => RECOVERY_CHECK,
                _ => Duration::ZERO,
            });
            decision = decide(progress.as_ref());
        }
        let Some(write) = decision.write.take() else {
            return Ok(Done { outcome: Outcome::Unwritten(Box::new(decision)), poll_in });
        };
        let outcome = match self.write(&job.workload, &write).await {
            Ok(assumed) if matches!(write.purpose, Purpose::Act(..)) => Outcome::Acted(assumed),
            Ok(assumed) => Outcome::Written { timer: decision.timer, assumed },
            Err(Failure::Write(error)) if error.is(409) || error.is(404) => {
                self.reread(&job.workload).await.map_err(Failure::Read)?;
                Outcome::Overtaken
            }
            Err(failure) => return Err(failure),
        };
        Ok(Done { outcome, poll_in })
    }

    /// `None` if the workload is no longer the one that was decided on.
    async fn step(
        &self,
        job: &Job,
        mode: Mode,
        config: &Config,
    ) -> Result<Option<Progress>, api::Error> {
        if self.observe {
            return Ok(Some(Progress::Done { pods: 0, unverified: 0 }));
        }
        let records = memory::records(&job.workload, job.assumed.as_deref());
        let ledger = Stored::parse(records.ledger.as_deref()).under(config.key_id);
        let (Some(ledger), Some(run)) = (ledger, Status::parse(records.status.as_deref()).run)
        else {
            return Ok(None);
        };
        let Some((mut object, fresh)) = self.reread(&job.workload).await? else { return Ok(None) };
        if (&fresh.uid, &fresh.records, fresh.template)
            != (&job.workload.uid, &job.workload.records, job.workload.template)
        {
            return Ok(None);
        }
        if let Some(rollout) = &job.workload.referrer {
            // The pods are the Rollout's, made from this workload's template.
            let Some(mut owner) = self.api.get::<Value>(&path(rollout)).await? else {
                return Ok(None);
            };
            owner["spec"]["template"] = object["spec"]["template"].take();
            if owner["spec"]["selector"].is_null() {
                owner["spec"]["selector"] = object["spec"]["selector"].take();
            }
            object = owner;
        }
        let step =
            reload::Job { workload: &object, mode, changes: &ledger.changes(config), run: &run };
        reload::step(&self.reload, &step).await.map(Some)
    }

    /// Without an answer, a rollout is still judged by its workload's own status.
    async fn check_pods(&self, job: &Job) -> Done {
        let (workload, mut report) = (&job.workload, pods::Report::default());
        let labels: Vec<String> =
            workload.pod_labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let pods = Resource::PODS.collection(Some(&workload.id.namespace));
        // Version 0 is served from the API server's cache.
        let path = format!("{pods}?resourceVersion=0&labelSelector={}", escaped(&labels.join(",")));
        let add =
            |json: &[u8]| report.add(workload, &serde_json::from_slice(json).unwrap_or_default());
        let last = Status::parse(workload.records.status.as_deref()).last;
        let age = last
            .map_or(Duration::ZERO, |last| Timestamp::now().duration_since(last.at).unsigned_abs());
        let mut poll_in = (age / 10).clamp(POD_CHECKS.start, POD_CHECKS.end);
        if let Err(error) = list(&self.api, &path, JSON, add).await {
            tracing::warn!(workload = %workload.id, %error, "cannot list its pods");
            self.metrics.count_failure("pods");
            poll_in = POD_CHECKS.end;
        }
        Done { outcome: Outcome::Pods(report), poll_in: Some(poll_in) }
    }
}
