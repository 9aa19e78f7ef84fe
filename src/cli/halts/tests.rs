use serde_json::json;

use super::*;
use crate::model::{
    fixtures::{deployment, reduce, with_records},
    workload::Records,
};

const TIME: &str = "2026-01-05T00:00:00Z";

fn id(name: &str) -> Tag {
    Tag::of([name])
}

fn ids(names: &[&str]) -> BTreeSet<Tag> {
    names.iter().map(|name| id(name)).collect()
}

fn workload(name: &str, status: serde_json::Value) -> Workload {
    let mut object = deployment(&[]);
    object["metadata"]["name"] = json!(name);
    let records = Records { status: Some(status.to_string().into()), ..Records::default() };
    reduce(&with_records(object, &records))
}

fn victim(name: &str, cause: &str, values: &[&str]) -> Workload {
    let last = json!({"action": "rollout", "at": TIME, "cause": cause, "outcome": "failed", "changes": ids(values)});
    workload(name, json!({"last": last}))
}

/// As the first release wrote it. Its message names every source that has changed.
fn waiter(value: &str) -> Workload {
    let message = "configmap/a (key k), configmap/b (key k) changed, but the change is halted";
    let waiting =
        json!({"reason": "halted", "message": message, "since": TIME, "change": id(value)});
    workload("waiter", json!({"waiting": waiting}))
}

#[test]
fn a_halt_of_the_first_release_belongs_to_the_source_that_its_victims_share() {
    let workloads = [
        victim("both", "configmap/a (key k), configmap/b (keys k, l)", &["a", "b1", "b2"]),
        victim("one", "configmap/b (keys k, l)", &["b1", "b2"]),
        waiter("b1"),
    ];
    let halts = gather(&[], &Statuses::of(&workloads));
    let [halt] = &halts[..] else { panic!("{} halts", halts.len()) };
    assert_eq!((halt.what().as_str(), halt.victims.len()), ("configmap/b (keys k, l)", 2));
    assert_eq!((halt.source.as_deref(), &halt.ids), (Some("configmap/b"), &ids(&["b1", "b2"])));
}

#[test]
fn a_source_is_not_guessed() {
    let workloads = [victim("both", "configmap/a, configmap/b", &["a", "b"]), waiter("b")];
    let halts = gather(&[], &Statuses::of(&workloads));
    assert_eq!(halts[0].source, None);
    assert_eq!(halts[0].commands(&Flags::default()).release, "restamp release -n shop --halted");
}

#[test]
fn a_record_gives_only_its_halted_values_and_those_who_failed_on_them() {
    let record = json!({
        "metadata": {"namespace": "shop", "name": "b-1"},
        "spec": {"source": "configmap/b", "time": TIME},
        "status": {
            "values": [
                {"key": "bad", "id": id("bad"), "halted": true},
                {"key": "good", "id": id("good")},
                {"key": "old", "id": id("old"), "halted": true, "superseded": true},
                {"key": "freed", "id": id("freed"), "halted": true, "released": true},
            ],
            "readers": [
                {"workload": "deployment/x", "outcome": "Failed", "reason": "CrashLoopBackOff"},
                {"workload": "deployment/y", "outcome": "Failed", "values": [id("old")]},
                {"workload": "deployment/z", "outcome": "Succeeded"},
            ],
        },
    });
    let record = serde_json::from_value(record).unwrap();
    let halts = gather(&[record], &Statuses::of(&[waiter("bad")]));
    let [halt] = &halts[..] else { panic!("{} halts", halts.len()) };
    assert_eq!((halt.what().as_str(), &halt.ids), ("configmap/b (key bad)", &ids(&["bad"])));
    assert_eq!((halt.victims.len(), halt.victims[0].workload.as_str()), (1, "deployment/x"));
    assert_eq!(halt.waiting, ["deployment/waiter"]);
}
