//! Why a new stamp would not replace a workload's pods.

use serde_json::Value;

use crate::model::json::Lenient;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stall {
    #[error("it has no replicas")]
    NoReplicas,
    #[error("it is paused; resume it")]
    Paused,
    #[error(
        "its update strategy is OnDelete; delete its pods, or set restamp.dev/on-change: evict"
    )]
    OnDelete,
    #[error("its update strategy has a partition; lower it to 0")]
    Partition,
    #[error(
        "it has no ConfigChange trigger, so a new stamp restarts nothing; add one to spec.triggers"
    )]
    NoTrigger,
    #[error(
        "it updates pods in place, so a new stamp restarts nothing; use ReCreate, or restamp.dev/on-change: evict"
    )]
    InPlace,
    #[error(
        "it names its revision, so Knative would refuse a new stamp; remove spec.template.metadata.name"
    )]
    NamedRevision,
    #[error(
        "its traffic goes to a named revision, which keeps the old config; send it to latestRevision"
    )]
    NamedTraffic,
    #[error("its release is paused at a step; promote it")]
    Promotion,
}

impl Stall {
    /// The workload will look up to date while its pods are not, so its owner has to be told.
    pub fn is_silent(self) -> bool {
        matches!(self, Self::NoTrigger | Self::InPlace | Self::NamedRevision | Self::NamedTraffic)
    }
}

/// Looks at a workload's `spec`.
pub type Check = fn(&Value) -> Option<Stall>;

/// A CloneSet has had these fields at both levels.
fn strategy_levels(spec: &Value) -> [&Value; 2] {
    [&spec["updateStrategy"], &spec["updateStrategy"]["rollingUpdate"]]
}

pub fn update_strategy(spec: &Value) -> Option<Stall> {
    let holds_back = |partition: &Value| {
        partition
            .as_u64()
            .or_else(|| partition.text().trim_end_matches('%').parse().ok())
            .is_some_and(|n| n > 0)
    };
    strategy_levels(spec).into_iter().find_map(|level| {
        let on_delete = (level["type"] == "OnDelete").then_some(Stall::OnDelete);
        let paused = level["paused"].is_true().then_some(Stall::Paused);
        on_delete.or(paused).or(holds_back(&level["partition"]).then_some(Stall::Partition))
    })
}

pub fn in_place(spec: &Value) -> Option<Stall> {
    let [outer, inner] = strategy_levels(spec);
    [&outer["type"], &inner["podUpdatePolicy"]]
        .iter()
        .any(|how| how.text().starts_with("InPlace"))
        .then_some(Stall::InPlace)
}

/// Absent, the list defaults to a ConfigChange trigger.
pub fn triggers(spec: &Value) -> Option<Stall> {
    spec["triggers"]
        .as_array()?
        .iter()
        .all(|trigger| trigger["type"] != "ConfigChange")
        .then_some(Stall::NoTrigger)
}

pub fn revision_name(spec: &Value) -> Option<Stall> {
    (!spec["template"]["metadata"]["name"].text().is_empty()).then_some(Stall::NamedRevision)
}

pub fn named_traffic(spec: &Value) -> Option<Stall> {
    let is_named =
        |target: &Value| target["revisionName"].is_string() && target["percent"].count() > Some(0);
    spec["traffic"].items().iter().any(is_named).then_some(Stall::NamedTraffic)
}
