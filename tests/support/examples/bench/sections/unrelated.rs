//! What it costs a tool when a source that nothing reads is changed.

use std::{path::Path, time::Duration};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{runtime, sync::oneshot, task::spawn_blocking, time::sleep};

use crate::{
    Bench, Result,
    api::{Api, path},
    cluster::{BARE_USER, Cluster},
    objects,
    population::{Size, UNREAD, namespace, source_name},
    process::Cpu,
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
            let (cpu, requests) = (running.process.cpu()?.running, running.activity()?.requests);
            update_all(format!("{name}-{repeat}")).await?;
            running.catch_up().await?;
            let cpu = running.process.cpu()?.running - cpu;
            let requests = running.activity()?.requests - requests;
            series.push("unrelated.cpu", name, micros_each(cpu));
            series.push("unrelated.requests", name, requests as f64 / updates as f64);
        }
        running.stop().await?;
    }
    for repeat in 0..bench.options.repeats() {
        let cpu = discard_during(&cluster, update_all(format!("bare-{repeat}"))).await?;
        series.push("unrelated.cpu", BARE_WATCH, micros_each(cpu));
    }
    Ok(series)
}

/// The CPU of a thread that only receives the sources' watches, and throws the bytes away.
async fn discard_during(
    cluster: &Cluster,
    work: impl Future<Output = Result<()>>,
) -> Result<Duration> {
    let api = Api::connect(&cluster.kubeconfig(BARE_USER))?;
    let ((open, opened), (stop, stopped)) = (oneshot::channel(), oneshot::channel::<()>());
    let watch = async move {
        let (config_maps, secrets) =
            (api.watch_sources("ConfigMap").await?, api.watch_sources("Secret").await?);
        let cpu = || Cpu::of_thread(Path::new("/proc/thread-self")).ok_or("no schedstat");
        let before = cpu()?;
        _ = open.send(());
        tokio::select! {
            _ = stopped => Ok(cpu()?.running - before.running),
            () = discard(config_maps) => Err("the watch of ConfigMaps ended".into()),
            () = discard(secrets) => Err("the watch of Secrets ended".into()),
        }
    };
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let thread = spawn_blocking(move || runtime.block_on(watch));
    if opened.await.is_ok() {
        work.await?;
    }
    drop(stop);
    thread.await?
}

async fn discard(mut watch: Incoming) {
    while let Some(Ok(_)) = watch.frame().await {}
}
