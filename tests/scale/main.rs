//! The promises about a change with hundreds of readers, each on a control plane of its own.

mod cost;
mod group;

use std::{thread::sleep, time::Duration};

use restamp_testkit::{ControlPlane, STATUS, Value, path, wait_within};

const BINARY: &str = env!("CARGO_BIN_EXE_restamp");

/// For a step in which every Deployment starts a pod.
const LONG_PATIENCE: Duration = Duration::from_secs(600);

/// Every Deployment in `namespace`, or in the cluster if that is empty.
fn deployments(plane: &ControlPlane, namespace: &str) -> Vec<Value> {
    plane.api().list(&path("apps/v1", "Deployment", namespace, ""))
}

fn annotation(deployment: &Value, key: &str) -> Value {
    let text = deployment["metadata"]["annotations"][key].as_str().unwrap_or("null");
    serde_json::from_str(text).unwrap()
}

fn is_halted(deployment: &Value) -> bool {
    annotation(deployment, STATUS)["waiting"]["reason"] == "halted"
}

#[track_caller]
fn wait_for_count(what: &str, goal: usize, count: impl Fn() -> usize) {
    wait_within(LONG_PATIENCE, what, || {
        let seen = count();
        if seen == goal {
            return Ok(());
        }
        // A list of hundreds is dear.
        sleep(Duration::from_secs(1));
        Err(seen.to_string())
    });
}
