//! A release that another controller takes through steps and analyses: Argo Rollouts, or Flagger.

use serde_json::Value;

use super::{Health, Stall};
use crate::model::json::Lenient;

/// Where a release stands that has not been promoted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Promotion {
    #[error("Argo Rollouts is in the middle of a release")]
    Stepping,
    #[error("its release is paused until somebody promotes or aborts it")]
    Paused,
    #[error(
        "its release was aborted or has failed, and a new stamp would start that again; undo or retry it"
    )]
    Aborted,
    #[error("Flagger is analysing a release")]
    Analysing,
    /// Flagger has yet to begin its analysis, or has rolled it back.
    #[error(
        "Flagger has not promoted its last release, and a new stamp would try that again; revert or fix it"
    )]
    Unpromoted,
}

impl Promotion {
    /// Whether it ends by itself.
    pub fn is_moving(self) -> bool {
        matches!(self, Self::Stepping | Self::Analysing)
    }
}

impl Health {
    /// With what an Argo Rollout says of its release. Full counts prove nothing while an analysis may
    /// still abort it, and old pods may stay long after it has been promoted.
    pub(super) fn under_argo(self, object: &Value) -> Self {
        let (status, strategy) = (&object["status"], &object["spec"]["strategy"]);
        let steps = strategy["canary"]["steps"].items();
        let is_manual =
            |step: &Value| step["pause"].is_object() && step["pause"]["duration"].is_null();
        let is_switched_by_hand = strategy["blueGreen"]["autoPromotionEnabled"] == false;
        let health = Self {
            is_judged: true,
            needs_promotion: is_switched_by_hand || steps.iter().any(is_manual),
            ..self
        };
        let stable = status["stableRS"].text();
        if stable.is_empty() {
            return health;
        }
        if status["currentPodHash"] == stable {
            return Self {
                is_complete: self.is_complete || status["phase"] == "Healthy",
                ..health
            };
        }
        let step = status["currentStepIndex"].count().and_then(|at| steps.get(at as usize));
        let awaits_person = |pause: &Value| match pause["reason"].text() {
            "CanaryPauseStep" => step.is_some_and(is_manual),
            "BlueGreenPause" => is_switched_by_hand,
            reason => reason.starts_with("Inconclusive"),
        };
        let (release, stall) = if status["abort"].is_true() || self.failed_at.is_some() {
            (Promotion::Aborted, self.stall)
        } else if self.stall == Some(Stall::Paused)
            || status["pauseConditions"].items().iter().any(awaits_person)
        {
            (Promotion::Paused, self.stall.or(Some(Stall::Promotion)))
        } else {
            (Promotion::Stepping, self.stall)
        };
        Self { promotion: Some(release), stall, is_complete: false, ..health }
    }
}
