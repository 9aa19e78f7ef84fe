//! The JSON patch. One that does not apply fails the user's write, whatever the failure policy.

use json_patch::{AddOperation, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Value, json};

use super::managers::Managers;
use crate::{
    model::{
        Name,
        json::Lenient,
        names::{LEDGER, PINS, STAMP, STATUS},
        workload::{
            Annotations, Workload,
            pod::{Pod, SOURCES_VOLUME, sources_volume},
        },
    },
    rules::rename::Renamed,
};

/// What a patch has to know about the object that it will be applied to.
pub struct Shape {
    own: AnnotationMap,
    /// `None` where the template belongs to another workload, and so may be absent here.
    template: Option<AnnotationMap>,
    /// The positions of restamp's entries in `managedFields`, and how many entries there are in all.
    managers: (Vec<usize>, usize),
}

struct AnnotationMap {
    owner: PointerBuf,
    has_metadata: bool,
    exist: bool,
}

impl Shape {
    pub fn of(sent: &Workload, object: &Value, managers: &Managers) -> Self {
        let kind = &sent.id.kind;
        let template = PointerBuf::from_tokens(kind.template.iter().map(|step| step.as_str()));
        Self {
            own: AnnotationMap::of(PointerBuf::new(), object),
            template: sent
                .workload_ref
                .is_none()
                .then(|| AnnotationMap::of(template, object.at(&kind.template))),
            managers: managers.own(),
        }
    }

    pub fn set_annotations(&self, sent: &Annotations, wanted: &Annotations) -> Vec<PatchOperation> {
        let stamp = [(STAMP, &sent.stamp, &wanted.stamp), (PINS, &sent.pins, &wanted.pins)];
        let mut patch =
            self.template.as_ref().map_or_else(Vec::new, |template| template.set(&stamp));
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

impl AnnotationMap {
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
        if patch.is_empty() || self.exist {
            return patch;
        }
        if self.has_metadata {
            patch.insert(0, add(annotations, json!({})));
        } else {
            patch.insert(0, add(metadata, json!({"annotations": {}})));
        }
        patch
    }
}

/// Renames a pod's references, and makes its volume of sources say which copies it then reads.
pub fn set_pins(pod: &Pod, Renamed { names, pins }: Renamed) -> Vec<PatchOperation> {
    let rename =
        |(path, name): (String, Name)| Some(add(PointerBuf::parse(path).ok()?, json!(name)));
    let mut patch: Vec<_> = names.into_iter().filter_map(rename).collect();
    let (path, volumes) = (PointerBuf::from_tokens(["spec", "volumes"]), &pod.spec()["volumes"]);
    let at = volumes.items().iter().position(|volume| volume["name"] == SOURCES_VOLUME);
    if at.is_some() && pod.admitted_pins() == pins {
        return patch;
    }
    patch.extend(at.map(|at| remove(path.with_trailing_token(at))));
    if !pins.is_empty() {
        patch.push(match sources_volume(&pins) {
            volume if volumes.is_array() => add(path.with_trailing_token("-"), volume),
            volume => add(path, json!([volume])),
        });
    }
    patch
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
    use crate::model::{fixtures::reduce, workload::kinds::Kinds};

    #[test]
    fn a_rollout_that_gives_up_its_template_gets_no_stamp() {
        let mut object = json!({"metadata": {}, "spec": {"workloadRef": {"name": "web"}}});
        let sent =
            Workload::reduce(Kinds::built_in().find("argoproj.io", "Rollout").unwrap(), &object)
                .unwrap();
        let carried = Annotations { stamp: Some("a".into()), ..Annotations::default() };
        let patch = Shape::of(&sent, &object, &Managers::default())
            .set_annotations(&sent.annotations, &carried);
        json_patch::patch(&mut object, &patch).unwrap();
        assert_eq!(object["spec"].get("template"), None);
    }

    #[test]
    fn the_patch_applies_and_gives_the_annotations_whichever_maps_exist() {
        let some = |text: &str| Some(Box::from(text));
        let annotations = json!({STAMP: "s", LEDGER: "l", STATUS: 7, "other": "kept"});
        let forms = [json!({}), json!({"annotations": null}), json!({"annotations": annotations})];
        for own in &forms {
            for template in forms.iter().chain([&Value::Null]) {
                for wanted in [
                    Annotations::default(),
                    Annotations {
                        stamp: some("a"),
                        pins: some("d"),
                        ledger: some("b"),
                        status: some("c"),
                    },
                ] {
                    let mut object =
                        json!({"metadata": own, "spec": {"template": {"metadata": template}}});
                    let sent = reduce(&object);
                    let patch = Shape::of(&sent, &object, &Managers::default())
                        .set_annotations(&sent.annotations, &wanted);
                    json_patch::patch(&mut object, &patch).unwrap();
                    assert_eq!(reduce(&object).annotations, wanted);
                    assert_eq!(
                        object["metadata"]["annotations"]["other"],
                        own["annotations"]["other"]
                    );
                }
            }
        }
    }
}
