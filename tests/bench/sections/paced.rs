//! One good change with many readers, and many changes with one reader each, on restamp's default settings.
//!
//! The benchmark stands in for the Deployment controller, and reports each rollout complete after a
//! fixed time. Real rollouts would take as long as the busy machine allows, and then nothing could
//! say how long the soak and the cap alone require.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, TryStreamExt, stream, stream::FuturesUnordered};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    Bench, Result,
    api::{Api, IN_FLIGHT, path, text},
    cluster::Cluster,
    objects::{self, Read},
    population::{SHARED, SMALL_SOURCE_BYTES, workload_name},
    process::DEADLINE,
    results::{REQUIRED, RESTAMP, Series},
    tools::Running,
    webhooks,
};

const ROLLOUT: Duration = Duration::from_secs(1);
/// restamp's defaults.
const QUIET_PERIOD: Duration = Duration::from_secs(10);
const SOAK: Duration = Duration::from_secs(30);
const CANARIES: usize = 2;
/// One namespace's share of the cap.
const SLOTS: usize = 8;

pub async fn run(bench: &Bench) -> Result<Series> {
    let cluster = Cluster::empty(bench).await?;
    let mut running = bench.restamp()?.start_with(&cluster, &["--first-pod=false"]).await?;
    let mut series = Series::default();
    for (size, readers) in [("few", 250_usize), ("many", 2500)] {
        let readers = readers.div_ceil(bench.options.shrink());
        fill(&cluster.api, &mut running, size, readers, &[SHARED.to_owned()]).await?;
        let before = running.activity()?.requests;
        let taken = change(&cluster.api, size, readers, &[SHARED.to_owned()]).await?;
        // The last readers' pods are checked a moment after their rollouts end.
        sleep(Duration::from_secs(5)).await;
        running.catch_up().await?;
        let requests = running.activity()?.requests - before;
        series.push(&format!("paced.{size}.requests"), RESTAMP, requests as f64 / readers as f64);
        for (subject, time) in [(RESTAMP, taken), (REQUIRED, required(readers))] {
            series.push(&format!("paced.{size}.seconds"), subject, time.as_secs_f64());
        }
    }
    let taken = change_unrelated(bench, &cluster, &mut running, "soak").await?;
    running.stop().await?;
    let mut running =
        bench.restamp()?.start_with(&cluster, &["--canary-soak=0s", "--first-pod=false"]).await?;
    let unsoaked = change_unrelated(bench, &cluster, &mut running, "no-soak").await?;
    for (subject, time) in [(RESTAMP, taken), (REQUIRED, unsoaked + SOAK)] {
        series.push("paced.unrelated.seconds", subject, time.as_secs_f64());
    }
    Ok(series)
}

/// The time that 100 changes take to arrive, each with a reader of its own.
async fn change_unrelated(
    bench: &Bench,
    cluster: &Cluster,
    running: &mut Running<'_>,
    namespace: &str,
) -> Result<Duration> {
    let count = 100_usize.div_ceil(bench.options.shrink());
    let sources = Vec::from_iter((0..count).map(|number| format!("own-{number}")));
    fill(&cluster.api, running, namespace, count, &sources).await?;
    change(&cluster.api, namespace, count, &sources).await
}

/// The least time that the rules allow: no more are in flight than have succeeded, up to the cap.
fn required(readers: usize) -> Duration {
    let (mut done, mut time) = (CANARIES, QUIET_PERIOD + ROLLOUT + SOAK);
    while done < readers {
        done += done.min(SLOTS);
        time += ROLLOUT;
    }
    time
}

/// The readers take turns at the sources.
async fn fill(
    api: &Api,
    running: &mut Running<'_>,
    namespace: &str,
    readers: usize,
    sources: &[String],
) -> Result<()> {
    api.create("", &objects::namespace(namespace, &webhooks::labels(&["restamp"]))).await?;
    for source in sources {
        api.create(namespace, &objects::source("ConfigMap", source, SMALL_SOURCE_BYTES, 0)).await?;
    }
    running.until_admitting(namespace).await?;
    let add = async |number: usize| {
        let name = workload_name(number);
        let read = Read::ConfigMap(&sources[number % sources.len()]);
        let workload = objects::deployment(&name, &[read], &json!({}));
        api.create(namespace, &workload).await?;
        report(api, namespace, &name, &json!(1), true).await
    };
    stream::iter(0..readers).map(add).buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;
    running.catch_up().await.map(drop)
}

/// The time from the change until every reader's rollout is complete.
async fn change(
    api: &Api,
    namespace: &str,
    readers: usize,
    sources: &[String],
) -> Result<Duration> {
    let mut watch = api.watch("Deployment", namespace).await?;
    let stamp =
        |workload: &Value| workload["spec"]["template"]["metadata"]["annotations"].to_string();
    let listed = watch.list["items"].as_array().into_iter().flatten();
    let old: HashSet<String> = listed.map(stamp).collect();
    // By name: the generation last seen, and whether its pod has the template.
    let mut states: HashMap<String, (Value, bool)> = HashMap::new();
    let (mut rolled, mut rollouts) = (HashSet::new(), FuturesUnordered::new());
    let (mut complete, started) = (0, Instant::now());
    for source in sources {
        let patch = objects::change("ConfigMap", "debug");
        api.patch(&path("ConfigMap", namespace, source), &patch).await?;
    }
    while complete < readers {
        let name = tokio::select! {
            event = timeout(DEADLINE, watch.next()) => {
                let workload = serde_json::from_slice::<Value>(&event??)?["object"].take();
                let name = text(&workload["metadata"]["name"]).to_owned();
                let (generation, is_updated) = states.entry(name.clone()).or_insert((json!(1), true));
                if *generation == workload["metadata"]["generation"] {
                    continue;
                }
                *generation = workload["metadata"]["generation"].clone();
                if !old.contains(&stamp(&workload)) && rolled.insert(name.clone()) {
                    *is_updated = false;
                    let (name, ends) = (name.clone(), sleep(ROLLOUT));
                    rollouts.push(ends.map(|()| name));
                }
                name
            }
            Some(name) = rollouts.next() => {
                states.entry(name.clone()).and_modify(|(_, is_updated)| *is_updated = true);
                complete += 1;
                name
            }
        };
        let (generation, is_updated) = &states[&name];
        report(api, namespace, &name, generation, *is_updated).await?;
    }
    Ok(started.elapsed())
}

/// Writes the status of a Deployment that has one ready pod.
async fn report(
    api: &Api,
    namespace: &str,
    name: &str,
    generation: &Value,
    is_updated: bool,
) -> Result<()> {
    let status = json!({
        "observedGeneration": generation, "updatedReplicas": u8::from(is_updated),
        "replicas": 1, "readyReplicas": 1, "availableReplicas": 1,
    });
    api.patch(&(path("Deployment", namespace, name) + "/status"), &json!({"status": status})).await
}

#[test]
fn the_required_time_follows_the_ramp_and_then_the_cap() {
    let rounds = |readers| (required(readers) - QUIET_PERIOD - SOAK).as_secs();
    assert_eq!([2, 4, 8, 16, 17, 24].map(rounds), [1, 2, 3, 4, 5, 5]);
}
