//! A job: the requests that the queue wants made for one workload, and what came of them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::assumed::{self, Assumed};
use crate::{
    model::{
        change::{brake::Brakes, config::Config, new_value::NewValue, status::Status},
        digest::Key,
        source::{Sources, copy::Copy},
        workload::{
            Annotations, Workload,
            tracking::{Policy, Tracking, Untracked},
        },
    },
    rules::{
        pods::{self, PodCheck},
        quiet::Timer,
        reconcile::{self, Decision, Facts, Notes, PodTask, Purpose, Write},
        reload::Progress,
    },
};

/// Pods are checked often at first, and less as a rollout gets older.
pub const POD_CHECKS: std::ops::Range<Duration> = Duration::from_secs(1)..Duration::from_secs(15);

/// Most rollouts of a proven change are over by then, and need no check on the way.
const PROVEN_POD_CHECK: Duration = Duration::from_secs(5);

/// Why a workload is reconciled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// It, a source, its namespace or a brake changed.
    Watch,
    Timer,
    /// The scheduler gave it an answer.
    Turn,
    /// Its last job ended.
    Job,
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Actions, and checks of the pods of those in flight.
    Urgent,
    /// Bookkeeping, so that adopting a large cluster delays no rollout.
    Routine,
    /// Steps of reloads and evictions, which can take a minute each.
    Slow,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    Confirm,
    /// Confirm, and take one step of a reload or eviction.
    Step,
    CheckPods,
    /// Make the copies that its pods should get, and that do not exist.
    Recopy(Box<[Copy]>),
    Pod(Box<PodTask>),
}

/// A workload as the cache had it, and what to do about it.
pub struct Job {
    pub task: Task,
    pub lane: Lane,
    pub trigger: Trigger,
    pub workload: Arc<Workload>,
    pub tracking: Tracking,
    pub brakes: Arc<Brakes>,
    /// Reads that began before this may be older than the workload's ledger.
    pub not_before: Instant,
    pub notes: Notes,
    pub recent: Arc<Vec<NewValue>>,
    /// A write that says nothing new about the config, and so needs no read to confirm it.
    pub unread: Option<Box<Write>>,
    /// A dry run has just shown that a write leaves its template alone.
    pub is_rehearsed: bool,
    /// The jobs before it have been failing for longer than a hiccup lasts.
    pub keeps_failing: bool,
    pub pod_check: PodCheck,
    pub assumed: Option<Box<Assumed>>,
}

pub struct Done {
    pub ending: Ending,
    /// When to check its pods again.
    pub poll_in: Option<Duration>,
    /// The sources that the API server had, if it was asked.
    pub read: Option<Sources>,
}

/// How a job that did not fail ended.
pub enum Ending {
    Pods(pods::Report),
    Acted {
        assumed: Option<Box<Assumed>>,
        /// When to check its new pods.
        first_check: Duration,
    },
    Written {
        timer: Option<Timer>,
        assumed: Option<Box<Assumed>>,
        is_wait: bool,
    },
    /// The cache was wrong, or the time has not come.
    Unwritten {
        timer: Option<Timer>,
    },
    /// Something was done to a pod, so no earlier check of them holds.
    PodsChanged,
    /// A pod was not set aside or evicted: why, and whether that may pass.
    PodRefused(String, bool),
    /// A copy was refused, for this reason.
    Uncopied(String),
    /// The workload has changed or gone, and the index now knows.
    Overtaken,
}

impl Job {
    pub fn annotations(&self) -> &Annotations {
        assumed::annotations(&self.workload, self.assumed.as_deref())
    }

    pub fn config(&self, key: &Key, read: &Sources) -> Result<Config, Untracked> {
        let selection = self.tracking.selection.as_ref().map_err(|why| *why)?;
        Ok(Config::observe(key, &self.workload.id.namespace, selection, read))
    }

    /// Decides again, on config that was read from the API server.
    pub fn decide(
        &self,
        config: Result<&Config, Untracked>,
        policy: &Policy,
        progress: Option<&Progress>,
        now: Timestamp,
    ) -> Decision {
        let (Self { workload, tracking, brakes, notes, .. }, annotations) =
            (self, self.annotations());
        reconcile::decide(&Facts {
            workload,
            annotations,
            tracking,
            config,
            policy,
            brakes,
            notes,
            recent: &self.recent,
            progress,
            now,
        })
    }

    /// How a check of its pods ends.
    pub fn checked(&self, report: pods::Report, now: Timestamp) -> Done {
        let poll_in = check_interval(&self.workload.annotations, now);
        Done { ending: Ending::Pods(report), poll_in: Some(poll_in), read: None }
    }
}

impl Ending {
    pub fn written(
        write: &Write,
        timer: Option<Timer>,
        assumed: Option<Box<Assumed>>,
        now: Timestamp,
    ) -> Self {
        match write.purpose {
            purpose if purpose.is_action() => {
                Self::Acted { assumed, first_check: check_interval(&write.annotations, now) }
            }
            Purpose::Wait(_) => {
                Self::Written { timer: timer.map(Timer::reported), assumed, is_wait: true }
            }
            _ => Self::Written { timer, assumed, is_wait: false },
        }
    }
}

/// How long to leave a workload's pods alone.
fn check_interval(annotations: &Annotations, now: Timestamp) -> Duration {
    let Status { last, first_pod, waiting, .. } = Status::parse(annotations.status.as_deref());
    let is_proven = first_pod.is_none()
        && last.as_ref().is_some_and(|last| !last.canary && last.ended.is_none());
    let last = first_pod.map(|first| first.trial).or(last);
    let shortest = if is_proven { PROVEN_POD_CHECK } else { POD_CHECKS.start };
    let began = last.map(|last| last.at).or(waiting.map(|waiting| waiting.since)).unwrap_or(now);
    (now.duration_since(began).unsigned_abs() / 10).clamp(shortest, POD_CHECKS.end)
}
