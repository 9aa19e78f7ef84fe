//! The secret path by which the webhook knows that its caller is the API server.
//!
//! The path is kept only in the MutatingWebhookConfiguration, and a replica answers on the
//! paths that the configuration tells the API server to call. So replicas agree with each other
//! and with the API server, whatever happens to the key, the certificate or the manifests.

mod keeper;
mod upgrade;

use std::time::{Duration, Instant};

use hmac::digest::CtOutput;
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use tokio::{sync::watch, time::timeout};

pub use self::{keeper::keep, upgrade::is_switched_off};
use crate::model::{digest::Digest, json::Lenient};

/// The only path of earlier releases, and the stem of the secret one. Anyone can guess it.
pub const OPEN_PATH: &str = "/mutate";
const SECRET_DIGITS: usize = 32;
/// An API server may load a changed configuration a moment before this replica does.
/// A call has 3 s in all.
const WATCH_LAG: Duration = Duration::from_secs(2);
/// Or this replica may load it first, and a write that is under way goes by the old one anyway.
const API_SERVER_LAG: Duration = Duration::from_secs(10);

/// A path, in a form that is compared in constant time and cannot be printed.
type Sealed = CtOutput<Sha256>;

fn seal(path: &str) -> Sealed {
    CtOutput::new(Sha256::digest(path))
}

/// The paths that the API server calls.
pub struct Paths(watch::Receiver<Answered>);

/// The paths to answer on. One that has left the configuration has the time at which that ends.
#[derive(Default)]
struct Answered(Vec<(Sealed, Option<Instant>)>);

impl Answered {
    /// A secret path outlasts its entry for [`API_SERVER_LAG`]. The open one closes at once.
    fn follow(&mut self, configuration: &Value, now: Instant) {
        self.0.retain_mut(|(path, until)| {
            *path != seal(OPEN_PATH) && now < *until.get_or_insert(now + API_SERVER_LAG)
        });
        self.0.extend(called(configuration).map(|path| (seal(path), None)));
    }

    fn has(&self, path: &Sealed, now: Instant) -> bool {
        self.0.iter().any(|(known, until)| known == path && until.is_none_or(|until| now < until))
    }
}

impl Paths {
    /// Whether the API server calls this path. A no takes [`WATCH_LAG`].
    pub(super) async fn include(&self, path: &str) -> bool {
        let (path, mut paths) = (seal(path), self.0.clone());
        let found =
            timeout(WATCH_LAG, paths.wait_for(|paths| paths.has(&path, Instant::now()))).await;
        matches!(found, Ok(Ok(_)))
    }
}

/// The paths of the entries that are called. An entry whose path is yet to be filled in has none.
fn called(configuration: &Value) -> impl Iterator<Item = &str> {
    let entries = configuration["webhooks"].items().iter().filter(|entry| !is_switched_off(entry));
    entries.map(path_of).filter(|path| is_served(path))
}

/// Whether any caller gets an answer, as during an upgrade or under an earlier release's manifests.
pub fn is_open(configuration: &Value) -> bool {
    called(configuration).any(|path| path == OPEN_PATH)
}

/// The configuration's secret path, or a new one if it has none.
pub fn secret_path(configuration: &Value) -> String {
    called(configuration).find(|path| is_secret(path)).map(String::from).unwrap_or_else(|| {
        let mut bytes = [0; SECRET_DIGITS / 2];
        getrandom::fill(&mut bytes).expect("the operating system supplies randomness");
        format!("{OPEN_PATH}/{}", Digest::of([bytes]).hex())
    })
}

fn is_secret(path: &str) -> bool {
    let digits = path.strip_prefix(OPEN_PATH).and_then(|rest| rest.strip_prefix('/'));
    digits.is_some_and(|digits| {
        digits.len() == SECRET_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

/// Whether the webhook would answer on this path if an entry had it.
pub fn is_served(path: &str) -> bool {
    path == OPEN_PATH || is_secret(path)
}

/// The path of an entry of the configuration.
pub fn path_of(entry: &Value) -> &str {
    let client = &entry["clientConfig"];
    client["url"].as_str().map_or(client["service"]["path"].text(), |url| split_url(url).1)
}

/// The origin of a webhook's URL, which may be shown, and its path, which may not.
pub fn split_url(url: &str) -> (&str, &str) {
    url.split_at(url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_paths(paths: &[&str]) -> Value {
        let entry = |path| json!({"clientConfig": {"service": {"path": path}}});
        json!({"webhooks": Value::from_iter(paths.iter().map(entry))})
    }

    #[test]
    fn a_path_that_is_missing_or_weak_is_neither_answered_nor_kept() {
        let weak = with_paths(&["", "/", "/mutate/", "/mutate/0", "/secret"]);
        assert_eq!(called(&weak).count(), 0);
        let [first, second] = [(); 2].map(|()| secret_path(&weak));
        assert!(is_secret(&first) && first != second);
        assert_eq!(secret_path(&with_paths(&["", OPEN_PATH, &first])), first);
    }

    #[test]
    fn a_secret_path_is_answered_while_an_api_server_may_still_call_it() {
        let (secret, now) = (secret_path(&Value::Null), Instant::now());
        let mut answered = Answered::default();
        answered.follow(&with_paths(&[OPEN_PATH, &secret]), now);
        answered.follow(&with_paths(&[&secret]), now);
        assert!(!answered.has(&seal(OPEN_PATH), now));

        let dropped = now + 2 * API_SERVER_LAG;
        assert!(answered.has(&seal(&secret), dropped));
        answered.follow(&with_paths(&[OPEN_PATH]), dropped);
        answered.follow(&with_paths(&[OPEN_PATH]), dropped + API_SERVER_LAG / 2);
        assert!(answered.has(&seal(&secret), dropped + API_SERVER_LAG / 2));
        assert!(!answered.has(&seal(&secret), dropped + API_SERVER_LAG));
    }

    #[test]
    fn a_url_is_split_after_its_port() {
        assert_eq!(split_url("https://[::1]:8443/mutate/a"), ("https://[::1]:8443", "/mutate/a"));
        assert_eq!(split_url("https://example.com"), ("https://example.com", ""));
    }
}
