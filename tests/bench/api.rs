//! A thin client. It decodes nothing unasked and retries nothing, so that a timing is one request.

use std::{path::Path, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{
    Method, Request,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT},
};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;

use crate::Result;

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
/// Enough to keep the API server of a small machine busy.
pub const IN_FLIGHT: usize = 32;

/// The path of a kind's objects in one namespace, or in all if `namespace` is empty.
pub fn collection(kind: &str, namespace: &str) -> String {
    path(kind, namespace, "")
}

pub fn path(kind: &str, namespace: &str, name: &str) -> String {
    let version = match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => "apps/v1",
        "CronJob" | "Job" => "batch/v1",
        "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        "MutatingWebhookConfiguration" => "admissionregistration.k8s.io/v1",
        _ => "v1",
    };
    restamp_testkit::path(version, kind, namespace, name)
}

#[allow(deprecated, reason = "loopback connections need no post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[derive(Clone)]
pub struct Api {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    url: String,
    authorization: String,
}

impl Api {
    /// From one of the test kit's kubeconfigs, which are JSON.
    pub fn connect(kubeconfig: &Path) -> Result<Self> {
        let config: Value = serde_json::from_slice(&std::fs::read(kubeconfig)?)?;
        let cluster = &config["clusters"][0]["cluster"];
        let authority = STANDARD.decode(text(&cluster["certificate-authority-data"]))?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&authority)?)?;
        let tls = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1();
        Ok(Self {
            client: Client::builder(TokioExecutor::new()).build(https.wrap_connector(tcp)),
            url: text(&cluster["server"]).into(),
            authorization: format!("Bearer {}", text(&config["users"][0]["user"]["token"])),
        })
    }

    async fn open(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Vec<u8>,
    ) -> Result<Incoming> {
        let sent = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let request = Request::builder()
            .method(&method)
            .uri(format!("{}{path}", self.url))
            .header(AUTHORIZATION, &self.authorization)
            .header(USER_AGENT, "bench")
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, sent);
        let response = self.client.request(request.body(body.into())?).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let answer = response.into_body().collect().await?.to_bytes();
        Err(format!("{method} {path}: {status}: {}", String::from_utf8_lossy(&answer)).into())
    }

    pub async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Bytes> {
        Ok(self.open(method, path, JSON, body).await?.collect().await?.to_bytes())
    }

    pub async fn read(&self, path: &str) -> Result<Bytes> {
        self.send(Method::GET, path, Vec::new()).await
    }

    /// In the encoding that restamp asks for.
    pub async fn read_source(&self, path: &str) -> Result<()> {
        self.open(Method::GET, path, PROTOBUF, Vec::new()).await?.collect().await?;
        Ok(())
    }

    /// The changes to a kind of source from now on, as restamp is sent them.
    pub async fn watch_sources(&self, kind: &str) -> Result<Incoming> {
        let path = collection(kind, "");
        let nothing = self.get(&format!("{path}?resourceVersion=0&labelSelector=none")).await?;
        let version = text(&nothing["metadata"]["resourceVersion"]);
        let path = format!("{path}?watch=true&resourceVersion={version}");
        self.open(Method::GET, &path, PROTOBUF, Vec::new()).await
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.read(path).await?)?)
    }

    pub async fn items(&self, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(&collection(kind, namespace)).await?["items"].take())?)
    }

    pub async fn create(&self, namespace: &str, object: &Value) -> Result<()> {
        let (path, body) =
            (collection(text(&object["kind"]), namespace), serde_json::to_vec(object)?);
        self.open(Method::POST, &path, PROTOBUF, body).await?.collect().await?;
        Ok(())
    }

    pub async fn create_all(&self, objects: impl Iterator<Item = (String, Value)>) -> Result<()> {
        let create =
            async |(namespace, object): (String, Value)| self.create(&namespace, &object).await;
        stream::iter(objects).map(create).buffer_unordered(IN_FLIGHT).try_collect().await
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        self.send(Method::PATCH, path, serde_json::to_vec(patch)?).await.map(drop)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, Vec::new()).await.map(drop)
    }

    /// Reads a list to its last page and throws it away. Returns its size in bytes.
    pub async fn download(&self, first_page: &str, accept: &str) -> Result<usize> {
        /// A list's metadata comes before its items.
        const HEAD: usize = 2048;
        let (mut page, mut size) = (first_page.to_owned(), 0);
        loop {
            let mut body = self.open(Method::GET, &page, accept, Vec::new()).await?;
            let mut head = Vec::new();
            while let Some(frame) = body.frame().await {
                let chunk = frame?.into_data().unwrap_or_default();
                head.extend(chunk.iter().take(HEAD - head.len()));
                size += chunk.len();
            }
            match first_string(&head, "continue") {
                Some(token) => page = format!("{first_page}&continue={token}"),
                None => return Ok(size),
            }
        }
    }

    /// The changes to a kind in one namespace from now on.
    pub async fn watch(&self, kind: &str, namespace: &str) -> Result<Watch> {
        let path = collection(kind, namespace);
        // The cache's own version: a newer one would hold the watch until the cache got there.
        let list = self.get(&format!("{path}?resourceVersion=0")).await?;
        let version = text(&list["metadata"]["resourceVersion"]).to_owned();
        let body = self.open_watch(&path, &version).await?;
        Ok(Watch { api: self.clone(), path, version, body, pending: Vec::new(), list })
    }

    async fn open_watch(&self, path: &str, version: &str) -> Result<Incoming> {
        let path = format!("{path}?watch=true&resourceVersion={version}");
        self.open(Method::GET, &path, JSON, Vec::new()).await
    }
}

pub struct Watch {
    api: Api,
    path: String,
    /// Of the last event.
    version: String,
    body: Incoming,
    pending: Vec<u8>,
    /// The list that the changes follow.
    pub list: Value,
}

impl Watch {
    /// The next event as a line of JSON. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(end) = self.pending.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.pending.drain(..=end).collect();
                let failed = || format!("a watch failed: {}", String::from_utf8_lossy(&line));
                self.version = first_string(&line, "resourceVersion").ok_or_else(failed)?;
                return Ok(line);
            }
            match self.body.frame().await {
                Some(frame) => self.pending.extend(&frame?.into_data().unwrap_or_default()[..]),
                // The server drops a watcher that falls behind in a burst.
                None => {
                    self.pending.clear();
                    self.body = self.api.open_watch(&self.path, &self.version).await?;
                }
            }
        }
    }
}

/// The first value of a field, from JSON that may be cut short.
fn first_string(json: &[u8], field: &str) -> Option<String> {
    let json = String::from_utf8_lossy(json);
    Some(json.split_once(&format!(r#""{field}":""#))?.1.split_once('"')?.0.to_owned())
}
