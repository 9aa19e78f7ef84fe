//! The delays between attempts at a request that failed.

use std::time::Duration;

use backon::ExponentialBuilder;

/// The longest delay before jitter, which can double it.
pub const MAX_DELAY: Duration = Duration::from_secs(15);

/// Delays that double from 100 ms to [`MAX_DELAY`], with jitter and without end.
pub fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(MAX_DELAY)
        .with_jitter()
        .without_max_times()
}
