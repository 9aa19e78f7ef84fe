//! Shutdown, in two steps so that no admission fails.
//!
//! On a signal the replica turns unready and the controller stops, but the ports stay open until
//! the Service has had time to drop the pod. Then they close.

use std::{io, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use crate::ops::probes::Readiness;

/// How far shutdown has got.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Cancelled by SIGTERM or Ctrl-C.
    pub requested: CancellationToken,
    /// Cancelled when the ports are to close.
    pub closing: CancellationToken,
}

impl Shutdown {
    pub fn on_signal() -> io::Result<Self> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let shutdown = Self::default();
        let requested = shutdown.requested.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            requested.cancel();
        });
        Ok(shutdown)
    }

    /// Waits for the signal, turns the replica unready, and returns after `delay`.
    pub async fn drain(&self, readiness: &Readiness, delay: Duration) {
        self.requested.cancelled().await;
        tracing::info!("stopping");
        readiness.set(false);
        sleep(delay).await;
    }
}
