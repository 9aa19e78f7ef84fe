//! What `status`, `explain` and `doctor` say during a halt, and what `release` then lets through.

use restamp_testkit::{
    FakeKubelet, Namespace, Restamp, Source, Value, Workload, deployment, json, wait_for_eq,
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
        let (ns, options) = private_namespace(name);
        install_definition(ns.plane());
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

fn named(workload: &Workload) -> String {
    format!("deployment/{}", workload.name())
}

fn rollouts(workloads: &[&Workload]) -> Vec<u64> {
    workloads.iter().map(|workload| workload.rollouts()).collect()
}

#[test]
fn status_explain_and_doctor_lead_with_a_halt() {
    let scene = Scene::start("leading");
    let readers = scene.readers("web", 3, &["configmap/a", "configmap/b"]);
    scene.readers("bystander", 1, &["configmap/a"]);

    scene.b.set("b", BAD);

    let (victim, waiting) = wait_for_halt(&readers);
    let halt = scene.json("status")["halts"][0].take();
    assert_eq!(halt["source"], "configmap/b");
    assert_eq!(halt["victims"][0]["workload"], named(victim));
    assert_eq!(halt["waiting"], json!(waiting.iter().map(|w| named(w)).collect::<Vec<_>>()));
    let (of_victim, of_waiter) = (named(victim), named(waiting[0]));
    for line in [
        "status",
        &format!("status {of_waiter}"),
        &format!("explain {of_victim}"),
        &format!("explain {of_waiter}"),
        "explain cm/b",
        "doctor",
    ] {
        let text = scene.team.run(&format!("{line} -n leading")).stdout;
        assert!(text.starts_with("Halted: configmap/b (key b) in leading"), "{line}:\n{text}");
        for part in [
            &of_victim,
            &of_waiter,
            "kubectl edit -n leading configmap/b",
            "restamp release -n leading configmap/b",
        ] {
            assert!(text.split("\n\n").next().unwrap().contains(part), "{line}:\n{text}");
        }
    }
    for line in ["status deploy/bystander-0", "explain deploy/bystander-0", "explain cm/a"] {
        assert_eq!(scene.json(line)["halts"], json!([]), "{line}");
    }
    let first = Cli::admin(scene.ns.plane()).json("doctor --name leading")["checks"][0].take();
    assert_eq!(first["detail"], "configmap/b (key b) in leading");
    assert_eq!(first["result"], "warning");
}

#[test]
fn of_two_halts_a_printed_command_releases_only_its_own() {
    let scene = Scene::start("two-halts");
    let of_a = scene.readers("a", 2, &["configmap/a"]);
    let of_b = scene.readers("b", 2, &["configmap/b"]);
    scene.a.set("a", BAD);
    scene.b.set("b", BAD);
    let (behind_a, behind_b) = (wait_for_halt(&of_a).1, wait_for_halt(&of_b).1);

    let halts = scene.json("status")["halts"].take();
    let done = scene.paste(halts[0]["commands"]["release"].as_str().unwrap());

    assert_eq!(done, "Released configmap/a (key a), for 1 waiting workload.\n");
    scene.ns.expect_rollouts(&[(behind_a[0], 1), (behind_b[0], 0)]);
    assert_eq!(
        scene.run("release --halted"),
        "Released configmap/b (key b), for 1 waiting workload.\n"
    );
    behind_b[0].wait_for_rollouts(1);
}
