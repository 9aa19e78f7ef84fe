//! A namespace with the ConfigMap `app`, a kubelet and a restamp of its own; and ways to watch them.

use jiff::Timestamp;
use restamp_testkit::{
    Manifest, Namespace, PATIENCE, Restamp, Source, Value, Workload, deployment, wait_for_eq,
    wait_within,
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
        let (ns, options) = Restamp::private(BINARY);
        let options =
            flags.iter().fold(options.paced(), |options, (flag, value)| options.flag(flag, value));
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

    /// How many times restamp has changed this workload.
    pub fn writes_to(&self, workload: &Workload) -> usize {
        let (requests, path) = (self.restamp.requests(), format!("{}?", workload.path()));
        requests
            .iter()
            .filter(|r| r.is_write() && r.status == 200 && r.uri.starts_with(&path))
            .count()
    }
}

/// Waits until its status has `value` at `pointer`, and returns the status.
#[track_caller]
fn wait_for_status(workload: &Workload, pointer: &str, value: &str) -> Value {
    wait_within(PATIENCE, &format!("{pointer} of {} to be {value}", workload.path()), || {
        let status = workload.status();
        if status.pointer(pointer) == Some(&value.into()) {
            Ok(status)
        } else {
            Err(status.to_string())
        }
    })
}

/// Returns what its status says of the wait.
#[track_caller]
pub fn waits(workload: &Workload, reason: &str) -> Value {
    wait_for_status(workload, "/waiting/reason", reason)["waiting"].take()
}

/// Returns what its status says of the last action.
#[track_caller]
pub fn ends(workload: &Workload, outcome: &str) -> Value {
    wait_for_status(workload, "/last/outcome", outcome)["last"].take()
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
