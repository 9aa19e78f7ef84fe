use super::*;

fn resolve(layers: &[&[(&str, &str)]]) -> Settings {
    let places = [Place::Workload, Place::Template, Place::Namespace];
    let parse = |(pairs, place): (&&[(&str, &str)], _)| Layer::parse(pairs.iter().copied(), place);
    let layers: Vec<_> = layers.iter().zip(places).filter_map(parse).collect();
    Settings::resolve(
        &layers.iter().map(|layer| &**layer).collect::<Vec<_>>(),
        &Defaults { group: Some("fleet".into()), ..Defaults::default() },
        SignedDuration::from_secs(30),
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

#[test]
fn the_soak_and_the_wave_come_from_the_nearest_place() {
    let (soak, wave) = ("restamp.dev/canary-soak", "restamp.dev/wave");
    let settings = resolve(&[&[(wave, " -1\r\n")], &[], &[(soak, "2M"), (wave, "+3")]]);
    assert_eq!((settings.canary_soak.as_secs(), settings.wave), (120, -1));
    let settings = resolve(&[]);
    assert_eq!((settings.canary_soak.as_secs(), settings.wave), (30, 0));
}

#[test]
fn only_a_namespace_chooses_its_group() {
    let key = "restamp.dev/group";
    assert_eq!(resolve(&[&[], &[], &[(key, " Prod ")]]).group.as_deref(), Some("prod"));
    assert_eq!(resolve(&[&[], &[], &[(key, "None")]]).group, None);
    let settings = resolve(&[&[(key, "prod")], &[(key, "prod")]]);
    assert_eq!(settings.group.as_deref(), Some("fleet"));
    assert!(settings.problems[0].message.ends_with("put it on the namespace"));
}

#[test]
fn a_bad_soak_wave_or_group_holds() {
    for (name, value) in [("canary-soak", "60"), ("wave", "1.5"), ("wave", ""), ("group", "a b")] {
        let key = format!("restamp.dev/{name}");
        let problems = resolve(&[&[], &[], &[(&key, value)]]).problems;
        assert!(problems[0].holds && problems[0].message.starts_with(&key), "{problems:?}");
    }
}

#[test]
fn a_url_in_place_of_a_receiver_is_refused_and_never_repeated() {
    let pairs = [("restamp.dev/receiver", "https://chat.example/T0-token")];
    let layer = Layer::parse(pairs.into_iter(), Place::Namespace).unwrap();
    assert!(layer.receiver.is_none() && !layer.problems[0].holds);
    assert!(!format!("{layer:?}").contains("token"));
}
