//! Replacing pods through the Eviction API. Their creation times show how far it has come.

use std::time::Duration;

use jiff::Timestamp;

use super::{Context, Progress, StepInput, paced};
use crate::{
    cluster::{api::Error, pods::evict},
    model::workload::pod::{Pod, Removal},
    rules::reload::batch::{Availability, BatchPod, Standing},
};

const MAX_EVICTIONS_A_STEP: usize = 16;
/// The API server reports this as an internal error, though it never passes.
const TWO_BUDGETS: &str = "more than one PodDisruptionBudget";
const POLL: Duration = Duration::from_secs(1);
const BUDGET_POLL: Duration = Duration::from_secs(3);

pub async fn step(
    context: &Context,
    input: &StepInput<'_>,
    pods: &[Pod],
) -> Result<Progress, Error> {
    let now = Timestamp::now();
    let availability = Availability::of(input.workload);
    let ready_timeout = context.options.ready_timeout;
    let member = |pod: &Pod| BatchPod {
        standing: availability.evicting(
            pod,
            input.run,
            input.changes.is_empty(),
            ready_timeout,
            now,
        ),
        ready: pod.is_ready(),
    };
    let members: Vec<BatchPod> = pods.iter().map(member).collect();
    let count = |standing| members.iter().filter(|member| member.standing == standing).count();
    if let Some(broken) = members.iter().position(|member| member.standing == Standing::Broken) {
        let name = pods[broken].name();
        return Ok(Progress::Failed(format!(
            "new pod {name} is not ready after {ready_timeout:#}"
        )));
    }
    let (stale, replaced) = (count(Standing::Stale), count(Standing::Proven));
    if stale + count(Standing::Settling) == 0 && pods.len() >= availability.desired {
        return Ok(Progress::Done { pods: replaced, unverified: 0 });
    }
    let working = |detail: &str, wait| Progress::Working {
        message: format!("{replaced} pods replaced, {stale} to go; {detail}"),
        retry_in: paced(wait, pods.len()),
    };
    // A replacement made within the run's first second would look as old as the pod it replaced.
    let next =
        if now < input.run.fresh_from() { Vec::new() } else { availability.next(&members, true) };
    let mut refused = None;
    for pod in next.iter().take(MAX_EVICTIONS_A_STEP).map(|&position| &pods[position]) {
        let removal = Removal { pod: pod.id(), version: None };
        match evict(&context.api, pod.namespace(), &removal).await {
            Ok(()) => tracing::info!(namespace = pod.namespace(), pod = pod.name(), "evicted"),
            Err(error) if error.is(429) => refused = Some(format!("pod {}: {error}", pod.name())),
            // It went by itself, and its name may be another's by now.
            Err(error) if error.is(404) || error.is(409) => {}
            Err(error) if error.is(500) => {
                let why = format!("pod {} cannot be evicted: {error}", pod.name());
                let last_progress =
                    pods.iter().map(Pod::created).fold(input.run.fresh_from(), Timestamp::max);
                if why.contains(TWO_BUDGETS) || now.duration_since(last_progress) > ready_timeout {
                    return Ok(Progress::FallBack(why));
                }
                refused = Some(why);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(match refused {
        Some(why) => working(&why, BUDGET_POLL),
        None => working("waiting for pods to be ready", POLL),
    })
}
