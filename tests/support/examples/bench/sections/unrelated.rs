//! What it costs a tool when a source that nothing reads is changed.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    Bench, Result,
    api::path,
    objects,
    population::{Size, UNREAD, namespace, source_name},
    results::Series,
};

const UPDATES: usize = 200;
/// So that each update wakes the tool, as it would in a real cluster, and none shares the cost.
const GAP: Duration = Duration::from_millis(5);

pub async fn run(bench: &Bench) -> Result<Series> {
    let population = Size::Usual.population(bench.options.shrink());
    let cluster = population.cluster(bench).await?;
    let updates = UPDATES.div_ceil(bench.options.shrink());
    let mut series = Series::default();
    for tool in &bench.tools {
        let (mut running, name) = (tool.start(&cluster).await?, tool.kind.name());
        for repeat in 0..bench.options.repeats() {
            let (cpu, requests) = (running.process.cpu()?.running, running.activity()?.requests);
            for update in 0..updates {
                let kind = ["ConfigMap", "Secret"][update % 2];
                let source = source_name(UNREAD.start + update % UNREAD.len());
                let path = path(kind, &namespace(update / 2 % population.namespaces), &source);
                let change = objects::change(kind, &format!("{name}-{repeat}-{update}"));
                cluster.api.patch(&path, &change).await?;
                sleep(GAP).await;
            }
            running.catch_up().await?;
            let cpu = running.process.cpu()?.running - cpu;
            let requests = running.activity()?.requests - requests;
            series.push("unrelated.cpu", name, cpu.as_secs_f64() * 1e6 / updates as f64);
            series.push("unrelated.requests", name, requests as f64 / updates as f64);
        }
        running.stop().await?;
    }
    Ok(series)
}
