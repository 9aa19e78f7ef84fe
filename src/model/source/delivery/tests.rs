use serde_json::{Value, json};

use crate::model::{
    change::ledger::{Ledger, Stored},
    fixtures::{annotated, config, deployment},
};

const A: &str = "configmap/a";
const B: &str = "configmap/b";
type Contents<'a> = &'a [(&'a str, &'a str)];

fn stored(ledger: &Ledger) -> Ledger {
    let Stored::Ledger(ledger) = Stored::parse(Some(&ledger.encode())) else { panic!("no ledger") };
    ledger
}

fn changes(object: &Value, before: Contents, after: Contents) -> String {
    let ledger = stored(&Ledger::new(&config(object, before), None));
    let changes = ledger.changes(&config(object, after));
    changes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn with_container(container: Value) -> Value {
    let mut object = deployment(&[]);
    object["spec"]["template"]["spec"]["containers"] = json!([container]);
    object
}

fn with_volume(mut object: Value, mut volume: Value) -> Value {
    volume["name"] = json!("v");
    let pod = &mut object["spec"]["template"]["spec"];
    pod["volumes"] = json!([volume]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "v"}]);
    object
}

#[test]
fn binary_data_reaches_files_and_never_variables() {
    let mounted = |reads| with_volume(deployment(reads), json!({"configMap": {"name": "a"}}));
    let readers = [deployment(&[A]), deployment(&["configmap/a:k?"]), mounted(&[]), mounted(&[A])];
    for (before, after, expected) in [
        ("!k=1", "!k=2", [false, false, true, true]),
        ("", "!k=1", [false, false, true, true]),
        ("!k=1", "", [false, false, true, true]),
        ("k=1", "!k=1", [true, true, false, true]),
        ("!k=1", "k=1", [true, true, false, true]),
        ("k=1", "!k=2", [true, true, true, true]),
        ("!k=1", "k=2", [true, true, true, true]),
    ] {
        // So many keys leave no room for marks.
        for others in [String::new(), (0..200).map(|n| format!("other{n}=1 ")).collect()] {
            let [before, after] = [before, after].map(|data| format!("{others}{data}"));
            let changed = (readers.each_ref())
                .map(|reader| !changes(reader, &[(A, &before)], &[(A, &after)]).is_empty());
            assert_eq!(changed, expected, "{before} -> {after}");
        }
    }
}

#[test]
fn a_variables_key_in_binary_data_is_missing() {
    let missing = config(&deployment(&["configmap/a:k"]), &[(A, "!k=1")]).missing;
    assert_eq!(missing[0].to_string(), "key k of configmap/a (env does not read binaryData)");
}

#[test]
fn watching_a_source_with_binary_data_is_no_change() {
    let (plain, data) = (deployment(&[A]), [(A, "x=1 !k=1")]);
    let [plain, watching] =
        [plain.clone(), annotated(plain, "watch", A)].map(|object| config(&object, &data));
    assert_eq!(Ledger::new(&plain, None).changes(&watching), []);
    assert_eq!(Ledger::new(&watching, None).changes(&plain), []);
}

#[test]
fn env_hides_a_key_of_env_from_unless_it_expands_it_first_or_may_be_absent() {
    let set = |name, value| json!({"name": name, "value": value});
    let from = |optional| json!({"name": "P_k", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k", "optional": optional}}});
    for (env, is_read) in [
        (json!([set("P_k", "x")]), false),
        (json!([{"name": "P_k"}]), false),
        (json!([set("k", "x")]), true),
        (json!([set("P_k", "$(P_k):x")]), true),
        (json!([set("URL", "//$(P_k)"), set("P_k", "x")]), true),
        (json!([set("P_k", "x"), set("URL", "//$(P_k)")]), false),
        (json!([from(false)]), false),
        (json!([from(true)]), true),
    ] {
        let env_from = json!([{"prefix": "P_", "configMapRef": {"name": "a"}}]);
        let object = with_container(json!({"env": env, "envFrom": env_from}));
        let data = |a| [(A, a), ("secret/s", "k=1")];
        for (before, after) in [("k=1", "k=2"), ("", "k=1"), ("k=1", "")] {
            assert_eq!(!changes(&object, &data(before), &data(after)).is_empty(), is_read, "{env}");
        }
    }
}

#[test]
fn a_variable_that_is_set_again_is_needed_and_not_read() {
    let first = json!({"name": "V", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "k"}}});
    let again = |value| with_container(json!({"env": [first, {"name": "V", "value": value}]}));
    assert_eq!(changes(&again("x"), &[(A, "k=1")], &[(A, "k=2")]), "");
    assert_eq!(config(&again("x"), &[(A, "")]).missing.len(), 1);
    assert_eq!(changes(&again("$(V)x"), &[(A, "k=1")], &[(A, "k=2")]), "configmap/a (key k)");
}

#[test]
fn a_later_source_hides_the_same_key_of_an_earlier_one() {
    let parts = json!([{"configMap": {"name": "a"}}, {"configMap": {"name": "b"}}]);
    let projected = with_volume(deployment(&[]), json!({"projected": {"sources": parts}}));
    for object in [deployment(&[A, B]), projected] {
        let before = [(A, "k=1 x=1"), (B, "k=1")];
        assert_eq!(changes(&object, &before, &[(A, "k=2 x=1"), (B, "k=1")]), "");
        assert_eq!(changes(&object, &before, &[(A, "k=2 x=2"), (B, "k=1")]), "configmap/a (key x)");
        assert_eq!(changes(&object, &before, &[(A, "k=1 x=1"), (B, "")]), B);
        let unfollowed = annotated(object, "ignore", B);
        assert_ne!(changes(&unfollowed, &before, &[(A, "k=2 x=1"), (B, "k=1")]), "");
    }
}

#[test]
fn a_projected_path_belongs_to_its_last_writer() {
    let whole = json!({"configMap": {"name": "a"}});
    let item =
        json!({"configMap": {"name": "b", "optional": true, "items": [{"key": "j", "path": "k"}]}});
    let token = json!({"serviceAccountToken": {"path": "k"}});
    for (parts, b, is_read) in [
        (json!([whole, item]), "j=1", false),
        (json!([whole, item]), "k=1", true),
        (json!([item, whole]), "j=1", true),
        (json!([whole, token]), "", false),
        (json!([token, whole]), "", true),
    ] {
        let object = with_volume(deployment(&[]), json!({"projected": {"sources": parts}}));
        let found = changes(&object, &[(A, "k=1"), (B, b)], &[(A, "k=2"), (B, b)]);
        assert_eq!(!found.is_empty(), is_read, "{parts} {b}");
    }
}

#[test]
fn a_key_that_one_container_overrides_still_counts_for_another() {
    let mut object = deployment(&[A, B]);
    object["spec"]["template"]["spec"]["initContainers"] =
        json!([{"name": "init", "envFrom": [{"configMapRef": {"name": "a"}}]}]);
    assert_ne!(changes(&object, &[(A, "k=1"), (B, "k=1")], &[(A, "k=2"), (B, "k=1")]), "");
}

#[test]
fn an_override_that_never_reached_the_pods_hides_nothing() {
    let object = deployment(&[A, B]);
    let mut ledger = Ledger::new(&config(&object, &[(A, "k=1"), (B, "")]), None);
    for a in ["k=1", "k=2"] {
        ledger = stored(&ledger.settled(&config(&object, &[(A, a), (B, "k=9")]), None));
    }
    assert_eq!(ledger.changes(&config(&object, &[(A, "k=2"), (B, "")])).len(), 1);
}

#[test]
fn a_folded_ledger_notices_a_new_override() {
    let names: Vec<String> = (0..400).map(|n| format!("configmap/some-config-{n}?")).collect();
    let reads: Vec<&str> = names.iter().map(String::as_str).chain([A, B]).collect();
    let (object, before) = (deployment(&reads), [(A, "k=1"), (B, "")]);
    assert_eq!(changes(&object, &before, &[(A, "k=1"), (B, "k=2")]), "one of its many sources");
}
