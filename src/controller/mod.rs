//! The controller: it suspects from the cache, confirms uncached, waits for quiet, and acts.
//!
//! Only the leader runs it. All that it remembers can be lost: it starts by reconciling everything.

mod assumed;
mod failure;
mod gauges;
mod job;
mod perform;
mod pod_tasks;
mod publisher;
mod queue;
mod records;
mod run;
mod sweep;
mod write;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    cluster::{
        api::Api, copier::Copier, events::Events, fetcher::Fetcher, index::Index, lease::Election,
    },
    model::{
        digest::Key,
        notice::Notice,
        workload::{Workload, WorkloadId, tracking::Policy},
    },
    ops::{metrics::Metrics, notify::Notifier, prometheus::Prometheus},
    reload,
};

/// A process that leads this soon after its start has only just listed the workloads.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Brings workloads to their present config. It holds the clients; the queue holds the state.
pub struct Controller {
    pub api: Api,
    pub index: Arc<Index>,
    pub fetcher: Fetcher,
    pub copier: Copier,
    /// How long a copy stays once nothing names it.
    pub pin_retention: SignedDuration,
    pub key: watch::Receiver<Key>,
    pub policy: Policy,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    pub notifier: Option<Notifier>,
    pub prometheus: Option<Arc<Prometheus>>,
    pub reload: reload::Context,
    /// The pods that it has set aside, or found so.
    pub aside: Mutex<Vec<pod_tasks::Aside>>,
    /// Decide everything, write nothing.
    pub observe: bool,
}

impl Controller {
    /// Works whenever this process leads, until told to stop. `alongside` runs during each term.
    pub async fn run_elected(
        &self,
        election: &Election,
        alongside: impl AsyncFn() -> Infallible,
        stop: &CancellationToken,
    ) {
        gauges::clear(&self.metrics);
        let started = Instant::now();
        while let Some(mut term) = stop.run_until_cancelled(election.win()).await {
            tracing::info!(identity = election.identity, "leading");
            self.metrics.leader.set(1);
            if self.policy.pacing.is_on() && started.elapsed() > FRESH_FOR {
                self.index.relist_fleet();
            }
            let predecessor = term.predecessor.take();
            // One task polls them all, the Lease first, so no write can start after the deadline.
            let stopped = tokio::select! {
                biased;
                () = term.hold() => false,
                () = self.run(predecessor, Some(election), stop) => true,
                never = self.sweep() => match never {},
                never = self.tend_aside() => match never {},
                never = alongside() => match never {},
            };
            self.aside.lock().clear();
            self.metrics.leader.set(0);
            gauges::clear(&self.metrics);
            if stopped {
                return term.resign().await;
            }
            tracing::warn!("lost the Lease; writing nothing until it is won again");
        }
    }

    fn report(&self, workload: &Workload, notice: &Notice) {
        let (id, reason, observe) = (&workload.id, notice.reason, self.observe.then_some(true));
        if reason.is_warning() {
            tracing::warn!(workload = %id, ?reason, observe, "{}", notice.message);
        } else {
            tracing::info!(workload = %id, ?reason, observe, "{}", notice.message);
        }
        if !self.observe && !self.events.post(workload, notice) {
            self.metrics.count_failure("event");
        }
        self.notify(id, notice);
    }

    fn notify(&self, id: &WorkloadId, notice: &Notice) {
        if self.notifier.as_ref().is_some_and(|notifier| !notifier.post(id, notice)) {
            self.metrics.count_failure("notification");
        }
    }
}
