//! Reloading in place and evicting: what to do in which container, and to which pod next.

mod action;
pub mod batch;
pub mod files;
pub mod helper;
mod plan;
pub mod pod;
pub mod record;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::{
    action::{Action, Actions, Endpoint, Port, Signal, is_action_key},
    plan::{Plan, Targets, WhyRoll, plan},
};
use super::{digest::Digest, status::to_the_millisecond};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Reload,
    Evict,
}

/// What one step of a reload or eviction came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Working {
        message: String,
        retry_in: Duration,
    },
    /// `unverified` of the `pods` were reloaded without proof that they had the new files.
    Done {
        pods: usize,
        unverified: usize,
    },
    /// This cannot be done in place; a rollout can still deliver the change.
    FallBack(String),
    /// The change itself broke a pod. Further steps do nothing unless that pod recovers.
    Failed(String),
}

/// One unfinished reload or eviction. It lives in the workload's status until the ledger advances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// When the first pod may have been taken past the ledger.
    pub began: Timestamp,
    /// The config that pods are being brought to. It can change again on the way.
    pub config: Digest,
    /// When `config` became the aim.
    pub since: Timestamp,
}

impl Run {
    /// The run that aims at `config`, carrying on from an unfinished one if there is any.
    pub fn continued(unfinished: Option<Self>, config: Digest, now: Timestamp) -> Self {
        let now = to_the_millisecond(now);
        match unfinished {
            Some(run) if run.config == config => run,
            Some(run) => Self { config, since: now, ..run },
            None => Self { began: now, config, since: now },
        }
    }

    /// Pods created from this time on start with the config. Creation times are whole seconds.
    pub fn fresh_from(&self) -> Timestamp {
        let next = whole_second(self.since).checked_add(SignedDuration::from_secs(1));
        next.unwrap_or(Timestamp::MAX)
    }

    /// Whether a pod created then may have started with a config that the run has since left.
    pub fn was_under_way_at(&self, created: Timestamp) -> bool {
        self.began != self.since && created >= whole_second(self.began)
    }
}

fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests;
