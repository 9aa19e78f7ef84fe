//! Creates, restores, dry runs, and the two writers whose word is taken: restamp and Terraform.

use restamp_testkit::{
    LEDGER, Manifest, Restamp, STAMP, STATUS, Value, daemon_set, deployment, json, stateful_set,
};

use crate::{RESTAMP, app_config, namespace, records, web, with_long_quiet_period};

fn stamp_of(object: &Value) -> &Value {
    &object["spec"]["template"]["metadata"]["annotations"][STAMP]
}

#[test]
fn a_create_of_each_kind_is_stamped_with_the_present_config() {
    let ns = namespace();
    let config = app_config(&ns);
    let create = |manifest: Manifest| {
        let created = ns.api().create(&ns.place(manifest.env_from("configmap/app"))).ok();
        assert!(created["metadata"]["annotations"][LEDGER].as_str().unwrap().len() < 1024);
        stamp_of(&created).as_str().unwrap().to_owned()
    };

    let [a, b, c] = [deployment("a"), stateful_set("b"), daemon_set("c")].map(create);
    config.set("key", "2");

    assert_eq!((&a, &a), (&b, &c));
    assert_ne!(create(deployment("later")), a);
}

#[test]
fn equal_data_gives_another_stamp_in_another_namespace() {
    let [one, other] = [namespace(), namespace()].map(|ns| {
        app_config(&ns);
        ns.create(web()).stamp().unwrap()
    });

    assert_ne!(one, other);
}

#[test]
fn a_create_with_a_generated_name_or_a_copied_stamp_gets_the_present_stamp() {
    let ns = namespace();
    app_config(&ns);
    let copied = web().template_annotation(STAMP, "copied").annotation(STATUS, "{}");
    let copied = copied.merge(json!({"metadata": {"name": null, "generateName": "web-"}}));

    let created = ns.api().create(&ns.place(copied)).ok();

    assert_eq!(*stamp_of(&created), json!(ns.create(web()).stamp().unwrap()));
    assert_eq!(created["metadata"]["annotations"][STATUS], Value::Null);
}

#[test]
fn a_restore_from_backup_keeps_its_stamp_and_is_not_rolled_to_the_config_that_it_starts_with() {
    let ns = namespace();
    let config = app_config(&ns);
    let original = ns.create(web());
    let backup = original.export();
    original.delete();
    config.set("key", "2");

    let restored = ns.create(backup.clone());

    assert_eq!(*stamp_of(&restored.get()), *stamp_of(&backup));
    assert_ne!(json!(restored.ledger()), backup["metadata"]["annotations"][LEDGER]);
    ns.expect_rollouts(&[(&restored, 0)]);
    config.set("key", "1");
    ns.expect_rollouts(&[(&restored, 1)]);
}

#[test]
fn a_dry_run_gets_the_answer_of_the_real_write_and_changes_nothing() {
    let ns = namespace();
    let config = app_config(&ns);
    let answer =
        |object: Value| json!([stamp_of(&object), object["metadata"]["annotations"][LEDGER]]);
    let (first, second) = (
        ns.place(with_long_quiet_period(web())),
        ns.place(with_long_quiet_period(web()).image("app:2")),
    );

    let rehearsed = answer(ns.api().dry_run().create(&first).ok());
    assert_eq!(answer(ns.api().create(&first).ok()), rehearsed);

    config.set("key", "2");
    let live = ns.workload(web());
    live.wait_for_event("QuietPeriod");
    let rehearsed_update = answer(ns.api().dry_run().replace(&second).ok());
    assert_eq!(answer(live.get()), rehearsed);
    assert_eq!(answer(ns.api().replace(&second).ok()), rehearsed_update);
    assert_ne!(rehearsed_update, rehearsed);
}

#[test]
fn terraforms_writes_are_stored_as_sent_and_adopted_afterwards() {
    let ns = namespace();
    let config = app_config(&ns);
    let terraform = ns.api().manager("Terraform");

    let created = terraform.apply(&ns.place(web())).ok();

    assert!(!created.to_string().contains("restamp.dev/"), "{created}");
    let live = ns.workload(web());
    live.wait_for_ledger();
    live.wait_until_observed();
    config.set("key", "2");
    ns.expect_rollouts(&[(&live, 1)]);

    live.wait_until_confirmed();
    let before = records(&live);
    terraform.apply(&ns.place(web().image("app:2"))).ok();
    ns.expect_rollouts(&[(&live, 2)]);
    assert_eq!(records(&live), before);
}

#[test]
fn only_restamps_user_with_restamps_field_manager_is_taken_at_its_word() {
    let (restamp, ns) = (Restamp::shared(RESTAMP), namespace());
    app_config(&ns);
    let live = ns.create(web());
    let own_user = restamp.own_api();
    let forged = json!({
        "metadata": {"annotations": {LEDGER: "forged"}},
        "spec": {"template": {"metadata": {"annotations": {STAMP: "forged"}}}},
    });

    for (api, manager, is_taken) in
        [(&own_user, "restamp", true), (&own_user, "other", false), (ns.api(), "restamp", false)]
    {
        let stored = api.manager(manager).dry_run().patch(live.path(), &forged).ok();
        assert_eq!(stamp_of(&stored) == "forged", is_taken, "{manager}");
        assert_eq!(stored["metadata"]["annotations"][LEDGER] == "forged", is_taken, "{manager}");
    }
}

#[test]
fn restamp_owns_no_field_so_an_export_can_be_applied_on_the_server() {
    let ns = namespace();
    let config = app_config(&ns);
    let live = ns.create(web());
    assert_eq!(live.rollouts(), 0);
    let mut stale = live.export();
    // This one belongs to Kubernetes, and would conflict with or without restamp.
    stale["metadata"]["annotations"]
        .as_object_mut()
        .unwrap()
        .remove("deployment.kubernetes.io/revision");
    config.set("key", "2");
    live.wait_for_rollouts(1);
    live.wait_until_confirmed();

    let managers = live.get()["metadata"]["managedFields"].take();
    assert!(
        managers.as_array().unwrap().iter().all(|entry| entry["manager"] != "restamp"),
        "{managers}"
    );
    let before = records(&live);
    ns.api().manager("gitops").apply(&stale).ok();

    ns.expect_rollouts(&[(&live, 1)]);
    assert_eq!(records(&live), before);
}
