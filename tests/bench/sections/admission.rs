//! What a webhook adds to a write, as the client sees it.
//!
//! Each webhook has a namespace, and the requests go to them in shuffled turns, so that a pause of
//! the machine or of the API server is as likely to hit one as another.

use std::time::Instant;

use bytes::Bytes;
use http::Method;
use serde_json::json;

use super::millis;
use crate::{
    Bench, Result,
    api::{Api, collection, path},
    baselines::webhook::{self, DUTIFUL, NO_OP, SOURCES},
    cluster::Cluster,
    objects::{self, Read},
    population::SMALL_SOURCE_BYTES,
    results::{DUTIFUL_WEBHOOK, NO_OP_WEBHOOK, NO_WEBHOOK, Series},
    tools::Kind,
    webhooks,
};

const UPDATES: usize = 1000;
const CREATES: usize = 200;
const WARM_UP: usize = 30;

struct Subject {
    name: &'static str,
    /// Its webhook and its namespace.
    id: &'static str,
    /// What each answer must contain to prove that the webhook did its work.
    stamp: &'static str,
    /// Its workload as stored.
    live: Bytes,
}

#[derive(Clone, Copy)]
enum Write {
    Update,
    Create,
}

pub async fn run(bench: &Bench) -> Result<Series> {
    let cluster = Cluster::empty(bench).await?;
    let api = &cluster.api;
    let tools: Vec<_> = bench.tools.iter().filter(|tool| tool.kind.stamp().is_some()).collect();
    let baselines = [
        (NO_WEBHOOK, "none", ""),
        (NO_OP_WEBHOOK, NO_OP, ""),
        (DUTIFUL_WEBHOOK, DUTIFUL, r#""dutiful":"x"#),
    ];
    let measured = tools.iter().map(|tool| tool.kind);
    let measured = measured.filter_map(|kind| Some((kind.name(), kind.id(), kind.stamp()?)));
    let mut subjects = Vec::new();
    for (name, id, stamp) in baselines.into_iter().chain(measured) {
        api.create("", &objects::namespace(id, &webhooks::labels(&[id]))).await?;
        for (kind, name) in SOURCES {
            api.create(id, &objects::source(kind, name, SMALL_SOURCE_BYTES, 0)).await?;
        }
        subjects.push(Subject { name, id, stamp, live: Bytes::new() });
    }

    let _no_op = webhook::start(&cluster, NO_OP, NO_OP).await?;
    let _dutiful = webhook::start(&cluster, DUTIFUL, DUTIFUL).await?;
    let mut running = Vec::new();
    for tool in tools {
        let started = tool.start(&cluster).await?;
        started.until_admitting(tool.kind.id()).await?;
        running.push(started);
    }
    for subject in &mut subjects {
        subject.live = api.send(Method::POST, &subject.workloads(), subject.new_workload()).await?;
    }

    let mut series = Series::default();
    let mut random = fastrand::Rng::with_seed(1);
    for (write, measure, count) in
        [(Write::Update, "update", UPDATES), (Write::Create, "create", CREATES)]
    {
        for _ in 0..bench.options.repeats() {
            let mut samples = vec![Vec::new(); subjects.len()];
            let mut turns: Vec<usize> = (0..subjects.len()).collect();
            for _ in 0..WARM_UP + count.div_ceil(bench.options.shrink()) {
                random.shuffle(&mut turns);
                for &turn in &turns {
                    samples[turn].push(subjects[turn].time(api, write).await?);
                }
            }
            for (subject, samples) in subjects.iter().zip(samples) {
                series.push_percentiles(measure, subject.name, &samples[WARM_UP..]);
            }
        }
    }
    Ok(series)
}

impl Subject {
    fn workloads(&self) -> String {
        collection("Deployment", self.id)
    }

    /// Only Wave's is annotated for Wave, whose controller would otherwise write to all of them.
    fn new_workload(&self) -> Vec<u8> {
        let reads = [
            Read::ConfigMap("own"),
            Read::Secret("own"),
            Read::ConfigMapKey("common", objects::KEY),
        ];
        let annotations = match self.id == Kind::Wave.id() {
            true => json!({"wave.pusher.com/update-on-config-change": "true"}),
            false => json!({}),
        };
        let mut workload = objects::deployment("app", &reads, &annotations);
        if !self.live.is_empty() {
            workload["metadata"]["name"] = format!("app-{:016x}", fastrand::u64(..)).into();
        }
        workload.to_string().into()
    }

    async fn time(&self, api: &Api, write: Write) -> Result<f64> {
        let (method, path, body) = match write {
            Write::Update => (Method::PUT, path("Deployment", self.id, "app"), self.live.to_vec()),
            Write::Create => (Method::POST, self.workloads(), self.new_workload()),
        };
        let started = Instant::now();
        let answer = api.send(method, &path, body).await?;
        let elapsed = started.elapsed();
        match write {
            Write::Update if answer != self.live => {
                Err(format!("with {}, an UPDATE that changed nothing was stored", self.name).into())
            }
            _ if !String::from_utf8_lossy(&answer).contains(self.stamp) => {
                Err(format!("{} left a workload unstamped", self.name).into())
            }
            _ => Ok(millis(elapsed)),
        }
    }
}
