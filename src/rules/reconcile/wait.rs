//! Notes in the status why a change waits.

use jiff::Timestamp;

use super::{
    Purpose,
    effect::Effect,
    situation::{MAX_TEXT, Situation},
};
use crate::{
    model::{
        change::{
            config_change::ANY_KEY,
            ledger::Change,
            new_value::NewValue,
            status::{Status, WaitReason, Waiting, to_the_millisecond},
        },
        digest::Tag,
        notice::{Notice, Reason},
        settings::pattern::Pattern,
        text::clipped,
    },
    rules::gates::{CERTIFICATE_MARGIN, Obstacle, certificate_deadline},
};

/// Why a change has to wait.
pub struct Wait {
    pub reason: WaitReason,
    pub message: String,
    pub until: Option<Timestamp>,
    pub change: Option<Tag>,
    /// The values that it waits behind, all of one source.
    pub behind: Vec<NewValue>,
}

impl Wait {
    pub fn new(reason: WaitReason, message: String) -> Self {
        Self { reason, message, until: None, change: None, behind: Vec::new() }
    }

    pub fn behind(situation: &Situation, Obstacle { reason, why, until }: Obstacle) -> Self {
        // Naming the content makes each new value a new announcement.
        let change = (reason == WaitReason::Notify).then(|| situation.content());
        Self {
            reason,
            message: format!("{} changed, but {why}", situation.cause()),
            until,
            change,
            behind: Vec::new(),
        }
    }

    /// A wait that the scheduler has asked for.
    pub fn for_turn(situation: &Situation, reason: WaitReason, behind: &[NewValue]) -> Self {
        let id = &situation.facts.workload.id;
        let why = match (reason, behind.first()) {
            (WaitReason::Halted, Some(value)) => {
                let keys = behind.iter().map(|value| value.key.clone()).filter(|key| key != ANY_KEY).collect();
                let halted = Change { source: value.source.clone(), keys, ..Change::default() };
                let what = if behind.len() == situation.values.len() { "the change".into() } else { format!("it waits behind the change to {halted}, which") };
                let command = release_command(&id.namespace, &value.source).unwrap_or(format!("restamp release {}", id.as_arguments()));
                format!("{what} is halted, because it broke other workloads or was rolled back; fix or revert it, or run {command}")
            }
            (WaitReason::Wave, _) => "a reader in a lower wave has not succeeded with it yet".into(),
            (WaitReason::Canary, _) => "its canaries have not proven it yet".into(),
            (WaitReason::DisruptionBudget, _) => "another workload under its PodDisruptionBudget is rolling out".into(),
            _ => "as many rollouts are in flight as --max-rollouts, its namespace's share and the successes so far allow".to_owned(),
        };
        let change = behind.first().map(|value| value.id);
        Self {
            change,
            behind: behind.to_vec(),
            ..Self::behind(situation, Obstacle::new(reason, why))
        }
    }

    /// As the status stores it. A wait that only changes its reason keeps its start.
    pub fn stored(&self, situation: &Situation) -> Waiting {
        let (facts, before) = (situation.facts, situation.status.waiting.as_ref());
        let first_seen = facts.notes.timer.map_or(facts.now, |timer| timer.since());
        Waiting {
            reason: self.reason,
            message: clipped(&self.message, MAX_TEXT),
            since: before.map_or(to_the_millisecond(first_seen), |before| before.since),
            until: self.until,
            change: self.change,
            source: self.behind.first().map(|value| value.source.clone()),
            changes: self.behind.iter().map(|value| value.id).collect(),
            content: (self.reason == WaitReason::Halted).then(|| {
                let same_halt = before.filter(|before| before.change == self.change);
                same_halt.and_then(|before| before.content).unwrap_or_else(|| situation.content())
            }),
        }
    }

    pub fn effect(&self, situation: &Situation) -> Effect {
        let waiting = self.stored(situation);
        let mut effect =
            Effect::of(Status { waiting: Some(waiting.clone()), ..situation.status.clone() });
        effect.wake = self.until.filter(|at| situation.facts.now < *at).unwrap_or(Timestamp::MAX);
        if situation.status.waiting.as_ref() != Some(&waiting) {
            effect.purpose = Purpose::Wait(self.reason);
            if let Some(reason) = self.event() {
                let notice = Notice::new(reason, waiting.message);
                // A halt is announced once for its change, and only the Event is for this workload.
                effect.notices.push(if reason == Reason::Halted {
                    notice
                } else {
                    notice.about(&situation.cause())
                });
            }
        }
        if let Some(deadline) = certificate_deadline(&situation.changes)
            && self.reason.needs_person()
        {
            if situation.facts.now < deadline {
                effect.wake = effect.wake.min(deadline);
            } else {
                effect.warnings.push(self.expiry_alarm(deadline).about(&situation.cause()));
            }
        }
        effect
    }

    fn event(&self) -> Option<Reason> {
        match self.reason {
            WaitReason::MissingSource => Some(Reason::SourceMissing),
            WaitReason::BadSetting => Some(Reason::BadSetting),
            WaitReason::Notify => Some(Reason::ConfigChanged),
            WaitReason::Halted => Some(Reason::Halted),
            WaitReason::Slowed => Some(Reason::RolloutLoop),
            _ => None,
        }
    }

    fn expiry_alarm(&self, deadline: Timestamp) -> Notice {
        let message = format!(
            "its pods hold a certificate that expires at {}, and the newer one waits: {}",
            deadline + CERTIFICATE_MARGIN,
            self.reason.as_str()
        );
        Notice::new(Reason::CertificateExpiring, message)
    }
}

/// The command that releases one source's halt. `None` for a glob or a folded ledger, which name no source.
pub fn release_command(namespace: &str, source: &str) -> Option<String> {
    let source = Pattern::parse(source).ok()?.exact()?;
    Some(format!("restamp release -n {namespace} {source}"))
}
