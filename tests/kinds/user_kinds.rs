//! Kinds declared with `--kinds-file`.

use restamp_testkit::{Manifest, Namespace, RestampBuilder, STAMP, Workload, json};

use crate::{
    cluster::{prepare, template_changes, wait_for_template_changes},
    samples::{documented_kinds_file, worker_pool},
};

pub fn with_kinds(contents: &str) -> (Namespace, RestampBuilder) {
    let (ns, restamp) = prepare("true");
    let scratch = ns.plane().scratch();
    let file = scratch.write(&(scratch.unique("kinds") + ".yaml"), contents);
    (ns, restamp.flag("--kinds-file", file.to_str().unwrap()))
}

fn stamp(pool: &Workload) -> Option<String> {
    let template = &pool.get()["spec"]["worker"]["template"];
    template["metadata"]["annotations"][STAMP].as_str().map(str::to_owned)
}

fn assert_pools_roll_with(kinds_file: &str) {
    let (ns, restamp) = with_kinds(kinds_file);
    let _restamp = restamp.start();
    let config = ns.config_map("app", &[("level", "info")]);
    let pool = ns.create(worker_pool());
    let first = stamp(&pool).expect("a stamp at creation");

    config.set("level", "debug");
    wait_for_template_changes(&pool, 1);
    ns.api().apply(&ns.place(worker_pool())).ok();
    ns.settle();
    assert_eq!(template_changes(&pool), 1);
    assert_ne!(stamp(&pool).unwrap(), first);
}

#[test]
fn the_documented_kind_is_stamped_at_its_own_template_path() {
    assert_pools_roll_with(documented_kinds_file());
}

#[test]
fn a_file_from_a_windows_editor_with_empty_documents_works_like_a_clean_one() {
    let typed = format!("\u{feff}---\n# Our kinds\n{}---\n", documented_kinds_file());
    assert_pools_roll_with(&typed.replace('\n', "\r\n"));
}

#[test]
fn a_file_with_nothing_in_it_declares_nothing() {
    let (ns, restamp) = with_kinds("# None yet.\n");
    let _restamp = restamp.start();
    assert_eq!(stamp(&ns.create(worker_pool())), None);
}

#[test]
fn an_object_with_no_template_at_that_path_is_written_as_sent_and_harms_no_other() {
    let (ns, restamp) = with_kinds(documented_kinds_file());
    let _restamp = restamp.start();
    let config = ns.config_map("app", &[("level", "info")]);
    let pod = worker_pool()["spec"]["worker"]["template"]["spec"].clone();
    let workers = [
        json!("none"),
        json!({}),
        json!({"template": ["a", "list"]}),
        json!({"template": {"metadata": "text", "spec": pod}}),
        json!({"template": {"metadata": {"annotations": []}, "spec": pod}}),
    ];
    let odd = workers.iter().enumerate().map(|(n, worker)| {
        let mut pool = worker_pool().0;
        pool["spec"]["worker"] = worker.clone();
        ns.create(Manifest(pool).merge(json!({"metadata": {"name": format!("odd-{n}")}})))
    });
    let (odd, sound): (Vec<_>, _) = (odd.collect(), ns.create(worker_pool()));

    config.set("level", "debug");
    wait_for_template_changes(&sound, 1);
    ns.settle();
    for (pool, worker) in odd.iter().zip(&workers) {
        assert_eq!((&pool.get()["spec"]["worker"], pool.ledger()), (worker, None));
    }
}

#[test]
fn a_bad_file_stops_the_start_with_its_name_and_the_fault() {
    let good = documented_kinds_file();
    for (contents, fault) in [
        ("- group: [".to_owned(), "line 1"),
        (good.replace("  plural: workerpools\n", ""), "plural"),
        (good.replace("template:", "tempalte:"), "tempalte"),
        (good.replace("desired:", "wanted:"), "wanted"),
        (good.replace("spec.worker.template", "spec.workers[0]"), "its template"),
        (good.replace("workerpools", "worker/pools"), "WorkerPool"),
        (good.repeat(2), "WorkerPool"),
        ("- {group: batch, version: v1, kind: Job, plural: jobs}".to_owned(), "Job"),
        (good.to_owned() + &"# padding\n".repeat(30_000), "256 KiB"),
    ] {
        let restamp = with_kinds(&contents).1.spawn();
        assert!(!restamp.wait_for_exit().success());
        let said = restamp.logs();
        assert!(said.contains(fault) && said.contains("kinds-"), "no {fault} in {said}");
    }
}

#[test]
fn a_missing_file_stops_the_start() {
    let restamp = prepare("true").1.flag("--kinds-file", "no-such-kinds.yaml").spawn();
    assert!(!restamp.wait_for_exit().success());
    assert!(restamp.logs().contains("no-such-kinds.yaml"), "{}", restamp.logs());
}
