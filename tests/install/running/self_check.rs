//! What the leader finds out about its own installation.

use std::net::TcpListener;

use restamp_testkit::{Value, json, path, repository, run, wait_for_eq, wait_until};

use super::overlay;
use crate::{
    chart::{items, text},
    installation::{Installation, webhook_configuration},
    pod::{Pod, binary, exclusive_plane},
};

/// The checks keep pace with the Lease.
const QUICK: &str = "--lease-duration=3s";

/// Whether the webhook's check passes, and the policy's. `None` while unknown.
fn findings(pod: &Pod) -> [Option<bool>; 2] {
    let page = pod.metrics();
    ["webhook", "policy"].map(|check| {
        let is_known = page.0.contains(&format!("restamp_self_check{{check=\"{check}\"}}"));
        is_known.then(|| page.sum("restamp_self_check", &[("check", check)]) == 1.0)
    })
}

#[track_caller]
fn wait_for_reason(pod: &Pod, reason: &str) {
    wait_until(reason, || {
        pod.log().lines().any(|line| line.contains("self-check failed") && line.contains(reason))
    });
}

#[test]
fn the_leader_finds_a_firewall_and_a_policy_that_is_not_enforced() {
    let plane = exclusive_plane();
    // It serves one namespace, with no workload in it.
    let ns = plane.namespace();
    let it = Installation::new(&plane, &json!({"namespaces": [ns.name()], "extraArgs": [QUICK]}));
    let bindings = ["own", "workloads"].map(|suffix| {
        let kind = "ValidatingAdmissionPolicyBinding";
        path("admissionregistration.k8s.io/v1", kind, "", &it.own(suffix))
    });
    let bind = |action: &str| {
        let patch = json!({"spec": {"validationActions": [action]}});
        bindings.iter().for_each(|binding| drop(plane.api().patch(binding, &patch).ok()));
    };
    bind("Warn");
    let pod = Pod::start(&it);
    let route = |field: &str, value: Value| {
        let count = items(&it.webhooks().get()["webhooks"]).len();
        let set =
            |at| json!({"op": "add", "path": format!("/webhooks/{at}/{field}"), "value": value});
        plane.api().json_patch(it.webhooks().path(), &(0..count).map(set).collect()).ok();
    };
    let open = it.webhooks().get()["webhooks"][0]["clientConfig"]["service"]["port"].take();
    // As behind a firewall, nothing comes back.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    route("timeoutSeconds", json!(1));
    route("clientConfig/service/port", json!(silent.local_addr().unwrap().port()));
    wait_for_eq("the findings", [Some(false); 2], || findings(&pod));
    wait_for_reason(&pod, "firewalls");
    wait_for_reason(&pod, "set admissionPolicy.actions to [Deny]");
    let command = |name: &str| {
        let words = [name, "--namespace", ns.name(), "--name", &it.name, "--output=json"];
        run(plane.command(binary()).args(words), "").stdout
    };
    wait_until("status to warn of both", || {
        let status = command("status");
        status.contains("firewalls") && status.contains("not confined")
    });
    assert!(command("doctor").contains("not confined"));

    route("timeoutSeconds", json!(3));
    route("clientConfig/service/port", open);
    bind("Deny");
    wait_for_eq("the findings", [Some(true); 2], || findings(&pod));

    webhook_configuration(&plane, &format!("0--{}", it.own("workloads"))).delete();
    wait_for_eq("the findings", [Some(true), Some(false)], || findings(&pod));
    wait_for_reason(&pod, "the guard");
    plane.api().delete(&bindings[1]).ok();
    wait_for_reason(&pod, &format!("no validatingadmissionpolicybinding/{}", it.own("workloads")));
    let leases = it.home.list("coordination.k8s.io/v1", "Lease");
    assert!(leases.iter().all(|lease| !text(&lease["metadata"]["name"]).contains("probe")));
}

#[test]
fn the_leader_finds_that_kustomize_has_moved_it_away_from_its_policy() {
    let plane = exclusive_plane();
    for (prefix, reason) in [
        ("", "restamp-workloads is for another account"),
        ("our-", "there is no validatingadmissionpolicy/restamp-workloads"),
    ] {
        let home = plane.namespace_labelled(None);
        let fields = json!({"namespace": home.name(), "namePrefix": prefix});
        let objects = overlay(&repository().join("manifests"), fields, &[QUICK]);
        plane.kubectl_with_input(&["apply", "--filename=-"], &objects).ok();
        let it = Installation { name: format!("{prefix}restamp"), home };
        wait_until("its rights", || it.may("create", "secrets", it.home.name(), ""));
        let pod = Pod::start(&it);
        // Under a prefix it does not find its webhook configuration either.
        wait_for_eq("the findings", [Some(prefix.is_empty()), Some(false)], || findings(&pod));
        wait_for_reason(&pod, reason);
        drop(pod);
        plane.kubectl_with_input(&["delete", "--ignore-not-found", "--filename=-"], &objects).ok();
    }
}
