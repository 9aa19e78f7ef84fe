//! What commit e85c874 stored for a workload that it rolled back, one behind the halt, and their change.

use serde_json::{Value, json};

use super::{config_change::ConfigChange, ledger::Stored, status::Status};
use crate::model::{json::Lenient, workload::pins::Pins};

const STORED: &str = include_str!("../../../tests/upgrade/fixtures/e85c874.json");

#[test]
fn what_the_last_release_stored_opens_whole() {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let stored = parsed(STORED);
    for workload in stored["workloads"].as_array().unwrap() {
        let [ledger, status, pins] = ["ledger", "status", "pins"].map(|name| workload[name].text());
        let Stored::Ledger(opened) = Stored::parse(Some(ledger)) else { panic!("{ledger}") };
        assert_eq!(parsed(&opened.encode()), parsed(ledger));
        assert_eq!(parsed(&Status::parse(Some(status)).encode_over(None).unwrap()), parsed(status));
        assert_eq!(Pins::parse(Some(pins)).encode().as_deref(), Some(pins));
    }
    let record: ConfigChange = serde_json::from_value(stored["record"].clone()).unwrap();
    assert_eq!(json!(record), stored["record"]);
}
