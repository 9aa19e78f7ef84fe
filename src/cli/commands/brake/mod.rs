//! `restamp pause`, `resume` and `release`: the commands that write the pause ConfigMaps.

mod location;
pub mod pause;
pub mod release;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::location::Location;
use crate::{
    cli::{
        scope::Cluster,
        survey::{Survey, failure},
    },
    cluster::{
        api::{Api, Error, Patch},
        key::own_metadata,
        resource::Resource,
    },
    model::{
        Name,
        change::{
            brake::{Brakes, Entry, Order, RELEASE_LIFETIME, Terms, config_map_name, is_order},
            config_change::ConfigChange,
        },
        json::Lenient,
        names::PREFIX,
    },
    ops::Result,
};

/// A pause ConfigMap, the administrator's or a team's, which need not exist yet.
pub struct Brake {
    api: Api,
    namespace: Name,
    name: String,
    pub entries: BTreeMap<String, String>,
}

impl Brake {
    /// The administrator's if the user may write it, and otherwise that of the survey's namespace.
    async fn find(survey: &Survey, cluster: &Cluster) -> Result<Self> {
        let location = Location::find(survey, cluster).await?;
        let namespace = location.team.as_ref().unwrap_or(&location.home);
        Self::read(&survey.api, namespace, &location.installation).await
    }

    /// Halts the change that one write made to a source, for all the readers that have yet to take it.
    pub async fn halt(survey: &Survey, cluster: &Cluster, change: &ConfigChange) -> Result<()> {
        let (ConfigChange { metadata, spec, .. }, now) = (change, Timestamp::now());
        let entry =
            Entry::Source(Order::Halt, &metadata.namespace, &spec.source, spec.source_version);
        Self::find(survey, cluster)
            .await?
            .write([(entry.key(), Some(format!("{now:.3}")))].into())
            .await
    }

    pub async fn read(api: &Api, namespace: &str, installation: &str) -> Result<Self> {
        let name = config_map_name(installation);
        let mut brake =
            Self { api: api.clone(), namespace: namespace.into(), name, entries: BTreeMap::new() };
        let found =
            api.get::<Value>(&brake.path()).await.map_err(|error| brake.failure("read", &error))?;
        let object = found.unwrap_or_default();
        brake.entries.extend(object["data"].pairs().map(|(key, value)| (key.into(), value.into())));
        Ok(brake)
    }

    pub fn brakes(&self) -> Brakes {
        Brakes::parse(self.entries.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    /// The keys of the pauses in force.
    pub fn pauses(&self) -> Vec<&str> {
        let now = Timestamp::now();
        let is_pause = |(key, value): &(&String, &String)| {
            !is_order(key) && Terms::parse(value).is_some_and(|terms| !terms.has_ended(now))
        };
        self.entries.iter().filter(is_pause).map(|(key, _)| key.as_str()).collect()
    }

    /// Whether it has this key in any letter case.
    fn has(&self, key: &str) -> bool {
        self.entries.keys().any(|own| own.eq_ignore_ascii_case(key))
    }

    /// Sets some keys and, for `None`, removes others. It leaves alone what others write meanwhile.
    async fn write(&mut self, mut changes: BTreeMap<String, Option<String>>) -> Result<()> {
        for (key, value) in &self.entries {
            let is_respelt = changes.contains_key(&key.to_ascii_lowercase());
            if is_respelt || is_spent(key, value) {
                changes.entry(key.clone()).or_default();
            }
        }
        let (api, path, patch) = (&self.api, self.path(), json!({"data": changes}));
        let mut written = api.patch(&path, Patch::Merge, &patch).await;
        if written.as_ref().is_err_and(|error| error.is(404)) {
            let mut empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": own_metadata(&self.namespace, &self.name)});
            // So that a pause does not restart a workload that watches `configmap/*`.
            empty["metadata"]["annotations"] = json!({format!("{PREFIX}ignore"): "true"});
            written = match api
                .create::<Value>(&Resource::CONFIG_MAPS.collection(Some(&self.namespace)), &empty)
                .await
            {
                Err(error) if !error.is(409) => Err(error),
                _ => api.patch(&path, Patch::Merge, &patch).await,
            };
        }
        let object = written.map_err(|error| self.failure("write", &error))?;
        self.entries =
            object["data"].pairs().map(|(key, value)| (key.into(), value.into())).collect();
        Ok(())
    }

    fn path(&self) -> String {
        Resource::CONFIG_MAPS.object(Some(&self.namespace), &self.name)
    }

    fn failure(&self, verb: &str, error: &Error) -> String {
        failure(
            &self.api,
            &format!("{verb} configmap/{} in namespace {}", self.name, self.namespace),
            error,
        )
    }
}

/// Whether an entry ran out long ago. The margin keeps a fast clock from removing a pause in force.
fn is_spent(key: &str, value: &str) -> bool {
    let time = if is_order(key) {
        value.parse().ok()
    } else {
        Terms::parse(value).and_then(|terms| terms.until)
    };
    time.is_some_and(|time| Timestamp::now().duration_since(time) > RELEASE_LIFETIME)
}
