//! The baselines' webhooks, which decide nothing.
//!
//! The no-op one only allows. The dutiful one also has the API server do what restamp's design asks
//! of it: serve a new workload's sources and apply its annotations, drop a field manager, or rename
//! a pod's references.

use std::sync::Arc;

use axum::{Router, routing::post};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures::future::try_join_all;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use restamp_testkit::{Identity, free_port};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::Role;
use crate::{
    Result,
    api::{Api, path, provider},
    cluster::Cluster,
    process::Process,
    webhooks::{register, until_called},
};

pub const NO_OP: &str = "no-op";
/// Also the dutiful client's field manager, and the key of the annotations that it adds.
pub const DUTIFUL: &str = "dutiful";
/// What the workloads of the admission section read.
pub const SOURCES: [(&str, &str); 3] =
    [("ConfigMap", "own"), ("ConfigMap", "common"), ("Secret", "own")];
/// What pinning does to their pods.
const RENAMES: [(&str, &str); 3] = [
    ("/spec/containers/0/env/0/valueFrom/configMapKeyRef/name", "common-0123456789"),
    ("/spec/containers/0/envFrom/0/configMapRef/name", "own-0123456789"),
    ("/spec/volumes/0/secret/secretName", "own-0123456789"),
];
const SOURCES_VOLUME: &str = "restamp-sources";
/// A dry run gets this label.
const WAS_CALLED: &str = "was-called";
/// About the size of restamp's for three sources.
const LEDGER_BYTES: usize = 400;

/// Starts and registers [`NO_OP`] or [`DUTIFUL`], and waits until it is called for the namespace.
pub async fn start(cluster: &Cluster, name: &str, namespace: &str) -> Result<Process> {
    let (Identity { certificate, key }, port) = (cluster.loopback_identity(), free_port());
    let role = Role::Webhook { certificate, key, port, is_dutiful: name == DUTIFUL };
    let process = role.start(cluster).await?;
    register(cluster, name, &format!("https://127.0.0.1:{port}/")).await?;
    until_called(cluster, namespace, |answer| answer.contains(WAS_CALLED)).await?;
    Ok(process)
}

/// With a `reader`, it is dutiful.
pub async fn serve(
    listener: TcpListener,
    certificate: &str,
    key: &str,
    reader: Option<Api>,
) -> Result<()> {
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes())?];
    let tls = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
    let tls = TlsAcceptor::from(Arc::new(tls));
    let routes = Router::new().route(
        "/",
        post(async move |review: Bytes| {
            allow(&review, reader.as_ref()).await.map_err(|_| http::StatusCode::BAD_REQUEST)
        }),
    );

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
    kind: String,
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
struct Spec {
    #[serde(default)]
    volumes: Vec<Volume>,
}

#[derive(Deserialize)]
struct Volume {
    name: String,
}

impl Object {
    fn lacks_volume(&self) -> bool {
        self.spec.volumes.iter().all(|volume| volume.name != SOURCES_VOLUME)
    }
}

/// Adds the volume in which a pinned pod names its sources.
fn sources_volume() -> Value {
    let part = |(at, (kind, name)): (usize, (&str, &str))| {
        let items = json!([{"key": format!("{name}-0123456789"), "path": at.to_string()}]);
        let field = if kind == "Secret" { "secret" } else { "configMap" };
        json!({field: {"name": name, "optional": true, "items": items}})
    };
    let sources = Value::from_iter(SOURCES.into_iter().enumerate().map(part));
    let volume = json!({"name": SOURCES_VOLUME, "projected": {"sources": sources}});
    json!({"op": "add", "path": "/spec/volumes/-", "value": volume})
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
    if let Some(patch) = patch(&request, reader).await? {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = STANDARD.encode(patch.to_string()).into();
    }
    let version = "admission.k8s.io/v1";
    Ok(axum::Json(json!({"apiVersion": version, "kind": "AdmissionReview", "response": response})))
}

async fn patch(request: &Request, reader: Option<&Api>) -> Result<Option<Value>> {
    if request.dry_run {
        let path = format!("/metadata/labels/{WAS_CALLED}");
        return Ok(Some(json!([{"op": "add", "path": path, "value": ""}])));
    }
    let Some(api) = reader else { return Ok(None) };
    if request.object.kind == "Pod" {
        let rename = |(path, name)| json!({"op": "add", "path": path, "value": name});
        let renames = RENAMES.map(rename).into_iter();
        return Ok(Some(
            renames.chain(request.object.lacks_volume().then(sources_volume)).collect(),
        ));
    }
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
