//! The flags that pace rollouts.

use jiff::SignedDuration;

/// How many rollouts may run at once, and how each is judged.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// 0 for no limit.
    pub max_rollouts: usize,
    /// 0 for no limit and no halts.
    pub canaries: usize,
    /// When a rollout that neither finishes nor fails gives up its slot.
    pub timeout: SignedDuration,
    /// The default of `Settings::canary_soak`. Without a readiness probe, a pod is ready until it crashes.
    pub soak: SignedDuration,
    /// Somebody wants to hear of failures, even if nothing waits on them.
    pub reports_outcomes: bool,
    /// Prometheus is asked whether an alert counts against a trial.
    pub has_alerts: bool,
}

impl Default for Limits {
    fn default() -> Self {
        let (timeout, soak) = (SignedDuration::from_mins(10), SignedDuration::from_secs(30));
        Self {
            max_rollouts: 10,
            canaries: 2,
            timeout,
            soak,
            reports_outcomes: false,
            has_alerts: false,
        }
    }
}

impl Limits {
    pub fn is_on(&self) -> bool {
        self.max_rollouts > 0 || self.canaries > 0
    }

    pub fn follows_rollouts(&self) -> bool {
        self.is_on() || self.reports_outcomes
    }
}
