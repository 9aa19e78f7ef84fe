//! What a team with rights in its own namespace alone can see, under the shipped RBAC.

use restamp_testkit::{FakeKubelet, Restamp, deployment, path, wait_until};

use crate::support::*;

#[test]
fn a_team_needs_no_grant_and_no_flag_and_learns_nothing_of_other_namespaces() {
    let (ns, _) = private_namespace("own-team");
    let other = ns.plane().namespace_named("other-team", Some("true"));
    let options = Restamp::builder(RESTAMP, ns.plane()).only(&[&ns, &other]).name("for-teams");
    let _restamp = options.paced().start();
    let _kubelet = FakeKubelet::ready(&ns);
    let secret = ns.secret("db", &[("password", "old")]);
    let web = ns.create(deployment("web").env_from("secret/db"));
    other.create(deployment("web").replicas(0).env_from("configmap/a?"));
    web.wait_until_healthy();
    let admin = |line: &str| Cli::admin(ns.plane()).run(&format!("{line} --name for-teams")).ok();
    admin("pause -n other-team --reason merger");
    let (viewer, editor) =
        (Cli::viewer(ns.plane(), "own-viewer", Some("own-team")), Cli::editor(&ns, "own-editor"));

    secret.set("password", PASSWORD);

    viewer.run("wait -n own-team").ok();
    assert_eq!(web.held("password"), [PASSWORD]);
    for cli in [&viewer, &editor] {
        let status = cli.json("status -n own-team");
        assert_eq!(status["workloads"][0]["state"], "current", "{status}");
        assert!(!status["warnings"].to_string().contains("Lease"), "{status}");
        assert_eq!(cli.json("explain -n own-team deploy/web")["state"], "current");
        assert!(cli.run("history -n own-team secret/db").ok().contains("password"));
    }
    let kubectl = |line: &str| {
        ns.plane().kubectl(&format!("{line} --as own-editor").split(' ').collect::<Vec<_>>())
    };
    for line in [
        "get -n for-teams-system configmap for-teams-pause",
        "get -n for-teams-system lease for-teams",
        "get -n other-team lease status.restamp.dev",
    ] {
        assert!(kubectl(line).stderr.contains("Forbidden"), "{line}");
    }

    admin("pause -n own-team deploy/web --reason freeze");
    wait_until("the team to see its pause", || {
        viewer.run("explain -n own-team deploy/web").stdout.contains("(freeze)")
    });
    let own = kubectl("get -n own-team lease status.restamp.dev -o yaml").ok();
    assert!(!own.contains("merger") && !own.contains("other-team"), "{own}");

    // The Lease goes with the namespace's label, and comes back if a team deletes it.
    let lease = |name| path("coordination.k8s.io/v1", "Lease", name, "status.restamp.dev");
    kubectl("delete -n own-team lease status.restamp.dev").ok();
    other.object().label("restamp.dev/enabled", None);
    wait_until("one Lease to go and one to return", || {
        ns.api().get(&lease("own-team")).is_ok() && ns.api().get(&lease("other-team")).status == 404
    });
}
