//! Counts every change of a pod template, through watches of its own.
//!
//! Kubernetes' controllers can skip a template that is replaced at once, so their revisions alone
//! could hide a rollout too many.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use restamp_testkit::{Api, ControlPlane, PATIENCE, Value, path, path_of};

const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
struct History {
    template: Value,
    version: u64,
    changes: u64,
}

#[derive(Default)]
pub struct Witness {
    /// By the workload's path.
    histories: Mutex<HashMap<String, History>>,
    moved: Condvar,
}

pub fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

impl Witness {
    pub fn start(plane: &ControlPlane) -> Arc<Self> {
        let witness = Arc::new(Self::default());
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            let (weak, api) = (Arc::downgrade(&witness), plane.api().clone());
            thread::spawn(move || follow(&weak, &api, &path("apps/v1", kind, "", "")));
        }
        witness
    }

    fn see(&self, object: &Value) {
        let mut histories = self.histories.lock();
        let history = histories.entry(path_of(object)).or_default();
        let template = &object["spec"]["template"];
        if version_of(object) > history.version {
            history.changes += u64::from(history.version > 0 && history.template != *template);
            (history.template, history.version) = (template.clone(), version_of(object));
            self.moved.notify_all();
        }
    }

    /// Returns once it has seen this version of a workload.
    pub fn catch_up(&self, object: &Value) {
        let (path, version) = (path_of(object), version_of(object));
        let seen =
            self.wait(&path, |history| history.version >= version, |history| history.version);
        assert!(seen >= version, "the witness never saw {path} at {version}");
    }

    /// The changes to a workload's template, once they reach `expected` or patience runs out.
    pub fn rollouts(&self, path: &str, expected: u64) -> u64 {
        self.wait(path, |history| history.changes >= expected, |history| history.changes)
    }

    fn wait(
        &self,
        path: &str,
        is_done: impl Fn(&History) -> bool,
        read: fn(&History) -> u64,
    ) -> u64 {
        let mut histories = self.histories.lock();
        self.moved.wait_while_for(
            &mut histories,
            |all| !all.get(path).is_some_and(&is_done),
            PATIENCE,
        );
        histories.get(path).map_or(0, read)
    }
}

/// A watch ends only with the API server, and the next begins with every workload as it then is.
fn follow(witness: &Weak<Witness>, api: &Api, collection: &str) {
    while witness.strong_count() > 0 {
        if let Ok(mut watch) = api.try_watch(&format!("{collection}?timeoutSeconds=86400")) {
            while let Some(witness) = witness.upgrade().filter(|_| !watch.has_ended()) {
                if let Some(event) =
                    watch.next_within(TICK).filter(|event| event["type"] != "ERROR")
                {
                    witness.see(&event["object"]);
                }
            }
        }
        thread::sleep(TICK);
    }
}
