//! Events on workloads, posted off the main path.
//!
//! Each notice is an Event of its own: kube's recorder would merge two and keep the first one's text.

use std::{sync::Arc, time::Duration};

use backon::Retryable;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{api::Api, resource::Resource, retry};
use crate::{
    model::{
        json::Lenient,
        notice::Notice,
        text::{clipped, one_line},
        workload::Workload,
    },
    ops::{burst::burst, metrics::Metrics},
};

/// Room for one change that rolls a very large cluster.
const QUEUE: usize = 8192;
const POSTS_IN_FLIGHT: usize = 4;
/// Events wait for a lull, so that they do not slow the rollouts that they are about.
const SILENCE: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
const RETRIES: usize = 4;
const MAX_MESSAGE: usize = 1000;

/// The sending end of the queue of Events.
#[derive(Clone)]
pub struct Events(mpsc::Sender<Box<str>>);

/// The receiving end of the queue, which posts the Events to the API server.
pub struct Outbox(mpsc::Receiver<Box<str>>);

pub fn channel() -> (Events, Outbox) {
    let (sender, receiver) = mpsc::channel(QUEUE);
    (Events(sender), Outbox(receiver))
}

impl Events {
    /// `false` if the queue is full.
    #[must_use]
    pub fn post(&self, workload: &Workload, notice: &Notice) -> bool {
        let (id, now) = (&workload.id, Timestamp::now());
        let stem = id.name.get(..200).unwrap_or(&id.name).trim_end_matches(['-', '.']);
        let time = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            // The name is fixed now, so that a retry cannot post the Event twice. It also orders a
            // workload's Events within one second.
            "metadata": {
                "namespace": id.namespace,
                "name": format!("{stem}.{:x}{:04x}", now.as_nanosecond(), fastrand::u16(..)),
            },
            "involvedObject": {
                "apiVersion": id.kind.api_version(),
                "kind": id.kind.kind,
                "namespace": id.namespace,
                "name": id.name,
                "uid": workload.uid,
            },
            "type": if notice.reason.is_warning() { "Warning" } else { "Normal" },
            "reason": format!("{:?}", notice.reason),
            "message": one_line(&clipped(&notice.message, MAX_MESSAGE)),
            "source": {"component": "restamp"},
            "reportingComponent": "restamp",
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        // As text, a queued Event takes a tenth of the memory.
        self.0.try_send(event.to_string().into()).is_ok()
    }
}

impl Outbox {
    /// Ends once every sender is gone and the queue is empty.
    pub async fn deliver(mut self, api: Api, metrics: Arc<Metrics>) {
        while let Some(burst) = burst(&mut self.0, SILENCE, LONGEST_DELAY).await {
            let posts = stream::iter(burst);
            posts
                .for_each_concurrent(POSTS_IN_FLIGHT, |event| deliver(&api, &metrics, event))
                .await;
        }
    }
}

async fn deliver(api: &Api, metrics: &Metrics, event: Box<str>) {
    let event: Value = serde_json::from_str(&event).expect("the queue holds JSON");
    let path = Resource::EVENTS.collection(Some(event["metadata"]["namespace"].text()));
    let post = || api.create::<IgnoredAny>(&path, &event);
    let result = post
        .retry(retry::backoff().with_max_times(RETRIES))
        .when(|error| !(error.is(403) || error.is(404) || error.is(409)))
        .await;
    // A conflict means that an earlier attempt got through.
    if let Err(error) = result
        && !error.is(409)
    {
        metrics.count_failure("event");
        tracing::warn!(%error, "dropped an Event");
    }
}
