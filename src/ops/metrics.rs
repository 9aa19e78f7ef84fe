//! Prometheus metrics. No label holds the name of a workload or a source.

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::{Metric, Registry},
};

use super::by_namespace::ByNamespace;
use crate::{model::change::status::Outcome, rules::reconcile::Purpose};

/// The outcomes of a rollout that are counted as it comes to them.
pub const RESULTS: [Outcome; 5] =
    [Outcome::Healthy, Outcome::Crashing, Outcome::CannotStart, Outcome::Failed, Outcome::TimedOut];

type By<const N: usize, M> = Family<[(&'static str, &'static str); N], M>;
type ByNames<M> = Family<[(&'static str, String); 2], M>;

/// Up to the webhook's timeout of three seconds.
const LATENCY_BUCKETS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];

const FAILURES: [&str; 16] = [
    "record",
    "bulletin",
    "copy",
    "sweep",
    "cache-disagrees",
    "read",
    "write",
    "pods",
    "reload",
    "template-would-change",
    "undecodable",
    "event",
    "notification",
    "key",
    "certificate",
    "path",
];

/// Every metric of the process. docs/operate.md describes them.
pub struct Metrics {
    pub admissions: By<1, Counter>,
    pub admission_seconds: By<1, Histogram>,
    pub connections_dropped: By<1, Counter>,
    pub actions: By<2, Counter>,
    pub observed_actions: By<2, Counter>,
    pub failures: By<1, Counter>,
    pub rollout_results: By<1, Counter>,
    pub rollouts_in_flight: Gauge,
    pub halted_changes: Gauge,
    pub expiring_certificates: Gauge,
    pub tracked_workloads: Gauge,
    pub protected_workloads: By<1, Gauge>,
    pub stale_workloads: By<1, Gauge>,
    pub oldest_wait_seconds: By<1, Gauge>,
    pub watch_contact: ByNames<Gauge>,
    pub watch_errors: ByNames<Counter>,
    pub stale_watches: Gauge,
    pub relists: By<1, Counter>,
    pub certificate_expiry: By<0, Gauge>,
    pub leader: Gauge,
    pub self_check: By<1, Gauge>,
    pub notifications: ByNames<Counter>,
    pub by_namespace: ByNamespace,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("restamp");
        let r = &mut registry;
        r.register(
            "build",
            "The running release",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        let admission_seconds: By<1, Histogram> =
            Family::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS));
        r.register(
            "admission_duration_seconds",
            "Time to answer a review",
            admission_seconds.clone(),
        );
        let by_namespace = ByNamespace::default();
        r.register_collector(Box::new(by_namespace.clone()));
        let metrics = Self {
            admissions: add(r, "admissions", "Reviews answered"),
            admission_seconds,
            connections_dropped: add(r, "connections_dropped", "Connections that restamp cut off"),
            actions: add(r, "actions", "Writes to workloads"),
            observed_actions: add(r, "observed_actions", "Writes that --observe left out"),
            failures: add(r, "failures", "Attempts that failed"),
            rollout_results: add(r, "rollout_results", "How restamp's rollouts and reloads ended"),
            rollouts_in_flight: add(r, "rollouts_in_flight", "Actions that hold a slot"),
            halted_changes: add(
                r,
                "halted_changes",
                "Changes that failed and are kept from further workloads",
            ),
            expiring_certificates: add(
                r,
                "expiring_certificates",
                "Workloads kept from a certificate that they need within a day",
            ),
            tracked_workloads: add(r, "tracked_workloads", "Workloads that the leader tracks"),
            protected_workloads: add(
                r,
                "protected_workloads",
                "Tracked workloads, by what would contain a bad value",
            ),
            stale_workloads: add(r, "stale_workloads", "Workloads that wait for an action"),
            oldest_wait_seconds: add(r, "oldest_wait_seconds", "The longest current wait"),
            watch_contact: add(
                r,
                "watch_last_contact_timestamp_seconds",
                "When a watch last proved to be alive",
            ),
            watch_errors: add(r, "watch_errors", "Lists and watches that failed or stalled"),
            stale_watches: add(r, "stale_watches", "Watches that may be missing changes"),
            relists: add(r, "relists", "Lists after a watch's first"),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires",
            ),
            leader: add(r, "leader", "1 on the replica that writes"),
            self_check: add(r, "self_check", "1 if the leader's check of its installation passes"),
            notifications: add(r, "notifications", "Messages to receivers"),
            by_namespace,
            registry,
        };
        metrics.start_at_zero();
        metrics
    }
}

impl Metrics {
    pub fn encode(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("writing to a string cannot fail");
        page
    }

    /// Creates each series at 0, since Prometheus' `increase()` misses one that first appears at 1.
    fn start_at_zero(&self) {
        let results = RESULTS.map(Outcome::as_str);
        let families: [(_, _, &[&str]); 4] = [
            (
                &self.admissions,
                "outcome",
                &["patched", "unchanged", "own", "ignored", "degraded", "refused"],
            ),
            (&self.connections_dropped, "reason", &["too-many", "too-slow", "handshake"]),
            (&self.failures, "reason", &FAILURES),
            (&self.rollout_results, "result", &results),
        ];
        for (family, label, values) in families {
            for value in values {
                family.get_or_create(&[(label, value)]).get();
            }
        }
        for (action, reason) in Purpose::all().map(Purpose::labels) {
            self.actions.get_or_create(&[("action", action), ("reason", reason)]).get();
        }
    }

    pub fn count_failure(&self, reason: &'static str) {
        self.failures.get_or_create(&[("reason", reason)]).inc();
    }
}
