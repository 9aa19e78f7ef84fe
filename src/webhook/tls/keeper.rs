//! Keeps the served certificate and the published bundle in step with their origin.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use backon::RetryableWithContext;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::{Error, Files, Managed, Pair, Registrar, Served, bundle::published, overlap::Overlap};
use crate::{
    cluster::{
        resource::Resource,
        retry,
        watch::{ChangeSignal, Feed, Watcher},
    },
    ops::metrics::Metrics,
};

/// How often the files and the clock are read. One long sleep would not count the time that a host
/// spent suspended.
const POLL: Duration = Duration::from_secs(1);
/// How long API servers get to load a new CA from a file before its leaf is served.
const FILE_SETTLING: Duration = Duration::from_secs(2);

/// Where the certificate comes from.
pub enum Origin {
    Managed(Box<Managed>),
    Files(Files),
}

/// Renews or reloads the certificate, and publishes its CA.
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
        let is_written = self.publishes() || self.registrar.webhooks.is_some();
        let live = if is_written { self.registrar.read().await } else { Ok(None) };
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
        let is_in_force = match live {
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
        if !is_in_force? {
            self.trusted = None;
        } else if self.trusted.as_ref().map(|(before, _)| before) != bundle.as_ref() {
            self.trusted = bundle.map(|bundle| (bundle, Timestamp::now()));
        }
        Ok(())
    }

    fn publishes(&self) -> bool {
        !matches!(&self.origin, Origin::Files(Files { ca: None, .. }))
    }

    pub async fn keep(mut self, watcher: Watcher) -> Infallible {
        let signal = ChangeSignal::default();
        let configuration =
            self.publishes().then(|| Feed::named(Resource::WEBHOOKS, None, &self.registrar.name));
        let secret = match &self.origin {
            Origin::Managed(managed) => {
                Some(Feed::named(Resource::SECRETS, Some(&managed.namespace), &managed.secret))
            }
            Origin::Files(_) => None,
        };
        let watch = async |feed: Option<Feed>| match feed {
            Some(feed) => watcher.run(&feed, &mut signal.clone()).await,
            None => pending().await,
        };
        tokio::select! {
            never = watch(configuration) => never,
            never = watch(secret) => never,
            never = self.follow(&signal) => never,
        }
    }

    async fn follow(&mut self, signal: &ChangeSignal) -> Infallible {
        loop {
            self.wait_for_work(signal).await;
            self.refresh_with_retries(signal).await;
        }
    }

    async fn refresh_with_retries<'a>(&'a mut self, signal: &ChangeSignal) {
        let metrics = self.metrics.clone();
        let attempt = |keeper: &'a mut Self| async move {
            let result = keeper.refresh().await;
            (keeper, result)
        };
        let report = |error: &Error, _| {
            tracing::warn!(%error, "keeping the certificate in use");
            metrics.count_failure("certificate");
        };
        _ = attempt
            .retry(retry::backoff())
            .sleep(signal.clone())
            .context(self)
            .notify(report)
            .await;
    }

    /// Returns when a watched object or a file has changed, or a renewal is due.
    async fn wait_for_work(&self, signal: &ChangeSignal) {
        let due = match &self.origin {
            Origin::Managed(managed) => managed.due(self.trusted.as_ref()),
            Origin::Files(_) => self.overlap.due(),
        };
        let until_due = || match due {
            Some(due) => Timestamp::now().duration_until(due).try_into().unwrap_or_default(),
            None => Duration::MAX,
        };
        loop {
            let has_changed = timeout(until_due().min(POLL), signal.changed()).await.is_ok();
            if has_changed || until_due().is_zero() || self.have_files_changed() {
                return;
            }
        }
    }

    fn have_files_changed(&self) -> bool {
        matches!(&self.origin, Origin::Files(files) if files.read().ok() != self.files_seen)
    }
}
