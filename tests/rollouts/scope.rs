//! Which workloads are tracked at all.

use restamp_testkit::{
    ControlPlane, ENABLED, LEDGER, Manifest, Restamp, STAMP, Value, deployment, json, wait_until,
};

use crate::{RESTAMP, namespace};

fn reader(name: &str) -> Manifest {
    deployment(name).env_from("configmap/app")
}

#[test]
fn an_opt_in_namespace_tracks_only_the_workloads_that_ask() {
    let ns = Restamp::shared(RESTAMP).plane().namespace_labelled(Some("opt-in"));
    let config = ns.config_map("app", &[("key", "1")]);
    let silent = ns.create(reader("silent"));
    let asks = ns.create(reader("asks").annotation(ENABLED, "true"));
    let template_asks = ns.create(reader("template-asks").template_annotation(ENABLED, "true"));

    config.set("key", "2");

    ns.expect_rollouts(&[(&asks, 1), (&template_asks, 1), (&silent, 0)]);
    assert_eq!((silent.stamp(), silent.ledger()), (None, None));
}

#[test]
fn an_unlabelled_or_disabled_namespace_is_left_alone_even_if_a_workload_asks() {
    for label in [None, Some("false")] {
        let ns = Restamp::shared(RESTAMP).plane().namespace_labelled(label);
        let config = ns.config_map("app", &[("key", "1")]);
        let web = ns.create(reader("web").annotation(ENABLED, "true"));

        config.set("key", "2");

        namespace().settle();
        assert_eq!((web.rollouts(), web.stamp(), web.ledger()), (0, None, None));
    }
}

#[test]
fn with_unlabelled_opt_in_a_workload_may_ask_anywhere_but_in_kube_system() {
    let plane = ControlPlane::shared();
    let (ns, system) = (plane.namespace_labelled(None), plane.namespace_named("kube-system", None));
    let options = Restamp::builder(RESTAMP, plane).only(&[&ns, &system]);
    let restamp = options.flag("--unlabelled", "opt-in").start();
    restamp.wait_admitting(ns.name());
    let sources = [&ns, &system].map(|ns| ns.config_map("app", &[("key", "1")]));
    let [asks, in_system] =
        [&ns, &system].map(|ns| ns.create(reader("asks").annotation(ENABLED, "true")));
    let silent = ns.create(reader("silent"));

    sources.iter().rev().for_each(|source| source.set("key", "2"));

    ns.expect_rollouts(&[(&asks, 1), (&silent, 0), (&in_system, 0)]);
    assert_eq!(in_system.ledger(), None);
}

#[test]
fn opting_out_and_in_again_rolls_nothing_and_keeps_the_stamp() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web = ns.create(reader("web"));
    let stamp = web.stamp();

    web.annotate(ENABLED, "false");
    wait_until("the ledger to go", || web.ledger().is_none());
    config.set("key", "2");
    ns.expect_rollouts(&[(&web, 0)]);
    web.annotate(ENABLED, None);
    web.wait_for_ledger();

    ns.expect_rollouts(&[(&web, 0)]);
    assert_eq!(web.stamp(), stamp);
}

#[test]
fn a_workload_that_another_controller_owns_needs_an_explicit_opt_in() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let uid = config.get()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "app", "uid": uid, "controller": true});
    let owned = |name| reader(name).merge(json!({"metadata": {"ownerReferences": [owner]}}));
    let silent = ns.create(owned("silent"));
    let asks = ns.create(owned("asks").annotation(ENABLED, "true"));

    config.set("key", "2");

    ns.expect_rollouts(&[(&asks, 1), (&silent, 0)]);
}

#[test]
fn a_workload_that_is_being_deleted_is_not_stamped() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web =
        ns.create(reader("web").merge(json!({"metadata": {"finalizers": ["example.com/wait"]}})));
    let stamp = web.stamp();

    web.delete();
    config.set("key", "2");

    ns.settle();
    assert_eq!(web.stamp(), stamp);
}

#[test]
fn replica_sets_that_inherit_an_opt_in_are_never_written() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let web =
        ns.create(reader("web").annotation(ENABLED, "true").template_annotation(ENABLED, "true"));
    let first = web.revisions().remove(0);
    assert_eq!(first["metadata"]["annotations"][ENABLED], "true");

    config.set("key", "2");

    ns.expect_rollouts(&[(&web, 1)]);
    assert_eq!(web.revisions()[0]["spec"]["template"], first["spec"]["template"]);
    assert!(Restamp::shared(RESTAMP).requests().iter().all(|r| r.resource != "replicasets"));
}

#[test]
fn a_change_to_what_jobs_and_cron_jobs_read_launches_and_deletes_nothing() {
    let ns = namespace();
    let config = ns.config_map("app", &[("key", "1")]);
    let pod = reader("task").pod(json!({"restartPolicy": "Never"}));
    let job = json!({"template": pod["spec"]["template"]});
    let batch = |kind, spec: Value| {
        let metadata = json!({"name": "task", "annotations": {ENABLED: "true"}});
        ns.create(
            json!({"apiVersion": "batch/v1", "kind": kind, "metadata": metadata, "spec": spec}),
        )
    };
    let never = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job}});
    let tasks = [batch("Job", job), batch("CronJob", never)];
    let uids = |version, kind| -> Vec<Value> {
        ns.list(version, kind).iter().map(|object| object["metadata"]["uid"].clone()).collect()
    };
    wait_until("the Job's pod", || !uids("v1", "Pod").is_empty());
    let before = (uids("batch/v1", "Job"), uids("v1", "Pod"));

    config.set("key", "2");

    ns.settle();
    assert_eq!((uids("batch/v1", "Job"), uids("v1", "Pod")), before);
    for task in tasks.map(|task| task.get().to_string()) {
        assert!(!task.contains(STAMP) && !task.contains(LEDGER), "{task}");
    }
}
