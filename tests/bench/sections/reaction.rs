//! From the write of a source to the writes of the workloads that read it.
//!
//! Each repeat of each subject gets a copy of the same cluster. In a shared one, each would add to the
//! objects, and restamp would check the pods of every template that a peer had changed. The subjects
//! take turns, so that a machine whose speed drifts treats them alike.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::millis;
use crate::{
    Bench, Result,
    api::{Api, Watch, path, text},
    baselines::{Duties, Role, webhook},
    cluster::Cluster,
    cpu::{self, Meter},
    objects::{self, ORIGINAL},
    population::{SHARED, Size, namespace, source_name, workload_name},
    process::DEADLINE,
    progress,
    results::{ADMITTED, BARE, DUTIFUL, Series},
    tools::Kind,
    webhooks,
};

/// Each is changed and changed back, which makes two samples.
const SOURCES_EACH_REPEAT: usize = 100;
/// A slow subject gets fewer samples and not more time.
const TIME_EACH_REPEAT: Duration = Duration::from_secs(6);
/// Lets a subject finish with one change before the next.
const GAP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Change {
    OneReader,
    EveryReader,
}

pub async fn run(bench: &Bench, change: Change) -> Result<Series> {
    let mut series = Series::default();
    for _ in 0..bench.options.repeats() {
        repeat(bench, change, &mut series).await?;
    }
    Ok(series)
}

async fn repeat(bench: &Bench, change: Change, series: &mut Series) -> Result<()> {
    let population = Size::Crowd.population(bench.options.shrink());
    let (namespace, workloads) = (namespace(0), population.workloads);
    let fresh_cluster = async || -> Result<Cluster> {
        let cluster = population.cluster(bench).await?;
        // No subject pays for calls to a webhook that is not running. restamp registers its own.
        webhooks::unregister(&cluster, Kind::Restamp.id()).await?;
        Ok(cluster)
    };
    let mut measure = async |cluster: &Cluster, subject, own, patience| {
        progress(subject);
        let mut templates = Templates::watch(&cluster.api, &namespace).await?;
        let mut turn = Turn {
            subject,
            own,
            servers: cluster.plane.server_ids().map(Meter::of),
            workloads,
            templates: &mut templates,
            series,
        };
        match change {
            Change::OneReader => turn.one_reader().await,
            Change::EveryReader => turn.every_reader(patience).await,
        }
    };
    for tool in &bench.tools {
        let cluster = fresh_cluster().await?;
        let mut running = tool.start(&cluster).await?;
        running.confirm_tracking(workloads).await?;
        running.until_admitting(&namespace).await?;
        let is_peer = tool.kind != Kind::Restamp;
        let patience = if is_peer { bench.options.patience() } else { DEADLINE };
        measure(&cluster, tool.kind.name(), vec![running.process.meter.clone()], patience).await?;
        running.stop().await?;
    }
    for (subject, duties) in
        [(BARE, Duties::None), (ADMITTED, Duties::Webhook), (DUTIFUL, Duties::All)]
    {
        let cluster = fresh_cluster().await?;
        let webhook = match duties {
            Duties::None => None,
            _ => Some(webhook::start(&cluster, webhook::DUTIFUL, &namespace).await?),
        };
        let mut client = Role::Client { workloads, duties }.start(&cluster).await?;
        let own = webhook.iter().chain([&client]).map(|process| process.meter.clone()).collect();
        tokio::select! {
        error = client.failure() => return Err(error.into()),
        result = measure(&cluster, subject, own, DEADLINE) => result?, }
    }
    Ok(())
}

struct Turn<'a> {
    subject: &'static str,
    /// The subject's processes.
    own: Vec<Meter>,
    /// The API server and etcd.
    servers: [Meter; 2],
    workloads: usize,
    templates: &'a mut Templates,
    series: &'a mut Series,
}

impl Turn<'_> {
    async fn one_reader(&mut self) -> Result<()> {
        let (started, mut samples) = (Instant::now(), Vec::new());
        for reader in 0..SOURCES_EACH_REPEAT.min(self.workloads) {
            samples.push(self.sample(reader, "debug").await?);
            if started.elapsed() > TIME_EACH_REPEAT / 2 {
                break;
            }
        }
        for reader in 0..samples.len() {
            samples.push(self.sample(reader, ORIGINAL).await?);
        }
        self.series.push_percentiles("reaction", self.subject, &samples);
        self.series.push("reaction.samples", self.subject, samples.len() as f64);
        Ok(())
    }

    async fn sample(&mut self, reader: usize, value: &str) -> Result<f64> {
        let mut waiting = HashSet::from([workload_name(reader)]);
        let elapsed =
            self.templates.time(&source_name(reader), value, &mut waiting, DEADLINE).await?;
        if !waiting.is_empty() {
            return Err(format!("{} never wrote to {waiting:?}", self.subject).into());
        }
        sleep(GAP).await;
        Ok(millis(elapsed))
    }

    async fn every_reader(&mut self, patience: Duration) -> Result<()> {
        let mut waiting: HashSet<_> = (0..self.workloads).map(workload_name).collect();
        let before = self.cpu()?;
        let elapsed = self.templates.time(SHARED, "debug", &mut waiting, patience).await?;
        let after = self.cpu()?;
        self.series.push("fan-out.seconds", self.subject, elapsed.as_secs_f64());
        self.series.push("fan-out.seconds.left", self.subject, waiting.len() as f64);
        if waiting.is_empty() {
            for (at, measure) in ["fan-out.own", "fan-out.servers"].into_iter().enumerate() {
                let each = millis(after[at] - before[at]) / self.workloads as f64;
                self.series.push(measure, self.subject, each);
            }
        }
        Ok(())
    }

    /// The subject's, and the servers'.
    fn cpu(&mut self) -> Result<[Duration; 2]> {
        Ok([cpu::running(&mut self.own)?, cpu::running(&mut self.servers)?])
    }
}

/// The pod templates of a namespace. A write that leaves its template alone does not count.
struct Templates {
    api: Api,
    namespace: String,
    watch: Watch,
    current: HashMap<String, Value>,
}

impl Templates {
    async fn watch(api: &Api, namespace: &str) -> Result<Self> {
        let mut watch = api.watch("Deployment", namespace).await?;
        let items: Vec<Value> = serde_json::from_value(watch.list["items"].take())?;
        let template = |item: &Value| {
            (
                text(&item["metadata"]["name"]).to_owned(),
                item["spec"]["template"]["metadata"].clone(),
            )
        };
        let current = items.iter().map(template).collect();
        Ok(Self { api: api.clone(), namespace: namespace.into(), watch, current })
    }

    /// Changes a ConfigMap, and strikes workloads off `waiting` as their templates change.
    async fn time(
        &mut self,
        source: &str,
        value: &str,
        waiting: &mut HashSet<String>,
        patience: Duration,
    ) -> Result<Duration> {
        let (api, path) = (self.api.clone(), path("ConfigMap", &self.namespace, source));
        let change = objects::change("ConfigMap", value);
        let started = Instant::now();
        let strike_off = async {
            while !waiting.is_empty() {
                waiting.remove(&self.next_change().await?);
            }
            Ok(started.elapsed())
        };
        let seen = async { timeout(patience, strike_off).await.unwrap_or(Ok(patience)) };
        Ok(tokio::try_join!(api.patch(&path, &change), seen)?.1)
    }

    /// Every subject changes a template through its annotations, so the rest is not even parsed.
    async fn next_change(&mut self) -> Result<String> {
        #[derive(Deserialize)]
        struct Event {
            object: Deployment,
        }
        #[derive(Deserialize)]
        struct Deployment {
            metadata: Metadata,
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Metadata {
            name: String,
        }
        #[derive(Deserialize)]
        struct Spec {
            template: Template,
        }
        #[derive(Deserialize)]
        struct Template {
            metadata: Value,
        }
        loop {
            let Deployment { metadata, spec } =
                serde_json::from_slice::<Event>(&self.watch.next().await?)?.object;
            let previous = self.current.insert(metadata.name.clone(), spec.template.metadata);
            if previous.as_ref() != self.current.get(&metadata.name) {
                return Ok(metadata.name);
            }
        }
    }
}
