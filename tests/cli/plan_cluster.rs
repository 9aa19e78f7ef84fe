//! `plan` against a cluster, checked against what applying then does.

use restamp_testkit::{Namespace, Workload, deployment, json, stateful_set};

use crate::support::*;

fn plan(cli: &Cli, ns: &Namespace, manifests: &str) -> Vec<String> {
    effects(&document(&cli.pipe(&format!("plan -f - -n {} -o json", ns.name()), manifests)))
}

/// Plans each release, applies it, and compares the plan with the rollouts that follow.
fn plans_come_true(name: &str, apply: &[&str]) {
    let ns = namespace(name);
    let admin = Cli::admin(ns.plane());
    let workloads =
        [deployment("proxy"), stateful_set("queue"), deployment("web")].map(|m| ns.workload(m));
    assert_eq!(plan(&admin, &ns, SHOP), ["proxy create", "queue create", "web create"]);
    ns.kubectl_with_input(apply, SHOP).ok();
    workloads.iter().for_each(Workload::wait_until_observed);
    // Someone else's key, which applying leaves alone.
    ns.kubectl(&["patch", "configmap", "settings", "-p", r#"{"data": {"theirs": "1"}}"#]).ok();
    workloads[0].wait_for_rollouts(1);

    let (mut edits, mut counts) = (Vec::new(), [1, 0, 0]);
    for (edit, expected) in [
        (("replicas: 3", "replicas: 4"), &[][..]),
        (("level: info", "level: debug"), &["proxy roll", "web roll"]),
        (("  nginx.conf: |\n    worker_processes 1;\n", ""), &["proxy roll"]),
        (("            - name: MODE\n              value: live\n", ""), &["web roll"]),
        (("cpu: 0.5", "cpu: 500m"), &[]),
        (("queue:1", "queue:2"), &["queue roll"]),
        ((PASSWORD, "hunter2-rotated"), &["web roll"]),
    ] {
        edits.push(edit);
        let release = shop_with(&edits);
        assert_eq!(plan(&admin, &ns, &release), expected, "{edit:?}");
        ns.kubectl_with_input(apply, &release).ok();
        for (workload, count) in workloads.iter().zip(&mut counts) {
            *count += u64::from(expected.iter().any(|effect| effect.starts_with(workload.name())));
            workload.wait_for_rollouts(*count);
        }
    }
    ns.settle();
    assert_eq!(workloads.each_ref().map(Workload::rollouts), counts);
}

#[test]
fn plans_come_true_under_a_client_side_apply() {
    plans_come_true("client-side", &["apply", "-f", "-"]);
}

#[test]
fn plans_come_true_under_a_server_side_apply() {
    plans_come_true("server-side", &["apply", "--server-side", "-f", "-"]);
}

#[test]
fn an_export_of_the_cluster_changes_nothing() {
    let ns = namespace("export");
    ns.kubectl_with_input(&["apply", "-f", "-"], SHOP).ok();
    let export = ns.kubectl(&["get", "deploy,sts,cm,secret", "-o", "yaml"]).ok();
    assert_eq!(Cli::admin(ns.plane()).pipe("plan -f -", &export).ok(), "Nothing would restart.\n");
}

#[test]
fn a_secret_that_may_not_be_read_is_never_called_unchanged() {
    let ns = namespace("plan-view");
    ns.kubectl_with_input(&["apply", "-f", "-"], SHOP).ok();
    let viewer = Cli::viewer(ns.plane(), "planner", Some("plan-view"));
    assert_transcript!(
        "viewer",
        viewer.pipe("plan -f - -n plan-view", &shop_with(&[("region: eu", "region: us")]))
    );
    assert!(
        ns.plane()
            .requests_by("planner")
            .iter()
            .all(|request| ["get", "list"].contains(&&*request.verb))
    );
}

#[test]
fn readers_that_are_only_in_the_cluster_count_and_follow_their_namespace() {
    let ns = namespace("plan-label");
    ns.config_map("a", &[("k", "1")]);
    ns.create(deployment("web").env_from("configmap/a"));
    let admin = Cli::admin(ns.plane());
    let change = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "2"}});
    assert_eq!(plan(&admin, &ns, &change.to_string()), ["web roll"]);
    ns.object().label("restamp.dev/enabled", None);
    assert_eq!(plan(&admin, &ns, &change.to_string()), ["web stale"]);
}
