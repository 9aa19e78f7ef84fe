//! What restamp's account may do, by the API server's own authorizer.

use restamp_testkit::{json, wait_until};

use crate::{
    chart::{items, many_options, render, text},
    installation::{Installation, idle_plane},
};

const WEBHOOKS: &str = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
const LEASES: &str = "leases.coordination.k8s.io";

#[test]
fn the_account_can_write_no_source_and_only_its_own_objects() {
    let it = Installation::new(idle_plane(), &json!({}));
    let (home, name) = (it.home.name(), it.name.as_str());
    let [key, tls, pause] = ["key", "tls", "pause"].map(|suffix| it.own(suffix));
    for (verb, resource, namespace, name) in [
        ("watch", "secrets", "", ""),
        ("patch", "deployments.apps", "default", "web"),
        ("update", "secrets", home, &tls),
        ("update", LEASES, home, name),
        ("patch", WEBHOOKS, "", name),
    ] {
        wait_until(&format!("{verb} {resource}"), || it.may(verb, resource, namespace, name));
    }
    for verb in ["create", "update", "patch", "delete"] {
        for resource in ["secrets", "configmaps", "namespaces", "pods", "pods/exec", LEASES] {
            // The admission policies narrow these to broken pods, and to setting one aside.
            let is_granted = matches!((verb, resource), ("delete" | "patch", "pods"));
            assert_eq!(it.may(verb, resource, "default", "any"), is_granted, "{verb} {resource}");
        }
        assert!(!it.may(verb, "configmaps", home, &pause), "{verb} the pause");
        assert!(!it.may(verb, WEBHOOKS, "", "another"), "{verb} another's webhooks");
    }
    for (verb, resource, namespace, name) in [
        ("create", "deployments.apps", "default", ""),
        ("delete", "deployments.apps", "default", "web"),
        ("patch", "deployments.apps/scale", "default", "web"),
        ("update", "secrets", home, &key),
        ("update", "secrets", home, "another"),
        ("update", LEASES, home, "another"),
    ] {
        assert!(!it.may(verb, resource, namespace, name), "{verb} {resource} {name}");
    }
}

#[test]
fn rights_end_at_the_listed_namespaces() {
    let [reloaded, served, other] = [(); 3].map(|()| idle_plane().namespace_labelled(None));
    let values = json!({
        "namespaces": [reloaded.name(), served.name()],
        "reload": {"namespaces": [reloaded.name()]},
        "pacing": {"firstPod": false},
    });
    let it = Installation::new(idle_plane(), &values);
    wait_until("the right to read", || it.may("list", "secrets", served.name(), ""));
    for namespace in [other.name(), it.home.name(), ""] {
        assert!(!it.may("list", "secrets", namespace, ""), "{namespace}");
        assert!(!it.may("patch", "deployments.apps", namespace, "web"), "{namespace}");
    }
    for (verb, resource) in [
        ("patch", "pods"),
        ("create", "pods/exec"),
        ("create", "pods/eviction"),
        ("patch", "pods/ephemeralcontainers"),
    ] {
        wait_until(resource, || it.may(verb, resource, reloaded.name(), "web"));
        assert!(!it.may(verb, resource, served.name(), "web"), "{resource}");
    }
}

#[test]
fn with_namespaces_the_only_cluster_roles_are_for_webhook_configurations_and_viewers() {
    for (source, expected) in [
        ("self-managed", vec!["restamp-ca-bundle", "restamp-installations", "restamp-view"]),
        ("cert-manager", vec!["restamp-ca-bundle", "restamp-installations", "restamp-view"]),
    ] {
        let objects = render(&json!({"namespaces": ["a", "b"], "tls": {"source": source}}));
        let roles = objects.iter().filter(|object| object["kind"] == "ClusterRole");
        let mut names = Vec::from_iter(roles.map(|role| text(&role["metadata"]["name"])));
        names.sort();
        assert_eq!(names, expected);
    }
}

#[test]
fn an_observer_has_no_webhook_and_can_only_read_whatever_else_is_set() {
    let mut values = many_options();
    values["observe"] = true.into();
    let objects = render(&values);
    assert!(objects.iter().all(|object| !text(&object["apiVersion"]).starts_with("admission")));
    let rules = objects.iter().filter_map(|object| object["rules"].as_array()).flatten();
    let verbs = rules.flat_map(|rule| items(&rule["verbs"])).map(text);
    assert_eq!(std::collections::BTreeSet::from_iter(verbs), ["get", "list", "watch"].into());
}

#[test]
fn by_default_nothing_is_bound_to_a_group() {
    for values in [json!({}), json!({"pin": {"allow": "all"}, "namespaces": ["a"]})] {
        let objects = render(&values);
        let subjects = objects.iter().filter_map(|object| object["subjects"].as_array()).flatten();
        let kinds: std::collections::BTreeSet<_> = subjects.map(|one| text(&one["kind"])).collect();
        assert_eq!(kinds, ["ServiceAccount"].into());
    }
}

#[test]
fn status_readers_can_get_the_lease_and_the_pauses_and_by_default_nobody_can() {
    let it = Installation::new(idle_plane(), &json!({"statusReaders": ["system:authenticated"]}));
    let can = |verb: &str, object: &str| {
        let question = ["auth", "can-i", verb, object, "--as=anyone", "-n", it.home.name()];
        idle_plane().kubectl(&question).stdout.starts_with("yes")
    };
    let lease = format!("leases/{}", it.name);
    let pause = format!("configmaps/{}", it.own("pause"));
    wait_until("both to be readable", || can("get", &lease) && can("get", &pause));
    let key = format!("secrets/{}", it.own("key"));
    for (verb, object) in
        [("update", &*lease), ("patch", &pause), ("list", "configmaps"), ("get", &key)]
    {
        assert!(!can(verb, object), "{verb} {object}");
    }

    it.upgrade(&json!({}), &["--reset-values"]);
    wait_until("neither to be readable", || !can("get", &lease) && !can("get", &pause));
}
