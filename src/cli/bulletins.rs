//! The leader's bulletins for the namespaces in scope, and whether that leader still lives.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Instant,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    installation::{DEFAULT_NAME, DEFAULT_NAMESPACE, Lease},
    scope::Cluster,
    survey::Survey,
    tracking::{warn_of_failed_checks, warn_of_no_leader},
};
use crate::{
    cluster::{
        api::{Api, Error, JSON},
        resource::Resource,
        watch::{self, Feed},
    },
    model::{
        Name,
        change::{
            bulletin::{self, Bulletin, Unwritten},
            status::{Status, WaitReason, Waiting},
        },
        json::{Lenient, parse_object},
        workload::Workload,
    },
};

/// The namespace and name of a leader's own Lease.
pub type LeaderId = (Name, Name);

#[derive(Clone)]
pub struct Bulletins {
    /// `None` for the whole cluster.
    scope: Option<Name>,
    posted: HashMap<Name, Posted>,
    /// The leaders' own Leases, where the user may read them. They are renewed more often.
    leaders: BTreeMap<LeaderId, Lease>,
    forbidden: BTreeSet<LeaderId>,
    /// The moment of the last read. Its time is the API server's, since this machine's may be wrong.
    clock: (Timestamp, Instant),
    /// Why the bulletins could not be read, if so.
    pub error: Option<Error>,
}

/// A bulletin, and the Lease that holds it.
#[derive(Clone)]
pub struct Posted {
    pub lease: Lease,
    pub bulletin: Bulletin,
}

impl Posted {
    fn of(lease: &Value) -> Option<Self> {
        let text = lease["metadata"]["annotations"][bulletin::ANNOTATION].text();
        Some(Self { lease: Lease::of(lease), bulletin: serde_json::from_str(text).ok()? })
    }

    fn leader(&self) -> LeaderId {
        (self.bulletin.home.clone(), self.bulletin.installation.clone())
    }
}

impl Bulletins {
    pub async fn read(survey: &Survey) -> Self {
        let mut bulletins = Self {
            scope: survey.namespace.clone(),
            posted: HashMap::new(),
            leaders: BTreeMap::new(),
            forbidden: BTreeSet::new(),
            clock: (Timestamp::now(), Instant::now()),
            error: None,
        };
        let (time, ()) = tokio::join!(survey.api.time(), bulletins.refresh(&survey.api));
        if let Ok(time) = time {
            bulletins.clock = (time, Instant::now());
        }
        bulletins
    }

    /// What cannot be read now keeps its last answer, until that runs out.
    pub async fn refresh(&mut self, api: &Api) {
        let path = Feed::named(Resource::LEASES, self.scope.as_ref(), bulletin::LEASE).path();
        let mut posted = HashMap::new();
        let take = |json: &[u8]| {
            let found = parse_object(json).as_ref().and_then(Posted::of);
            posted.extend(found.map(|found| (found.lease.namespace.clone(), found)));
        };
        self.error = watch::list(api, &path, JSON, take).await.err();
        if self.error.is_none() {
            self.posted = posted;
        }
        let leaders: BTreeSet<LeaderId> = self.posted.values().map(Posted::leader).collect();
        for id in &leaders - &self.forbidden {
            match Lease::get(api, &id.0, &id.1).await {
                Ok(Some(lease)) => _ = self.leaders.insert(id, lease),
                Ok(None) => _ = self.leaders.remove(&id),
                Err(error) if error.is(403) => _ = self.forbidden.insert(id),
                Err(_) => {}
            }
        }
        self.clock = (self.clock.0 + self.clock.1.elapsed(), Instant::now());
    }

    /// The namespaces whose bulletin has been renewed, or has come, gone or lapsed.
    pub fn changed_since(&self, before: &Self) -> BTreeSet<Name> {
        let all = self.posted.keys().chain(before.posted.keys());
        all.filter(|name| self.live(name) != before.live(name)).cloned().collect()
    }

    pub fn all(&self) -> impl Iterator<Item = &Posted> {
        self.posted.values()
    }

    pub fn posted(&self, namespace: &str) -> Option<&Posted> {
        self.posted.get(namespace)
    }

    /// The own Lease of the leader that acts in a namespace, if the user may read it.
    pub fn leader(&self, namespace: &str) -> Option<&Lease> {
        self.leaders.get(&self.posted(namespace)?.leader())
    }

    /// A namespace's bulletin, unless the leader that wrote it has fallen silent.
    pub fn live(&self, namespace: &str) -> Option<&Bulletin> {
        let Posted { lease, bulletin } = self.posted(namespace)?;
        let mut leases = [lease].into_iter().chain(self.leader(namespace));
        leases.all(|lease| lease.is_held_at(self.clock.0)).then_some(bulletin)
    }

    /// Warns of what the leader's checks have found, and of each installation that renews none of its
    /// bulletins. One that an earlier leader left in a namespace that is no longer served says nothing.
    pub fn warn(&self, survey: &Survey) {
        let mut running = BTreeSet::new();
        for bulletin in self.posted.keys().filter_map(|namespace| self.live(namespace)) {
            warn_of_failed_checks(survey, &bulletin.self_check);
            running.insert(&bulletin.installation);
        }
        for name in self.all().map(|posted| &posted.bulletin.installation) {
            if !running.contains(name) {
                warn_of_no_leader(survey, name);
            }
        }
    }

    /// The name and namespace of the installation: as given, else as a bulletin says, else the default.
    pub fn installation(&self, cluster: &Cluster) -> (Name, Name) {
        let is_meant = |bulletin: &&Bulletin| {
            cluster.name.as_ref().is_none_or(|name| *name == bulletin.installation)
        };
        let found = self.all().map(|posted| &posted.bulletin).find(is_meant);
        let name = cluster.name.as_ref().or(found.map(|found| &found.installation));
        let home = cluster.restamp_namespace.as_ref().or(found.map(|found| &found.home));
        (
            name.map_or(DEFAULT_NAME.into(), Name::clone),
            home.map_or(DEFAULT_NAMESPACE.into(), Name::clone),
        )
    }

    pub fn unwritten(&self, workload: &Workload) -> Option<&Unwritten> {
        self.live(&workload.id.namespace)?.unwritten(&workload.uid)
    }

    /// A workload's status, with its quiet period as its wait if it has no other.
    pub fn status(&self, workload: &Workload) -> Status {
        let mut status = Status::parse(workload.annotations.status.as_deref());
        if let Some(Unwritten::QuietPeriod { message, since, until }) = self.unwritten(workload)
            && status.waiting.is_none()
            && status.last.as_ref().is_none_or(|last| last.at < *since)
        {
            status.waiting = Some(Waiting {
                reason: WaitReason::QuietPeriod,
                message: message.clone(),
                since: *since,
                until: Some(*until),
                change: None,
                source: None,
                changes: Vec::new(),
                content: None,
            });
        }
        status
    }
}
