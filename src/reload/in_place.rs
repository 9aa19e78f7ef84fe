//! One step of a reload: where every pod stands, and a visit to those whose turn it is.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;

use super::{
    Context, Progress, StepInput, paced,
    visit::{self, Visit, Visited},
};
use crate::{
    cluster::api::Error,
    model::{change::status::to_the_millisecond, source_id::SourceId, workload::pod::Pod},
    rules::reload::{
        Plan, Targets,
        batch::{Availability, BatchPod, Standing},
        checkpoint::{Checkpoint, merge},
        files::{Sums, Volume},
    },
};

/// Pods written to or visited at once.
const MAX_AT_ONCE: usize = 32;
const POLL: Duration = Duration::from_millis(250);
const SETTLE_POLL: Duration = Duration::from_millis(500);

struct Entry<'a> {
    pod: &'a Pod,
    plan: Plan,
    checkpoint: Option<Checkpoint>,
    standing: Standing,
}

pub async fn step(
    context: &Context,
    input: &StepInput<'_>,
    pods: &[Pod],
) -> Result<Progress, Error> {
    let now = to_the_millisecond(Timestamp::now());
    let entries = match survey(context, input, pods, now) {
        Ok(entries) => entries,
        Err(verdict) => return Ok(verdict),
    };
    let is_open = |e: &&Entry| matches!(e.standing, Standing::Stale | Standing::Acting);
    let left = entries.iter().filter(is_open).count();
    let acted = || {
        entries
            .iter()
            .filter(|e| !is_open(e))
            .filter_map(|e| e.checkpoint.as_ref()?.acting.as_ref())
    };
    let reloaded = acted().count();
    let settling = entries.iter().find(|entry| entry.standing == Standing::Settling);
    if left == 0 && settling.is_none() {
        let unverified = acted().filter(|acting| !acting.verified).count();
        return Ok(Progress::Done { pods: reloaded, unverified });
    }
    let working = |detail: &str, wait| Progress::Working {
        message: format!("{reloaded} of {} pods reloaded; {detail}", reloaded + left),
        retry_in: paced(wait, pods.len()),
    };

    // All kubelets are asked first, so that no batch waits for its own delivery.
    let unasked =
        entries.iter().filter(|e| e.standing == Standing::Stale && e.checkpoint.is_none());
    let asking = unasked.take(MAX_AT_ONCE).map(|entry| async move {
        visit::write(&context.api, entry.pod, &Checkpoint::new(entry.pod, input.run, now)).await
    });
    let asked = join_all(asking.collect::<Vec<_>>()).await;
    if !asked.is_empty() {
        asked.into_iter().try_for_each(|result| unless_gone(result).map(drop))?;
        return Ok(working("asking the kubelets for the new files", POLL));
    }

    let member = |entry: &Entry| BatchPod { standing: entry.standing, ready: entry.pod.is_ready() };
    let members: Vec<BatchPod> = entries.iter().map(member).collect();
    let disruptive = entries.iter().any(|entry| entry.plan.restarts());
    let next = Availability::of(input.workload).next(&members, disruptive);
    let next: Vec<&Entry> =
        next.iter().take(MAX_AT_ONCE).map(|&position| &entries[position]).collect();
    let sources = &read_sources(context, &next).await?;
    let is_first = entries.iter().all(|entry| entry.standing != Standing::Proven);
    let visits = next.iter().filter_map(|Entry { pod, plan, checkpoint, .. }| {
        let (pod, checkpoint) = (Pod::clone(pod), checkpoint.clone()?);
        Some(Visit { context, sources, pod, plan, checkpoint, is_first }.run())
    });
    let outcomes = join_all(visits.collect::<Vec<_>>()).await;

    let mut detail = match settling {
        Some(entry) => format!("watching that pod {} is ready", entry.pod.name()),
        None if next.is_empty() => "waiting for other pods to be ready".into(),
        None => "watching that they stay ready".into(),
    };
    let mut soonest = (settling.is_some() || next.is_empty()).then_some(SETTLE_POLL);
    for (entry, outcome) in next.iter().zip(outcomes) {
        let name = entry.pod.name();
        let wait = match unless_gone(outcome)? {
            Some(Visited::GaveUp(why)) => {
                return Ok(Progress::FallBack(format!("pod {name}: {why}")));
            }
            Some(Visited::Waiting { why, retry_in }) => {
                detail = format!("pod {name}: {why}");
                retry_in
            }
            Some(Visited::Acted) | None => POLL,
        };
        soonest = Some(soonest.map_or(wait, |soonest| soonest.min(wait)));
    }
    Ok(working(&detail, soonest.unwrap_or(POLL)))
}

/// Where each pod stands, unless one of them ends the reload.
fn survey<'a>(
    context: &Context,
    input: &StepInput<'_>,
    pods: &'a [Pod],
    now: Timestamp,
) -> Result<Vec<Entry<'a>>, Progress> {
    let mut touched_anywhere = Targets::new();
    for pod in pods {
        merge(&mut touched_anywhere, &Checkpoint::touched_in(pod, input.run));
    }
    let entry = |pod: &'a Pod| {
        let (name, checkpoint) = (pod.name(), Checkpoint::of(pod, input.run, now));
        if pod.is_unscheduled() || pod.created() >= input.run.fresh_from() {
            return Ok(Entry {
                pod,
                plan: Plan::default(),
                checkpoint: None,
                standing: Standing::Skipped,
            });
        }
        // What the run has since left behind is loaded in the pods it reached, and in new ones.
        let ahead = if input.run.was_under_way_at(pod.created()) {
            touched_anywhere.clone()
        } else {
            Checkpoint::touched_in(pod, input.run)
        };
        let plan = Plan::covering(&pod.0, input.changes, ahead)
            .map_err(|why| Progress::FallBack(format!("pod {name}: {why}")))?;
        let standing = match &checkpoint {
            _ if plan.targets.is_empty() => Standing::Skipped,
            Some(checkpoint) => checkpoint.standing(pod, &plan, context.options.ready_timeout, now),
            None => Standing::Stale,
        };
        match standing {
            Standing::Broken => {
                Err(Progress::Failed(format!("pod {name} is not ready after its reload")))
            }
            Standing::NotStopped => {
                Err(Progress::FallBack(format!("pod {name} did not stop on its signal")))
            }
            _ => Ok(Entry { pod, plan, checkpoint, standing }),
        }
    };
    pods.iter().map(entry).collect()
}

/// Uncached, and only for pods whose delivery is still to be confirmed.
async fn read_sources(
    context: &Context,
    entries: &[&Entry<'_>],
) -> Result<BTreeMap<SourceId, Sums>, Error> {
    let mut wanted = BTreeMap::new();
    for Entry { pod, plan, .. } in entries.iter().filter(|e| e.standing == Standing::Stale) {
        for (container, names) in &plan.targets {
            let volumes = Volume::all(pod, container).filter(|volume| names.contains(volume.name));
            wanted.extend(volumes.flat_map(|v| v.parts()).map(|(id, _)| (id, pod.namespace())));
        }
    }
    let mut sources = BTreeMap::new();
    for (id, namespace) in wanted {
        let sums = visit::read_sums(&context.api, namespace, &id).await?;
        sources.insert(id, sums);
    }
    Ok(sources)
}

/// A pod may be deleted or replaced at any time; the next step sees what took its place.
fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is(404) || error.is(409) => Ok(None),
        other => other.map(Some),
    }
}
