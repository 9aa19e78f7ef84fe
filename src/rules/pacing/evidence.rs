//! What the rollouts so far say about one change.

use crate::model::status::Outcome;

/// Counts only workloads that were healthy before.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    running: usize,
    healthy: usize,
    failed: usize,
    timed_out: usize,
}

impl Evidence {
    pub fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Running => self.running += 1,
            Outcome::Healthy => self.healthy += 1,
            Outcome::Failed => self.failed += 1,
            Outcome::TimedOut => self.timed_out += 1,
            Outcome::Blocked | Outcome::Stuck | Outcome::Unproven | Outcome::Unknown => {}
        }
    }

    pub fn tried(&self) -> usize {
        self.running + self.healthy + self.failed + self.timed_out
    }

    pub fn is_proven(&self) -> bool {
        self.healthy > 0
    }

    /// With `has_untried`, a healthy consumer is still there to be the next canary.
    pub fn is_halted(&self, canaries: usize, has_untried: bool) -> bool {
        match self.is_proven() {
            true => self.tried() > canaries && self.failed * 4 > self.tried(),
            false => {
                self.failed > 0 && self.running == 0 && (self.tried() >= canaries || !has_untried)
            }
        }
    }
}
