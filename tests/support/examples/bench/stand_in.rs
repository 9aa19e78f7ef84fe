//! The baselines' webhooks, which decide nothing.
//!
//! The no-op one only allows. The dutiful one also has the API server do what restamp's design asks
//! of it: serve a new workload's sources and apply its annotations, or drop a field manager.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::JoinHandle,
};

use axum::{Router, routing::post};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures::future::try_join_all;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime, sync::oneshot};
use tokio_rustls::TlsAcceptor;

use crate::{
    Result,
    api::{Api, path, provider},
    cluster::{BARE_USER, Cluster},
    webhooks::{register, unregister, until_called},
};

pub const NO_OP: &str = "no-op";
/// Also the dutiful client's field manager, and the key of the annotations that it adds.
pub const DUTIFUL: &str = "dutiful";
/// What the workloads of the admission section read.
pub const SOURCES: [(&str, &str); 3] =
    [("ConfigMap", "own"), ("ConfigMap", "common"), ("Secret", "own")];
/// About the size of restamp's for three sources.
const LEDGER_BYTES: usize = 400;

/// It has a thread of its own, so that the API server has to wake it as it would any other.
pub struct StandIn {
    name: &'static str,
    thread: JoinHandle<()>,
    /// Dropping it ends the thread.
    running: oneshot::Sender<()>,
}

impl StandIn {
    /// `name` is [`NO_OP`] or [`DUTIFUL`].
    pub async fn start(cluster: &Cluster, name: &'static str, namespace: &str) -> Result<Self> {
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
        let api = Api::connect(&cluster.kubeconfig(BARE_USER))?;
        let reader = (name == DUTIFUL).then_some(api);
        let server = serve(listener, Arc::new(tls).into(), reader, calls.clone());
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::spawn(move || {
            runtime.spawn(server);
            _ = runtime.block_on(stopped);
        });
        register(cluster, name, &url).await?;
        until_called(cluster, namespace, |_| calls.load(Ordering::Relaxed) > 0).await?;
        Ok(Self { name, thread, running })
    }

    pub async fn stop(self, cluster: &Cluster) -> Result<()> {
        unregister(cluster, self.name).await?;
        drop(self.running);
        self.thread.join().map_err(|_| "the webhook's thread panicked".into())
    }
}

async fn serve(
    listener: std::net::TcpListener,
    tls: TlsAcceptor,
    reader: Option<Api>,
    calls: Arc<AtomicUsize>,
) -> Result<()> {
    let routes = Router::new().route(
        "/",
        post(async move |review: Bytes| {
            calls.fetch_add(1, Ordering::Relaxed);
            allow(&review, reader.as_ref()).await.map_err(|_| http::StatusCode::BAD_REQUEST)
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

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    namespace: String,
    operation: String,
    dry_run: bool,
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    manager: String,
}

async fn allow(review: &[u8], reader: Option<&Api>) -> Result<axum::Json<Value>> {
    let Review { request } = serde_json::from_slice(review)?;
    let mut response = json!({"uid": request.uid, "allowed": true});
    if let Some(api) = reader.filter(|_| !request.dry_run)
        && let Some(patch) = patch(api, &request).await?
    {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = STANDARD.encode(patch.to_string()).into();
    }
    let version = "admission.k8s.io/v1";
    Ok(axum::Json(json!({"apiVersion": version, "kind": "AdmissionReview", "response": response})))
}

async fn patch(api: &Api, request: &Request) -> Result<Option<Value>> {
    if request.operation != "CREATE" {
        let entries = &request.object.metadata.managed_fields;
        let own = entries.iter().position(|entry| entry.manager == DUTIFUL);
        let remove =
            |at| json!([{"op": "remove", "path": format!("/metadata/managedFields/{at}")}]);
        return Ok(own.map(remove));
    }
    let paths = SOURCES.map(|(kind, name)| path(kind, &request.namespace, name));
    try_join_all(paths.iter().map(|path| api.read_source(path))).await?;
    let add =
        |path, bytes| json!({"op": "add", "path": path, "value": {DUTIFUL: "x".repeat(bytes)}});
    Ok(Some(json!([
        add("/spec/template/metadata/annotations", 32),
        add("/metadata/annotations", LEDGER_BYTES),
    ])))
}
