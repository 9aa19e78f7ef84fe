//! List, then watch, for ever.
//!
//! kube's watcher does not fit: it buffers whole pages, fails a page for one bad object, reports
//! nothing that vanished during a relist, and takes five minutes to notice a dead connection.

mod wire;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use self::wire::{LIST_PATIENCE, follow};
pub use self::wire::{Metadata, list};
use super::{
    Backoff,
    api::{Api, Error, JSON, with_query},
    resource::{Resource, escaped},
};
use crate::{model::Name, ops::metrics::Metrics};

/// A watch that ends sooner than this is not trusted to be healthy.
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

/// What to watch.
#[derive(Clone, Debug)]
pub struct Feed {
    pub resource: Resource,
    /// `None` for the whole cluster.
    pub namespace: Option<Name>,
    pub field_selector: Option<String>,
    pub label_selector: Option<String>,
    /// List from the API server's cache, which is twice as fast and may lag. The watch makes up for that.
    pub may_lag: bool,
    pub accept: &'static str,
}

impl Feed {
    pub fn new(resource: Resource, namespace: Option<&Name>) -> Self {
        Self {
            resource,
            namespace: namespace.cloned(),
            field_selector: None,
            label_selector: None,
            may_lag: false,
            accept: JSON,
        }
    }

    /// One object, in the form that RBAC's `resourceNames` can allow.
    pub fn named(resource: Resource, namespace: Option<&Name>, name: &str) -> Self {
        Self {
            field_selector: Some(format!("metadata.name={name}")),
            ..Self::new(resource, namespace)
        }
    }

    /// A Role cannot allow listing namespaces, but it can allow getting and watching its own.
    fn own_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| self.resource == Resource::NAMESPACES)
    }

    pub fn path(&self) -> String {
        let path = self.resource.collection(self.namespace.as_deref());
        let selectors =
            [("fieldSelector", &self.field_selector), ("labelSelector", &self.label_selector)];
        let given =
            selectors.into_iter().filter_map(|(name, selector)| Some((name, selector.as_ref()?)));
        given.fold(path, |path, (name, selector)| {
            with_query(&path, &format!("{name}={}", escaped(selector)))
        })
    }
}

#[derive(Clone)]
pub struct Watcher {
    pub api: Api,
    pub metrics: Arc<Metrics>,
    /// The server ends each watch after this long. One that outlives it in silence has stalled.
    pub timeout: Duration,
}

impl Watcher {
    pub async fn run(&self, feed: &Feed, sink: &mut dyn Sink) -> Infallible {
        let scope = feed.namespace.as_deref().unwrap_or("cluster");
        let labels = [("resource", feed.resource.plural.to_string()), ("scope", scope.to_owned())];
        let contact = self.metrics.watch_contact.get_or_create_owned(&labels);
        let errors = self.metrics.watch_errors.get_or_create_owned(&labels);
        let touch = || _ = contact.set(Timestamp::now().as_second());
        // Staleness counts from the start, so that a feed that never syncs raises the alert too.
        touch();

        let (mut version, mut backoff, mut may_lag) = (None, Backoff::default(), feed.may_lag);
        loop {
            let started = Instant::now();
            let (verb, result) = match &mut version {
                None => (
                    "list",
                    self.list(feed, may_lag, sink).await.map(|listed| version = Some(listed)),
                ),
                Some(version) => ("watch", self.watch(feed, version, sink, &touch).await),
            };
            // A list alone proves little: its watch may fail at once, again and again.
            let was_brief = verb == "watch" && started.elapsed() < SHORT_WATCH;
            if verb == "watch" && !was_brief {
                backoff = Backoff::default();
            }
            match result {
                Ok(()) if was_brief => backoff.wait().await,
                Ok(()) => touch(),
                // The cluster lacks the kind, and may get it later.
                Err(error) if error.is(404) && verb == "list" => {
                    sink.end_list();
                    touch();
                    tokio::time::sleep(self.timeout).await;
                }
                Err(error) if error.is(404) => version = None,
                Err(error) => {
                    errors.inc();
                    if verb == "list" {
                        sink.list_failed(&error);
                        // The cache sends no pages, and the server cuts off an answer that takes over a minute.
                        may_lag &= started.elapsed() < LIST_PATIENCE / 4;
                    }
                    let resource = feed.resource.plural.as_str();
                    match error.is(410) {
                        true => {
                            tracing::info!(resource, scope, "the watch is too old; listing again")
                        }
                        false => tracing::warn!(resource, scope, %error, "cannot {verb}; retrying"),
                    }
                    // After an outage the version still holds. After anything else, it may not.
                    if !(matches!(error, Error::Unreachable(_) | Error::Timeout) || error.is(429)) {
                        version = None;
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    async fn list(&self, feed: &Feed, may_lag: bool, sink: &mut dyn Sink) -> Result<Name, Error> {
        sink.begin_list();
        let version = match feed.own_namespace() {
            Some(name) => {
                let namespace = self.api.get_bytes(&feed.resource.object(None, name)).await?;
                namespace.inspect(|json| sink.put(json));
                // The object's own version may be long compacted, and 0 starts with its present state.
                "0".into()
            }
            None => {
                let path = if may_lag {
                    with_query(&feed.path(), "resourceVersion=0")
                } else {
                    feed.path()
                };
                list(&self.api, &path, feed.accept, |object| sink.put(object)).await?
            }
        };
        sink.end_list();
        Ok(version)
    }

    async fn watch(
        &self,
        feed: &Feed,
        version: &mut Name,
        sink: &mut dyn Sink,
        touch: &(impl Fn() + Sync),
    ) -> Result<(), Error> {
        let path = match feed.own_namespace() {
            Some(name) => format!("/api/v1/watch/namespaces/{}?resourceVersion=0", escaped(name)),
            None => with_query(
                &feed.path(),
                &format!("watch=true&resourceVersion={}", escaped(version)),
            ),
        };
        let seconds = self.timeout.as_secs().max(1);
        let path = with_query(&path, &format!("allowWatchBookmarks=true&timeoutSeconds={seconds}"));
        let patience = Duration::from_secs(seconds + seconds / 4 + 1);
        follow(self.api.stream(&path, feed.accept, patience).await?, version, sink, touch).await
    }
}

/// A sink that only says that something happened, for objects that are then read uncached.
pub struct Bell(pub Arc<tokio::sync::Notify>);

impl Sink for Bell {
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
