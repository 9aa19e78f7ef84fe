//! The brake: pauses and releases, in a ConfigMap that no chart or GitOps tool manages.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{
    digest::{Digest, Tag},
    settings::values,
    text::clipped,
    workload::WorkloadId,
};

/// So that content which was let through once is not trusted for ever.
pub const RELEASE_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
pub const RELEASE_PREFIX: &str = "release.";
/// Kubernetes' limit on a key.
const MAX_KEY: usize = 253;

pub fn config_map_name(installation: &str) -> String {
    format!("{installation}-pause")
}

/// One key of the ConfigMap.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    /// The value of a pause is its reason, in any words.
    Cluster,
    Namespace(&'a str),
    Workload(&'a WorkloadId),
    /// Go on past a halt, or without waiting for canaries. The value is when that was asked.
    ReleaseChange(Tag),
    /// Act now. The value is the `since` of the wait to end, so that it ends no later one.
    ReleaseWorkload(&'a WorkloadId),
}

impl Entry<'_> {
    pub fn key(self) -> String {
        let address = |id: &WorkloadId| id.to_string().replace('/', ".");
        let key = match self {
            Self::Cluster => "cluster".into(),
            Self::Namespace(name) => format!("namespace.{name}"),
            Self::Workload(id) => format!("workload.{}", address(id)),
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

pub struct Pause {
    /// What is paused, and why.
    pub description: String,
    /// The command that lifts it.
    pub cure: String,
    /// When it ends by itself.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Brakes(BTreeMap<String, String>);

impl Brakes {
    pub fn parse<'a>(data: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        Self(
            data.map(|(key, value)| {
                (key.to_ascii_lowercase(), clipped(values::trimmed(value), 200))
            })
            .collect(),
        )
    }

    /// The widest pause that covers this workload.
    pub fn pause(&self, id: &WorkloadId, _now: Timestamp) -> Option<Pause> {
        let scopes = [Entry::Cluster, Entry::Namespace(&id.namespace), Entry::Workload(id)];
        scopes.into_iter().find_map(|entry| {
            let reason = self.get(entry)?;
            let (scope, arguments) = match entry {
                Entry::Cluster => ("the cluster", "-A".into()),
                Entry::Namespace(name) => ("its namespace", format!("-n {name}")),
                _ => ("it", id.as_arguments()),
            };
            let description = match values::boolean(reason) {
                Ok(false) => return None,
                Err(_) if !reason.is_empty() => format!("{scope} is paused ({reason})"),
                _ => format!("{scope} is paused"),
            };
            Some(Pause { description, cure: format!("restamp resume {arguments}"), until: None })
        })
    }

    pub fn releases_change(&self, _namespace: &str, change: Tag, now: Timestamp) -> bool {
        self.time(Entry::ReleaseChange(change))
            .is_some_and(|asked| now.duration_since(asked) < RELEASE_LIFETIME)
    }

    pub fn releases_wait(&self, id: &WorkloadId, since: Timestamp) -> bool {
        self.time(Entry::ReleaseWorkload(id)) == Some(since)
    }

    fn time(&self, entry: Entry) -> Option<Timestamp> {
        self.get(entry)?.parse().ok()
    }

    fn get(&self, entry: Entry) -> Option<&str> {
        // Nearly always empty, and asked of every waiting workload.
        (!self.0.is_empty()).then(|| self.0.get(&entry.key()).map(String::as_str))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{deployment, reduce};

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

    #[test]
    fn the_longest_name_still_makes_a_valid_key() {
        let id = WorkloadId { name: "x".repeat(253).into(), ..reduce(&deployment(&[])).id };
        assert!(Entry::ReleaseWorkload(&id).key().len() <= MAX_KEY);
    }
}
