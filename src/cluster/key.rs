//! The installation's key, kept in an immutable Secret that all replicas share.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use backon::RetryableWithContext;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::ObjectMeta;
use tokio::{sync::watch, time::timeout};

use super::{
    api::{self, Api},
    resource::Resource,
    retry,
    watch::{ChangeSignal, Feed, Watcher},
};
use crate::{
    model::{Name, digest::Key},
    ops::metrics::Metrics,
};

const FIELD: &str = "key";
const KEY_BYTES: usize = 32;
/// How long a deleted Secret stays absent. An immutable Secret is replaced by a delete and a
/// create, and that create would fail if restamp had put the old one back.
const REPLACEMENT_GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot read or create Secret {0}: {1}; check that its namespace exists and that the RBAC in manifests/ is applied"
    )]
    Api(String, #[source] api::Error),
    #[error(
        "Secret {0} needs {KEY_BYTES} or more random bytes under \"{FIELD}\"; fix it, or delete it to have one made"
    )]
    TooShort(String),
}

/// A key that is stored nowhere, for `--observe`.
pub fn ephemeral() -> Key {
    Key::new(&random_bytes())
}

fn random_bytes() -> Vec<u8> {
    let mut bytes = vec![0; KEY_BYTES];
    getrandom::fill(&mut bytes).expect("the operating system supplies randomness");
    bytes
}

/// The metadata of an object that restamp creates for itself.
pub fn own_metadata(namespace: &str, name: &str) -> ObjectMeta {
    ObjectMeta {
        namespace: Some(namespace.into()),
        name: Some(name.into()),
        labels: Some(BTreeMap::from([("app.kubernetes.io/managed-by".into(), "restamp".into())])),
        ..ObjectMeta::default()
    }
}

/// The Secret that holds the key.
pub struct KeySecret {
    api: Api,
    namespace: Name,
    name: Name,
    /// What to create the Secret with: the last key seen, so that deleting it loses nothing.
    bytes: Vec<u8>,
}

impl KeySecret {
    pub fn new(api: Api, namespace: Name, name: Name) -> Self {
        Self { api, namespace, name, bytes: random_bytes() }
    }

    /// Reads the key, first creating the Secret if it is absent.
    pub async fn ensure(&mut self) -> Result<Key, Error> {
        let address = format!("{}/{}", self.namespace, self.name);
        let secret =
            self.read_or_create().await.map_err(|error| Error::Api(address.clone(), error))?;
        let bytes = secret.data.and_then(|mut data| data.remove(FIELD));
        self.bytes =
            bytes.filter(|bytes| bytes.0.len() >= KEY_BYTES).ok_or(Error::TooShort(address))?.0;
        Ok(Key::new(&self.bytes))
    }

    async fn read_or_create(&self) -> Result<Secret, api::Error> {
        let namespace = Some(self.namespace.as_str());
        loop {
            if let Some(secret) = self.api.get(&self.path()).await? {
                return Ok(secret);
            }
            let secret = Secret {
                metadata: own_metadata(&self.namespace, &self.name),
                immutable: Some(true),
                data: Some(BTreeMap::from([(FIELD.into(), ByteString(self.bytes.clone()))])),
                ..Secret::default()
            };
            match self.api.create(&Resource::SECRETS.collection(namespace), &secret).await {
                // Another replica was first, and its key counts.
                Err(error) if error.is(409) => {}
                result => {
                    return result.inspect(|_| {
                        tracing::info!(secret = self.name.as_str(), "created the key Secret")
                    });
                }
            }
        }
    }

    fn path(&self) -> String {
        Resource::SECRETS.object(Some(&self.namespace), &self.name)
    }

    /// Puts a deleted Secret back, and follows one that was replaced.
    pub async fn keep(mut self, watcher: Watcher, key: watch::Sender<Key>) -> Infallible {
        let signal = ChangeSignal::default();
        let mut sink = signal.clone();
        let feed = Feed::named(Resource::SECRETS, Some(&self.namespace), &self.name);
        let follow = async {
            loop {
                signal.changed().await;
                if let Ok(None) = self.api.get_bytes(&self.path()).await {
                    _ = timeout(REPLACEMENT_GRACE, signal.changed()).await;
                }
                let found = self.ensure_with_retries(&signal, &watcher.metrics).await;
                if let Ok(found) = found
                    && found != *key.borrow()
                {
                    tracing::warn!(
                        "the key was replaced; adopting every workload again, which starts no rollout and ends no wait"
                    );
                    key.send_replace(found);
                }
            }
        };
        tokio::select! {
            never = watcher.run(&feed, &mut sink) => never,
            never = follow => never,
        }
    }

    async fn ensure_with_retries<'a>(
        &'a mut self,
        signal: &ChangeSignal,
        metrics: &Metrics,
    ) -> Result<Key, Error> {
        let attempt = |secret: &'a mut Self| async move {
            let result = secret.ensure().await;
            (secret, result)
        };
        let report = |error: &Error, _| {
            tracing::warn!(%error, "keeping the key in use");
            metrics.count_failure("key");
        };
        attempt.retry(retry::backoff()).sleep(signal.clone()).context(self).notify(report).await.1
    }
}
