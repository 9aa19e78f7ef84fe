//! Whether restamp is running, as its Lease shows.

use futures::future::join_all;

use super::{
    installation::{DEFAULT_NAME, DEFAULT_NAMESPACE, Installation, Lease},
    scope::Cluster,
    survey::Survey,
    tracking::warn_of_no_leader,
};
use crate::{
    cluster::api::{Api, Error},
    model::{Name, namespace::Namespace, tracking::Policy},
};

/// The installations that may serve a survey's namespaces.
#[derive(Clone)]
pub struct Leaders(Vec<Leader>);

#[derive(Clone)]
struct Leader {
    namespace: Name,
    name: Name,
    /// `None` if its webhook cannot be seen. It is then taken to serve every namespace.
    policy: Option<Policy>,
    /// Its Lease was read, and shows nobody alive.
    is_missing: bool,
}

impl Leaders {
    /// Warns of each installation that has no leader, or whose Lease cannot be read.
    pub async fn read(survey: &Survey, cluster: &Cluster) -> Self {
        let mut leaders = locate(survey, cluster).await;
        let results = join_all(leaders.iter_mut().map(|leader| leader.refresh(&survey.api))).await;
        for (Leader { namespace, name, is_missing, .. }, result) in leaders.iter().zip(results) {
            match result {
                Ok(()) if *is_missing => warn_of_no_leader(survey, name),
                Ok(()) => {}
                Err(error) if error.is(403) => survey.warn(format!(
                    "you may not get the Lease {name} in {namespace}, so `current` assumes that restamp is running; \
                     if it is elsewhere, pass --name and --restamp-namespace"
                )),
                Err(error) => survey.warn(format!(
                    "cannot get the Lease {name} in {namespace}, so `current` assumes that restamp is running: {error}"
                )),
            }
        }
        Self(leaders)
    }

    /// A Lease that cannot be read now keeps its last answer.
    pub async fn refresh(&mut self, api: &Api) {
        join_all(self.0.iter_mut().map(|leader| leader.refresh(api))).await;
    }

    /// Whether a refresh has left every answer as it was.
    pub fn is_same(&self, before: &Self) -> bool {
        self.0.iter().zip(&before.0).all(|(now, before)| now.is_missing == before.is_missing)
    }

    /// Whether the installation that acts in a namespace has no leader.
    pub fn is_missing_for(&self, name: &str, namespace: Option<&Namespace>) -> bool {
        self.acting_in(name, namespace).any(|leader| leader.is_missing)
    }

    /// The namespace and name of the Lease of the installation that acts in a namespace.
    pub fn lease_for(&self, name: &str, namespace: Option<&Namespace>) -> Option<(Name, Name)> {
        let leader = self.acting_in(name, namespace).next()?;
        Some((leader.namespace.clone(), leader.name.clone()))
    }

    fn acting_in(
        &self,
        name: &str,
        namespace: Option<&Namespace>,
    ) -> impl Iterator<Item = &Leader> {
        let acts = move |policy: &Policy| {
            policy.includes(name) && !namespace.is_some_and(|found| policy.yields(name, found))
        };
        self.0.iter().filter(move |leader| leader.policy.as_ref().is_none_or(acts))
    }
}

impl Leader {
    async fn refresh(&mut self, api: &Api) -> Result<(), Error> {
        self.is_missing = match Lease::get(api, &self.namespace, &self.name).await? {
            Some(lease) => lease.live_holder(api).await?.is_none(),
            None => true,
        };
        Ok(())
    }
}

/// From the webhooks, else from the Leases, else from the flags and their defaults.
async fn locate(survey: &Survey, cluster: &Cluster) -> Vec<Leader> {
    let (api, name) = (&survey.api, cluster.name.as_deref());
    let registered = Installation::find(api, name).await.unwrap_or_default();
    if registered.is_empty() {
        let lease = Lease::find(api, name).await.unwrap_or_default().pop();
        let name = name.or(lease.as_ref().map(|lease| lease.name.as_str())).unwrap_or(DEFAULT_NAME);
        let shown = lease.as_ref().map(|lease| &lease.namespace);
        let namespace = cluster.restamp_namespace.as_ref().or(shown).cloned();
        let namespace = namespace.unwrap_or(DEFAULT_NAMESPACE.into());
        return vec![Leader { namespace, name: name.into(), policy: None, is_missing: false }];
    }
    let mut leaders = Vec::new();
    for found in registered {
        if survey.namespace.as_ref().is_none_or(|name| found.policy.includes(name)) {
            let namespace = cluster.home(api, &found.name, Some(&found)).await;
            leaders.push(Leader {
                namespace: namespace.unwrap_or(DEFAULT_NAMESPACE.into()),
                name: found.name,
                policy: Some(found.policy),
                is_missing: false,
            });
        }
    }
    leaders
}
