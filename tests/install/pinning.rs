//! The pinning grant and the policy that confines it, tried with the token of restamp's account.

use restamp_testkit::{COPY, Manifest, Mutator, Order, config_map, json, secret, wait_until};

use crate::{
    installation::{Installation, idle_plane},
    policy::{assert_denied, is_denied, is_guarded},
};

fn as_copy(source: Manifest) -> Manifest {
    source
        .label(COPY, "true")
        .annotation("restamp.dev/copy-of", "app")
        .merge(json!({"immutable": true}))
}

#[test]
fn the_grant_reaches_only_restamps_own_copies() {
    let ns = idle_plane().namespace_labelled(None);
    let it = Installation::new(idle_plane(), &json!({"pin": {"allow": "all"}}));
    let api = it.api().dry_run();
    let create = |manifest: Manifest| api.create(&ns.place(manifest));
    wait_until("the policy to take effect", || is_denied(&create(config_map("app", &[]))));

    for source in [config_map, secret] {
        let copy = as_copy(source("app-0123456789", &[]));
        create(copy.clone()).ok();
        create(copy.clone().label("velero.io/exclude-from-backup", "true")).ok();
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"});
        for other in [
            as_copy(source("app", &[])),
            copy.clone().merge(json!({"immutable": false})),
            copy.clone().merge(json!({"metadata": {"labels": null}})),
            copy.clone().merge(json!({"metadata": {"ownerReferences": [owner]}})),
            copy.clone().label("argocd.argoproj.io/secret-type", "cluster"),
            copy.clone().annotation("kubernetes.io/service-account.name", "default"),
        ] {
            assert_denied(create(other), "immutable copies");
        }
        let copy = ns.create(copy);
        api.delete(copy.path()).ok();
        assert_eq!(api.patch(copy.path(), &json!({"immutable": true})).status, 403);
        let hashed = source("app-aaaaaaaaaa", &[]).merge(json!({"immutable": true}));
        assert_denied(api.delete(ns.create(hashed).path()), "immutable copies");
    }
    api.create(&it.home.place(secret(&it.own("key"), &[]))).ok();
}

#[test]
fn secrets_are_a_grant_apart_and_both_end_at_the_listed_namespaces() {
    let [served, other] = [(); 2].map(|()| idle_plane().namespace_labelled(None));
    let values = json!({"pin": {"allow": "configmaps"}, "namespaces": [served.name()]});
    let it = Installation::new(idle_plane(), &values);
    for verb in ["create", "delete"] {
        wait_until(verb, || it.may(verb, "configmaps", served.name(), ""));
        assert!(
            !it.may(verb, "secrets", served.name(), "")
                && !it.may(verb, "configmaps", other.name(), "")
        );
    }
}

#[test]
fn the_right_to_sweep_copies_outlasts_the_right_to_make_them_and_stays_confined() {
    let ns = idle_plane().namespace_labelled(None);
    let it = Installation::new(idle_plane(), &json!({"pin": {"allow": "all"}}));
    let (copy, own) = (ns.create(as_copy(secret("app-0123456789", &[]))), ns.secret("app", &[]));

    it.install(&json!({"pin": {"allow": "off"}}));

    wait_until("the grant to end", || !it.may("create", "configmaps", ns.name(), ""));
    let api = it.api().dry_run();
    wait_until("the policy to take effect", || is_denied(&api.delete(own.path())));
    api.delete(copy.path()).ok();
}

#[test]
fn another_webhook_may_label_a_copy_and_restamp_may_not() {
    let ns = idle_plane().namespace();
    let it = Installation::new(idle_plane(), &json!({"pin": {"allow": "all"}}));
    let _other = Mutator::comparing(&ns, Order::BeforeRestamp, |object, _| {
        object["metadata"]["labels"]["team"] = "shop".into();
    });
    let api = it.api().manager("restamp").dry_run();
    for source in [config_map, secret] {
        let copy = as_copy(source("app-0123456789", &[]));
        let labelled = ns.place(copy.clone().label("team", "shop"));
        wait_until("the policy and its guard to take effect", || {
            is_guarded(&api.create(&labelled))
                && is_denied(&api.manager("another").create(&labelled))
        });
        assert_eq!(api.create(&ns.place(copy)).ok()["metadata"]["labels"]["team"], "shop");
    }
}
