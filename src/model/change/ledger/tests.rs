use serde_json::Value;

use super::*;
use crate::model::fixtures::{annotated, config, deployment};

const A: &str = "configmap/a";

fn changes(before: (&Value, &[(&str, &str)]), after: (&Value, &[(&str, &str)])) -> Vec<String> {
    let ledger = reopened(&Ledger::new(&config(before.0, before.1), None));
    ledger.changes(&config(after.0, after.1)).iter().map(ToString::to_string).collect()
}

fn reopened(ledger: &Ledger) -> Ledger {
    match Stored::parse(Some(&ledger.encode())) {
        Stored::Ledger(ledger) => ledger,
        other => panic!("{other:?}"),
    }
}

/// Released ledgers look like this, and must open in every later release.
const VERSION_1: &str = r#"{"v":1,"key":"1ot2EEkv","stamp":"6b0f20848ad49e7421de2dad800c51bb","previous":{"config":"R4d8pVZFdg7n409651NVGw","stamp":null},"sources":{"configmap/a":{"digest":"45rmDlYK2jBFnauMtZQCEA","except":"MSy-fgKU","marks":"qhzaAi9UlVlx"},"secret/db":{"digest":"_J62SRe9cveub7ni4C_gwA","only":"yQy0FNQn","marks":"yQy0FNQniUY8"},"secret/late":"awaited","secret/skip":"ignored","secret/tls-*":{"digest":"ZS4zK2ckaUIPYnuJ5W7TCQ"}}}"#;

#[test]
fn the_format_matches_the_fixed_vector() {
    let object = deployment(&[A, "secret/db:password", "secret/late", "secret/skip"]);
    let object = annotated(
        annotated(object, "watch", "secret/tls-*"),
        "ignore",
        "secret/skip, configmap/a:y",
    );
    let data = |a| {
        [
            (A, a),
            ("secret/db", "password=hunter2 user=app"),
            ("secret/tls-1", "crt=c"),
            ("secret/skip", ""),
        ]
    };
    let now = config(&object, &data("x=2 y=1"));
    let (_, ledger) = Ledger::new(&config(&object, &data("x=1 y=1")), None).rolled(&now, None);
    let Stored::Ledger(released) = Stored::parse(Some(VERSION_1)) else { panic!("no ledger") };
    assert_eq!(&*released.encode(), VERSION_1);
    assert_eq!(released.changes(&now), []);
    // Later fields are only added, so the first release reads the same from both.
    let extended = VERSION_1
        .replace(r#"UlVlx""#, r#"UlVlx","binary":"""#)
        .replace(r#"7TCQ""#, r#"7TCQ","members":"kzmtgP1jZS4zK2ck""#);
    assert_eq!(&*ledger.encode(), extended);
    assert_eq!(reopened(&ledger), ledger);
}

#[test]
fn a_released_ledger_that_counted_unread_keys_shows_no_change() {
    const B: &str = "configmap/b";
    let many: Vec<String> = (0..400).map(|n| format!("configmap/some-config-{n}?")).collect();
    for more in [&many[..0], &many] {
        let reads: Vec<&str> = [A, B].into_iter().chain(more.iter().map(String::as_str)).collect();
        let object = deployment(&reads);
        // Watching a source counts all of its keys, as the first release did.
        let all = config(&annotated(object.clone(), "watch", A), &[(A, "x=1 k=1"), (B, "x=1")]);
        let text = Ledger::new(&all, None).encode();
        let text = text.replace(r#","binary":"""#, "").replace(r#","exact":true"#, "");
        let Stored::Ledger(released) = Stored::parse(Some(&text)) else { panic!("no ledger") };

        let now = config(&object, &[(A, "x=1 !k=1"), (B, "x=1")]);
        assert_eq!(released.changes(&now), []);
        let settled = reopened(&released.settled(&now, None));
        assert_eq!(settled.changes(&config(&object, &[(A, "x=2 !k=2"), (B, "x=1")])), []);
        assert_eq!(settled.changes(&config(&object, &[(A, "x=1 k=1"), (B, "x=1")])).len(), 1);
    }
}

#[test]
fn a_match_of_a_pattern_that_comes_or_goes_counts_only_if_the_pods_may_read_it() {
    let (one, two) = ("configmap/cfg-1", "configmap/cfg-2");
    let readers = [&[one][..], &[], &[one, "configmap/cfg-2?"]]
        .map(|reads| annotated(deployment(reads), "watch", "configmap/cfg-*"));
    let alone: &[_] = &[(one, "x=1")];
    let both: &[_] = &[(one, "x=1"), (two, "x=1")];
    for (before, after, expected) in [
        (alone, both, [false, true, true]),
        (both, alone, [false, false, true]),
        (both, &[(one, "x=1"), (two, "x=2")], [true; 3]),
        (both, &[(one, "x=1"), (two, "")], [true; 3]),
        (&[(one, "x=1"), (two, "")], both, [true; 3]),
    ] {
        let changed = readers.each_ref().map(|reader| {
            changes((reader, before), (reader, after)).contains(&"configmap/cfg-*".to_owned())
        });
        assert_eq!(changed, expected, "{before:?} -> {after:?}");
    }
}

#[test]
fn a_match_of_a_pattern_that_comes_back_is_compared_with_what_it_held() {
    let object = annotated(deployment(&[]), "watch", "configmap/*");
    let ledger = Ledger::new(&config(&object, &[(A, "x=1")]), None);
    let ledger = reopened(&ledger.settled(&config(&object, &[]), None));
    assert_eq!(ledger.changes(&config(&object, &[])), []);
    assert_eq!(ledger.changes(&config(&object, &[(A, "x=1")])), []);
    assert_eq!(ledger.changes(&config(&object, &[(A, "x=2")])).len(), 1);
}

#[test]
fn a_change_names_its_source_and_keys() {
    let object = deployment(&[A]);
    let found = changes((&object, &[(A, "x=1 y=1 z=1")]), (&object, &[(A, "x=2 y=1 z=1 new=1")]));
    assert_eq!(found, ["configmap/a (keys new, x)"]);
}

#[test]
fn a_changed_selection_is_not_changed_data() {
    let data: &[_] = &[(A, "x=1 y=1")];
    let whole = deployment(&[A]);
    let selections = [
        deployment(&["configmap/a:x"]),
        deployment(&["configmap/a:y", "secret/b?"]),
        annotated(whole.clone(), "ignore", "configmap/a:x"),
        annotated(whole.clone(), "ignore", A),
        annotated(whole.clone(), "watch", "configmap/*"),
        whole,
    ];
    for before in &selections {
        for after in &selections {
            assert_eq!(changes((before, data), (after, data)), [""; 0], "{before} -> {after}");
        }
    }
}

#[test]
fn changed_data_shows_through_a_changed_selection() {
    let (one, all) = (deployment(&["configmap/a:x"]), deployment(&[A]));
    assert_eq!(
        changes((&one, &[(A, "x=1 y=1")]), (&all, &[(A, "x=2 y=1")])),
        ["configmap/a (key x)"]
    );
    assert_eq!(changes((&all, &[(A, "x=1 y=1")]), (&one, &[(A, "x=1 y=2")])), [""; 0]);
}

#[test]
fn a_ledger_names_no_key_and_no_source_behind_a_glob() {
    let object = annotated(deployment(&["secret/db"]), "watch", "secret/tls-*");
    let text = Ledger::new(
        &config(&object, &[("secret/db", "password=1"), ("secret/tls-private", "k=1")]),
        None,
    )
    .encode();
    assert!(!text.contains("password") && !text.contains("private"), "{text}");
}

#[test]
fn a_revert_returns_to_the_previous_stamp_even_if_that_was_none() {
    let object = deployment(&[A]);
    let [old, new] = ["x=1", "x=2"].map(|data| config(&object, &[(A, data)]));
    let (stamp, ledger) = Ledger::new(&old, None).rolled(&new, None);
    assert_eq!(stamp, Some(stamp_of(&new)));
    assert_eq!(reopened(&ledger).rolled(&old, stamp.as_deref()).0, None);
}

#[test]
fn a_rollout_never_reuses_the_live_stamp() {
    let object = deployment(&[A]);
    let [old, new] = ["x=1", "x=2"].map(|data| config(&object, &[(A, data)]));
    let live = stamp_of(&new);
    assert_ne!(Ledger::new(&old, Some(&live)).rolled(&new, Some(&live)).0, Some(live));
}

#[test]
fn ledgers_stay_small_and_still_notice_a_change() {
    for (count, keys, limit) in
        [(3, 4, 1024), (1, 2000, 1024), (100, 5, MAX_BYTES), (1000, 1, MAX_BYTES)]
    {
        let names: Vec<String> = (0..count).map(|n| format!("configmap/some-config-{n}")).collect();
        let object = deployment(&names.iter().map(String::as_str).collect::<Vec<_>>());
        let data: String = (0..keys).map(|n| format!("key{n}=v ")).collect();
        let mut contents: Vec<_> =
            names.iter().map(|name| (name.as_str(), data.as_str())).collect();
        let before = config(&object, &contents);
        let ledger = reopened(&Ledger::new(&before, Some(&stamp_of(&before))));
        assert!(ledger.encode().len() < limit, "{count} sources of {keys} keys");
        assert_eq!(ledger.changes(&before), []);
        assert_eq!(ledger.settled(&before, Some(&stamp_of(&before))).encode(), ledger.encode());
        contents[0].1 = "other=1";
        assert_eq!(ledger.changes(&config(&object, &contents)).len(), 1);
    }
}

#[test]
fn junk_is_no_ledger_and_a_later_version_is_recognised() {
    for junk in [
        "",
        "{",
        "[2]",
        "null",
        r#"{"v":1}"#,
        r#"{"v":0}"#,
        r#"{"v":"2"}"#,
        &"x".repeat(MAX_BYTES + 1),
    ] {
        assert_eq!(Stored::parse(Some(junk)), Stored::Nothing, "{junk}");
    }
    assert_eq!(Stored::parse(Some(r#"{"v":2,"anything":[]}"#)), Stored::Newer(2));
}
