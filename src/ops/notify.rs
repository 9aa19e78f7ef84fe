//! Notifications to a webhook URL: grouped by change, off the main path, with bounded retries.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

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
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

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
/// The waits before the second and later attempts, in seconds.
const RETRIES: [u64; 4] = [1, 2, 4, 8];
const MAX_WORKLOADS: usize = 100;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Slack,
}

#[derive(Clone)]
pub struct Notifier(mpsc::Sender<(WorkloadId, Notice)>);

pub struct Courier {
    inbox: mpsc::Receiver<(WorkloadId, Notice)>,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// A secret: whoever has it can post. It is never logged.
    url: Uri,
    format: Format,
    metrics: Arc<Metrics>,
}

pub fn channel(url: Uri, format: Format, metrics: Arc<Metrics>) -> (Notifier, Courier) {
    // The image has no root certificates of its own; SSL_CERT_FILE can name a private CA.
    let provider = CryptoProvider::get_default().expect("main installs a provider");
    let roots = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(provider.clone())
        .or_else(|_| HttpsConnectorBuilder::new().with_provider_and_webpki_roots(provider.clone()))
        .expect("the provider supports the default versions");
    let client =
        Client::builder(TokioExecutor::new()).build(roots.https_or_http().enable_http1().build());
    let (sender, inbox) = mpsc::channel(QUEUE);
    (Notifier(sender), Courier { inbox, client, url, format, metrics })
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

impl Courier {
    /// Ends once every notifier is gone and the queue is empty.
    pub async fn deliver(mut self) {
        while let Some(burst) = burst(&mut self.inbox, SILENCE, LONGEST_BATCH).await {
            let mut groups = BTreeMap::new();
            for (workload, notice) in burst {
                let key = (notice.change.clone(), notice.reason);
                let group =
                    groups.entry(key).or_insert(Group { first: notice, workloads: Vec::new() });
                group.workloads.push(workload.to_string());
            }
            for group in groups.into_values() {
                if let Err(error) = self.send(group.body(self.format).to_string().into()).await {
                    tracing::warn!(error, "dropped a notification; check --notify-url");
                    self.metrics.count_failure("notification");
                }
            }
        }
    }

    async fn send(&self, body: Bytes) -> Result<(), String> {
        let mut retries = RETRIES.into_iter();
        loop {
            let request = Request::post(&self.url)
                .header(CONTENT_TYPE, "application/json")
                .body(Full::new(body.clone()));
            let request = request.map_err(|error| error.to_string())?;
            let error = match timeout(REQUEST_TIMEOUT, self.client.request(request))
                .await
                .map(|sent| sent.map(|r| r.status()))
            {
                Ok(Ok(status)) if status.is_success() => return Ok(()),
                Ok(Ok(status))
                    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS =>
                {
                    status.to_string()
                }
                // That includes redirects, which would take the message somewhere that nobody chose.
                Ok(Ok(status)) => return Err(status.to_string()),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "no answer in time".into(),
            };
            sleep(Duration::from_secs(retries.next().ok_or(error)?)).await;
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
