//! Gathers what a workload's state depends on besides its own records.

use super::{
    installation::Home,
    leaders::Leaders,
    refusals::Refusals,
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
    pub refusals: Refusals,
}

impl States {
    pub async fn read(survey: &Survey, cluster: &Cluster, home: &Home) -> Result<Self> {
        let name = cluster.name.as_deref();
        let (view, leaders, refusals) = tokio::join!(
            TrackingView::read(survey, name),
            Leaders::read(survey, name, home),
            Refusals::read(survey),
        );
        Ok(Self { view: view?, leaders, refusals: refusals? })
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
            refusal: self.refusals.refusal(workload, status),
            unrecorded: self.refusals.unrecorded(workload),
            is_leaderless: self.leaders.is_missing_for(namespace, self.view.namespace(namespace)),
        })
    }
}
