//! What the controller remembers of one workload between looks.

use std::time::Instant;

use jiff::Timestamp;

use crate::{
    cluster::Backoff,
    rules::{
        Name,
        digest::Digest,
        notice::Notice,
        quiet::Timer,
        status::WaitReason,
        workload::{Records, Workload},
    },
};

#[derive(Default)]
pub struct Memory {
    pub uid: Name,
    pub phase: Phase,
    pub tracked: bool,
    pub timer: Option<Timer>,
    /// Why the status says that it waits, and since when.
    pub waiting: Option<(WaitReason, Timestamp)>,
    pub wake: Option<Timestamp>,
    /// Something happened while its job ran.
    pub is_dirty: bool,
    pub failing: Option<Box<Failing>>,
    pub assumed: Option<Box<Assumed>>,
    /// Standing warnings that already have their Event.
    pub reported: Vec<Notice>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Idle,
    Queued(Instant),
    Running,
}

#[derive(Default)]
pub struct Failing {
    pub backoff: Backoff,
    pub retry_at: Timestamp,
    pub reported: Option<Notice>,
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
