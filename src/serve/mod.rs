//! `restamp serve`: starts the parts in order, and stops them in order.

mod args;
mod front;
mod parse;
mod server;
mod setup;

use std::{convert::Infallible, net::SocketAddr, process::ExitCode, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::front::Front;
pub use self::{args::Args, setup::load_kinds};
use crate::{
    cluster::{
        events, feeds::Feeds, index::Index, key, lease::Election, reader::Reader, watch::Watcher,
    },
    controller::Controller,
    model::{digest::Key, kinds::Kinds, tracking::Policy},
    ops::{
        Result, logs,
        metrics::Metrics,
        notify,
        probes::{self, Readiness},
    },
    reload,
    serve::server::Server,
    webhook::Webhook,
};

/// For the last Events and notifications, on the way out.
const FLUSH: Duration = Duration::from_secs(2);

/// What the parts share.
struct Process {
    args: Args,
    policy: Policy,
    kinds: Kinds,
    watcher: Watcher,
    index: Arc<Index>,
    /// Cancelled by SIGTERM or Ctrl-C.
    stopping: CancellationToken,
    /// Cancelled when the ports are to close.
    closing: CancellationToken,
    /// They end only by panicking, which ends the process.
    background: JoinSet<Infallible>,
    front: Front,
}

pub async fn run(args: Args) -> Result {
    let stopping = on_signal()?;
    logs::init(args.tuning.log_level, args.tuning.log_format);
    let kinds = load_kinds(args.kinds_file.as_deref())?;
    args.notify_url()?;
    let api = args.connection.connect().await?;
    let mut process = Process {
        policy: args.policy(),
        kinds,
        watcher: Watcher {
            api,
            metrics: Arc::new(Metrics::default()),
            timeout: args.tuning.watch_timeout,
        },
        index: Arc::default(),
        stopping: stopping.clone(),
        closing: CancellationToken::new(),
        background: JoinSet::new(),
        front: Front::start()?,
        args,
    };
    let readiness = Readiness::default();
    if let Some(started) = stopping.run_until_cancelled(process.start(&readiness)).await {
        let (key, address) = started?;
        process.work(key, address, &readiness).await?;
    }
    process.closing.cancel();
    process.front.closed().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

impl Process {
    /// Whatever a wrong flag or a missing right can break comes first, so that it fails in one line.
    async fn start(&mut self, readiness: &Readiness) -> Result<(watch::Receiver<Key>, SocketAddr)> {
        let (api, metrics) = (self.watcher.api.clone(), self.watcher.metrics.clone());
        let own_user = setup::own_user(&api).await?;
        let ops = self.front.bind("--ops-listen", self.args.ops_listen()).await?;
        let ops_address = ops.local_addr()?;
        self.serve(probes::routes(readiness.clone(), metrics.clone()), None, ops);
        if self.args.observe {
            tracing::info!(ops = %ops_address, observe = true, "listening");
            return Ok((watch::channel(key::ephemeral()).1, ops_address));
        }

        let listener = self.front.bind("--listen", self.args.listen()).await?;
        let (served, address) = (Arc::default(), listener.local_addr()?);
        let mut certificates =
            setup::certificates(&self.args, &self.policy, &self.kinds, &self.watcher, &served);
        let acceptor = served.acceptor(self.args.tls.client_ca.as_deref())?;
        if self.args.url.is_some() {
            setup::create_namespace(&api, &self.policy.own_namespace).await?;
        }
        let secret = self
            .args
            .key_secret
            .clone()
            .unwrap_or_else(|| format!("{}-key", self.args.name).into());
        let mut secret =
            key::KeySecret::new(api.clone(), self.policy.own_namespace.clone(), secret);
        let (key_sender, key) =
            watch::channel(setup::patiently(async || secret.ensure().await).await?);
        setup::patiently(async || certificates.refresh().await).await?;
        self.background.spawn(secret.keep(self.watcher.clone(), key_sender));
        self.background.spawn(certificates.keep(self.watcher.clone()));

        let webhook = Webhook {
            name: self.args.name.clone(),
            own_user,
            index: self.index.clone(),
            reader: Reader::new(self.front.connect(self.args.connection.clone()).await?),
            key: key.clone(),
            kinds: self.kinds.clone(),
            policy: self.policy.clone(),
            metrics,
        };
        self.serve(webhook.routes(), Some(acceptor), listener);
        tracing::info!(webhook = %address, ops = %ops_address, version = env!("CARGO_PKG_VERSION"), "listening");
        Ok((key, address))
    }

    /// Returns when the ports may close.
    async fn work(
        &mut self,
        key: watch::Receiver<Key>,
        address: SocketAddr,
        readiness: &Readiness,
    ) -> Result<()> {
        let Self { args, policy, watcher, stopping, .. } = self;
        let Watcher { api, metrics, .. } = watcher.clone();
        Feeds {
            watcher,
            index: &self.index,
            kinds: &self.kinds,
            policy,
            key: &key,
            installation: &args.name,
        }
        .spawn(&mut self.background);

        let (events, outbox) = events::channel();
        let mut deliveries = JoinSet::new();
        deliveries.spawn(outbox.deliver(api.clone(), metrics.clone()));
        let notifier = args.notify_url()?.map(|url| {
            let (notifier, courier) =
                notify::channel(url, args.pacing.notify_format, metrics.clone());
            deliveries.spawn(courier.deliver());
            notifier
        });
        let options = reload::Options {
            helper_image: args.reload.helper_image.clone().filter(|image| !image.is_empty()),
            kubelet_period: args.reload.kubelet_period,
            patience: args.pacing.rollout_timeout,
        };
        let controller = Controller {
            api: api.clone(),
            index: self.index.clone(),
            reader: Reader::new(api.clone()),
            key,
            policy: policy.clone(),
            reload: reload::Context::new(api.clone(), metrics.clone(), options),
            metrics,
            events,
            notifier,
            observe: args.observe,
        };
        let election = Election {
            api: api.clone(),
            namespace: policy.own_namespace.clone(),
            name: args.name.clone(),
            identity: format!("{}_{address}", gethostname::gethostname().to_string_lossy()),
            duration: args.tuning.lease_duration,
        };

        let control = async {
            // The controller's own writes have to pass through the webhook.
            if let Some(url) = args.url.as_ref().filter(|_| !args.observe) {
                stopping
                    .run_until_cancelled(setup::await_registration(&api, &args.name, &url.origin))
                    .await;
            }
            readiness.set(!stopping.is_cancelled());
            match args.observe {
                true => controller.run(stopping).await,
                false => controller.run_elected(&election, stopping).await,
            }
            drop(controller);
            _ = timeout(FLUSH, deliveries.join_all()).await;
        };
        let drain = async {
            stopping.cancelled().await;
            tracing::info!("stopping");
            readiness.set(false);
            sleep(args.shutdown_delay()).await;
        };
        tokio::select! {
            _ = async { tokio::join!(control, drain) } => Ok(()),
            Some(Err(error)) = self.background.join_next() => Err(format!("a watch crashed: {error}").into()),
        }
    }

    fn serve(
        &mut self,
        routes: axum::Router,
        tls: Option<tokio_rustls::TlsAcceptor>,
        listener: TcpListener,
    ) {
        let (metrics, draining, stop) =
            (self.watcher.metrics.clone(), self.stopping.clone(), self.closing.clone());
        self.front.serve(Server { routes, tls, metrics, draining, stop }, listener);
    }
}

fn on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stopping = CancellationToken::new();
    let guard = stopping.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        drop(guard);
    });
    Ok(stopping)
}
