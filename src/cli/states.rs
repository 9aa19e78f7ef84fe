//! Gathers what a workload's state depends on besides its own annotations.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{
    bulletins::Bulletins,
    pins::UnpinnedPods,
    scope::Cluster,
    survey::{Catalog, Presence, Survey},
    tracking::{TrackingState, TrackingView},
};
use crate::{
    model::{
        change::{
            bulletin::{self, Unwritten},
            ledger::Stored,
            status::Status,
        },
        lease::self_check::Finding,
        source::is_helm_release,
        source_id::{SourceId, SourceKind},
        workload::{Workload, tracking::Selection},
    },
    ops::Result,
    rules::{
        protection::{self, Protection},
        state::{self, Assessment, Facts, State},
    },
};

/// How long a command waits for the leader to account for a write that has only just been made.
pub const CATCH_UP: Duration = Duration::from_secs(3);
/// Between two reads of the bulletins.
pub const POLL: Duration = Duration::from_millis(250);

pub const UNSEEN: &str = "restamp has yet to show that it has seen the latest changes";
const UNREADABLE: &str = "whether restamp has seen the latest changes cannot be read";

/// What the user can see of restamp, for the workloads in a survey's scope.
///
/// A bulletin speaks of annotations as they were when it was written, or later. So workloads are to be
/// read after it.
pub struct States {
    pub view: TrackingView,
    pub bulletins: Bulletins,
    /// The sources at the call, where the user may list them.
    pub catalog: Catalog,
    /// Empty until [`Self::with_pods`].
    pub unpinned: UnpinnedPods,
}

impl States {
    /// Also returns the workloads, once the leader has had a moment to account for those that are `wanted`.
    pub async fn read(
        survey: &Survey,
        cluster: &Cluster,
        wanted: impl Fn(&Workload) -> bool,
    ) -> Result<(Self, Vec<Workload>)> {
        // Most users may not list Secrets, and the leader answers for those.
        let (view, catalog, bulletins) = tokio::join!(
            TrackingView::read(survey, cluster),
            Catalog::read_quietly(survey),
            Bulletins::read(survey),
        );
        let mut states =
            Self { view: view?, bulletins, catalog: catalog?, unpinned: UnpinnedPods::default() };
        let mut workloads = survey.workloads().await?;
        let mut open: Vec<&Workload> =
            workloads.iter().filter(|w| wanted(w) && states.may_soon_be_known(w)).collect();
        if !open.is_empty() {
            let catch_up = async {
                while !open.is_empty() {
                    sleep(POLL).await;
                    states.bulletins.refresh(&survey.api).await;
                    open.retain(|workload| states.may_soon_be_known(workload));
                }
            };
            _ = timeout(CATCH_UP, catch_up).await;
            workloads = survey.workloads().await?;
        }
        states.warn(survey);
        Ok((states, workloads))
    }

    fn may_soon_be_known(&self, workload: &Workload) -> bool {
        let assessment = self.assess(workload, &self.bulletins.status(workload));
        self.bulletins.error.is_none()
            && matches!(assessment.reason, Some("unseen" | "not-running"))
    }

    fn warn(&self, survey: &Survey) {
        let (lease, place) = (bulletin::LEASE, survey.place());
        match &self.bulletins.error {
            Some(error) if error.is(403) => survey.warn(format!(
                "you may not list the Lease {lease} {place}, so nothing is known to be current; \
                 ask for the role view, to which restamp's manifests add that right"
            )),
            Some(error) => survey.warn(format!(
                "cannot list the Lease {lease} {place}, so nothing is known to be current: {error}"
            )),
            None => {}
        }
        self.bulletins.warn(survey);
    }

    /// Adds what only the pods of pinned workloads can tell.
    pub async fn with_pods(self, survey: &Survey, workloads: &[Workload]) -> Result<Self> {
        Ok(Self { unpinned: UnpinnedPods::read(survey, workloads).await?, ..self })
    }

    /// The versions that the sources of a selection had at the call, where the user may list them.
    pub fn versions(&self, namespace: &str, selection: &Selection) -> Vec<(SourceKind, u64)> {
        let version = |id: &SourceId| match self.catalog.find(namespace, id) {
            Presence::Exists(entry) if !is_helm_release(id) => Some((id.kind, entry.version)),
            _ => None,
        };
        let all = (!selection.globs.is_empty()).then(|| self.catalog.within(namespace));
        let matched = all.into_iter().flatten().filter(|id| selection.has_glob_for(id));
        selection.named.keys().chain(matched).filter_map(version).collect()
    }

    /// What would contain a bad value, and why no first pod would. `None` if no leader says.
    pub fn protection(&self, workload: &Workload) -> Option<(Protection, Option<&'static str>)> {
        let bulletin = self.bulletins.live(&workload.id.namespace)?;
        let rules = bulletin.self_check.alerts.as_ref();
        let has_alerts = bulletin.soak.is_some_and(|soak| soak.is_positive())
            && rules.is_some_and(|it| it.finding == Finding::Passed);
        let settings = self.view.settings(workload, bulletin);
        let why = protection::no_first_pod(workload, &settings, bulletin.first_pod.is_some());
        Some((Protection::of(workload, why, has_alerts), why))
    }

    pub fn assess(&self, workload: &Workload, status: &Status) -> Assessment {
        let (tracking_state, tracking) = self.view.judge(workload);
        let doubt = match tracking_state {
            TrackingState::Untracked(why) => return State::Untracked.because("untracked", why),
            TrackingState::Unsure(why) => Some(why),
            TrackingState::Tracked => None,
        };
        let namespace = &workload.id.namespace;
        let (bulletin, unwritten) =
            (self.bulletins.live(namespace), self.bulletins.unwritten(workload));
        let versions = tracking.selection.map(|selection| self.versions(namespace, &selection));
        let is_unreadable = bulletin.is_none() && self.bulletins.error.is_some();
        let is_vouched_for = bulletin
            .is_some_and(|bulletin| bulletin.vouches_for(workload, &versions.unwrap_or_default()));
        state::assess(&Facts {
            workload,
            ledger: &Stored::parse(workload.annotations.ledger.as_deref()),
            status,
            doubt,
            refusal: match unwritten {
                Some(Unwritten::WriteRefused { message }) => Some(message),
                _ => None,
            },
            unrecorded: (unwritten == Some(&Unwritten::Unrecorded)).then_some(bulletin::UNRECORDED),
            unseen: (!is_vouched_for).then_some(if is_unreadable { UNREADABLE } else { UNSEEN }),
            is_leaderless: bulletin.is_none() && !is_unreadable,
        })
    }
}
