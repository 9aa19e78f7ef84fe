//! A ConfigChange: the record of one change to a source, and of how it went for each reader.
//!
//! It names keys and never holds a value. src/model/README.md describes it.

use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Name, digest::Tag};

pub const API_VERSION: &str = "restamp.dev/v1alpha1";
pub const KIND: &str = "ConfigChange";

/// The fixes for a missing CRD, and for a missing right to its objects.
pub const INSTALL_CRD: &str =
    "install it with this release's chart (helm upgrade) or manifests (kubectl apply -k)";
pub const RESTORE_ROLES: &str =
    "apply this release's manifests or chart, which have the roles for them";

/// The bounds that keep a record small, whatever the number of readers.
pub const MAX_READERS: usize = 20;
pub const MAX_VALUES: usize = 256;
pub const MAX_INTERVENTIONS: usize = 20;

/// Stands in for the keys of a change where they are not known.
pub const ANY_KEY: &str = "*";

/// As it is stored, but for `apiVersion` and `kind`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct ConfigChange {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Progress,
}

/// A record as the API server may have it. Velero restores objects without their status.
#[derive(Deserialize)]
struct Stored {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Progress,
}

impl From<Stored> for ConfigChange {
    fn from(Stored { metadata, spec, mut status }: Stored) -> Self {
        if status == Progress::default() {
            status = Progress { phase: Phase::Unknown, observed: spec.time, ..status };
        }
        Self { metadata, spec, status }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Metadata {
    pub namespace: Name,
    pub name: Name,
}

/// What changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Such as `configmap/app`.
    pub source: Name,
    #[serde(default)]
    pub keys: Vec<Name>,
    /// When the source was written.
    pub time: Timestamp,
    /// The field manager that wrote it.
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    pub manager: Name,
    /// The source's resource version.
    #[serde(default)]
    pub source_version: u64,
}

/// How far the change has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub phase: Phase,
    /// One line for people.
    pub message: String,
    pub conditions: Vec<Condition>,
    /// When restamp first saw the change.
    pub observed: Timestamp,
    /// The group whose namespaces share its canaries and halts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Name>,
    /// A notification of its halt, or of the halt's end, has yet to be sent. A new leader sends it.
    #[serde(skip_serializing_if = "Not::not")]
    pub unannounced: bool,
    /// Of all readers, as of the record's last write.
    pub counts: Tally,
    /// At most [`MAX_READERS`]: the failed first, then canaries, then the rest.
    pub readers: Vec<Reader>,
    pub values: Vec<Value>,
    pub interventions: Vec<Intervention>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// No reader has started.
    #[default]
    Waiting,
    Canary,
    Spreading,
    Complete,
    Halted,
    /// Its keys got new values before it was complete.
    Superseded,
    /// Its keys went back to the values that they had before, and it had failed.
    RolledBack,
    /// The record has lost its status, or is from a later release.
    #[serde(other)]
    Unknown,
}

/// A standard condition: `Progressing`, `Complete` or `Halted`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: Name,
    pub status: Name,
    pub reason: Name,
    pub message: String,
    pub last_transition_time: Timestamp,
}

/// Readers by outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub readers: usize,
    pub waiting: usize,
    pub trying: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub unproven: usize,
}

/// One workload that reads a changed key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reader {
    /// Such as `deployment/web`.
    pub workload: Name,
    pub outcome: ReaderOutcome,
    /// For one that failed, its pod's own reason. For one that waits, the wait reason.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// When its rollout began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub canary: bool,
    /// An earlier value of the same key had broken it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub repair: bool,
    /// Stands for the images that tried it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<Tag>,
    #[serde(default, skip_serializing_if = "super::timeline::is_zero")]
    pub wave: i32,
    /// The ids of the values that it took. Empty if it took them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Tag>,
}

/// How a change went for one reader. The order is that in which a record lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ReaderOutcome {
    Failed,
    Trying,
    /// It failed, and has since stayed healthy on the same value.
    Recovered,
    /// It failed, and the value was not to blame: the old config failed too, or a revert of another cured it.
    Cleared,
    Succeeded,
    Waiting,
    /// It has the change, and showed nothing about it.
    #[serde(other)]
    Unproven,
}

/// The new value of one key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    pub key: Name,
    /// The same for every reader in the namespace. A release names it.
    pub id: Tag,
    /// The same for an equal value in every namespace of a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<Tag>,
    /// The id of the value that it replaced, where known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Tag>,
    /// How many readers have stayed healthy on it.
    #[serde(default, skip_serializing_if = "super::timeline::is_zero")]
    pub succeeded: usize,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub halted: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub released: bool,
    /// The key has had another value since.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub superseded: bool,
}

/// A pause, a release or a rollback that touched the change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervention {
    /// `Pause`, `Release` or `Rollback`.
    pub r#type: Name,
    pub message: String,
    pub time: Timestamp,
}
