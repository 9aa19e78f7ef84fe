//! How much of restamp's annotations a workload has room for. A write that is too large fails whole.

use serde_json::Value;

use super::ledger::Stored;
use crate::model::{
    names::{LEDGER, PINS, STAMP, STATUS},
    workload::{Annotations, Workload, room::Room},
};

/// The API server's limit on the keys and values of one set of annotations.
const ANNOTATION_LIMIT: usize = 256 << 10;
/// Left for what Kubernetes adds after admission, to the workload and to its ReplicaSets.
const ANNOTATION_RESERVE: usize = 512;
/// etcd's default limit on a request, less its key and the fields that the API server fills in.
const OBJECT_LIMIT: usize = (1536 << 10) - 1024;
/// Left for the workload's own status to grow.
const OBJECT_RESERVE: usize = 4096;

/// What was given up to fit, from the least to the most. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortfall {
    #[error("there is no room for {STATUS}, so waits and outcomes are not recorded; {FIX}")]
    Status,
    #[error("there is room only for a short {LEDGER}, so Events name no keys; {FIX}")]
    KeyNames,
    #[error("there is no room for {LEDGER}, so config changes roll nothing; {FIX}")]
    Ledger,
    #[error(
        "there is no room for {STAMP} on the pod template, so config changes roll nothing; {FIX}"
    )]
    Stamp,
}

const FIX: &str = "shorten the annotations (limit 256 KiB) or the object (limit 1.5 MiB)";

impl Workload {
    /// As much of `wanted` as it has room for, in place of the `live` annotations.
    pub fn fit(
        &self,
        wanted: Annotations,
        live: Option<&Annotations>,
    ) -> (Annotations, Option<Shortfall>) {
        let (annotations, shortfall) = self.room.fit(wanted);
        match live {
            Some(live) if shortfall.is_some() && self.id.is_deployment() => {
                (self.room.blank_dropped(annotations, live), shortfall)
            }
            _ => (annotations, shortfall),
        }
    }
}

impl Room {
    /// As much of `wanted` as fits.
    ///
    /// A ledger goes with its stamp: without the stamp no pod is replaced, and the ledger would
    /// record config that they were never given.
    pub fn fit(&self, wanted: Annotations) -> (Annotations, Option<Shortfall>) {
        if wanted.stamp.as_deref().is_some_and(|stamp| !self.holds_stamp(stamp)) {
            return (Annotations::default(), Some(Shortfall::Stamp));
        }
        let mut annotations = wanted;
        if !self.holds_pins(&annotations) {
            annotations.pins = None;
        }
        if self.holds(&annotations) {
            return (annotations, None);
        }
        annotations.status = None;
        if self.holds(&annotations) {
            return (annotations, Some(Shortfall::Status));
        }
        annotations.ledger = annotations.ledger.as_deref().and_then(without_marks);
        if annotations.ledger.is_some() && self.holds(&annotations) {
            return (annotations, Some(Shortfall::KeyNames));
        }
        annotations.ledger = None;
        (annotations, Some(Shortfall::Ledger))
    }

    /// Writes as empty the annotations that `live` has and `fitted` gave up, if their keys fit.
    ///
    /// A Deployment's annotations are copied to its ReplicaSet and never removed there. A copy that
    /// stayed would overfill the ReplicaSet, and the Deployment would stop making progress.
    pub fn blank_dropped(&self, mut fitted: Annotations, live: &Annotations) -> Annotations {
        let keys = LEDGER.len() + STATUS.len();
        let ledger = fitted.ledger.as_deref().map_or(0, str::len);
        if self.annotations + ledger + keys > ANNOTATION_LIMIT || self.object + keys > OBJECT_LIMIT
        {
            return fitted;
        }
        for (record, live) in
            [(&mut fitted.ledger, &live.ledger), (&mut fitted.status, &live.status)]
        {
            if record.is_none() && live.is_some() {
                *record = Some("".into());
            }
        }
        fitted
    }

    fn holds_stamp(&self, stamp: &str) -> bool {
        let bytes = STAMP.len() + stamp.len();
        self.template_annotations + bytes <= ANNOTATION_LIMIT
            && (self.has_stamp || self.object + bytes <= OBJECT_LIMIT)
    }

    /// Without them, pods read the sources themselves.
    fn holds_pins(&self, annotations: &Annotations) -> bool {
        let bytes = size(STAMP, &annotations.stamp) + size(PINS, &annotations.pins);
        self.template_annotations + bytes <= ANNOTATION_LIMIT && self.object + bytes <= OBJECT_LIMIT
    }

    fn holds(&self, annotations: &Annotations) -> bool {
        let bytes = size(LEDGER, &annotations.ledger) + size(STATUS, &annotations.status);
        // The annotations are JSON inside a JSON string, where a quote takes two bytes.
        bytes == 0
            || (self.annotations + bytes + ANNOTATION_RESERVE <= ANNOTATION_LIMIT
                && self.object + size(PINS, &annotations.pins) + 2 * bytes + OBJECT_RESERVE
                    <= OBJECT_LIMIT)
    }
}

fn size(key: &str, text: &Option<Box<str>>) -> usize {
    text.as_ref().map_or(0, |text| key.len() + text.len())
}

/// The ledger without the marks, which name changed keys and detect nothing.
fn without_marks(text: &str) -> Option<Box<str>> {
    let Stored::Ledger(_) = Stored::parse(Some(text)) else { return None };
    let mut ledger: Value = serde_json::from_str(text).ok()?;
    for entry in ledger.get_mut("sources")?.as_object_mut()?.values_mut() {
        if let Some(entry) = entry.as_object_mut() {
            entry.remove("marks");
        }
    }
    Some(ledger.to_string().into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        change::ledger::Ledger,
        fixtures::{config, deployment, reduce, with_annotations},
    };

    fn wanted() -> Annotations {
        let config = config(&deployment(&["secret/a"]), &[("secret/a", "x=1 y=1 z=1")]);
        let ledger = Some(Ledger::new(&config, Some("s")).encode());
        Annotations {
            stamp: Some("s".into()),
            pins: None,
            ledger,
            status: Some(r#"{"v":1}"#.into()),
        }
    }

    #[test]
    fn the_status_goes_first_then_the_key_names_then_the_ledger() {
        let changed = config(&deployment(&["secret/a"]), &[("secret/a", "x=2 y=1 z=1")]);
        let mut shortfalls = Vec::new();
        for free in (0..1024).rev() {
            let room = Room { annotations: ANNOTATION_LIMIT - free, ..Room::default() };
            let (annotations, shortfall) = room.fit(wanted());
            assert_eq!(annotations.stamp, wanted().stamp);
            assert_eq!(room.fit(annotations.clone()), (annotations.clone(), None));
            if let Some(text) = &annotations.ledger {
                assert!(text.len() < free);
                let ledger = Stored::parse(Some(text)).under(changed.key_id).unwrap();
                assert_eq!(ledger.changes(&changed).len(), 1);
            }
            shortfalls.push(shortfall);
        }
        shortfalls.dedup();
        let expected = [Shortfall::Status, Shortfall::KeyNames, Shortfall::Ledger].map(Some);
        assert_eq!(shortfalls, [&[None], &expected[..]].concat());
    }

    #[test]
    fn no_ledger_is_written_without_its_stamp() {
        let full_template = Room { template_annotations: ANNOTATION_LIMIT, ..Room::default() };
        let full_object = Room { object: OBJECT_LIMIT, ..Room::default() };
        for room in [full_template, full_object] {
            assert_eq!(room.fit(wanted()), (Annotations::default(), Some(Shortfall::Stamp)));
        }
        // Taking it away would restart the pods.
        assert_eq!(Room { has_stamp: true, ..full_object }.fit(wanted()).0.stamp, wanted().stamp);
    }

    #[test]
    fn the_room_does_not_depend_on_the_records_that_are_there() {
        let other = Annotations { ledger: Some("<>".into()), status: None, ..wanted() };
        let [a, b] = [wanted(), other]
            .map(|annotations| reduce(&with_annotations(deployment(&[]), &annotations)).room);
        assert_eq!(a, b);
    }
}
