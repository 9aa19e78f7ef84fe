//! Keeps the served certificate and the published bundle in step with their origin.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Error, Files, Managed, Pair, Registrar, Served, bundle::published, overlap::Overlap};
use crate::{
    cluster::{
        Backoff,
        resource::Resource,
        watch::{Bell, Feed, Watcher},
    },
    ops::metrics::Metrics,
};

/// Also how often the clock is read: a long sleep would miss the time that a host spent suspended.
const POLL: Duration = Duration::from_secs(1);
/// How long API servers get to load a new CA from a file before its leaf is served.
const FILE_SETTLING: Duration = Duration::from_secs(2);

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
    overlap: Overlap,
}

impl Keeper {
    pub fn new(
        origin: Origin,
        registrar: Registrar,
        served: Arc<Served>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            origin,
            registrar,
            served,
            metrics,
            trusted: None,
            files_seen: None,
            overlap: Overlap::default(),
        }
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
        let mut has_new_ca = false;
        let (pair, bundle) = match &mut self.origin {
            Origin::Managed(managed) => managed
                .refresh(self.trusted.as_ref())
                .await
                .map(|(pair, bundle)| (pair, Some(bundle)))?,
            Origin::Files(files) => {
                let (pair, ca) = files.read()?;
                let before = self.files_seen.replace((pair.clone(), ca.clone()));
                has_new_ca = before.is_some_and(|(_, before)| before != ca);
                let live = live.as_ref().ok().and_then(|live| published(live.as_ref()?));
                let live = live.unwrap_or_default();
                (pair, ca.map(|ca| self.overlap.bundle(&ca, &live, Timestamp::now())))
            }
        };
        let outcome = match live {
            Ok(live) => self.registrar.publish(live, bundle.as_deref()).await,
            Err(error) => Err(error),
        };
        if has_new_ca {
            sleep(FILE_SETTLING).await;
        }
        // Served even if publishing failed: the old certificate may be about to expire.
        self.served
            .set(&pair, &self.metrics)
            .map_err(|why| Error::Unusable("the certificate".into(), why.into()))?;
        let (is_in_force, before) = (outcome?, self.trusted.take());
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
        let due = match &self.origin {
            Origin::Managed(managed) => managed.due(self.trusted.as_ref()),
            Origin::Files(_) => self.overlap.due(),
        };
        let until_due = || match due {
            Some(due) => Timestamp::now().duration_until(due).try_into().unwrap_or_default(),
            None => Duration::MAX,
        };
        while timeout(until_due().min(POLL), bell.notified()).await.is_err()
            && !until_due().is_zero()
            && !self.have_files_changed()
        {}
    }

    fn have_files_changed(&self) -> bool {
        matches!(&self.origin, Origin::Files(files) if files.read().ok() != self.files_seen)
    }
}
