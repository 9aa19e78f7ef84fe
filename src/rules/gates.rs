//! The gates that a settled change passes before it may take its turn: brakes, `notify`, others'
//! releases and schedules.
//!
//! The controller and the command line both ask here, so they cannot disagree.

use jiff::{SignedDuration, Timestamp};

use crate::model::{
    change::{
        ledger::Change,
        status::{Last, Status, WaitReason},
    },
    settings::{OnChange, Settings},
    workload::{Workload, kinds::Promotion},
};

/// With less than this left on a certificate, windows and intervals give way.
pub const CERTIFICATE_MARGIN: SignedDuration = SignedDuration::from_hours(24);

/// This many changes in a row that each come with a rollout are taken for a loop.
pub const LOOP_STREAK: u8 = 3;
const MAX_LOOP_DELAY: SignedDuration = SignedDuration::from_hours(24);

/// What the gates look at, for one workload.
pub struct Gates<'a> {
    pub workload: &'a Workload,
    pub status: &'a Status,
    pub settings: &'a Settings,
    /// The pause that covers it, in words.
    pub pause: Option<String>,
    /// When that pause ends by itself.
    pub paused_until: Option<Timestamp>,
    /// How many actions in a row, with this one, its own rollouts have caused.
    pub streak: u8,
    pub changes: &'a [Change],
    /// A person has released its present wait.
    pub is_released: bool,
    /// The changes may cure what an earlier one broke.
    pub is_repair: bool,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Passage {
    /// With the time at which its window closes.
    Open {
        until: Timestamp,
    },
    Closed(Obstacle),
}

/// What keeps a change waiting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub reason: WaitReason,
    /// It completes "the config changed, but ...".
    pub why: String,
    /// When it ends by itself.
    pub until: Option<Timestamp>,
}

impl Obstacle {
    pub fn new(reason: WaitReason, why: impl Into<String>) -> Self {
        Self { reason, why: why.into(), until: None }
    }
}

impl Gates<'_> {
    pub fn check(&self) -> Passage {
        if let Some(obstacle) = self.brake() {
            return Passage::Closed(obstacle);
        }
        if self.settings.on_change == OnChange::Notify && !self.is_released {
            let why = format!(
                "restamp.dev/on-change is notify; restart it yourself, or run restamp release {}",
                self.workload.id.as_arguments()
            );
            return Passage::Closed(Obstacle::new(WaitReason::Notify, why));
        }
        if let Some(release) = self.other_release().filter(|_| !self.is_released) {
            let reason = if release.is_moving() {
                WaitReason::OtherRelease
            } else {
                WaitReason::StoppedRelease
            };
            return Passage::Closed(Obstacle::new(reason, release.to_string()));
        }
        if self.is_released || self.is_repair {
            return Passage::Open { until: Timestamp::MAX };
        }
        self.slowed().map_or_else(|| self.schedule(), Passage::Closed)
    }

    /// The release that a new stamp would restart, resume or override. One that brought nothing but
    /// config is restamp's to replace once it has failed.
    fn other_release(&self) -> Option<Promotion> {
        let release = self.workload.health.promotion?;
        let has_failed = matches!(release, Promotion::Aborted | Promotion::Unpromoted)
            || self.status.last.as_ref().is_some_and(Last::is_failing);
        (!(has_failed && is_config_only(self.workload, self.status))).then_some(release)
    }

    fn last_action(&self) -> Option<Timestamp> {
        self.status.last.as_ref().map(|last| last.at)
    }

    fn slowed(&self) -> Option<Obstacle> {
        let doublings = self.streak.checked_sub(LOOP_STREAK)?.min(24);
        let delay = self
            .settings
            .quiet_period
            .max(SignedDuration::from_secs(1))
            .saturating_mul(2 << doublings);
        // A trial that has its verdict goes on to its rollout at once.
        let overtaken = self.status.first_pod.as_ref().filter(|first| first.config.is_none());
        let since = self.last_action().max(overtaken.map(|first| first.trial.at))?;
        let until = since.checked_add(delay.min(MAX_LOOP_DELAY)).ok()?;
        let why = "its own rollouts keep changing its config, so each waits twice as long as the last; name the key in restamp.dev/ignore";
        (self.now < until)
            .then(|| Obstacle { until: Some(until), ..Obstacle::new(WaitReason::Slowed, why) })
    }

    /// A bad setting, a pause or a hold. Neither a release nor a repair passes these.
    pub fn brake(&self) -> Option<Obstacle> {
        if let Some(problem) = self.settings.problems.iter().find(|problem| problem.holds) {
            let why = format!("the rollout is held: {}", problem.message);
            return Some(Obstacle::new(WaitReason::BadSetting, why));
        }
        if let Some(pause) = &self.pause {
            return Some(Obstacle {
                until: self.paused_until,
                ..Obstacle::new(WaitReason::Paused, pause)
            });
        }
        let held_until = self.settings.held_until;
        (self.now < held_until).then(|| Obstacle {
            until: (held_until < Timestamp::MAX).then_some(held_until),
            ..Obstacle::new(WaitReason::Hold, "restamp.dev/hold is set")
        })
    }

    fn schedule(&self) -> Passage {
        let Self { settings, now, .. } = *self;
        let mut rested = now;
        if let Some(last) = self.last_action()
            && !settings.min_interval.is_zero()
        {
            rested = now.max(last.saturating_add(settings.min_interval).unwrap_or(now));
        }
        let opening = settings.window.around(rested);
        let latest = certificate_deadline(self.changes).unwrap_or(Timestamp::MAX);
        let until = rested.max(opening.start).min(latest);
        if until <= now {
            return Passage::Open { until: opening.end };
        }
        let obstacle = if rested > now {
            Obstacle::new(WaitReason::MinInterval, "restamp.dev/min-interval has not passed")
        } else {
            Obstacle::new(WaitReason::Window, "restamp.dev/window is closed")
        };
        Passage::Closed(Obstacle { until: Some(until), ..obstacle })
    }
}

/// When the pods need the newer certificate that is among these changes.
pub fn certificate_deadline(changes: &[Change]) -> Option<Timestamp> {
    let expires = changes.iter().filter_map(|change| change.expires).min()?;
    expires.checked_sub(CERTIFICATE_MARGIN).ok()
}

/// Whether its template differs from that of its stable pods in nothing but the stamp and pins.
pub fn is_config_only(workload: &Workload, status: &Status) -> bool {
    let last = status.last.as_ref();
    workload.health.promotion.is_none()
        || workload.health.is_config_only
        || last.is_some_and(|last| last.config_only && last.release == Some(workload.release))
}
