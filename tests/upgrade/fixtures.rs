//! The files in `fixtures/` that 0.1.0 stored, one for each namespace. Digests are keyed by the namespace's name.
//!
//! The key and the certificate in them were made for this test, and guard nothing. They
//! must never change. They differ from what 0.1.0 stored in three ways: they lack `status`,
//! `managedFields` and what the API server assigns; the times in restamp's status are moved to the
//! present as they are loaded; and the certificate was replaced with one that lasts until 4096.

use std::{fs, path::PathBuf};

use jiff::Timestamp;
use restamp_testkit::{ControlPlane, FakeKubelet, PodState, Value, repository};
use serde::{Deserialize, Serialize};

pub const OWN_NAMESPACE: &str = "restamp-system";
pub const NAMESPACES: [&str; 6] =
    ["steady", "changed", "held", "paused", "halted-then-fixed", "halted-then-released"];

/// The values of `level` in the ConfigMap `app`.
pub const OLD: &str = "info";
pub const NEW: &str = "debug";
pub const CRASH: &str = "crash";

/// A namespace's objects at two moments, less their status and what the API server assigns.
#[derive(Serialize, Deserialize)]
pub struct Fixture {
    /// As they were when the first pods started.
    pub before: Vec<Value>,
    /// When the config changed.
    pub changed_at: Timestamp,
    /// Those that were different when the release stopped.
    pub after: Vec<Value>,
}

fn file(namespace: &str) -> PathBuf {
    repository().join(format!("tests/upgrade/fixtures/{namespace}.json"))
}

pub fn read(namespace: &str) -> Fixture {
    serde_json::from_slice(&fs::read(file(namespace)).unwrap()).unwrap()
}

pub fn write(namespace: &str, fixture: &Fixture) {
    fs::write(file(namespace), serde_json::to_string_pretty(fixture).unwrap() + "\n").unwrap();
}

pub fn is_workload(object: &Value) -> bool {
    object["apiVersion"] == "apps/v1"
}

/// Runs the fixtures' pods, which crash if they are given [`CRASH`].
pub fn kubelet(plane: &ControlPlane) -> FakeKubelet {
    FakeKubelet::add_node(plane, "node");
    FakeKubelet::everywhere(plane, |_, values| match values.get("level") {
        Some(CRASH) => PodState::CrashLoop,
        _ => PodState::Ready,
    })
}
