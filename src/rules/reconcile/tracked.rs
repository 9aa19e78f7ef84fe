//! The decision for a workload whose ledger can be compared with the present.

use jiff::{SignedDuration, Timestamp};

use super::{Decision, Facts, Purpose, Write, act, follow, gates};
use crate::{
    model::{
        config::Config,
        digest::{Hash, Tag},
        ledger::{Change, Ledger, config_digest},
        notice::{Notice, Reason},
        status::{Outcome, Status, WaitReason, Waiting, to_the_millisecond},
        text::{clipped, listed},
        workload::Records,
    },
    rules::{pacing::Attempt, quiet::Timer},
};

/// Tools delete and create a source within moments; a warning about that would be noise.
const MISSING_GRACE: SignedDuration = SignedDuration::from_secs(3);
/// These two keep the status annotation small whatever changed.
const MAX_TEXT: usize = 1000;
const MAX_IDS: usize = 16;

/// Each step edits `status` and `decision`; [`Self::decide`] then sees whether there is anything to write.
pub(super) struct Tracked<'a> {
    pub facts: &'a Facts<'a>,
    pub config: &'a Config,
    pub ledger: &'a Ledger,
    pub changes: Vec<Change>,
    pub status: Status,
    pub decision: Decision,
    pub notices: Vec<Notice>,
    pub purpose: Purpose,
    /// The stamp and ledger, once pods have been given the present config.
    pub delivered: Option<(Option<Box<str>>, Ledger)>,
}

/// Why a change has to wait.
pub(super) struct Wait {
    pub reason: WaitReason,
    pub message: String,
    pub until: Option<Timestamp>,
    pub change: Option<Tag>,
}

impl Wait {
    pub fn new(reason: WaitReason, message: String) -> Self {
        Self { reason, message, until: None, change: None }
    }
}

impl<'a> Tracked<'a> {
    pub fn new(facts: &'a Facts, config: &'a Config, ledger: &'a Ledger) -> Self {
        Self {
            facts,
            config,
            ledger,
            changes: ledger.changes(config),
            status: Status::parse(facts.records.status.as_deref()).believable_at(facts.now),
            decision: Decision::default(),
            notices: Vec::new(),
            purpose: Purpose::Record,
            delivered: None,
        }
    }

    pub fn decide(mut self) -> Decision {
        let before = self.status.clone();
        follow::last_action(&mut self);
        if !self.config.missing.is_empty() {
            self.wait_for_sources();
        } else if self.changes.is_empty() && self.status.run.is_none() {
            self.rest();
        } else {
            self.pursue();
        }
        self.conclude(&before)
    }

    /// The ledger is current, though the pods may not be.
    fn rest(&mut self) {
        let last = self
            .status
            .last
            .clone()
            .filter(|last| matches!(last.outcome, Some(Outcome::Blocked | Outcome::Stuck)));
        let Some(last) = last else { return self.status.waiting = None };
        let why = match (last.outcome, self.facts.workload.health.stall) {
            (Some(Outcome::Stuck), _) => {
                "a broken pod keeps the rollout from starting; delete it".into()
            }
            (_, Some(stall)) => stall.to_string(),
            (_, None) => "the rollout has not finished".into(),
        };
        self.wait(Wait::new(
            WaitReason::CannotMove,
            format!("{} changed, and pods still hold the old: {why}", last.cause),
        ));
    }

    fn wait_for_sources(&mut self) {
        let grace = self.facts.tracking.settings.quiet_period.min(MISSING_GRACE);
        let timer = Timer::observe(
            self.facts.notes.timer,
            config_digest(self.config),
            self.facts.now,
            grace,
        );
        let due = timer.due(grace, MISSING_GRACE);
        // Once it is reported the timer goes, so that what comes back gets a quiet period of its own.
        if self.waits_for() != Some(WaitReason::MissingSource) {
            self.decision.timer = Some(timer);
            if self.facts.now < due {
                return self.wake_at(due);
            }
        }
        let missing = listed(&self.config.missing);
        let message = format!(
            "required config is missing, so new pods could not start and no rollout will begin: {missing}"
        );
        self.wait(Wait::new(WaitReason::MissingSource, message));
    }

    fn pursue(&mut self) {
        let (settings, digest) = (&self.facts.tracking.settings, config_digest(self.config));
        if self.status.run.is_some_and(|run| run.config == digest) {
            return match gates::brake(self) {
                Some(wait) => self.wait(wait),
                None => act::continue_in_place(self),
            };
        }
        let timer =
            Timer::observe(self.facts.notes.timer, digest, self.facts.now, settings.quiet_period);
        self.decision.timer = Some(timer);
        let due = timer.due(settings.quiet_period, settings.max_wait);
        if self.facts.now < due {
            return self.wake_at(due);
        }
        if let Some(start) = gates::pass(self, due) {
            act::begin(self, start);
        }
    }

    pub fn wait(&mut self, wait: Wait) {
        let before = self.status.waiting.take();
        let first_seen = self.facts.notes.timer.map_or(self.facts.now, |timer| timer.since());
        let waiting = Waiting {
            reason: wait.reason,
            message: clipped(&wait.message, MAX_TEXT),
            since: before.as_ref().map_or(to_the_millisecond(first_seen), |before| before.since),
            until: wait.until,
            change: wait.change,
            content: (wait.reason == WaitReason::Halted).then(|| {
                let same_halt = before.as_ref().filter(|before| before.change == wait.change);
                same_halt.and_then(|before| before.content).unwrap_or_else(|| self.content())
            }),
        };
        let event = match wait.reason {
            WaitReason::MissingSource => Some(Reason::SourceMissing),
            WaitReason::BadSetting => Some(Reason::BadSetting),
            WaitReason::Notify => Some(Reason::ConfigChanged),
            WaitReason::Halted => Some(Reason::Halted),
            _ => None,
        };
        if before.as_ref() != Some(&waiting) {
            self.purpose = Purpose::Hold(wait.reason);
            self.notices.extend(
                event.map(|reason| Notice::new(reason, &waiting.message).about(&self.cause())),
            );
        }
        gates::watch_certificate(self, wait.reason);
        wait.until.inspect(|until| self.wake_at(*until));
        self.status.waiting = Some(waiting);
    }

    pub fn waits_for(&self) -> Option<WaitReason> {
        self.status.waiting.as_ref().map(|waiting| waiting.reason)
    }

    pub fn wake_at(&mut self, time: Timestamp) {
        if time < Timestamp::MAX {
            self.decision.wake = Some(self.decision.wake.map_or(time, |wake| wake.min(time)));
        }
    }

    pub fn cause(&self) -> String {
        match &self.status.last {
            // A revert in the middle of a reload: the ledger never moved, and some pods did.
            Some(last) if self.changes.is_empty() => last.cause.clone(),
            _ => clipped(&listed(&self.changes), MAX_TEXT),
        }
    }

    /// Stands for every new value that waits.
    pub fn content(&self) -> Tag {
        Hash::of(self.changes.iter().flat_map(|change| &change.ids))
    }

    /// Each source's first ids come first, so that a source with many changed keys crowds out no other.
    pub fn change_ids(&self) -> Vec<Tag> {
        let ranked = self.changes.iter().flat_map(|change| change.ids.iter().copied().enumerate());
        let mut ids: Vec<(usize, Tag)> = ranked.collect();
        ids.sort();
        ids.into_iter().take(MAX_IDS).map(|(_, id)| id).collect()
    }

    fn conclude(self, before: &Status) -> Decision {
        let Self { facts, status, mut decision, purpose, notices, .. } = self;
        let live = facts.records;
        let (stamp, ledger) = self.delivered.unwrap_or_else(|| {
            (live.stamp.clone(), self.ledger.settled(self.config, live.stamp.as_deref()))
        });
        let text = if status == *before { live.status.clone() } else { status.encode() };
        let records = Records { stamp, ledger: Some(ledger.encode()), status: text };
        // While a change settles, a write for the ledger alone would only race the one that follows.
        let can_wait = decision.timer.is_some() && status == *before && status.waiting.is_none();

        let outcome = |status: &Status| status.last.as_ref().and_then(|last| last.outcome);
        // An action that is yet to be written holds its slot as a candidate.
        let last = if matches!(purpose, Purpose::Act(..)) { &before.last } else { &status.last };
        decision.attempt = last.as_ref().and_then(|last| {
            Some(Attempt {
                at: last.at,
                changes: last.changes.clone(),
                outcome: last.outcome?,
                proves: last.proves,
            })
        });
        if records != *live && !can_wait {
            let outcome = outcome(&status).filter(|now| Some(*now) != outcome(before));
            decision.write = Some(Write { purpose, records, notices, outcome });
        }
        decision
    }
}
