//! Everything that talks to the API server, and the index that the watches keep.

pub mod api;
pub mod connection;
pub mod events;
pub mod feeds;
pub mod frames;
pub mod index;
pub mod key;
pub mod lease;
mod protobuf;
pub mod reader;
pub mod resource;
pub mod watch;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Waits between attempts: growing, with jitter, and endless.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Self::MAX)
            .with_jitter();
        Self(delays.without_max_times().build())
    }
}

impl Backoff {
    /// Before jitter, which can double it.
    const MAX: Duration = Duration::from_secs(15);

    pub fn delay(&mut self) -> Duration {
        self.0.next().unwrap_or(Self::MAX)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.delay()).await;
    }
}
