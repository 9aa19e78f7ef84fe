//! How far a workload's rollout has come, read from its status.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Kind, Promotion, Stall, steps};
use crate::model::{Name, json::Lenient, settings::values::trimmed};

/// Where a kind reports on its rollouts.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Fields {
    #[serde(deserialize_with = "path")]
    pub desired: Option<Vec<Name>>,
    #[serde(deserialize_with = "path")]
    pub updated: Option<Vec<Name>>,
    #[serde(deserialize_with = "path")]
    pub ready: Option<Vec<Name>>,
    #[serde(deserialize_with = "path")]
    pub total: Option<Vec<Name>>,
    #[serde(deserialize_with = "path")]
    pub observed_generation: Option<Vec<Name>>,
    #[serde(deserialize_with = "path")]
    pub paused: Option<Vec<Name>>,
    /// The type of a condition that is True once a rollout has finished, and False if it failed.
    pub condition: Option<Name>,
}

fn path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Name>>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.map(|text| steps(trimmed(&text))).filter(|steps| !steps.is_empty()))
}

impl Fields {
    pub fn replicas() -> Self {
        Self {
            total: Some(steps("status.replicas")),
            paused: Some(steps("spec.paused")),
            ..Self::counting([
                "spec.replicas",
                "status.updatedReplicas",
                "status.availableReplicas",
            ])
        }
    }

    pub fn nodes() -> Self {
        Self::counting([
            "status.desiredNumberScheduled",
            "status.updatedNumberScheduled",
            "status.numberAvailable",
        ])
    }

    pub fn condition(name: &str) -> Self {
        Self { condition: Some(name.into()), ..Self::observed() }
    }

    fn counting(paths: [&str; 3]) -> Self {
        let [desired, updated, ready] = paths.map(|path| Some(steps(path)));
        Self { desired, updated, ready, ..Self::observed() }
    }

    fn observed() -> Self {
        Self { observed_generation: Some(steps("status.observedGeneration")), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Its kind says how to tell a finished rollout.
    pub is_known: bool,
    /// How many pods it should have, where its kind says.
    pub desired: Option<u64>,
    /// Its controller has seen the present spec, so the rest is about that.
    pub is_observed: bool,
    /// Every pod that it should have is up to date and available, and no other is left.
    pub is_complete: bool,
    /// No pod of an earlier template is left, as far as its kind tells.
    pub is_replaced: bool,
    /// Pods of an earlier template are left. A pod that is only missing or stopping does not count.
    pub is_rolling: bool,
    /// Its strategy replaces pods a few at a time.
    pub is_gradual: bool,
    /// Its strategy adds pods before it takes any down.
    pub may_surge: bool,
    /// Its pods: all, up to date and available. They change whenever one comes, goes or breaks.
    pub counts: Counts,
    /// The fewest available pods that its strategy allows, and at least one.
    pub least_ready: u32,
    /// Its controller cannot create pods, as under a full quota or with an invalid spec.
    pub is_refused: bool,
    /// When its own controller gave up on a rollout.
    pub failed_at: Option<Timestamp>,
    pub stall: Option<Stall>,
    /// Argo Rollouts or Flagger decides whether its releases succeed.
    pub is_judged: bool,
    /// The release that they have yet to promote.
    pub promotion: Option<Promotion>,
    /// That release is known to differ from the stable one in its stamp alone.
    pub is_config_only: bool,
    /// Each of its releases stops for a person.
    pub needs_promotion: bool,
}

/// A workload's pods, as its status counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counts {
    pub total: u32,
    pub updated: u32,
    pub ready: u32,
}

impl Health {
    pub fn of(kind: &Kind, object: &Value) -> Self {
        let fields = &kind.rollout;
        // Go leaves out a zero, and an absent spec.replicas means one.
        let count = |path: &Option<Vec<Name>>| {
            path.as_ref().map(|path| {
                object.at(path).count().unwrap_or(u64::from(*path == ["spec", "replicas"]))
            })
        };
        let condition = |name: &str| {
            object["status"]["conditions"].items().iter().find(|found| found["type"] == name)
        };
        let desired = count(&fields.desired);
        let wanted = desired.unwrap_or(1);
        let signs = [
            count(&fields.updated).map(|updated| updated >= wanted),
            count(&fields.ready).map(|ready| ready >= wanted),
            count(&fields.total).zip(desired).map(|(total, desired)| total <= desired),
            fields
                .condition
                .as_ref()
                .map(|name| condition(name).is_some_and(|found| found["status"] == "True")),
        ];
        let failure = condition(fields.condition.as_deref().unwrap_or("Progressing"))
            .filter(|found| found["status"] == "False");
        let is_paused = fields.paused.as_ref().is_some_and(|path| object.at(path).is_true());
        let stall = kind
            .stalls
            .iter()
            .find_map(|check| check(&object["spec"]))
            .or(is_paused.then_some(Stall::Paused));
        let is_known = signs.iter().any(Option::is_some);
        let is_complete = is_known && signs.into_iter().flatten().all(|sign| sign);
        let (total, updated) = (count(&fields.total).or(desired), count(&fields.updated));
        let [total_pods, updated_pods, ready] = [total, updated, count(&fields.ready)]
            .map(|count| count.unwrap_or_default().try_into().unwrap_or(u32::MAX));
        let is_replaced = total
            .zip(updated)
            .map_or(is_complete || !is_known, |(total, updated)| updated >= total);
        let (spec, status) = (&object["spec"], &object["status"]);
        let strategy =
            if spec["strategy"].is_object() { &spec["strategy"] } else { &spec["updateStrategy"] };
        let is_settled = match status["currentNumberScheduled"].count() {
            Some(scheduled) => updated >= Some(scheduled),
            None => {
                status["currentRevision"].as_str().is_some_and(|it| status["updateRevision"] == it)
            }
        };
        let is_per_node = status["desiredNumberScheduled"].is_number();
        let health = Self {
            is_replaced,
            is_rolling: !(is_replaced || is_settled),
            is_gradual: strategy["type"] == "RollingUpdate",
            may_surge: surge(strategy, wanted) > 0,
            counts: Counts { total: total_pods, updated: updated_pods, ready },
            least_ready: least_ready(strategy, wanted, is_per_node),
            is_refused: ["ReplicaFailure", "InvalidSpec"]
                .into_iter()
                .any(|name| condition(name).is_some_and(|found| found["status"] == "True")),
            is_known,
            desired,
            is_observed: count(&fields.observed_generation)
                .is_none_or(|observed| Some(observed) >= object["metadata"]["generation"].count()),
            is_complete,
            failed_at: failure.and_then(|found| {
                ["lastUpdateTime", "lastTransitionTime"]
                    .iter()
                    .find_map(|time| found[time].text().parse().ok())
            }),
            stall: stall
                .filter(|stall| stall.is_silent())
                .or((wanted == 0).then_some(Stall::NoReplicas))
                .or(stall),
            ..Self::default()
        };
        if kind.is_argo_rollout() {
            health.under_argo(object)
        } else if kind.is_knative_service() {
            health.of_knative_service(object)
        } else {
            health
        }
    }

    /// Whether its counts show that a pod of its present template is available.
    pub fn has_new_ready_pod(&self) -> bool {
        self.is_replaced && self.counts.ready > 0
    }

    /// It has running pods, and all of them are fine.
    pub fn is_sound(&self) -> bool {
        self.is_complete && self.stall != Some(Stall::NoReplicas)
    }
}

/// A number of pods, or a percentage of `desired`.
fn pod_count(limit: &Value, desired: u64, rounds_up: bool) -> Option<u64> {
    let percent = limit.text().strip_suffix('%').and_then(|number| number.parse::<u64>().ok());
    let share =
        |hundredths: u64| if rounds_up { hundredths.div_ceil(100) } else { hundredths / 100 };
    percent.map(|percent| share(desired.saturating_mul(percent))).or(limit.as_u64())
}

fn surge(strategy: &Value, desired: u64) -> u64 {
    pod_count(&strategy["rollingUpdate"]["maxSurge"], desired, true).unwrap_or_default()
}

/// A DaemonSet's percentage rounds up, and the others' down. With no surge, one pod may always go.
fn least_ready(strategy: &Value, desired: u64, is_per_node: bool) -> u32 {
    let unavailable = match &strategy["rollingUpdate"]["maxUnavailable"] {
        _ if strategy["type"] == "Recreate" => desired,
        limit => pod_count(limit, desired, is_per_node).unwrap_or(1),
    };
    let unavailable = unavailable.max((surge(strategy, desired) == 0).into());
    desired.saturating_sub(unavailable).max(1).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::workload::kinds::Kinds;

    fn health(kind: &str, spec: Value, status: Value) -> Health {
        let kinds = Kinds::built_in();
        let kind = kinds.iter().find(|row| row.kind == kind).unwrap();
        Health::of(kind, &json!({"metadata": {"generation": 2}, "spec": spec, "status": status}))
    }

    #[test]
    fn a_rollout_is_complete_only_when_no_old_or_unready_pod_is_left() {
        for (total, updated, available, expected) in
            [(2, 2, 2, true), (3, 2, 2, false), (2, 1, 2, false), (2, 2, 1, false)]
        {
            let status = json!({"replicas": total, "updatedReplicas": updated, "availableReplicas": available});
            assert_eq!(health("Deployment", json!({"replicas": 2}), status).is_complete, expected);
        }
    }

    #[test]
    fn a_strategy_is_rounded_as_its_own_controller_rounds_it() {
        for (kind, surge, unavailable, expected) in [
            ("Deployment", json!("1%"), json!("25%"), (true, 3)),
            ("Deployment", json!(0), json!("25%"), (false, 2)),
            ("DaemonSet", json!(0), json!("40%"), (false, 1)),
            ("DaemonSet", json!(1), json!(0), (true, 3)),
        ] {
            let limits = json!({"maxSurge": surge, "maxUnavailable": unavailable});
            let spec = json!({"replicas": 3, "strategy": {"rollingUpdate": limits}});
            let nodes = (kind == "DaemonSet").then_some(3);
            let found = health(kind, spec, json!({"desiredNumberScheduled": nodes}));
            assert_eq!((found.may_surge, found.least_ready), expected, "{kind} {limits}");
        }
    }

    #[test]
    fn a_generation_is_read_as_a_number_or_as_text() {
        for (observed, expected) in
            [(json!(2), true), (json!("2"), true), (json!("1"), false), (json!(null), false)]
        {
            assert_eq!(
                health("Rollout", json!({}), json!({"observedGeneration": observed})).is_observed,
                expected
            );
        }
    }

    #[test]
    fn each_way_of_not_moving_is_recognised() {
        for (kind, spec, expected) in [
            ("Deployment", json!({}), None),
            ("Deployment", json!({"replicas": 0, "paused": true}), Some(Stall::NoReplicas)),
            ("Deployment", json!({"paused": true}), Some(Stall::Paused)),
            ("StatefulSet", json!({"updateStrategy": {"type": "OnDelete"}}), Some(Stall::OnDelete)),
            ("StatefulSet", json!({"updateStrategy": {"rollingUpdate": {"partition": 0}}}), None),
            (
                "StatefulSet",
                json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
                Some(Stall::Partition),
            ),
            ("CloneSet", json!({"updateStrategy": {"partition": "20%"}}), Some(Stall::Partition)),
            (
                "CloneSet",
                json!({"updateStrategy": {"type": "InPlaceIfPossible"}}),
                Some(Stall::InPlace),
            ),
            ("DeploymentConfig", json!({}), None),
            ("DeploymentConfig", json!({"triggers": []}), Some(Stall::NoTrigger)),
            (
                "Service",
                json!({"template": {"metadata": {"name": "v2"}}}),
                Some(Stall::NamedRevision),
            ),
        ] {
            assert_eq!(health(kind, spec.clone(), json!({})).stall, expected, "{kind} {spec}");
        }
    }
}
