//! Gathers what a workload's state depends on besides its own records.

use super::{
    events::LatestEvents,
    leaders::Leaders,
    pins::UnpinnedPods,
    scope::Cluster,
    survey::Survey,
    tracking::{TrackingState, TrackingView},
};
use crate::{
    model::{ledger::Stored, status::Status, workload::Workload},
    ops::Result,
    rules::state::{self, Assessment, Facts, State},
};

/// What the user can see of restamp, for the workloads in a survey's scope.
pub struct States {
    pub view: TrackingView,
    pub leaders: Leaders,
    pub events: LatestEvents,
    /// Empty until [`Self::with_pods`].
    pub unpinned: UnpinnedPods,
}

impl States {
    pub async fn read(survey: &Survey, cluster: &Cluster) -> Result<Self> {
        let (view, leaders, events) = tokio::join!(
            TrackingView::read(survey, cluster),
            Leaders::read(survey, cluster),
            LatestEvents::read(survey),
        );
        Ok(Self { view: view?, leaders, events: events?, unpinned: UnpinnedPods::default() })
    }

    /// Adds what only the pods of pinned workloads can tell.
    pub async fn with_pods(self, survey: &Survey, workloads: &[Workload]) -> Result<Self> {
        Ok(Self { unpinned: UnpinnedPods::read(survey, workloads).await?, ..self })
    }

    pub fn assess(&self, workload: &Workload, status: &Status) -> Assessment {
        let doubt = match self.view.judge(workload).0 {
            TrackingState::Untracked(why) => return State::Untracked.because("untracked", why),
            TrackingState::Unsure(why) => Some(why),
            TrackingState::Tracked => None,
        };
        let namespace = &workload.id.namespace;
        state::assess(&Facts {
            workload,
            ledger: &Stored::parse(workload.records.ledger.as_deref()),
            status,
            doubt,
            refusal: self.events.refusal(workload, status),
            unrecorded: self.events.unrecorded(workload),
            is_leaderless: self.leaders.is_missing_for(namespace, self.view.namespace(namespace)),
        })
    }
}
