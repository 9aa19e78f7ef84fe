//! What one key costs in a ConfigMap that has thousands, and hundreds of readers of one key each.

use serde_json::json;

use super::millis;
use crate::{
    Bench, Result,
    api::path,
    cluster::Cluster,
    objects,
    population::SHARED,
    results::{RESTAMP, Series},
    webhooks,
};

const KEYS: usize = 10_000;
const READERS: usize = 300;
const CHANGES: usize = 5;

pub async fn run(bench: &Bench) -> Result<Series> {
    let (cluster, namespace) = (Cluster::empty(bench).await?, "restamp");
    let [keys, readers] = [KEYS, READERS].map(|count| count.div_ceil(bench.options.shrink()));
    let api = &cluster.api;
    api.create("", &objects::namespace(namespace, &webhooks::labels(&[namespace]))).await?;
    api.create(namespace, &objects::wide_source(SHARED, keys, objects::ORIGINAL)).await?;
    let mut running = bench.restamp()?.start(&cluster).await?;
    running.until_admitting(namespace).await?;
    let reader = |number| (namespace.to_owned(), objects::key_reader(SHARED, number));
    api.create_all((0..readers).map(reader)).await?;
    running.confirm_tracking(readers).await?;
    running.catch_up().await?;

    let (mut series, source) = (Series::default(), path("ConfigMap", namespace, SHARED));
    for (measure, key, is_read) in [("keys.unread", keys - 1, false), ("keys.read", 0, true)] {
        for repeat in 0..bench.options.repeats() {
            let (cpu, writes) = (running.process.meter.read()?.running, running.activity()?.writes);
            for change in 0..CHANGES {
                let data = json!({objects::numbered_key(key): format!("{repeat}-{change}")});
                api.patch(&source, &json!({"data": data})).await?;
                running.catch_up().await?;
            }
            let cpu = running.process.meter.read()?.running - cpu;
            if (running.activity()?.writes > writes) != is_read {
                return Err(
                    format!("{measure}: restamp wrote when it should not, or did not").into()
                );
            }
            series.push(measure, RESTAMP, millis(cpu) / CHANGES as f64);
        }
    }
    Ok(series)
}
