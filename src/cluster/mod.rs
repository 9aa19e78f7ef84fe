//! Everything that talks to the API server, and the index that the watches keep.

pub mod api;
pub mod connection;
pub mod events;
pub mod feeds;
pub mod frames;
pub mod index;
pub mod installations;
pub mod key;
pub mod lease;
mod protobuf;
pub mod reader;
pub mod resource;
pub mod retry;
pub mod watch;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff};

/// The delays of [`retry::backoff`], for a loop that does its own waiting.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        Self(retry::backoff().build())
    }
}

impl Backoff {
    pub fn delay(&mut self) -> Duration {
        self.0.next().unwrap_or(retry::MAX_DELAY)
    }
}
