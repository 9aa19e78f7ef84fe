//! Records in the status why a change waits.

use jiff::Timestamp;

use super::{
    Purpose,
    effect::Effect,
    situation::{MAX_TEXT, Situation},
};
use crate::{
    model::{
        digest::Tag,
        notice::{Notice, Reason},
        status::{Status, WaitReason, Waiting, to_the_millisecond},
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
}

impl Wait {
    pub fn new(reason: WaitReason, message: String) -> Self {
        Self { reason, message, until: None, change: None }
    }

    pub fn behind(situation: &Situation, Obstacle { reason, why, until }: Obstacle) -> Self {
        // Naming the content makes each new value a new announcement.
        let change = (reason == WaitReason::Notify).then(|| situation.content());
        Self { reason, message: format!("{} changed, but {why}", situation.cause()), until, change }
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
            source: None,
            changes: Vec::new(),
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
        effect.wake = self.until.unwrap_or(Timestamp::MAX);
        if situation.status.waiting.as_ref() != Some(&waiting) {
            effect.purpose = Purpose::Wait(self.reason);
            if let Some(reason) = self.event() {
                effect.notices.push(Notice::new(reason, waiting.message).about(&situation.cause()));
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
