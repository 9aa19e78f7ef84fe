//! A blocking JSON client. It retries nothing and sends only what it is told to.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::time::timeout;

use crate::{PATIENCE, block_on, pki};

pub(crate) type Http = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

const JSON: &str = "application/json";

/// The URL path of an object, or of a collection if `name` is empty. An empty `namespace` means
/// the whole cluster.
pub fn path(api_version: &str, kind: &str, namespace: &str, name: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = if namespace.is_empty() { "" } else { "namespaces" };
    let parts = [root, api_version, scope, namespace, &plural(kind), name];
    parts.iter().filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect()
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if kind.ends_with('s') => kind + "es",
        _ => kind + "s",
    }
}

pub fn path_of(object: &Value) -> String {
    let name = object["metadata"]["name"].as_str().expect("the object has a name");
    format!("{}/{name}", collection_of(object))
}

pub fn collection_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    path(text("/apiVersion"), text("/kind"), text("/metadata/namespace"), "")
}

#[derive(Clone)]
pub struct Api {
    pub(crate) http: Http,
    pub(crate) url: String,
    token: Option<String>,
    manager: String,
    dry_run: bool,
}

#[derive(Debug)]
#[must_use = "call ok() to check that it succeeded"]
pub struct Response {
    pub request: String,
    pub status: u16,
    /// A body that is not JSON is a string.
    pub body: Value,
    /// The texts of the `Warning` headers.
    pub warnings: Vec<String>,
}

impl Response {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body; panics unless the status is 2xx.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{} answered {}: {}", self.request, self.status, self.body);
        self.body
    }
}

impl Api {
    /// A client of the HTTP or HTTPS server at `url`, trusting the certificates in `ca_pem`.
    pub fn new(url: &str, ca_pem: &str) -> Self {
        Self::as_host(url, ca_pem, None)
    }

    /// The same for a server whose certificate names `host`, such as a Service, in place of the URL's.
    pub fn as_host(url: &str, ca_pem: &str, host: Option<&str>) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
        let tls = rustls::ClientConfig::builder_with_provider(pki::provider())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(host) = host {
            let name = host.to_owned().try_into().expect("a host name");
            https =
                https.with_server_name_resolver(hyper_rustls::FixedServerNameResolver::new(name));
        }
        let http = Client::builder(TokioExecutor::new())
            .pool_idle_timeout(Duration::from_secs(5))
            .build(https.enable_http1().wrap_connector(tcp));
        Self { http, url: url.to_owned(), token: None, manager: "test".to_owned(), dry_run: false }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.clone() }
    }

    /// Writes under this field manager rather than `test`. An empty name sends none.
    pub fn manager(&self, name: &str) -> Self {
        Self { manager: name.to_owned(), ..self.clone() }
    }

    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, JSON, Bytes::new())
    }

    /// The items of a collection. The path may carry a query.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        match self.get(path).ok()["items"].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        }
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Response {
        self.post(&collection_of(object), object)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.write("POST", path, JSON, body)
    }

    #[track_caller]
    pub fn replace(&self, object: &Value) -> Response {
        self.write("PUT", &path_of(object), JSON, object)
    }

    /// A server-side apply, which fails on a conflict.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Response {
        self.write("PATCH", &path_of(object), "application/apply-patch+yaml", object)
    }

    #[track_caller]
    pub fn force_apply(&self, object: &Value) -> Response {
        let path = format!("{}?force=true", path_of(object));
        self.write("PATCH", &path, "application/apply-patch+yaml", object)
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Response {
        self.write("PATCH", path, "application/merge-patch+json", patch)
    }

    #[track_caller]
    pub fn strategic_patch(&self, path: &str, patch: &Value) -> Response {
        self.write("PATCH", path, "application/strategic-merge-patch+json", patch)
    }

    #[track_caller]
    pub fn json_patch(&self, path: &str, operations: &Value) -> Response {
        self.write("PATCH", path, "application/json-patch+json", operations)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Response {
        let path = with_query(path, &[("dryRun", if self.dry_run { "All" } else { "" })]);
        self.send("DELETE", &path, JSON, Bytes::new())
    }

    /// Watches a collection. Without a `resourceVersion` in the path, what exists comes first.
    #[track_caller]
    pub fn watch(&self, path: &str) -> Watch {
        self.try_watch(path).unwrap_or_else(|error| panic!("cannot watch {path}: {error}"))
    }

    pub fn try_watch(&self, path: &str) -> Result<Watch, String> {
        // With no version at all, the server waits for a progress report that etcd 3.4 never sends.
        let version = if path.contains("resourceVersion=") { "" } else { "0" };
        let path = with_query(path, &[("watch", "true"), ("resourceVersion", version)]);
        let response = block_on(self.open("GET", &path, JSON, Bytes::new()))?;
        match response.status().is_success() {
            true => Ok(Watch { body: Some(response.into_body()), buffer: Vec::new() }),
            false => Err(response.status().to_string()),
        }
    }

    #[track_caller]
    fn write(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Response {
        let dry_run = if self.dry_run { "All" } else { "" };
        let path = with_query(path, &[("fieldManager", &self.manager), ("dryRun", dry_run)]);
        self.send(method, &path, content_type, body.to_string())
    }

    /// Any request. A server that cannot be reached gives status 0, with the error as the body.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: impl Into<Bytes>,
    ) -> Response {
        let exchange = async {
            let (head, body) =
                self.open(method, path, content_type, body.into()).await?.into_parts();
            let bytes = body.collect().await.map_err(|error| format!("{error:?}"))?.to_bytes();
            Ok((head, bytes))
        };
        let answer = block_on(async { timeout(PATIENCE, exchange).await });
        let request = format!("{method} {path}");
        match answer.unwrap_or_else(|_| Err("timed out".to_owned())) {
            Ok((head, bytes)) => Response {
                request,
                status: head.status.as_u16(),
                body: serde_json::from_slice(&bytes)
                    .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()),
                warnings: head.headers.get_all(header::WARNING).iter().map(warning_text).collect(),
            },
            Err(error) => Response { request, status: 0, body: error.into(), warnings: Vec::new() },
        }
    }

    async fn open(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Bytes,
    ) -> Result<http::Response<Incoming>, String> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header(header::USER_AGENT, "test")
            .header(header::CONTENT_TYPE, content_type);
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request.body(Full::new(body)).map_err(|error| error.to_string())?;
        self.http.request(request).await.map_err(|error| format!("{error:?}"))
    }
}

fn with_query(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    given.fold(path.to_owned(), |path, (name, value)| {
        let separator = if path.contains('?') { '&' } else { '?' };
        format!("{path}{separator}{name}={value}")
    })
}

/// `299 - "text"`, where the text is quoted nearly as JSON is.
fn warning_text(header: &http::HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header.trim_start_matches("299 - ");
    serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())
}

/// A stream of `{"type": .., "object": ..}`.
pub struct Watch {
    body: Option<Incoming>,
    buffer: Vec<u8>,
}

impl Watch {
    /// The next event, unless the stream ends or `patience` runs out first.
    pub fn next_within(&mut self, patience: Duration) -> Option<Value> {
        block_on(async { timeout(patience, self.read()).await.ok()? })
    }

    pub fn has_ended(&self) -> bool {
        self.body.is_none()
    }

    async fn read(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.buffer.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.buffer.drain(..=end).collect();
                return Some(serde_json::from_slice(&line).expect("a watch event is JSON"));
            }
            match self.body.as_mut()?.frame().await {
                Some(Ok(frame)) => self.buffer.extend(frame.into_data().unwrap_or_default()),
                _ => self.body = None,
            }
        }
    }
}
