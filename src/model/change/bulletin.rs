//! What the leader knows of one namespace, and that namespace's workloads cannot say themselves.
//!
//! The leader keeps it on a Lease in that namespace, which the role `view` may read. So a team needs
//! no right in restamp's own namespace, and learns nothing about any other.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::brake::Terms;
use crate::model::{
    Name,
    digest::Tag,
    lease::{
        backlog::{Backlog, tag},
        self_check::SelfCheck,
    },
    source_id::SourceKind,
    text::clipped,
    workload::{Workload, kinds::Kind},
};

/// The same for every installation, since only one acts in a namespace.
pub const LEASE: &str = "status.restamp.dev";
pub const ANNOTATION: &str = "restamp.dev/bulletin";

/// What [`Unwritten::Unrecorded`] means, and its fix.
pub const UNRECORDED: &str = "another webhook would change the pod template on any write, so restamp keeps its annotations in memory until the next rollout; to have them stored, exempt restamp's account in that webhook";

/// These three keep a bulletin within the 256 KiB of an object's annotations.
const MAX_WORKLOADS: usize = 5000;
const MAX_GROUPS: usize = 100;
const MAX_TEXT: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bulletin {
    /// The installation that acts here, and its own namespace.
    pub installation: Name,
    pub home: Name,
    /// Of this namespace's workloads alone.
    pub backlog: Backlog,
    /// The kinds of workload that restamp cannot list, as `plural.group`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unlisted: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unwritten: Vec<Group>,
    /// The administrator's pauses that cover this namespace or a workload in it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pauses: BTreeMap<String, Terms>,
    pub self_check: SelfCheck,
    /// The soak of a workload that sets none, or zero if restamp follows no rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<SignedDuration>,
    /// Whether a workload that does not say has a first pod. Absent if none can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_pod: Option<bool>,
}

/// Why a workload's own annotations do not say all that the leader knows. The gravest comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Unwritten {
    /// Its writes keep failing.
    WriteRefused { message: String },
    /// Writing its annotations would have rolled it, so they are in the leader's memory.
    Unrecorded,
    /// A change is settling, and a write now could conflict with a deployment tool's.
    QuietPeriod { message: String, since: Timestamp, until: Timestamp },
    /// A reason from a later release.
    #[serde(other)]
    Unknown,
}

/// The workloads that have the same reason, as the readers of one change do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Group {
    #[serde(flatten)]
    unwritten: Unwritten,
    workloads: BTreeSet<Tag>,
}

/// Collects the workloads of one namespace whose annotations are behind.
#[derive(Default)]
pub struct Draft {
    behind: BTreeSet<Tag>,
    groups: BTreeMap<Unwritten, BTreeSet<Tag>>,
}

impl Draft {
    pub fn add(&mut self, workload: Tag, mut why: Option<Unwritten>) {
        if let Some(Unwritten::WriteRefused { message } | Unwritten::QuietPeriod { message, .. }) =
            &mut why
        {
            *message = clipped(message, MAX_TEXT);
        }
        self.behind.insert(workload);
        if let Some(why) = why {
            self.groups.entry(why).or_default().insert(workload);
        }
    }

    /// A workload whose reason finds no room is still listed as behind, and so is never `current`.
    pub fn finish(self) -> Bulletin {
        let mut groups =
            self.groups.into_iter().map(|(unwritten, workloads)| Group { unwritten, workloads });
        let mut unwritten: Vec<Group> = groups.by_ref().take(MAX_GROUPS).collect();
        let refused =
            groups.filter(|group| matches!(group.unwritten, Unwritten::WriteRefused { .. }));
        let message = "restamp cannot write it; its WriteRefused Event says why".into();
        let workloads = refused.flat_map(|group| group.workloads).collect();
        unwritten.push(Group { unwritten: Unwritten::WriteRefused { message }, workloads });
        let mut room = MAX_WORKLOADS;
        for group in &mut unwritten {
            group.workloads = group.workloads.iter().copied().take(room).collect();
            room -= group.workloads.len();
        }
        unwritten.retain(|group| !group.workloads.is_empty());
        let workloads = Some(self.behind).filter(|behind| behind.len() <= MAX_WORKLOADS);
        let backlog = Backlog { workloads, ..Backlog::default() };
        Bulletin { backlog, unwritten, ..Bulletin::default() }
    }
}

pub fn kind_name(kind: &Kind) -> String {
    format!("{}.{}", kind.plural, kind.group)
}

impl Bulletin {
    pub fn unwritten(&self, uid: &str) -> Option<&Unwritten> {
        let tag = tag(uid);
        let group = self.unwritten.iter().find(|group| group.workloads.contains(&tag))?;
        Some(&group.unwritten)
    }

    /// Whether a workload's annotations account for all that the leader has seen, these versions of its
    /// sources included.
    pub fn vouches_for(&self, workload: &Workload, versions: &[(SourceKind, u64)]) -> bool {
        self.backlog.covers(&workload.uid, versions)
            && !self.unlisted.contains(&kind_name(&workload.id.kind))
    }

    /// Whether it says the same but for its time and versions, which move all the time.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        let backlog =
            Backlog { workloads: self.backlog.workloads.clone(), ..other.backlog.clone() };
        Self { backlog, ..self.clone() } == *other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(message: String) -> Option<Unwritten> {
        Some(Unwritten::WriteRefused { message })
    }

    #[test]
    fn the_largest_bulletin_fits_an_annotation_and_vouches_for_nobody_that_it_leaves_out() {
        for count in [MAX_WORKLOADS, 2 * MAX_WORKLOADS] {
            let mut draft = Draft::default();
            for n in 0..count {
                draft.add(
                    tag(&n.to_string()),
                    refused(format!("{n} {}", "\"".repeat(2 * MAX_TEXT))),
                );
            }
            let bulletin = draft.finish();
            let text = serde_json::to_string(&bulletin).unwrap();
            assert!(text.len() < 200 << 10, "{}", text.len());
            assert_eq!(serde_json::from_str::<Bulletin>(&text).unwrap(), bulletin);
            let uids = || (0..count).map(|n| n.to_string());
            assert!(uids().all(|uid| !bulletin.backlog.is_done_with(&uid)));
            let told = uids().filter(|uid| bulletin.unwritten(uid).is_some());
            assert_eq!(told.count(), MAX_WORKLOADS);
        }
    }

    #[test]
    fn a_reason_from_a_later_release_costs_the_others_nothing() {
        let [a, b] = ["a", "b"].map(tag);
        let text = serde_json::json!({"unwritten": [
            {"reason": "eclipse", "workloads": [a]},
            {"reason": "unrecorded", "workloads": [b]},
        ]});
        let bulletin: Bulletin = serde_json::from_value(text).unwrap();
        assert_eq!(bulletin.unwritten("b"), Some(&Unwritten::Unrecorded));
    }
}
