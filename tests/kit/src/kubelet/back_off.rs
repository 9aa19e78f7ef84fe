//! How long a kubelet waits before it restarts a container or pulls an image again.

use std::time::Duration;

/// A real kubelet waits 10 s at first and 5 minutes at most, and forgives a container that ran for
/// 10 minutes. All three scale with `first`.
#[derive(Clone, Copy)]
pub(super) struct BackOff {
    pub first: Duration,
}

impl Default for BackOff {
    fn default() -> Self {
        Self { first: Duration::from_secs(10) }
    }
}

impl BackOff {
    /// The wait after so many failed pulls in a row.
    pub fn after_pulls(self, failures: u32) -> Duration {
        self.first * 2_u32.saturating_pow(failures.saturating_sub(1)).min(30)
    }

    /// The wait after so many crashes in a row. The first restart is immediate.
    pub fn after_crashes(self, crashes: u32) -> Duration {
        if crashes <= 1 { Duration::ZERO } else { self.after_pulls(crashes - 1) }
    }

    /// Whether a container that ran for this long starts a new row of crashes.
    pub fn forgives(self, ran_for: Duration) -> bool {
        ran_for > self.first * 60
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_delays_are_those_of_a_real_kubelet() {
        let real = BackOff::default();
        let delays = [1, 2, 3, 4, 5, 6, 7, 99].map(|crashes| real.after_crashes(crashes).as_secs());
        assert_eq!(delays, [0, 10, 20, 40, 80, 160, 300, 300]);
        assert_eq!([1, 2].map(|failures| real.after_pulls(failures).as_secs()), [10, 20]);
        assert_eq!([599, 601].map(|ran| real.forgives(Duration::from_secs(ran))), [false, true]);
    }
}
