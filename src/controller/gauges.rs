//! The gauges that summarise what waits. They are zero on a replica that does not lead.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::queue::Memory;
use crate::{
    model::{notice::Reason, status::WaitReason},
    ops::metrics::Metrics,
};

/// A wait that the status annotation cannot record.
const FAILING: &str = "failing";

pub fn publish<'a>(
    metrics: &Metrics,
    workloads: impl Iterator<Item = &'a Memory>,
    in_flight: usize,
) {
    let now = Timestamp::now();
    let reasons = WaitReason::ALL.iter().map(|reason| reason.as_str()).chain([FAILING]);
    let mut waits: BTreeMap<&str, (i64, Timestamp)> =
        reasons.map(|reason| (reason, (0, now))).collect();
    let (mut tracked, mut expiring, mut halted) = (0, 0, BTreeSet::new());
    for memory in workloads {
        tracked += i64::from(memory.tracked);
        expiring += i64::from(
            memory.reported.iter().any(|notice| notice.reason == Reason::CertificateExpiring),
        );
        if let Some((WaitReason::Halted, _, change)) = memory.waiting {
            halted.insert(change);
        }
        let (reason, since) = match (memory.waiting, memory.notes.timer) {
            (_, Some(timer)) if memory.failing.is_some() => (FAILING, timer.since()),
            (Some((reason, since, _)), _) => (reason.as_str(), since),
            (None, Some(timer)) => (WaitReason::QuietPeriod.as_str(), timer.since()),
            (None, None) => continue,
        };
        waits
            .entry(reason)
            .and_modify(|(count, oldest)| (*count, *oldest) = (*count + 1, since.min(*oldest)));
    }
    metrics.tracked_workloads.set(tracked);
    metrics.expiring_certificates.set(expiring);
    metrics.halted_changes.set(halted.len() as i64);
    metrics.rollouts_in_flight.set(in_flight as i64);
    for (reason, (count, oldest)) in waits {
        metrics.stale_workloads.get_or_create(&[("reason", reason)]).set(count);
        metrics
            .oldest_wait_seconds
            .get_or_create(&[("reason", reason)])
            .set(now.duration_since(oldest).as_secs());
    }
}
