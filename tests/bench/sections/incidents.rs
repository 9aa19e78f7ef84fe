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
use restamp_testkit::{FakeKubelet, PodState, Prometheus, is_healthy, is_ready};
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

const CRASH: &str = "crash-at-once";
const CRASH_LATER: &str = "crash-later";
const READY_FOR: Duration = Duration::from_secs(10);
/// A pod that is given this value stays ready, and serves errors.
const ERRING: &str = "erring";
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
    workloads: usize,
    replicas: usize,
    /// Every workload goes from two pods to three at half time.
    scales_up: bool,
}

const FLEET: Case =
    Case { id: "", value: CRASH, namespaces: 1, workloads: 20, replicas: 2, scales_up: false };

const CASES: [Case; 7] = [
    Case { id: "lone", value: CRASH_LATER, workloads: 1, replicas: 12, ..FLEET },
    Case { id: "crash", ..FLEET },
    Case { id: "late", value: CRASH_LATER, ..FLEET },
    Case { id: "replicated", namespaces: 10, ..FLEET },
    Case { id: "scaled", scales_up: true, ..FLEET },
    Case { id: "good", value: GOOD, ..FLEET },
    // It comes last, since restamp is given a Prometheus for it.
    Case { id: "erring", value: ERRING, workloads: 1, replicas: 12, ..FLEET },
];

/// The namespace, workload and name of each pod that was given a changed value.
type Reached = Arc<Mutex<HashSet<[String; 3]>>>;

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
            noted.lock().insert(identity(pod));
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
        let mut _prometheus = None;
        if case.value == ERRING
            && let Some(at) = running.iter().position(|it| it.kind == Kind::Restamp)
        {
            running.remove(at).stop().await?;
            let (api, reached) = (cluster.plane.api().clone(), reached.clone());
            let prometheus =
                _prometheus.insert(blocking(move || watch_errors(api, reached)).await?);
            let flags = ["--allow-pin", "--prometheus-url", &prometheus.url];
            running.push(bench.restamp()?.start_with(&cluster, &flags).await?);
        }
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

/// A Prometheus with a gate rule by pod. Every pod that has a changed value counts as serving errors.
fn watch_errors(api: restamp_testkit::Api, reached: Reached) -> Prometheus {
    let rule = json!({"alert": "Errors", "expr": "last_over_time(errors[20s]) > 0", "for": "15m", "labels": {"restamp": "gate"}});
    Prometheus::of(json!([rule]), move || {
        let line = |pod: &Value| {
            let id @ [namespace, _, name] = &identity(pod);
            let errs = u8::from(namespace.contains(ERRING) && reached.lock().contains(id));
            format!("errors{{namespace=\"{namespace}\",pod=\"{name}\"}} {errs}\n")
        };
        api.list("/api/v1/pods").iter().map(line).collect()
    })
}

fn identity(pod: &Value) -> [String; 3] {
    let metadata = &pod["metadata"];
    [&metadata["namespace"], &metadata["labels"]["app"], &metadata["name"]]
        .map(|it| text(it).into())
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
        (0..self.case.workloads / self.case.namespaces).map(workload_name)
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
                workload["spec"]["replicas"] = self.case.replicas.into();
                self.api.create(&namespace, &workload).await?;
            }
        }
        self.until_healthy(0).await.map(drop)
    }

    async fn play(&self) -> Result<Vec<(&'static str, f64)>> {
        self.set(self.case.value).await?;
        if self.case.value == GOOD {
            return Ok(vec![("seconds", self.until_healthy(self.case.workloads).await?)]);
        }
        let (fewest, lost) = self.watch_pods(self.case.replicas).await?;
        for namespace in self.namespaces().filter(|_| self.case.scales_up) {
            for name in self.names() {
                let path = path("Deployment", &namespace, &name);
                self.api.patch(&path, &json!({"spec": {"replicas": 3}})).await?;
            }
        }
        let later = self.watch_pods(self.case.replicas + usize::from(self.case.scales_up)).await?;
        let (pods, workloads) = (self.reached().len(), self.workloads().await?);
        let count = |holds: fn(&&Value) -> bool| workloads.iter().filter(holds).count() as f64;
        let broken = count(|workload| !is_healthy(workload));
        self.set(ORIGINAL).await?;
        let seconds = if broken > 0.0 { self.until_healthy(0).await? } else { 0.0 };
        Ok(vec![
            ("pods", pods as f64),
            ("fewest", fewest.min(later.0) as f64),
            ("lost", lost + later.1),
            ("broken", broken),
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

    /// For half the time: the fewest ready pods that serve no errors, of all its workloads, and the pod-seconds by which
    /// each fell short of `replicas`.
    async fn watch_pods(&self, replicas: usize) -> Result<(usize, f64)> {
        let (started, mut looked) = (Instant::now(), Instant::now());
        let (mut fewest, mut lost) = (usize::MAX, 0.0);
        while started.elapsed() < HALF_TIME {
            sleep(POLL).await;
            let mut ready = 0;
            for namespace in self.namespaces() {
                let mut pods = self.api.items("Pod", &namespace).await?;
                let errs = |pod: &Value| {
                    self.case.value == ERRING && self.reached.lock().contains(&identity(pod))
                };
                pods.retain(|pod| is_ready(pod) && !errs(pod));
                let of = |name: String| {
                    pods.iter().filter(|it| it["metadata"]["labels"]["app"] == name).count()
                };
                ready += self.names().map(|name| of(name).min(replicas)).sum::<usize>();
            }
            let missing = self.case.workloads * replicas - ready;
            lost += missing as f64
                * std::mem::replace(&mut looked, Instant::now()).elapsed().as_secs_f64();
            fewest = fewest.min(ready);
        }
        Ok((fewest, lost))
    }

    /// The namespace and workload of each pod that was given a changed value.
    fn reached(&self) -> Vec<[String; 2]> {
        let (own, reached): (Vec<String>, _) = (self.namespaces().collect(), self.reached.lock());
        let pods = reached.iter().filter(|[namespace, ..]| own.contains(namespace));
        pods.map(|[namespace, workload, _]| [namespace.clone(), workload.clone()]).collect()
    }

    async fn workloads(&self) -> Result<Vec<Value>> {
        let lists =
            self.namespaces().map(async |namespace| self.api.items("Deployment", &namespace).await);
        Ok(try_join_all(lists).await?.concat())
    }

    /// The seconds until this many workloads have been reached, and all are healthy.
    async fn until_healthy(&self, reached: usize) -> Result<f64> {
        let (started, mut restarts) = (Instant::now(), 1);
        let reached_now = || HashSet::<_>::from_iter(self.reached()).len();
        while reached_now() < reached || !self.workloads().await?.iter().all(is_healthy) {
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
