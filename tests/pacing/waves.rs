//! `restamp.dev/wave`: the order in which a change reaches its readers, across a group too.

use restamp_testkit::{ControlPlane, Namespace, Restamp, Source, Workload, deployment};

use crate::{
    BINARY,
    nodes::{CRASH, Nodes},
    scene::ends,
};

const WAVE: &str = "restamp.dev/wave";

/// Namespaces that each have a copy of the Secret `db` and one reader of it.
struct Copies {
    _restamp: Restamp,
    nodes: Nodes,
    secrets: Vec<Source>,
    fleet: Vec<Workload>,
    namespaces: Vec<Namespace>,
}

impl Copies {
    /// With these annotations on each namespace.
    fn start(annotations: &[&[(&str, &str)]], flags: &[(&str, &str)]) -> Self {
        let namespaces: Vec<_> =
            annotations.iter().map(|_| ControlPlane::shared().namespace()).collect();
        for (ns, annotations) in namespaces.iter().zip(annotations) {
            for (key, value) in *annotations {
                ns.object().annotate(key, *value);
            }
        }
        let all: Vec<_> = namespaces.iter().collect();
        let options = Restamp::builder(BINARY, ControlPlane::shared()).only(&all).paced();
        let options =
            flags.iter().fold(options, |options, (flag, value)| options.flag(flag, value));
        let (_restamp, nodes) = (options.start(), Nodes::start(&all));
        let secrets = all.iter().map(|ns| ns.secret("db", &[("password", "old")])).collect();
        let fleet: Vec<_> =
            all.iter().map(|ns| ns.create(deployment("web").env_from("secret/db"))).collect();
        for workload in &fleet {
            workload.wait_until_healthy();
        }
        Self { _restamp, nodes, secrets, fleet, namespaces }
    }

    fn replicate(&self, password: &str) {
        for secret in &self.secrets {
            secret.set("password", password);
        }
    }
}

#[test]
fn a_bad_value_stops_in_staging_and_its_fix_reaches_production() {
    let (staging, production) = (&[(WAVE, "1")][..], &[(WAVE, "2")][..]);
    let flags = [("--group", "all"), ("--quiet-period", "2s")];
    let copies = Copies::start(&[production, production, staging], &flags);

    copies.replicate(CRASH);

    ends(&copies.fleet[2], "failed");
    for workload in &copies.fleet[..2] {
        workload.wait_for_status("that it waits", |status| {
            matches!(status["waiting"]["reason"].as_str(), Some("wave" | "halted"))
        });
    }
    copies.namespaces[0].settle();
    assert_eq!(copies.nodes.victims(), 1);

    copies.replicate("fixed");
    for workload in &copies.fleet {
        workload.wait_until_holding("password", &["fixed"]);
    }
}
