//! What holds for a Deployment holds for each built-in kind.

use restamp_testkit::{json, wait_for};

use crate::{
    cluster::{prepare, start, template_changes, wait_for_template_changes},
    samples,
};

#[test]
fn each_kind_is_stamped_at_creation_and_once_more_for_a_change() {
    let (ns, _restamp) = start();
    let config = ns.config_map("app", &[("level", "info")]);
    let workloads = samples::built_in().map(|sample| {
        let created = ns.api().create(&ns.place(&sample));
        assert_eq!(created.warnings, [""; 0], "{}", sample["kind"]);
        created.ok();
        ns.workload(sample)
    });
    let stamps = workloads.each_ref().map(|workload| workload.stamp().expect("a stamp"));

    config.set("level", "debug");
    workloads.iter().for_each(|workload| drop(workload.wait_for_event("RolledOut")));
    ns.settle();
    for (workload, stamp) in workloads.iter().zip(stamps) {
        assert_eq!(template_changes(workload), 1, "{}", workload.path());
        assert_ne!(workload.stamp().unwrap(), stamp);
    }
}

#[test]
fn each_kind_is_adopted_and_then_replaced_without_a_new_template() {
    let (ns, restamp) = prepare("true");
    let config = ns.config_map("app", &[("level", "info")]);
    let workloads = samples::built_in().map(|sample| ns.create(sample));
    let _restamp = restamp.start();
    for workload in &workloads {
        workload.wait_for_ledger();
        assert_eq!(template_changes(workload), 0, "{}", workload.path());
    }

    config.set("level", "debug");
    for (workload, sample) in workloads.iter().zip(samples::built_in()) {
        wait_for_template_changes(workload, 1);
        // A custom resource is replaced only at a named version, which a write of restamp's can end.
        let answer = wait_for("a write that no other overtook", || {
            let version = &workload.get()["metadata"]["resourceVersion"];
            let sample = sample.clone().merge(json!({"metadata": {"resourceVersion": version}}));
            Some(ns.api().replace(&ns.place(sample))).filter(|answer| answer.status != 409)
        });
        answer.ok();
    }
    ns.settle();
    assert_eq!(workloads.each_ref().map(template_changes), [1; 5]);
}

#[test]
fn config_and_image_together_are_one_new_template_for_each_kind() {
    let (ns, _restamp) = start();
    ns.configure("restamp.dev/quiet-period", "1h");
    let config = ns.config_map("app", &[("level", "info")]);
    let apply = |image| {
        samples::built_in().map(|sample| {
            ns.api().apply(&ns.place(sample.clone().image(image))).ok();
            ns.workload(sample)
        })
    };
    apply("app:1");

    config.set("level", "debug");
    let workloads = apply("app:2");
    ns.configure("restamp.dev/quiet-period", None);
    ns.settle();
    assert_eq!(workloads.each_ref().map(template_changes), [1; 5]);
}
