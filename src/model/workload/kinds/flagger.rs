//! Where a release of Flagger's stands, read from the workloads alone. restamp does not read Canaries.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::{Health, Promotion, Stall};
use crate::model::{
    json::Lenient,
    names::{FLAGGER_SUFFIX, PINS, STAMP},
};

/// The node selector with which Flagger stops the pods of a DaemonSet. It is no part of a release.
pub const SCALE_TO_ZERO: &str = "flagger.app/scale-to-zero";
/// On a Knative Service: the revision that Flagger last promoted.
const PRIMARY_REVISION: &str = "flagger.app/primary-revision";
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// The labels and annotations of a pod template that Flagger copies to the primary, as hashes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodMetadata {
    entries: Box<[u32]>,
    /// Of the annotation that `kubectl rollout restart` sets.
    restart: u32,
}

impl PodMetadata {
    pub fn of(template: &Value) -> Self {
        let metadata = &template["metadata"];
        let is_copied = |key: &str| {
            ![STAMP, PINS, RESTARTED_AT, "flagger-id"].contains(&key)
                && !key.contains("toolkit.fluxcd.io")
        };
        let labels = metadata["labels"].pairs();
        let labels = labels.map(|(key, value)| (0, key, value.trim_end_matches(FLAGGER_SUFFIX)));
        let annotations = metadata["annotations"].pairs().map(|(key, value)| (1, key, value));
        let copied = labels.chain(annotations).filter(|(_, key, _)| is_copied(key));
        let mut entries: Box<[u32]> = copied.map(hash).collect();
        entries.sort_unstable();
        Self { entries, restart: hash(metadata["annotations"][RESTARTED_AT].text()) }
    }

    /// Whether a target's is in its primary. Others annotate and restart primaries too, so what only the
    /// primary has shows a release only while Flagger `runs` the target's pods.
    pub fn is_promoted_to(&self, primary: &Self, runs: bool) -> bool {
        if runs {
            return self == primary;
        }
        self.entries.iter().all(|entry| primary.entries.binary_search(entry).is_ok())
    }
}

fn hash(value: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as u32
}

impl Health {
    /// That of Flagger's target, from its own and its primary's. Flagger scales a target up only to
    /// analyse it, and promotes it by copying its template to the primary.
    pub fn under_flagger(self, primary: Self, has_same_pods: bool, has_same_stamp: bool) -> Self {
        let health = Self { is_judged: true, ..primary };
        if has_same_pods && has_same_stamp {
            return health;
        }
        let promotion =
            if self.desired == Some(0) { Promotion::Unpromoted } else { Promotion::Analysing };
        Self { is_config_only: has_same_pods, ..health.during(promotion) }
    }

    /// With what a Knative Service shows of Flagger, which has no primary workload there. It names the
    /// promoted revision in an annotation, and gives the latest one traffic only to analyse it.
    pub(super) fn of_knative_service(self, object: &Value) -> Self {
        let Some(primary) = object["metadata"]["annotations"][PRIMARY_REVISION].as_str() else {
            return self;
        };
        // The traffic is Flagger's to move.
        let stall = self.stall.filter(|stall| *stall != Stall::NamedTraffic);
        let health = Self { is_judged: true, stall, ..self };
        let targets = object["spec"]["traffic"].items().iter();
        let mut served = targets
            .filter(|target| target["percent"].count() > Some(0))
            .map(|target| target["revisionName"].as_str());
        if object["status"]["latestCreatedRevisionName"] == primary {
            let is_switched = served.all(|revision| revision.is_none_or(|name| name == primary));
            return if is_switched { health } else { health.during(Promotion::Analysing) };
        }
        health.during(if self.failed_at.is_some() {
            Promotion::Aborted
        } else if served.any(|revision| revision.is_none()) {
            Promotion::Analysing
        } else {
            Promotion::Unpromoted
        })
    }

    fn during(self, promotion: Promotion) -> Self {
        Self {
            promotion: Some(promotion),
            is_complete: false,
            is_replaced: false,
            failed_at: None,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_flagger_or_others_add_to_a_primary_is_no_release_but_what_the_target_gains_is() {
        let of = |app: &str, annotations: Value| {
            let labels =
                json!({"app": app, "kustomize.toolkit.fluxcd.io/name": app.len().to_string()});
            PodMetadata::of(&json!({"metadata": {"labels": labels, "annotations": annotations}}))
        };
        for (target, primary, while_idle, while_running) in [
            (json!({"a": "1", STAMP: "x"}), json!({"a": "1", "flagger-id": "y"}), true, true),
            (json!({"a": "2"}), json!({"a": "1"}), false, false),
            (json!({"a": "1"}), json!({}), false, false),
            (json!({}), json!({"a": "1"}), true, false),
            (json!({RESTARTED_AT: "1"}), json!({RESTARTED_AT: "2"}), true, false),
        ] {
            let (own, promoted) = (of("web", target.clone()), of("web-primary", primary.clone()));
            let found = [false, true].map(|runs| own.is_promoted_to(&promoted, runs));
            assert_eq!(found, [while_idle, while_running], "{target} {primary}");
        }
    }
}
