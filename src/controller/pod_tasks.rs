//! Performs what the rules ask of single pods, and sees to it that none is left aside.

use std::{convert::Infallible, time::Duration};

use futures::future::join_all;
use itertools::Itertools;
use tokio::time::sleep;

use super::{Controller, failure::Failure, job::Ending};
use crate::{
    cluster::{api::Error, index::Space, pods, resource::Resource},
    model::{
        Name,
        change::first_pod::FirstPod,
        notice::{Notice, Reason},
        workload::{
            Workload,
            pod::{PodId, Removal},
            tracking::Tracking,
        },
    },
    rules::reconcile::PodTask,
};

/// The time between two looks at the pods that are known to be aside. A look costs no request.
const LOOK: Duration = Duration::from_millis(500);
/// The time until a request that failed is made again.
const RETRY: Duration = Duration::from_secs(5);

/// A pod that may be aside.
#[derive(Clone, PartialEq)]
pub struct Aside {
    namespace: Name,
    deployment: Name,
    pod: PodId,
}

impl Aside {
    /// Its Deployment and the trial that set it aside, if the status still names it.
    fn trial_in<'a>(&self, space: &'a Space) -> Option<(&'a Workload, Box<FirstPod>)> {
        let mut workloads = space.workloads.values().map(|seen| &seen.workload);
        let workload =
            workloads.find(|it| it.id.name == self.deployment && it.id.is_deployment())?;
        let first = workload.annotations.first_pod()?;
        (first.displaced.as_ref() == Some(&self.pod)).then_some((workload, first))
    }
}

impl Controller {
    pub(super) async fn do_to_pod(
        &self,
        workload: &Workload,
        task: &PodTask,
    ) -> Result<Ending, Failure> {
        let (api, namespace) = (&self.api, &workload.id.namespace);
        let result = match task {
            PodTask::Delete(pod) => {
                self.delete_pod(workload, pod).await.map_err(Failure::StuckPod)?;
                return Ok(Ending::PodsChanged);
            }
            PodTask::GiveBack => {
                for pod in pods::aside(api, Some(namespace)).await.map_err(Failure::Pods)? {
                    if pod.belongs_to(workload) {
                        let id = pod.id();
                        pods::give_back(api, pod).await.map_err(Failure::Pods)?;
                        self.aside.lock().retain(|known| known.pod != id);
                    }
                }
                return Ok(Ending::PodsChanged);
            }
            PodTask::Evict(pod) => pods::evict(api, namespace, pod).await.map(|()| None),
            PodTask::SetAside(pod, after) => {
                let result = pods::set_aside(api, workload, pod, *after).await;
                // A request that timed out may have been carried out.
                let (namespace, deployment) = (namespace.clone(), workload.id.name.clone());
                self.note_aside(Aside { namespace, deployment, pod: pod.clone() });
                result
            }
        };
        let verb =
            if matches!(task, PodTask::Evict(_)) { "evict a pod" } else { "set a pod aside" };
        let refused = |error: &Error, may_pass| {
            Ending::PodRefused(format!("restamp cannot {verb}: {error}"), may_pass)
        };
        match result {
            Ok(None) => Ok(Ending::PodsChanged),
            Ok(Some(why)) => Ok(Ending::PodRefused(why, false)),
            Err(error) if error.is(404) || error.is(409) => Ok(Ending::PodsChanged),
            // A pod under two budgets, or a webhook that is down, gives HTTP 500.
            Err(error) if error.is_busy() => Ok(refused(&error, true)),
            Err(error @ Error::Status { .. }) => Ok(refused(&error, false)),
            Err(error) => Err(Failure::Pods(error)),
        }
    }

    /// It is not ready, so no disruption budget counts it, though one could refuse its eviction for ever.
    async fn delete_pod(&self, workload: &Workload, removal: &Removal) -> Result<(), Error> {
        let name = &removal.pod.name;
        let path = Resource::PODS.object(Some(&workload.id.namespace), name);
        if self.api.delete_if(&path, removal.preconditions()).await? {
            let message = format!(
                "deleted pod {name}, which was down on config that its successor does not get, and would have stayed so"
            );
            self.report(workload, &Notice::new(Reason::PodDeleted, message));
        }
        Ok(())
    }

    fn note_aside(&self, new: Aside) {
        let mut known = self.aside.lock();
        if !known.contains(&new) {
            known.push(new);
        }
    }

    /// Gives back the pods that no trial accounts for, as after an opt-out or the loss of a status.
    pub(super) async fn tend_aside(&self) -> Infallible {
        let (mut unlisted, mut marked) = (self.policy.scopes(), Vec::new());
        loop {
            let mut failures = 0;
            for scope in std::mem::take(&mut unlisted) {
                let Ok(found) = pods::aside(&self.api, scope.as_deref()).await else {
                    unlisted.push(scope);
                    failures += 1;
                    continue;
                };
                for pod in found {
                    let deployment = pod.owner().map(|(_, name)| name.into()).unwrap_or_default();
                    self.note_aside(Aside {
                        namespace: pod.namespace().into(),
                        deployment,
                        pod: pod.id(),
                    });
                }
            }
            failures += self.give_back(|aside| !self.is_accounted_for(aside)).await;
            failures += self.mark_extra_pods(&mut marked).await;
            sleep(if failures > 0 { RETRY } else { LOOK }).await;
        }
    }

    /// Gives each extra pod the lowest deletion cost, unless it is among the `marked`. That cannot
    /// wait for the verdict, since the policy forbids it once the namespace has lost its label.
    /// Returns how many it failed to mark.
    async fn mark_extra_pods(&self, marked: &mut Vec<PodId>) -> usize {
        let aside = self.aside.lock().clone();
        let extra = aside.iter().filter_map(|aside| {
            let first = aside.trial_in(self.index.lock().space(&aside.namespace)?)?.1;
            Some((&aside.namespace, first.pod?))
        });
        let extra: Vec<_> = extra.collect();
        let mark = async |(namespace, id): &(&Name, PodId)| {
            if !marked.contains(id)
                && let Some(pod) = pods::read(&self.api, namespace, id).await?
            {
                pods::make_cheapest(&self.api, &pod).await?;
            }
            Ok(id.clone())
        };
        let (done, errors): (_, Vec<_>) =
            join_all(extra.iter().map(mark)).await.into_iter().partition_result();
        *marked = done;
        self.report_errors(&errors, "give an extra pod its deletion cost")
    }

    /// Returns how many there are.
    fn report_errors(&self, errors: &[Error], step: &str) -> usize {
        for error in errors {
            tracing::warn!(%error, "cannot {step}; retrying");
            self.metrics.count_failure("pods");
        }
        errors.len()
    }

    /// Gives back those of the pods that are `chosen`. Returns how many could not be.
    pub(super) async fn give_back(&self, chosen: impl Fn(&Aside) -> bool) -> usize {
        let mut due = self.aside.lock().clone();
        due.retain(chosen);
        let give = async |aside: &Aside| {
            let pod = pods::read(&self.api, &aside.namespace, &aside.pod).await?;
            if let Some(pod) = pod.filter(|pod| pod.is_aside()) {
                pods::give_back(&self.api, pod).await?;
                tracing::info!(namespace = %aside.namespace, pod = %aside.pod.name, "gave a pod back");
            }
            self.aside.lock().retain(|known| known != aside);
            Ok::<_, Error>(())
        };
        let errors: Vec<_> =
            join_all(due.iter().map(give)).await.into_iter().filter_map(Result::err).collect();
        self.report_errors(&errors, "give back a pod that is aside")
    }

    /// Whether the queue, or another installation, will give it back when its trial ends.
    fn is_accounted_for(&self, aside: &Aside) -> bool {
        let state = self.index.lock();
        let Some(space) = state.space(&aside.namespace).filter(|_| state.knows_fleet()) else {
            return !state.knows_fleet();
        };
        let Some(namespace) = &space.namespace else { return false };
        self.policy.yields(&aside.namespace, namespace)
            || aside.trial_in(space).is_some_and(|(workload, _)| {
                Tracking::of(workload, namespace, &self.policy).selection.is_ok()
            })
    }
}
