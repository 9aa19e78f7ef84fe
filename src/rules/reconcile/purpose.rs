//! What each of the controller's writes is for.

use crate::model::change::status::{Action, WaitReason, known};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The first ledger.
    Adopt,
    /// The ledger or status follows something that needs no restart.
    Annotate,
    /// The status says why a change waits.
    Wait(WaitReason),
    /// One pod is to try a change.
    FirstPod,
    Act(Action, Motive),
    /// A failed rollout goes back to its previous stamp and pins.
    RollBack,
    /// The workload is no longer tracked: its ledger and status go, and its stamp stays.
    Untrack,
}

/// Why an action is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motive {
    Change,
    /// The last action left it broken.
    Repair,
    /// It could not be done in place.
    Fallback,
}

impl Purpose {
    pub fn all() -> impl Iterator<Item = Self> {
        let motives = [Motive::Change, Motive::Repair, Motive::Fallback];
        let acts = known().flat_map(move |action| motives.map(|motive| Self::Act(action, motive)));
        [Self::Adopt, Self::Annotate, Self::FirstPod, Self::RollBack, Self::Untrack]
            .into_iter()
            .chain(known().map(Self::Wait))
            .chain(acts)
    }

    /// Whether pods are replaced or reloaded for it.
    pub fn is_action(self) -> bool {
        matches!(self, Self::FirstPod | Self::Act(..) | Self::RollBack)
    }

    /// The `action` and `reason` of `restamp_actions_total`.
    pub fn labels(self) -> (&'static str, &'static str) {
        match self {
            Self::Adopt => ("adopt", "no-ledger"),
            Self::Annotate => ("record", "no-restart-needed"),
            Self::Wait(reason) => ("hold", reason.as_str()),
            Self::Act(action, Motive::Change) => (action.as_str(), "config-changed"),
            Self::Act(action, Motive::Repair) => (action.as_str(), "repair"),
            Self::Act(action, Motive::Fallback) => (action.as_str(), "fallback"),
            Self::FirstPod => ("first-pod", "config-changed"),
            Self::RollBack => ("rollback", "rollout-failed"),
            Self::Untrack => ("release", "untracked"),
        }
    }
}
