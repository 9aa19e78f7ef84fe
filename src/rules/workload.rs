//! A workload, reduced to what the rules need.

use std::{fmt, sync::Arc};

use serde_json::Value;

use super::{
    Name,
    digest::Digest,
    json::Lenient,
    kinds::Kind,
    names::{LEDGER, STAMP, STATUS},
    references::{Reference, references},
    settings::{Layer, Place},
    template,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    pub namespace: Name,
    pub name: Name,
    pub kind: Arc<Kind>,
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind.kind.to_lowercase(), self.name)
    }
}

/// The three annotations that restamp writes, as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records {
    pub stamp: Option<Box<str>>,
    pub ledger: Option<Box<str>>,
    pub status: Option<Box<str>>,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub id: WorkloadId,
    pub uid: Name,
    pub resource_version: Name,
    pub deleting: bool,
    /// Another controller owns it.
    pub owned: bool,
    pub settings: Option<Box<Layer>>,
    pub template_settings: Option<Box<Layer>>,
    pub references: Box<[Reference]>,
    pub records: Records,
    pub template: Digest,
}

#[derive(Debug, thiserror::Error)]
#[error("it has no pod template")]
pub struct NoTemplate;

impl Workload {
    pub fn reduce(kind: &Arc<Kind>, object: &Value) -> Result<Self, NoTemplate> {
        let (metadata, template) = (&object["metadata"], object.at(&kind.template));
        if !(is_annotatable(object) && metadata.is_object() && is_annotatable(template)) {
            return Err(NoTemplate);
        }
        let (own, of_template) = (&metadata["annotations"], &template["metadata"]["annotations"]);
        let text = |value: &Value| value.as_str().map(Box::from);
        Ok(Self {
            id: WorkloadId {
                namespace: metadata["namespace"].text().into(),
                name: metadata["name"].text().into(),
                kind: kind.clone(),
            },
            uid: metadata["uid"].text().into(),
            resource_version: metadata["resourceVersion"].text().into(),
            deleting: metadata["deletionTimestamp"].is_string(),
            owned: metadata["ownerReferences"]
                .items()
                .iter()
                .any(|owner| owner["controller"].is_true()),
            settings: Layer::parse(own.pairs(), Place::Workload),
            template_settings: Layer::parse(of_template.pairs(), Place::Template),
            references: references(&template["spec"]),
            records: Records {
                stamp: text(&of_template[STAMP]),
                ledger: text(&own[LEDGER]),
                status: text(&own[STATUS]),
            },
            template: template::fingerprint(template),
        })
    }

    /// Versions of one resource are ordered integers. Where they are not, this is never true.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        let [own, other] =
            [self, other].map(|workload| workload.resource_version.parse::<u128>().ok());
        own.zip(other).is_some_and(|(own, other)| own > other)
    }

    pub fn has_watch(&self) -> bool {
        [&self.settings, &self.template_settings]
            .into_iter()
            .flatten()
            .any(|layer| layer.watch.is_some())
    }
}

/// Whether a patch could put an annotation there, creating maps where they are absent.
fn is_annotatable(object: &Value) -> bool {
    let is_map_or_absent = |value: &Value| value.is_object() || value.is_null();
    object.is_object()
        && is_map_or_absent(&object["metadata"])
        && is_map_or_absent(&object["metadata"]["annotations"])
}
