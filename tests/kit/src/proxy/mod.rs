//! A proxy to put between restamp and the API server, to record requests and to make them fail.
//!
//! Give its URL to [`crate::RestampBuilder::via`]. It passes tokens on, but not `exec` streams.

mod relay;
mod request;
mod wire;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
pub use request::ApiRequest;
use tokio::sync::{broadcast, watch};

use crate::{Api, ControlPlane, server::Server, wait_until};

/// What happens to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is answered with this status, and never reaches the API server.
    Status(u16),
    /// It is passed on after this long.
    Delay(Duration),
    /// It is passed on when the fault is lifted.
    Hold,
    /// Its connection is closed, and it never reaches the API server.
    HangUp,
    /// The API server carries it out, but the answer is lost.
    LoseAnswer,
    /// Watches, open or new, deliver nothing until the fault is lifted, and then catch up.
    HoldEvents,
    /// [`Fault::Hold`] and [`Fault::HoldEvents`] together: a network that delivers nothing.
    Partition,
    /// The first text is replaced by the second in its answer, and in watches that are open.
    /// It needs [`Proxy::speak_only_json`].
    Rewrite(&'static str, &'static str),
}

/// What happens to the watches that are open.
#[derive(Clone, Copy)]
enum Mishap {
    Stall,
    Drop,
    Expire,
}

struct Rule {
    fault: Fault,
    matches: Box<dyn Fn(&ApiRequest) -> bool + Send + Sync>,
    limit: usize,
    hits: AtomicUsize,
}

struct Shared {
    upstream: Api,
    rules: watch::Sender<Vec<Arc<Rule>>>,
    mishaps: broadcast::Sender<Mishap>,
    requests: Mutex<Vec<ApiRequest>>,
    only_json: AtomicBool,
}

pub struct Proxy {
    shared: Arc<Shared>,
    server: Server,
}

/// A fault in force. Dropping this lifts it.
#[must_use = "the fault is lifted when this is dropped"]
pub struct Injected {
    shared: Arc<Shared>,
    rule: Arc<Rule>,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Self {
        let shared = Arc::new(Shared {
            upstream: Api::new(plane.url(), &plane.authority().pem()),
            rules: watch::Sender::default(),
            mishaps: broadcast::Sender::new(16),
            requests: Mutex::default(),
            only_json: AtomicBool::new(false),
        });
        let state = shared.clone();
        let server = Server::start(plane.authority(), move |request| state.clone().relay(request));
        Self { shared, server }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// From now on, it ignores a client's wish for protobuf.
    pub fn speak_only_json(&self) {
        self.shared.only_json.store(true, Ordering::Relaxed);
    }

    /// Every request so far, faulted or not.
    pub fn requests(&self) -> Vec<ApiRequest> {
        self.shared.requests.lock().clone()
    }

    pub fn count(&self, matches: impl Fn(&ApiRequest) -> bool) -> usize {
        self.shared.requests.lock().iter().filter(|request| matches(request)).count()
    }

    /// What restamp asks for over `periods` of its `--watch-timeout`, apart from what an idle one
    /// needs. As many periods go by first, for the requests that are under way.
    pub fn requests_while_idle(&self, api: &Api, periods: usize) -> Vec<ApiRequest> {
        let watches = || self.count(|request| request.is("watch", "deployments"));
        let wait_for_renewals = || {
            let before = watches();
            wait_until("the watch to be renewed", || watches() >= before + periods);
        };
        wait_for_renewals();
        let before = self.requests().len();
        wait_for_renewals();

        let mut requests = self.requests().split_off(before);
        requests.retain(|request| request.verb != "watch" && request.resource != "leases");
        // A kind that the cluster lacks cannot be watched, so a list asks whether it has come.
        requests.retain(|request| request.verb != "list" || api.get(&request.uri).is_ok());
        requests
    }

    /// Applies `fault` to every matching request. The earliest matching fault wins.
    pub fn inject(
        &self,
        fault: Fault,
        matches: impl Fn(&ApiRequest) -> bool + Send + Sync + 'static,
    ) -> Injected {
        self.inject_times(usize::MAX, fault, matches)
    }

    /// Applies `fault` to the next `limit` matching requests.
    pub fn inject_times(
        &self,
        limit: usize,
        fault: Fault,
        matches: impl Fn(&ApiRequest) -> bool + Send + Sync + 'static,
    ) -> Injected {
        let rule = Arc::new(Rule { fault, matches: Box::new(matches), limit, hits: 0.into() });
        self.shared.rules.send_modify(|rules| rules.push(rule.clone()));
        Injected { shared: self.shared.clone(), rule }
    }

    /// Keeps every cache behind, while other requests work.
    pub fn hold_watches(&self) -> Injected {
        self.inject(Fault::HoldEvents, |_| true)
    }

    pub fn partition(&self) -> Injected {
        self.inject(Fault::Partition, |_| true)
    }

    /// The open watches stay open and never speak again. New ones work.
    pub fn stall_watches(&self) {
        let _ = self.shared.mishaps.send(Mishap::Stall);
    }

    /// The open watches lose their connections.
    pub fn drop_watches(&self) {
        let _ = self.shared.mishaps.send(Mishap::Drop);
    }

    /// The open watches end with 410 Gone, which forces a list. Held events are lost.
    pub fn expire_watches(&self) {
        let _ = self.shared.mishaps.send(Mishap::Expire);
    }
}

impl Injected {
    /// How many requests have met the fault.
    pub fn hits(&self) -> usize {
        self.rule.hits.load(Ordering::Relaxed)
    }

    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        let what = format!("{count} requests to meet {:?}", self.rule.fault);
        wait_until(&what, || self.hits() >= count);
    }

    pub fn lift(self) {}
}

impl Drop for Injected {
    fn drop(&mut self) {
        self.shared.rules.send_modify(|rules| rules.retain(|rule| !Arc::ptr_eq(rule, &self.rule)));
    }
}
