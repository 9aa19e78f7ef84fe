//! The controller's one loop: it takes in suspects, timers, verdicts and finished jobs, and starts jobs.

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
    fleet::Fleet,
    gauges,
    job::{Done, Failure, Job, Outcome},
    memory::{Lane, Memory, Phase},
};
use crate::{cluster::index::Suspects, model::workload::WorkloadId};

const JOBS_IN_FLIGHT: usize = 16;
const SLOW_JOBS_IN_FLIGHT: usize = 32;
/// While the cache and the cluster hold different changes, each verdict is for the wrong one.
const DISAGREEMENT_PAUSE: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_secs(1);
/// How long writes in flight may take to finish, with their Events, on a clean stop.
const DRAIN: Duration = Duration::from_secs(3);

pub struct Queue<'a> {
    pub(super) controller: &'a Controller,
    pub(super) memory: HashMap<WorkloadId, Memory>,
    pub(super) fleet: Fleet,
    wakes: BTreeSet<(Timestamp, WorkloadId)>,
    /// By `Lane`. An entry whose workload has since moved to another lane is skipped.
    lanes: [VecDeque<WorkloadId>; 3],
    /// The jobs in flight, by `Lane`.
    running: [usize; 3],
}

impl<'a> Queue<'a> {
    pub fn new(controller: &'a Controller) -> Self {
        let (memory, wakes, lanes, running) = Default::default();
        Self { controller, memory, fleet: Fleet::new(), wakes, lanes, running }
    }

    pub async fn run(&mut self, stop: &CancellationToken) {
        let controller = self.controller;
        let suspects = controller.index.follow();
        let mut jobs = FuturesUnordered::new();
        let mut tick = interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                () = suspects.changed() => self.take_in(&suspects),
                () = sleep(self.idle_time()) => self.wake_due(),
                Some((job, result)) = jobs.next() => self.finish(&job, result),
                _ = tick.tick() => gauges::publish(&controller.metrics, self.memory.values(), self.fleet.in_flight()),
            }
            self.pace(&suspects);
            while let Some(job) = self.next_job() {
                jobs.push(async move {
                    let result = controller.perform(&job).await;
                    (job, result)
                });
            }
            // A busy loop would keep the Lease, which shares this task, from being renewed or seen to end.
            tokio::task::yield_now().await;
        }
        _ = timeout(DRAIN, jobs.count()).await;
    }

    fn idle_time(&self) -> Duration {
        let wake = self
            .wakes
            .first()
            .map(|(wake, _)| Timestamp::now().duration_until(*wake).try_into().unwrap_or_default());
        let pass = self.fleet.next_pass().filter(|_| self.controller.index.lock().knows_fleet());
        wake.into_iter().chain(pass).fold(TICK, Duration::min)
    }

    fn take_in(&mut self, suspects: &Suspects) {
        let (ids, brakes_changed) = suspects.take();
        self.look_at_all(ids);
        if brakes_changed {
            self.fleet.reconsider();
        }
    }

    fn wake_due(&mut self) {
        let now = Timestamp::now();
        let due = self.wakes.iter().take_while(|(wake, _)| *wake <= now);
        let due: Vec<WorkloadId> = due.map(|(_, id)| id.clone()).collect();
        due.iter().for_each(|id| self.set_wake(id, None));
        self.look_at_all(due);
    }

    /// Nothing is let go until every rollout that may be in flight has been seen.
    fn pace(&mut self, suspects: &Suspects) {
        let controller = self.controller;
        if self.fleet.next_pass() != Some(Duration::ZERO) || !controller.index.lock().knows_fleet()
        {
            return;
        }
        self.take_in(suspects);
        let brakes = controller.index.lock().brakes().unwrap_or_default();
        let mut turns = self.fleet.pass(&controller.policy.pacing, &brakes, Timestamp::now());
        turns.retain(|(id, turn)| {
            self.memory.get_mut(id).is_some_and(|memory| {
                memory.notes.turn.replace(turn.clone()).as_ref() != Some(turn)
            })
        });
        self.look_at_all(turns.into_iter().map(|(id, _)| id));
    }

    /// One `now` for all, so that the readers of one change fall due together and share its read.
    fn look_at_all(&mut self, ids: impl IntoIterator<Item = WorkloadId>) {
        let (now, suspected) = (Timestamp::now(), Instant::now());
        for id in ids {
            let phase = self.memory.get(&id).map_or(Phase::Idle, |memory| memory.phase);
            if phase == Phase::Running {
                self.memory.entry(id).and_modify(|memory| memory.is_dirty = true);
                continue;
            }
            let lane = self.look(&id, now, suspected).map(|job| job.lane);
            self.set_phase(&id, lane.map_or(Phase::Idle, |lane| Phase::Queued(lane, suspected)));
            if let Some(lane) =
                lane.filter(|lane| !matches!(phase, Phase::Queued(before, _) if before == *lane))
            {
                self.lanes[lane as usize].push_back(id);
            }
        }
    }

    fn next_job(&mut self) -> Option<Job> {
        let [urgent, routine, slow] = self.running;
        let has_room = |lane: &Lane| {
            if *lane == Lane::Slow {
                slow < SLOW_JOBS_IN_FLIGHT
            } else {
                urgent + routine < JOBS_IN_FLIGHT
            }
        };
        for lane in [Lane::Urgent, Lane::Routine, Lane::Slow].into_iter().filter(has_room) {
            while let Some(id) = self.lanes[lane as usize].pop_front() {
                let suspected = match self.memory.get(&id).map(|memory| memory.phase) {
                    Some(Phase::Queued(queued_in, suspected)) if queued_in == lane => suspected,
                    _ => continue,
                };
                let job = self.look(&id, Timestamp::now(), suspected);
                self.set_phase(&id, if job.is_some() { Phase::Running } else { Phase::Idle });
                if let Some(job) = job {
                    self.running[job.lane as usize] += 1;
                    return Some(job);
                }
            }
        }
        None
    }

    fn finish(&mut self, job: &Job, result: Result<Done, Failure>) {
        let (id, now) = (&job.workload.id, Timestamp::now());
        self.running[job.lane as usize] -= 1;
        let Some(memory) = self.memory.get_mut(id) else { return };
        memory.phase = Phase::Idle;
        match result {
            Ok(Done { outcome, poll_in }) => {
                memory.failing = None;
                memory.poll_at = poll_in.map_or(memory.poll_at, |wait| now + wait);
                match outcome {
                    Outcome::Pods(report) => memory.notes.pods = report,
                    Outcome::Acted(assumed) => {
                        (memory.notes, memory.assumed) = (Default::default(), assumed);
                        // New pods need a moment to go wrong.
                        memory.poll_at = now + poll_in.unwrap_or_default();
                    }
                    Outcome::Written { timer, assumed } => {
                        (memory.notes.timer, memory.assumed) = (timer, assumed)
                    }
                    Outcome::Unwritten(decision) if poll_in.is_none() && !memory.is_dirty => {
                        if decision.candidate.is_some() {
                            memory.confirm_at = now + DISAGREEMENT_PAUSE;
                        }
                        // The cache was wrong, and would say the same until its watch catches up.
                        return self.remember(&job.workload, *decision, now);
                    }
                    Outcome::Unwritten(decision) => memory.notes.timer = decision.timer,
                    Outcome::Overtaken => {}
                }
            }
            Err(failure) => {
                self.controller.metrics.count_failure(failure.label());
                tracing::warn!(workload = %id, error = %failure, "cannot reconcile; retrying");
                let failing = memory.failing.get_or_insert_default();
                (failing.count, failing.retry_at) =
                    (failing.count.saturating_add(1), now + failing.backoff.delay());
                if let Some(notice) =
                    failure.notice().filter(|notice| failing.reported.as_ref() != Some(notice))
                {
                    self.controller.report(&job.workload, failing.reported.insert(notice));
                }
            }
        }
        self.look_at_all([id.clone()]);
    }

    fn set_phase(&mut self, id: &WorkloadId, phase: Phase) {
        self.memory.get_mut(id).into_iter().for_each(|memory| memory.phase = phase);
    }

    pub(super) fn set_wake(&mut self, id: &WorkloadId, wake: Option<Timestamp>) {
        let Some(memory) = self.memory.get_mut(id) else { return };
        std::mem::replace(&mut memory.wake, wake)
            .map(|previous| self.wakes.remove(&(previous, id.clone())));
        wake.map(|wake| self.wakes.insert((wake, id.clone())));
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        gauges::publish(&self.controller.metrics, std::iter::empty(), 0);
    }
}
