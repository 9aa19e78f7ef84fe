//! The stamps and pins that a workload has had before.

use std::{cmp::Reverse, collections::HashMap};

use serde_json::Value;

use crate::{
    cli::survey::Survey,
    cluster::resource::Resource,
    model::{
        Name,
        change::status::Status,
        json::{Lenient, parse_object},
        names::{PINS, STAMP},
        workload::{Workload, controller, pins::Pins},
    },
    ops::Result,
};

/// Where Deployments, Argo Rollouts and DeploymentConfigs number their revisions.
const NUMBERS: [&str; 3] = [
    "deployment.kubernetes.io/revision",
    "rollout.argoproj.io/revision",
    "openshift.io/deployment-config.latest-version",
];

/// What restamp had put on one revision's pod template.
#[derive(Clone)]
pub struct Earlier {
    pub stamp: Option<Box<str>>,
    pub pins: Pins,
}

/// By the uid of their workload, each with its number.
pub struct Revisions(HashMap<Name, Vec<(u64, Earlier)>>);

impl Revisions {
    pub async fn read(survey: &Survey) -> Result<Self> {
        let mut all: HashMap<Name, Vec<_>> = HashMap::new();
        for resource in [
            Resource::REPLICA_SETS,
            Resource::CONTROLLER_REVISIONS,
            Resource::REPLICATION_CONTROLLERS,
        ] {
            let reduce = |json: &[u8]| reduce(&parse_object(json)?);
            for (owner, revision) in
                survey.reduced(&resource, survey.namespace.as_deref(), None, reduce).await?.1
            {
                all.entry(owner).or_default().push(revision);
            }
        }
        for revisions in all.values_mut() {
            revisions.sort_by_key(|(number, _)| Reverse(*number));
        }
        Ok(Self(all))
    }

    /// Those with another stamp than the present, the likeliest first: what restamp itself would go
    /// back to, which skips revisions that never became healthy, and then the newest.
    pub fn of(&self, workload: &Workload) -> Vec<Earlier> {
        let last = Status::parse(workload.annotations.status.as_deref())
            .last
            .filter(|last| last.stamp == workload.annotations.stamp);
        let before = last
            .and_then(|last| last.before)
            .map(|before| Earlier { stamp: before.stamp, pins: Pins::parse(Some(&before.pins)) });
        let owner = &workload.referrer.as_deref().unwrap_or(workload).uid;
        let kept = self.0.get(owner).into_iter().flatten().map(|(_, Earlier { stamp, pins })| {
            let pins = workload.annotations.pins_of(stamp.as_deref(), pins.encode().as_deref());
            Earlier { stamp: stamp.clone(), pins }
        });
        before
            .into_iter()
            .chain(kept)
            .filter(|earlier| earlier.stamp != workload.annotations.stamp)
            .collect()
    }
}

fn reduce(object: &Value) -> Option<(Name, (u64, Earlier))> {
    let stored = if object["data"].is_object() { &object["data"] } else { object };
    let annotations = &stored["spec"]["template"]["metadata"]["annotations"];
    let number = object["revision"].count().or_else(|| {
        NUMBERS.iter().find_map(|key| object["metadata"]["annotations"][key].count())
    })?;
    let earlier = Earlier {
        stamp: annotations[STAMP].as_str().map(Box::from),
        pins: Pins::parse(annotations[PINS].as_str()),
    };
    Some((controller(object)["uid"].as_str()?.into(), (number, earlier)))
}
