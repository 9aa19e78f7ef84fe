//! The gauges that summarise what waits. They are zero on a replica that does not lead.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::queue::Memory;
use crate::{
    model::{
        Name,
        change::status::{WaitReason, known},
        notice::Reason,
        workload::WorkloadId,
    },
    ops::{
        by_namespace::{Summary, Waits},
        metrics::Metrics,
    },
    rules::protection::{Protection, WORDS},
};

/// A wait that the status annotation cannot record.
const FAILING: &str = "failing";

pub fn clear(metrics: &Metrics) {
    publish(metrics, std::iter::empty(), std::iter::empty(), 0);
}

/// `halted` gives a namespace once for each change that is halted in it.
pub fn publish<'a>(
    metrics: &Metrics,
    workloads: impl Iterator<Item = (&'a WorkloadId, &'a Memory)>,
    halted: impl Iterator<Item = &'a Name>,
    in_flight: usize,
) {
    let now = Timestamp::now();
    let mut summaries = BTreeMap::<&Name, Summary>::new();
    let (mut tracked, mut protected) = (0, BTreeMap::from(WORDS.map(|word| (word, 0))));
    for (id, memory) in workloads {
        if let Some(protection) = memory.protection {
            tracked += 1;
            let nothing = WORDS.last().copied().filter(|_| protection == Protection::default());
            protection.words().chain(nothing).for_each(|by| *protected.entry(by).or_default() += 1);
        }
        if memory.reported.iter().any(|notice| notice.reason == Reason::CertificateExpiring) {
            summaries.entry(&id.namespace).or_default().expiring_certificates += 1;
        }
        if let Some((reason, since)) = wait(memory) {
            let waits = Waits { workloads: 1, oldest_seconds: now.duration_since(since).as_secs() };
            summaries.entry(&id.namespace).or_default().add_waits(reason, waits);
        }
    }
    for namespace in halted {
        summaries.entry(namespace).or_default().halted_changes += 1;
    }

    let mut total = zeros();
    for summary in summaries.values() {
        total.add(summary);
    }
    metrics.tracked_workloads.set(tracked);
    for (by, count) in protected {
        metrics.protected_workloads.get_or_create(&[("by", by)]).set(count);
    }
    metrics.expiring_certificates.set(total.expiring_certificates);
    metrics.halted_changes.set(total.halted_changes);
    metrics.rollouts_in_flight.set(in_flight as i64);
    for (reason, waits) in total.waits {
        let labels = [("reason", reason)];
        metrics.stale_workloads.get_or_create(&labels).set(waits.workloads);
        metrics.oldest_wait_seconds.get_or_create(&labels).set(waits.oldest_seconds);
    }
    metrics.by_namespace.set(summaries, zeros());
}

/// Why a workload waits, and since when.
fn wait(memory: &Memory) -> Option<(&'static str, Timestamp)> {
    match (memory.waiting, memory.notes.timer) {
        (_, Some(timer)) if memory.failing.is_some() => Some((FAILING, timer.since())),
        (Some((reason, since)), _) => Some((reason.as_str(), since)),
        (None, Some(timer)) => Some((WaitReason::QuietPeriod.as_str(), timer.since())),
        (None, None) => None,
    }
}

/// With every reason, so that each has a series.
fn zeros() -> Summary {
    let reasons = known().map(WaitReason::as_str).chain([FAILING]);
    Summary {
        waits: reasons.map(|reason| (reason, Waits::default())).collect(),
        ..Summary::default()
    }
}
