//! How far the leader has got. The command line tells by it a workload that is current from one whose
//! change restamp has yet to record, and the next leader has no doubt of the writes that it covers.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{digest::Tag, source_id::SourceKind};

pub const ANNOTATION: &str = "restamp.dev/backlog";
/// More would make each renewal of the Lease large.
pub const MAX_WORKLOADS: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    /// When this was so, on the leader's clock.
    pub at: Timestamp,
    /// The [`tag`]s of the workloads whose annotations are behind what it has seen. `None` if any may be.
    pub workloads: Option<BTreeSet<Tag>>,
    /// The resource versions that its watches have reached.
    pub config_maps: u64,
    pub secrets: u64,
}

/// It is made from a workload's uid, so that the Lease gives away no name.
pub fn tag(uid: &str) -> Tag {
    Tag::of([uid])
}

impl Backlog {
    pub fn has_seen(&self, kind: SourceKind, version: u64) -> bool {
        version <= if kind == SourceKind::Secret { self.secrets } else { self.config_maps }
    }

    /// Whether a workload's annotations, if read from now on, account for these versions of its sources.
    pub fn covers(&self, uid: &str, versions: &[(SourceKind, u64)]) -> bool {
        self.is_done_with(uid) && versions.iter().all(|(kind, at)| self.has_seen(*kind, *at))
    }

    pub fn is_done_with(&self, uid: &str) -> bool {
        self.workloads.as_ref().is_some_and(|behind| !behind.contains(&tag(uid)))
    }
}
