//! A namespace with the ConfigMap `app`, a kubelet and a restamp of its own; and ways to watch them.

use jiff::Timestamp;
use restamp_testkit::{
    Manifest, Namespace, PATIENCE, Restamp, RestampBuilder, Source, Value, Workload, deployment,
    json, wait_for_eq, wait_within,
};

use crate::{BINARY, nodes::Nodes};

pub struct Scene {
    pub restamp: Restamp,
    pub nodes: Nodes,
    pub config: Source,
    pub ns: Namespace,
}

impl Scene {
    pub fn start(flags: &[(&str, &str)]) -> Self {
        Self::with(|options| {
            flags.iter().fold(options.paced(), |options, (flag, value)| options.flag(flag, value))
        })
    }

    pub fn with(adjust: impl FnOnce(RestampBuilder) -> RestampBuilder) -> Self {
        let (ns, options) = Restamp::private(BINARY);
        let options = adjust(options);
        let config = ns.config_map("app", &[("level", "info")]);
        Self { restamp: options.start(), nodes: Nodes::start(&[&ns]), config, ns }
    }

    /// Creates a reader of the ConfigMap.
    pub fn add(&self, manifest: Manifest) -> Workload {
        self.ns.create(manifest.env_from("configmap/app"))
    }

    /// Healthy readers named `web-0` and so on.
    pub fn fleet(&self, count: usize) -> Vec<Workload> {
        let fleet: Vec<_> =
            (0..count).map(|at| self.add(deployment(&format!("web-{at}")))).collect();
        self.wait_until_healthy(&fleet);
        fleet
    }

    /// A reader with no pods, which costs the least.
    pub fn idle(&self, name: &str, settings: &[(&str, &str)]) -> Workload {
        let annotate = |manifest: Manifest, (key, value): &(&str, &str)| {
            manifest.annotation(&format!("restamp.dev/{key}"), value)
        };
        self.add(settings.iter().fold(deployment(name).replicas(0), annotate))
    }

    pub fn change(&self, level: &str) {
        self.config.set("level", level);
    }

    pub fn wait_until_healthy<'a>(&self, workloads: impl IntoIterator<Item = &'a Workload>) {
        workloads.into_iter().for_each(Workload::wait_until_healthy);
    }

    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[(&str, &str)], value: u32) {
        wait_for_eq(&format!("{name}{labels:?}"), f64::from(value), || {
            self.restamp.metrics().sum(&format!("restamp_{name}"), labels)
        });
    }

    /// Checks that the workloads which broke number `count`, once restamp has dealt with everything.
    #[track_caller]
    pub fn expect_victims(&self, count: usize) {
        self.ns.settle();
        assert_eq!(self.nodes.victims(), count, "{:#}", json!(self.records()));
    }

    /// The namespace's ConfigChanges, oldest first, without those of its sentinel.
    pub fn records(&self) -> Vec<Value> {
        let mut records = self.ns.list("restamp.dev/v1alpha1", "ConfigChange");
        records.retain(|record| !record["spec"]["source"].to_string().contains("/sentinel"));
        records.sort_by_key(|record| record["spec"]["sourceVersion"].as_u64());
        records
    }

    /// Waits until the records are in these phases, and returns them.
    #[track_caller]
    pub fn wait_for_phases(&self, phases: &[&str]) -> Vec<Value> {
        wait_within(PATIENCE, &format!("the phases to be {phases:?}"), || {
            let records = self.records();
            let seen: Vec<_> = records.iter().map(|record| &record["status"]["phase"]).collect();
            if json!(seen) == json!(phases) { Ok(records) } else { Err(json!(records).to_string()) }
        })
    }

    /// How many times restamp has changed this workload.
    pub fn writes_to(&self, workload: &Workload) -> usize {
        let (requests, path) = (self.restamp.requests(), format!("{}?", workload.path()));
        requests
            .iter()
            .filter(|r| r.is_write() && r.status == 200 && r.uri.starts_with(&path))
            .count()
    }
}

/// Returns what its status says of the wait.
#[track_caller]
pub fn waits(workload: &Workload, reason: &str) -> Value {
    workload.wait_for_status(reason, |status| status["waiting"]["reason"] == reason)["waiting"]
        .take()
}

/// Returns what its status says of the last action.
#[track_caller]
pub fn ends(workload: &Workload, outcome: &str) -> Value {
    workload.wait_for_status(outcome, |status| status["last"]["outcome"] == outcome)["last"].take()
}

/// Waits until each workload has either had a rollout or waits for `reason`, and returns the two groups.
#[track_caller]
pub fn split<'a>(fleet: &'a [Workload], reason: &str) -> (Vec<&'a Workload>, Vec<&'a Workload>) {
    wait_within(PATIENCE, &format!("each to roll or to wait for {reason}"), || {
        let (started, others): (Vec<_>, Vec<_>) = fleet.iter().partition(|one| one.rollouts() > 0);
        match others.iter().find(|one| one.status()["waiting"]["reason"] != reason) {
            Some(one) => Err(format!("{}: {}", one.path(), one.status())),
            None => Ok((started, others)),
        }
    })
}

#[track_caller]
pub fn time(value: &Value) -> Timestamp {
    value
        .as_str()
        .and_then(|text| text.parse().ok())
        .unwrap_or_else(|| panic!("{value} is no time"))
}
