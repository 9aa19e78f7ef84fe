//! A sink for objects that are read uncached whenever they change.

use std::{sync::Arc, time::Duration};

use backon::Sleeper;
use futures::{FutureExt, future::BoxFuture};
use tokio::{sync::Notify, time::timeout};

use super::Sink;

/// A sink that drops the objects, and only tells a waiting task that they may have changed.
#[derive(Clone, Default)]
pub struct ChangeSignal(Arc<Notify>);

impl ChangeSignal {
    /// Returns at once if there has been a change since the last call.
    pub async fn changed(&self) {
        self.0.notified().await;
    }
}

impl Sink for ChangeSignal {
    fn put(&mut self, _: &[u8]) {
        self.0.notify_one();
    }

    fn remove(&mut self, _: &str, _: &str) {
        self.0.notify_one();
    }

    fn end_list(&mut self) {
        self.0.notify_one();
    }
}

/// A change ends the delay before a retry, since it may be the repair.
impl Sleeper for ChangeSignal {
    type Sleep = BoxFuture<'static, ()>;

    fn sleep(&self, delay: Duration) -> Self::Sleep {
        let signal = self.clone();
        async move { _ = timeout(delay, signal.changed()).await }.boxed()
    }
}
