//! Which pins a new pod gets, and which of its references are renamed for that.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::model::{
    Name,
    change::status::{Last, Status},
    json::Lenient,
    source::{
        Source,
        copy::{is_copy_name, keys_read},
    },
    source_id::{SourceId, SourceKind},
    workload::{
        Annotations, Workload,
        pins::Pins,
        pod::{Pod, is_token_volume},
        template::containers,
        tracking::{Tracking, Untracked},
    },
};

const ENV: [(&str, SourceKind); 2] = [
    ("valueFrom/configMapKeyRef/name", SourceKind::ConfigMap),
    ("valueFrom/secretKeyRef/name", SourceKind::Secret),
];
const ENV_FROM: [(&str, SourceKind); 2] =
    [("configMapRef/name", SourceKind::ConfigMap), ("secretRef/name", SourceKind::Secret)];
const VOLUME: [(&str, SourceKind); 2] =
    [("configMap/name", SourceKind::ConfigMap), ("secret/secretName", SourceKind::Secret)];
const PROJECTION: [(&str, SourceKind); 2] =
    [("configMap/name", SourceKind::ConfigMap), ("secret/name", SourceKind::Secret)];

/// A workload, as it stands when one of its pods is made.
pub struct Owner<'a> {
    pub workload: &'a Workload,
    pub tracking: &'a Tracking,
    /// The pins of its first pod, if this is that pod.
    pub offer: Option<Pins>,
}

/// An attempt at a first pod is over long before this.
const OFFER_MEMORY: SignedDuration = SignedDuration::from_hours(24);

/// By the uid of its workload, when the attempt began to which one replica last gave a first pod.
#[derive(Default)]
pub struct Offers(HashMap<Name, Timestamp>);

impl Offers {
    /// The pins of a workload's first pod, if `pod` is the first to ask here, or has them already.
    /// `exists` says whether there is an object of an id.
    pub fn take(
        &mut self,
        pod: &Pod,
        workload: &Workload,
        is_dry_run: bool,
        exists: impl Fn(&SourceId) -> bool,
    ) -> Option<Pins> {
        let first = workload.annotations.first_pod()?;
        let is_of_template = first.is_of(workload) && pod.stamp() == first.trial.stamp.as_deref();
        let offer = first.offer().filter(|_| is_of_template && !is_dry_run)?;
        self.0.retain(|_, began| *began + OFFER_MEMORY > first.began);
        let is_first = self.0.insert(workload.uid.clone(), first.began) != Some(first.began);
        // The API server calls the webhook again for a pod that a later one has changed.
        let (own, present) = (pod.copies(), workload.annotations.present_pins());
        let has_new_copy = offer.differing(&present).any(|it| own.get(it) == offer.0.get(it));
        // Where its copy was refused, nothing tells that pod from the others, so all read the source.
        let lacks_copy = offer.copies().any(|(_, copy)| !exists(&copy));
        (is_first || has_new_copy || lacks_copy).then_some(offer)
    }
}

/// Whether this is a StatefulSet's pod that is made from an earlier revision, though its rollout
/// has passed or will reach it. Its controller waits for it, so old pins that no longer work
/// would stop the rollout for good.
pub fn is_left_behind(pod: &Pod, workload: &Workload) -> bool {
    let Annotations { stamp, pins, .. } = &workload.annotations;
    workload.id.kind.is_ordered
        && workload.health.stall.is_none()
        && (pod.stamp(), pod.pins()) != (stamp.as_deref(), pins.as_deref())
}

/// The pins that a pod should have now. `find` gives the object of an id, if there is one.
///
/// The template's annotation is as old as the template, so it counts only where restamp does not
/// know the pod's workload, or has stamped another one for it.
pub fn pins_for<'a>(
    pod: &Pod,
    owner: Option<Owner>,
    find: impl Fn(&SourceId) -> Option<&'a Source>,
) -> Pins {
    let Some(Owner { workload, tracking, offer }) = owner else { return pod.admitted_pins() };
    let annotations = &workload.annotations;
    let is_way_back = || {
        let last = Status::parse(annotations.status.as_deref()).last.filter(Last::is_failing);
        last.and_then(|last| last.before).is_some_and(|to| to.stamp.as_deref() == pod.stamp())
    };
    let mut pins = offer.unwrap_or_else(|| match is_left_behind(pod, workload) && !is_way_back() {
        true => annotations.present_pins(),
        false => annotations.pins_of(pod.stamp(), pod.pins()),
    });
    match &tracking.selection {
        Ok(selection) => pins.0.retain(|source, _| selection.may_pin(source, find(source))),
        Err(Untracked::OptedOut | Untracked::NotOptedIn | Untracked::LeftToFlagger) => {
            pins.0.clear()
        }
        Err(_) => {}
    }
    pins
}

/// What admission makes of a pod.
pub struct Renamed {
    /// The JSON pointers to replace, each with its new name.
    pub names: Vec<(String, Name)>,
    /// The copies that it then reads.
    pub pins: Pins,
}

/// Gives a pod those of `pins` that it can use. It may have others already, as when it is restored
/// from a backup, or admitted again because a later webhook has changed it.
///
/// A source whose copy is absent, forged, or made for fewer keys than the pod reads is read live.
pub fn renames<'a>(
    pod: &Pod,
    mut pins: Pins,
    find: impl Fn(&SourceId) -> Option<&'a Source>,
) -> Renamed {
    let (references, before) = (pod.references(), pod.admitted_pins());
    pins.0.retain(|source, copy| {
        references.iter().any(|reference| reference.source == *source)
            && find(&SourceId::new(source.kind, copy))
                .is_some_and(|copy| copy.stands_for(source, &keys_read(&references, source)))
    });
    let mut names = Vec::new();
    let mut visit = |at: String, entry: &Value, fields: [(&str, SourceKind); 2]| {
        for (field, kind) in fields {
            let Some(name) = field.split('/').fold(entry, |value, step| &value[step]).as_str()
            else {
                continue;
            };
            let named = SourceId::new(kind, name);
            // A name that could be no copy's is the pod's own, whatever its annotation says.
            let is_copy = |(source, copy): &(&SourceId, SourceId)| {
                *copy == named && is_copy_name(&source.name, name)
            };
            let source = before.copies().find(is_copy).map_or(&named, |(source, _)| source);
            let wanted = pins.0.get(source).unwrap_or(&source.name);
            if wanted != name {
                names.push((format!("{at}/{field}"), wanted.clone()));
            }
        }
    };
    let spec = pod.spec();
    for list in ["initContainers", "containers"] {
        for (position, container) in spec[list].items().iter().enumerate() {
            for (part, fields) in [("env", ENV), ("envFrom", ENV_FROM)] {
                for (index, entry) in container[part].items().iter().enumerate() {
                    visit(format!("/spec/{list}/{position}/{part}/{index}"), entry, fields);
                }
            }
        }
    }
    for (position, volume) in spec["volumes"].items().iter().enumerate() {
        // The keys of a volume that no container mounts are in no copy.
        let mut mounts = containers(spec).flat_map(|container| container["volumeMounts"].items());
        if is_token_volume(volume) || !mounts.any(|mount| mount["name"] == volume["name"]) {
            continue;
        }
        visit(format!("/spec/volumes/{position}"), volume, VOLUME);
        for (index, part) in volume["projected"]["sources"].items().iter().enumerate() {
            visit(format!("/spec/volumes/{position}/projected/sources/{index}"), part, PROJECTION);
        }
    }
    Renamed { names, pins }
}
