//! A cluster as the old release left it, with this build started on it.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use restamp_testkit::{
    ControlPlane, FakeKubelet, Namespace, Restamp, STATUS, Source, Value, Workload, config_map,
    path_of, wait_for_eq, wait_for_the_clock,
};

use crate::fixtures::{self, CRASH, Fixture, NAMESPACES, OLD, OWN_NAMESPACE, is_workload};

/// Pods' times are in whole seconds. With this much between them, a start is clearly before a change.
const CLEARLY: SignedDuration = SignedDuration::from_secs(2);

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::upgrade(&NAMESPACES));

pub struct Cluster {
    pub restamp: Restamp,
    tenants: Vec<Tenant>,
    _kubelet: FakeKubelet,
}

/// One namespace, and what ran in it before this build started.
pub struct Tenant {
    pub ns: Namespace,
    workloads: Vec<(Workload, Running)>,
}

#[derive(Debug, PartialEq)]
struct Running {
    rollouts: u64,
    revisions: Vec<Value>,
    pods: Vec<Value>,
}

impl Cluster {
    /// Replays the fixtures while no webhook is registered, so that they are stored as they are,
    /// and each pod starts with the values that it had.
    fn upgrade(namespaces: &[&str]) -> Self {
        let plane = ControlPlane::start();
        let kubelet = fixtures::kubelet(&plane);
        let own = plane.namespace_named(OWN_NAMESPACE, None);
        for object in fixtures::read(OWN_NAMESPACE).after {
            own.create(object);
        }
        let stored: Vec<_> = namespaces.iter().map(|name| fixtures::read(name)).collect();
        for (name, fixture) in namespaces.iter().zip(&stored) {
            let ns = plane.namespace_named(name, Some("true"));
            for object in &fixture.before {
                let created = ns.create(object.clone());
                if is_workload(object) {
                    created.wait_until_healthy();
                }
            }
        }

        wait_for_the_clock(Timestamp::now() + CLEARLY);
        let changed_at = Timestamp::now();
        for fixture in &stored {
            replay_change(&plane, fixture, changed_at);
        }
        let tenants = namespaces.iter().zip(&stored);
        let tenants = tenants.map(|(name, fixture)| Tenant::new(&plane, name, fixture)).collect();

        let restamp = Restamp::builder(env!("CARGO_BIN_EXE_restamp"), &plane).paced().start();
        // In each of these fixtures, one workload waits.
        for (reason, prefix) in [("hold", "held"), ("paused", "paused"), ("halted", "halted")] {
            let count = namespaces.iter().filter(|name| name.starts_with(prefix)).count() as f64;
            wait_for_eq(&format!("the workloads that wait for {reason}"), count, || {
                restamp.metrics().sum("restamp_stale_workloads", &[("reason", reason)])
            });
        }
        Self { restamp, tenants, _kubelet: kubelet }
    }

    pub fn tenant(&self, name: &str) -> &Tenant {
        self.tenants.iter().find(|tenant| tenant.ns.name() == name).unwrap()
    }
}

/// The times in each status move with the change, so that they still fit the age of the pods.
fn replay_change(plane: &ControlPlane, fixture: &Fixture, changed_at: Timestamp) {
    let shift = changed_at.duration_since(fixture.changed_at);
    for mut object in fixture.after.iter().cloned() {
        let pointer = format!("/metadata/annotations/{}", STATUS.replace('/', "~1"));
        if let Some(Value::String(status)) = object.pointer_mut(&pointer) {
            let parsed: Value = serde_json::from_str(status).unwrap();
            let times = [&parsed["last"]["at"], &parsed["waiting"]["since"]];
            for old in times.into_iter().filter_map(Value::as_str) {
                let new = old.parse::<Timestamp>().unwrap() + shift;
                wait_for_the_clock(new);
                *status = status.replace(old, &format!("{new:.3}"));
            }
        }
        plane.api().replace(&object).ok();
    }
}

impl Tenant {
    fn new(plane: &ControlPlane, name: &str, fixture: &Fixture) -> Self {
        let ns = plane.namespace_named(name, Some("true"));
        let mut workloads = Vec::new();
        for object in fixture.before.iter().filter(|object| is_workload(object)) {
            let workload = ns.workload(object.clone());
            let after = fixture.after.iter().find(|after| path_of(after) == path_of(object));
            let is_canary = after.is_some_and(|after| after["spec"] != object["spec"]);
            workload.wait_until_holding("level", if is_canary { &[OLD, CRASH] } else { &[OLD] });
            let running = Running::of(&workload);
            workloads.push((workload, running));
        }
        Self { ns, workloads }
    }

    pub fn workloads(&self) -> Vec<&Workload> {
        self.workloads.iter().map(|(workload, _)| workload).collect()
    }

    pub fn config(&self) -> Source {
        self.ns.source(config_map("app", &[]))
    }

    pub fn rollouts_before(&self, workload: &Workload) -> u64 {
        self.workloads.iter().find(|(one, _)| one.path() == workload.path()).unwrap().1.rollouts
    }

    /// Checks that the same revisions and pods are there, once restamp has dealt with everything.
    #[track_caller]
    pub fn assert_untouched(&self) {
        self.ns.settle();
        for (workload, before) in &self.workloads {
            assert_eq!(Running::of(workload), *before, "{}", workload.path());
        }
    }
}

impl Running {
    fn of(workload: &Workload) -> Self {
        let uids = |objects: Vec<Value>| {
            objects.iter().map(|one| one["metadata"]["uid"].clone()).collect()
        };
        Self {
            rollouts: workload.rollouts(),
            revisions: uids(workload.revisions()),
            pods: uids(workload.pods()),
        }
    }
}
