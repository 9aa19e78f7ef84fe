//! List, then watch, for ever.
//!
//! kube's watcher does not fit: it buffers whole pages, fails a page for one bad object, reports
//! nothing that vanished during a relist, and takes five minutes to notice a dead connection.

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    Backoff,
    api::{Api, Error, JSON, decode, with_query},
    frames::{LineSplitter, ListSplitter, TooLarge},
    resource::{Resource, escaped},
};
use crate::{ops::metrics::Metrics, rules::Name};

/// Bounds the API server's memory. restamp's own does not depend on it.
const PAGE_SIZE: usize = 500;
/// The API server's own limit for a list.
const LIST_PATIENCE: Duration = Duration::from_secs(60);
/// A watch that ends sooner than this is not trusted to be healthy.
const SHORT_WATCH: Duration = Duration::from_secs(1);

impl From<TooLarge> for Error {
    fn from(_: TooLarge) -> Self {
        Self::Malformed
    }
}

/// Where a feed's objects go, one at a time, as JSON.
pub trait Sink: Send {
    fn begin_list(&mut self) {}
    fn put(&mut self, json: &[u8]);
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
}

impl Feed {
    pub fn new(resource: Resource, namespace: Option<&Name>) -> Self {
        Self {
            resource,
            namespace: namespace.cloned(),
            field_selector: None,
            label_selector: None,
            may_lag: false,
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

/// Streams every object of a collection to `emit`, and returns the list's resource version.
pub async fn list(
    api: &Api,
    path: &str,
    accept: &str,
    mut emit: impl FnMut(&[u8]),
) -> Result<Name, Error> {
    let first_page = with_query(path, &format!("limit={PAGE_SIZE}"));
    let mut page = first_page.clone();
    loop {
        let mut chunks = api.stream(&page, accept, LIST_PATIENCE).await?;
        let mut splitter = ListSplitter::default();
        while let Some(chunk) = chunks.next().await? {
            splitter.feed(&chunk, &mut emit)?;
        }
        // Only a list that arrived whole leaves a well-formed envelope.
        decode::<IgnoredAny>(splitter.envelope())?;
        let metadata = Metadata::of(splitter.envelope())?;
        if metadata.next_page.is_empty() {
            return Ok(metadata.resource_version);
        }
        page = with_query(&first_page, &format!("continue={}", escaped(&metadata.next_page)));
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: Name,
    pub name: Name,
    resource_version: Name,
    #[serde(rename = "continue")]
    next_page: String,
}

impl Metadata {
    /// Reads no further than the metadata, which comes before the bulk of an object.
    pub fn of(json: &[u8]) -> Result<Self, Error> {
        struct Finder<'a>(&'a mut Option<Metadata>);

        impl<'de> Visitor<'de> for Finder<'_> {
            type Value = ();

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
                while fields.next_key::<Name>()?.is_some_and(|name| name != "metadata") {
                    fields.next_value::<IgnoredAny>()?;
                }
                fields.next_value().map(|metadata| *self.0 = Some(metadata))
            }
        }

        let mut found = None;
        // The parser complains of the fields that were left unread.
        _ = serde_json::Deserializer::from_slice(json).deserialize_map(Finder(&mut found));
        found.ok_or(Error::Malformed)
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
                list(&self.api, &path, JSON, |json| sink.put(json)).await?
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
        let mut chunks = self.api.stream(&path, JSON, patience).await?;
        let mut lines = LineSplitter::default();
        while let Some(chunk) = chunks.next().await? {
            lines.feed(&chunk, |line| apply(line, sink).map(|seen| *version = seen))?;
            touch();
        }
        Ok(())
    }
}

/// Hands one event to the sink, and returns its resource version.
fn apply(line: &[u8], sink: &mut dyn Sink) -> Result<Name, Error> {
    #[derive(Deserialize)]
    struct Failure {
        code: u16,
    }
    let (kind, object) = split_event(line)?;
    if kind == b"ERROR" {
        return Err(Error::from_status(decode::<Failure>(object)?.code, object));
    }
    let metadata = Metadata::of(object)?;
    match kind {
        b"ADDED" | b"MODIFIED" => sink.put(object),
        b"DELETED" => sink.remove(&metadata.namespace, &metadata.name),
        _ => {}
    }
    Ok(metadata.resource_version)
}

/// An event's type and object. In the API server's own layout that takes no pass over the object.
fn split_event(line: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let usual = || {
        let rest = line.strip_prefix(br#"{"type":""#)?;
        let (kind, rest) = rest.split_at(memchr::memchr(b'"', rest)?);
        Some((kind, rest.strip_prefix(br#"","object":"#)?.strip_suffix(b"}")?))
    };
    usual().map_or_else(
        || {
            decode::<Event>(line)
                .map(|event| (event.r#type.as_bytes(), event.object.get().as_bytes()))
        },
        Ok,
    )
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_split_the_same_in_any_layout() {
        for line in
            [r#"{"type":"ADDED","object":{"a":1}}"#, r#"{ "object": {"a":1}, "type": "ADDED" }"#]
        {
            assert_eq!(split_event(line.as_bytes()).unwrap(), (&b"ADDED"[..], &br#"{"a":1}"#[..]));
        }
    }

    #[test]
    fn metadata_is_found_wherever_it_comes_and_its_absence_is_an_error() {
        assert_eq!(
            Metadata::of(br#"{"a":{"metadata":1},"metadata":{"name":"n"},"z":2}"#).unwrap().name,
            "n"
        );
        assert!([&b"{}"[..], b"[]", br#"{"a":1}"#].iter().all(|json| Metadata::of(json).is_err()));
    }
}
