//! The two modes that need fewer rights, each under the roles that the chart gives it.

use restamp_testkit::{
    ControlPlane, Namespace, Restamp, RestampBuilder, documents, json, path, repository, run, tool,
    wait_for_eq, wait_until,
};

use crate::{
    BINARY,
    scene::{app, registration, wait_for_metric},
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A restamp over `namespaces`, with the chart's rights and no others. Also gives its name.
fn under_chart_roles(namespaces: &[&Namespace], observe: bool) -> (RestampBuilder, String) {
    let plane = ControlPlane::shared();
    let name = plane.scratch().unique("restamp");
    let own = format!("{name}-system");
    let list = namespaces.iter().map(|ns| ns.name()).collect::<Vec<_>>().join(",");
    let mut helm = plane.command(tool("helm"));
    helm.args(["template", "--show-only", "templates/rbac.yaml", "--namespace", &own])
        .arg(repository().join("manifests/chart"))
        .arg(format!("--set=fullnameOverride={name},observe={observe},namespaces={{{list}}}"));
    plane.namespace_named(&own, None);
    documents(&run(&mut helm, "").ok()).iter().for_each(|object| plane.ensure(object));
    plane.wait_until_rights_apply();

    let options = Restamp::builder(BINARY, plane).only(namespaces).name(&name);
    (options.kubeconfig(plane.kubeconfig_for_service_account(&own, &name)), name)
}

/// Outside a cluster, restamp registers its webhook itself.
fn allow_set_up(plane: &ControlPlane, name: &str) {
    let (role, account) =
        (format!("{name}-set-up"), format!("--serviceaccount={name}-system:{name}"));
    let resources = "--resource=namespaces,mutatingwebhookconfigurations";
    plane.kubectl(&["create", "clusterrole", &role, "--verb=create", resources]).ok();
    plane.kubectl(&["create", "clusterrolebinding", &role, "--clusterrole", &role, &account]).ok();
    plane.wait_until_rights_apply();
}

#[test]
fn with_roles_in_two_namespaces_one_keeps_working_when_the_other_is_revoked() {
    let plane = ControlPlane::shared();
    let (kept, revoked) = (plane.namespace(), plane.namespace());
    let (options, name) = under_chart_roles(&[&kept, &revoked], false);
    allow_set_up(plane, &name);
    let restamp = options.start();
    let [(config, web), (lost_config, lost)] = [&kept, &revoked].map(|ns| app(ns, "web"));
    lost_config.set("level", "debug");
    lost.wait_for_rollouts(1);
    let refused: Vec<_> = restamp.requests().into_iter().filter(|r| r.status == 403).collect();
    // It tries these to set itself up, and goes on without them.
    let optional = ["namespaces", "customresourcedefinitions"];
    assert!(refused.iter().all(|request| optional.contains(&&*request.resource)), "{refused:#?}");

    let binding = path(RBAC, "RoleBinding", revoked.name(), &name);
    let mut removed = plane.api().get(&binding).ok();
    plane.api().delete(&binding).ok();
    plane.wait_until_rights_apply();
    restamp.restart();
    wait_for_metric(&restamp, "restamp_watch_errors_total", &[("scope", revoked.name())], 1.0);
    lost_config.set("level", "trace");
    config.set("level", "debug");
    web.wait_for_rollouts(1);
    lost.patch(json!({"spec": {"minReadySeconds": 1}}));
    assert_eq!(restamp.metrics().sum("restamp_watch_errors_total", &[("scope", kept.name())]), 0.0);
    assert_eq!(lost.rollouts(), 1);

    removed["metadata"] = json!({"namespace": revoked.name(), "name": name});
    plane.api().create(&removed).ok();
    lost.wait_for_rollouts(2);
}

#[test]
fn observing_needs_read_rights_only_writes_nothing_and_counts_what_it_would_do() {
    let ns = ControlPlane::shared().namespace();
    let [(config, web), _] = ["web", "bystander"].map(|name| app(&ns, name));
    let restamp = under_chart_roles(&[&ns], true).0.switch("--observe").start();
    let would =
        |action| restamp.metrics().sum("restamp_observed_actions_total", &[("action", action)]);
    wait_for_eq("adoptions", 2.0, || would("adopt"));

    for round in [1.0, 2.0] {
        config.set("level", &round.to_string());
        wait_for_eq("rollouts", round, || would("rollout"));
    }

    wait_until("the log to say so", || restamp.logs().contains("configmap/web (key level)"));
    assert_eq!((web.stamp(), web.ledger(), ns.events().len()), (None, None, 0));
    assert_eq!(restamp.metrics().sum("restamp_actions_total", &[]), 0.0);
    assert_eq!(ns.api().get(registration(&restamp).path()).status, 404);
    let mut requests = restamp.requests();
    requests.retain(|r| !matches!(&*r.verb, "get" | "list" | "watch") || r.status == 403);
    assert!(requests.iter().all(|r| r.resource == "selfsubjectreviews"), "{requests:#?}");
}
