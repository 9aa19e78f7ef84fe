//! What can be learnt about a running restamp from outside it.
//!
//! Its flags cannot be read, but those that decide what is tracked also shape its webhooks.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{
    cluster::{
        api::{Api, Error, JSON, with_query},
        resource::{Resource, escaped},
        watch,
    },
    model::{
        Name,
        change::bulletin,
        json::{Lenient, parse_object},
        lease::{
            backlog::{self, Backlog},
            self_check::{self, SelfCheck},
        },
        text::listed,
        workload::tracking::{Installations, Policy, Registration, installations},
    },
    ops::Result,
};

pub const DEFAULT_NAME: &str = "restamp";
pub const DEFAULT_NAMESPACE: &str = "restamp-system";
const OWN_LABEL: &str = "app.kubernetes.io/managed-by=restamp";
/// Allows for a failover, and for this machine's clock.
const LEASE_SLACK: SignedDuration = SignedDuration::from_secs(15);

/// Longer than a leader with the default Lease leaves between renewals.
const RENEWAL_WAIT: Duration = Duration::from_secs(3);

/// A restamp that has registered its webhook.
pub struct Installation {
    pub name: Name,
    /// Its `own_namespace` is empty if the configuration does not give it away.
    pub policy: Policy,
    /// The MutatingWebhookConfiguration.
    pub configuration: Value,
}

impl Installation {
    /// The one of this name, or else all that are registered.
    pub async fn find(api: &Api, name: Option<&str>) -> Result<Vec<Self>, Error> {
        let mut configurations = Vec::new();
        let mut take = |json: &[u8]| configurations.extend(parse_object(json));
        match name {
            Some(name) => {
                if let Some(json) = api.get_bytes(&Resource::WEBHOOKS.object(None, name)).await? {
                    take(&json);
                }
            }
            None => _ = watch::list(api, &Resource::WEBHOOKS.collection(None), JSON, take).await?,
        }
        let installations = Installations::default();
        installations.set(configurations.iter().filter_map(Registration::reduce).collect());
        let mut found = Vec::new();
        for configuration in configurations {
            if let Some(Registration { name, mut policy, .. }) =
                Registration::reduce(&configuration)
            {
                policy.installation = name.clone();
                policy.installations = installations.clone();
                found.push(Self { name, policy, configuration });
            }
        }
        Ok(found)
    }

    /// For commands that must not guess between installations.
    pub fn sole(mut found: Vec<Self>) -> Result<Option<Self>> {
        if found.len() > 1 {
            let names = listed(found.iter().map(|installation| &installation.name));
            return Err(
                format!("there are several installations ({names}); choose with --name").into()
            );
        }
        Ok(found.pop())
    }

    pub fn webhook(&self, name: &str) -> Option<&Value> {
        installations::webhook(&self.configuration, name)
    }

    /// The groups and plurals of the workloads that it handles.
    pub fn resources(&self) -> Vec<(&str, &str)> {
        let rules = self.webhook("workloads").map_or(&[][..], |webhook| webhook["rules"].items());
        let mut found = Vec::new();
        for rule in rules {
            let group = rule["apiGroups"][0].text();
            found.extend(rule["resources"].items().iter().map(|plural| (group, plural.text())));
        }
        found
    }

    pub async fn lease(&self, api: &Api) -> Result<Option<Lease>, Error> {
        match self.policy.own_namespace.as_str() {
            "" => Ok(Lease::find(api, Some(&self.name)).await?.pop()),
            namespace => Lease::get(api, namespace, &self.name).await,
        }
    }
}

/// One of restamp's Leases: an installation's own, which shows whether it has a leader, or that of
/// a namespace's bulletin.
#[derive(Clone)]
pub struct Lease {
    pub namespace: Name,
    pub name: Name,
    pub holder: String,
    pub renewed: Option<Timestamp>,
    pub duration: SignedDuration,
    /// These two are on an installation's own.
    pub backlog: Option<Backlog>,
    pub self_check: SelfCheck,
}

impl Lease {
    pub async fn get(api: &Api, namespace: &str, name: &str) -> Result<Option<Self>, Error> {
        Ok(api.get(&Resource::LEASES.object(Some(namespace), name)).await?.as_ref().map(Self::of))
    }

    /// The installations' own, in any namespace, the most recently renewed last.
    pub async fn find(api: &Api, name: Option<&str>) -> Result<Vec<Self>, Error> {
        let query = format!(
            "labelSelector={}&fieldSelector={}",
            escaped(OWN_LABEL),
            escaped(&format!("metadata.name!={}", bulletin::LEASE))
        );
        let (path, mut found) =
            (with_query(&Resource::LEASES.collection(None), &query), Vec::new());
        watch::list(api, &path, JSON, |json| {
            found.extend(parse_object(json).as_ref().map(Self::of))
        })
        .await?;
        found.retain(|lease| name.is_none_or(|name| lease.name == name));
        found.sort_by_key(|lease| lease.renewed);
        Ok(found)
    }

    pub fn of(lease: &Value) -> Self {
        let spec = &lease["spec"];
        let annotation = |key: &str| lease["metadata"]["annotations"][key].text();
        let seconds = spec["leaseDurationSeconds"].as_i64().unwrap_or_default();
        Self {
            namespace: lease["metadata"]["namespace"].text().into(),
            name: lease["metadata"]["name"].text().into(),
            holder: spec["holderIdentity"].text().into(),
            renewed: spec["renewTime"].text().parse().ok(),
            duration: SignedDuration::from_secs(seconds),
            backlog: serde_json::from_str(annotation(backlog::ANNOTATION)).ok(),
            self_check: serde_json::from_str(annotation(self_check::ANNOTATION))
                .unwrap_or_default(),
        }
    }

    pub fn is_held(&self) -> bool {
        self.is_held_at(Timestamp::now())
    }

    pub fn is_held_at(&self, now: Timestamp) -> bool {
        !self.holder.is_empty()
            && self.renewed.is_some_and(|renewed| now.duration_since(renewed) <= self.duration)
    }

    /// The leader, if one is alive. This machine's clock may be wrong, so a Lease that looks old
    /// gets a moment to be renewed.
    pub async fn live_holder(&self, api: &Api) -> Result<Option<String>, Error> {
        if self.is_held() {
            return Ok(Some(self.holder.clone()));
        }
        tokio::time::sleep(RENEWAL_WAIT).await;
        let again = Self::get(api, &self.namespace, &self.name).await?;
        let renewed =
            again.filter(|again| again.renewed != self.renewed && !again.holder.is_empty());
        Ok(renewed.map(|lease| lease.holder))
    }

    /// Not merely between two leaders.
    pub fn is_abandoned(&self) -> bool {
        let limit = self.duration + LEASE_SLACK;
        self.renewed.is_none_or(|renewed| Timestamp::now().duration_since(renewed) > limit)
    }
}
