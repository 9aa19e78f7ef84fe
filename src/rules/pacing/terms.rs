//! The terms on which a trial begins: which values it tries, and which a failure would count against.

use super::{Fitness, MAX_ON_TRIAL};
use crate::{
    model::{
        change::{
            new_value::NewValue,
            status::{Crash, Last, Outcome},
        },
        digest::Tag,
        workload::Workload,
    },
    rules::pods::Report,
};

/// It keeps the status small.
const MAX_SICK: usize = 16;

/// How a workload stands as it takes some values.
pub struct Terms<'a> {
    pub workload: &'a Workload,
    pub fitness: Fitness,
    /// Others wait for the outcome.
    pub canary: bool,
    /// The values that are new to its template.
    pub values: &'a [NewValue],
    /// The ids of the values of its last trial that its new pods still get.
    pub present: &'a [Tag],
    pub report: Option<&'a Report>,
}

impl Terms<'_> {
    /// `new` as a trial of all the values that its pods get and that the workload has never been
    /// healthy on: the new ones, and those that the trial `before` left open.
    pub fn apply(&self, mut new: Last, before: Option<&Last>) -> Last {
        let before = before.filter(|before| before.is_open());
        let is_kept =
            |id: &Tag| self.present.contains(id) && self.values.iter().all(|v| v.id != *id);
        let kept = before.iter().flat_map(|before| before.tried()).filter(|(_, id)| is_kept(id));
        let kept: Vec<(Tag, Tag)> = kept.take(MAX_ON_TRIAL).collect();
        let own = self.values.iter().map(|value| (value.key_id(), value.id));
        (new.keys, new.changes) = own.chain(kept.iter().copied()).unzip();
        new.proves = self.fitness.can_prove();
        new.canary = self.canary;
        let down = self.report.iter().flat_map(|report| report.pods()).filter(|pod| pod.is_down());
        // Where all are down, the trouble is not any pod's own.
        let has_healthy = self.workload.health.counts.ready > 0;
        new.sick = down.map(|pod| pod.place).take(if has_healthy { MAX_SICK } else { 0 }).collect();
        let Some(before) = before else { return new };

        let repairs = self.values.iter().filter(|value| is_victim(before, value, self.workload));
        let suspects = kept.iter().map(|(_, id)| *id).filter(|id| before.is_victim_of(*id));
        new.repairs = repairs.map(|value| value.id).chain(suspects).collect();
        new.canary |= before.canary && !kept.is_empty();
        if !(before.soaked || before.rolled_back) {
            new.since = before.since.or(Some(before.at));
        }
        if before.changes.iter().any(|id| new.changes.contains(id)) {
            new.retries = before.retries.saturating_add(before.retry.is_some().into());
        }
        // The pods that its last trial took down were not sick before.
        if before.can_blame() {
            new.sick.retain(|place| before.sick.contains(place));
        }
        // With nothing replaced, a failure goes on, unless the workload is well for now.
        let is_same = !kept.is_empty() && kept.len() == before.changes.len() && !before.rolled_back;
        if is_same && before.is_failing() && new.outcome.is_some() {
            // No pod has outlasted anything on the new values.
            let crash = before.crash.map(|crash| Crash { outlasted: false, ..crash });
            new.crash = crash.map(|crash| Crash { at: new.at, is_loop: false, ..crash });
            if !(new.proves && before.has_failed()) {
                (new.outcome, new.crash) = (before.outcome, crash);
                new.failure.clone_from(&before.failure);
            }
        }
        new
    }
}

/// Whether an earlier value of the same key broke the workload, and has not been made good. Under
/// other images, a failure may no longer be that value's.
pub fn is_victim(last: &Last, value: &NewValue, workload: &Workload) -> bool {
    let earlier = last.tried().find(|(key, _)| *key == value.key_id());
    let is_blamed = match earlier {
        Some((_, id)) => last.is_victim_of(id),
        None => last.is_failing() && last.proves && has_tried_key_of(last, value),
    };
    is_blamed && last.images.is_none_or(|images| images == workload.images)
}

/// Whether this value may cure the workload, whoever is to blame for its state.
pub fn is_cure(last: &Last, value: &NewValue) -> bool {
    last.is_failing() && !last.rolled_back && has_tried_key_of(last, value)
}

/// Whether the workload is a canary of this key still, so that it takes the key's next value too.
pub fn is_canary(last: &Last, value: &NewValue) -> bool {
    let is_trying =
        last.canary && last.proves && last.outcome == Some(Outcome::Running) && !last.soaked;
    (is_trying || last.retry.is_some()) && has_tried_key_of(last, value)
}

/// The first release names no keys but in the cause.
fn has_tried_key_of(last: &Last, value: &NewValue) -> bool {
    last.keys.contains(&value.key_id())
        || (last.keys.is_empty() && !last.changes.is_empty() && last.names(&value.source))
}
