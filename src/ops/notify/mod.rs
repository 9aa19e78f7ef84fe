//! Notifications to webhook URLs: routed by namespace, grouped by change, and off the main path.

mod backlog;
mod message;
mod post;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use http::Uri;
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::message::{Format, Receipt};
use self::{backlog::Backlog, message::Message, post::Poster};
use super::metrics::Metrics;
use crate::model::{
    Name,
    notice::Notice,
    workload::{WorkloadId, tracking::DEFAULT_RECEIVER},
};

/// The least time between two messages to one receiver. Slack takes one a second.
const INTERVAL: Duration = Duration::from_secs(1);

/// Where notifications can go. It holds a secret, so it must never get `Debug`.
pub struct Receiver {
    pub name: Name,
    /// Whoever has it can post. It is never logged.
    pub url: Uri,
    pub format: Format,
}

/// Gives the receiver that a namespace asks for, if any.
type Route = dyn Fn(&str) -> Option<Name> + Send + Sync;

/// Takes notices for the receivers. Dropping it sends what is left and ends the deliveries.
pub struct Notifier {
    outboxes: BTreeMap<Name, Arc<Outbox>>,
    route: Box<Route>,
    _stop: DropGuard,
}

impl Notifier {
    /// Starts one delivery for each receiver, so that one which is down delays no other.
    pub fn start(
        receivers: Vec<Receiver>,
        route: Box<Route>,
        metrics: &Arc<Metrics>,
        deliveries: &mut JoinSet<()>,
    ) -> Self {
        let (poster, stop) = (Poster::new(), CancellationToken::new());
        let mut outboxes = BTreeMap::new();
        for receiver in receivers {
            let outbox = Arc::new(Outbox {
                receiver,
                backlog: Mutex::default(),
                poster: poster.clone(),
                metrics: metrics.clone(),
            });
            // Prometheus' `increase()` misses a series that first appears at 1.
            for outcome in ["sent", "failed", "dropped"] {
                outbox.count(outcome, 0);
            }
            deliveries.spawn(outbox.clone().deliver(stop.clone()));
            outboxes.insert(outbox.receiver.name.clone(), outbox);
        }
        Self { outboxes, route, _stop: stop.drop_guard() }
    }

    /// Takes only notices about a change. `false` if it was dropped for lack of room.
    ///
    /// Routing reads the index, so the caller must not hold its lock.
    #[must_use]
    pub fn post(&self, workload: &WorkloadId, notice: &Notice) -> bool {
        self.post_all(&workload.namespace, &[workload.local_name()], notice, None)
    }

    /// Like [`Self::post`], for workloads of one namespace, each written as `deployment/web`.
    #[must_use]
    pub fn post_all(
        &self,
        namespace: &Name,
        workloads: &[Name],
        notice: &Notice,
        receipt: Option<&Receipt>,
    ) -> bool {
        if !message::is_wanted(notice) {
            return true;
        }
        let chosen = (self.route)(namespace).and_then(|name| self.outboxes.get(&name));
        let Some(outbox) = chosen.or(self.outboxes.get(DEFAULT_RECEIVER)) else { return true };
        let workloads = workloads.iter().map(|name| format!("{namespace}/{name}")).collect();
        let message =
            Message::new(notice.clone(), workloads, receipt.into_iter().cloned().collect());
        let is_taken = outbox.backlog.lock().add(namespace, message, Instant::now());
        if !is_taken {
            outbox.count("dropped", 1);
        }
        is_taken
    }
}

/// One receiver, and the messages that wait for it.
struct Outbox {
    receiver: Receiver,
    backlog: Mutex<Backlog>,
    poster: Poster,
    metrics: Arc<Metrics>,
}

impl Outbox {
    async fn deliver(self: Arc<Self>, stop: CancellationToken) {
        while stop.run_until_cancelled(sleep(INTERVAL)).await.is_some() {
            if let Some(message) = self.next() {
                self.send(&message).await;
            }
        }
        self.backlog.lock().close();
        while let Some(message) = self.next() {
            self.send(&message).await;
        }
    }

    fn next(&self) -> Option<Message> {
        let (mut backlog, now) = (self.backlog.lock(), Instant::now());
        self.count("dropped", backlog.expire(now));
        backlog.take(now)
    }

    async fn send(&self, message: &Message) {
        let Receiver { name, url, format } = &self.receiver;
        let retries = if message.receipts.is_empty() { post::BRIEFLY } else { post::FOR_AN_HOUR };
        match self.poster.post(url, &message.body(*format), retries).await {
            Ok(()) => self.count("sent", 1),
            Err(error) => {
                tracing::warn!(receiver = %name, %error, "dropped a notification; check the receiver's URL");
                self.count("failed", 1);
                self.metrics.count_failure("notification");
            }
        }
    }

    fn count(&self, outcome: &str, count: usize) {
        let labels = [("receiver", self.receiver.name.to_string()), ("outcome", outcome.into())];
        self.metrics.notifications.get_or_create(&labels).inc_by(count as u64);
    }
}
