//! The gauges that summarise what waits.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::memory::Memory;
use crate::{ops::metrics::Metrics, rules::status::WaitReason};

/// Waits that the status annotation does not record.
const QUIET: &str = "quiet-period";
const FAILING: &str = "failing";

pub fn publish<'a>(metrics: &Metrics, workloads: impl Iterator<Item = &'a Memory>, now: Timestamp) {
    let reasons = WaitReason::ALL.map(WaitReason::as_str).into_iter().chain([QUIET, FAILING]);
    let mut waits: BTreeMap<&str, (i64, Timestamp)> =
        reasons.map(|reason| (reason, (0, now))).collect();
    let mut tracked = 0;
    for memory in workloads {
        tracked += i64::from(memory.tracked);
        let (reason, since) = match (memory.waiting, memory.timer) {
            (_, Some(timer)) if memory.failing.is_some() => (FAILING, timer.since()),
            (Some((reason, since)), _) => (reason.as_str(), since),
            (None, Some(timer)) => (QUIET, timer.since()),
            (None, None) => continue,
        };
        waits
            .entry(reason)
            .and_modify(|(count, oldest)| (*count, *oldest) = (*count + 1, since.min(*oldest)));
    }
    metrics.tracked_workloads.set(tracked);
    for (reason, (count, oldest)) in waits {
        metrics.stale_workloads.get_or_create(&[("reason", reason)]).set(count);
        metrics
            .oldest_wait_seconds
            .get_or_create(&[("reason", reason)])
            .set(now.duration_since(oldest).as_secs());
    }
}
