//! Keeps the served certificate and the published bundle in step with their origin.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{sync::Notify, time::timeout};

use super::{Error, Files, Managed, Pair, Registrar, Served};
use crate::{
    cluster::{
        Backoff,
        resource::Resource,
        watch::{Bell, Feed, Watcher},
    },
    ops::metrics::Metrics,
};

const FILE_POLL: Duration = Duration::from_secs(1);

pub enum Origin {
    Managed(Box<Managed>),
    Files(Files),
}

pub struct Keeper {
    origin: Origin,
    registrar: Registrar,
    served: Arc<Served>,
    metrics: Arc<Metrics>,
    /// The bundle in force, and when this process first knew it to be.
    trusted: Option<(Vec<u8>, Timestamp)>,
    files_seen: Option<(Pair, Option<Vec<u8>>)>,
}

impl Keeper {
    pub fn new(
        origin: Origin,
        registrar: Registrar,
        served: Arc<Served>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { origin, registrar, served, metrics, trusted: None, files_seen: None }
    }

    pub async fn refresh(&mut self) -> Result<(), Error> {
        loop {
            match self.try_refresh().await {
                Err(Error::Api(_, error)) if error.is(409) => {}
                result => return result,
            }
        }
    }

    async fn try_refresh(&mut self) -> Result<(), Error> {
        let live = if self.publishes() { self.registrar.read().await } else { Ok(None) };
        let (pair, bundle) = match &mut self.origin {
            Origin::Managed(managed) => managed
                .refresh(self.trusted.as_ref())
                .await
                .map(|(pair, bundle)| (pair, Some(bundle)))?,
            Origin::Files(files) => self.files_seen.insert(files.read()?).clone(),
        };
        let published = match live {
            Ok(live) => self.registrar.publish(live, bundle.as_deref()).await,
            Err(error) => Err(error),
        };
        // Served even if publishing failed: the old certificate may be about to expire.
        self.served
            .set(&pair, &self.metrics)
            .map_err(|why| Error::Unusable("the certificate".into(), why.into()))?;
        let (is_in_force, before) = (published?, self.trusted.take());
        self.trusted = bundle.filter(|_| is_in_force).map(|bundle| {
            before
                .filter(|(before, _)| *before == bundle)
                .unwrap_or_else(|| (bundle, Timestamp::now()))
        });
        Ok(())
    }

    fn publishes(&self) -> bool {
        !matches!(&self.origin, Origin::Files(Files { ca: None, .. }))
    }

    pub async fn keep(mut self, watcher: Watcher) -> Infallible {
        let bell = Arc::new(Notify::new());
        let configuration =
            self.publishes().then(|| Feed::named(Resource::WEBHOOKS, None, &self.registrar.name));
        let secret = match &self.origin {
            Origin::Managed(managed) => {
                Some(Feed::named(Resource::SECRETS, Some(&managed.namespace), &managed.secret))
            }
            Origin::Files(_) => None,
        };
        let watch = async |feed: Option<Feed>| match feed {
            Some(feed) => watcher.run(&feed, &mut Bell(bell.clone())).await,
            None => pending().await,
        };
        tokio::select! {
            never = watch(configuration) => never,
            never = watch(secret) => never,
            never = self.follow(&bell) => never,
        }
    }

    async fn follow(&mut self, bell: &Notify) -> Infallible {
        loop {
            self.change(bell).await;
            let mut backoff = Backoff::default();
            while let Err(error) = self.refresh().await {
                tracing::warn!(%error, "keeping the certificate in use");
                self.metrics.count_failure("certificate");
                _ = timeout(backoff.delay(), bell.notified()).await;
            }
        }
    }

    /// Returns when there may be something to do.
    async fn change(&self, bell: &Notify) {
        match &self.origin {
            Origin::Managed(managed) => {
                let due = managed.due(self.trusted.as_ref()).unwrap_or_default();
                let wait = Timestamp::now().duration_until(due).try_into().unwrap_or_default();
                _ = timeout(wait, bell.notified()).await;
            }
            Origin::Files(files) => {
                while timeout(FILE_POLL, bell.notified()).await.is_err()
                    && files.read().ok() == self.files_seen
                {}
            }
        }
    }
}
