//! What restamp will not do, and says so.

use restamp_testkit::{Manifest, Namespace, Value, deployment, json};

use crate::{AUTO, PAUSE_PERIOD, RELOAD_CONFIG_MAPS, WAVE, namespace};

/// Creates it, and returns the one warning that has `word`.
#[track_caller]
fn warning_on_creating(ns: &Namespace, manifest: &Manifest, word: &str) -> String {
    let created = ns.api().create(&ns.place(manifest));
    let found: Vec<_> = created.warnings.iter().filter(|text| text.contains(word)).collect();
    assert!(created.is_ok() && found.len() == 1, "one warning with {word}: {:?}", created.warnings);
    found[0].clone()
}

#[test]
fn a_job_or_cron_job_gets_a_warning_and_nothing_is_launched_or_deleted() {
    for label in [Some("true"), None] {
        let ns = namespace(label);
        let config = ns.config_map("app", &[]);
        let pod =
            deployment("batch").env_from("configmap/app").pod(json!({"restartPolicy": "Never"}));
        let job_spec = json!({"template": pod["spec"]["template"]});
        let cron_spec = json!({"schedule": "0 0 30 2 *", "jobTemplate": {"spec": job_spec}});
        for (kind, spec) in [("Job", job_spec), ("CronJob", cron_spec)] {
            let metadata = json!({"name": "batch", "annotations": {AUTO: "true"}});
            let object =
                json!({"apiVersion": "batch/v1", "kind": kind, "metadata": metadata, "spec": spec});
            let warning = warning_on_creating(&ns, &Manifest(object), AUTO);
            assert!(warning.contains(kind) && warning.contains("launches"), "{warning}");
        }
        let jobs = || -> Vec<Value> {
            ns.list("batch/v1", "Job").iter().map(|job| job["metadata"]["uid"].clone()).collect()
        };
        let before = jobs();

        config.set("level", "debug");
        ns.settle();
        assert_eq!((jobs().len(), jobs()), (1, before));
    }
}

#[test]
fn a_source_in_another_namespace_gets_a_warning_and_is_never_read() {
    let (ns, other) = (namespace(None), namespace(None));
    ns.config_map("app", &[]);
    let foreign = other.secret("password", &[]);
    let item = format!("{}/password", other.name());
    let manifest = deployment("web").env_from("configmap/app").annotation(WAVE, "true");
    let manifest = manifest.annotation("wave.pusher.com/extra-secrets", &item);
    let warning = warning_on_creating(&ns, &manifest, &item);
    assert!(warning.contains("namespace"), "{warning}");
    let web = ns.workload(manifest);
    assert!(web.wait_for_event("BadSetting").message.contains(&item));

    foreign.set("value", "changed");
    ns.settle();
    assert_eq!(web.rollouts(), 0);
    let requests = crate::RESTAMP.requests();
    assert!(requests.iter().all(|request| request.namespace != other.name()));
}

#[test]
fn a_bad_or_huge_regular_expression_costs_only_its_own_item() {
    let ns = namespace(None);
    let config = ns.config_map("app", &[]);
    let patterns = [
        "app-(".to_owned(),
        "(?=app)".to_owned(),
        "((x{1000}){1000}){1000}".to_owned(),
        "(".repeat(5000) + &")".repeat(5000),
        "x?".repeat(50_000),
    ];
    let workloads = patterns.iter().enumerate().map(|(n, pattern)| {
        let list = format!("app, {pattern}");
        let manifest = deployment(&format!("bad-{n}")).annotation(RELOAD_CONFIG_MAPS, &list);
        let warning = warning_on_creating(&ns, &manifest, RELOAD_CONFIG_MAPS);
        assert!(warning.len() < 1000, "it quotes {} bytes", warning.len());
        ns.workload(manifest)
    });
    let workloads: Vec<_> = workloads.collect();
    let sound = ns.create(deployment("sound").annotation(RELOAD_CONFIG_MAPS, "ap+"));
    workloads.iter().chain([&sound]).for_each(|workload| workload.wait_for_rollouts(0));

    config.set("level", "debug");
    for workload in &workloads {
        workload.wait_for_rollouts(1);
        assert!(workload.wait_for_event("BadSetting").message.contains(RELOAD_CONFIG_MAPS));
    }
    sound.wait_for_rollouts(1);
    assert!(sound.events().iter().all(|event| !event.is_warning));
}

#[test]
fn a_pause_period_that_is_no_duration_gets_a_warning() {
    let ns = namespace(None);
    let manifest = deployment("web").env_from("configmap/app?").annotation(AUTO, "true");
    let warning =
        warning_on_creating(&ns, &manifest.annotation(PAUSE_PERIOD, "soon"), PAUSE_PERIOD);
    assert!(warning.contains("soon"), "{warning}");
}

#[test]
fn what_reloader_and_wave_wrote_themselves_gets_none() {
    let ns = namespace(None);
    let manifest = deployment("web")
        .env_from("configmap/app?")
        .annotation(AUTO, "true")
        .annotation("deployment.reloader.stakater.com/paused-at", "2026-01-01T00:00:00Z")
        .template_annotation("reloader.stakater.com/last-reloaded-from", "{}")
        .template_annotation("wave.pusher.com/config-hash", "0123");
    let created = ns.api().create(&ns.place(manifest));
    assert_eq!((created.status, created.warnings), (201, vec![]));
}

#[test]
fn settings_of_reloaders_that_can_do_nothing_get_a_warning() {
    let ns = namespace(None);
    ns.config_map("app", &[]);
    let auto = |name| deployment(name).env_from("configmap/app").annotation(AUTO, "true");
    warning_on_creating(
        &ns,
        &auto("paused").template_annotation(PAUSE_PERIOD, "5m"),
        "pod template",
    );
    warning_on_creating(
        &ns,
        &auto("named").annotation(RELOAD_CONFIG_MAPS, "configmap/app"),
        "can match no",
    );
}
