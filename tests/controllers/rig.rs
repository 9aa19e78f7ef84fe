//! A namespace with the ConfigMap `app`, a kubelet, a restamp, and another project's controller.

use std::{
    collections::{BTreeSet, HashMap},
    env,
    path::PathBuf,
    process::Command,
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use restamp_testkit::{
    ControlPlane, FakeKubelet, Manifest, Namespace, Object, PodState, Process, Restamp,
    RestampBuilder, Scratch, Source, Value, Workload, deployment, isolate, wait_within,
};

pub const OLD: &str = "info";
pub const NEW: &str = "debug";
/// A pod that is given this value crashes.
pub const BAD: &str = "crash";
/// A pod that turned ready at once could be replaced between two looks of its controller, whose
/// counts would then never show it.
const START_TIME: Duration = Duration::from_secs(1);
/// Flagger takes ten seconds for each of its steps.
const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn variable(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("set {name}; see tests/controllers/main.rs")).into()
}

/// The control plane, with the CRDs of the project whose variables begin with `prefix`.
pub fn plane(prefix: &'static str) -> &'static ControlPlane {
    static PLANE: LazyLock<ControlPlane> = LazyLock::new(|| {
        // Some of the controllers listen on every address.
        isolate(&[]);
        ControlPlane::start()
    });
    static INSTALLED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut installed = INSTALLED.lock().unwrap_or_else(PoisonError::into_inner);
    if installed.insert(prefix) {
        for path in env::split_paths(&variable(&format!("{prefix}_CRDS"))) {
            PLANE
                .kubectl(&["create", "--validate=false", "--filename", path.to_str().unwrap()])
                .ok();
        }
        PLANE.wait_for_crds();
    }
    &PLANE
}

pub struct Rig {
    controllers: Vec<Process>,
    pub restamp: Restamp,
    _kubelet: FakeKubelet,
    pub config: Source,
    pub ns: Namespace,
    pub files: Scratch,
}

/// It reads the ConfigMap.
pub fn reader(name: &str) -> Manifest {
    deployment(name).env_from("configmap/app")
}

impl Rig {
    pub fn new(
        prefix: &'static str,
        adjust: impl FnOnce(RestampBuilder) -> RestampBuilder,
    ) -> Self {
        let ns = plane(prefix).namespace();
        let config = ns.config_map("app", &[("level", OLD)]);
        let mut arrivals = HashMap::new();
        let kubelet = FakeKubelet::serving(&[&ns], move |pod, values| {
            let arrived =
                arrivals.entry(pod["metadata"]["uid"].to_string()).or_insert_with(Instant::now);
            if arrived.elapsed() < START_TIME {
                PodState::Pending
            } else if values.contains(BAD) {
                PodState::CrashLoop
            } else {
                PodState::Ready
            }
        });
        let options = Restamp::builder(env!("CARGO_BIN_EXE_restamp"), ns.plane()).only(&[&ns]);
        let restamp = adjust(options.paced().allow_pin()).start();
        Self {
            controllers: Vec::new(),
            restamp,
            _kubelet: kubelet,
            config,
            ns,
            files: Scratch::new(),
        }
    }

    /// The program that a variable names, as the cluster's administrator.
    pub fn command(&self, name: &str) -> Command {
        self.ns.plane().command(variable(name))
    }

    pub fn spawn(&mut self, command: &mut Command) {
        let log = self.files.path().join(self.files.unique("log"));
        self.controllers.push(Process::spawn(command, &log));
    }

    pub fn change(&self, level: &str) {
        self.config.set("level", level);
    }

    /// What `restamp status` says of a workload: its state, and the reason.
    #[track_caller]
    pub fn wait_for_state(&self, workload: &str, expected: &str) {
        wait_within(PATIENCE, &format!("{workload} to be {expected}"), || {
            let output =
                self.restamp.run(&["status", workload, "-n", self.ns.name(), "-o", "json"]).ok();
            let row = serde_json::from_str::<Value>(&output).unwrap()["workloads"][0].take();
            let found = [&row["state"], &row["reason"]].map(Value::as_str).into_iter().flatten();
            if found.collect::<Vec<_>>().join(" ") == expected {
                Ok(())
            } else {
                Err(row.to_string())
            }
        });
    }

    /// Its ReplicaSets, which Argo Rollouts makes too.
    pub fn replica_sets(&self, workload: &Workload) -> usize {
        let uid = workload.get()["metadata"]["uid"].take();
        let all = self.ns.list("apps/v1", "ReplicaSet");
        all.iter().filter(|set| set["metadata"]["ownerReferences"][0]["uid"] == uid).count()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in self.controllers.iter().map(Process::log) {
                let lines: Vec<_> = log.lines().collect();
                eprintln!(
                    "--- a controller\n{}",
                    lines[lines.len().saturating_sub(15)..].join("\n")
                );
            }
            return;
        }
        let refused: Vec<_> = self
            .restamp
            .requests()
            .into_iter()
            .filter(|request| request.status == 403 && request.namespace == self.ns.name())
            .collect();
        assert!(refused.is_empty(), "{refused:#?}");
    }
}

/// Waits until the field of an object at this JSON pointer has a value.
#[track_caller]
pub fn wait_for_field(object: &Object, pointer: &str, expected: impl Into<Value>) {
    let expected = expected.into();
    wait_within(PATIENCE, &format!("{pointer} of {} to be {expected}", object.path()), || {
        let live = object.get();
        if *live.pointer(pointer).unwrap_or_default() == expected {
            Ok(())
        } else {
            Err(live["status"].to_string())
        }
    });
}
