//! Runs the watches and the controller, from the end of start-up until shutdown.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, task::JoinSet, time::timeout};

use super::{
    Process,
    self_check::Checker,
    startup::{Started, await_registration},
};
use crate::{
    cluster::{
        clients::Clients, copier::Copier, events, feeds::Feeds, fetcher::Fetcher, lease::Election,
        watch::Watcher,
    },
    controller::Controller,
    ops::{
        Result,
        notify::{Notifier, Receiver},
        prometheus::Prometheus,
    },
    reload,
};

/// How long shutdown waits for the last Events and notifications to be sent.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

impl Process {
    /// Returns when the ports may close.
    pub(super) async fn control(
        &mut self,
        Started { key, address, own_user }: Started,
        receivers: Vec<Receiver>,
        prometheus: Option<Arc<Prometheus>>,
    ) -> Result<()> {
        let Self { args, policy, watcher, readiness, shutdown, .. } = self;
        let Watcher { api, metrics, .. } = watcher.clone();
        Feeds { watcher, index: &self.index, kinds: &self.kinds, policy, key: &key }
            .spawn(&mut self.background);

        let (events, outbox) = events::channel();
        let mut deliveries = JoinSet::new();
        deliveries.spawn(outbox.deliver(api.clone(), metrics.clone()));
        let index = self.index.clone();
        let route = Box::new(move |name: &str| index.namespace(name)?.receiver().cloned());
        let notifier = (!receivers.is_empty())
            .then(|| Notifier::start(receivers, route, &metrics, &mut deliveries));
        let options = reload::Options {
            helper_image: args.reload.helper_image.clone().filter(|image| !image.is_empty()),
            kubelet_period: args.reload.kubelet_period,
            ready_timeout: args.pacing.rollout_timeout,
        };
        let checker = Checker {
            prometheus: prometheus.clone(),
            api: api.clone(),
            policy: policy.clone(),
            user: own_user,
            url: args.url.as_ref().map(|url| url.origin.clone()),
            lease_duration: args.tuning.lease_duration,
            metrics: metrics.clone(),
            found: watch::Sender::default(),
        };
        let clients =
            Clients::new(api.clone(), args.connection.connect().await?, self.index.clone());
        let controller = Controller {
            api: api.clone(),
            index: self.index.clone(),
            fetcher: Fetcher::new(clients.clone()),
            copier: Copier::new(
                clients,
                args.pinning.pin_retention.unsigned_abs(),
                &args.pinning.pin_labels,
            ),
            pin_retention: args.pinning.pin_retention,
            key,
            policy: policy.clone(),
            reload: reload::Context::new(api.clone(), metrics.clone(), options),
            metrics,
            events,
            notifier,
            prometheus,
            aside: Default::default(),
            observe: args.observe,
        };
        let election = Election {
            api: api.clone(),
            namespace: policy.own_namespace.clone(),
            name: args.name.clone(),
            identity: format!("{}_{address}", gethostname::gethostname().to_string_lossy()),
            duration: args.tuning.lease_duration,
            handover: Default::default(),
            self_check: checker.found.subscribe(),
        };

        let stop = &shutdown.requested;
        let control = async {
            // The controller's own writes have to pass through the webhook.
            if !args.observe
                && let Some(url) = &args.url
            {
                stop.run_until_cancelled(await_registration(&api, &args.name, &url.origin)).await;
            }
            readiness.set(!stop.is_cancelled());
            if args.observe {
                controller.run(None, None, stop).await;
            } else {
                controller.run_elected(&election, async || checker.run().await, stop).await;
            }
            drop(controller);
            _ = timeout(FLUSH_TIMEOUT, deliveries.join_all()).await;
        };
        let drain = shutdown.drain(readiness, args.shutdown_delay());
        tokio::select! {
            _ = async { tokio::join!(control, drain) } => Ok(()),
            Some(Err(error)) = self.background.join_next() => Err(format!("a watch crashed: {error}").into()),
        }
    }
}
