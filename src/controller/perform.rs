//! Performs a job: confirms a suspicion against uncached reads and writes, or checks pods.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Controller,
    failure::Failure,
    job::{Done, Ending, Job, POD_CHECKS, Task},
    write::path,
};
use crate::{
    cluster::{api, fetcher::pods_of},
    model::{
        change::{
            config::Config,
            ledger::Stored,
            status::{Action, Status},
        },
        source::Sources,
        workload::Workload,
    },
    reload,
    rules::{
        pods,
        quiet::Timer,
        reconcile::{Purpose, Write},
        reload::{Mode, Progress},
    },
};

/// After a reload broke a pod, in case it recovers.
const RECOVERY_CHECK: Duration = Duration::from_secs(5);

impl Controller {
    pub(super) async fn perform(&self, job: &Job) -> Result<Done, Failure> {
        let (key, namespace) = (self.key.borrow().clone(), &job.workload.id.namespace);
        let done = |ending| Ok(Done { ending, poll_in: None, read: None });
        match &job.task {
            Task::CheckPods => return Ok(self.check_pods(job).await),
            Task::Recopy(copies) => {
                let refused = self.copier.ensure_all(&key, namespace, copies.to_vec()).await;
                let Some((source, error)) = refused.into_iter().next() else {
                    return done(Ending::Unwritten { timer: job.notes.timer });
                };
                if error.is_passing() {
                    return Err(Failure::Copy(source, error));
                }
                if job.notes.refused_copy.is_none() {
                    self.report(&job.workload, &error.notice(&source));
                }
                return done(Ending::Uncopied(error.to_string()));
            }
            Task::Pod(task) => return done(self.do_to_pod(&job.workload, task).await?),
            Task::Confirm | Task::Step => {}
        }
        if let (Task::Confirm, Some(write)) = (&job.task, &job.unread) {
            return done(self.end_with(job, write, job.notes.timer).await?);
        }
        let read = match &job.tracking.selection {
            Ok(selection) => {
                let read = self.fetcher.sources(&key, namespace, selection, job.not_before);
                read.await.map_err(Failure::Read)?
            }
            Err(_) => Sources::new(),
        };
        let config = job.config(&key, &read);
        let read = Some(read);
        let decide = |progress| {
            job.decide(
                config.as_ref().map_err(|why| *why),
                &self.policy,
                progress,
                Timestamp::now(),
            )
        };

        let (mut decision, mut poll_in) = (decide(None), None);
        let progress;
        if let (Task::Step, Some(mode), Ok(config)) = (&job.task, decision.step, &config) {
            progress = self.step(job, mode, config).await.map_err(Failure::Pods)?;
            poll_in = Some(match &progress {
                Some(Progress::Working { retry_in, .. }) => *retry_in,
                Some(Progress::Failed(_)) => RECOVERY_CHECK,
                _ => Duration::ZERO,
            });
            decision = decide(progress.as_ref());
        }
        let Some(mut write) = decision.write.take() else {
            return Ok(Done { ending: Ending::Unwritten { timer: decision.timer }, poll_in, read });
        };
        if let (Ok(config), false) = (&config, self.observe) {
            let mut offered = write.annotations.first_pod().and_then(|first| first.pins);
            let pins = match write.purpose {
                Purpose::Act(Action::Rollout, _) => &mut write.annotations.pins,
                // A first pod whose copy is absent reads the source, which has the same values.
                Purpose::FirstPod => &mut offered,
                _ => &mut None,
            };
            for (source, error) in self.copier.provide(&key, namespace, &config.pinning, pins).await
            {
                if error.is_passing() {
                    return Err(Failure::Copy(source, error));
                }
                write.notices.push(error.notice(&source));
            }
        }
        Ok(Done { ending: self.end_with(job, &write, decision.timer).await?, poll_in, read })
    }

    async fn end_with(
        &self,
        job: &Job,
        write: &Write,
        timer: Option<Timer>,
    ) -> Result<Ending, Failure> {
        match self.write(&job.workload, write, job.is_rehearsed).await {
            Ok(assumed) => Ok(Ending::written(write, timer, assumed, Timestamp::now())),
            Err(Failure::Write(error)) if error.is(409) || error.is(404) => {
                self.reread(&job.workload).await.map_err(Failure::Read)?;
                Ok(Ending::Overtaken)
            }
            Err(failure) => Err(failure),
        }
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
        let annotations = job.annotations();
        let ledger = Stored::parse(annotations.ledger.as_deref()).under(config.key_id);
        let (Some(ledger), Some(run)) = (ledger, Status::parse(annotations.status.as_deref()).run)
        else {
            return Ok(None);
        };
        let Some((mut object, fresh)) = self.reread(&job.workload).await? else { return Ok(None) };
        if (&fresh.uid, &fresh.annotations, fresh.template)
            != (&job.workload.uid, &job.workload.annotations, job.workload.template)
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
        let step = reload::StepInput {
            workload: &object,
            mode,
            changes: &ledger.changes(config),
            run: &run,
        };
        reload::step(&self.reload, &step).await.map(Some)
    }

    /// Without an answer, nothing is judged, and the check is made again.
    async fn check_pods(&self, job: &Job) -> Done {
        let (workload, check) = (&job.workload, &job.pod_check);
        let mut report = pods::Report::new(check, Timestamp::now());
        let signal =
            self.prometheus.as_ref().filter(|_| check.wants_signal).and_then(|it| it.signal());
        report.signal = signal.map(|signal| signal.of(&workload.id).into());
        let controlled = self.through_controlled(workload);
        let listed = async {
            for view in [&**workload].into_iter().chain(&controlled) {
                pods_of(&self.api, view, check.may_lag(), |pod| {
                    report.add(view, check, &pod, Timestamp::now())
                })
                .await?;
            }
            Ok::<_, api::Error>(())
        };
        if let Err(error) = listed.await {
            tracing::warn!(workload = %workload.id, %error, "cannot list its pods");
            self.metrics.count_failure("pods");
            (report.pods, report.holdings) = (None, None);
            return Done {
                ending: Ending::Pods(report),
                poll_in: Some(POD_CHECKS.end),
                read: None,
            };
        }
        report
            .holdings
            .take_if(|found| found.pods == 0 && workload.may_have_pods(!controlled.is_empty()));
        job.checked(report, Timestamp::now())
    }

    /// A workload of a custom kind, as run by each that it controls. An operator may also make
    /// others, such as a database beside it, and those do not read all of its sources.
    fn through_controlled(&self, workload: &Workload) -> Vec<Workload> {
        if !workload.id.kind.is_custom {
            return Vec::new();
        }
        let runs_template = |other: &Workload| {
            workload.references.iter().all(|reference| other.may_read(&reference.source))
        };
        let state = self.index.lock();
        let all = state
            .space(&workload.id.namespace)
            .into_iter()
            .flat_map(|space| space.workloads.values());
        all.map(|seen| &seen.workload)
            .filter(|other| other.is_controlled_by(workload) && runs_template(other))
            .map(|runner| workload.run_by(runner))
            .collect()
    }
}
