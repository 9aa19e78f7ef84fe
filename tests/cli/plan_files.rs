//! `plan --from`: two sets of manifests, and no cluster.

use restamp_testkit::{Output, config_map, deployment, json};

use crate::support::*;

fn plan(old: &str, new: &str, flags: &str) -> Output {
    Desk::default()
        .write("old.yaml", old)
        .write("new.yaml", new)
        .run(&format!("plan -f new.yaml --from old.yaml {flags}"))
}

fn effects_of(old: &str, new: &str) -> Vec<String> {
    effects(&document(&plan(old, new, "-o json")))
}

fn release() -> String {
    shop_with(&[
        ("level: info", "level: debug"),
        (PASSWORD, "hunter2-rotated"),
        ("queue:1", "queue:2"),
    ])
}

#[test]
fn a_release_is_shown_by_workload_key_and_pod_count() {
    assert_transcript!("text", plan(SHOP, &release(), ""));
    assert_transcript!("markdown", plan(SHOP, &release(), "-o markdown -n shop"));
    assert_transcript!("yaml", plan(SHOP, &shop_with(&[(PASSWORD, "hunter2-rotated")]), "-o yaml"));
}

#[test]
fn what_no_pod_reads_restarts_nothing_and_exits_zero() {
    let new = shop_with(&[
        ("  name: settings\n", "  name: settings\n  labels: {chart: v2}\n"),
        ("replicas: 3", "replicas: 5"),
        (&format!("  password: {PASSWORD}"), &format!("data:\n  password: {PASSWORD_BASE64}")),
    ]);
    assert_eq!(plan(SHOP, &new, "").ok(), "Nothing would restart.\n");
}

#[test]
fn a_removed_key_is_named_and_holds_whoever_needs_it() {
    assert_transcript!("removed_key", plan(SHOP, &shop_with(&[("  region: eu\n", "")]), ""));
}

#[test]
fn a_gate_on_cannot_start_passes_a_release_and_fails_one_that_removes_a_needed_key() {
    let gate = |new: &str| plan(SHOP, new, "--fail-on cannot-start").status.code();
    let broken = shop_with(&[("  region: eu\n", "")]);
    assert_eq!([gate(SHOP), gate(&release()), gate(&broken)], [Some(0), Some(0), Some(1)]);
}

#[test]
fn what_only_the_old_side_has_stays_unless_it_is_pruned() {
    let only_workloads = SHOP.splitn(3, "---\n").last().unwrap();
    let kept = plan(SHOP, only_workloads, "");
    assert!(kept.status.success() && kept.stderr.contains("add --prune"), "{}", transcript(&kept));
    let pruned = document(&plan(SHOP, only_workloads, "--prune -o json"));
    assert_eq!(effects(&pruned), ["proxy wait", "queue wait", "web wait"]);
}

#[test]
fn a_source_in_neither_set_is_not_called_missing() {
    let web = deployment("web").env_from("configmap/a").env_from("secret/from-vault");
    let side = |value| format!("{}\n{}", *config_map("a", &[("k", value)]), *web);
    assert_eq!(effects_of(&side("1"), &side("2")), ["web roll"]);
}

#[test]
fn settings_decide_the_effect_as_they_do_in_the_controller() {
    let reloading = |name| {
        let workload = deployment(name).annotation("restamp.dev/on-change", "reload");
        workload.template_annotation("restamp.dev/reload", "signal HUP")
    };
    let with =
        |name, key: &str, value| deployment(name).env_from("configmap/a").annotation(key, value);
    let workloads = [
        reloading("by-file").volume("configmap/a"),
        reloading("by-env").env_from("configmap/a"),
        with("held", "restamp.dev/hold", "true"),
        with("misset", "restamp.dev/window", "sometimes"),
        with("announced", "restamp.dev/on-change", "notify"),
        with("ignoring", "restamp.dev/ignore", "configmap/a:k"),
        with("opted-out", "restamp.dev/enabled", "false"),
        with("secrets-only", "secret.reloader.stakater.com/auto", "true"),
        deployment("watching").annotation("restamp.dev/watch", "configmap/*"),
        deployment("on-hold").env_from("configmap/a").merge(json!({"spec": {"paused": true}})),
    ];
    let workloads: String = workloads.iter().map(|workload| format!("{}\n", **workload)).collect();
    let side = |value| format!("{}\n{workloads}", *config_map("a", &[("k", value)]));
    assert_transcript!("settings", plan(&side("1"), &side("2"), ""));
}

#[test]
fn a_namespace_that_the_files_label_is_taken_at_its_word() {
    let namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {restamp.dev/enabled: opt-in}}}";
    let new = shop_with(&[(PASSWORD, "hunter2-rotated")]);
    assert_eq!(
        effects_of(&format!("{SHOP}{namespace}"), &format!("{new}{namespace}")),
        ["web stale"]
    );
}

#[test]
fn a_workload_that_comes_before_its_changed_config_is_warned_of_two_rollouts() {
    let side = |value: &str| {
        let web = deployment("web").env_from("configmap/a").image(value);
        format!("{}\n{}", *web, *config_map("a", &[("k", value)]))
    };
    assert!(
        plan(&side("1"), &side("2"), "")
            .stdout
            .contains("rolls twice if applied in this order; put configmap/a first")
    );
}

#[test]
fn a_rollout_that_refers_to_a_deployment_lends_it_its_pod_count() {
    let rollout = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": {"name": "canary"},
        "spec": {"replicas": 7, "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
    });
    let web = deployment("web").env_from("configmap/a").replicas(0);
    let side = |value| format!("{}\n{}\n{rollout}", *config_map("a", &[("k", value)]), *web);
    let found = document(&plan(&side("1"), &side("2"), "-o json"));
    assert_eq!(
        (effects(&found), &found["workloads"][0]["pods"]),
        (vec!["web roll".into()], &json!(7))
    );
}

#[test]
fn names_stay_text_in_a_terminal_and_in_markdown() {
    let name = "a|`<b>@all\n\u{1b}[2J";
    let side = |value| {
        format!(
            "{}\n{}",
            *config_map("a", &[(name, value)]),
            *deployment("web").env_from("configmap/a")
        )
    };
    assert_transcript!("odd_names_text", plan(&side("1"), &side("2"), ""));
    assert_transcript!("odd_names_markdown", plan(&side("1"), &side("2"), "-o markdown"));
}

#[test]
fn a_long_markdown_plan_fits_a_comment_and_says_what_it_left_out() {
    let workloads: String = (0..1000)
        .map(|n| format!("{}\n", *deployment(&format!("web-{n}")).env_from("configmap/a")))
        .collect();
    let side = |value| format!("{}\n{workloads}", *config_map("a", &[("k", value)]));
    let comment = plan(&side("1"), &side("2"), "-o markdown").stdout;
    assert!(comment.starts_with("**restamp:** 1000 workloads (1000 pods) would roll."));
    assert!(comment.len() < 65_536 && comment.ends_with("more do not fit in a comment.\n"));
}

#[test]
fn a_change_with_no_reader_in_the_files_is_not_passed_over_in_silence() {
    let [old, new] = ["1", "2"].map(|value| config_map("a", &[("k", value)]).to_string());
    assert!(plan(&old, &new, "").stderr.contains("no workload in these files reads configmap/a"));
}

#[test]
fn a_kind_of_the_users_own_counts_once_its_kinds_file_is_given() {
    let spec = json!({"pod": deployment("web").env_from("configmap/a")["spec"]["template"]});
    let app = json!({"apiVersion": "example.com/v1", "kind": "App", "metadata": {"name": "web"}, "spec": spec});
    let side = |value| format!("{}\n{app}", *config_map("a", &[("k", value)]));
    let desk = Desk::default();
    desk.write("old.json", side("1")).write("new.json", side("2"));
    desk.write(
        "kinds.yaml",
        "- {group: example.com, version: v1, kind: App, plural: apps, template: spec.pod}",
    );
    let plan = |flags| {
        effects(&document(&desk.run(&format!("plan -f new.json --from old.json -o json {flags}"))))
    };
    assert_eq!(plan(""), [""; 0]);
    assert_eq!(plan("--kinds-file kinds.yaml"), ["web roll"]);
}
