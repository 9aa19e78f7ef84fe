//! A tracked workload's ledger, set beside the present config.

use jiff::SignedDuration;

use super::{Facts, inspection::Inspection};
use crate::{
    model::{
        change::{
            config::Config,
            ledger::{Change, Ledger},
            new_value::NewValue,
            status::{Outcome, Status, WaitReason},
            timeline::Timeline,
        },
        digest::{Hash, Tag},
        text::{clipped, listed},
        workload::{pins::Pins, vitals::Vitals},
    },
    rules::{gates::Gates, pacing::terms, pods::Report},
};

/// It keeps the status annotation small whatever changed.
pub const MAX_TEXT: usize = 1000;

/// A program that writes its config when it starts does so this soon after it is ready.
const ECHO_SECONDS: i64 = 10;

/// What every step of one decision reads. No step changes it.
pub struct Situation<'a> {
    pub facts: &'a Facts<'a>,
    pub config: &'a Config,
    pub ledger: &'a Ledger,
    /// What pods lack: sources that differ from the ledger, or else those that some pod holds otherwise.
    pub changes: Vec<Change>,
    /// The changes are of the second kind.
    pub is_lingering: bool,
    /// The new values among the changes.
    pub values: Vec<NewValue>,
    pub inspection: Inspection,
    /// The last check of its pods, if they have not moved since.
    pub report: Option<&'a Report>,
    /// With the last action's outcome brought up to date.
    pub status: Status,
}

/// A digest of every new value in these changes.
pub fn content(changes: &[Change]) -> Tag {
    Hash::of(changes.iter().flat_map(|change| &change.ids))
}

impl Situation<'_> {
    pub fn waits_for(&self) -> Option<WaitReason> {
        self.status.waiting.as_ref().map(|waiting| waiting.reason)
    }

    /// Whether its counts may leave out a ready pod, which is aside or was given back within `lag`.
    pub fn has_pod_aside(&self, lag: SignedDuration) -> bool {
        self.status
            .first_pod
            .as_ref()
            .is_some_and(|first| first.has_pod_aside(self.facts.now - lag))
    }

    /// Its pods as of the last check, even if they have moved since.
    pub fn last_seen_pods(&self) -> impl Iterator<Item = &Vitals> + Clone {
        self.facts.notes.report.iter().flat_map(|report| report.pods())
    }

    /// Whether one of the copies that these pins name is gone.
    pub fn has_lost_copy(&self, pins: &Pins) -> bool {
        pins.0.values().any(|copy| self.facts.notes.gone_copies.contains(copy))
    }

    /// Whether no missing source or brake keeps restamp from replacing its pods.
    pub fn is_free_to_act(&self) -> bool {
        self.config.missing.is_empty() && self.gates(false).brake().is_none()
    }

    /// Whether its last trial is failing, and a key of that trial has another value now.
    pub fn may_cure(&self) -> bool {
        let mut values = self.values.iter();
        self.status.last.as_ref().is_some_and(|last| values.any(|it| terms::is_cure(last, it)))
    }

    /// The sources and keys that changed, in words.
    pub fn cause(&self) -> String {
        match &self.status.last {
            // A revert in the middle of a reload: the ledger never moved, and some pods did.
            Some(last) if self.changes.is_empty() => last.cause.clone(),
            _ => clipped(&listed(&self.changes), MAX_TEXT),
        }
    }

    /// The timelines of the sources that changed.
    pub fn timelines(&self) -> impl Iterator<Item = &Timeline> {
        self.ledger.timelines_of(&self.changes)
    }

    /// A digest of every new value that waits.
    pub fn content(&self) -> Tag {
        content(&self.changes)
    }

    /// How many changes in a row, with this one, have come to the same key during or right after a rollout.
    /// A change that overtakes the soak of a first pod counts too.
    pub fn streak(&self) -> u8 {
        let of_first_pod = self.status.first_pod.as_ref().map_or(0, |first| match first.config {
            Some(_) => first.trial.streak,
            None if first.trial.outcome == Some(Outcome::Unproven) => {
                first.trial.streak.saturating_add(1)
            }
            None => 0,
        });
        of_first_pod.max(self.echoes())
    }

    /// Like [`Self::streak`], without those that overtook a first pod.
    fn echoes(&self) -> u8 {
        let (facts, Some(last)) = (self.facts, &self.status.last) else { return 0 };
        if self.waits_for() == Some(WaitReason::Slowed) {
            return last.streak.saturating_add(1);
        }
        let is_rolling =
            last.outcome == Some(Outcome::Running) && !facts.workload.health.is_complete;
        let moved = if is_rolling { facts.now } else { facts.notes.pods_moved };
        let ended = last.ended.map_or(moved, |ended| ended.min(moved));
        let is_in_rollout =
            |second| (last.at.as_second()..=ended.as_second() + ECHO_SECONDS).contains(&second);
        let is_echo = |value: &NewValue| {
            let timeline = self.ledger.past().timelines.get(&value.source);
            last.keys.contains(&value.key_id())
                && timeline.is_some_and(|timeline| is_in_rollout(timeline.last_change()))
        };
        let has_pods = facts.workload.health.counts.ready > 0;
        let is_echoed = last.outcome.is_some()
            && !last.by_user
            && !last.has_failed()
            && has_pods
            && self.values.iter().any(is_echo);
        if is_echoed { last.streak.saturating_add(1) } else { 0 }
    }

    pub fn gates(&self, is_repair: bool) -> Gates<'_> {
        let Facts { workload, tracking, brakes, now, .. } = *self.facts;
        let pause = brakes.pause(&workload.id, now);
        let waiting = self.status.waiting.as_ref();
        Gates {
            workload,
            status: &self.status,
            settings: &tracking.settings,
            paused_until: pause.as_ref().and_then(|pause| pause.until),
            pause: pause.map(|pause| format!("{}; run {}", pause.description, pause.cure)),
            changes: &self.changes,
            is_released: waiting.is_some_and(|wait| brakes.releases_wait(&workload.id, wait.since)),
            is_repair,
            streak: self.streak(),
            now,
        }
    }
}
