//! Which workloads roll for which sources.

use restamp_testkit::{ENABLED, Manifest, Namespace, config_map, deployment, json};

use crate::{AUTO, RELOAD_CONFIG_MAPS, WAVE, namespace};

const CONFIG_MAP_AUTO: &str = "configmap.reloader.stakater.com/auto";
const SECRET_AUTO: &str = "secret.reloader.stakater.com/auto";
const RELOAD_SECRETS: &str = "secret.reloader.stakater.com/reload";
const SEARCH: &str = "reloader.stakater.com/search";
const MATCH: &str = "reloader.stakater.com/match";
const EXCLUDE_CONFIG_MAPS: &str = "configmaps.exclude.reloader.stakater.com/reload";
const EXCLUDE_SECRETS: &str = "secrets.exclude.reloader.stakater.com/reload";

const ALL_IT_READS: &[&str] = &["plain", "matching", "password"];

/// It reads four sources. Two more, `extra-config` and `extra-secret`, are read by nobody.
fn annotated(annotations: &[(&str, &str)]) -> Manifest {
    let reads = ["configmap/plain", "configmap/matching", "configmap/ignored", "secret/password"];
    let reader = reads.into_iter().fold(deployment("web").replicas(0), Manifest::env_from);
    annotations.iter().fold(reader, |reader, (key, value)| reader.annotation(key, value))
}

/// Changes each source in turn, and checks that each workload rolls once for those listed with it.
/// A failure names the workload by its position, from `case-0`.
#[track_caller]
fn assert_rolls_for(ns: &Namespace, cases: &[(Manifest, &[&str])]) {
    let marked = |name, key| ns.create_source(config_map(name, &[]).annotation(key, "true"));
    let sources = [
        ns.config_map("plain", &[]),
        marked("matching", MATCH),
        marked("ignored", "reloader.stakater.com/ignore"),
        ns.secret("password", &[]),
        ns.config_map("extra-config", &[]),
        ns.secret("extra-secret", &[]),
    ];
    let create = |(n, (manifest, _)): (usize, &(Manifest, _))| {
        let (name, labels) = (format!("case-{n}"), json!({"case": n.to_string()}));
        ns.create(manifest.clone().merge(json!({
            "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
        })))
    };
    let workloads: Vec<_> = cases.iter().enumerate().map(create).collect();
    workloads.iter().for_each(|workload| workload.wait_for_rollouts(0));

    let mut counts = vec![0; cases.len()];
    for source in &sources {
        source.set(source.name(), "changed");
        for (count, (_, causes)) in counts.iter_mut().zip(cases) {
            *count += u64::from(causes.contains(&source.name()));
        }
        eprintln!("changed {}", source.name());
        ns.expect_rollouts(&workloads.iter().zip(counts.clone()).collect::<Vec<_>>());
    }
}

#[test]
fn auto_opts_in_under_an_opt_in_label_and_under_none() {
    // The label decides only whether to look, so two cases show the second.
    for (label, count) in [(Some("opt-in"), usize::MAX), (None, 2)] {
        let cases = [
            (annotated(&[]), &[][..]),
            (annotated(&[(AUTO, "true")]), ALL_IT_READS),
            (annotated(&[(AUTO, "T")]), ALL_IT_READS),
            (annotated(&[(AUTO, "1")]), ALL_IT_READS),
            (annotated(&[(AUTO, "false")]), &[]),
            (annotated(&[]).template_annotation(AUTO, "true"), ALL_IT_READS),
            (annotated(&[(CONFIG_MAP_AUTO, "true")]), &["plain", "matching"]),
            (annotated(&[(SECRET_AUTO, "true")]), &["password"]),
            (annotated(&[(SEARCH, "true")]), &["matching"]),
            (annotated(&[(WAVE, "true")]), ALL_IT_READS),
            (annotated(&[(WAVE, "false")]), &[]),
        ];
        assert_rolls_for(&namespace(label), &cases[..count.min(cases.len())]);
    }
}

#[test]
fn reload_lists_hold_regular_expressions_and_need_no_reference() {
    let cases = [
        (annotated(&[(RELOAD_CONFIG_MAPS, "plain")]), &["plain"][..]),
        (annotated(&[(RELOAD_CONFIG_MAPS, " extra-config , plain,")]), &["plain", "extra-config"]),
        (annotated(&[(RELOAD_SECRETS, "extra-.*")]), &["extra-secret"]),
        (annotated(&[(RELOAD_CONFIG_MAPS, "lain, extra")]), &[]),
        // The anchors are glued on with no group, so this is "starts with" or "ends with".
        (annotated(&[(RELOAD_CONFIG_MAPS, "pl|config")]), &["plain", "extra-config"]),
        (annotated(&[(RELOAD_CONFIG_MAPS, "ignored, ign.*")]), &[]),
        (annotated(&[(RELOAD_CONFIG_MAPS, "absent, plain")]), &["plain"]),
        // Unlike in Reloader, what could be a name is one, dots and all.
        (annotated(&[(RELOAD_CONFIG_MAPS, "extra.config")]), &[]),
    ];
    assert_rolls_for(&namespace(None), &cases);
}

#[test]
fn reloaders_rules_combine_as_they_do_in_reloader() {
    let cases = [
        (
            annotated(&[(AUTO, "true"), (EXCLUDE_CONFIG_MAPS, "x, plain")]),
            &["matching", "password"][..],
        ),
        (annotated(&[(AUTO, "true"), (EXCLUDE_SECRETS, "password")]), &["plain", "matching"]),
        (annotated(&[(AUTO, "true"), (EXCLUDE_CONFIG_MAPS, "pl.*")]), ALL_IT_READS),
        (
            annotated(&[(RELOAD_CONFIG_MAPS, "extra-.*"), (EXCLUDE_CONFIG_MAPS, "extra-config")]),
            &[],
        ),
        (annotated(&[(SEARCH, "true"), (RELOAD_SECRETS, "password")]), &["matching", "password"]),
        (annotated(&[(AUTO, "false"), (RELOAD_CONFIG_MAPS, "plain")]), &["plain"]),
        (annotated(&[(AUTO, "true"), (SECRET_AUTO, "false")]), ALL_IT_READS),
        // The template counts only for a type about which the workload says nothing.
        (annotated(&[(AUTO, "false")]).template_annotation(AUTO, "true"), &[]),
        (
            annotated(&[(RELOAD_CONFIG_MAPS, "plain")]).template_annotation(AUTO, "true"),
            &["plain", "password"],
        ),
    ];
    assert_rolls_for(&namespace(None), &cases);
}

#[test]
fn waves_extra_sources_are_watched_beside_those_that_pods_read() {
    let ns = namespace(None);
    let own = format!("{}/extra-secret", ns.name());
    let (maps, secrets) = ("wave.pusher.com/extra-configmaps", "wave.pusher.com/extra-secrets");
    let cases = [
        (
            annotated(&[(WAVE, "true"), (maps, "absent,extra-config"), (secrets, &own)]),
            &["plain", "matching", "password", "extra-config", "extra-secret"][..],
        ),
        (annotated(&[(WAVE, "true"), (maps, "elsewhere/extra-config")]), ALL_IT_READS),
        (annotated(&[(maps, "extra-config")]), &[]),
    ];
    assert_rolls_for(&ns, &cases);
}

#[test]
fn in_an_enabled_namespace_they_narrow_what_is_tracked() {
    let cases = [
        (annotated(&[]), ALL_IT_READS),
        (annotated(&[(AUTO, "false")]), &[][..]),
        (annotated(&[(RELOAD_CONFIG_MAPS, "plain")]), &["plain"]),
        (annotated(&[(EXCLUDE_SECRETS, "password")]), &["plain", "matching"]),
    ];
    assert_rolls_for(&namespace(Some("true")), &cases);
}

#[test]
fn restamps_own_settings_win() {
    let cases = [
        (annotated(&[(AUTO, "true"), (ENABLED, "false")]), &[][..]),
        (annotated(&[(AUTO, "false"), (ENABLED, "true")]), ALL_IT_READS),
        (annotated(&[(AUTO, "true"), ("restamp.dev/ignore", "secret/*")]), &["plain", "matching"]),
    ];
    assert_rolls_for(&namespace(None), &cases);
}

#[test]
fn a_namespace_labelled_false_is_left_to_reloader() {
    let (off, on) = (namespace(Some("false")), namespace(None));
    let config = off.config_map("app", &[]);
    let web = off.create(deployment("web").env_from("configmap/app").annotation(AUTO, "true"));
    config.set("level", "debug");
    on.settle();
    assert_eq!((web.rollouts(), web.ledger()), (0, None));
}

#[test]
fn marking_a_source_as_a_match_changes_what_is_tracked_and_rolls_nothing() {
    let ns = namespace(None);
    let config = ns.config_map("app", &[]);
    let web = ns.create(deployment("web").env_from("configmap/app").annotation(SEARCH, "true"));
    web.wait_for_rollouts(0);
    for (mark, level, rollouts) in [(Some("true"), "debug", 1), (None, "trace", 1)] {
        config.annotate(MATCH, mark);
        ns.settle();
        config.set("level", level);
        ns.expect_rollouts(&[(&web, rollouts)]);
    }
}
