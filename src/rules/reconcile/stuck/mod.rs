//! Finds a pod that is down, and that only its deletion mends.
//!
//! | file | what keeps the pod down |
//! | --- | --- |
//! | [`held_up`] | its controller waits for it to turn ready before it goes on with a rollout |
//! | [`left_behind`] | it read a value that has been replaced since, and no rollout is coming |
//! | [`pinned`] | a restart gives it other config than its successor would get |

mod held_up;
mod left_behind;
mod pinned;

use jiff::{SignedDuration, Timestamp};

use super::situation::Situation;
use crate::{
    model::workload::{
        pins::Repin,
        pod::{Removal, ordinal},
        vitals::Vitals,
    },
    rules::{pacing::Need, pods::Report},
};

/// The kubelet restarts a container after five minutes at the latest.
const LONG_BACK_OFF: SignedDuration = SignedDuration::from_mins(4);

/// What to do about the pods of one workload that are stuck, or may be.
pub struct Stuck {
    /// The pod to delete.
    pub pod: Option<Removal>,
    /// What has to be in the ledger before a pod is deleted.
    pub repin: Option<Repin>,
    pub need: Need,
    pub wake: Timestamp,
}

impl Default for Stuck {
    fn default() -> Self {
        Self { pod: None, repin: None, need: Need::None, wake: Timestamp::MAX }
    }
}

impl Stuck {
    fn on(pod: &Vitals) -> Self {
        Self { pod: Some(pod.removal()), ..Self::default() }
    }

    fn needing(need: Need) -> Self {
        Self { need, ..Self::default() }
    }

    fn waking_at(wake: Timestamp) -> Self {
        Self { wake, ..Self::default() }
    }

    fn or(self, other: Self) -> Self {
        let (need, wake) = (self.need.max(other.need), self.wake.min(other.wake));
        Self { need, wake, ..if self.pod.is_some() { self } else { other } }
    }
}

pub fn find(situation: &Situation) -> Stuck {
    let first = held_up::find(situation).unwrap_or_else(|| left_behind::in_back_off(situation));
    first.or(left_behind::stranded(situation)).or(pinned::find(situation))
}

/// An ordered controller makes no pod again but this one.
fn first_unready(report: &Report) -> Option<&Vitals> {
    report.pods().filter(|pod| !pod.is_ready()).min_by_key(|pod| ordinal(&pod.name))
}
