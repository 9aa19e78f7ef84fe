use serde_json::json;

use super::*;
use crate::model::{
    fixtures::{deployment, reduce, with_annotations},
    workload::Annotations,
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
    let records = Annotations { status: Some(status.to_string().into()), ..Annotations::default() };
    reduce(&with_annotations(object, &records))
}

fn waiter(value: &str) -> Workload {
    let waiting = json!({
        "reason": "halted", "message": "", "since": TIME, "source": "configmap/b", "changes": [id(value)],
    });
    workload("waiter", json!({"waiting": waiting}))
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
