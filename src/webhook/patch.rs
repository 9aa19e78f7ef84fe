//! The JSON patch. One that does not apply fails the user's write, whatever the failure policy.

use json_patch::{AddOperation, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Value, json};

use super::managers::Managers;
use crate::model::{
    json::Lenient,
    kinds::Kind,
    names::{LEDGER, STAMP, STATUS},
    workload::Records,
};

/// What a patch has to know about the object that it will be applied to.
pub struct Shape {
    own: Annotations,
    template: Annotations,
    /// The positions of restamp's entries in `managedFields`, and how many entries there are in all.
    managers: (Vec<usize>, usize),
}

struct Annotations {
    owner: PointerBuf,
    has_metadata: bool,
    exist: bool,
}

impl Shape {
    pub fn of(kind: &Kind, object: &Value, managers: &Managers) -> Self {
        let template = PointerBuf::from_tokens(kind.template.iter().map(|step| step.as_str()));
        Self {
            own: Annotations::of(PointerBuf::new(), object),
            template: Annotations::of(template, object.at(&kind.template)),
            managers: managers.own(),
        }
    }

    pub fn set_records(&self, sent: &Records, wanted: &Records) -> Vec<PatchOperation> {
        let mut patch = self.template.set(&[(STAMP, &sent.stamp, &wanted.stamp)]);
        patch.extend(self.own.set(&[
            (LEDGER, &sent.ledger, &wanted.ledger),
            (STATUS, &sent.status, &wanted.status),
        ]));
        patch
    }

    /// If restamp owned its annotations, a server-side apply of an exported manifest would conflict.
    pub fn drop_own_manager(&self) -> Vec<PatchOperation> {
        let (own, total) = &self.managers;
        let path = PointerBuf::from_tokens(["metadata", "managedFields"]);
        if !own.is_empty() && own.len() == *total {
            return vec![remove(path)];
        }
        own.iter().rev().map(|at| remove(path.with_trailing_token(*at))).collect()
    }
}

type Edit<'a> = (&'a str, &'a Option<Box<str>>, &'a Option<Box<str>>);

impl Annotations {
    fn of(owner: PointerBuf, object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            owner,
            has_metadata: metadata.is_object(),
            exist: metadata["annotations"].is_object(),
        }
    }

    fn set(&self, edits: &[Edit]) -> Vec<PatchOperation> {
        let metadata = self.owner.with_trailing_token("metadata");
        let annotations = metadata.with_trailing_token("annotations");
        let edit = |(key, _, wanted): &Edit| match wanted {
            Some(value) => add(annotations.with_trailing_token(*key), json!(value)),
            None => remove(annotations.with_trailing_token(*key)),
        };
        let mut patch: Vec<_> =
            edits.iter().filter(|(_, sent, wanted)| sent != wanted).map(edit).collect();
        match (patch.is_empty() || self.exist, self.has_metadata) {
            (true, _) => {}
            (false, true) => patch.insert(0, add(annotations, json!({}))),
            (false, false) => patch.insert(0, add(metadata, json!({"annotations": {}}))),
        }
        patch
    }
}

fn add(path: PointerBuf, value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path, value })
}

fn remove(path: PointerBuf) -> PatchOperation {
    PatchOperation::Remove(RemoveOperation { path })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::reduce;

    #[test]
    fn the_patch_applies_and_gives_the_records_whichever_maps_exist() {
        let some = |text: &str| Some(Box::from(text));
        let annotations = json!({STAMP: "s", LEDGER: "l", STATUS: 7, "other": "kept"});
        let forms = [json!({}), json!({"annotations": null}), json!({"annotations": annotations})];
        for own in &forms {
            for template in forms.iter().chain([&Value::Null]) {
                for wanted in [
                    Records::default(),
                    Records { stamp: some("a"), ledger: some("b"), status: some("c") },
                ] {
                    let mut object =
                        json!({"metadata": own, "spec": {"template": {"metadata": template}}});
                    let sent = reduce(&object);
                    let patch = Shape::of(&sent.id.kind, &object, &Managers::default())
                        .set_records(&sent.records, &wanted);
                    json_patch::patch(&mut object, &patch).unwrap();
                    assert_eq!(reduce(&object).records, wanted);
                    assert_eq!(
                        object["metadata"]["annotations"]["other"],
                        own["annotations"]["other"]
                    );
                }
            }
        }
    }
}
