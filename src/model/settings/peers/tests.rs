use serde_json::{Value, json};

use crate::model::{
    change::config::{Config, Reading},
    fixtures::{NAMESPACE, deployment, key, reduce, sources},
    workload::{
        namespace::{Mode, Namespace},
        tracking::{Policy, Tracking},
    },
};

/// `R` stands for Reloader's domain and `W` for Wave's.
fn expand(annotations: Value) -> Value {
    let text = annotations
        .to_string()
        .replace("R/", "reloader.stakater.com/")
        .replace("W/", "wave.pusher.com/");
    serde_json::from_str(&text).unwrap()
}

fn tracking(mode: Mode, own: Value, of_template: Value) -> Tracking {
    let mut object = deployment(&["configmap/a", "configmap/matched", "secret/s"]);
    object["metadata"]["annotations"] = expand(own);
    object["spec"]["template"]["metadata"]["annotations"] = expand(of_template);
    Tracking::of(
        &reduce(&object),
        &Namespace { label: Some(mode), ..Namespace::default() },
        &Policy::default(),
    )
}

/// The sources whose changes would count.
fn counted(mode: Mode, own: Value, of_template: Value) -> String {
    let Ok(selection) = tracking(mode, own, of_template).selection else {
        return "untracked".into();
    };
    let mut sources = sources(&[("configmap/a", ""), ("configmap/matched", ""), ("secret/s", "")]);
    std::sync::Arc::make_mut(sources.values_mut().nth(1).unwrap()).settings.matched = true;
    let readings = Config::observe(&key(), NAMESPACE, &selection, &sources).readings;
    let counted = readings.iter().filter(|(_, reading)| matches!(reading, Reading::Data(_)));
    counted.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ")
}

const EVERYTHING: &str = "configmap/a configmap/matched secret/s";

#[test]
fn an_opt_in_chooses_the_same_sources_in_either_kind_of_namespace() {
    for (own, expected) in [
        (json!({"R/auto": "T"}), EVERYTHING),
        (json!({"R/auto": "false"}), "untracked"),
        (json!({"R/auto": "yes"}), "untracked"),
        (json!({"secret.R/auto": "true"}), "secret/s"),
        (json!({"R/auto": "true", "secret.R/auto": "false"}), EVERYTHING),
        (
            json!({"R/auto": "false", "configmap.R/reload": " a , other"}),
            "configmap/a configmap/other",
        ),
        (json!({"secret.R/reload": "tls-.*"}), "secret/~tls-.*"),
        (json!({"R/search": "true"}), "configmap/matched"),
        (json!({"R/auto": "true", "configmaps.exclude.R/reload": "a,matched"}), "secret/s"),
        (json!({"secret.R/auto": "true", "restamp.dev/enabled": "true"}), EVERYTHING),
        (json!({"R/auto": "true", "restamp.dev/enabled": "false"}), "untracked"),
        (
            json!({"W/update-on-config-change": "true", "W/extra-secrets": "t, shop/u, other/v"}),
            "configmap/a configmap/matched secret/s secret/t secret/u",
        ),
    ] {
        for mode in [Mode::All, Mode::OptIn] {
            assert_eq!(counted(mode, own.clone(), json!({})), expected, "{mode:?} {own}");
        }
    }
}

#[test]
fn without_an_opt_in_the_namespace_decides() {
    for (own, expected) in [
        (json!({"secret.R/auto": "false"}), "configmap/a configmap/matched"),
        (json!({"R/last-reloaded-from": "{}"}), EVERYTHING),
    ] {
        assert_eq!(counted(Mode::All, own.clone(), json!({})), expected);
        assert_eq!(counted(Mode::OptIn, own, json!({})), "untracked");
    }
}

#[test]
fn the_template_counts_only_for_a_type_that_the_workload_is_silent_on() {
    let of_template = json!({"R/auto": "true"});
    assert_eq!(
        counted(Mode::OptIn, json!({"configmap.R/reload": ""}), of_template.clone()),
        "secret/s"
    );
    assert_eq!(counted(Mode::OptIn, json!({"R/search": "false"}), of_template), "untracked");
}

#[test]
fn a_pause_period_is_a_quiet_period() {
    let settings =
        tracking(Mode::All, json!({"deployment.R/pause-period": "1h30m"}), json!({})).settings;
    assert_eq!((settings.quiet_period.as_mins(), settings.max_wait.as_mins()), (90, 90));
}

#[test]
fn what_cannot_be_done_is_named_and_holds_nothing() {
    for (own, expected) in [
        (json!({"secret.R/reload": "a("}), "not a regular expression"),
        (json!({"secret.R/reload": "(((a{100}){100}){100})"}), "not a regular expression"),
        (json!({"secret.R/reload": "a|".repeat(5000)}), "over 512 characters"),
        (json!({"secret.R/reload": "a.*,".repeat(100)}), "first 16"),
        (json!({"R/search": "True"}), "counts as false"),
        (
            json!({"W/update-on-config-change": "true", "W/extra-secrets": "other/v"}),
            "another namespace",
        ),
    ] {
        let problems = tracking(Mode::All, own, json!({})).settings.problems;
        assert!(
            problems.len() == 1 && problems[0].message.contains(expected) && !problems[0].holds,
            "{problems:?}"
        );
    }
}
