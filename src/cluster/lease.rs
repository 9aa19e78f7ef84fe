//! Leader election on a Lease, by compare-and-swap.
//!
//! No clock is compared with another. The leader stops at a local deadline, two thirds of the
//! duration after it sent its last good renewal; a rival waits the whole duration after seeing it.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{
    api::{Api, Error},
    key::own_metadata,
    resource::Resource,
};
use crate::model::{
    Name,
    lease::{
        backlog::{self, Backlog},
        predecessor::Predecessor,
        self_check::{self, SelfCheck},
    },
};

const UNSAVED_SINCE: &str = "restamp.dev/unsaved-since";

/// One replica's part in the election of the leader.
#[derive(Clone)]
pub struct Election {
    pub api: Api,
    pub namespace: Name,
    pub name: Name,
    /// Unique among live processes, and the same after a restart, which then need not wait.
    pub identity: String,
    pub duration: Duration,
    pub handover: Arc<Mutex<Handover>>,
    /// Published with each renewal.
    pub self_check: watch::Receiver<SelfCheck>,
}

/// What each renewal publishes, and so does a resignation.
#[derive(Clone, Default)]
pub struct Handover {
    /// The second of the oldest change that the leader holds in memory alone.
    pub unsaved_since: Option<i64>,
    pub backlog: Backlog,
}

/// A period of leadership, which ends at `deadline` unless the Lease is renewed.
pub struct Term<'a> {
    election: &'a Election,
    lease: Lease,
    deadline: Instant,
    /// `None` for an installation's first term.
    pub predecessor: Option<Predecessor>,
}

impl Election {
    /// Returns once this process leads.
    pub async fn win(&self) -> Term<'_> {
        let mut unchanged_since = None;
        loop {
            let attempt = timeout(self.tenure(), self.try_take(&mut unchanged_since)).await;
            match attempt.unwrap_or(Err(Error::Timeout)) {
                Ok(Some(term)) => return term,
                Ok(None) => {}
                Err(error) if error.is(409) => {}
                Err(error) => {
                    tracing::warn!(lease = self.name.as_str(), %error, "cannot contend for the Lease")
                }
            }
            sleep(self.interval()).await;
        }
    }

    async fn try_take(
        &self,
        seen: &mut Option<(LeaseSpec, Instant)>,
    ) -> Result<Option<Term<'_>>, Error> {
        let lease: Option<Lease> = self.api.get(&self.path()).await?;
        // A Lease that was deleted may still have a leader, who must be waited out.
        let spec = match (&lease, &*seen) {
            (None, Some((spec, _))) => spec.clone(),
            _ => lease.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default(),
        };
        if holder(&spec).is_some_and(|holder| holder != self.identity) {
            let claimed =
                spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
            let duration = claimed.map_or(self.duration, Duration::from_secs);
            seen.take_if(|(before, _)| *before != spec);
            if seen.get_or_insert_with(|| (spec.clone(), Instant::now())).1.elapsed() < duration {
                return Ok(None);
            }
        }
        let mut lease = lease.unwrap_or_else(|| self.blank());
        lease.spec = Some(LeaseSpec {
            acquire_time: Some(MicroTime(Timestamp::now())),
            lease_transitions: Some(
                spec.lease_transitions.map_or(0, |count| count.saturating_add(1)),
            ),
            ..LeaseSpec::default()
        });
        let annotation = |key| lease.metadata.annotations.as_ref()?.get(key);
        let predecessor = spec.renew_time.map(|time| Predecessor {
            renewed: time.0,
            unsaved_since: annotation(UNSAVED_SINCE)
                .and_then(|text| text.parse().ok())
                .map(Timestamp::as_second),
            backlog: annotation(backlog::ANNOTATION)
                .and_then(|text| serde_json::from_str(text).ok()),
        });
        // Until this leader has looked at every workload, what the last one left is still unsaved.
        let inherited =
            predecessor.as_ref().map(|last| last.unsaved_since.unwrap_or(last.renewed.as_second()));
        *self.handover.lock() = Handover { unsaved_since: inherited, ..Handover::default() };
        Ok(Some(Term { predecessor, ..self.claim(lease).await? }))
    }

    /// Writes this process's name into the Lease, if it is still at the version given.
    async fn claim(&self, mut lease: Lease) -> Result<Term<'_>, Error> {
        self.publish(&mut lease);
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        let deadline = Instant::now() + self.tenure();
        let lease = match lease.metadata.resource_version {
            Some(_) => self.api.replace(&self.path(), &lease).await?,
            None => {
                self.api.create(&Resource::LEASES.collection(Some(&self.namespace)), &lease).await?
            }
        };
        Ok(Term { election: self, lease, deadline, predecessor: None })
    }

    fn publish(&self, lease: &mut Lease) {
        let annotations = lease.metadata.annotations.get_or_insert_default();
        let Handover { unsaved_since, backlog } = self.handover.lock().clone();
        annotations.insert(backlog::ANNOTATION.into(), serde_json::json!(backlog).to_string());
        let checked = serde_json::json!(*self.self_check.borrow());
        annotations.insert(self_check::ANNOTATION.into(), checked.to_string());
        match unsaved_since.and_then(|second| Timestamp::from_second(second).ok()) {
            Some(time) => annotations.insert(UNSAVED_SINCE.into(), time.to_string()),
            None => annotations.remove(UNSAVED_SINCE),
        };
    }

    fn blank(&self) -> Lease {
        Lease { metadata: own_metadata(&self.namespace, &self.name), spec: None }
    }

    fn path(&self) -> String {
        Resource::LEASES.object(Some(&self.namespace), &self.name)
    }

    fn interval(&self) -> Duration {
        self.duration / 8
    }

    /// How long one claim lets this process lead.
    fn tenure(&self) -> Duration {
        self.duration * 2 / 3
    }

    /// After this long, a request may have been lost.
    fn attempt_timeout(&self) -> Duration {
        self.duration / 4
    }
}

impl Term<'_> {
    /// Renews the Lease, and returns as soon as this process may no longer act as the leader.
    pub async fn hold(&mut self) {
        loop {
            let due = self.deadline - self.election.tenure() + self.election.interval();
            // A second attempt starts in case the first was lost. The first keeps running, since on a
            // slow API server it will finish sooner.
            let renewal = async {
                tokio::select! {
                    term = self.renew_from(due) => term,
                    term = self.renew_from(due.max(Instant::now()) + self.election.attempt_timeout()) => term,
                }
            };
            let Ok(Some(Term { lease, deadline, .. })) = timeout_at(self.deadline, renewal).await
            else {
                return;
            };
            self.lease = lease;
            self.deadline = deadline;
        }
    }

    async fn renew_from(&self, start: Instant) -> Option<Term<'_>> {
        sleep_until(start).await;
        loop {
            match self.renew().await {
                Ok(term) => return term,
                Err(error) => tracing::warn!(%error, "cannot renew the Lease"),
            }
            sleep(self.election.interval()).await;
        }
    }

    /// `None` if another process holds it.
    async fn renew(&self) -> Result<Option<Term<'_>>, Error> {
        match self.election.claim(self.lease.clone()).await {
            // It was edited or deleted, or a renewal went through and its answer was lost.
            Err(error) if error.is(409) || error.is(404) => {
                match self.election.api.get(&self.election.path()).await? {
                    Some(lease) if !self.owns(&lease) => Ok(None),
                    lease => self
                        .election
                        .claim(lease.unwrap_or_else(|| self.election.blank()))
                        .await
                        .map(Some),
                }
            }
            result => result.map(Some),
        }
    }

    fn owns(&self, lease: &Lease) -> bool {
        lease.spec.as_ref().and_then(holder) == Some(&self.election.identity)
    }

    /// Lets a rival take over at once. If this fails, it takes over when the Lease runs out.
    pub async fn resign(self) {
        let (api, path) = (&self.election.api, self.election.path());
        let release = async {
            if let Some(mut lease) = api.get(&path).await?.filter(|lease| self.owns(lease)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.election.publish(&mut lease);
                api.replace::<Lease>(&path, &lease).await?;
            }
            Ok(())
        };
        if let Err(error) =
            timeout(self.election.attempt_timeout(), release).await.unwrap_or(Err(Error::Timeout))
        {
            tracing::warn!(%error, "cannot release the Lease");
        }
    }
}

fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
