//! Follows the MutatingWebhookConfiguration, and fills in the secret path, which its manifest lacks.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use backon::BackoffBuilder;
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Answered, Paths, is_open, is_served, path_of, secret_path, upgrade};
use crate::{
    cluster::{
        api::{Api, Error, Patch},
        resource::Resource,
        retry,
        watch::{Feed, Sink, Watcher},
    },
    model::{json::Lenient, names::FIELD_MANAGER, workload::tracking::Policy},
};

/// How often the pods are listed while replicas of an earlier release may still run.
const UPGRADE_POLL: Duration = Duration::from_secs(2);

/// Starts keeping the paths, and returns once there is nothing more to write, or writing has failed.
pub async fn keep(watcher: &Watcher, policy: &Policy, tasks: &mut JoinSet<Infallible>) -> Paths {
    let ((paths, accepted), (live, seen)) =
        (watch::channel(Answered::default()), watch::channel(Value::Null));
    let mut sink = Configuration { paths, live, is_listed: false };
    let (feed, settled) =
        (Feed::named(Resource::WEBHOOKS, None, &policy.installation), CancellationToken::new());
    let (watcher, policy, has_settled) = (watcher.clone(), policy.clone(), settled.clone());
    tasks.spawn(async move {
        tokio::select! {
            never = watcher.run(&feed, &mut sink) => never,
            never = follow(&watcher, &policy, seen, &has_settled) => never,
        }
    });
    settled.cancelled().await;
    Paths(accepted)
}

/// The sink of the watch. It passes on the paths at once, so that no slow write delays them.
struct Configuration {
    paths: watch::Sender<Answered>,
    /// Null if there is no configuration.
    live: watch::Sender<Value>,
    /// Whether the present list has had the configuration.
    is_listed: bool,
}

impl Configuration {
    fn set(&mut self, configuration: Value) {
        match (is_open(&self.live.borrow()), is_open(&configuration)) {
            (false, true) => tracing::info!(
                "the webhook answers any caller while its configuration names the path /mutate"
            ),
            (true, false) => tracing::info!("the webhook answers only on its secret path"),
            _ => {}
        }
        self.paths.send_modify(|paths| paths.follow(&configuration, Instant::now()));
        self.live.send_replace(configuration);
    }
}

impl Sink for Configuration {
    fn begin_list(&mut self) {
        self.is_listed = false;
    }

    fn put(&mut self, json: &[u8]) {
        self.is_listed = true;
        self.set(serde_json::from_slice(json).unwrap_or_default());
    }

    fn remove(&mut self, _: &str, _: &str) {
        self.set(Value::Null);
    }

    fn end_list(&mut self) {
        if !self.is_listed {
            self.set(Value::Null);
        }
    }

    /// Without the right to list, start-up goes on. The watch logs why.
    fn list_failed(&mut self, error: &Error) {
        if error.is(403) {
            self.live.send_modify(|_| {});
        }
    }
}

/// What a look at the configuration came to.
enum Step {
    /// It has changed, so the watch is about to bring it again.
    Changed,
    AwaitingUpgrade,
    Done,
}

async fn follow(
    watcher: &Watcher,
    policy: &Policy,
    mut seen: watch::Receiver<Value>,
    settled: &CancellationToken,
) -> Infallible {
    let (mut delays, mut rest) = (retry::backoff().build(), Duration::MAX);
    loop {
        _ = timeout(rest, seen.changed()).await;
        let live = seen.borrow_and_update().clone();
        let result = step(&watcher.api, policy, &live).await;
        if result.is_ok() {
            delays = retry::backoff().build();
        }
        if !matches!(result, Ok(Step::Changed)) {
            settled.cancel();
        }
        rest = match result {
            Ok(Step::Changed | Step::Done) => Duration::MAX,
            Ok(Step::AwaitingUpgrade) => UPGRADE_POLL,
            Err(error) => {
                // A refusal can quote the object.
                let error = error.to_string().replace(&secret_path(&live), "the secret path");
                tracing::warn!(
                    error,
                    "cannot keep the webhook's secret path; apply this release's manifests"
                );
                watcher.metrics.count_failure("path");
                delays.next().unwrap_or(retry::MAX_DELAY)
            }
        };
    }
}

async fn step(api: &Api, policy: &Policy, live: &Value) -> Result<Step, Error> {
    let mut patch = fill_in(live);
    if patch.is_empty() {
        patch.extend(disown(live));
    }
    let switches = switch_off(live);
    if patch.is_empty() && !switches.is_empty() {
        if !upgrade::is_over(api, policy).await? {
            return Ok(Step::AwaitingUpgrade);
        }
        patch = switches;
    }
    if patch.is_empty() {
        return Ok(Step::Done);
    }
    let version = &live["metadata"]["resourceVersion"];
    patch.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
    let path = Resource::WEBHOOKS.object(None, &policy.installation);
    match api.patch(&path, Patch::Json, &json!(patch)).await {
        Err(error) if !error.is(409) => Err(error),
        _ => Ok(Step::Changed),
    }
}

/// Gives the secret path to each entry that lacks it. The open path is the manifests' to remove.
fn fill_in(live: &Value) -> Vec<Value> {
    let secret = secret_path(live);
    let entries = live["webhooks"].items().iter().enumerate();
    entries
        .filter(|(_, entry)| {
            entry["clientConfig"]["service"].is_object() && !is_served(path_of(entry))
        })
        .map(|(at, _)| add(at, "clientConfig/service/path", json!(secret)))
        .collect()
}

/// Switches off each upgrade entry that is on.
fn switch_off(live: &Value) -> Vec<Value> {
    let entries = live["webhooks"].items().iter().enumerate();
    let on = entries.filter(|(_, entry)| upgrade::is_switched_on(entry));
    on.map(|(at, _)| add(at, "objectSelector", upgrade::off())).collect()
}

/// Gives up the ownership that writing the path brought. An earlier release's manifests set that
/// field, so a server-side apply of them, as by `helm rollback`, would otherwise conflict.
fn disown(live: &Value) -> Option<Value> {
    let managers = live["metadata"]["managedFields"].items();
    let owns_path = |entry: &Value| {
        entry["manager"] == FIELD_MANAGER && entry["fieldsV1"].to_string().contains("\"f:path\"")
    };
    // The API server takes an empty list to mean no change.
    let at = managers.iter().position(owns_path).filter(|_| managers.len() > 1)?;
    let mut rest = managers.to_vec();
    rest.remove(at);
    Some(json!({"op": "replace", "path": "/metadata/managedFields", "value": rest}))
}

fn add(entry: usize, field: &str, value: Value) -> Value {
    json!({"op": "add", "path": format!("/webhooks/{entry}/{field}"), "value": value})
}
