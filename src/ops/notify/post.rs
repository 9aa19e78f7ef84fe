//! Posts a message to a URL, with bounded retries.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{
    HeaderValue, Request, StatusCode, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::Full;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{
    client::legacy::{Client, connect::proxy::Tunnel},
    rt::TokioExecutor,
};
use percent_encoding::percent_decode_str;
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use serde_json::Value;
use tokio::time::timeout;

use crate::ops::proxy;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Waits of 1, 2, 4 and 8 seconds.
pub const BRIEFLY: ExponentialBuilder = ExponentialBuilder::new().with_max_times(4);
/// Waits that go on doubling, up to a minute.
pub const FOR_AN_HOUR: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(60)).with_max_times(65);

/// The longest `Retry-After` that is waited out. The messages behind it wait too.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Poster(ClientConfig);

impl Poster {
    pub fn new() -> Self {
        let provider = CryptoProvider::get_default().expect("it is installed at start-up");
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .expect("the provider supports them");
        // These are SSL_CERT_FILE's and SSL_CERT_DIR's, or else the system's. The image has none.
        let local = rustls_native_certs::load_native_certs();
        for error in &local.errors {
            tracing::warn!(%error, "cannot read a CA for notifications; check SSL_CERT_FILE");
        }
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
        roots.add_parsable_certificates(local.certs);
        Self(builder.with_root_certificates(roots).with_no_client_auth())
    }

    pub async fn post(
        &self,
        url: &Uri,
        body: &Value,
        retries: ExponentialBuilder,
    ) -> Result<(), SendError> {
        let (body, (url, credentials)) = (Bytes::from(body.to_string()), split_credentials(url));
        let send = || self.send(&url, credentials.as_ref(), body.clone());
        let as_asked = |error: &SendError, planned: Option<Duration>| match error {
            SendError::Status(_, Some(asked)) => {
                planned.map(|planned| planned.max(MAX_RETRY_AFTER.min(*asked)))
            }
            _ => planned,
        };
        send.retry(retries).when(SendError::is_transient).adjust(as_asked).await
    }

    async fn send(
        &self,
        url: &Uri,
        credentials: Option<&HeaderValue>,
        body: Bytes,
    ) -> Result<(), SendError> {
        let mut request = Request::post(url)
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(body))
            .expect("the URL has been parsed, and the header is constant");
        request.headers_mut().extend(credentials.map(|value| (AUTHORIZATION, value.clone())));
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

/// The URL without its `user:password@`, which the client could log, and those as a header's value.
fn split_credentials(url: &Uri) -> (Uri, Option<HeaderValue>) {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let Some((credentials, host)) = authority.rsplit_once('@') else { return (url.clone(), None) };
    let mut decoded: Vec<u8> = percent_decode_str(credentials).collect();
    if !credentials.contains(':') {
        decoded.push(b':');
    }
    let header = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(decoded)));
    let mut header = header.expect("base64 is fit for a header");
    header.set_sensitive(true);
    let mut parts = url.clone().into_parts();
    parts.authority = host.parse().ok();
    (Uri::from_parts(parts).unwrap_or_default(), Some(header))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_move_from_the_url_to_a_header_and_are_percent_decoded() {
        for (given, expected) in [
            ("", None),
            ("ann:secret@", Some("ann:secret")),
            ("token@", Some("token:")),
            ("ann%40shop:a%2Fb+c:d@e@", Some("ann@shop:a/b+c:d@e")),
        ] {
            let url = format!("https://{given}chat.example:8443/a@b?c=d").parse().unwrap();
            let (url, header) = split_credentials(&url);
            assert_eq!(url, "https://chat.example:8443/a@b?c=d");
            let expected = expected.map(|text| format!("Basic {}", BASE64_STANDARD.encode(text)));
            assert_eq!(header.as_ref().map(|value| value.to_str().unwrap()), expected.as_deref());
        }
    }
}
