//! Asks Prometheus for the gate alerts: once for all trials, and only while one of them wants to know.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use http::{HeaderValue, Request, Uri, header::AUTHORIZATION};
use http_body_util::{BodyExt, Full, Limited};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::client::{Client, basic_auth, split_credentials};
use crate::model::{
    change::alert::{self, Gate, Signal},
    json::Lenient,
    lease::self_check::{Finding, GateRules},
    text::root_cause,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 2 << 20;
/// The least time between two queries.
const REST: Duration = Duration::from_secs(1);
/// Prometheus's default, for rules whose own cannot be read.
const DEFAULT_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
/// A longer interval is taken for this, so that no trial outlasts its timeout for it.
const MAX_INTERVAL: SignedDuration = SignedDuration::from_mins(2);

/// How to reach Prometheus. The URL may hold a password, so this must never get `Debug`.
#[derive(Clone)]
pub struct Options {
    pub url: Uri,
    pub gate: Gate,
    pub ca_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    /// A user's name, and the file with the password.
    pub login: Option<(String, PathBuf)>,
    pub tenant: Option<HeaderValue>,
}

pub struct Prometheus {
    options: Options,
    client: Client,
    is_wanted: Notify,
    signal: Mutex<Option<Arc<Signal>>>,
    /// The longest evaluation interval of a gate rule.
    interval: Mutex<SignedDuration>,
}

impl Prometheus {
    pub fn new(options: Options) -> Result<Self, String> {
        let read = |path: &PathBuf| {
            let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
            found.ok().filter(|all: &Vec<_>| !all.is_empty()).ok_or_else(|| {
                format!("--prometheus-ca-file {} must hold PEM certificates", path.display())
            })
        };
        let client =
            Client::new(options.ca_file.as_ref().map(read).transpose()?.unwrap_or_default());
        let (is_wanted, signal, interval) = (Notify::new(), None.into(), DEFAULT_INTERVAL.into());
        Ok(Self { options, client, is_wanted, signal, interval })
    }

    /// The last answer. It never waits, and has [`Self::run`] fetch a newer one.
    pub fn signal(&self) -> Option<Arc<Signal>> {
        self.is_wanted.notify_one();
        self.signal.lock().clone()
    }

    pub async fn run(&self) -> Infallible {
        let mut problem = None;
        loop {
            self.is_wanted.notified().await;
            match self.ask().await {
                Ok(signal) => (*self.signal.lock(), problem) = (Some(signal.into()), None),
                Err(why) if problem.as_ref() == Some(&why) => {}
                Err(why) => {
                    tracing::warn!(why, "Prometheus gave no answer, so no trial can be proven");
                    problem = Some(why);
                }
            }
            sleep(REST).await;
        }
    }

    /// Finds whether it answers, and how often it evaluates the gate rules.
    pub async fn check(&self) -> GateRules {
        let (gate, fix) = (&self.options.gate, "check --prometheus-url and its credentials");
        let intervals = self.get("rules?type=alert&exclude_alerts=true").await;
        let intervals = intervals.ok().map(|data| gate.intervals(&data));
        if let Some(longest) = intervals.iter().flatten().max().filter(|it| it.is_positive()) {
            *self.interval.lock() = MAX_INTERVAL.min(*longest);
        }
        let count = intervals.map(|intervals| intervals.len());
        let finding = match (self.ask().await, count) {
            (Err(why), _) => Finding::Failed(format!("Prometheus gives no answer ({why}): {fix}")),
            (Ok(_), Some(0)) => Finding::Failed(format!(
                "no alert rule of Prometheus has {gate}: add that label to the rules that should stop a change"
            )),
            (Ok(_), _) => Finding::Passed,
        };
        GateRules { finding, count }
    }

    async fn ask(&self) -> Result<Signal, String> {
        let (at, query) = (Timestamp::now(), self.options.gate.query());
        let path = format!("query?query={}", utf8_percent_encode(&query, NON_ALPHANUMERIC));
        let alerts =
            alert::alerts(&self.get(&path).await?).ok_or("its list of alerts is malformed")?;
        // One scrape and one evaluation. Only Prometheus itself could tell the first, so it is taken for as long.
        Ok(Signal { at, lag: *self.interval.lock() * 2, alerts })
    }

    /// The `data` of a whole answer. An error quotes neither the request nor the answer.
    async fn get(&self, path: &str) -> Result<Value, String> {
        let (url, credentials) = split_credentials(&self.options.url);
        let url = format!("{}/api/v1/{path}", url.to_string().trim_end_matches('/'));
        let mut request =
            Request::get(url).body(Full::default()).map_err(|_| "its URL is malformed")?;
        let headers = request.headers_mut();
        headers.extend(self.credentials()?.or(credentials).map(|value| (AUTHORIZATION, value)));
        if let Some(tenant) = &self.options.tenant {
            headers.insert("X-Scope-OrgID", tenant.clone());
        }
        let exchange = async {
            let response = self
                .client
                .send(request)
                .await
                .map_err(|error| root_cause(&error).replace(": ", ", "))?;
            if !response.status().is_success() {
                return Err(format!("HTTP {}", response.status()));
            }
            let body = Limited::new(response.into_body(), MAX_BYTES).collect().await;
            body.map_err(|_| format!("it broke off, or sent over {} MiB", MAX_BYTES >> 20))
        };
        let body = timeout(TIMEOUT, exchange).await.map_err(|_| "it took too long")??;
        let mut answer: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
        if answer["status"] != "success" {
            return Err("it does not speak Prometheus's API".into());
        }
        // Thanos says so with a warning, and VictoriaMetrics with `isPartial`.
        if !answer["warnings"].items().is_empty() || answer["isPartial"].is_true() {
            return Err("it has only part of the data".into());
        }
        Ok(answer["data"].take())
    }

    /// They are read for each request, since they rotate.
    fn credentials(&self) -> Result<Option<HeaderValue>, String> {
        let read = |path: &Path| {
            let text = std::fs::read_to_string(path);
            text.map_err(|error| format!("cannot read {}, {error}", path.display()))
        };
        if let Some((user, file)) = &self.options.login {
            let password = read(file)?;
            let login = format!("{user}:{}", password.trim_end_matches(['\r', '\n']));
            return Ok(Some(basic_auth(login.as_bytes())));
        }
        let Some(file) = &self.options.token_file else { return Ok(None) };
        let mut header = HeaderValue::try_from(format!("Bearer {}", read(file)?.trim()))
            .map_err(|_| format!("{} must hold one token", file.display()))?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        sync::mpsc,
    };

    use super::*;

    const EMPTY: &str = r#"{"status":"success","data":{"resultType":"vector","result":[]}"#;

    /// A server on loopback that gives these answers in turn, and the head of each request.
    fn serve(answers: Vec<(u16, String)>) -> (Options, mpsc::Receiver<String>) {
        #[allow(deprecated, reason = "loopback connections need no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (listener, (sender, heads)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let url = format!("http://ann:hush@{}/prefix/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for (status, body) in answers {
                let mut stream = listener.accept().unwrap().0;
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                _ = sender
                    .send(lines.take_while(|it| !it.is_empty()).collect::<Vec<_>>().join("\n"));
                _ = write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}");
            }
        });
        let (url, gate) = (url.parse().unwrap(), "restamp=gate".parse().unwrap());
        (Options { url, gate, ca_file: None, token_file: None, login: None, tenant: None }, heads)
    }

    #[tokio::test]
    async fn an_answer_that_is_partial_huge_malformed_or_refused_is_none_and_is_not_quoted() {
        let cases = [
            (200, format!(r#"{EMPTY},"warnings":["hush"]}}"#), "only part"),
            (200, format!(r#"{EMPTY},"isPartial":true}}"#), "only part"),
            (200, format!("{EMPTY}}}{}", " ".repeat(MAX_BYTES)), "over 2 MiB"),
            (200, "<html>hush".into(), "does not speak"),
            (200, r#"{"status":"success","data":"hush"}"#.into(), "malformed"),
            (302, "hush".into(), "HTTP 302"),
            (422, r#"{"status":"error","error":"hush"}"#.into(), "HTTP 422"),
        ];
        let (options, _) = serve(cases.iter().map(|it| (it.0, it.1.clone())).collect());
        let prometheus = Prometheus::new(options).unwrap();
        for (.., expected) in cases {
            let why = prometheus.ask().await.unwrap_err();
            assert!(why.contains(expected) && !why.contains("hush"), "{why}");
        }
    }

    #[tokio::test]
    async fn a_request_has_the_prefix_the_tenant_and_the_present_credentials() {
        let (options, heads) = serve(vec![(200, format!("{EMPTY}}}")); 3]);
        let file = tempfile::NamedTempFile::new().unwrap();
        let (path, tenant) = (file.path().to_owned(), Some(HeaderValue::from_static("shop")));
        let by_token = Options { token_file: Some(path.clone()), tenant, ..options.clone() };
        let by_login = Options { login: Some(("bo".into(), path.clone())), ..options };
        let [by_token, by_login] = [by_token, by_login].map(|it| Prometheus::new(it).unwrap());
        for (prometheus, text, expected) in [
            (&by_token, "one\r\n", "Bearer one\nx-scope-orgid: shop"),
            (&by_token, "two", "Bearer two"),
            (&by_login, "pw\n", "Basic Ym86cHc="),
        ] {
            std::fs::write(&path, text).unwrap();
            assert_eq!(prometheus.ask().await.unwrap().alerts, []);
            let head = heads.recv().unwrap();
            assert!(
                head.starts_with("GET /prefix/api/v1/query?") && head.contains(expected),
                "{head}"
            );
        }
    }
}
