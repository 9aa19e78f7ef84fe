use super::*;

fn resolve(layers: &[&[(&str, &str)]]) -> Settings {
    let places = [Place::Workload, Place::Template, Place::Namespace];
    let parse = |(pairs, place): (&&[(&str, &str)], _)| Layer::parse(pairs.iter().copied(), place);
    let layers: Vec<_> = layers.iter().zip(places).filter_map(parse).collect();
    Settings::resolve(
        &layers.iter().map(|layer| &**layer).collect::<Vec<_>>(),
        &Defaults::default(),
    )
}

const QUIET: &str = "restamp.dev/quiet-period";
const MAX_WAIT: &str = "restamp.dev/max-wait";

#[test]
fn the_workload_beats_its_template_which_beats_the_namespace_which_beats_flags() {
    let quiet = |layers| resolve(layers).quiet_period.as_secs();
    assert_eq!(quiet(&[&[(QUIET, "1s")], &[(QUIET, "2s")], &[(QUIET, "3s")]]), 1);
    assert_eq!(quiet(&[&[(MAX_WAIT, "9s")], &[(QUIET, "2s")], &[(QUIET, "3s")]]), 2);
    assert_eq!(quiet(&[&[], &[], &[(QUIET, "3s")]]), 3);
    assert_eq!(quiet(&[]), 10);
}

#[test]
fn an_inherited_max_wait_never_cuts_a_quiet_period_short() {
    assert_eq!(resolve(&[&[(QUIET, "5m")]]).max_wait.as_mins(), 5);
    assert_eq!(resolve(&[&[(QUIET, "5m"), (MAX_WAIT, "1m")]]).max_wait.as_mins(), 1);
}

#[test]
fn keys_are_read_in_any_letter_case() {
    assert_eq!(resolve(&[&[("Restamp.dev/Quiet-Period", "1s")]]).quiet_period.as_secs(), 1);
}

#[test]
fn a_stray_key_is_named_with_its_fix_and_holds_nothing() {
    for (key, fix) in [
        ("restamp.dev/quiet_period", "did you mean restamp.dev/quiet-period?"),
        ("restamp.io/enabled", "did you mean restamp.dev/enabled?"),
        ("restamp.dev/frobnicate", "is not a setting"),
        ("restamp.dev/ignore-keys", "put it on the ConfigMap or Secret"),
    ] {
        let problems = resolve(&[&[(key, "x")]]).problems;
        assert!(
            problems[0].message.contains(key) && problems[0].message.contains(fix),
            "{problems:?}"
        );
        assert!(!problems[0].holds);
    }
}

#[test]
fn records_and_other_tools_annotations_pass_in_silence() {
    let pairs = [("restamp.dev/state", "x"), ("restamper.io/enabled", "x"), ("é", "x")];
    assert!(Layer::parse(pairs.into_iter(), Place::Workload).is_none());
}

#[test]
fn a_bad_duration_holds_unless_a_nearer_good_one_hides_it() {
    assert!(resolve(&[&[(QUIET, "soon")], &[(QUIET, "1s")]]).problems[0].holds);
    assert_eq!(resolve(&[&[(QUIET, "1s")], &[(QUIET, "soon")]]).problems, []);
}

#[test]
fn one_bad_item_does_not_cost_the_others() {
    let settings = resolve(&[&[("restamp.dev/watch", "configmap/a, oops, secret/b")]]);
    assert_eq!(settings.watch.len(), 2);
    assert!(settings.problems[0].message.contains("\"oops\" has no kind"));
}

#[test]
fn a_hold_anywhere_holds() {
    let hold = "restamp.dev/hold";
    assert_eq!(resolve(&[&[(hold, "false")], &[], &[(hold, "true")]]).held_until, Timestamp::MAX);
    assert!(resolve(&[&[(hold, "false")], &[], &[(hold, "soon")]]).problems[0].holds);
}
