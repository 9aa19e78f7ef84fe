//! Follows the last action to its outcome.

use jiff::{SignedDuration, Timestamp};

use super::Facts;
use crate::{
    model::{
        kinds::{Release, Stall},
        notice::{Notice, Reason},
        pod::MAX_SKEW,
        status::{Action, Last, Outcome, to_the_millisecond},
    },
    rules::pods::{Broken, Report},
};

/// How long a workload that was already unhealthy keeps a slot, and a broken pod has to be replaced.
const SHORT_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);
/// After this long without progress, a rollout holds a slot only of its own namespace.
const STALL: SignedDuration = SignedDuration::from_mins(1);

/// How much a decision needs a check of the pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    #[default]
    None,
    /// Now and then, to see them crash.
    Watch,
    /// Before it can go on.
    Now,
}

/// Where an action stands now.
pub struct Followed {
    pub outcome: Outcome,
    /// Why it has just failed.
    pub failure: Option<String>,
    pub notice: Option<Notice>,
    pub is_stalled: bool,
    /// Flagger is analysing it.
    pub is_analysed: bool,
    pub pods: Need,
    pub wake: Timestamp,
}

impl From<Outcome> for Followed {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            failure: None,
            notice: None,
            is_stalled: false,
            is_analysed: false,
            pods: Need::None,
            wake: Timestamp::MAX,
        }
    }
}

impl Followed {
    /// `last` as it is to be stored.
    pub fn applied_to(&self, last: &Last, now: Timestamp) -> Last {
        let mut last = Last { outcome: Some(self.outcome), ..last.clone() };
        if self.outcome == Outcome::Healthy
            && last.action == Action::Rollout
            && last.reads.is_some()
        {
            last.ended.get_or_insert(to_the_millisecond(now));
            last.failure = None;
        }
        last.analysed |= self.is_analysed;
        last.failure = self.failure.clone().or(last.failure);
        last
    }
}

struct Follower<'a> {
    facts: &'a Facts<'a>,
    last: &'a Last,
    /// The last check of its pods, if they have not moved since.
    report: Option<&'a Report>,
}

/// `None` if the action was taken with pacing off, and so is not followed.
pub fn follow(facts: &Facts, last: &Last, report: Option<&Report>) -> Option<Followed> {
    let (outcome, follower) = (last.outcome?, Follower { facts, last, report });
    if matches!(outcome, Outcome::Unproven | Outcome::Unknown) {
        return Some(outcome.into());
    }
    // A plain rollout goes on trying its values under a new image. A verdict on that image is none on them.
    let is_rereleased = last.release.is_some_and(|release| release != facts.workload.release)
        && (outcome == Outcome::Healthy || facts.workload.health.is_judged);
    let is_superseded = is_rereleased
        || last.stamp != facts.records.stamp
        || last.reads.is_some_and(|reads| reads != facts.workload.reads());
    Some(match outcome {
        // What it showed still holds. An undo in particular does not make a bad config good.
        Outcome::Healthy | Outcome::Failed | Outcome::TimedOut if is_superseded => outcome.into(),
        _ if is_superseded => Outcome::Unproven.into(),
        Outcome::Running if last.action != Action::Rollout => follower.in_place(),
        _ if last.action != Action::Rollout => outcome.into(),
        _ => follower.rollout(outcome),
    })
}

impl Follower<'_> {
    fn rollout(&self, outcome: Outcome) -> Followed {
        let (facts, last, health) = (self.facts, self.last, self.facts.workload.health);
        let is_under_way = matches!(outcome, Outcome::Running | Outcome::TimedOut);
        if let Some(release) = health.release.filter(|_| health.is_observed && last.proves)
            && matches!(outcome, Outcome::Running | Outcome::Blocked)
        {
            return self.judged(release);
        }
        let watched_until = last.ended.unwrap_or(last.at) + facts.policy.pacing.timeout;
        match (outcome, health.stall) {
            // Pods can be ready for a while before they start to crash.
            (Outcome::Healthy, None)
                if last.proves && !self.has_all_pods() && facts.now < watched_until =>
            {
                self.crash().unwrap_or(Followed { pods: Need::Watch, ..outcome.into() })
            }
            (Outcome::Healthy, _) | (Outcome::Failed, Some(Stall::NoReplicas)) => outcome.into(),
            (_, Some(Stall::NoReplicas)) => Outcome::Unproven.into(),
            _ if health.is_observed && health.is_complete => self.soak(outcome),
            (_, Some(_)) if is_under_way => Outcome::Blocked.into(),
            (Outcome::Running, _) => self.crash().unwrap_or_else(|| self.unfinished()),
            (Outcome::TimedOut, _) => self.crash().unwrap_or(outcome.into()),
            _ => outcome.into(),
        }
    }

    /// Another controller takes it through its steps, for as long as those last, and gives the verdict.
    fn judged(&self, release: Release) -> Followed {
        let (facts, last) = (self.facts, self.last);
        let stalls_at = last.at.max(facts.notes.progressed) + STALL;
        match release {
            Release::Aborted if facts.workload.id.kind.is_knative_service() => {
                self.failed(Outcome::Failed, "Knative gave up on its new revision")
            }
            Release::Aborted => {
                self.failed(Outcome::Failed, "Argo Rollouts aborted it or gave up on it")
            }
            Release::Unpromoted if last.analysed => {
                self.failed(Outcome::Failed, "Flagger rolled it back")
            }
            Release::Unpromoted => {
                self.until(last.at + facts.policy.pacing.timeout, Outcome::Unproven)
            }
            Release::Paused => Outcome::Blocked.into(),
            Release::Stepping | Release::Analysing => self.crash().unwrap_or(Followed {
                is_stalled: facts.now >= stalls_at,
                is_analysed: release == Release::Analysing,
                pods: Need::Watch,
                wake: if facts.now < stalls_at { stalls_at } else { Timestamp::MAX },
                ..Outcome::Running.into()
            }),
        }
    }

    /// Whether as many pods are available as can be expected: all, or as many as before.
    fn has_all_pods(&self) -> bool {
        let health = self.facts.workload.health;
        health.is_complete
            || self.last.ready.is_some_and(|before| before > 0 && health.counts.ready >= before)
    }

    /// Its pods are up. A canary, or one that had failed, has to stay so with no restart.
    fn soak(&self, outcome: Outcome) -> Followed {
        let (facts, last) = (self.facts, self.last);
        if outcome != Outcome::Failed && !last.canary && facts.workload.health.is_complete {
            return Outcome::Healthy.into();
        }
        let restarted =
            self.report.and_then(|report| report.restarted_new).unwrap_or(Timestamp::MIN);
        let trusted = facts.notes.pods_moved.max(last.at).max(restarted)
            + facts.tracking.settings.canary_soak;
        if facts.now < trusted {
            let waiting = if outcome == Outcome::Running { self.running() } else { outcome.into() };
            return Followed { wake: waiting.wake.min(trusted), is_stalled: false, ..waiting };
        }
        let Some(report) = self.report.filter(|report| report.at >= trusted) else {
            return Followed { pods: Need::Now, ..outcome.into() };
        };
        match &report.holdings {
            _ if report.broken_new.is_some() && last.proves => {
                self.crash().filter(|_| outcome != Outcome::Failed).unwrap_or(outcome.into())
            }
            // Its pods were given something else, so their health says nothing of these values.
            Some(holdings) if holdings.lingering > 0 && self.is_present() => {
                Outcome::Unproven.into()
            }
            _ => Outcome::Healthy.into(),
        }
    }

    /// Whether the values that it delivered are still the present ones.
    fn is_present(&self) -> bool {
        self.last.changes.iter().all(|id| self.facts.recent.iter().any(|value| value.id == *id))
    }

    /// It has neither finished nor crashed.
    fn unfinished(&self) -> Followed {
        let (facts, last, is_ordered) = (self.facts, self.last, self.facts.workload.is_ordered);
        // One that was short of pods before cannot be expected to get them all.
        if last.proves
            && self.has_all_pods()
            && facts.workload.health.is_observed
            && self.report.is_some_and(|report| report.ready_new > 0)
        {
            let soaked = self.soak(Outcome::Running);
            return Followed { pods: soaked.pods.max(Need::Watch), ..soaked };
        }
        let running = Followed {
            pods: if last.proves || is_ordered { Need::Watch } else { Need::None },
            ..self.running()
        };
        let (true, Some(pod)) =
            (is_ordered, self.report.and_then(|report| report.broken_old.as_ref()))
        else {
            return running;
        };
        let due = last.at + SHORT_TIMEOUT.min(facts.policy.pacing.timeout);
        if facts.now < due {
            return Followed { wake: running.wake.min(due), ..running };
        }
        let message = format!(
            "{} with the old config, and its controller waits for it to turn ready; delete that pod",
            pod.description
        );
        Followed {
            notice: Some(Notice::new(Reason::PodStuck, message).about(&last.cause)),
            ..Outcome::Stuck.into()
        }
    }

    /// Being slow is not failing, so the timeout counts from its last progress.
    fn running(&self) -> Followed {
        let (facts, last, timeout) = (self.facts, self.last, self.facts.policy.pacing.timeout);
        if !last.proves {
            return self.until(last.at + timeout.min(SHORT_TIMEOUT), Outcome::Unproven);
        }
        let progressed = last.at.max(facts.notes.progressed);
        let soak = if self.has_all_pods() {
            facts.tracking.settings.canary_soak
        } else {
            SignedDuration::ZERO
        };
        // One that was short of pods may lack room for new ones, whatever its config.
        let ending = if last.ready.is_some_and(|before| before > 0) {
            Outcome::Unproven
        } else {
            Outcome::TimedOut
        };
        let followed = self.until(progressed + timeout + soak, ending);
        if followed.outcome == Outcome::TimedOut {
            return self.failed(Outcome::TimedOut, &format!("it made no progress for {timeout:#}"));
        }
        if facts.now < progressed + STALL {
            return Followed { wake: followed.wake.min(progressed + STALL), ..followed };
        }
        Followed { is_stalled: true, ..followed }
    }

    /// A reload or an eviction finds its own failures, so a long one only gives up its slot.
    fn in_place(&self) -> Followed {
        let timeout = self.facts.policy.pacing.timeout;
        let timeout = if self.last.proves { timeout } else { timeout.min(SHORT_TIMEOUT) };
        self.until(self.last.at.max(self.facts.notes.progressed) + timeout, Outcome::Unproven)
    }

    fn until(&self, deadline: Timestamp, ending: Outcome) -> Followed {
        if self.facts.now >= deadline {
            ending.into()
        } else {
            Followed { wake: deadline, ..Outcome::Running.into() }
        }
    }

    /// A workload that was broken before fails nothing by being broken after.
    fn crash(&self) -> Option<Followed> {
        if !self.last.proves {
            return None;
        }
        let health = self.facts.workload.health;
        // Conditions have whole seconds, and an earlier one belongs to an earlier rollout.
        let has_given_up = health.is_observed
            && self.last.ready.is_none_or(|before| before == 0)
            && health.failed_at.is_some_and(|at| at.as_second() >= self.last.at.as_second());
        // A revert can return to a revision that still has a pod which crashed on the reverted value.
        // A user's rollout may have begun long before restamp dated it.
        let is_of_this_rollout = |pod: &&Broken| {
            self.last.by_user || pod.last_attempt.as_second() >= self.last.at.as_second() - MAX_SKEW
        };
        let broken = self.report.and_then(|report| report.broken_new.as_ref());
        let broken = broken.filter(is_of_this_rollout).map(|pod| &*pod.description);
        Some(self.failed(
            Outcome::Failed,
            broken.or(has_given_up.then_some("its controller gave up on it"))?,
        ))
    }

    fn failed(&self, outcome: Outcome, why: &str) -> Followed {
        let cause = &self.last.cause;
        let message =
            format!("the rollout failed after {cause} changed: {why}; fix or revert the config");
        let notice = Notice::new(Reason::RolloutFailed, message).about(cause);
        Followed { failure: Some(why.into()), notice: Some(notice), ..outcome.into() }
    }
}
