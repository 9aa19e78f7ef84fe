//! `restamp pause`, `resume` and `release`: the commands that write the pause ConfigMap.

pub mod pause;
pub mod release;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    cli::{
        installation::{DEFAULT_NAME, DEFAULT_NAMESPACE, Home, Installation},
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
        brake::{Brakes, RELEASE_LIFETIME, RELEASE_PREFIX, config_map_name},
        json::Lenient,
        settings::values,
    },
    ops::Result,
};

/// One installation's pause ConfigMap, which need not exist yet.
pub struct Brake {
    api: Api,
    namespace: Name,
    name: String,
    pub entries: BTreeMap<String, String>,
}

impl Brake {
    /// A pause in the wrong place would stop nothing, so any guess is said aloud.
    async fn find(survey: &Survey, cluster: &Cluster, home: &Home) -> Result<Self> {
        let (api, name) = (&survey.api, cluster.name.as_deref());
        if let (Some(name), Some(namespace)) = (name, &home.restamp_namespace) {
            return Self::read(api, namespace, name).await;
        }
        let registered = match Installation::find(api, name).await {
            Ok(found) => Some(Installation::sole(found)?),
            Err(error) if error.is(403) => None,
            Err(error) => return Err(failure(api, "look for restamp", &error).into()),
        };
        let installation = registered.as_ref().and_then(Option::as_ref);
        let name = name.or(installation.map(|found| found.name.as_str())).unwrap_or(DEFAULT_NAME);
        let fix = "say where it is with --restamp-namespace and --name";
        match (home.find(api, name, installation).await, &registered) {
            (Some(namespace), _) => Self::read(api, &namespace, name).await,
            (None, Some(None)) => Err(format!("found no restamp in this cluster; {fix}").into()),
            (None, _) => {
                survey.warn(format!(
                    "restamp is taken to be {name} in {DEFAULT_NAMESPACE}; if it is not, {fix}"
                ));
                Self::read(api, DEFAULT_NAMESPACE, name).await
            }
        }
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
        let is_pause = |(key, value): &(&String, &String)| {
            !key.starts_with(RELEASE_PREFIX) && values::boolean(value) != Ok(false)
        };
        self.entries.iter().filter(is_pause).map(|(key, _)| key.as_str()).collect()
    }

    /// Sets some keys and, for `None`, removes others. It leaves alone what others write meanwhile.
    async fn write(&mut self, mut changes: BTreeMap<String, Option<String>>) -> Result<()> {
        let is_spent = |time: Timestamp| Timestamp::now().duration_since(time) > RELEASE_LIFETIME;
        for (key, value) in &self.entries {
            let is_respelt = changes.contains_key(&key.to_ascii_lowercase());
            if is_respelt || (key.starts_with(RELEASE_PREFIX) && value.parse().is_ok_and(is_spent))
            {
                changes.entry(key.clone()).or_default();
            }
        }
        let (api, path, patch) = (&self.api, self.path(), json!({"data": changes}));
        let mut written = api.patch(&path, Patch::Merge, &patch).await;
        if written.as_ref().is_err_and(|error| error.is(404)) {
            let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": own_metadata(&self.namespace, &self.name)});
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
