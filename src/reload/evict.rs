//! Replacing pods through the Eviction API. Their creation times are the record of progress.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Context, Job, Progress, paced, pods};
use crate::{
    cluster::api::{Api, Error},
    model::pod::Pod,
    rules::reload::batch::{Budget, Member, Standing},
};

const MAX_EVICTIONS_A_STEP: usize = 16;
const POLL: Duration = Duration::from_secs(1);
const BUDGET_POLL: Duration = Duration::from_secs(3);

pub async fn step(context: &Context, job: &Job<'_>, pods: &[Pod]) -> Result<Progress, Error> {
    let (now, budget, patience) =
        (Timestamp::now(), Budget::of(job.workload), context.options.patience);
    let member = |pod: &Pod| Member {
        standing: budget.evicting(pod, job.run, job.changes.is_empty(), patience, now),
        ready: pod.is_ready(),
    };
    let members: Vec<Member> = pods.iter().map(member).collect();
    let count = |standing| members.iter().filter(|member| member.standing == standing).count();
    if let Some(broken) = members.iter().position(|member| member.standing == Standing::Broken) {
        let name = pods[broken].name();
        return Ok(Progress::Failed(format!("new pod {name} is not ready after {patience:#}")));
    }
    let (stale, replaced) = (count(Standing::Stale), count(Standing::Proven));
    if stale + count(Standing::Settling) == 0 && pods.len() >= budget.desired {
        return Ok(Progress::Done { pods: replaced, unverified: 0 });
    }
    let working = |detail: &str, wait| Progress::Working {
        message: format!("{replaced} pods replaced, {stale} to go; {detail}"),
        retry_in: paced(wait, pods.len()),
    };
    // A replacement made within the run's first second would look as old as the pod it replaced.
    let next = if now < job.run.fresh_from() { Vec::new() } else { budget.next(&members, true) };
    let mut refused = None;
    for pod in next.iter().take(MAX_EVICTIONS_A_STEP).map(|&position| &pods[position]) {
        match evict(&context.api, pod).await {
            Ok(()) => tracing::info!(namespace = pod.namespace(), pod = pod.name(), "evicted"),
            Err(error) if error.is(429) => refused = Some(format!("pod {}: {error}", pod.name())),
            // It went by itself, and its name may be another's by now.
            Err(error) if error.is(404) || error.is(409) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(match refused {
        Some(why) => working(&why, BUDGET_POLL),
        None => working("waiting for pods to be ready", POLL),
    })
}

async fn evict(api: &Api, pod: &Pod) -> Result<(), Error> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name(), "namespace": pod.namespace()},
        "deleteOptions": {"preconditions": {"uid": pod.uid()}},
    });
    api.create::<Value>(&format!("{}/eviction", pods::path(pod)), &eviction).await.map(drop)
}
