//! What the command line shows of a workload's pins.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{output::counted, survey::Survey, target::Subject};
use crate::{
    cluster::resource::Resource,
    model::{
        Name,
        change::status::{PinChange, Status},
        json::parse_object,
        workload::{Workload, pins::Pins, pod::Pod},
    },
    ops::Result,
};

/// For each workload, how many of its pods have pins and read a source all the same.
#[derive(Default)]
pub struct UnpinnedPods(BTreeMap<Subject, usize>);

impl UnpinnedPods {
    /// It lists pods only if some workload is pinned.
    pub async fn read(survey: &Survey, workloads: &[Workload]) -> Result<Self> {
        let mut found = Self::default();
        if workloads.iter().all(|workload| workload.annotations.pins.is_none()) {
            return Ok(found);
        }
        let owner_if_unpinned = |json: &[u8]| {
            let pod = Pod(parse_object(json)?);
            let (kind, name) = pod.owner()?;
            let is_unpinned =
                !pod.is_leaving() && pod.copies().len() < Pins::parse(pod.pins()).0.len();
            is_unpinned.then(|| Subject {
                namespace: pod.namespace().into(),
                kind: kind.into(),
                name: name.into(),
            })
        };
        for owner in survey
            .reduced(&Resource::PODS, survey.namespace.as_deref(), None, owner_if_unpinned)
            .await?
            .1
        {
            *found.0.entry(owner).or_default() += 1;
        }
        Ok(found)
    }
}

/// It adds nothing to the row of a workload that is not pinned.
#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pinned {
    /// The name of each source's copy.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unpinned_pods: Option<usize>,
}

impl Pinned {
    pub fn of(workload: &Workload, unpinned: &UnpinnedPods) -> Self {
        let Pins(pins) = Pins::parse(workload.annotations.pins.as_deref());
        let owner = Subject::from(&workload.referrer.as_deref().unwrap_or(workload).id);
        Self {
            pins: pins.into_iter().map(|(source, copy)| (source.to_string(), copy)).collect(),
            unpinned_pods: unpinned.0.get(&owner).copied(),
        }
    }

    /// Where its pods are not protected as its settings say.
    pub fn notes(&self, status: &Status) -> impl Iterator<Item = String> {
        let change = match status.pinning {
            Some(PinChange::Begins) => Some("pinning takes effect with its next rollout"),
            Some(PinChange::Ends) => Some("it stays pinned until its next rollout"),
            Some(PinChange::Unknown) | None => None,
        };
        let unpinned = self
            .unpinned_pods
            .map(|count| format!("{} unpinned, reading the sources live", counted(count, "pod")));
        change.map(String::from).into_iter().chain(unpinned)
    }
}
