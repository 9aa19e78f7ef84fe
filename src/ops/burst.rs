//! Taking from a queue a burst at a time.

use std::time::Duration;

use tokio::{
    sync::mpsc::Receiver,
    time::{Instant, timeout_at},
};

/// The next item and all that follow it until a `silence`, for `longest` at most.
///
/// `None` once every sender is gone and the queue is empty.
pub async fn burst<T>(
    queue: &mut Receiver<T>,
    silence: Duration,
    longest: Duration,
) -> Option<Vec<T>> {
    let (mut items, end) = (vec![queue.recv().await?], Instant::now() + longest);
    while items.len() < queue.max_capacity()
        && let Ok(Some(item)) = timeout_at(end.min(Instant::now() + silence), queue.recv()).await
    {
        items.push(item);
    }
    Some(items)
}
