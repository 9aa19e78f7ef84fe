//! The releases that every tool is put through.

use std::sync::LazyLock;

use restamp_testkit::{
    ControlPlane, ENABLED, Manifest, Namespace, Restamp, Value, Workload, config_map, deployment,
    json, wait_for, wait_until,
};

/// The first is there before restamp, and so has no stamp. The second is stamped at creation.
pub const WORKLOADS: [&str; 2] = ["adopted", "created"];

const PIN: &str = "restamp.dev/pin";

/// It pins only where a namespace asks.
pub fn restamp() -> &'static Restamp {
    static RESTAMP: LazyLock<Restamp> = LazyLock::new(|| {
        Restamp::builder(env!("CARGO_BIN_EXE_restamp"), &ControlPlane::start()).allow_pin().start()
    });
    &RESTAMP
}

/// What is in Git: the ConfigMap `app`, and Deployments that read it.
#[derive(Clone, Copy)]
pub struct Release {
    pub level: u32,
    pub version: u32,
    pub replicas: u32,
    pub workloads: &'static [&'static str],
}

impl Release {
    pub fn image(&self) -> String {
        format!("app:{}", self.version)
    }

    pub fn deployments(&self) -> Vec<Manifest> {
        let one = |name: &&str| deployment(name).image(&self.image()).replicas(self.replicas);
        self.workloads.iter().map(|name| one(name).env_from("configmap/app")).collect()
    }

    pub fn config(&self) -> Manifest {
        config_map("app", &[("level", &self.level.to_string())])
    }

    pub fn config_first(&self) -> String {
        stream([self.config()].into_iter().chain(self.deployments()))
    }

    /// The costly order, for tools that are to sort it out.
    pub fn config_last(&self) -> String {
        stream(self.deployments().into_iter().chain([self.config()]))
    }
}

pub fn stream(objects: impl IntoIterator<Item = impl Into<Value>>) -> String {
    objects.into_iter().map(|object| format!("---\n{}\n", object.into())).collect()
}

/// A tool reads an object and then makes a dry run, so a difference counts only if nobody wrote in between.
pub fn undisturbed<D>(ns: &Namespace, compare: impl Fn() -> Option<D>) -> Option<D> {
    let version = |mut live: Value| live["metadata"]["resourceVersion"].take();
    let versions = || Vec::from_iter(ns.list("apps/v1", "Deployment").into_iter().map(version));
    wait_for("a comparison of workloads that stood still", || {
        let before = versions();
        let difference = compare();
        (difference.is_none() || versions() == before).then_some(difference)
    })
}

pub trait Tool {
    fn apply(&self, ns: &Namespace, release: &Release);
    /// How the tool says that the cluster differs from `release`, if it does.
    fn drift(&self, ns: &Namespace, release: &Release) -> Option<String>;
}

pub struct Trial<T> {
    pub ns: Namespace,
    pub tool: T,
    pub release: Release,
}

impl<T: Tool> Trial<T> {
    pub fn start(tool: T) -> Self {
        Self::with_pin(tool, "off")
    }

    pub fn pinned(tool: T) -> Self {
        Self::with_pin(tool, "all")
    }

    /// Deploys one workload before the namespace is enabled, and another after.
    fn with_pin(tool: T, pin: &str) -> Self {
        let restamp = restamp();
        let ns = restamp.plane().namespace_labelled(None);
        ns.object().annotate(PIN, pin);
        let release = Release { level: 1, version: 1, replicas: 0, workloads: &WORKLOADS };
        tool.apply(&ns, &Release { workloads: &WORKLOADS[..1], ..release });
        ns.object().label(ENABLED, "true");
        restamp.wait_admitting(ns.name());
        tool.apply(&ns, &release);

        let trial = Self { ns, tool, release };
        wait_until("both workloads to be tracked", || trial.ledgers().iter().all(Option::is_some));
        assert_eq!(trial.rollouts(), [0, 0], "enabling restamp");
        trial
    }

    /// The whole promise, for a tool that leaves the pod template alone when only config changes.
    pub fn run_all(mut self) {
        self.assert_no_drift("after the first release");
        self.change_config();
        self.apply_again();
        self.change_config_under_a_hold();
        self.change_config_and_image(1);
    }

    pub fn change_config(&mut self) {
        self.release.level += 1;
        self.assert_cost("a change of config", 1, Self::apply);
        self.assert_no_drift("after a change of config");
    }

    pub fn change_config_and_image(&mut self, rollouts: u64) {
        self.release.level += 1;
        self.release.version += 1;
        assert!(self.drift().is_some(), "the tool does not see a real difference");
        self.assert_cost("a change of config and image", rollouts, Self::apply);
        self.assert_no_drift("after a change of config and image");
    }

    pub fn apply_again(&self) {
        for workload in self.workloads() {
            workload.wait_until_confirmed();
        }
        let ledgers = self.ledgers();
        self.assert_cost("applying again", 0, Self::apply);
        assert_eq!(self.ledgers(), ledgers);
    }

    /// The ledger is then behind the config and the status says so, which is the most that a
    /// dry run could disagree about.
    pub fn change_config_under_a_hold(&mut self) {
        let before = self.rollouts();
        self.release.level += 1;
        self.ns.configure("restamp.dev/hold", "true");
        self.apply();
        let is_held = |web: &Workload| web.status()["waiting"]["reason"] == "hold";
        let all_wait = || self.workloads().iter().all(is_held);
        wait_until("the change to be held", all_wait);

        self.assert_no_drift("while a change waits");
        self.apply();
        assert!(all_wait(), "applying again lost the change that waits");
        assert_eq!(self.rollouts(), before, "applying again while a change waits");
        self.assert_cost("lifting the hold", 1, |_| {
            self.ns.object().annotate("restamp.dev/hold", None);
        });
    }

    /// However slow the machine, `action` fits in one quiet period, which ends when it returns.
    #[track_caller]
    pub fn assert_cost(&self, what: &str, rollouts: u64, action: impl FnOnce(&Self)) {
        let (before, copies) = (self.rollouts(), self.ns.copies());
        self.ns.configure("restamp.dev/quiet-period", "1h");
        action(self);
        self.ns.configure("restamp.dev/quiet-period", None);

        eprintln!("{what} should cost {rollouts}");
        let [adopted, created] = &self.workloads();
        self.ns
            .expect_rollouts(&[(adopted, before[0] + rollouts), (created, before[1] + rollouts)]);
        let now = self.ns.copies();
        assert!(copies.iter().all(|copy| now.contains(copy)), "{what} pruned a copy");
        if self.ns.object().annotation(PIN).as_deref() == Some("all") {
            for workload in [adopted, created] {
                let pin = json!(workload.pin("configmap/app"));
                assert!(
                    now.iter().any(|copy| copy["metadata"]["name"] == pin),
                    "{what} lost the pins"
                );
            }
        }
    }

    #[track_caller]
    pub fn assert_no_drift(&self, when: &str) {
        if let Some(drift) = self.drift() {
            panic!("drift {when}:\n{drift}");
        }
    }

    pub fn apply(&self) {
        self.tool.apply(&self.ns, &self.release);
    }

    pub fn drift(&self) -> Option<String> {
        undisturbed(&self.ns, || self.tool.drift(&self.ns, &self.release))
    }

    pub fn workloads(&self) -> [Workload; 2] {
        WORKLOADS.map(|name| self.ns.workload(deployment(name)))
    }

    /// The workloads as `kubectl get -o yaml` would put them in Git, restamp's annotations and all.
    pub fn export(&self) -> String {
        stream(self.workloads().map(|workload| {
            let live = workload.get();
            let (name, annotations) = (workload.name(), &live["metadata"]["annotations"]);
            let ours = annotations.as_object().into_iter().flatten();
            let ours = ours.filter(|(key, _)| key.starts_with("restamp.dev/"));
            ours.fold(deployment(name), |manifest, (key, value)| {
                manifest.annotation(key, value.as_str().unwrap())
            })
            .merge(json!({"spec": live["spec"]}))
        }))
    }

    fn rollouts(&self) -> [u64; 2] {
        self.workloads().map(|workload| workload.rollouts())
    }

    fn ledgers(&self) -> [Option<String>; 2] {
        self.workloads().map(|workload| workload.ledger())
    }
}
