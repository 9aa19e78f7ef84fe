//! The gauges that are split by namespace, so that an alert can be routed to a workload's owner.

use std::{cmp::Reverse, collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};

use crate::model::Name;

/// Prometheus gives `namespace` to the scraped pod's own.
const LABEL: &str = "workload_namespace";
/// Stands for all namespaces past the limit. No namespace can have this name.
const OTHER: &str = "_other";

/// What needs attention in one namespace, or in several together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub halted_changes: i64,
    pub expiring_certificates: i64,
    /// By reason.
    pub waits: BTreeMap<&'static str, Waits>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Waits {
    pub workloads: i64,
    pub oldest_seconds: i64,
}

impl Summary {
    pub fn add_waits(&mut self, reason: &'static str, more: Waits) {
        let waits = self.waits.entry(reason).or_default();
        waits.workloads += more.workloads;
        waits.oldest_seconds = waits.oldest_seconds.max(more.oldest_seconds);
    }

    pub fn add(&mut self, other: &Self) {
        self.halted_changes += other.halted_changes;
        self.expiring_certificates += other.expiring_certificates;
        for (reason, waits) in &other.waits {
            self.add_waits(reason, *waits);
        }
    }

    fn urgency(&self) -> (bool, bool, Option<i64>) {
        let oldest = self.waits.values().map(|waits| waits.oldest_seconds).max();
        (self.expiring_certificates > 0, self.halted_changes > 0, oldest)
    }
}

/// The series are replaced all at once, so a scrape never misses one and restarts an alert's `for`.
#[derive(Clone, Debug, Default)]
pub struct ByNamespace(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    limit: usize,
    rows: Vec<(Name, Summary)>,
}

impl ByNamespace {
    /// How many namespaces get series of their own. With 0 there are none at all.
    pub fn set_limit(&self, limit: usize) {
        self.0.lock().limit = limit;
    }

    /// Keeps the most urgent namespaces, and adds the rest to `other`.
    pub fn set(&self, summaries: BTreeMap<&Name, Summary>, mut other: Summary) {
        let mut state = self.0.lock();
        if state.limit == 0 {
            return;
        }
        let mut rows: Vec<_> =
            summaries.into_iter().map(|(name, summary)| (name.clone(), summary)).collect();
        rows.sort_by_key(|(_, summary)| Reverse(summary.urgency()));
        for (_, summary) in rows.split_off(state.limit.min(rows.len())) {
            other.add(&summary);
        }
        rows.push((OTHER.into(), other));
        state.rows = rows;
    }
}

impl Collector for ByNamespace {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let rows = &self.0.lock().rows;
        if rows.is_empty() {
            return Ok(());
        }
        let mut count = |name, help, value: fn(&Summary) -> i64| {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (namespace, summary) in rows {
                metric
                    .encode_family(&[(LABEL, namespace.as_str())])?
                    .encode_gauge(&value(summary))?;
            }
            Ok(())
        };
        count("namespace_halted_changes", "Halted changes", |summary| summary.halted_changes)?;
        count(
            "namespace_expiring_certificates",
            "Workloads kept from a certificate that they need within a day",
            |summary| summary.expiring_certificates,
        )?;

        let mut by_reason = |name, help, value: fn(&Waits) -> i64| {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (namespace, summary) in rows {
                for (reason, waits) in &summary.waits {
                    let labels = [(LABEL, namespace.as_str()), ("reason", reason)];
                    metric.encode_family(&labels)?.encode_gauge(&value(waits))?;
                }
            }
            Ok(())
        };
        by_reason("namespace_stale_workloads", "Workloads that wait for an action", |waits| {
            waits.workloads
        })?;
        by_reason("namespace_oldest_wait_seconds", "The longest current wait", |waits| {
            waits.oldest_seconds
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::metrics::Metrics;

    #[test]
    fn the_most_urgent_namespaces_get_series_and_the_rest_share_one() {
        let names: Vec<Name> = (0..500).map(|n| format!("ns-{n}").into()).collect();
        let mut summaries = BTreeMap::<_, Summary>::new();
        for (oldest_seconds, name) in (0..).zip(&names) {
            summaries
                .entry(name)
                .or_default()
                .add_waits("hold", Waits { workloads: 1, oldest_seconds });
        }
        summaries.entry(&names[7]).or_default().halted_changes = 1;
        let metrics = Metrics::default();
        metrics.by_namespace.set(summaries.clone(), Summary::default());
        assert!(!metrics.encode().contains(LABEL));

        metrics.by_namespace.set_limit(2);
        metrics.by_namespace.set(summaries, Summary::default());
        let page = metrics.encode();
        let series =
            page.lines().filter_map(|line| line.strip_prefix("restamp_namespace_stale_workloads"));
        assert_eq!(
            Vec::from_iter(series),
            [
                r#"{workload_namespace="ns-7",reason="hold"} 1"#,
                r#"{workload_namespace="ns-499",reason="hold"} 1"#,
                r#"{workload_namespace="_other",reason="hold"} 498"#,
            ]
        );
    }
}
