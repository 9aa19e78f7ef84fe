//! What a writer is told. No write is ever refused.

use restamp_testkit::{ENABLED, Namespace, Value, config_map, deployment, json};

use crate::{QUIET_PERIOD, app_config, namespace, web};

/// Creates the object, and gives restamp's warnings.
#[track_caller]
fn warnings(ns: &Namespace, manifest: impl Into<Value>) -> Vec<String> {
    let mut answer = ns.api().dry_run().create(&ns.place(manifest));
    let mut warnings = std::mem::take(&mut answer.warnings);
    answer.ok();
    warnings.retain(|warning| warning.starts_with("restamp: "));
    warnings
}

#[track_caller]
fn assert_one_with(warnings: &[String], parts: &[&str]) {
    assert!(
        warnings.len() == 1 && parts.iter().all(|part| warnings[0].contains(part)),
        "{warnings:?}"
    );
}

#[test]
fn a_sound_workload_gets_no_warning() {
    let ns = namespace();
    app_config(&ns);
    let manifest = web().env_from("secret/absent?").annotation(QUIET_PERIOD, " 1M30S\r\n");

    assert_eq!(warnings(&ns, manifest.annotation(ENABLED, "True")), [""; 0]);
}

#[test]
fn a_missing_required_source_or_key_is_named() {
    let ns = namespace();
    assert_one_with(&warnings(&ns, web()), &["configmap/app"]);

    ns.secret("db", &[("user", "app")]);
    let manifest = deployment("web").env_key("secret/db", "password");
    assert_one_with(&warnings(&ns, manifest), &["key password of secret/db"]);
}

#[test]
fn a_misspelt_misplaced_or_bad_setting_is_named_with_its_fix() {
    let ns = namespace();
    app_config(&ns);

    for (manifest, parts) in [
        (web().annotation("restamp.dev/wacth", "secret/a"), ["wacth", "restamp.dev/watch"]),
        (
            web().template_annotation("restamp.io/watch", "secret/a"),
            ["restamp.io", "restamp.dev/watch"],
        ),
        (web().annotation(QUIET_PERIOD, "soon"), [QUIET_PERIOD, "soon"]),
        (web().annotation(ENABLED, "maybe"), [ENABLED, "true"]),
        (web().annotation("restamp.dev/watch", "service/a"), ["service/a", "configmap/"]),
        (web().annotation("restamp.dev/ignore-keys", "a"), ["ignore-keys", "ConfigMap or Secret"]),
        (web().label(ENABLED, "true"), [ENABLED, "annotation"]),
        (
            config_map("other", &[]).annotation("restamp.dev/ignore-key", "a"),
            ["ignore-key\"", "ignore-keys"],
        ),
        (config_map("other", &[]).annotation(QUIET_PERIOD, "1s"), [QUIET_PERIOD, "workload"]),
    ] {
        assert_one_with(&warnings(&ns, manifest), &parts);
    }
}

#[test]
fn a_setting_on_a_kind_that_cannot_roll_is_said_to_do_nothing() {
    let ns = namespace();
    let spec = web().pod(json!({"restartPolicy": "Never"})).0["spec"].take();
    let job = json!({"template": spec["template"]});

    for (api_version, kind, spec) in [
        ("batch/v1", "CronJob", json!({"schedule": "@daily", "jobTemplate": {"spec": job}})),
        ("batch/v1", "Job", job),
        ("v1", "Pod", spec["template"]["spec"].clone()),
        ("apps/v1", "ReplicaSet", web()["spec"].clone()),
    ] {
        let metadata = json!({"name": "task", "annotations": {ENABLED: "true"}});
        let object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        assert_one_with(&warnings(&ns, object), &[ENABLED, "does nothing", kind]);
    }
}

#[test]
fn a_namespace_enabled_by_annotation_or_with_a_bad_label_is_told_how() {
    let ns = namespace();
    let warnings_for = |field: &str, value| {
        let metadata = json!({"name": "shop", field: {ENABLED: value}});
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        ns.api().dry_run().create(&object).warnings
    };

    assert_one_with(&warnings_for("annotations", "true"), &["as a label"]);
    assert_one_with(&warnings_for("labels", "optin-please"), &["opt-in"]);
}

#[test]
fn a_value_full_of_control_characters_still_gives_a_short_warning_on_one_line() {
    let ns = namespace();
    app_config(&ns);

    let found = warnings(&ns, web().annotation(QUIET_PERIOD, &"\u{1b}[31m\"x\\\n".repeat(5000)));

    assert_one_with(&found, &[QUIET_PERIOD]);
    assert!(found[0].len() < 500 && !found[0].contains(char::is_control), "{found:?}");
}
