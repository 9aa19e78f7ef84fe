//! What the command line shows of a workload's pins.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{output::counted, survey::Survey, target::Subject};
use crate::{
    cluster::resource::Resource,
    model::{
        Name,
        change::status::Status,
        json::parse_object,
        workload::{Workload, pins::Pins, pod::Pod},
    },
    ops::Result,
};

/// For each workload, how many of its pods read a source that it pins.
#[derive(Default)]
pub struct UnpinnedPods(BTreeMap<Subject, usize>);

impl UnpinnedPods {
    /// It lists pods only if some workload is pinned.
    pub async fn read(survey: &Survey, workloads: &[Workload]) -> Result<Self> {
        let mut found = Self::default();
        let counts = workloads.iter().map(|it| (runner(it), it.annotations.present_pins().0.len()));
        let pinned: BTreeMap<Subject, usize> = counts.filter(|(_, count)| *count > 0).collect();
        if pinned.is_empty() {
            return Ok(found);
        }
        let owner_if_unpinned = move |json: &[u8]| {
            let pod = Pod(parse_object(json)?);
            let (kind, name) = pod.owner()?;
            let owner =
                Subject { namespace: pod.namespace().into(), kind: kind.into(), name: name.into() };
            (!pod.is_leaving() && pod.copies().len() < *pinned.get(&owner)?).then_some(owner)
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

fn runner(workload: &Workload) -> Subject {
    Subject::from(&workload.referrer.as_deref().unwrap_or(workload).id)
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
        let Pins(pins) = workload.annotations.present_pins();
        Self {
            pins: pins.into_iter().map(|(source, copy)| (source.to_string(), copy)).collect(),
            unpinned_pods: unpinned.0.get(&runner(workload)).copied(),
        }
    }

    /// Where its pods are not protected as its settings say.
    pub fn notes(&self, status: &Status) -> impl Iterator<Item = String> {
        let unprotected = status.unprotected.as_ref().map(|why| format!("unprotected: {why}"));
        let unpinned = self.unpinned_pods.map(|count| {
            format!("{} unpinned, and so unprotected until replaced", counted(count, "pod"))
        });
        unprotected.into_iter().chain(unpinned)
    }
}
