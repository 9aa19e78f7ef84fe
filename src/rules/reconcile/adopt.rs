//! The annotations of a workload that has no ledger under the present key. Adopting restarts nothing.

use std::collections::BTreeSet;

use super::{Facts, situation::content};
use crate::model::{
    Name,
    change::{
        config::{Config, Reading},
        ledger::{Ledger, Stored, content_of},
        status::{Status, WaitReason},
    },
    workload::Annotations,
};

pub fn annotations(facts: &Facts, config: &Config) -> Annotations {
    let (live, created) = (facts.annotations, facts.workload.created);
    let mut ledger = Ledger::new(config, live.stamp.as_deref()).with_pins_of(config);
    ledger = match facts.notes.missed_creation {
        true => ledger.doubting(config, created),
        false => ledger.adopting(config, created),
    };
    let mut annotations = live.clone();
    if let Stored::Ledger(former) = Stored::parse(live.ledger.as_deref()) {
        let mut status = Status::parse(live.status.as_deref());
        let is_declined =
            status.waiting.as_ref().is_some_and(|w| w.reason == WaitReason::RolledBack);
        let lacking = lacking(facts, config, former, &status);
        ledger = ledger.lacking(config, &lacking, is_declined);
        // A halt knows its change by digests, which are others under this key.
        if let Some(halted) = status.waiting.as_mut().and_then(|waiting| waiting.content.as_mut()) {
            *halted = content(&ledger.changes(config));
            annotations.status = status.encode_over(live.status.as_deref());
        }
    }
    Annotations { ledger: Some(ledger.encode()), ..annotations }
}

/// The sources whose change was waiting when the key of the `former` ledger was replaced. Its digests
/// can no longer be compared with the present, but they can with each other.
fn lacking(facts: &Facts, config: &Config, former: Ledger, status: &Status) -> BTreeSet<Name> {
    let reason = status.waiting.as_ref().map(|waiting| waiting.reason);
    if reason.is_none() && facts.notes.timer.is_none() {
        return BTreeSet::new();
    }
    let former = former.with_versions(&facts.notes.versions);
    let pending = former.pending_sources();
    // These wait with no change to deliver.
    if !pending.is_empty()
        || matches!(
            reason,
            Some(WaitReason::CannotMove | WaitReason::CannotStart | WaitReason::MissingSource)
        )
    {
        return pending;
    }
    // Some pods hold other content than the ledger, or the change is to a source with no timeline.
    let undated = config.readings.iter().filter(|(source, reading)| {
        matches!(reading, Reading::Data(data) if content_of(source, data).is_none())
    });
    let suspects: BTreeSet<Name> =
        former.past().timelines.keys().chain(undated.map(|(source, _)| source)).cloned().collect();
    // A folded ledger names no source.
    if suspects.is_empty() { config.readings.keys().cloned().collect() } else { suspects }
}
