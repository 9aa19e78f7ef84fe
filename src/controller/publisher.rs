//! Keeps each namespace's bulletin on its Lease.
//!
//! A bulletin is written when it changes, and renewed to show that the leader lives: often after a
//! change, when a pipeline may be waiting, and then less and less.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::{Value, json};

use super::{Controller, queue::Edition};
use crate::{
    cluster::{
        api::{Error, Patch},
        key::own_metadata,
        resource::Resource,
    },
    model::{
        Name,
        change::bulletin::{ANNOTATION, LEASE},
        json::Lenient,
    },
};

/// The time between two renewals in an idle namespace, unless there are many.
const PERIOD: Duration = Duration::from_secs(5);
/// Idle namespaces cost the API server at most this many writes a second in all.
const IDLE_RATE: u32 = 10;
/// The most writes for one round of editions, which come once a second.
const WRITES_PER_ROUND: usize = 50;
const IN_FLIGHT: usize = 4;

/// Decides which Lease to write next. It does no I/O.
pub struct Publisher {
    /// Of the leader's own Lease.
    lease_duration: Duration,
    namespaces: HashMap<Name, Entry>,
    /// The namespaces to write in this round, the longest overdue last.
    due: Vec<Name>,
    running: usize,
}

struct Entry {
    /// `None` once the namespace has no tracked workload.
    edition: Option<Edition>,
    changed: Instant,
    /// When its last write began.
    written: Option<Instant>,
    /// The resource version of the Lease as this leader last wrote it.
    version: Option<String>,
    is_running: bool,
    is_failing: bool,
}

/// One request.
pub struct LeaseWrite {
    namespace: Name,
    request: Request,
}

enum Request {
    Apply(Value),
    /// Only at this version, since another installation may have taken the namespace over.
    Delete(String),
}

impl Entry {
    fn due(&self, period: Duration) -> Instant {
        match self.written {
            Some(written) if written >= self.changed => {
                written + (written - self.changed).min(period)
            }
            // A namespace that changes in every round must not always come last.
            written => written.unwrap_or(self.changed),
        }
    }
}

impl Publisher {
    pub fn new(lease_duration: Duration) -> Self {
        Self { lease_duration, namespaces: HashMap::new(), due: Vec::new(), running: 0 }
    }

    fn period(&self) -> Duration {
        let spread = Duration::from_secs(self.namespaces.len() as u64) / IDLE_RATE;
        PERIOD.min(self.lease_duration / 3).max(spread)
    }

    /// Begins a round.
    pub fn update(&mut self, mut editions: HashMap<Name, Edition>, now: Instant) {
        for (name, entry) in &mut self.namespaces {
            let edition = editions.remove(name);
            let is_same = edition.as_ref().zip(entry.edition.as_ref()).is_some_and(|(new, old)| {
                new.writes == old.writes && new.bulletin.says_the_same_as(&old.bulletin)
            });
            entry.edition = edition;
            if !is_same {
                entry.changed = now;
            }
        }
        self.namespaces.extend(editions.into_iter().map(|(name, edition)| {
            let (written, version, is_running, is_failing) = Default::default();
            let edition = Some(edition);
            (name, Entry { edition, changed: now, written, version, is_running, is_failing })
        }));
        let period = self.period();
        let idle = self.namespaces.iter().filter(|(_, entry)| !entry.is_running);
        let mut due: Vec<_> = idle.map(|(name, entry)| (entry.due(period), name)).collect();
        due.retain(|(at, _)| *at <= now);
        due.sort_unstable();
        self.due = due.iter().take(WRITES_PER_ROUND).rev().map(|(_, n)| (*n).clone()).collect();
    }

    /// The next write, if there is one and room for it. Its end is told to [`Self::finish`].
    pub fn next(&mut self, now: Instant) -> Option<LeaseWrite> {
        while self.running < IN_FLIGHT {
            let (namespace, lifetime) = (self.due.pop()?, self.period() + self.lease_duration);
            let entry = self.namespaces.get_mut(&namespace)?;
            let request = match &entry.edition {
                Some(edition) => {
                    (entry.written, entry.is_running) = (Some(now), true);
                    Request::Apply(lease(&namespace, edition, lifetime))
                }
                None => match self.namespaces.remove(&namespace)?.version {
                    Some(version) => Request::Delete(version),
                    None => continue,
                },
            };
            self.running += 1;
            return Some(LeaseWrite { namespace, request });
        }
        None
    }

    /// Takes the Lease's new version. A write that failed is made again when the next one is due.
    pub fn finish(&mut self, write: &LeaseWrite, result: Result<Option<String>, Error>) {
        self.running -= 1;
        let Some(entry) = self.namespaces.get_mut(&write.namespace) else { return };
        entry.is_running = false;
        let was_failing = std::mem::replace(&mut entry.is_failing, result.is_err());
        match result {
            Ok(version) => entry.version = version,
            Err(_) if was_failing => {}
            Err(error) => tracing::warn!(
                namespace = write.namespace.as_str(),
                %error,
                "cannot write the Lease {LEASE}, so status and wait cannot tell what is current there"
            ),
        }
    }
}

fn lease(namespace: &str, Edition { bulletin, .. }: &Edition, lifetime: Duration) -> Value {
    let mut metadata = own_metadata(namespace, LEASE);
    metadata.annotations = Some([(ANNOTATION.into(), json!(bulletin).to_string())].into());
    json!({
        "apiVersion": Resource::LEASES.api_version,
        "kind": "Lease",
        "metadata": metadata,
        "spec": {
            "holderIdentity": bulletin.installation,
            "leaseDurationSeconds": lifetime.as_secs_f64().ceil() as i32,
            "renewTime": MicroTime(Timestamp::now()),
        },
    })
}

impl Controller {
    pub(super) async fn write_lease(
        &self,
        write: LeaseWrite,
    ) -> (LeaseWrite, Result<Option<String>, Error>) {
        let path = Resource::LEASES.object(Some(&write.namespace), LEASE);
        let result = match &write.request {
            Request::Apply(lease) => (self.api.patch(&path, Patch::Apply, lease).await)
                .map(|lease| Some(lease["metadata"]["resourceVersion"].text().into())),
            Request::Delete(version) => {
                self.api.delete_if(&path, json!({"resourceVersion": version})).await.map(|_| None)
            }
        };
        if result.is_err() {
            self.metrics.count_failure("bulletin");
        }
        (write, result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs rounds of one second, in which `writes` gives each namespace's count. Returns the
    /// seconds at which each was written, and the lifetime that its Lease last claimed.
    fn run(
        count: usize,
        seconds: u64,
        writes: impl Fn(usize, u64) -> u64,
    ) -> HashMap<Name, (Vec<u64>, u64)> {
        let (mut publisher, start) = (Publisher::new(Duration::from_secs(15)), Instant::now());
        let mut written = HashMap::<Name, (Vec<u64>, u64)>::new();
        for second in 0..seconds {
            let now = start + Duration::from_secs(second);
            let edition = |n| Edition { bulletin: Default::default(), writes: writes(n, second) };
            publisher.update((0..count).map(|n| (n.to_string().into(), edition(n))).collect(), now);
            while let Some(write) = publisher.next(now) {
                let Request::Apply(lease) = &write.request else { panic!("a deletion") };
                let (times, lifetime) = written.entry(write.namespace.clone()).or_default();
                times.push(second);
                *lifetime = lease["spec"]["leaseDurationSeconds"].as_u64().unwrap();
                publisher.finish(&write, Ok(None));
            }
        }
        written
    }

    #[test]
    fn renewals_slow_down_until_the_next_write() {
        let written = run(1, 23, |_, second| u64::from(second >= 20));
        assert_eq!(written["0"].0, [0, 1, 2, 4, 8, 13, 18, 20, 21, 22]);
    }

    #[test]
    fn a_thousand_namespaces_cost_little_when_idle_and_no_lease_runs_out_when_busy() {
        for is_busy in [false, true] {
            let written = run(1000, 600, |n, second| if is_busy && n > 0 { second } else { 0 });
            for (times, lifetime) in written.values() {
                let ends = times.iter().skip(1).chain([&600]);
                assert!(
                    times.iter().zip(ends).all(|(from, to)| to - from < *lifetime),
                    "{times:?}"
                );
            }
            let late = written.values().flat_map(|(times, _)| times).filter(|at| **at >= 400);
            assert!(late.count() <= 200 * if is_busy { 50 } else { 10 });
        }
    }
}
