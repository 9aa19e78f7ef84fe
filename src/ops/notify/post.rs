//! Posts a message to a URL, with bounded retries.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{
    HeaderValue, Request, StatusCode, Uri,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::Full;
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::proxy::Tunnel},
    rt::TokioExecutor,
};
use rustls::{ClientConfig, crypto::CryptoProvider};
use serde_json::Value;
use tokio::time::timeout;

use crate::ops::proxy;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Waits of 1, 2, 4 and 8 seconds.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(4);

/// The longest `Retry-After` that is waited out. The messages behind it wait too.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Poster(ClientConfig);

impl Poster {
    pub fn new() -> Self {
        // The image has no root certificates of its own; SSL_CERT_FILE can name a private CA.
        let provider = CryptoProvider::get_default().expect("it is installed at start-up");
        let builder = || {
            ClientConfig::builder_with_provider(provider.clone())
                .with_safe_default_protocol_versions()
                .expect("the provider supports them")
        };
        let roots = builder().with_native_roots();
        Self(roots.unwrap_or_else(|_| builder().with_webpki_roots()).with_no_client_auth())
    }

    pub async fn post(&self, url: &Uri, body: &Value) -> Result<(), SendError> {
        let body = Bytes::from(body.to_string());
        let send = || self.send(url, body.clone());
        let as_asked = |error: &SendError, planned: Option<Duration>| match error {
            SendError::Status(_, Some(asked)) => {
                planned.map(|planned| planned.max(MAX_RETRY_AFTER.min(*asked)))
            }
            _ => planned,
        };
        send.retry(RETRIES).when(SendError::is_transient).adjust(as_asked).await
    }

    async fn send(&self, url: &Uri, body: Bytes) -> Result<(), SendError> {
        let request = Request::post(url)
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(body))
            .expect("the URL has been parsed, and the header is constant");
        let tls = || {
            HttpsConnectorBuilder::new()
                .with_tls_config(self.0.clone())
                .https_or_http()
                .enable_http1()
        };
        let client = Client::builder(TokioExecutor::new());
        let sent = match proxy::for_url(url) {
            None => client.build(tls().build()).request(request),
            Some((_, proxy)) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tls().build());
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                client.build(tls().wrap_connector(tunnel)).request(request)
            }
        };
        let response = timeout(REQUEST_TIMEOUT, sent).await.map_err(|_| SendError::Timeout)??;
        // A redirect is an error too: following it would send the message to another address.
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(SendError::Status(
                status,
                response.headers().get(RETRY_AFTER).and_then(retry_after),
            )),
        }
    }
}

/// It is a number of seconds, or a date.
fn retry_after(header: &HeaderValue) -> Option<Duration> {
    let text = header.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        jiff::Timestamp::now().duration_until(date).try_into().ok()
    })
}

/// Why a post failed. No message holds the URL.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("{0}")]
    Status(StatusCode, Option<Duration>),
    #[error("{0}")]
    Connection(#[from] hyper_util::client::legacy::Error),
    #[error("no answer in time")]
    Timeout,
}

impl SendError {
    fn is_transient(&self) -> bool {
        match self {
            Self::Status(status, _) => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            Self::Connection(_) | Self::Timeout => true,
        }
    }
}
