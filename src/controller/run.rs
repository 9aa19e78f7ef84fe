//! The controller's loop, which gives the queue its clock and performs its jobs.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Controller, gauges,
    job::{Done, Job},
    publisher::Publisher,
    queue::{Inputs, Now, Queue},
};
use crate::{
    cluster::lease::{Election, Handover},
    model::{lease::predecessor::Predecessor, notice::Notice},
};

const TICK: Duration = Duration::from_secs(1);
/// How long writes in flight may take to finish, with their Events, on a clean stop.
const DRAIN: Duration = Duration::from_secs(3);
/// After a pass, the scheduler rests this many times as long as it took, so that a huge fleet cannot hog the loop.
const REST_FACTOR: u32 = 4;
/// With pacing off, a pass only keeps the records, and nothing waits for it.
const UNPACED_REST: Duration = Duration::from_millis(100);

fn now() -> Now {
    Now { time: Timestamp::now(), instant: Instant::now() }
}

impl Controller {
    /// With an `election`, which an observer lacks, it tells the Leases how far it has got.
    pub async fn run(
        &self,
        predecessor: Option<Predecessor>,
        election: Option<&Election>,
        stop: &CancellationToken,
    ) {
        let Some(first) = stop.run_until_cancelled(self.read_records()).await else { return };
        let inputs = Inputs {
            index: self.index.clone(),
            key: self.key.clone(),
            policy: self.policy.clone(),
            observe: self.observe,
            began: Timestamp::now(),
            predecessor,
            seed: fastrand::u64(..),
        };
        let mut queue = Queue::new(inputs, first.records);
        let mut record_lists = FuturesUnordered::new();
        for scope in self.policy.scopes() {
            let refusal = first.refused.iter().find(|(refused, _)| *refused == scope);
            if let Some((_, why)) = refusal {
                queue.await_records(scope.clone(), why.clone());
            }
            record_lists.push(self.reread_records(scope, refusal.is_some()));
        }
        let mut announcements = FuturesUnordered::new();
        let mut record_writes = FuturesUnordered::new();
        let mut publisher = Publisher::new(election.map(|e| e.duration).unwrap_or_default());
        let mut lease_writes = FuturesUnordered::new();
        let mut jobs = FuturesUnordered::new();
        let mut tick = interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let least_rest = if self.policy.pacing.is_on() { Duration::ZERO } else { UNPACED_REST };
        let mut rested = Instant::now();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                () = self.index.changed() => queue.advance(now()),
                () = sleep(idle_time(&queue, rested)) => queue.advance(now()),
                Some((job, result)) = jobs.next() => queue.finish(&job, result, now()),
                Some((write, has_succeeded)) = record_writes.next() => queue.finish_record(write, has_succeeded, now()),
                Some((scope, records)) = record_lists.next() => {
                    queue.load_records(&scope, records, now());
                    record_lists.push(self.reread_records(scope, false));
                }
                Some(record) = announcements.next() => queue.finish_announcement(&record),
                Some((write, result)) = lease_writes.next() => publisher.finish(&write, result),
                _ = tick.tick() => {
                    gauges::publish(&self.metrics, queue.workloads(), queue.halted(), queue.in_flight());
                    if let Some(election) = election.filter(|election| hand_over(election, &mut queue)) {
                        let editions = queue.bulletins(&election.self_check.borrow(), now());
                        publisher.update(editions, Instant::now());
                    }
                }
            }
            let started = now();
            if started.instant >= rested
                && queue.next_schedule().is_some_and(|due| due <= started.time)
            {
                queue.schedule(started);
                let rest = started.instant.elapsed() * REST_FACTOR;
                rested = Instant::now() + rest.clamp(least_rest, TICK);
            }
            while let Some(job) = queue.next_job(now()) {
                let span = tracing::info_span!("reconcile", workload = %job.workload.id, trigger = ?job.trigger);
                jobs.push(self.work(job).instrument(span));
            }
            while let Some(write) = publisher.next(Instant::now()) {
                lease_writes.push(self.write_lease(write));
            }
            while let Some(write) = queue.next_record(now()) {
                record_writes.push(self.write_record(write));
            }
            for halt in queue.take_announcements() {
                announcements.push(self.announce(halt));
            }
            for _ in 0..queue.take_disagreements() {
                self.metrics.count_failure("cache-disagrees");
            }
            for (workload, notice) in queue.take_notices() {
                self.report(&workload, &notice);
            }
            // A busy loop would keep the Lease, which shares this task, from being renewed or seen to end.
            tokio::task::yield_now().await;
        }
        if let Some(election) = election {
            hand_over(election, &mut queue);
        }
        let last_records = async {
            let end = || Now { time: Timestamp::MAX, ..now() };
            loop {
                let writes = std::iter::from_fn(|| queue.next_record(end()));
                record_writes.extend(writes.map(|write| self.write_record(write)));
                let Some((write, _)) = record_writes.next().await else { break };
                // There is no time left to try again.
                queue.finish_record(write, true, now());
            }
        };
        _ = timeout(DRAIN, futures::future::join(jobs.count(), last_records)).await;
        // No other leader may come. One that does makes another attempt.
        _ = timeout(DRAIN, self.give_back(|_| true)).await;
    }

    async fn work(&self, job: Job) -> (Job, Result<Done, Option<Notice>>) {
        let result = self.perform(&job).await;
        if let Err(failure) = &result {
            self.metrics.count_failure(failure.label());
            tracing::warn!(workload = %job.workload.id, error = %failure, "cannot reconcile; retrying");
        }
        let result = result.map_err(|failure| failure.notice(job.keeps_failing));
        (job, result)
    }
}

/// Updates what the leader's Lease says, and returns whether it did. Until the queue knows every
/// workload, the Lease keeps what the last leader left unsaved.
fn hand_over(election: &Election, queue: &mut Queue) -> bool {
    if queue.next_schedule().is_none() {
        return false;
    }
    let backlog = queue.backlog(now());
    *election.handover.lock() = Handover { unsaved_since: queue.unsaved_since(), backlog };
    true
}

fn idle_time(queue: &Queue, rested: Instant) -> Duration {
    let until =
        |wake| -> Duration { Timestamp::now().duration_until(wake).try_into().unwrap_or_default() };
    let pass = queue
        .next_schedule()
        .map(|due| until(due).max(rested.saturating_duration_since(Instant::now())));
    queue.next_wake().map(until).into_iter().chain(pass).fold(TICK, Duration::min)
}
