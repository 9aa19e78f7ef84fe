//! Bad configs, and one good one, with each tool on its default pacing.
//!
//! Each tool has workloads of its own, and all meet a case at the same moment. Kubernetes' own
//! controllers roll the workloads, and the fake kubelet crashes the pods that get a bad value.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use parking_lot::Mutex;
use restamp_testkit::{FakeKubelet, PodState, is_healthy};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    Bench, Result,
    api::{Api, path, text},
    cluster::Cluster,
    objects::{self, ORIGINAL, Read},
    population::{SHARED, workload_name},
    process::{DEADLINE, blocking},
    progress,
    results::{RESTAMP_PINNED, Series},
    tools::Kind,
    webhooks,
};

const WORKLOADS: usize = 20;
const CRASH: &str = "crash-at-once";
const CRASH_LATER: &str = "crash-later";
const READY_FOR: Duration = Duration::from_secs(10);
const GOOD: &str = "debug";
/// Half the time until somebody reverts a bad value. The whole is longer than a verdict takes.
const HALF_TIME: Duration = Duration::from_secs(50);
/// A kubelet's shortest wait before it starts a crashed container again, on the present config.
const BACK_OFF: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(500);

struct Case {
    id: &'static str,
    value: &'static str,
    /// Each has a ConfigMap of the same name and value.
    namespaces: usize,
    /// Every workload goes from two pods to three at half time.
    scales_up: bool,
}

const CASES: [Case; 5] = [
    Case { id: "crash", value: CRASH, namespaces: 1, scales_up: false },
    Case { id: "late", value: CRASH_LATER, namespaces: 1, scales_up: false },
    Case { id: "replicated", value: CRASH, namespaces: 10, scales_up: false },
    Case { id: "scaled", value: CRASH, namespaces: 1, scales_up: true },
    Case { id: "good", value: GOOD, namespaces: 1, scales_up: false },
];

/// The namespace and name of each workload of which some pod was given a changed value.
type Reached = Arc<Mutex<HashSet<(String, String)>>>;

/// One tool's workloads in one case.
struct Fleet<'a> {
    api: &'a Api,
    kubelet: &'a Arc<FakeKubelet>,
    subject: &'static str,
    tool: Kind,
    case: &'a Case,
    reached: &'a Reached,
}

pub async fn run(bench: &Bench) -> Result<Series> {
    let cluster = Cluster::with_controllers(bench, "deployment,replicaset,serviceaccount").await?;
    let reached = Reached::default();
    let noted = reached.clone();
    let kubelet = FakeKubelet::everywhere(&cluster.plane, move |pod, values| {
        if !values.contains(ORIGINAL) {
            let metadata = &pod["metadata"];
            noted.lock().insert((
                text(&metadata["namespace"]).into(),
                text(&metadata["labels"]["app"]).into(),
            ));
        }
        match [CRASH, CRASH_LATER].map(|value| values.contains(value)) {
            [true, _] => PodState::CrashLoop,
            [_, true] => PodState::CrashAfter(READY_FOR),
            _ => PodState::Ready,
        }
    });
    let kubelet = &Arc::new(kubelet);
    let (mut subjects, mut running) = (Vec::new(), Vec::new());
    for tool in &bench.tools {
        let is_restamp = tool.kind == Kind::Restamp;
        let started =
            tool.start_with(&cluster, is_restamp.then_some("--allow-pin").as_slice()).await?;
        let (id, api) = (tool.kind.id(), &cluster.api);
        api.create("", &objects::namespace(id, &webhooks::labels(&[id]))).await?;
        started.until_admitting(id).await?;
        running.push(started);
        subjects.push((tool.kind.name(), tool.kind));
        subjects.extend(is_restamp.then_some((RESTAMP_PINNED, tool.kind)));
    }

    let mut series = Series::default();
    for case in &CASES {
        progress(case.id);
        let fleet = |&(subject, tool)| Fleet {
            api: &cluster.api,
            kubelet,
            subject,
            tool,
            case,
            reached: &reached,
        };
        let fleets: Vec<_> = subjects.iter().map(fleet).collect();
        try_join_all(fleets.iter().map(Fleet::create)).await?;
        // So that the first pods clearly started before the change.
        sleep(Duration::from_secs(3)).await;
        for (fleet, figures) in
            fleets.iter().zip(try_join_all(fleets.iter().map(Fleet::play)).await?)
        {
            for (name, figure) in figures {
                series.push(&format!("incident.{}.{name}", case.id), fleet.subject, figure);
            }
        }
    }
    Ok(series)
}

impl Fleet<'_> {
    fn prefix(&self) -> String {
        let pins = if self.subject == RESTAMP_PINNED { "-pins" } else { "" };
        format!("{}{pins}-{}", self.tool.id(), self.case.id)
    }

    fn namespaces(&self) -> impl Iterator<Item = String> {
        (0..self.case.namespaces).map(|number| format!("{}-{number}", self.prefix()))
    }

    fn names(&self) -> impl Iterator<Item = String> {
        (0..WORKLOADS / self.case.namespaces).map(workload_name)
    }

    async fn create(&self) -> Result<()> {
        let pin = if self.subject == RESTAMP_PINNED { "all" } else { "off" };
        let (settings, opt_in) = match self.tool {
            Kind::Restamp => {
                (json!({"restamp.dev/pin": pin, "restamp.dev/group": self.prefix()}), json!({}))
            }
            Kind::Reloader => (json!({}), json!({"reloader.stakater.com/auto": "true"})),
            Kind::Wave => (json!({}), json!({"wave.pusher.com/update-on-config-change": "true"})),
        };
        for namespace in self.namespaces() {
            let mut object = objects::namespace(&namespace, &webhooks::labels(&[self.tool.id()]));
            object["metadata"]["annotations"] = settings.clone();
            self.api.create("", &object).await?;
            self.api.create(&namespace, &objects::source("ConfigMap", SHARED, 0, 0)).await?;
            for name in self.names() {
                let mut workload = objects::deployment(&name, &[Read::ConfigMap(SHARED)], &opt_in);
                workload["spec"]["replicas"] = 2.into();
                self.api.create(&namespace, &workload).await?;
            }
        }
        self.until_healthy(0).await.map(drop)
    }

    async fn play(&self) -> Result<Vec<(&'static str, f64)>> {
        self.set(self.case.value).await?;
        if self.case.value == GOOD {
            return Ok(vec![("seconds", self.until_healthy(WORKLOADS).await?)]);
        }
        sleep(HALF_TIME).await;
        for namespace in self.namespaces().filter(|_| self.case.scales_up) {
            for name in self.names() {
                let path = path("Deployment", &namespace, &name);
                self.api.patch(&path, &json!({"spec": {"replicas": 3}})).await?;
            }
        }
        sleep(HALF_TIME).await;
        let (reached, workloads) = (self.reached(), self.workloads().await?);
        let count = |holds: fn(&&Value) -> bool| workloads.iter().filter(holds).count() as f64;
        let broken = count(|workload| !is_healthy(workload));
        let down = count(|workload| workload["status"]["readyReplicas"].is_null());
        self.set(ORIGINAL).await?;
        let seconds = if broken > 0.0 { self.until_healthy(0).await? } else { 0.0 };
        Ok(vec![
            ("reached", reached as f64),
            ("broken", broken),
            ("down", down),
            ("seconds", seconds),
        ])
    }

    async fn set(&self, value: &str) -> Result<()> {
        let change = objects::change("ConfigMap", value);
        for namespace in self.namespaces() {
            self.api.patch(&path("ConfigMap", &namespace, SHARED), &change).await?;
        }
        Ok(())
    }

    fn reached(&self) -> usize {
        let own: Vec<String> = self.namespaces().collect();
        self.reached.lock().iter().filter(|(namespace, _)| own.contains(namespace)).count()
    }

    async fn workloads(&self) -> Result<Vec<Value>> {
        let lists =
            self.namespaces().map(async |namespace| self.api.items("Deployment", &namespace).await);
        Ok(try_join_all(lists).await?.concat())
    }

    /// The seconds until this many workloads have been reached, and all are healthy.
    async fn until_healthy(&self, reached: usize) -> Result<f64> {
        let (started, mut restarts) = (Instant::now(), 1);
        while self.reached() < reached || !self.workloads().await?.iter().all(is_healthy) {
            if started.elapsed() > DEADLINE {
                return Err(format!("{} never turns healthy", self.prefix()).into());
            }
            if started.elapsed() > BACK_OFF * restarts {
                restarts += 1;
                self.restart_crashed().await?;
            }
            sleep(POLL).await;
        }
        Ok(started.elapsed().as_secs_f64())
    }

    async fn restart_crashed(&self) -> Result<()> {
        for namespace in self.namespaces() {
            let (mut pods, kubelet) =
                (self.api.items("Pod", &namespace).await?, self.kubelet.clone());
            pods.retain(|pod| {
                pod["status"]["containerStatuses"][0]["state"]["waiting"].is_object()
            });
            blocking(move || pods.iter().for_each(|pod| _ = kubelet.try_restart(pod, "app")))
                .await?;
        }
        Ok(())
    }
}
