//! The controller: it suspects from the cache, confirms uncached, waits for quiet, and acts.
//!
//! Only the leader runs it. All that it remembers can be lost: it starts by looking at everything.

mod act;
mod gauges;
mod memory;
mod queue;

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::queue::Queue;
use crate::{
    cluster::{api::Api, events::Events, index::Index, lease::Election, reader::Reader},
    ops::metrics::Metrics,
    rules::{digest::Key, notice::Notice, tracking::Policy, workload::Workload},
};

pub struct Controller {
    pub api: Api,
    pub index: Arc<Index>,
    pub reader: Reader,
    pub key: watch::Receiver<Key>,
    pub policy: Policy,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    /// Decide everything, write nothing.
    pub observe: bool,
}

impl Controller {
    /// Works whenever this process leads, until told to stop.
    pub async fn run_elected(&self, election: &Election, stop: &CancellationToken) {
        while let Some(mut term) = stop.run_until_cancelled(election.win()).await {
            tracing::info!(identity = election.identity, "leading");
            self.metrics.leader.set(1);
            // One task polls both, the Lease first, so no write can start after the deadline.
            let stopped = tokio::select! {
                biased;
                () = term.hold() => false,
                () = self.run(stop) => true,
            };
            self.metrics.leader.set(0);
            if stopped {
                return term.resign().await;
            }
            tracing::warn!("lost the Lease; writing nothing until it is won again");
        }
    }

    pub async fn run(&self, stop: &CancellationToken) {
        Queue::new(self).run(stop).await;
    }

    fn report(&self, workload: &Workload, notice: &Notice) {
        let (id, reason, observe) = (&workload.id, notice.reason, self.observe.then_some(true));
        match reason.is_warning() {
            true => tracing::warn!(workload = %id, ?reason, observe, "{}", notice.message),
            false => tracing::info!(workload = %id, ?reason, observe, "{}", notice.message),
        }
        if !self.observe && !self.events.post(workload, notice) {
            self.metrics.count_failure("event");
        }
    }
}
