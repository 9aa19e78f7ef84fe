//! The controller's decision: compare the ledger with the present, and say what to write, if anything.
//!
//! It is level-based. It runs on the cache to raise suspicion, and again on uncached reads to act.

mod act;
mod adopt;
mod carried;
mod effect;
mod first_pod;
mod follow;
mod inspection;
mod next;
mod pending;
mod pins;
mod purpose;
mod retry;
mod rollback;
mod situation;
mod stuck;
mod tracked;
mod wait;

use std::sync::Arc;

use jiff::Timestamp;
use thin_vec::ThinVec;

pub use self::{
    act::choose,
    purpose::{Motive, Purpose},
    wait::release_command,
};
use super::{
    pacing::{Answer, Member, Pending, Stage},
    pods,
    pods::PodCheck,
    quiet::Timer,
    reload::{Mode, Progress},
};
use crate::model::{
    Name,
    change::{
        brake::Brakes,
        config::Config,
        first_pod::Way,
        ledger::Stored,
        new_value::NewValue,
        status::{Outcome, WaitReason},
        timeline::Observation,
    },
    digest::{Digest, Tag},
    lease::backlog::Backlog,
    notice::Notice,
    workload::{
        Annotations, Workload,
        pod::{PodId, Removal},
        tracking::{Limits, Policy, Tracking, Untracked},
    },
};

/// All that one decision is made from.
pub struct Facts<'a> {
    pub workload: &'a Workload,
    /// Its own, unless the controller only pretends to have written some.
    pub annotations: &'a Annotations,
    pub tracking: &'a Tracking,
    pub config: Result<&'a Config, Untracked>,
    pub policy: &'a Policy,
    pub brakes: &'a Brakes,
    pub notes: &'a Notes,
    /// The present values of the keys in its namespace that have changed lately.
    pub recent: &'a [NewValue],
    /// What a step of its reload or eviction has just found.
    pub progress: Option<&'a Progress>,
    pub now: Timestamp,
}

/// What the controller carries from one decision to the next. Losing `versions` can cost a rollout.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// Set while a change has not been acted on.
    pub timer: Option<Timer>,
    /// The copies that are gone, of those that it could go back to or that its pods' old pins name.
    pub gone_copies: Box<[Name]>,
    /// Why a copy that its pods should get was refused, and when.
    pub refused_copy: Option<Box<(String, Timestamp)>>,
    /// Why a pod could not be set aside or evicted.
    pub refused_pod: Option<Box<Refusal>>,
    /// When a user changed its template, or created it. Long ago once that release is complete.
    pub released: Timestamp,
    /// Boxed, like the next, since most workloads have neither.
    pub turn: Option<Box<Turn>>,
    pub report: Option<Box<pods::Report>>,
    /// When its pods last came, went or changed readiness, or when it was first seen.
    pub pods_moved: Timestamp,
    /// When its rollout last got further than before, or when it was first seen.
    pub progressed: Timestamp,
    /// When a pod of its template first turned ready. Long ago if that was before this term.
    pub first_ready: Timestamp,
    /// The last template that its controller was seen to have taken up.
    pub observed: Option<Digest>,
    /// When one of its sources was last seen to change, or when it was first seen.
    pub sources_moved: Timestamp,
    /// The versions of its sources that watches have delivered and the ledger may lack.
    pub versions: ThinVec<(Name, Observation)>,
    /// What an earlier leader may have missed, until its ledger has allowed for that.
    pub unwatched: Option<Unwatched>,
    /// It was created in an enabled namespace, and the webhook never saw it.
    pub missed_creation: bool,
}

/// A run of refusals to set a pod aside, or to evict it.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub why: String,
    /// The answer may change by itself, as a disruption budget's does.
    pub may_pass: bool,
    pub since: Timestamp,
    pub last: Timestamp,
}

/// Something to do to one pod, which is left alone if its uid is another by then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodTask {
    /// Only for a pod that is not ready.
    Delete(Removal),
    Evict(Removal),
    /// With the time after which the pod that stands in for it is created.
    SetAside(PodId, Timestamp),
    /// Whichever pod is aside.
    GiveBack,
}

/// The end of an earlier leader's term, in seconds since the epoch.
#[derive(Clone, Debug, Default)]
pub struct Unwatched {
    /// It may not have seen the versions from then on.
    pub since: i64,
    /// It had seen the versions from then on, and not yet put all of them in ledgers.
    pub unsaved_since: i64,
    /// How far its watches had got, if it had nothing left to record for this workload.
    pub settled: Option<Arc<Backlog>>,
}

impl Notes {
    /// When its pods were last checked.
    pub fn checked(&self) -> Timestamp {
        self.report.as_ref().map(|report| report.at).unwrap_or_default()
    }

    /// Drops what the ledger now says, or has no need to.
    pub fn forget_past(&mut self) {
        self.versions = ThinVec::new();
        self.unwatched = None;
        self.missed_creation = false;
    }
}

/// Pacing's answer to a workload that is ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub answer: Answer,
    /// The ids of the keys and values that it was given for.
    pub values: Vec<(Tag, Tag)>,
    /// Whether it was given to a workload that counts as a trial. One that was broken then, and is
    /// healthy now, has to ask again.
    pub proves: bool,
    /// Likewise, how it could have a first pod then, and whether it asked to try the values again.
    pub first_pod: (Option<Way>, bool),
    /// For `Go`, when to start, which spreads out those that are let go together. Otherwise, when it was given.
    pub start: Timestamp,
}

impl Turn {
    pub fn new(answer: Answer, pending: &Pending, start: Timestamp) -> Self {
        let values = pending.values.iter().map(|value| (value.key_id(), value.id)).collect();
        let first_pod = (pending.first_pod, pending.retries.is_empty());
        Self { answer, values, proves: pending.proves(), first_pod, start }
    }

    /// Whether this turn is still valid. A canary's carries over to later values of the same keys,
    /// so that a key which never rests is tried at last.
    pub fn is_for(&self, pending: &Pending, limits: &Limits) -> bool {
        let is_among = |value: &NewValue| self.values.iter().any(|(key, _)| *key == value.key_id());
        let is_same =
            self.values.iter().map(|(_, id)| *id).eq(pending.values.iter().map(|value| value.id));
        pending.stage == Stage::Ready
            && self.proves == pending.proves()
            && self.first_pod == (pending.first_pod, pending.retries.is_empty())
            && match self.answer {
                Answer::Go { .. } if limits.canaries == 0 => true,
                Answer::Go { canary: true, .. } => pending.values.iter().all(is_among),
                _ => is_same,
            }
    }
}

/// Why a decision is what it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Why {
    #[default]
    Untracked,
    NewerLedger,
    NoLedger,
    Unchanged,
    Settling,
    AwaitingTurn,
    Waiting(WaitReason),
    Changed,
    Failed,
    InPlace,
}

/// What to do about one workload.
#[derive(Debug, Default)]
pub struct Decision {
    pub why: Why,
    pub write: Option<Write>,
    /// Decide again then, even if nothing happens.
    pub wake: Option<Timestamp>,
    pub timer: Option<Timer>,
    /// What pacing is to know of it.
    pub member: Member,
    /// Check its pods, and decide again.
    pub pod_check: Option<PodCheck>,
    /// That check may find that no pod is older than the ledger's unverified sources.
    pub is_verifying: bool,
    /// The change that is in its quiet period, and when that ends.
    pub settling: Option<(String, Timestamp)>,
    /// The stored ledger has, or needs none of, what the notes say of its sources' past.
    pub is_past_stored: bool,
    /// Do this once nothing is left to write.
    pub pod_task: Option<Box<PodTask>>,
    /// Take a step of this, and decide again.
    pub step: Option<Mode>,
    /// Standing problems, to be reported once.
    pub warnings: Vec<Notice>,
}

impl Decision {
    /// Whether the workload's annotations do not tell yet of all that is known, or about to be.
    pub fn is_behind(&self) -> bool {
        self.write.is_some()
            || matches!(self.why, Why::Settling | Why::AwaitingTurn)
            || self.is_verifying
            || self.pod_task.is_some()
    }
}

/// Stamp, pins, ledger and status, to be changed in one write.
#[derive(Debug)]
pub struct Write {
    pub purpose: Purpose,
    pub annotations: Annotations,
    /// It says something new about the config, which only a read from the API server may.
    pub needs_read: bool,
    /// To be reported once the write has succeeded.
    pub notices: Vec<Notice>,
    /// How the last action ended, if this write is the first to say so.
    pub outcome: Option<Outcome>,
}

pub fn decide(facts: &Facts) -> Decision {
    let only = |why, purpose, annotations| {
        let write =
            Write { purpose, annotations, needs_read: true, notices: Vec::new(), outcome: None };
        Decision {
            why,
            write: Some(write).filter(|write| write.annotations != *facts.annotations),
            ..Decision::default()
        }
    };
    let mut decision = match (facts.config, Stored::parse(facts.annotations.ledger.as_deref())) {
        (Err(Untracked::NamespaceOff | Untracked::Deleting | Untracked::OwnedByWorkload), _) => {
            Decision::default()
        }
        (_, Stored::Newer(version)) => Decision {
            why: Why::NewerLedger,
            warnings: vec![Notice::newer_ledger(version)],
            ..Decision::default()
        },
        // Its owner may be a stamped workload that hands its annotations down, and would put them back.
        (Err(Untracked::Owned), _) => Decision::default(),
        (Err(_), _) => only(
            Why::Untracked,
            Purpose::Untrack,
            Annotations { ledger: None, status: None, ..facts.annotations.clone() },
        ),
        (Ok(config), stored) => match stored.under(config.key_id) {
            Some(ledger) => tracked::decide(facts, config, ledger),
            // The timer tells the next attempt, too, that a change was settling.
            None => Decision {
                timer: facts.notes.timer,
                ..only(Why::NoLedger, Purpose::Adopt, adopt::annotations(facts, config))
            },
        },
    };
    decision.warnings.extend(facts.tracking.warnings.iter().cloned());
    decision.warnings.extend(facts.config.iter().flat_map(|config| config.warnings()));
    decision
}

#[cfg(test)]
mod tests;
