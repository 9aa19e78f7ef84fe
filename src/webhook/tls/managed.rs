//! The self-managed certificate, in a Secret that the replicas share and change by compare-and-swap.
//!
//! Renewal takes two steps, so that no admission fails: the next CA joins the bundle, and only
//! after API servers have had time to load that is its leaf served.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{ByteString, api::core::v1::Secret};

use super::{Error, Pair, issue::Generation};
use crate::{
    cluster::{api::Api, key::own_metadata, resource::Resource},
    model::Name,
};

const MAX_SETTLING: SignedDuration = SignedDuration::from_mins(10);

/// A certificate that restamp issues and renews itself.
pub struct Managed {
    api: Api,
    pub(super) namespace: Name,
    pub(super) secret: Name,
    hosts: BTreeSet<String>,
    lifetime: SignedDuration,
    /// What to put back if the Secret is deleted or damaged.
    last: Option<Store>,
}

/// The contents of the Secret.
#[derive(Clone, PartialEq, Eq)]
struct Store {
    /// The CAs of `current`, and of `next` or else of the one before.
    bundle: String,
    current: Generation,
    next: Option<Generation>,
}

impl Managed {
    pub fn new(
        api: Api,
        namespace: Name,
        secret: Name,
        hosts: BTreeSet<String>,
        lifetime: SignedDuration,
    ) -> Self {
        Self { api, namespace, secret, hosts, lifetime, last: None }
    }

    /// The pair to serve and the bundle to trust. `trusted` is the bundle in force, and since when.
    pub(super) async fn refresh(
        &mut self,
        trusted: Option<&(Vec<u8>, Timestamp)>,
    ) -> Result<(Pair, Vec<u8>), Error> {
        let address = format!("Secret {}/{}", self.namespace, self.secret);
        let path = Resource::SECRETS.object(Some(&self.namespace), &self.secret);
        loop {
            let secret: Option<Secret> =
                self.api.get(&path).await.map_err(|e| Error::Api(address.clone(), e))?;
            let found = secret.as_ref().and_then(|secret| Store::read(secret.data.as_ref()?));
            let store =
                self.advance(found.clone().or(self.last.clone()), trusted, Timestamp::now());
            let store = store.map_err(|error| {
                Error::Unusable("the webhook's host name".into(), error.to_string())
            })?;
            if found.as_ref() != Some(&store) {
                match self.write(&path, secret, &store).await {
                    // Another replica was first.
                    Err(error) if error.is(409) => continue,
                    result => result.map_err(|error| Error::Api(address, error))?,
                };
            }
            // A replica under a new host name cannot wait for the next certificate to settle.
            let is_covered = store.current.hosts.is_superset(&self.hosts);
            let generation = if is_covered { &store.current } else { store.newest() };
            let served = (generation.pair.clone(), store.bundle.clone().into());
            self.last = Some(store);
            return Ok(served);
        }
    }

    /// When `refresh` next has something to do.
    pub(super) fn due(&self, trusted: Option<&(Vec<u8>, Timestamp)>) -> Option<Timestamp> {
        self.last.as_ref().map(|store| store.due(trusted))
    }

    fn advance(
        &self,
        store: Option<Store>,
        trusted: Option<&(Vec<u8>, Timestamp)>,
        now: Timestamp,
    ) -> Result<Store, rcgen::Error> {
        let Some(store) = store.filter(|store| store.newest().expires > now) else {
            let current = Generation::issue(&self.hosts, self.lifetime, now)?;
            return Ok(Store { bundle: current.ca.clone(), current, next: None });
        };
        let is_due = store.due(trusted) <= now;
        if !store.newest().hosts.is_superset(&self.hosts) || (is_due && store.next.is_none()) {
            // Other replicas may be reached under other names.
            let next =
                Generation::issue(&(&self.hosts | &store.newest().hosts), self.lifetime, now)?;
            return Ok(Store {
                bundle: format!("{}{}", store.current.ca, next.ca),
                next: Some(next),
                ..store
            });
        }
        Ok(match store.next {
            Some(current) if is_due => Store { bundle: store.bundle, current, next: None },
            _ => store,
        })
    }

    async fn write(
        &self,
        path: &str,
        found: Option<Secret>,
        store: &Store,
    ) -> Result<Secret, crate::cluster::api::Error> {
        let data = Some(store.data());
        let Some(found) = found else {
            let metadata = own_metadata(&self.namespace, &self.secret);
            let secret = Secret {
                metadata,
                type_: Some("kubernetes.io/tls".into()),
                data,
                ..Secret::default()
            };
            return self
                .api
                .create(&Resource::SECRETS.collection(Some(&self.namespace)), &secret)
                .await;
        };
        self.api.replace(path, &Secret { data, ..found }).await
    }
}

impl Store {
    fn read(data: &BTreeMap<String, ByteString>) -> Option<Self> {
        let field = |name: &str| data.get(name).map(|bytes| bytes.0.clone());
        let generation = |stem: &str| {
            Generation::read(Pair {
                certificate: field(&format!("{stem}.crt"))?,
                key: field(&format!("{stem}.key"))?,
            })
        };
        let (current, next) = (generation("tls")?, generation("next"));
        let bundle = String::from_utf8(field("ca.crt")?).ok()?;
        let is_whole =
            next.iter().chain([&current]).all(|generation| bundle.contains(&generation.ca));
        is_whole.then_some(Self { bundle, current, next })
    }

    fn data(&self) -> BTreeMap<String, ByteString> {
        let mut data =
            BTreeMap::from([("ca.crt".to_owned(), ByteString(self.bundle.clone().into()))]);
        for (stem, generation) in
            [("tls", &self.current)].into_iter().chain(self.next.iter().map(|g| ("next", g)))
        {
            data.insert(format!("{stem}.crt"), ByteString(generation.pair.certificate.clone()));
            data.insert(format!("{stem}.key"), ByteString(generation.pair.key.clone()));
        }
        data
    }

    fn newest(&self) -> &Generation {
        self.next.as_ref().unwrap_or(&self.current)
    }

    fn due(&self, trusted: Option<&(Vec<u8>, Timestamp)>) -> Timestamp {
        let Generation { expires, .. } = self.current;
        let settling = (self.current.lifetime() / 10).min(MAX_SETTLING);
        match (&self.next, trusted) {
            (None, _) => expires - self.current.lifetime() / 3,
            (Some(_), Some((bundle, since))) if bundle == self.bundle.as_bytes() => {
                expires.min(*since + settling)
            }
            (Some(_), _) => expires,
        }
    }
}
