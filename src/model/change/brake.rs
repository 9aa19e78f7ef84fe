//! The brake: pauses and releases, in ConfigMaps that no chart or GitOps tool manages.
//!
//! The administrator's is in restamp's namespace. A team's has the same name and keys, is in the
//! team's namespace, and is consulted for that namespace alone.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::new_value::NewValue;
use crate::model::{
    Name,
    digest::{Digest, Tag},
    settings::values,
    text::{clipped, one_line},
    workload::WorkloadId,
};

/// So that content which was let through once is not trusted for ever.
pub const RELEASE_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
const RELEASE_PREFIX: &str = "release.";
const HALT_PREFIX: &str = "halt.";
/// Kubernetes' limit on a key.
const MAX_KEY: usize = 253;
/// The most pauses, and the most releases, that are kept of a team's ConfigMap.
const MAX_TEAM_ENTRIES: usize = 256;
/// The most of the administrator's pauses that a bulletin has room for. The widest sort first.
const MAX_SHOWN_PAUSES: usize = 32;
const MAX_TEXT: usize = 200;

pub fn config_map_name(installation: &str) -> String {
    format!("{installation}-pause")
}

/// One key of the ConfigMap.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    /// The value of a pause is its [`Terms`].
    Cluster,
    Namespace(&'a str),
    Workload(&'a WorkloadId),
    /// An order on a source in a namespace, as of a resource version. The value is when it was given.
    Source(Order, &'a str, &'a str, u64),
    /// Release one value, where no version is known. The value is when that was asked.
    ReleaseChange(Tag),
    /// Act now. The value is the `since` of the wait to end, so that it ends no later one.
    ReleaseWorkload(&'a WorkloadId),
}

/// What a person has said of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// Go on past a halt, or without waiting for canaries. It covers every write up to its version.
    Release,
    /// Take it to no more readers. It covers the write at its version.
    Halt,
}

/// Whether the value under this key is the time of a release or a halt, and not a pause.
pub fn is_order(key: &str) -> bool {
    key.starts_with(RELEASE_PREFIX) || key.starts_with(HALT_PREFIX)
}

/// The key of an order on a source, up to its version.
fn source_key(order: Order, namespace: &str, source: &str) -> String {
    let prefix = if order == Order::Release { RELEASE_PREFIX } else { HALT_PREFIX };
    format!("{prefix}source.{}.", Digest::of([namespace, source]).hex())
}

impl Entry<'_> {
    pub fn key(self) -> String {
        let address = |id: &WorkloadId| id.to_string().replace('/', ".");
        let key = match self {
            Self::Cluster => "cluster".into(),
            Self::Namespace(name) => format!("namespace.{name}"),
            Self::Workload(id) => format!("workload.{}", address(id)),
            Self::Source(order, namespace, source, version) => {
                format!("{}{version}", source_key(order, namespace, source))
            }
            Self::ReleaseChange(id) => format!("{RELEASE_PREFIX}change.{}", id.hex()),
            Self::ReleaseWorkload(id) => format!("{RELEASE_PREFIX}workload.{}", address(id)),
        };
        if key.len() <= MAX_KEY {
            key
        } else {
            format!("{}_{}", &key[..200], Digest::of([&key]).hex())
        }
    }
}

/// Whether the pause under this key covers a namespace, or a workload in it.
pub fn is_within(key: &str, namespace: &str) -> bool {
    let mut parts = key.split('.');
    matches!(parts.next(), Some("namespace" | "workload")) && parts.next() == Some(namespace)
}

/// The value of a pause: this as JSON, or else a reason in any words.
///
/// Earlier releases take any value but `false` for a pause, so to them the JSON is a pause with no end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The user who set it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl Terms {
    /// `None` for `false`. A value that cannot be read is a pause with no end.
    pub fn parse(value: &str) -> Option<Self> {
        let value = values::trimmed(value);
        let terms = match values::boolean(value) {
            Ok(false) => return None,
            Ok(true) => Self::default(),
            Err(_) => serde_json::from_str(value)
                .unwrap_or_else(|_| Self { reason: value.into(), ..Self::default() }),
        };
        let short = |text: &str| one_line(&clipped(text, MAX_TEXT));
        Some(Self { reason: short(&terms.reason), by: short(&terms.by), until: terms.until })
    }

    pub fn has_ended(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    fn describe(&self, scope: &str) -> String {
        let mut text = format!("{scope} is paused");
        if !self.reason.is_empty() {
            text += &format!(" ({})", self.reason);
        }
        if !self.by.is_empty() {
            text += &format!(" by {}", self.by);
        }
        if let Some(until) = self.until {
            text += &format!(" until {until}");
        }
        text
    }
}

/// A pause as it applies to one workload.
pub struct Pause {
    /// What is paused, why, by whom and until when.
    pub description: String,
    /// The command that lifts it.
    pub cure: String,
    /// When it ends by itself.
    pub until: Option<Timestamp>,
}

/// What one ConfigMap holds, by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entries {
    pauses: BTreeMap<String, Terms>,
    releases: BTreeMap<String, Timestamp>,
}

impl Entries {
    pub fn parse<'a>(data: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut entries = Self::default();
        for (key, value) in data {
            let key = key.to_ascii_lowercase();
            if is_order(&key) {
                entries.releases.extend(values::trimmed(value).parse().map(|time| (key, time)));
            } else {
                entries.pauses.extend(Terms::parse(value).map(|terms| (key, terms)));
            }
        }
        entries
    }

    /// A team's: only what concerns its namespace, and of a bounded size.
    pub fn of_team<'a>(namespace: &str, data: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let Self { mut pauses, releases } = Self::parse(data);
        pauses.retain(|key, _| is_within(key, namespace));
        if pauses.len() > MAX_TEAM_ENTRIES {
            // Dropping some would restart workloads that the team meant to protect.
            let reason =
                format!("its pause ConfigMap has over {MAX_TEAM_ENTRIES} pauses; remove some");
            pauses =
                [(Entry::Namespace(namespace).key(), Terms { reason, ..Terms::default() })].into();
        }
        let mut newest = Vec::from_iter(releases);
        newest.sort_by_key(|(_, time)| Reverse(*time));
        newest.truncate(MAX_TEAM_ENTRIES);
        Self { pauses, releases: newest.into_iter().collect() }
    }

    /// The widest pause in force that covers this workload.
    fn pause(&self, id: &WorkloadId, now: Timestamp) -> Option<Pause> {
        // Nearly always so, and asked of every waiting workload.
        if self.pauses.is_empty() {
            return None;
        }
        let scopes = [Entry::Cluster, Entry::Namespace(&id.namespace), Entry::Workload(id)];
        scopes.into_iter().find_map(|entry| {
            let terms = self.pauses.get(&entry.key()).filter(|terms| !terms.has_ended(now))?;
            let (scope, arguments) = match entry {
                Entry::Cluster => ("the cluster", "-A".into()),
                Entry::Namespace(name) => ("its namespace", format!("-n {name}")),
                _ => ("it", id.as_arguments()),
            };
            Some(Pause {
                description: terms.describe(scope),
                cure: format!("restamp resume {arguments}"),
                until: terms.until,
            })
        })
    }

    fn release(&self, entry: Entry) -> Option<Timestamp> {
        if self.releases.is_empty() {
            return None;
        }
        self.releases.get(&entry.key()).copied()
    }
}

/// The pauses and releases of one installation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Brakes {
    central: Entries,
    /// By namespace.
    teams: BTreeMap<Name, Arc<Entries>>,
}

impl Brakes {
    /// With the administrator's entries alone.
    pub fn parse<'a>(data: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        Self { central: Entries::parse(data), teams: BTreeMap::new() }
    }

    /// Takes the administrator's entries from `other`. Returns whether they differed.
    pub fn set_central(&mut self, other: Self) -> bool {
        let is_changed = self.central != other.central;
        self.central = other.central;
        is_changed
    }

    /// The administrator's pauses that cover a namespace or a workload in it: all that its team may know.
    pub fn central_pauses(&self, namespace: &str) -> impl Iterator<Item = (String, Terms)> {
        let covers = move |key: &str| key == Entry::Cluster.key() || is_within(key, namespace);
        let pauses = self.central.pauses.iter().filter(move |(key, _)| covers(key));
        pauses.take(MAX_SHOWN_PAUSES).map(|(key, terms)| (key.clone(), terms.clone()))
    }

    /// Adds what [`Self::central_pauses`] gave.
    pub fn add_central_pauses(&mut self, pauses: &BTreeMap<String, Terms>) {
        self.central.pauses.extend(pauses.clone());
    }

    /// Returns whether they differed.
    pub fn set_team(&mut self, namespace: &str, entries: Entries) -> bool {
        let old = self.teams.remove(namespace).unwrap_or_default();
        let is_changed = *old != entries;
        if entries != Entries::default() {
            self.teams.insert(namespace.into(), Arc::new(entries));
        }
        is_changed
    }

    /// A pause in force that covers this workload: the administrator's before the team's.
    pub fn pause(&self, id: &WorkloadId, now: Timestamp) -> Option<Pause> {
        self.of(&id.namespace).find_map(|entries| entries.pause(id, now))
    }

    /// The latest order on the value with this id, which the write at `version` gave a source.
    pub fn order(
        &self,
        namespace: &str,
        source: &str,
        version: u64,
        id: Tag,
        now: Timestamp,
    ) -> Option<Order> {
        let mut orders = Vec::new();
        for entries in self.of(namespace).filter(|entries| !entries.releases.is_empty()) {
            let start = source_key(Order::Release, namespace, source);
            let later = entries.releases.range(start.clone()..);
            let releases = later.map_while(|(key, at)| Some((key.strip_prefix(&start)?, *at)));
            let covering =
                releases.filter(|(text, _)| text.parse().is_ok_and(|up_to| version <= up_to));
            let released =
                covering.map(|(_, at)| at).chain(entries.release(Entry::ReleaseChange(id)));
            let halted = entries.release(Entry::Source(Order::Halt, namespace, source, version));
            orders.extend(
                released.map(|at| (at, Order::Release)).chain(halted.map(|at| (at, Order::Halt))),
            );
        }
        let (at, order) = orders.into_iter().max()?;
        (now.duration_since(at) < RELEASE_LIFETIME).then_some(order)
    }

    pub fn order_on(&self, namespace: &str, value: &NewValue, now: Timestamp) -> Option<Order> {
        let version = value.written.as_ref().map_or(u64::MAX, |written| written.version);
        self.order(namespace, &value.source, version, value.id, now)
    }

    pub fn releases_wait(&self, id: &WorkloadId, since: Timestamp) -> bool {
        self.of(&id.namespace)
            .any(|entries| entries.release(Entry::ReleaseWorkload(id)) == Some(since))
    }

    fn of(&self, namespace: &str) -> impl Iterator<Item = &Entries> {
        [&self.central].into_iter().chain(self.teams.get(namespace).map(Arc::as_ref))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        digest::Hash,
        fixtures::{deployment, reduce},
    };

    #[test]
    fn a_pause_covers_its_scope_and_no_more() {
        let id = reduce(&deployment(&[])).id;
        for (key, value, expected) in [
            ("Cluster", "", Some("the cluster is paused: restamp resume -A")),
            (
                "namespace.shop",
                "sale\r\n",
                Some("its namespace is paused (sale): restamp resume -n shop"),
            ),
            (
                "workload.shop.deployment.web",
                "true",
                Some("it is paused: restamp resume -n shop deployment/web"),
            ),
            ("cluster", "False", None),
            ("namespace.other", "true", None),
            ("workload.shop.statefulset.web", "true", None),
        ] {
            let pause = Brakes::parse([(key, value)].into_iter()).pause(&id, Timestamp::UNIX_EPOCH);
            let told =
                pause.map(|Pause { description, cure, .. }| format!("{description}: {cure}"));
            assert_eq!(told.as_deref(), expected, "{key}");
        }
    }

    fn team(namespace: &str, data: &[(&str, &str)]) -> Entries {
        Entries::of_team(namespace, data.iter().copied())
    }

    #[test]
    fn a_pause_ends_at_its_time_and_uncovers_the_next() {
        let id = reduce(&deployment(&[])).id;
        let end: Timestamp = "2027-01-04T08:00:00Z".parse().unwrap();
        let freeze = r#"{"reason":"freeze","by":"ann","until":"2027-01-04T08:00:00Z"}"#;
        let mut brakes = Brakes::parse([("cluster", freeze)].into_iter());
        let pause = brakes.pause(&id, end - SignedDuration::from_secs(1)).unwrap();
        assert_eq!(pause.description, format!("the cluster is paused (freeze) by ann until {end}"));
        assert_eq!(pause.until, Some(end));
        assert!(brakes.pause(&id, end).is_none());

        brakes.set_team("shop", team("shop", &[("namespace.shop", r#"{"until":"soon"}"#)]));
        assert_eq!(brakes.pause(&id, end).unwrap().until, None);
    }

    #[test]
    fn a_team_reaches_no_other_namespace_and_lifts_no_administrators_pause() {
        let (id, now, change) = (reduce(&deployment(&[])).id, Timestamp::UNIX_EPOCH, Hash([1; 6]));
        let releases = [Entry::ReleaseChange(change).key(), Entry::ReleaseWorkload(&id).key()];
        let time = now.to_string();
        let pauses = ["cluster", "namespace.shop", "workload.shop.deployment.web"];
        let mut data = pauses.map(|key| (key, "true")).to_vec();
        data.extend(releases.iter().map(|key| (key.as_str(), time.as_str())));
        let effects = |brakes: &Brakes| {
            [
                brakes.pause(&id, now).is_some(),
                brakes.order("shop", "secret/a", 1, change, now).is_some(),
                brakes.releases_wait(&id, now),
            ]
        };
        let mut brakes = Brakes::default();
        brakes.set_team("bank", team("bank", &data));
        assert_eq!(effects(&brakes), [false; 3]);
        brakes.set_team("shop", team("shop", &data));
        assert_eq!(effects(&brakes), [true; 3]);

        brakes.set_central(Brakes::parse([("namespace.shop", "true")].into_iter()));
        brakes.set_team("shop", team("shop", &[("namespace.shop", "false")]));
        assert_eq!(effects(&brakes), [true, false, false]);
    }

    #[test]
    fn a_huge_config_map_is_kept_small_and_loses_no_pause() {
        let keys = |start| (0..1000).map(move |n| format!("{start}workload.shop.deployment.w{n}"));
        let keys: Vec<_> = keys("").chain(keys(RELEASE_PREFIX)).collect();
        let entries =
            Entries::of_team("shop", keys.iter().map(|key| (&**key, "2027-01-04T08:00Z")));
        assert_eq!(Vec::from_iter(entries.pauses.keys()), ["namespace.shop"]);
        assert_eq!(entries.releases.len(), MAX_TEAM_ENTRIES);
    }

    #[test]
    fn the_longest_name_still_makes_a_valid_key() {
        let id = WorkloadId { name: "x".repeat(253).into(), ..reduce(&deployment(&[])).id };
        assert!(Entry::ReleaseWorkload(&id).key().len() <= MAX_KEY);
    }
}
