//! What the controller remembers of one workload between reconciles.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use jiff::Timestamp;
use thin_vec::ThinVec;

use crate::{
    cluster::index::SourceUpdate,
    controller::{
        assumed::Assumed,
        job::{Lane, Trigger},
    },
    model::{
        change::{bulletin::Unwritten, status::WaitReason},
        digest::{Digest, Tag},
        notice::{Notice, Reason},
        workload::kinds::Counts,
    },
    rules::{protection::Protection, reconcile::Notes},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Before jitter, which can double it.
const LAST_RETRY: Duration = Duration::from_secs(15);
/// A write that timed out may yet appear, so its slot is not given away at the first failure.
const FAILURES_BEFORE_YIELDING: u32 = 3;
/// Failures that go on for longer are told to the workload's owner, whatever their cause.
const HICCUP: Duration = Duration::from_secs(5);

/// The controller's state for one workload. Losing it costs time, and [`Notes`] says what else.
/// There is one for each workload in the cluster, so its lists, which are mostly empty, are thin.
#[derive(Default)]
pub struct Memory {
    /// The [`tag`](crate::model::lease::backlog::tag) of its uid.
    pub uid: Tag,
    pub phase: Phase,
    /// `None` unless it is tracked.
    pub protection: Option<Protection>,
    /// Its annotations do not tell yet of all that has been seen.
    pub is_behind: bool,
    pub notes: Notes,
    /// Its pods, as it last counted them.
    pub counts: Counts,
    /// Its template, and the most pods that have been up to date, and also available, under it.
    pub template: Option<Digest>,
    pub best: (u32, u32),
    /// It stands for its template but for the stamp and pins.
    pub release: Tag,
    /// When a dry run last showed that a write for the present change leaves its template alone.
    pub rehearsed: Option<Timestamp>,
    /// The changes to its sources that have not been taken into the notes yet, and when each arrived.
    pub updates: ThinVec<(Arc<SourceUpdate>, Timestamp)>,
    /// Why the status says that it waits, and since when.
    pub waiting: Option<(WaitReason, Timestamp)>,
    /// The quiet period that it is in, for the bulletin.
    pub quiet_period: Option<Box<Unwritten>>,
    /// None of its assumed annotations could be written.
    pub is_unrecorded: bool,
    /// The end of the quiet period that an Event has told of.
    pub announced_until: Timestamp,
    pub wake: Option<Timestamp>,
    /// The earliest time for the next check of its pods, or the next step of its reload.
    pub poll_at: Timestamp,
    /// The earliest time for a check of its pods that a decision waits for.
    pub check_at: Timestamp,
    /// The earliest time for the next confirmation.
    pub confirm_at: Timestamp,
    pub failing: Option<Box<Failing>>,
    pub assumed: Option<Box<Assumed>>,
    /// Standing warnings that already have their Event.
    pub reported: ThinVec<Notice>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Idle,
    /// With why, and since when, it has been suspect.
    Queued(Lane, Trigger, Instant),
    Running,
}

/// A run of failed jobs.
pub struct Failing {
    count: u32,
    since: Timestamp,
    backoff: ExponentialBackoff,
    pub retry_at: Timestamp,
    /// The refusal that has its Event, and since when.
    pub reported: Option<(Notice, Timestamp)>,
}

impl Memory {
    /// Whether its annotations say all there is to say. Only then can a change to keys that it does not
    /// read be passed over, since a change that waits may be known by all of its source's data.
    pub fn is_at_rest(&self) -> bool {
        self.phase == Phase::Idle
            && !self.is_behind
            && self.waiting.is_none()
            && self.notes.unwatched.is_none()
    }

    /// Ends a run of failures, and returns the Event that takes back a refusal.
    pub fn stop_failing(&mut self) -> Option<Notice> {
        self.failing.take()?.reported?;
        Some(Notice::new(Reason::WriteResumed, "restamp has no write left that is refused"))
    }
}

impl Failing {
    pub fn new(seed: u64, since: Timestamp) -> Box<Self> {
        let delays =
            ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LAST_RETRY);
        let backoff = delays.with_jitter().with_jitter_seed(seed).without_max_times().build();
        Box::new(Self { count: 0, since, backoff, retry_at: Timestamp::MIN, reported: None })
    }

    pub fn add(&mut self, now: Timestamp) {
        self.count = self.count.saturating_add(1);
        self.retry_at = now + self.backoff.next().unwrap_or(LAST_RETRY);
    }

    pub fn has_lasted(&self, now: Timestamp) -> bool {
        now >= self.since + HICCUP
    }

    /// Whether it should let others have its turn for now.
    pub fn yields(&self, now: Timestamp) -> bool {
        self.count >= FAILURES_BEFORE_YIELDING && now < self.retry_at
    }
}
