//! The clusters that are measured. Each is filled once, and every section starts from a copy.

use std::{fs, path::Path};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    Bench, Result,
    api::{Api, IN_FLIGHT, path, text},
    baselines::webhook::DUTIFUL,
    cluster::Cluster,
    objects::{self, MEGABYTE, Read},
    progress,
    tools::{Kind, Tool},
    webhooks,
};

const TEAM_WORKLOADS: usize = 50;
/// At the large size. The others have none.
pub const PODS_OF_EACH: usize = 3;
const TEAM_SOURCES_OF_EACH_KIND: usize = 100;
const TEAM_SOURCE_BYTES: usize = 15_000;
const LIGHT_SOURCE_BYTES: usize = 200;
/// The sources of each kind that no workload reads.
pub const UNREAD: std::ops::Range<usize> = 60..TEAM_SOURCES_OF_EACH_KIND;
/// The ConfigMap and the Secret that every workload of the crowd reads.
pub const SHARED: &str = "shared";
pub const SMALL_SOURCE_BYTES: usize = 1_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Usual,
    /// The usual size with values ten times larger, but for those already at the limit of 1 MB.
    Tenfold,
    Large,
    /// As many objects as the large size, with small sources and no pods.
    Light,
    /// Ten times the light size.
    Huge,
    /// One namespace of 1,000 workloads.
    Crowd,
}

impl Size {
    pub fn id(self) -> &'static str {
        match self {
            Self::Usual => "usual",
            Self::Tenfold => "tenfold",
            Self::Large => "large",
            Self::Light => "light",
            Self::Huge => "huge",
            Self::Crowd => "crowd",
        }
    }

    /// The tools that are measured on it. The peers' memory follows bytes, which the large size shows.
    pub fn tools(self, bench: &Bench) -> impl Iterator<Item = &Tool> {
        let has_peers = !matches!(self, Self::Light | Self::Huge);
        bench.tools.iter().filter(move |tool| has_peers || tool.kind == Kind::Restamp)
    }

    pub fn discard_fills(self, fills: &Path) -> Result<()> {
        for fill in fs::read_dir(fills)?.flatten() {
            if fill.file_name().to_string_lossy().starts_with(self.id()) {
                fs::remove_dir_all(fill.path())?;
            }
        }
        Ok(())
    }

    pub fn population(self, shrink: usize) -> Population {
        let (namespaces, each) = match self {
            Self::Usual | Self::Tenfold => (10usize.div_ceil(shrink), TEAM_WORKLOADS),
            Self::Large | Self::Light => (100usize.div_ceil(shrink), TEAM_WORKLOADS),
            Self::Huge => (1000usize.div_ceil(shrink), TEAM_WORKLOADS),
            Self::Crowd => (1, 1000usize.div_ceil(shrink)),
        };
        Population { size: self, namespaces, workloads: namespaces * each }
    }
}

pub fn namespace(index: usize) -> String {
    format!("team-{index}")
}

pub fn workload_name(index: usize) -> String {
    format!("app-{index}")
}

pub fn source_name(index: usize) -> String {
    format!("source-{index}")
}

#[derive(Clone, Copy)]
pub struct Population {
    pub size: Size,
    pub namespaces: usize,
    pub workloads: usize,
}

impl Population {
    pub fn sources(&self) -> usize {
        self.namespaces * self.sources_in(0).count()
    }

    fn sources_in(&self, namespace: usize) -> impl Iterator<Item = Value> {
        let mut sources = Vec::new();
        if self.size == Size::Crowd {
            let own = (0..self.workloads).map(|index| ("ConfigMap", source_name(index)));
            let shared = [("ConfigMap", SHARED.into()), ("Secret", SHARED.into())];
            sources.extend(own.chain(shared).map(|(kind, name)| (kind, name, SMALL_SOURCE_BYTES)));
        } else {
            let (bytes, largest) = match self.size {
                Size::Light | Size::Huge => (LIGHT_SOURCE_BYTES, LIGHT_SOURCE_BYTES),
                Size::Tenfold => (10 * TEAM_SOURCE_BYTES, MEGABYTE),
                _ => (TEAM_SOURCE_BYTES, MEGABYTE),
            };
            for index in 0..TEAM_SOURCES_OF_EACH_KIND {
                sources.push(("ConfigMap", source_name(index), bytes));
                sources.push((
                    "Secret",
                    source_name(index),
                    if index == 0 { largest } else { bytes },
                ));
            }
        }
        let seeded = sources.into_iter().zip(namespace * 1000..);
        seeded.map(|((kind, name, bytes), seed)| objects::source(kind, &name, bytes, seed))
    }

    /// Every workload reads three sources.
    fn workloads_in_each(&self) -> impl Iterator<Item = Value> {
        (0..self.workloads / self.namespaces).map(|index| {
            let (own, common) = (source_name(index), source_name(TEAM_WORKLOADS + index % 10));
            let (secret, common) =
                if self.size == Size::Crowd { (SHARED, SHARED) } else { (&*own, &*common) };
            let reads = [
                Read::ConfigMap(&own),
                Read::Secret(secret),
                Read::ConfigMapKey(common, objects::KEY),
            ];
            let mut deployment =
                objects::deployment(&workload_name(index), &reads, &objects::for_every_tool());
            if self.size == Size::Large {
                deployment["spec"]["replicas"] = PODS_OF_EACH.into();
            }
            deployment
        })
    }

    /// A cluster that holds this population, which every tool has adopted. No tool is running.
    pub async fn cluster(&self, bench: &Bench) -> Result<Cluster> {
        let adopters: Vec<_> = self.size.tools(bench).map(|tool| tool.kind.id()).collect();
        let prefix = format!("{}-{}", self.size.id(), self.workloads);
        // One that all three adopted serves any of them.
        let [full, saved] = ["reloader-wave-restamp".into(), adopters.join("-")]
            .map(|adopters| bench.fills.join(format!("{prefix}-{adopters}")));
        if full.exists() {
            return Cluster::restore(bench, &full).await;
        }
        if !saved.exists() {
            progress(&format!("filling {} workloads ({})", self.workloads, self.size.id()));
            let cluster = Cluster::empty(bench).await?;
            self.fill(bench, &cluster).await?;
            cluster.save(&saved).await?;
        }
        Cluster::restore(bench, &saved).await
    }

    /// The workloads come last and pass through the webhooks, which is the quickest adoption.
    async fn fill(&self, bench: &Bench, cluster: &Cluster) -> Result<()> {
        let (api, all) = (&cluster.api, 0..self.namespaces);
        let labels = webhooks::labels(&["restamp", "wave", DUTIFUL]);
        let namespaces = all.clone().map(|index| objects::namespace(&namespace(index), &labels));
        api.create_all(namespaces.map(|object| (String::new(), object))).await?;
        let place = |index| move |object| (namespace(index), object);
        api.create_all(all.clone().flat_map(|at| self.sources_in(at).map(place(at)))).await?;

        let mut adopters = Vec::new();
        for tool in self.size.tools(bench).filter(|tool| tool.kind.stamp().is_some()) {
            let running = tool.start(cluster).await?;
            running.until_admitting(&namespace(0)).await?;
            adopters.push(running);
        }
        api.create_all(all.flat_map(|at| self.workloads_in_each().map(place(at)))).await?;
        for mut running in adopters {
            running.confirm_tracking(self.workloads).await?;
            running.catch_up().await?;
            running.stop().await?;
        }
        if self.size == Size::Large { self.add_pods(api).await } else { Ok(()) }
    }

    /// Running pods for each workload, with its template as the webhooks left it.
    async fn add_pods(&self, api: &Api) -> Result<()> {
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        for namespace in (0..self.namespaces).map(namespace) {
            api.create(&namespace, &account).await?;
            let add = async |pod: Value| {
                api.create(&namespace, &pod).await?;
                let path = path("Pod", &namespace, text(&pod["metadata"]["name"]));
                api.patch(&format!("{path}/status"), &objects::running()).await
            };
            let deployments = api.items("Deployment", &namespace).await?;
            let pods = deployments.iter().flat_map(|deployment| {
                (0..PODS_OF_EACH).map(|number| objects::pod(deployment, number))
            });
            stream::iter(pods).map(add).buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;
        }
        Ok(())
    }
}
