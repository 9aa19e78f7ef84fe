//! Keeps what this build does not understand in a record, so that two releases can run side by side.

use serde_json::Value;

/// An object with other values here is another object, and owes nothing to the stored one.
const IDENTITY: [&str; 3] = ["at", "since", "digest"];

/// The text to store in place of `stored`, which this build reads as `understood` and wants to be `wanted`.
///
/// Whatever it does not change stays as it was stored, if the result fits in `limit` bytes.
pub fn keep_unknown(stored: &str, understood: &str, wanted: Box<str>, limit: usize) -> Box<str> {
    if stored == understood {
        return wanted;
    }
    if *understood == *wanted {
        return stored.into();
    }
    let [stored, understood, mut merged] = [stored, understood, &wanted]
        .map(|text| serde_json::from_str::<Value>(text).unwrap_or_default());
    merge(&stored, &understood, &mut merged);
    let text = merged.to_string();
    if text.len() <= limit { text.into() } else { wanted }
}

fn merge(stored: &Value, understood: &Value, wanted: &mut Value) {
    if IDENTITY.iter().any(|field| understood.get(field) != wanted.get(field)) {
        return;
    }
    let (Some(stored), Some(wanted)) = (stored.as_object(), wanted.as_object_mut()) else { return };
    for (field, value) in stored {
        if understood.get(field) == wanted.get(field) {
            wanted.insert(field.clone(), value.clone());
        } else if let (Some(understood), Some(wanted)) =
            (understood.get(field), wanted.get_mut(field))
        {
            merge(value, understood, wanted);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::model::{
        change::{
            ledger::{Ledger, Stored},
            status::{Outcome, Status},
        },
        fixtures::{config, deployment},
    };

    #[test]
    fn a_status_from_a_later_release_keeps_its_version_fields_and_words() {
        let stored = json!({
            "v": 2, "pins": {"a": 1}, "run": "of another shape",
            "last": {"action": "teleport", "at": "2026-01-05T00:00:20Z", "cause": "c", "outcome": "running", "extra": 1},
            "waiting": {"reason": "weather", "message": "m", "since": "2026-01-05T00:00:20Z"},
        });
        let mut status = Status::parse(Some(&stored.to_string()));
        status.last.as_mut().unwrap().outcome = Some(Outcome::Healthy);
        let mut expected = stored.clone();
        expected["last"]["outcome"] = json!("healthy");
        let written = status.encode_over(Some(&stored.to_string())).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), expected);
    }

    #[test]
    fn a_ledger_keeps_unknown_fields_but_those_of_an_entry_that_changed() {
        let object = deployment(&["configmap/a", "configmap/b"]);
        let [old, new] =
            ["x=1", "x=2"].map(|a| config(&object, &[("configmap/a", a), ("configmap/b", "y=1")]));
        let mut stored: Value = serde_json::from_str(&Ledger::new(&old, None).encode()).unwrap();
        stored["later"] = json!(true);
        for source in ["configmap/a", "configmap/b"] {
            stored["sources"][source]["later"] = json!(true);
        }
        let stored = stored.to_string();
        let ledger = Stored::parse(Some(&stored)).under(old.key_id).unwrap();
        assert_eq!(&*ledger.encode_over(Some(&stored)), stored);
        let rolled: Value =
            serde_json::from_str(&ledger.rolled(&new, None).1.encode_over(Some(&stored))).unwrap();
        let kept = [&rolled, &rolled["sources"]["configmap/a"], &rolled["sources"]["configmap/b"]];
        assert_eq!(kept.map(|part| part["later"] == true), [true, false, true]);
    }
}
