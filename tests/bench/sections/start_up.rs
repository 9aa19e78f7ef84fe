//! Starting on a cluster that is already adopted, then listing it again.

use std::time::Instant;

use futures::future::try_join_all;

use crate::{
    Bench, Result,
    api::{Api, JSON, PROTOBUF, collection},
    cluster::{BARE_USER, Cluster},
    population::Size,
    progress,
    results::{DOWNLOAD, JSON_DOWNLOAD, Series},
    tools::{Kind, Running},
};

const LISTS: [&str; 6] =
    ["Namespace", "ConfigMap", "Secret", "Deployment", "StatefulSet", "DaemonSet"];

pub async fn run(bench: &Bench, size: Size) -> Result<Series> {
    let population = size.population(bench.options.shrink());
    let cluster = population.cluster(bench).await?;
    let measure = |name| format!("{}.{name}", size.id());
    let mut series = Series::default();

    for repeat in 0..bench.options.repeats() {
        cluster.audit.reset()?;
        let is_full_repeat = size == Size::Usual || repeat < bench.options.peer_repeats;
        // Values ten times larger are here for their memory alone.
        if size != Size::Tenfold {
            // A fresh server's first lists pay for growing its heap.
            download(&cluster, JSON).await?;
            for (subject, encoding) in [(DOWNLOAD, PROTOBUF), (JSON_DOWNLOAD, JSON)] {
                cluster.collect_garbage().await?;
                let started = Instant::now();
                let bytes = download(&cluster, encoding).await?;
                series.push(&measure("start"), subject, started.elapsed().as_secs_f64());
                series.push(&measure("megabytes"), subject, bytes as f64 / 1e6);
            }
        }

        // Each is frozen while the others work, so that all can share one restart of the server.
        let mut frozen = Vec::new();
        for tool in size.tools(bench).filter(|tool| is_full_repeat || tool.kind == Kind::Restamp) {
            cluster.collect_garbage().await?;
            let (mut running, name) = (tool.start(&cluster).await?, tool.kind.name());
            series.push(&measure("start"), name, running.start_up.as_secs_f64());
            series.push(&measure("cpu"), name, running.process.meter.read()?.running.as_secs_f64());
            series.push(&measure("resident"), name, running.process.resident_mib()?);
            running.confirm_tracking(population.workloads).await?;
            progress(&format!("{name} caught up in {:.2?}", running.start_up));
            running.process.signal("STOP");
            frozen.push((running.activity()?.writes, running));
        }
        cluster.restart().await?;
        for (writes, mut running) in frozen.into_iter().rev() {
            let name = running.kind.name();
            relist(&mut running).await?;
            let peak = running.process.peak_mib()?;
            series.push(&measure("peak"), name, peak);
            series.push(&measure("writes"), name, (writes + running.activity()?.writes) as f64);
            progress(&format!("{name} listed again, and peaked at {peak:.1} MiB"));
            running.stop().await?;
        }
    }
    Ok(series)
}

/// All the lists at once, with the sources in `encoding`. Returns their size in bytes.
async fn download(cluster: &Cluster, encoding: &str) -> Result<usize> {
    let api = Api::connect(&cluster.kubeconfig(BARE_USER))?;
    let download = async |kind| {
        let accept = if matches!(kind, "ConfigMap" | "Secret") { encoding } else { JSON };
        api.download(&format!("{}?resourceVersion=0", collection(kind, "")), accept).await
    };
    Ok(try_join_all(LISTS.map(download)).await?.iter().sum())
}

/// A restarted API server has no history, so it answers each old watch with 410 Gone.
async fn relist(running: &mut Running<'_>) -> Result<()> {
    running.process.signal("CONT");
    running.catch_up().await?;
    let lists = running.activity()?.lists;
    match ["configmaps", "secrets"].iter().all(|resource| lists.contains_key(*resource)) {
        true => Ok(()),
        false => Err(format!("{} did not list again: {lists:?}", running.kind.name()).into()),
    }
}
