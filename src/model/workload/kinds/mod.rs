//! The kinds of workload, as rows of a table.

mod custom;
mod flagger;
mod health;
mod promotion;
mod stall;

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
    sync::Arc,
};

pub use self::{
    flagger::{PodMetadata, SCALE_TO_ZERO},
    health::{Counts, Health},
    promotion::Promotion,
    stall::Stall,
};
use self::{health::Fields, stall::Check};
use crate::model::Name;

/// Knative labels the pods of all of a Service's revisions with its name, and with its uid.
pub const KNATIVE_SERVICE: &str = "serving.knative.dev/service";
pub const KNATIVE_SERVICE_UID: &str = "serving.knative.dev/serviceUID";

/// Known by its group and kind alone.
#[derive(Debug)]
pub struct Kind {
    pub group: Name,
    pub kind: Name,
    pub plural: Name,
    pub version: Name,
    /// A version that newer installations serve too. Writing through the older one would lose fields.
    pub newer_version: Option<Name>,
    /// The path from the object's root to its pod template.
    pub template: Vec<Name>,
    /// Its controller waits for a broken pod to turn ready before it replaces it.
    pub is_ordered: bool,
    /// Only the kinds file knows it, so nothing says how its controller runs its pods.
    pub is_custom: bool,
    rollout: Fields,
    stalls: &'static [Check],
}

impl Kind {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    pub fn is_argo_rollout(&self) -> bool {
        self.group == "argoproj.io" && self.kind == "Rollout"
    }

    pub fn is_knative_service(&self) -> bool {
        self.group == "serving.knative.dev" && self.kind == "Service"
    }

    /// Whether another workload can take its template from one of this kind, as Flagger's primary does.
    pub fn can_be_referred_to(&self) -> bool {
        self.group == "apps" && matches!(&*self.kind, "Deployment" | "DaemonSet")
    }

    /// Whether its controller is known to make a pod that is gone again, from the same template.
    pub fn can_have_first_pod(&self) -> bool {
        self.group == "apps" && !self.is_custom
    }

    fn built_in(api_version: &str, kind: &str, rollout: Fields, stalls: &'static [Check]) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or_default();
        Self {
            group: group.into(),
            kind: kind.into(),
            plural: format!("{}s", kind.to_lowercase()).into(),
            version: version.into(),
            newer_version: None,
            template: steps("spec.template"),
            is_ordered: false,
            is_custom: false,
            rollout,
            stalls,
        }
    }

    fn identity(&self) -> (&Name, &Name) {
        (&self.kind, &self.group)
    }
}

fn steps(path: &str) -> Vec<Name> {
    path.split('.').filter(|step| !step.is_empty()).map(Name::from).collect()
}

#[derive(Clone, Debug)]
pub struct Kinds(Vec<Arc<Kind>>);

impl Kinds {
    pub fn built_in() -> Self {
        let (row, replicas) = (Kind::built_in, Fields::replicas);
        let cloned = Fields { ready: Some(steps("status.updatedReadyReplicas")), ..replicas() };
        let rows = [
            row("apps/v1", "Deployment", replicas(), &[]),
            Kind {
                is_ordered: true,
                ..row("apps/v1", "StatefulSet", replicas(), &[stall::update_strategy])
            },
            row("apps/v1", "DaemonSet", Fields::nodes(), &[stall::update_strategy]),
            row("apps.openshift.io/v1", "DeploymentConfig", replicas(), &[stall::triggers]),
            row("argoproj.io/v1alpha1", "Rollout", replicas(), &[]),
            Kind {
                newer_version: Some("v1beta1".into()),
                ..row(
                    "apps.kruise.io/v1alpha1",
                    "CloneSet",
                    cloned,
                    &[stall::in_place, stall::update_strategy],
                )
            },
            row(
                "serving.knative.dev/v1",
                "Service",
                Fields::condition("Ready"),
                &[stall::revision_name, stall::named_traffic],
            ),
        ];
        Self(rows.map(Arc::new).into())
    }

    pub fn find(&self, group: &str, kind: &str) -> Option<&Arc<Kind>> {
        self.iter().find(|row| row.group == group && row.kind == kind)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.0.iter()
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Kind {}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
