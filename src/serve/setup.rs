//! The steps of start-up that talk to the cluster. Each failure names its fix.

use std::{
    collections::BTreeSet,
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::Args;
use crate::{
    cluster::{
        Backoff,
        api::{self, Api},
        resource::Resource,
        watch::Watcher,
    },
    model::{kinds::Kinds, tracking::Policy},
    ops::Result,
    webhook::{
        PATH, registration,
        tls::{Files, Keeper, Managed, Origin, Registrar, Served},
    },
};

/// An API server loads a new webhook within moments, so after this something is wrong.
const REGISTRATION_PATIENCE: Duration = Duration::from_secs(3);

/// For each step. After that, a crash is what draws attention.
const BUSY_PATIENCE: Duration = Duration::from_secs(20);

/// Repeats a step while the API server is busy, as it is when a whole cluster starts at once.
pub async fn patiently<T, E: Error + 'static>(
    mut step: impl AsyncFnMut() -> Result<T, E>,
) -> Result<T, E> {
    let (started, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        let delay = backoff.delay();
        match step().await {
            Err(error) if is_busy(&error) && started.elapsed() + delay < BUSY_PATIENCE => {
                tracing::warn!(%error, "the API server is busy; retrying");
            }
            result => return result,
        }
        sleep(delay).await;
    }
}

fn is_busy(error: &(dyn Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    causes.any(|cause| cause.downcast_ref().is_some_and(api::Error::is_busy))
}

/// Also the first contact with the cluster.
pub async fn own_user(api: &Api) -> Result<String> {
    patiently(async || api.user_name().await).await.map_err(|error| {
        let server = &api.server;
        format!("cannot reach the cluster at {server}: {error}; check that it is up, and KUBECONFIG, --kubeconfig or --context").into()
    })
}

pub async fn create_namespace(api: &Api, name: &str) -> Result<()> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let create = async || match api.get_bytes(&Resource::NAMESPACES.object(None, name)).await {
        Ok(Some(_)) => Ok(()),
        Err(error) if error.is_busy() => Err(error),
        _ => {
            api.create::<Value>(&Resource::NAMESPACES.collection(None), &namespace).await.map(drop)
        }
    };
    match patiently(create).await {
        Err(error) if !error.is(409) => Err(format!(
            "cannot create namespace {name}: {error}; create it, or choose another --namespace"
        )
        .into()),
        _ => Ok(()),
    }
}

pub fn certificates(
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
    let webhooks = args.url.as_ref().map(|url| {
        registration::webhooks(kinds, policy, &json!({"url": format!("{}{PATH}", url.origin)}))
    });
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
        if started.elapsed() < REGISTRATION_PATIENCE {
            sleep(Duration::from_millis(20)).await;
        } else {
            tracing::warn!(
                url,
                error,
                "the API server does not reach the webhook; check --url, --listen and firewalls"
            );
            sleep(REGISTRATION_PATIENCE).await;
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
