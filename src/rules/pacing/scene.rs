//! All that a workload's trial is judged from.

use jiff::{SignedDuration, Timestamp};

use crate::{
    model::{change::status::Last, workload::Workload},
    rules::pods::Report,
};

/// One workload at one moment.
pub struct Scene<'a> {
    pub workload: &'a Workload,
    /// Its own, unless the controller only pretends to have written one.
    pub stamp: &'a Option<Box<str>>,
    /// The last check of its pods, if they have not moved since.
    pub report: Option<&'a Report>,
    /// A required source or key is missing, so its pods fail whatever the values.
    pub lacks_source: bool,
    /// Some of its new pods started on other values than those on trial.
    pub has_strays: bool,
    /// The second from which an unpinned pod that starts reads later values than those on trial.
    pub overtaken: Option<i64>,
    /// A proof needs an answer from Prometheus.
    pub has_alerts: bool,
    pub soak: SignedDuration,
    pub timeout: SignedDuration,
    /// Its controller has seen its present template. A write of restamp's annotations does not undo that.
    pub is_observed: bool,
    /// When its rollout last got further than before.
    pub progressed: Timestamp,
    /// When a pod of its template first turned ready. Long ago if that was before this term.
    pub first_ready: Timestamp,
    /// When its pods last came, went or changed readiness.
    pub pods_moved: Timestamp,
    /// When one of its sources last changed.
    pub sources_moved: Timestamp,
    pub now: Timestamp,
}

impl Scene<'_> {
    /// Whether a pod that soaks now proves the values. Argo Rollouts or Flagger may yet turn them down.
    pub fn can_prove(&self) -> bool {
        !self.has_strays && self.workload.health.promotion.is_none()
    }

    /// How long a pod has to stay healthy. After a verdict that is two soaks, and so it is after a
    /// crash on values that pods have lasted a soak on.
    pub fn soak_for(&self, last: &Last) -> SignedDuration {
        self.soak * if last.has_failed() || (last.soaked && last.is_failing()) { 2 } else { 1 }
    }

    /// Whether its controller says that all its pods are up to date and available.
    pub fn is_complete(&self) -> bool {
        self.is_observed && self.workload.health.is_complete
    }

    /// `time` if it is yet to come.
    pub fn upcoming(&self, time: Timestamp) -> Timestamp {
        if self.now < time { time } else { Timestamp::MAX }
    }
}
