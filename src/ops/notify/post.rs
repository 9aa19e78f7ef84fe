//! Posts a message to a URL, with bounded retries.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{
    HeaderValue, Request, StatusCode, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::Full;
use serde_json::Value;
use tokio::time::timeout;

use crate::ops::client::{Client, split_credentials};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Waits of 1, 2, 4 and 8 seconds.
pub const BRIEFLY: ExponentialBuilder = ExponentialBuilder::new().with_max_times(4);
/// Waits that go on doubling, up to a minute.
pub const FOR_AN_HOUR: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(60)).with_max_times(65);

/// The longest `Retry-After` that is waited out. The messages behind it wait too.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Poster(Client);

impl Poster {
    pub fn new() -> Self {
        Self(Client::new(Vec::new()))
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
        let sent = self.0.send(request);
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
