//! The work queue. A look at the cache costs no request; only a suspected write becomes a job.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Controller,
    act::{Failure, Job, Outcome},
    gauges,
    memory::{self, Memory, Phase},
};
use crate::rules::{
    config::Config,
    reconcile::{self, Decision, Facts, Purpose},
    status::Status,
    tracking::Tracking,
    workload::{Workload, WorkloadId},
};

const JOBS_IN_FLIGHT: usize = 16;
const TICK: Duration = Duration::from_secs(1);
/// How long writes in flight may take to finish, with their Events, on a clean stop.
const DRAIN: Duration = Duration::from_secs(3);

pub struct Queue<'a> {
    controller: &'a Controller,
    memory: HashMap<WorkloadId, Memory>,
    wakes: BTreeSet<(Timestamp, WorkloadId)>,
    /// Rollouts go ahead of bookkeeping, so that adopting a large cluster delays none.
    urgent: VecDeque<WorkloadId>,
    routine: VecDeque<WorkloadId>,
}

impl<'a> Queue<'a> {
    pub fn new(controller: &'a Controller) -> Self {
        let (urgent, routine) = Default::default();
        Self { controller, memory: HashMap::new(), wakes: BTreeSet::new(), urgent, routine }
    }

    pub async fn run(&mut self, stop: &CancellationToken) {
        let controller = self.controller;
        let suspects = controller.index.follow();
        let mut jobs = FuturesUnordered::new();
        let mut tick = interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            let until_wake = self.wakes.first().map_or(TICK, |(wake, _)| {
                Timestamp::now().duration_until(*wake).try_into().unwrap_or_default()
            });
            tokio::select! {
                () = stop.cancelled() => break,
                ids = suspects.next() => self.look_at_all(ids),
                () = sleep(until_wake) => self.wake_due(),
                Some((job, result)) = jobs.next() => self.finish(job, result),
                _ = tick.tick() => gauges::publish(&controller.metrics, self.memory.values(), Timestamp::now()),
            }
            while jobs.len() < JOBS_IN_FLIGHT
                && let Some(job) = self.next_job()
            {
                jobs.push(async move {
                    let result = controller.perform(&job).await;
                    (job, result)
                });
            }
        }
        _ = timeout(DRAIN, jobs.count()).await;
    }

    fn wake_due(&mut self) {
        let now = Timestamp::now();
        let due = self.wakes.iter().take_while(|(wake, _)| *wake <= now);
        let due: Vec<WorkloadId> = due.map(|(_, id)| id.clone()).collect();
        self.look_at_all(due);
    }

    /// One `now` for all, so that the readers of one change fall due together and share its read.
    fn look_at_all(&mut self, ids: impl IntoIterator<Item = WorkloadId>) {
        let now = Timestamp::now();
        for id in ids {
            // A busy one gets a fresh look when its turn comes, or when its job ends.
            if let Some(memory) =
                self.memory.get_mut(&id).filter(|memory| memory.phase != Phase::Idle)
            {
                memory.is_dirty = true;
            } else if let Some(job) = self.look(&id, now, Instant::now()) {
                self.set_phase(&id, Phase::Queued(job.not_before));
                if job.urgent { &mut self.urgent } else { &mut self.routine }.push_back(id);
            }
        }
    }

    fn next_job(&mut self) -> Option<Job> {
        while let Some(id) = self.urgent.pop_front().or_else(|| self.routine.pop_front()) {
            if let Some(Phase::Queued(suspected)) = self.set_phase(&id, Phase::Idle)
                && let Some(job) = self.look(&id, Timestamp::now(), suspected)
            {
                self.set_phase(&id, Phase::Running);
                return Some(job);
            }
        }
        None
    }

    /// Decides from the cache, and returns a job if that calls for a write.
    fn look(&mut self, id: &WorkloadId, now: Timestamp, suspected: Instant) -> Option<Job> {
        let controller = self.controller;
        self.set_wake(id, None);
        let state = controller.index.lock();
        let Some((space, seen)) = state.space(&id.namespace).zip(state.workload(id)) else {
            self.memory.remove(id);
            return None;
        };
        let namespace = space.namespace.clone().filter(|_| state.knows_sources(&id.namespace))?;
        let workload = seen.workload.clone();
        let memory = self.memory.entry(id.clone()).or_default();
        if memory.uid != workload.uid {
            *memory = Memory { uid: workload.uid.clone(), ..Memory::default() };
        }

        let Tracking { settings, selection } =
            Tracking::of(&workload, &namespace, &controller.policy);
        let records = memory::records(&workload, memory.assumed.as_deref());
        let config = selection.map(|selection| {
            let mut config = Config::observe(
                &controller.key.borrow(),
                &id.namespace,
                &selection,
                &space.sources,
            );
            reconcile::excuse_unwatched(&mut config, records);
            config
        });
        let not_before = suspected.max(seen.at);
        drop(state);
        let config = config.as_ref().map_err(|why| *why);
        let decision = reconcile::decide(&Facts {
            records,
            settings: &settings,
            config,
            timer: memory.timer,
            now,
        });
        memory.tracked = config.is_ok();
        let waiting = Status::parse(records.status.as_deref()).waiting.filter(|_| memory.tracked);
        memory.waiting = waiting.map(|waiting| (waiting.reason, waiting.since));

        let purpose = decision.write.as_ref().map(|write| write.purpose);
        memory.is_dirty = false;
        memory.failing.take_if(|_| purpose.is_none());
        let retry_at =
            memory.failing.as_ref().map(|failing| failing.retry_at).filter(|at| now < *at);
        self.remember(&workload, decision);
        purpose?;
        if retry_at.is_some() {
            self.set_wake(id, retry_at);
            return None;
        }
        let memory = &self.memory[id];
        let urgent = matches!(purpose, Some(Purpose::Act(_)));
        Some(Job {
            workload,
            namespace,
            not_before,
            timer: memory.timer,
            assumed: memory.assumed.clone(),
            urgent,
        })
    }

    fn remember(&mut self, workload: &Workload, decision: Decision) {
        let Some(memory) = self.memory.get_mut(&workload.id) else { return };
        for warning in decision.warnings.iter().filter(|warning| !memory.reported.contains(warning))
        {
            self.controller.report(workload, warning);
        }
        memory.reported = decision.warnings;
        memory.timer = decision.timer;
        self.set_wake(&workload.id, decision.wake);
    }

    fn finish(&mut self, job: Job, result: Result<Outcome, Failure>) {
        let id = &job.workload.id;
        let Some(memory) = self.memory.get_mut(id) else { return };
        memory.phase = Phase::Idle;
        match result {
            Ok(outcome) => {
                memory.failing = None;
                match outcome {
                    Outcome::Written { timer, assumed } => {
                        (memory.timer, memory.assumed) = (timer, assumed)
                    }
                    Outcome::Overtaken => {}
                    Outcome::Unwritten(decision) => {
                        memory.timer = decision.timer;
                        if !memory.is_dirty {
                            // The cache was wrong, and would say the same until its watch catches up.
                            return self.set_wake(id, decision.wake);
                        }
                    }
                }
            }
            Err(failure) => {
                self.controller.metrics.count_failure(failure.label());
                tracing::warn!(workload = %id, error = %failure, "cannot reconcile; retrying");
                let failing = memory.failing.get_or_insert_default();
                failing.retry_at = Timestamp::now() + failing.backoff.delay();
                if let Some(notice) =
                    failure.notice().filter(|notice| failing.reported.as_ref() != Some(notice))
                {
                    self.controller.report(&job.workload, failing.reported.insert(notice));
                }
            }
        }
        self.look_at_all([id.clone()]);
    }

    fn set_phase(&mut self, id: &WorkloadId, phase: Phase) -> Option<Phase> {
        Some(std::mem::replace(&mut self.memory.get_mut(id)?.phase, phase))
    }

    fn set_wake(&mut self, id: &WorkloadId, wake: Option<Timestamp>) {
        let Some(memory) = self.memory.get_mut(id) else { return };
        std::mem::replace(&mut memory.wake, wake)
            .map(|previous| self.wakes.remove(&(previous, id.clone())));
        wake.map(|wake| self.wakes.insert((wake, id.clone())));
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        gauges::publish(&self.controller.metrics, std::iter::empty(), Timestamp::now());
    }
}
