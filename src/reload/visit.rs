//! One visit to one pod: have the kubelet deliver, see that it has, and only then act.

use std::{collections::BTreeMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Context, container::Container, pods};
use crate::{
    cluster::{
        api::{Api, Error, PROTOBUF_OR_JSON, Patch},
        resource::Resource,
    },
    model::{
        Name,
        change::status::to_the_millisecond,
        source::wire,
        source_id::SourceId,
        workload::{pod::Pod, reload_action::ReloadAction},
    },
    rules::reload::{
        Plan,
        checkpoint::{Checkpoint, MAX_ATTEMPTS, PROGRESS},
        files::{Sums, Volume, sum},
    },
};

/// The kubelet's own cache may have been behind when it was last asked.
const ASK_AGAIN: SignedDuration = SignedDuration::from_secs(5);
/// Files that are seen to be old after this many kubelet periods are not going to change.
const PERIODS_TO_DELIVER: i32 = 3;
/// For a kubelet to refresh the files of a container that is not running, once asked.
const STOPPED_WAIT: SignedDuration = SignedDuration::from_secs(10);

/// How a visit to a pod ended.
pub enum Visited {
    Acted,
    Waiting { why: String, retry_in: Duration },
    GaveUp(String),
}

enum Delivery {
    Arrived,
    Behind,
    Unknown(String),
}

/// One pod whose turn it is, with what it needs to be reloaded.
pub struct Visit<'a> {
    pub context: &'a Context,
    pub sources: &'a BTreeMap<SourceId, Sums>,
    pub pod: Pod,
    pub plan: &'a Plan,
    pub checkpoint: Checkpoint,
    /// No pod has yet proven the config.
    pub is_first: bool,
}

impl Visit<'_> {
    pub async fn run(self) -> Result<Visited, Error> {
        let now = Timestamp::now();
        let Some(verified) = self.checkpoint.acting.as_ref().map(|acting| acting.verified) else {
            return self.await_delivery(now).await;
        };
        let (why, retry_in) = match Duration::try_from(self.checkpoint.backoff_left(now)) {
            Ok(left) => (RETRYING, left),
            Err(_) if self.awaits_helper(now.duration_since(self.checkpoint.at)) => {
                ("its helper container is starting", Duration::from_millis(500))
            }
            Err(_) => return self.act(verified).await,
        };
        Ok(Visited::Waiting { why: why.into(), retry_in })
    }

    async fn await_delivery(mut self, now: Timestamp) -> Result<Visited, Error> {
        let period = self.context.options.kubelet_period;
        let since_asked = now.duration_since(self.checkpoint.asked);
        // A pod late in the order was asked long ago, and still gets its own time to be confirmed.
        let is_first_check = self.checkpoint.first_checked.is_none();
        let in_turn = now
            .duration_since(*self.checkpoint.first_checked.get_or_insert(to_the_millisecond(now)));
        let runs = self.plan.targets.keys().any(|name| self.pod.is_running(name));
        let has_waited_out =
            since_asked >= period && !is_first_check && !self.awaits_helper(in_turn);
        let why = match self.delivery().await {
            Delivery::Arrived if runs || since_asked >= STOPPED_WAIT.min(period) => {
                return self.act(runs).await;
            }
            Delivery::Unknown(_) if has_waited_out => return self.act(false).await,
            Delivery::Behind if in_turn >= period * PERIODS_TO_DELIVER => {
                return Ok(Visited::GaveUp("the kubelet did not deliver the new files".into()));
            }
            Delivery::Arrived | Delivery::Behind => "waiting for the new files".into(),
            Delivery::Unknown(why) => format!("its files cannot be confirmed yet: {why}"),
        };
        if is_first_check || now.duration_since(self.checkpoint.at) >= ASK_AGAIN.max(in_turn / 4) {
            self.save().await?;
        }
        let retry_in =
            (in_turn.unsigned_abs() / 8).clamp(Duration::from_millis(250), Duration::from_secs(5));
        Ok(Visited::Waiting { why, retry_in })
    }

    /// Its image may have to be pulled first, which is no failure of the action.
    fn awaits_helper(&self, waited: SignedDuration) -> bool {
        waited < self.context.options.kubelet_period
            && self.plan.targets.keys().any(|name| self.container(name).helper().is_starting())
    }

    /// A container that is not running has nothing to show, and reads its files when it starts.
    async fn delivery(&self) -> Delivery {
        let mut found = Delivery::Arrived;
        for (name, volumes) in
            self.plan.targets.iter().filter(|(name, _)| self.pod.is_running(name))
        {
            for volume in Volume::all(&self.pod, name).filter(|v| volumes.contains(v.name)) {
                let seen = self.container(name).list(&volume).await;
                match seen.map(|seen| volume.holds(self.sources, seen)) {
                    Ok(true) => {}
                    Ok(false) => return Delivery::Behind,
                    Err(why) => {
                        found = Delivery::Unknown(why);
                        break;
                    }
                }
            }
        }
        found
    }

    async fn act(mut self, verified: bool) -> Result<Visited, Error> {
        self.checkpoint.attempt(&self.pod, self.plan, self.is_first, verified);
        self.save().await?;
        let mut done: Vec<&Name> = Vec::new();
        let mut failure = None;
        for name in self.checkpoint.left(&self.pod, self.plan) {
            let action = &self.plan.actions[name];
            // Containers share a network, so the same request twice would be one reload twice.
            let is_repeat = matches!(action, ReloadAction::Http(_))
                && done.iter().any(|other| {
                    self.pod.is_running(other) && self.plan.actions[*other] == *action
                });
            if self.pod.is_running(name)
                && !is_repeat
                && let Err(why) = self.container(name).act().await
            {
                failure = Some(format!("`{action}` failed in container {name}: {why}"));
                break;
            }
            done.push(name);
        }
        let acting = self.checkpoint.acting.as_mut().expect("an attempt was just counted");
        acting.done.extend(done.into_iter().cloned());
        let attempts = acting.attempts;
        self.save().await?;

        let (namespace, pod) = (self.pod.namespace(), self.pod.name());
        let Some(why) = failure else {
            tracing::info!(namespace, pod, verified, "reloaded");
            return Ok(Visited::Acted);
        };
        self.context.metrics.count_failure("reload");
        tracing::warn!(namespace, pod, attempts, "{why}");
        Ok(match attempts {
            MAX_ATTEMPTS.. => Visited::GaveUp(format!("{why} ({attempts} attempts)")),
            _ => {
                let retry_in = self.checkpoint.backoff_left(self.checkpoint.at).unsigned_abs();
                Visited::Waiting { why: format!("{why}; {RETRYING}"), retry_in }
            }
        })
    }

    fn container<'a>(&'a self, name: &'a Name) -> Container<'a> {
        Container { context: self.context, pod: &self.pod, name, action: &self.plan.actions[name] }
    }

    async fn save(&mut self) -> Result<(), Error> {
        self.checkpoint.at = to_the_millisecond(Timestamp::now());
        self.pod = write(&self.context.api, &self.pod, &self.checkpoint).await?;
        Ok(())
    }
}

const RETRYING: &str = "its action will be tried again";

/// The UID makes this fail on another pod of the same name.
pub async fn write(api: &Api, pod: &Pod, checkpoint: &Checkpoint) -> Result<Pod, Error> {
    let text = serde_json::to_string(checkpoint).map_err(|_| Error::Malformed)?;
    let patch = json!({"metadata": {"uid": pod.uid(), "annotations": {PROGRESS: text}}});
    api.patch(&pods::path(pod), Patch::Merge, &patch).await.map(Pod)
}

/// The digest of each value in a source, as `sha256sum` would give it for the mounted file.
pub async fn read_sums(api: &Api, namespace: &str, id: &SourceId) -> Result<Sums, Error> {
    let path = Resource::of_source(id.kind).object(Some(namespace), &id.name);
    // As protobuf, which is what a kubelet reads. JSON replaces the bytes that are not UTF-8.
    let Some(bytes) = api.get_as(&path, PROTOBUF_OR_JSON).await? else { return Ok(Sums::new()) };
    let source = wire::Object::decode(id.kind, &bytes).ok_or(Error::Malformed)?;
    Ok(source.values.iter().map(|(key, value)| (key.to_string(), sum(value))).collect())
}
