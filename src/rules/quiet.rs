//! The quiet timer, which turns a burst of changes into one action.

use jiff::{SignedDuration, Timestamp};

use super::digest::Digest;

/// The only state that lives in memory alone. Losing it costs a longer wait and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer {
    config: Digest,
    first_change: Timestamp,
    last_change: Timestamp,
}

impl Timer {
    /// The timer after seeing `config` at `now`.
    pub fn observe(timer: Option<Self>, config: Digest, now: Timestamp) -> Self {
        match timer {
            Some(timer) if timer.config == config => timer,
            Some(timer) => Self { config, last_change: now, ..timer },
            None => Self { config, first_change: now, last_change: now },
        }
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
    use crate::rules::fixtures::at;

    fn due(seen: &[(&str, i64)]) -> Timestamp {
        let observe = |timer, &(config, second)| {
            Some(Timer::observe(timer, Digest::of([config]), at(second)))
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
    fn max_wait_ends_a_burst_that_never_does() {
        assert_eq!(due(&[("a", 0), ("b", 8), ("c", 16), ("d", 24)]), at(25));
    }
}
