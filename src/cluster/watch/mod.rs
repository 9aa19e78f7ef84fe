//! List, then watch, for ever.
//!
//! kube's watcher does not fit: it buffers whole pages, fails a page for one bad object, reports
//! nothing that vanished during a relist, and takes five minutes to notice a dead connection.

mod feed;
mod health;
mod signal;
mod state;
mod wire;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff};
use tokio::time::sleep;

#[cfg(test)]
pub use self::wire::split_event;
pub use self::{
    feed::Feed,
    signal::ChangeSignal,
    wire::{Metadata, list},
};
use self::{
    health::Health,
    state::{Cause, Ending, State, is_older, stall_timeout},
    wire::{LIST_TIMEOUT, Position, follow},
};
use super::{
    api::{Api, Error, JSON, with_query},
    resource::escaped,
    retry,
};
use crate::{model::Name, ops::metrics::Metrics};

/// A watch that ends sooner than this counts as a failure, and the next one is delayed.
const SHORT_WATCH: Duration = Duration::from_secs(1);

/// Where a feed's objects go, one at a time. They are JSON unless the feed accepts more.
pub trait Sink: Send {
    /// The list that follows replaces a watch that has been silent for this long.
    fn note_silence(&mut self, _: Duration) {}
    fn begin_list(&mut self) {}
    fn put(&mut self, object: &[u8]);
    fn remove(&mut self, namespace: &str, name: &str);
    /// Whatever was not put since `begin_list` is gone.
    fn end_list(&mut self);
    /// It has been given every change up to this resource version.
    fn note_version(&mut self, _: &str) {}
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
    /// How often to list again even though the watch seems healthy.
    pub resync_period: Option<Duration>,
}

impl Watcher {
    /// Keeps `sink` up to date with `feed`.
    pub async fn run(&self, feed: &Feed, sink: &mut dyn Sink) -> Infallible {
        let mut watch = Watch::new(self, feed, sink);
        let mut state = State::Listing(Cause::Start);
        loop {
            state = watch.step(state).await;
        }
    }
}

/// One feed being watched.
struct Watch<'a> {
    watcher: &'a Watcher,
    feed: &'a Feed,
    sink: &'a mut dyn Sink,
    health: Health,
    position: Position,
    resync_at: Option<Instant>,
    may_lag: bool,
    delays: ExponentialBackoff,
    /// Whether the last step failed, so that the next one has to wait.
    must_wait: bool,
}

impl<'a> Watch<'a> {
    fn new(watcher: &'a Watcher, feed: &'a Feed, sink: &'a mut dyn Sink) -> Self {
        Self {
            watcher,
            feed,
            sink,
            health: Health::new(&watcher.metrics, feed),
            position: Position::at(Name::default()),
            resync_at: None,
            may_lag: feed.may_lag,
            delays: retry::backoff().build(),
            must_wait: false,
        }
    }

    /// Does the work of one state, and returns the next.
    async fn step(&mut self, state: State) -> State {
        self.health.set_stale(state.is_stale());
        if std::mem::take(&mut self.must_wait) {
            sleep(self.delays.next().unwrap_or(retry::MAX_DELAY)).await;
        }
        match state {
            State::Listing(cause) => self.list(cause).await,
            State::Watching => self.watch().await,
            State::Checking => self.check().await,
            State::Absent => {
                self.sink.end_list();
                self.health.note_contact();
                sleep(self.watcher.timeout).await;
                State::Listing(Cause::Start)
            }
        }
    }

    async fn list(&mut self, cause: Cause) -> State {
        let started = Instant::now();
        if cause != Cause::Start {
            self.sink.note_silence(self.position.reached.elapsed());
        }
        let from_cache = self.may_lag && cause.trusts_cache();
        let version = match self.request_list(from_cache).await {
            Ok(version) => version,
            Err(error) if error.is(404) => return State::Absent,
            Err(error) => {
                self.sink.list_failed(&error);
                // The cache sends no pages, and the server cuts off an answer after a minute.
                self.may_lag &= started.elapsed() < LIST_TIMEOUT / 4;
                self.note_failure("list", &error);
                return State::Listing(if cause == Cause::Resync { Cause::Failed } else { cause });
            }
        };
        let is_backwards = !from_cache && is_older(&version, &self.position.version);
        self.note_list(if is_backwards { Cause::Backwards } else { cause });
        self.position = Position::at(version);
        // The jitter keeps the watches from all listing at once.
        let jitter = 1.0 + fastrand::f64() / 10.0;
        self.resync_at =
            self.watcher.resync_period.map(|period| self.position.reached + period.mul_f64(jitter));
        State::Watching
    }

    async fn watch(&mut self) -> State {
        let started = Instant::now();
        let result = self.request_watch().await;
        let lasted = started.elapsed();
        // The watch of a single namespace starts from its present state, and needs no version.
        if self.feed.single_namespace().is_some() {
            self.position.reached = Instant::now();
        }
        // A list does not reset the delays, since its watch may fail at once every time.
        if lasted >= SHORT_WATCH {
            self.delays = retry::backoff().build();
        }
        match &result {
            Ok(()) if lasted < SHORT_WATCH => self.must_wait = true,
            Ok(()) => self.health.note_contact(),
            // The resource was removed from the cluster, as the list will confirm.
            Err(error) if error.is(404) => {}
            Err(error) => self.note_failure("watch", error),
        }
        let ending = Ending {
            result,
            lasted,
            unmoved_for: self.position.reached.elapsed(),
            is_resync_due: self.resync_at.is_some_and(|due| due <= Instant::now()),
        };
        State::after_watch(&ending, self.timeout())
    }

    async fn check(&mut self) -> State {
        // Listing a single namespace costs no more than checking would.
        if self.feed.single_namespace().is_some() {
            return State::Listing(Cause::Failed);
        }
        match list(&self.watcher.api, &self.feed.version_path(), JSON, |_| {}).await {
            Ok(version) if is_older(&version, &self.position.version) => {
                State::Listing(Cause::Backwards)
            }
            Ok(_) => State::Watching,
            Err(error) => {
                self.note_failure("watch", &error);
                // An API server that sheds load is up, and a list would only add to the load.
                if error.is(429) { State::Checking } else { State::Listing(Cause::Failed) }
            }
        }
    }

    /// Hands every object to the sink, and returns the list's resource version.
    async fn request_list(&mut self, from_cache: bool) -> Result<Name, Error> {
        let Self { watcher: Watcher { api, .. }, feed, sink, .. } = self;
        sink.begin_list();
        let mut version = Name::default();
        if let Some(name) = feed.single_namespace() {
            if let Some(json) = api.get_bytes(&feed.resource.object(None, name)).await? {
                sink.put(&json);
            }
        } else {
            let mut path = feed.path();
            if from_cache {
                path = with_query(&path, "resourceVersion=0");
            }
            version = list(api, &path, feed.accept, |object| sink.put(object)).await?;
        }
        sink.end_list();
        sink.note_version(&version);
        Ok(version)
    }

    /// Hands changes to the sink until the watch ends, keeping `position` at the last one.
    async fn request_watch(&mut self) -> Result<(), Error> {
        let path = match self.feed.single_namespace() {
            // The object's own version may be long compacted, and 0 starts with its present state.
            Some(name) => format!("/api/v1/watch/namespaces/{}?resourceVersion=0", escaped(name)),
            None => with_query(
                &self.feed.path(),
                &format!("watch=true&resourceVersion={}", escaped(&self.position.version)),
            ),
        };
        let seconds = self.timeout().as_secs();
        let path = with_query(&path, &format!("allowWatchBookmarks=true&timeoutSeconds={seconds}"));
        let idle_timeout = stall_timeout(self.timeout());
        let chunks = self.watcher.api.stream(&path, self.feed.accept, idle_timeout).await?;
        follow(chunks, &mut self.position, self.sink, &|| self.health.note_contact()).await
    }

    /// In whole seconds, as the API server takes it.
    fn timeout(&self) -> Duration {
        Duration::from_secs(self.watcher.timeout.as_secs().max(1))
    }

    fn note_list(&self, cause: Cause) {
        self.health.note_contact();
        let resource = self.feed.resource.plural.as_str();
        let scope = self.feed.scope();
        match cause {
            Cause::Start => return,
            Cause::Resync => tracing::debug!(resource, scope, "resynced"),
            Cause::Backwards => tracing::warn!(
                resource,
                scope,
                "the resource version went backwards, as after a restore of etcd; listed again"
            ),
            _ => tracing::info!(resource, scope, cause = cause.as_str(), "listed again"),
        }
        self.health.count_relist(cause);
    }

    fn note_failure(&mut self, verb: &str, error: &Error) {
        self.health.count_error();
        self.must_wait = true;
        // An expired version is routine, and the list that follows is logged.
        if !error.is(410) {
            let resource = self.feed.resource.plural.as_str();
            tracing::warn!(resource, scope = self.feed.scope(), %error, "cannot {verb}; retrying");
        }
    }
}
