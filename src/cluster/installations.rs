//! Watches the webhook configurations, to learn which installation acts in each namespace.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{
    api::Error,
    index::Index,
    resource::Resource,
    watch::{Feed, Metadata, Sink, Watcher},
};
use crate::model::{
    Name,
    json::parse_object,
    text::listed,
    workload::tracking::{Policy, Registration},
};

/// Starts a watch that keeps `policy.installations` up to date, and waits for its first list.
///
/// Without the right to list, it returns all the same, and this installation acts as if alone.
pub async fn watch(
    watcher: &Watcher,
    policy: &Policy,
    index: &Arc<Index>,
    tasks: &mut JoinSet<Infallible>,
) {
    let answered = CancellationToken::new();
    let mut sink = Registrations {
        policy: policy.clone(),
        index: index.clone(),
        known: BTreeMap::new(),
        is_listing: false,
        ahead: Vec::new(),
        answered: answered.clone(),
    };
    let watcher = watcher.clone();
    tasks.spawn(async move { watcher.run(&Feed::new(Resource::WEBHOOKS, None), &mut sink).await });
    answered.cancelled().await;
}

/// The sink of that watch.
struct Registrations {
    policy: Policy,
    index: Arc<Index>,
    known: BTreeMap<Name, Registration>,
    /// While this is set, `known` is incomplete and is not published.
    is_listing: bool,
    /// The installations that the last warning named.
    ahead: Vec<Name>,
    /// Cancelled once a list has arrived or has been forbidden.
    answered: CancellationToken,
}

impl Registrations {
    fn publish(&mut self) {
        if self.is_listing {
            return;
        }
        let Self { policy, index, .. } = self;
        let mut before = Vec::new();
        for (name, space) in index.lock().spaces(None) {
            if let Some(namespace) = &space.namespace {
                before.push((name.clone(), namespace.clone(), policy.mode(name, namespace)));
            }
        }
        policy.installations.set(self.known.values().cloned().collect());
        for (name, namespace, mode) in before {
            if policy.mode(&name, &namespace) != mode {
                // Storing a namespace again has the controller reconcile its workloads.
                index.set_namespace(&name, Some((*namespace).clone()));
            }
        }

        let ahead = policy.installations.ahead_of(policy);
        if ahead != self.ahead && !ahead.is_empty() {
            tracing::warn!(
                installations = listed(&ahead),
                "leaving shared namespaces to an older installation; run `restamp doctor`"
            );
        }
        self.ahead = ahead;
    }
}

impl Sink for Registrations {
    fn begin_list(&mut self) {
        self.is_listing = true;
        self.known.clear();
    }

    fn put(&mut self, json: &[u8]) {
        match parse_object(json).as_ref().and_then(Registration::reduce) {
            Some(registration) => {
                self.known.insert(registration.name.clone(), registration);
                self.publish();
            }
            None => self.remove("", &Metadata::of(json).unwrap_or_default().name),
        }
    }

    fn remove(&mut self, _: &str, name: &str) {
        if self.known.remove(name).is_some() {
            self.publish();
        }
    }

    fn end_list(&mut self) {
        self.is_listing = false;
        self.publish();
        self.answered.cancel();
    }

    fn list_failed(&mut self, error: &Error) {
        if error.is(403) {
            self.answered.cancel();
        }
    }
}
