//! What it costs a tool when a source that nothing reads is changed.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    Bench, Result,
    api::path,
    baselines::Role,
    objects,
    population::{Size, UNREAD, namespace, source_name},
    results::{BARE_WATCH, Series},
};

const UPDATES: usize = 200;
/// So that each update wakes the tool, as it would in a real cluster, and none shares the cost.
const GAP: Duration = Duration::from_millis(5);

pub async fn run(bench: &Bench) -> Result<Series> {
    let population = Size::Usual.population(bench.options.shrink());
    let cluster = population.cluster(bench).await?;
    let updates = UPDATES.div_ceil(bench.options.shrink());
    let update_all = async |value: String| -> Result<()> {
        for update in 0..updates {
            let kind = ["ConfigMap", "Secret"][update % 2];
            let source = source_name(UNREAD.start + update % UNREAD.len());
            let path = path(kind, &namespace(update / 2 % population.namespaces), &source);
            cluster.api.patch(&path, &objects::change(kind, &format!("{value}-{update}"))).await?;
            sleep(GAP).await;
        }
        Ok(())
    };
    let micros_each = |cpu: Duration| cpu.as_secs_f64() * 1e6 / updates as f64;

    let mut series = Series::default();
    for tool in &bench.tools {
        let (mut running, name) = (tool.start(&cluster).await?, tool.kind.name());
        for repeat in 0..bench.options.repeats() {
            let (cpu, requests) =
                (running.process.meter.read()?.running, running.activity()?.requests);
            update_all(format!("{name}-{repeat}")).await?;
            running.catch_up().await?;
            let cpu = running.process.meter.read()?.running - cpu;
            let requests = running.activity()?.requests - requests;
            series.push("unrelated.cpu", name, micros_each(cpu));
            series.push("unrelated.requests", name, requests as f64 / updates as f64);
        }
        running.stop().await?;
    }
    let mut watch = Role::Watch.start(&cluster).await?;
    for repeat in 0..bench.options.repeats() {
        let cpu = watch.meter.read()?.running;
        update_all(format!("bare-{repeat}")).await?;
        series.push("unrelated.cpu", BARE_WATCH, micros_each(watch.meter.read()?.running - cpu));
    }
    watch.until("the bare watch to be still running", async |_| Ok(true)).await?;
    Ok(series)
}
