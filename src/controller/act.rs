//! One job: confirm a suspicion against uncached reads, then write.

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Controller,
    memory::{self, Assumed},
};
use crate::{
    cluster::{
        api::{self, Patch},
        resource::Resource,
    },
    rules::{
        names::{LEDGER, STAMP, STATUS},
        namespace::Namespace,
        notice::{Notice, Reason},
        quiet::Timer,
        reconcile::{self, Decision, Facts, Write},
        tracking::Tracking,
        workload::{Records, Workload},
    },
};

pub struct Job {
    pub workload: Arc<Workload>,
    pub namespace: Arc<Namespace>,
    /// Reads that began before this may be older than the workload's ledger.
    pub not_before: Instant,
    pub timer: Option<Timer>,
    pub assumed: Option<Box<Assumed>>,
    pub urgent: bool,
}

pub enum Outcome {
    Written {
        timer: Option<Timer>,
        assumed: Option<Box<Assumed>>,
    },
    /// The cache was wrong, or the time has not come.
    Unwritten(Decision),
    /// The workload has changed or gone, and the index now knows.
    Overtaken,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot read the config: {0}")]
    Read(api::Error),
    #[error("cannot write: {0}")]
    Write(api::Error),
    #[error("cannot write: a webhook or the schema undid restamp's annotations")]
    Undone,
}

impl Failure {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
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
    pub(super) async fn perform(&self, job: &Job) -> Result<Outcome, Failure> {
        let mut decision = self.confirm(job).await.map_err(Failure::Read)?;
        let Some(write) = decision.write.take() else { return Ok(Outcome::Unwritten(decision)) };
        let result = match self.observe {
            true => Ok(Some(Assumed::new(&job.workload, write.records.clone()))),
            false => self.write(&job.workload, &write).await,
        };
        match result {
            Ok(assumed) => {
                self.announce(&job.workload, &write, assumed.is_none());
                Ok(Outcome::Written { timer: decision.timer, assumed })
            }
            Err(Failure::Write(error)) if error.is(409) || error.is(404) => {
                self.reread(&job.workload).await.map_err(Failure::Read)?;
                Ok(Outcome::Overtaken)
            }
            Err(failure) => Err(failure),
        }
    }

    async fn confirm(&self, job: &Job) -> Result<Decision, api::Error> {
        let Tracking { settings, selection } =
            Tracking::of(&job.workload, &job.namespace, &self.policy);
        let (key, namespace) = (self.key.borrow().clone(), &job.workload.id.namespace);
        let config = match selection {
            Ok(selection) => {
                Ok(self.reader.config(&key, namespace, &selection, job.not_before).await?)
            }
            Err(why) => Err(why),
        };
        Ok(reconcile::decide(&Facts {
            records: memory::records(&job.workload, job.assumed.as_deref()),
            settings: &settings,
            config: config.as_ref().map_err(|why| *why),
            timer: job.timer,
            now: Timestamp::now(),
        }))
    }

    /// Returns the records to assume, if writing them would have restarted pods for nothing.
    async fn write(
        &self,
        workload: &Workload,
        write: &Write,
    ) -> Result<Option<Box<Assumed>>, Failure> {
        let (path, patch) = (path(workload), patch(workload, &write.records));
        let reduce = |object: &Value| {
            Workload::reduce(&workload.id.kind, object).map_err(|_| Failure::Undone)
        };
        if write.records.stamp == workload.records.stamp {
            let rehearsed =
                reduce(&self.api.dry_run(&path, &patch).await.map_err(Failure::Write)?)?;
            if rehearsed.template != workload.template {
                return Ok(Some(Assumed::new(workload, write.records.clone())));
            }
        }
        let written =
            reduce(&self.api.patch(&path, Patch::Merge, &patch).await.map_err(Failure::Write)?)?;
        let is_as_sent = written.records == write.records;
        self.index.advance_workload(workload, Some(written));
        if is_as_sent { Ok(None) } else { Err(Failure::Undone) }
    }

    async fn reread(&self, workload: &Workload) -> Result<(), api::Error> {
        let object: Option<Value> = self.api.get(&path(workload)).await?;
        let fresh = object.and_then(|object| Workload::reduce(&workload.id.kind, &object).ok());
        self.index.advance_workload(workload, fresh);
        Ok(())
    }

    fn announce(&self, workload: &Workload, write: &Write, is_stored: bool) {
        let (action, reason) = write.purpose.labels();
        if is_stored || self.observe {
            let counter =
                if self.observe { &self.metrics.observed_actions } else { &self.metrics.actions };
            counter.get_or_create(&[("action", action), ("reason", reason)]).inc();
            tracing::debug!(workload = %workload.id, action, reason, observe = self.observe.then_some(true), "wrote");
        } else {
            self.metrics.count_failure("template-would-change");
            let message = "another webhook would change the pod template on any write, so restamp keeps its records in memory until the next rollout";
            self.report(workload, &Notice::new(Reason::TemplateWouldChange, message));
        }
        write.notices.iter().for_each(|notice| self.report(workload, notice));
    }
}

fn path(workload: &Workload) -> String {
    Resource::of_workload(&workload.id.kind).object(Some(&workload.id.namespace), &workload.id.name)
}

/// A merge patch, which applies only to the version that was reasoned about.
fn patch(workload: &Workload, records: &Records) -> Value {
    let mut patch = json!({"metadata": {
        "resourceVersion": workload.resource_version,
        "annotations": {LEDGER: records.ledger, STATUS: records.status},
    }});
    if records.stamp != workload.records.stamp {
        let template = workload
            .id
            .kind
            .template
            .iter()
            .fold(&mut patch, |value, step| &mut value[step.as_str()]);
        *template = json!({"metadata": {"annotations": {STAMP: records.stamp}}});
    }
    patch
}
