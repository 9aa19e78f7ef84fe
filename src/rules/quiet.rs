//! The quiet timer, which turns a burst of changes into one action.

use jiff::{SignedDuration, Timestamp};

use crate::model::digest::Digest;

/// It lives in memory alone. Losing it costs a longer wait and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer {
    config: Digest,
    first_change: Timestamp,
    last_change: Timestamp,
    /// The status already says why this burst waits.
    is_reported: bool,
}

impl Timer {
    /// The timer after seeing `config` at `now`.
    pub fn observe(
        timer: Option<Self>,
        config: Digest,
        now: Timestamp,
        quiet_period: SignedDuration,
    ) -> Self {
        match timer {
            Some(timer) if timer.config == config => timer,
            Some(timer) if now < timer.last_change + quiet_period && !timer.is_reported => {
                Self { config, last_change: now, ..timer }
            }
            // A change after a quiet spell begins a burst of its own, however long the last has waited.
            _ => Self { config, first_change: now, last_change: now, is_reported: false },
        }
    }

    /// Ends the burst. Without that, each further change past `max-wait` would be reported at once.
    pub fn reported(self) -> Self {
        Self { is_reported: true, ..self }
    }

    pub fn since(&self) -> Timestamp {
        self.first_change
    }

    pub fn due(&self, quiet_period: SignedDuration, max_wait: SignedDuration) -> Timestamp {
        (self.last_change + quiet_period).min(self.first_change + max_wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::at;

    fn due(seen: &[(&str, i64)]) -> Timestamp {
        let observe = |timer, &(config, second)| {
            Some(Timer::observe(
                timer,
                Digest::of([config]),
                at(second),
                SignedDuration::from_secs(10),
            ))
        };
        let timer = seen.iter().fold(None, observe).unwrap();
        timer.due(SignedDuration::from_secs(10), SignedDuration::from_secs(25))
    }

    #[test]
    fn only_a_new_change_restarts_the_quiet_period() {
        assert_eq!(due(&[("a", 0), ("a", 8)]), at(10));
        assert_eq!(due(&[("a", 0), ("b", 8)]), at(18));
    }

    #[test]
    fn a_change_to_one_that_is_held_gets_its_own_quiet_period() {
        assert_eq!(due(&[("a", 0), ("b", 600)]), at(610));
    }

    #[test]
    fn max_wait_ends_a_burst_that_never_does() {
        assert_eq!(due(&[("a", 0), ("b", 8), ("c", 16), ("d", 24)]), at(25));
    }
}
