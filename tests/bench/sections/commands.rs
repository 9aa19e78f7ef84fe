//! The commands that look at a whole cluster, against downloading the lists that they need.

use std::time::Instant;

use futures::future::try_join_all;
use restamp_testkit::run as run_command;

use crate::{
    Bench, Result,
    api::{Api, JSON, collection},
    cluster::BARE_USER,
    population::{PODS_OF_EACH, Size},
    process::blocking,
    results::{DOWNLOAD, RESTAMP, Series},
    tools::Kind,
};

const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// A kind, and the form in which its list is needed.
type List = (&'static str, &'static str);
const WORKLOADS: [List; 4] =
    [("Namespace", JSON), ("Deployment", JSON), ("StatefulSet", JSON), ("DaemonSet", JSON)];
const SOURCES: [List; 2] = [("ConfigMap", METADATA), ("Secret", METADATA)];
const EVIDENCE: [List; 3] = [("Pod", JSON), SOURCES[0], SOURCES[1]];

pub async fn run(bench: &Bench) -> Result<Series> {
    let mut series = Series::default();
    let restamp = bench.restamp()?;
    let population = Size::Large.population(bench.options.shrink());
    let cluster = population.cluster(bench).await?;
    // With no leader, the commands wait a few seconds for one to show.
    let _running = restamp.start(&cluster).await?;
    let bare = Api::connect(&cluster.kubeconfig(BARE_USER))?;

    for (name, more) in [("status", &SOURCES[..]), ("audit", &EVIDENCE)] {
        for _ in 0..bench.options.repeats() {
            cluster.audit.reset()?;
            let download = async |(kind, accept): &List| {
                bare.download(&format!("{}?limit=500", collection(kind, "")), accept).await
            };
            cluster.collect_garbage().await?;
            let started = Instant::now();
            try_join_all(WORKLOADS.iter().chain(more).map(download)).await?;
            series.push(&format!("{name}.seconds"), DOWNLOAD, started.elapsed().as_secs_f64());

            let mut command = restamp.command(&cluster);
            command.args([name, "-A"]);
            cluster.collect_garbage().await?;
            let started = Instant::now();
            let printed = blocking(move || run_command(&mut command, "").ok()).await?;
            series.push(&format!("{name}.seconds"), RESTAMP, started.elapsed().as_secs_f64());
            // `status` has a line for each workload, and `audit` counts the pods.
            let pods = format!("{} running pods", PODS_OF_EACH * population.workloads);
            let is_whole = printed.lines().count() > population.workloads
                || printed.replace(',', "").contains(&pods);
            std::fs::write(cluster.log(name), printed)?;
            if !is_whole {
                return Err(
                    format!("{name} left some out; see {}", cluster.log(name).display()).into()
                );
            }
            for (subject, user) in [(DOWNLOAD, BARE_USER), (RESTAMP, Kind::Restamp.id())] {
                let requests = cluster.audit.activity(user)?.requests;
                series.push(&format!("{name}.requests"), subject, requests as f64);
            }
        }
    }
    Ok(series)
}
