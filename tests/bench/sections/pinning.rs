//! What pins cost: the time to admit a pod, and restamp's memory at two sizes of value.

use std::time::Instant;

use http::Method;
use serde_json::{Value, json};

use super::millis;
use crate::{
    Bench, Result,
    api::{Api, collection},
    baselines::webhook::{self, DUTIFUL, NO_OP, SOURCES},
    cluster::Cluster,
    objects::{self, Read},
    population::SMALL_SOURCE_BYTES,
    results::{DUTIFUL_WEBHOOK, NO_OP_WEBHOOK, NO_WEBHOOK, RESTAMP, Series},
    tools::Tool,
    webhooks,
};

const FLAGS: [&str; 3] = ["--allow-pin", "--pin=all", "--quiet-period=0s"];
const PODS: usize = 500;
const WARM_UP: usize = 30;
/// Each has a ConfigMap and a Secret of its own.
const WORKLOADS: usize = 250;
const READS: [Read; 3] =
    [Read::ConfigMap("own"), Read::Secret("own"), Read::ConfigMapKey("common", objects::KEY)];

pub async fn run(bench: &Bench) -> Result<Series> {
    let restamp = bench.restamp()?;
    let mut series = Series::default();
    admit_pods(bench, restamp, &mut series).await?;
    for (measure, bytes) in [("pinned.peak", 10_000), ("pinned.tenfold", 100_000)] {
        series.push(measure, RESTAMP, peak_mib(bench, restamp, bytes).await?);
    }
    Ok(series)
}

async fn create(api: &Api, namespace: &str, object: &Value) -> Result<Value> {
    let path = collection(crate::api::text(&object["kind"]), namespace);
    Ok(serde_json::from_slice(&api.send(Method::POST, &path, object.to_string().into()).await?)?)
}

/// The same pod, with the same annotations, goes to each webhook in shuffled turns.
async fn admit_pods(bench: &Bench, restamp: &Tool, series: &mut Series) -> Result<()> {
    let cluster = Cluster::empty(bench).await?;
    let (api, subjects) = (
        &cluster.api,
        [
            (RESTAMP, "restamp"),
            (DUTIFUL_WEBHOOK, DUTIFUL),
            (NO_OP_WEBHOOK, NO_OP),
            (NO_WEBHOOK, "none"),
        ],
    );
    for (_, id) in subjects {
        api.create("", &objects::namespace(id, &webhooks::labels(&[id]))).await?;
        api.create(
            id,
            &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}),
        )
        .await?;
        for (kind, name) in SOURCES {
            api.create(id, &objects::source(kind, name, SMALL_SOURCE_BYTES, 0)).await?;
        }
    }
    let _no_op = webhook::start(&cluster, NO_OP, NO_OP).await?;
    let _dutiful = webhook::start(&cluster, DUTIFUL, DUTIFUL).await?;
    let running = restamp.start_unpaced(&cluster, &FLAGS).await?;
    running.until_admitting("restamp").await?;
    let workload = create(api, "restamp", &objects::deployment("app", &READS, &json!({}))).await?;

    let (mut random, mut serial) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..bench.options.repeats() {
        let (mut samples, mut turns) = ([const { Vec::new() }; 4], [0, 1, 2, 3]);
        for _ in 0..WARM_UP + PODS.div_ceil(bench.options.shrink()) {
            serial += 1;
            random.shuffle(&mut turns);
            for turn in turns {
                let (pod, (name, id)) =
                    (objects::pod(&workload, serial).to_string(), subjects[turn]);
                let started = Instant::now();
                let answer = api.send(Method::POST, &collection("Pod", id), pod.into()).await?;
                samples[turn].push(millis(started.elapsed()));
                if String::from_utf8_lossy(&answer).contains(r#""secretName":"own-"#)
                    != [RESTAMP, DUTIFUL_WEBHOOK].contains(&name)
                {
                    return Err(format!("with {name}, a pod's references are wrong").into());
                }
            }
        }
        for ((name, _), samples) in subjects.iter().zip(samples) {
            series.push_percentiles("pod", name, &samples[WARM_UP..]);
        }
    }
    Ok(())
}

/// Its peak once the webhook has copied every source, and the controller a change to each.
async fn peak_mib(bench: &Bench, restamp: &Tool, bytes: usize) -> Result<f64> {
    let (cluster, namespace) = (Cluster::empty(bench).await?, "restamp");
    let api = &cluster.api;
    api.create("", &objects::namespace(namespace, &webhooks::labels(&[namespace]))).await?;
    let mut running = restamp.start_unpaced(&cluster, &FLAGS).await?;
    running.until_admitting(namespace).await?;
    let names = Vec::from_iter(
        (0..WORKLOADS.div_ceil(bench.options.shrink())).map(|at| format!("app-{at}")),
    );
    for (seed, name) in names.iter().enumerate() {
        for kind in ["ConfigMap", "Secret"] {
            api.create(namespace, &objects::source(kind, name, bytes, seed)).await?;
        }
        api.create(
            namespace,
            &objects::deployment(name, &[Read::ConfigMap(name), Read::Secret(name)], &json!({})),
        )
        .await?;
    }
    for name in &names {
        api.patch(
            &crate::api::path("Secret", namespace, name),
            &objects::change("Secret", "debug"),
        )
        .await?;
    }
    running.catch_up().await?;
    let copies = api.items("Secret", namespace).await?.len() - names.len();
    if copies != 2 * names.len() {
        return Err(
            format!("{} Secrets and their changes left {copies} copies", names.len()).into()
        );
    }
    running.process.peak_mib()
}
