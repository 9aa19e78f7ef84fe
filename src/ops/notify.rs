//! Notifications to a webhook URL: grouped by change, off the main path, with bounded retries.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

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
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use super::{burst::burst, metrics::Metrics};
use crate::model::{
    notice::{Notice, Reason},
    text::{listed, one_line},
    workload::WorkloadId,
};

const QUEUE: usize = 8192;
/// A batch ends after this much silence, or at the latest after `LONGEST_BATCH`.
const SILENCE: Duration = Duration::from_secs(3);
const LONGEST_BATCH: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Waits of 1, 2, 4 and 8 seconds.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(4);
const MAX_WORKLOADS: usize = 100;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Slack,
}

/// The sending end of the queue of notifications.
#[derive(Clone)]
pub struct Notifier(mpsc::Sender<(WorkloadId, Notice)>);

/// The receiving end of the queue, which posts the notifications to the URL.
pub struct Outbox {
    queue: mpsc::Receiver<(WorkloadId, Notice)>,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// A secret: whoever has it can post. It is never logged.
    url: Uri,
    format: Format,
    metrics: Arc<Metrics>,
}

pub fn channel(url: Uri, format: Format, metrics: Arc<Metrics>) -> (Notifier, Outbox) {
    // The image has no root certificates of its own; SSL_CERT_FILE can name a private CA.
    let provider = CryptoProvider::get_default().expect("main installs a provider");
    let roots = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(provider.clone())
        .or_else(|_| HttpsConnectorBuilder::new().with_provider_and_webpki_roots(provider.clone()))
        .expect("the provider supports the default versions");
    let client =
        Client::builder(TokioExecutor::new()).build(roots.https_or_http().enable_http1().build());
    let (sender, queue) = mpsc::channel(QUEUE);
    (Notifier(sender), Outbox { queue, client, url, format, metrics })
}

impl Notifier {
    /// Takes only notices about a change. `false` if the queue is full.
    #[must_use]
    pub fn post(&self, workload: &WorkloadId, notice: &Notice) -> bool {
        headline(notice.reason).is_none()
            || self.0.try_send((workload.clone(), notice.clone())).is_ok()
    }
}

/// The notices of one reason about one change.
struct Group {
    first: Notice,
    workloads: Vec<String>,
}

impl Outbox {
    /// Ends once every notifier is gone and the queue is empty.
    pub async fn deliver(mut self) {
        while let Some(burst) = burst(&mut self.queue, SILENCE, LONGEST_BATCH).await {
            let mut groups = BTreeMap::new();
            for (workload, notice) in burst {
                let key = (notice.change.clone(), notice.reason);
                let group =
                    groups.entry(key).or_insert(Group { first: notice, workloads: Vec::new() });
                group.workloads.push(workload.to_string());
            }
            for group in groups.into_values() {
                let body = Bytes::from(group.body(self.format).to_string());
                let send = || self.send(body.clone());
                if let Err(error) = send.retry(RETRIES).when(SendError::is_transient).await {
                    tracing::warn!(%error, "dropped a notification; check --notify-url");
                    self.metrics.count_failure("notification");
                }
            }
        }
    }

    async fn send(&self, body: Bytes) -> Result<(), SendError> {
        let request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(body))
            .expect("the URL has been parsed, and the header is constant");
        let sent = timeout(REQUEST_TIMEOUT, self.client.request(request)).await;
        let status = sent.map_err(|_| SendError::Timeout)??.status();
        // A redirect is an error too: following it would send the message to another address.
        if status.is_success() { Ok(()) } else { Err(SendError::Status(status)) }
    }
}

/// Why a post failed. No message holds the URL.
#[derive(Debug, thiserror::Error)]
enum SendError {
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

fn headline(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::RolledOut => "Rolling out",
        Reason::Reloaded => "Updated in place",
        Reason::ConfigChanged => "Not restarted",
        Reason::RolloutFailed | Reason::ReloadFailed => "Failed",
        Reason::PodStuck => "Stuck",
        Reason::Halted => "Halted",
        Reason::CertificateExpiring => "Certificate about to expire",
        _ => return None,
    })
}

impl Group {
    fn body(mut self, format: Format) -> Value {
        self.workloads.sort();
        self.workloads.dedup();
        let Self { first: Notice { reason, message, change }, workloads } = &self;
        match format {
            Format::Json => json!({
                "event": format!("{reason:?}"),
                "change": change,
                "message": message,
                "count": workloads.len(),
                "workloads": workloads[..workloads.len().min(MAX_WORKLOADS)],
            }),
            Format::Slack => {
                let text = format!(
                    "{}: {}\n{}",
                    headline(*reason).unwrap_or_default(),
                    listed(workloads),
                    one_line(message)
                );
                // Escaped and with markup off, a name can neither mention anybody nor become a link.
                json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text_in_slack() {
        let group = Group {
            first: Notice::new(Reason::Halted, "<!channel> & *x*"),
            workloads: vec!["a/deployment/b".into()],
        };
        let expected =
            json!({"text": "Halted: a/deployment/b\n&lt;!channel&gt; &amp; *x*", "mrkdwn": false});
        assert_eq!(group.body(Format::Slack), expected);
    }
}
