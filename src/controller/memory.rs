//! What the controller remembers of one workload between looks.

use std::time::Instant;

use jiff::Timestamp;

use crate::{
    cluster::Backoff,
    model::{
        Name,
        digest::{Digest, Tag},
        notice::Notice,
        status::WaitReason,
        workload::{Records, Workload},
    },
    rules::reconcile::Notes,
};

/// A write that timed out may yet appear, so its slot is not given away at the first failure.
const FAILURES_BEFORE_YIELDING: u32 = 3;

#[derive(Default)]
pub struct Memory {
    pub uid: Name,
    pub phase: Phase,
    /// Something happened while its job ran.
    pub is_dirty: bool,
    pub tracked: bool,
    pub notes: Notes,
    /// Why the status says that it waits, since when, and for which change.
    pub waiting: Option<(WaitReason, Timestamp, Option<Tag>)>,
    pub wake: Option<Timestamp>,
    /// The earliest time for the next look at its pods, or the next step of its reload.
    pub poll_at: Timestamp,
    /// The earliest time for the next confirmation.
    pub confirm_at: Timestamp,
    pub failing: Option<Box<Failing>>,
    pub assumed: Option<Box<Assumed>>,
    /// Standing warnings that already have their Event.
    pub reported: Vec<Notice>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Idle,
    /// Since when it has been suspect.
    Queued(Lane, Instant),
    Running,
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Actions, and looks at the pods of those in flight.
    Urgent,
    /// Bookkeeping, so that adopting a large cluster delays no rollout.
    Routine,
    /// Steps of reloads and evictions, which can take a minute each.
    Slow,
}

#[derive(Default)]
pub struct Failing {
    pub count: u32,
    pub backoff: Backoff,
    pub retry_at: Timestamp,
    pub reported: Option<Notice>,
}

impl Failing {
    /// Whether it should let others have its turn for now.
    pub fn yields(&self, now: Timestamp) -> bool {
        self.count >= FAILURES_BEFORE_YIELDING && now < self.retry_at
    }
}

/// Records that were not written, under `--observe` or because writing them would have rolled pods.
///
/// Going on as if they had been means that a later change is still noticed.
#[derive(Clone)]
pub struct Assumed {
    pub records: Records,
    stored: Records,
    template: Digest,
}

impl Assumed {
    pub fn new(workload: &Workload, records: Records) -> Box<Self> {
        Box::new(Self { records, stored: workload.records.clone(), template: workload.template })
    }
}

/// The records to reason from. Assumed ones lapse when the template or the stored ones change.
pub fn records<'a>(workload: &'a Workload, assumed: Option<&'a Assumed>) -> &'a Records {
    assumed
        .filter(|assumed| {
            assumed.template == workload.template && assumed.stored == workload.records
        })
        .map_or(&workload.records, |assumed| &assumed.records)
}
