//! List, then watch, for ever.
//!
//! kube's watcher does not fit: it buffers whole pages, fails a page for one bad object, reports
//! nothing that vanished during a relist, and takes five minutes to notice a dead connection.

mod feed;
mod signal;
mod wire;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff};
use jiff::Timestamp;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use tokio::time::sleep;

use self::wire::{LIST_TIMEOUT, follow};
pub use self::{
    feed::Feed,
    signal::ChangeSignal,
    wire::{Metadata, list},
};
use super::{
    api::{Api, Error, with_query},
    resource::escaped,
    retry,
};
use crate::{model::Name, ops::metrics::Metrics};

/// A watch that ends sooner than this counts as a failure, and the next one is delayed.
const SHORT_WATCH: Duration = Duration::from_secs(1);

/// Where a feed's objects go, one at a time. They are JSON unless the feed accepts more.
pub trait Sink: Send {
    fn begin_list(&mut self) {}
    fn put(&mut self, object: &[u8]);
    fn remove(&mut self, namespace: &str, name: &str);
    /// Whatever was not put since `begin_list` is gone.
    fn end_list(&mut self);
    /// It will be tried again.
    fn list_failed(&mut self, _: &Error) {}
}

/// Runs watches, all with the same client and settings.
#[derive(Clone)]
pub struct Watcher {
    pub api: Api,
    pub metrics: Arc<Metrics>,
    /// The server ends each watch after this long. One that outlives it in silence has stalled.
    pub timeout: Duration,
}

impl Watcher {
    /// Keeps `sink` up to date with `feed`.
    pub async fn run(&self, feed: &Feed, sink: &mut dyn Sink) -> Infallible {
        let mut watch = Watch::new(self, feed, sink);
        let mut state = State::Listing;
        loop {
            state = watch.step(state).await;
        }
    }
}

/// What a watch does next.
enum State {
    /// Read every object. The sink is empty, or may have missed changes.
    Listing,
    /// Follow the changes after this resource version. The sink has all those up to it.
    Watching(Name),
    /// Wait, and then list again. The cluster lacks the resource, and may get it later.
    Absent,
}

/// One feed being watched.
struct Watch<'a> {
    watcher: &'a Watcher,
    feed: &'a Feed,
    sink: &'a mut dyn Sink,
    delays: ExponentialBackoff,
    may_lag: bool,
    contact: Gauge,
    errors: Counter,
}

impl<'a> Watch<'a> {
    fn new(watcher: &'a Watcher, feed: &'a Feed, sink: &'a mut dyn Sink) -> Self {
        let labels =
            [("resource", feed.resource.plural.to_string()), ("scope", feed.scope().into())];
        let contact = watcher.metrics.watch_contact.get_or_create_owned(&labels);
        // Counted from the start, so that a feed that never syncs raises the alert too.
        contact.set(Timestamp::now().as_second());
        let errors = watcher.metrics.watch_errors.get_or_create_owned(&labels);
        let delays = retry::backoff().build();
        Self { watcher, feed, sink, delays, may_lag: feed.may_lag, contact, errors }
    }

    /// Does the work of one state, and returns the next.
    async fn step(&mut self, state: State) -> State {
        let started = Instant::now();
        match state {
            State::Listing => match self.list().await {
                Ok(version) => State::Watching(version),
                Err(error) if error.is(404) => State::Absent,
                Err(error) => {
                    self.sink.list_failed(&error);
                    // The cache sends no pages, and the server cuts off an answer after a minute.
                    self.may_lag &= started.elapsed() < LIST_TIMEOUT / 4;
                    self.fail("list", &error).await;
                    State::Listing
                }
            },
            State::Watching(mut version) => {
                let result = self.watch(&mut version).await;
                // A list does not reset the delays, since its watch may fail at once every time.
                let was_short = started.elapsed() < SHORT_WATCH;
                if !was_short {
                    self.delays = retry::backoff().build();
                }
                match result {
                    Ok(()) if was_short => self.back_off().await,
                    Ok(()) => self.touch(),
                    Err(error) if error.is(404) => return State::Listing,
                    Err(error) => {
                        self.fail("watch", &error).await;
                        // After an outage the version still holds. After anything else, it may not.
                        if !(matches!(error, Error::Unreachable(_) | Error::Timeout)
                            || error.is(429))
                        {
                            return State::Listing;
                        }
                    }
                }
                State::Watching(version)
            }
            State::Absent => {
                self.sink.end_list();
                self.touch();
                sleep(self.watcher.timeout).await;
                State::Listing
            }
        }
    }

    /// Hands every object to the sink, and returns the list's resource version.
    async fn list(&mut self) -> Result<Name, Error> {
        let Self { watcher: Watcher { api, .. }, feed, sink, .. } = self;
        sink.begin_list();
        let version = match feed.single_namespace() {
            Some(name) => {
                if let Some(json) = api.get_bytes(&feed.resource.object(None, name)).await? {
                    sink.put(&json);
                }
                // The object's own version may be long compacted, and 0 starts with its present state.
                "0".into()
            }
            None => {
                let mut path = feed.path();
                if self.may_lag {
                    path = with_query(&path, "resourceVersion=0");
                }
                list(api, &path, feed.accept, |object| sink.put(object)).await?
            }
        };
        sink.end_list();
        self.touch();
        Ok(version)
    }

    /// Hands changes to the sink until the watch ends, keeping `version` at the last one's.
    async fn watch(&mut self, version: &mut Name) -> Result<(), Error> {
        let path = match self.feed.single_namespace() {
            Some(name) => format!("/api/v1/watch/namespaces/{}?resourceVersion=0", escaped(name)),
            None => with_query(
                &self.feed.path(),
                &format!("watch=true&resourceVersion={}", escaped(version)),
            ),
        };
        let seconds = self.watcher.timeout.as_secs().max(1);
        let path = with_query(&path, &format!("allowWatchBookmarks=true&timeoutSeconds={seconds}"));
        let idle_timeout = Duration::from_secs(seconds + seconds / 4 + 1);
        let chunks = self.watcher.api.stream(&path, self.feed.accept, idle_timeout).await?;
        follow(chunks, version, self.sink, &|| _ = self.contact.set(Timestamp::now().as_second()))
            .await
    }

    fn touch(&self) {
        self.contact.set(Timestamp::now().as_second());
    }

    /// Counts and logs a failure, and waits before the next attempt.
    async fn fail(&mut self, verb: &str, error: &Error) {
        self.errors.inc();
        let resource = self.feed.resource.plural.as_str();
        let scope = self.feed.scope();
        if error.is(410) {
            tracing::info!(resource, scope, "the watch is too old; listing again");
        } else {
            tracing::warn!(resource, scope, %error, "cannot {verb}; retrying");
        }
        self.back_off().await;
    }

    async fn back_off(&mut self) {
        sleep(self.delays.next().unwrap_or(retry::MAX_DELAY)).await;
    }
}
