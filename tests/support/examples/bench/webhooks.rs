//! Registering webhooks, and the baseline's: one that allows everything and does nothing else.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use axum::{Router, routing::post};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::Method;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime, sync::oneshot, time::sleep};
use tokio_rustls::TlsAcceptor;

use crate::{
    Result,
    api::{collection, provider},
    cluster::Cluster,
    objects::{self, Read},
    process::DEADLINE,
};

const KIND: &str = "MutatingWebhookConfiguration";
const NO_OP: &str = "no-op";

/// The namespace label that sends Deployments to a webhook that [`register`] registered.
fn label(name: &str) -> String {
    format!("bench.restamp.dev/{name}")
}

/// Namespace labels that turn on the named webhooks: `restamp`, `wave` or `no-op`.
pub fn labels(names: &[&str]) -> Value {
    let key = |name| if name == "restamp" { "restamp.dev/enabled".into() } else { label(name) };
    names.iter().map(|name| (key(*name), "true")).collect()
}

pub async fn register(cluster: &Cluster, name: &str, url: &str) -> Result<()> {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": KIND,
        "metadata": {"name": name},
        "webhooks": [{
            "name": format!("{name}.bench.restamp.dev"),
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": STANDARD.encode(cluster.plane.authority().pem())},
            // A webhook that is skipped would look fast.
            "failurePolicy": "Fail",
            "sideEffects": "NoneOnDryRun",
            "namespaceSelector": {"matchLabels": {label(name): "true"}},
            "rules": [{
                "apiGroups": ["apps"],
                "apiVersions": ["v1"],
                "operations": ["CREATE", "UPDATE"],
                "resources": ["deployments"],
            }],
        }],
    });
    cluster.api.create("", &configuration).await
}

/// Tries a CREATE as a dry run until `was_called` says of the answer that the webhook had a part.
pub async fn until_called(
    cluster: &Cluster,
    namespace: &str,
    was_called: impl Fn(&str) -> bool,
) -> Result<()> {
    let reads = [Read::OptionalConfigMap("absent")];
    let mut annotations = objects::for_every_tool();
    annotations["restamp.dev/enabled"] = "true".into();
    let probe = objects::deployment("probe", &reads, &annotations).to_string();
    let (path, started) = (collection("Deployment", namespace) + "?dryRun=All", Instant::now());
    loop {
        match cluster.api.send(Method::POST, &path, probe.clone().into()).await {
            Ok(answer) if was_called(&String::from_utf8_lossy(&answer)) => return Ok(()),
            last if started.elapsed() > DEADLINE => {
                return Err(format!("no webhook is called in {namespace}: {last:?}").into());
            }
            _ => sleep(Duration::from_millis(50)).await,
        }
    }
}

/// It has a thread of its own, so that the API server has to wake it as it would any other.
pub struct NoOp {
    thread: JoinHandle<()>,
    /// Dropping it ends the thread.
    running: oneshot::Sender<()>,
}

impl NoOp {
    pub async fn start(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let identity = cluster.loopback_identity();
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
        let tls = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?;
        let listener = TcpListener::bind("127.0.0.1:0").await?.into_std()?;
        let url = format!("https://{}/", listener.local_addr()?);

        let calls = Arc::new(AtomicUsize::new(0));
        let (running, stopped) = oneshot::channel();
        let server = serve(listener, Arc::new(tls).into(), calls.clone());
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::spawn(move || {
            runtime.spawn(server);
            _ = runtime.block_on(stopped);
        });
        register(cluster, NO_OP, &url).await?;
        until_called(cluster, namespace, |_| calls.load(Ordering::Relaxed) > 0).await?;
        Ok(Self { thread, running })
    }

    pub async fn stop(self, cluster: &Cluster) -> Result<()> {
        unregister(cluster, NO_OP).await?;
        drop(self.running);
        self.thread.join().map_err(|_| "the webhook's thread panicked".into())
    }
}

/// It need not be registered.
pub async fn unregister(cluster: &Cluster, name: &str) -> Result<()> {
    let selected = format!("{}?fieldSelector=metadata.name={name}", collection(KIND, ""));
    cluster.api.delete(&selected).await?;
    // Admission learns of it through a watch, and tells nobody when it has.
    sleep(Duration::from_millis(200)).await;
    Ok(())
}

async fn serve(
    listener: std::net::TcpListener,
    tls: TlsAcceptor,
    calls: Arc<AtomicUsize>,
) -> Result<()> {
    let routes = Router::new().route(
        "/",
        post(async move |review: Bytes| {
            calls.fetch_add(1, Ordering::Relaxed);
            allow(&review).map_err(|_| http::StatusCode::BAD_REQUEST)
        }),
    );
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (handshake, service) = (tls.accept(socket), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            if let Ok(stream) = handshake.await {
                _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        });
    }
}

fn allow(review: &[u8]) -> Result<axum::Json<Value>> {
    #[derive(Deserialize)]
    struct Review {
        request: Request,
    }
    #[derive(Deserialize)]
    struct Request {
        uid: String,
    }
    let uid = serde_json::from_slice::<Review>(review)?.request.uid;
    Ok(axum::Json(json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": uid, "allowed": true},
    })))
}
