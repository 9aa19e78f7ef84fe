//! A team's namespace, in which changes can be halted.

use restamp_testkit::{
    FakeKubelet, Namespace, Restamp, RestampBuilder, Source, Value, Workload, deployment,
    wait_for_eq,
};

use crate::support::*;

/// A namespace with the ConfigMaps `a` and `b`, and a restamp that halts a change at one victim.
pub struct Scene {
    pub ns: Namespace,
    pub a: Source,
    pub b: Source,
    /// It has the role `edit` there, and no other.
    pub team: Cli,
    _restamp: Restamp,
    _kubelet: FakeKubelet,
}

impl Scene {
    pub fn start(name: &str) -> Self {
        Self::of(private_namespace(name))
    }

    pub fn of((ns, options): (Namespace, RestampBuilder)) -> Self {
        let name = ns.name();
        let restamp = options.paced().flag("--canaries", "1").start();
        let [a, b] = ["a", "b"].map(|name| ns.config_map(name, &[(name, "good")]));
        let team = Cli::editor(&ns, &format!("{name}-team")).of(name);
        Self { _kubelet: crashing_on_bad(&[&ns]), ns, a, b, team, _restamp: restamp }
    }

    /// Healthy readers of `sources`, named `STEM-0` and so on.
    pub fn readers(&self, stem: &str, count: usize, sources: &[&str]) -> Vec<Workload> {
        let reader = |at| {
            let manifest = deployment(&format!("{stem}-{at}"));
            self.ns
                .create(sources.iter().fold(manifest, |manifest, source| manifest.env_from(source)))
        };
        let readers: Vec<Workload> = (0..count).map(reader).collect();
        readers.iter().for_each(Workload::wait_until_healthy);
        readers
    }

    pub fn run(&self, line: &str) -> String {
        self.team.run(&format!("{line} -n {}", self.ns.name())).ok()
    }

    pub fn json(&self, line: &str) -> Value {
        self.team.json(&format!("{line} -n {}", self.ns.name()))
    }

    /// Runs a command as it was printed.
    #[track_caller]
    pub fn paste(&self, command: &str) -> String {
        self.team.run(command.strip_prefix("restamp ").expect(command)).ok()
    }
}

/// Waits until all but one of `readers` are halted. Returns that one, and the others.
#[track_caller]
pub fn wait_for_halt(readers: &[Workload]) -> (&Workload, Vec<&Workload>) {
    let is_halted = |reader: &&Workload| reader.status()["waiting"]["reason"] == "halted";
    wait_for_eq("the halted", readers.len() - 1, || readers.iter().filter(is_halted).count());
    let (waiting, victims): (Vec<_>, Vec<_>) = readers.iter().partition(is_halted);
    (victims[0], waiting)
}

pub fn named(workload: &Workload) -> String {
    format!("deployment/{}", workload.name())
}
