//! Posts a message to a URL, with bounded retries.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{Request, StatusCode, Uri, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::crypto::CryptoProvider;
use serde_json::Value;
use tokio::time::timeout;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Waits of 1, 2, 4 and 8 seconds.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(4);

#[derive(Clone)]
pub struct Poster(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Poster {
    pub fn new() -> Self {
        // The image has no root certificates of its own; SSL_CERT_FILE can name a private CA.
        let provider = CryptoProvider::get_default().expect("main installs a provider");
        let roots = HttpsConnectorBuilder::new()
            .with_provider_and_native_roots(provider.clone())
            .or_else(|_| {
                HttpsConnectorBuilder::new().with_provider_and_webpki_roots(provider.clone())
            })
            .expect("the provider supports the default versions");
        let client = Client::builder(TokioExecutor::new())
            .build(roots.https_or_http().enable_http1().build());
        Self(client)
    }

    pub async fn post(&self, url: &Uri, body: &Value) -> Result<(), SendError> {
        let body = Bytes::from(body.to_string());
        let send = || self.send(url, body.clone());
        send.retry(RETRIES).when(SendError::is_transient).await
    }

    async fn send(&self, url: &Uri, body: Bytes) -> Result<(), SendError> {
        let request = Request::post(url)
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(body))
            .expect("the URL has been parsed, and the header is constant");
        let sent = timeout(REQUEST_TIMEOUT, self.0.request(request)).await;
        let status = sent.map_err(|_| SendError::Timeout)??.status();
        // A redirect is an error too: following it would send the message to another address.
        if status.is_success() { Ok(()) } else { Err(SendError::Status(status)) }
    }
}

/// Why a post failed. No message holds the URL.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("{0}")]
    Status(StatusCode),
    #[error("{0}")]
    Connection(#[from] hyper_util::client::legacy::Error),
    #[error("no answer in time")]
    Timeout,
}

impl SendError {
    fn is_transient(&self) -> bool {
        match self {
            Self::Status(status) => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            Self::Connection(_) | Self::Timeout => true,
        }
    }
}
