//! Start-up. Whatever a wrong flag or a missing right can break comes first, and fails with one
//! line that names the fix.

use std::{
    collections::BTreeSet,
    error::Error,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::RetryableWithContext;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{Args, Process, crd};
use crate::{
    cluster::{
        api::{self, Api},
        clients::Clients,
        copier::Copier,
        fetcher::Fetcher,
        installations,
        key::{self, KeySecret},
        resource::Resource,
        retry,
        watch::Watcher,
    },
    model::{
        digest::Key,
        workload::{kinds::Kinds, tracking::Policy},
    },
    ops::{Result, probes},
    webhook::{
        Webhook, paths, registration,
        tls::{Files, Keeper, Managed, Origin, Registrar, Served},
    },
};

/// An API server loads a new webhook within moments, so after this something is wrong.
const REGISTRATION_WARNING: Duration = Duration::from_secs(3);

/// How long one step waits for a busy API server. Then the process exits, which an operator sees.
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);

/// What start-up hands to the controller.
pub struct Started {
    pub key: watch::Receiver<Key>,
    /// An address that this process listens on, which tells it from other replicas on its host.
    pub address: SocketAddr,
    /// The user name of restamp's requests.
    pub own_user: String,
}

impl Process {
    /// Opens the ports, and gets the key, the certificate and the path that the webhook needs.
    pub(super) async fn start(&mut self) -> Result<Started> {
        let Self { args, policy, kinds, watcher, listeners, background, .. } = self;
        let Watcher { api, metrics, .. } = watcher.clone();
        let own_user = own_user(&api).await?;
        let ops = listeners.bind("--ops-listen", args.ops_listen()).await?;
        let ops_address = ops.local_addr()?;
        listeners.serve(ops, probes::routes(self.readiness.clone(), metrics.clone()), None);
        if args.observe {
            tracing::info!(ops = %ops_address, observe = true, "listening");
            return Ok(Started {
                key: watch::channel(key::ephemeral()).1,
                address: ops_address,
                own_user,
            });
        }

        let listener = listeners.bind("--listen", args.listen()).await?;
        let address = listener.local_addr()?;
        let served = Arc::default();
        let mut certificates = certificates(args, policy, kinds, watcher, &served);
        let acceptor = served.acceptor(args.tls.client_ca.as_deref())?;
        if args.url.is_some() {
            create_namespace(&api, &policy.own_namespace).await?;
            crd::install(&api).await;
        }
        let name = args.key_secret.clone().unwrap_or_else(|| format!("{}-key", args.name).into());
        let mut secret = KeySecret::new(api.clone(), policy.own_namespace.clone(), name);
        let (key_sender, key) =
            watch::channel(retry_if_busy(async || secret.ensure().await).await?);
        retry_if_busy(async || certificates.refresh().await).await?;
        background.spawn(secret.keep(watcher.clone(), key_sender));
        background.spawn(certificates.keep(watcher.clone()));
        let paths = paths::keep(watcher, policy, background).await;
        // Before the first admission, which may be for a namespace that another installation has.
        installations::watch(watcher, policy, &self.index, background).await;

        let connect = || listeners.connect(args.connection.clone());
        let clients = Clients::new(connect().await?, connect().await?, self.index.clone());
        let webhook = Webhook {
            name: args.name.clone(),
            own_user: own_user.clone(),
            paths,
            index: self.index.clone(),
            fetcher: Fetcher::new(clients.clone()),
            copier: Copier::new(
                clients,
                args.pinning.pin_retention.unsigned_abs(),
                &args.pinning.pin_labels,
            ),
            offers: Default::default(),
            key: key.clone(),
            kinds: kinds.clone(),
            policy: policy.clone(),
            metrics,
        };
        listeners.serve(listener, webhook.routes(), Some(acceptor));
        tracing::info!(webhook = %address, ops = %ops_address, version = env!("CARGO_PKG_VERSION"), "listening");
        Ok(Started { key, address, own_user })
    }
}

/// Repeats a step while the API server is busy, as it is when a whole cluster starts at once.
async fn retry_if_busy<T, E: Error + 'static, Step: AsyncFnMut() -> Result<T, E>>(
    step: Step,
) -> Result<T, E> {
    let attempt = |mut step: Step| async move {
        let result = step().await;
        (step, result)
    };
    let (_, result) = attempt
        .retry(retry::backoff().with_total_delay(Some(BUSY_TIMEOUT)))
        .context(step)
        .when(|error| is_busy(error))
        .notify(|error, _| tracing::warn!(%error, "the API server is busy; retrying"))
        .await;
    result
}

fn is_busy(error: &(dyn Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    causes.any(|cause| cause.downcast_ref().is_some_and(api::Error::is_busy))
}

/// The user name of restamp's requests. This is the first request, so its error is about connecting.
async fn own_user(api: &Api) -> Result<String> {
    retry_if_busy(async || api.user_name().await).await.map_err(|error| {
        let server = &api.server;
        format!("cannot reach the cluster at {server}: {error}; check that it is up, and KUBECONFIG, --kubeconfig or --context").into()
    })
}

async fn create_namespace(api: &Api, name: &str) -> Result<()> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let create = async || match api.get_bytes(&Resource::NAMESPACES.object(None, name)).await {
        Ok(Some(_)) => Ok(()),
        Err(error) if error.is_busy() => Err(error),
        _ => {
            api.create::<Value>(&Resource::NAMESPACES.collection(None), &namespace).await.map(drop)
        }
    };
    match retry_if_busy(create).await {
        Err(error) if !error.is(409) => Err(format!(
            "cannot create namespace {name}: {error}; create it, or choose another --namespace"
        )
        .into()),
        _ => Ok(()),
    }
}

fn certificates(
    args: &Args,
    policy: &Policy,
    kinds: &Kinds,
    watcher: &Watcher,
    served: &Arc<Served>,
) -> Keeper {
    let (api, name, namespace, tls) = (&watcher.api, &args.name, &policy.own_namespace, &args.tls);
    let origin = match tls.tls_cert_file.clone().zip(tls.tls_key_file.clone()) {
        Some((certificate, key)) => {
            Origin::Files(Files { certificate, key, ca: tls.tls_ca_file.clone() })
        }
        None => {
            let host = args
                .url
                .as_ref()
                .map_or_else(|| format!("{name}.{namespace}.svc"), |url| url.host.clone());
            let (secret, hosts) = (format!("{name}-tls").into(), BTreeSet::from([host]));
            let lifetime = tls.certificate_lifetime.try_into().expect("flags hold at most a year");
            Origin::Managed(Box::new(Managed::new(
                api.clone(),
                namespace.clone(),
                secret,
                hosts,
                lifetime,
            )))
        }
    };
    let webhooks =
        args.url.as_ref().map(|url| (url.origin.clone(), registration::webhooks(kinds, policy)));
    let registrar = Registrar { api: api.clone(), name: name.clone(), webhooks };
    Keeper::new(origin, registrar, served.clone(), watcher.metrics.clone())
}

/// Returns once the API server calls the webhook, so that "ready" means that writes get stamped.
pub async fn await_registration(api: &Api, name: &str, url: &str) {
    let started = Instant::now();
    loop {
        let error = match registration::probe(api, name).await {
            Ok(true) => return,
            Err(error) if error.is(403) => {
                return tracing::warn!(%error, "cannot check that the webhook is reachable");
            }
            result => result.err().map(|error| error.to_string()),
        };
        if started.elapsed() < REGISTRATION_WARNING {
            sleep(Duration::from_millis(20)).await;
        } else {
            tracing::warn!(
                url,
                error,
                "the API server does not reach the webhook; check --url, --listen and firewalls"
            );
            sleep(REGISTRATION_WARNING).await;
        }
    }
}

/// The built-in kinds, and those of `--kinds-file`.
pub fn load_kinds(file: Option<&std::path::Path>) -> Result<Kinds> {
    let Some(path) = file else { return Ok(Kinds::built_in()) };
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    let kinds = text.and_then(|text| Kinds::load(&text));
    Ok(kinds.map_err(|why| format!("cannot use --kinds-file {}: {why}", path.display()))?)
}
