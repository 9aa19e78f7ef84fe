//! Bringing running pods to a new config without a rollout: by reloading them, or by evicting them.
//!
//! A [`step`] lists the pods, does what is due and returns. It keeps nothing in memory, so it
//! can be dropped at any point and carried on by another replica.

mod container;
mod evict;
pub mod exec;
pub mod http;
mod in_place;
mod pods;
mod visit;

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use serde_json::Value;

use self::exec::Exec;
pub use crate::rules::reload::{Mode, Progress};
use crate::{
    cluster::api::{self, Api},
    model::change::{ledger::Change, status::Run},
    ops::metrics::Metrics,
};

/// For one signal, command or request.
pub const ACTION_TIMEOUT: Duration = Duration::from_secs(30);

/// The flags that govern reloads and evictions.
#[derive(Clone, Debug)]
pub struct Options {
    /// restamp's own image. Without it, an image with no shell cannot be verified or signalled.
    pub helper_image: Option<String>,
    /// The longest that a kubelet takes to refresh a volume when left alone.
    pub kubelet_period: SignedDuration,
    /// How long a new or restarted pod may take to become ready.
    pub ready_timeout: SignedDuration,
}

/// What every step shares.
pub struct Context {
    pub api: Api,
    pub exec: Arc<dyn Exec>,
    pub metrics: Arc<Metrics>,
    pub options: Options,
}

impl Context {
    pub fn new(api: Api, metrics: Arc<Metrics>, options: Options) -> Self {
        Self { exec: Arc::new(api.clone()), api, metrics, options }
    }
}

/// The workload and the change that one step works on.
pub struct StepInput<'a> {
    /// As just read.
    pub workload: &'a Value,
    pub mode: Mode,
    /// Against the ledger. Empty if the config was reverted during the run, which is then undone.
    pub changes: &'a [Change],
    pub run: &'a Run,
}

pub async fn step(context: &Context, input: &StepInput<'_>) -> Result<Progress, api::Error> {
    let attempt = async {
        let pods = match pods::owned_by(&context.api, input.workload).await? {
            Ok(pods) => pods,
            Err(why) => return Ok(Progress::FallBack(why.into())),
        };
        match input.mode {
            Mode::Reload => in_place::step(context, input, &pods).await,
            Mode::Evict => evict::step(context, input, &pods).await,
        }
    };
    match attempt.await {
        Err(error) if error.is(403) => Ok(Progress::FallBack(format!(
            "restamp may not act on pods here; grant it the reload rights in this namespace: {error}"
        ))),
        // Asking again would get the same answer, as from an admission policy or a pod with no room.
        Err(error @ api::Error::Status { code: 400 | 405 | 413 | 422, .. }) => {
            Ok(Progress::FallBack(format!(
                "the API server refuses what restamp asks of its pods: {error}"
            )))
        }
        other => other,
    }
}

/// Each step lists the pods, so a large workload is polled less often.
fn paced(wait: Duration, pods: usize) -> Duration {
    wait.max(Duration::from_millis(5) * u32::try_from(pods).unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests;
