//! The baseline for reacting to a change: a client that knows the answer and only makes requests.
//!
//! The bare one reads the changed source and patches its readers. The others take on what restamp's
//! design calls for, one duty at a time.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::webhook::DUTIFUL;
use crate::{
    Result,
    api::{Api, IN_FLIGHT, Watch, path, text},
    population::{SHARED, namespace, source_name, workload_name},
};

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Duties {
    None,
    /// Its patches go through the dutiful webhook, which the caller starts.
    Webhook,
    /// It also reads all of a workload's sources.
    All,
}

pub struct Client {
    api: Api,
    sources: Watch,
    workloads: usize,
    duties: Duties,
}

impl Client {
    pub async fn start(api: Api, workloads: usize, duties: Duties) -> Result<Self> {
        let sources = api.watch("ConfigMap", &namespace(0)).await?;
        Ok(Self { api, sources, workloads, duties })
    }

    /// Returns only if it fails.
    pub async fn run(mut self) -> Result<()> {
        loop {
            let event: Value = serde_json::from_slice(&self.sources.next().await?)?;
            let metadata = &event["object"]["metadata"];
            let (changed, stamp) = (text(&metadata["name"]), text(&metadata["resourceVersion"]));
            let mut reads = vec![("ConfigMap", changed)];
            if self.duties == Duties::All {
                reads.push(("Secret", SHARED));
                reads.extend((changed != SHARED).then_some(("ConfigMap", SHARED)));
            }
            let reads = reads.into_iter().map(|(kind, name)| self.read(kind, name));
            futures::future::try_join_all(reads).await?;

            match (0..self.workloads).find(|reader| source_name(*reader) == changed) {
                Some(reader) => self.roll(reader, stamp).await?,
                None => self.roll_all(stamp).await?,
            }
        }
    }

    async fn roll_all(&self, stamp: &str) -> Result<()> {
        let roll = async |reader| {
            if self.duties == Duties::All {
                self.read("ConfigMap", &source_name(reader)).await?;
            }
            self.roll(reader, stamp).await
        };
        stream::iter(0..self.workloads).map(roll).buffer_unordered(IN_FLIGHT).try_collect().await
    }

    async fn read(&self, kind: &str, name: &str) -> Result<()> {
        self.api.read_source(&path(kind, &namespace(0), name)).await
    }

    async fn roll(&self, reader: usize, stamp: &str) -> Result<()> {
        let (namespace, name) = (namespace(0), workload_name(reader));
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {"stamp": stamp}}}}});
        let manager = if self.duties == Duties::None { "bare" } else { DUTIFUL };
        let path = format!("{}?fieldManager={manager}", path("Deployment", &namespace, &name));
        self.api.patch(&path, &patch).await
    }
}
