//! The controller's decision: compare the ledger with the present, and say what to write, if anything.
//!
//! It is level-based. It runs on the cache to raise suspicion, and again on uncached reads to act.

use jiff::{SignedDuration, Timestamp};

use super::{
    config::{Config, Reading},
    ledger::{Change, Ledger, Stored, config_digest},
    notice::{Notice, Reason},
    quiet::Timer,
    settings::Settings,
    status::{Action, Last, Status, WaitReason, Waiting, to_the_millisecond},
    text::{clipped, listed},
    tracking::Untracked,
    workload::Records,
};

/// Tools delete and create a source within moments; a warning about that would be noise.
const MISSING_GRACE: SignedDuration = SignedDuration::from_secs(3);
/// Keeps the status annotation small whatever the names are.
const MAX_TEXT: usize = 1000;

pub struct Facts<'a> {
    pub records: &'a Records,
    pub settings: &'a Settings,
    pub config: Result<&'a Config, Untracked>,
    pub timer: Option<Timer>,
    pub now: Timestamp,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub write: Option<Write>,
    /// Decide again then, even if nothing happens.
    pub wake: Option<Timestamp>,
    /// Set while a change has not been acted on.
    pub timer: Option<Timer>,
    /// Standing problems, to be reported once.
    pub warnings: Vec<Notice>,
}

/// Stamp, ledger and status, to be changed in one write.
#[derive(Debug)]
pub struct Write {
    pub purpose: Purpose,
    pub records: Records,
    /// To be reported once the write has succeeded.
    pub notices: Vec<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The first ledger.
    Adopt,
    /// The ledger or status follows something that needs no restart.
    Record,
    /// The status says why a change waits.
    Hold(WaitReason),
    Act(Action),
    /// The workload is no longer tracked: its ledger and status go, and its stamp stays.
    Release,
}

impl Purpose {
    /// The `action` and `reason` of `restamp_actions_total`.
    pub fn labels(self) -> (&'static str, &'static str) {
        match self {
            Self::Adopt => ("adopt", "no-ledger"),
            Self::Record => ("record", "no-restart-needed"),
            Self::Hold(reason) => ("hold", reason.as_str()),
            Self::Act(Action::Rollout) => ("rollout", "config-changed"),
            Self::Release => ("release", "untracked"),
        }
    }
}

/// For a config from the cache, which lacks unwatched Secrets: one that was ignored is not missing.
pub fn excuse_unwatched(config: &mut Config, records: &Records) {
    if config.missing.is_empty() {
        return;
    }
    let Stored::Ledger(ledger) = Stored::parse(records.ledger.as_deref()) else { return };
    config.missing.retain(|missing| {
        !(missing.keys.is_empty() && ledger.ignores(&missing.source.to_string()))
    });
    for (source, reading) in &mut config.readings {
        if matches!(reading, Reading::Missing) && ledger.ignores(source) {
            *reading = Reading::Ignored;
        }
    }
}

pub fn decide(facts: &Facts) -> Decision {
    let stored = Stored::parse(facts.records.ledger.as_deref());
    let mut decision = match (facts.config, stored) {
        (Err(Untracked::NamespaceOff | Untracked::Deleting), _) => return Decision::default(),
        (_, Stored::Newer(version)) => {
            return Decision {
                warnings: vec![Notice::newer_ledger(version)],
                ..Decision::default()
            };
        }
        (Err(_), _) => {
            let records = Records { stamp: facts.records.stamp.clone(), ..Records::default() };
            Decision {
                write: write(facts, Purpose::Release, records, Vec::new()),
                ..Decision::default()
            }
        }
        (Ok(config), stored) => match stored.under(config.key_id) {
            Some(ledger) => Tracked::new(facts, config, &ledger).decide(),
            None => adopt(facts, config),
        },
    };
    let problems = facts.settings.problems.iter();
    decision
        .warnings
        .extend(problems.map(|problem| Notice::new(Reason::BadSetting, &problem.message)));
    decision
}

fn adopt(facts: &Facts, config: &Config) -> Decision {
    let ledger = Ledger::new(config, facts.records.stamp.as_deref());
    let records = Records { ledger: Some(ledger.encode()), ..facts.records.clone() };
    Decision { write: write(facts, Purpose::Adopt, records, Vec::new()), ..Decision::default() }
}

fn write(facts: &Facts, purpose: Purpose, records: Records, notices: Vec<Notice>) -> Option<Write> {
    (records != *facts.records).then_some(Write { purpose, records, notices })
}

/// A workload with a ledger that can be compared with the present.
struct Tracked<'a> {
    facts: &'a Facts<'a>,
    config: &'a Config,
    ledger: &'a Ledger,
    status: Status,
    changes: Vec<Change>,
}

impl<'a> Tracked<'a> {
    fn new(facts: &'a Facts, config: &'a Config, ledger: &'a Ledger) -> Self {
        let status = Status::parse(facts.records.status.as_deref());
        Self { facts, config, ledger, status, changes: ledger.changes(config) }
    }

    fn decide(&self) -> Decision {
        let Facts { settings, now, .. } = *self.facts;
        if self.changes.is_empty() && self.config.missing.is_empty() {
            return Decision {
                write: self.record(Purpose::Record, None, Vec::new()),
                ..Decision::default()
            };
        }
        let timer = Timer::observe(self.facts.timer, config_digest(self.config), now);
        let wait =
            |until| Decision { wake: Some(until), timer: Some(timer), ..Decision::default() };

        if !self.config.missing.is_empty() {
            let message = format!(
                "required config is missing, so new pods could not start and no rollout will begin: {}",
                listed(&self.config.missing)
            );
            let due = timer.due(settings.quiet_period.min(MISSING_GRACE), MISSING_GRACE);
            if now < due && self.waits_for() != Some(WaitReason::MissingSource) {
                return wait(due);
            }
            // No timer: what comes back gets a quiet period of its own.
            let write =
                self.hold(WaitReason::MissingSource, Reason::SourceMissing, &message, timer);
            return Decision { write, ..Decision::default() };
        }

        let due = timer.due(settings.quiet_period, settings.max_wait);
        if now < due {
            return wait(due);
        }
        let write = match settings.problems.iter().find(|problem| problem.holds) {
            Some(problem) => {
                let message = format!(
                    "{} changed, but the rollout is held: {}",
                    self.cause(),
                    problem.message
                );
                self.hold(WaitReason::BadSetting, Reason::BadSetting, &message, timer)
            }
            None => Some(self.rollout()),
        };
        Decision { write, timer: Some(timer), ..Decision::default() }
    }

    fn waits_for(&self) -> Option<WaitReason> {
        self.status.waiting.as_ref().map(|waiting| waiting.reason)
    }

    fn cause(&self) -> String {
        clipped(&listed(&self.changes), MAX_TEXT)
    }

    fn hold(
        &self,
        reason: WaitReason,
        event: Reason,
        message: &str,
        timer: Timer,
    ) -> Option<Write> {
        let before = self.status.waiting.as_ref();
        let waiting = Waiting {
            reason,
            message: clipped(message, MAX_TEXT),
            since: before.map_or(to_the_millisecond(timer.since()), |before| before.since),
            until: None,
        };
        let notice = (before != Some(&waiting)).then(|| Notice::new(event, &waiting.message));
        self.record(Purpose::Hold(reason), Some(waiting), Vec::from_iter(notice))
    }

    /// A write that leaves the template alone.
    fn record(
        &self,
        purpose: Purpose,
        waiting: Option<Waiting>,
        notices: Vec<Notice>,
    ) -> Option<Write> {
        let live = self.facts.records;
        let status = Status { waiting, ..self.status.clone() };
        let ledger = self.ledger.settled(self.config, live.stamp.as_deref());
        let records = Records {
            stamp: live.stamp.clone(),
            ledger: Some(ledger.encode()),
            status: if status == self.status { live.status.clone() } else { status.encode() },
        };
        write(self.facts, purpose, records, notices)
    }

    fn rollout(&self) -> Write {
        let (stamp, ledger) = self.ledger.rolled(self.config, self.facts.records.stamp.as_deref());
        let last = Last {
            action: Action::Rollout,
            at: to_the_millisecond(self.facts.now),
            cause: self.cause(),
        };
        let mut notices =
            vec![Notice::new(Reason::RolledOut, format!("rolling out: {} changed", last.cause))];
        let immutable: Vec<_> =
            self.changes.iter().filter(|c| c.was_immutable).map(|c| &c.source).collect();
        if !immutable.is_empty() {
            let message = format!(
                "{} was immutable, so nodes may still serve its old data to new pods; give new data a new name",
                listed(immutable)
            );
            notices.push(Notice::new(Reason::ImmutableReplaced, message));
        }
        let status = Status { last: Some(last), waiting: None };
        let records = Records { stamp, ledger: Some(ledger.encode()), status: status.encode() };
        Write { purpose: Purpose::Act(Action::Rollout), records, notices }
    }
}

#[cfg(test)]
mod tests;
