//! Which installation acts in a namespace that several serve.
//!
//! Each installation has its own key, so two that acted in one namespace would adopt over each
//! other's ledgers for ever, and neither would see a change. The one whose webhook configuration is
//! oldest acts. All read the same configurations, so they agree without talking to each other, and
//! adding an installation never disturbs one that works. The key plays no part in the choice.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;
use serde_json::Value;

use super::Policy;
use crate::model::{
    Name,
    json::Lenient,
    settings::Pin,
    workload::namespace::{Mode, Namespace},
};

/// An installation, as its MutatingWebhookConfiguration shows it.
#[derive(Clone, Debug)]
pub struct Registration {
    pub name: Name,
    created: Option<Timestamp>,
    /// Only the flags that shape its webhooks are known. Its `own_namespace` may be empty.
    pub policy: Policy,
}

impl Registration {
    /// `None` if the configuration is not restamp's.
    pub fn reduce(configuration: &Value) -> Option<Self> {
        let workloads = webhook(configuration, "workloads")?;
        let unlabelled = webhook(configuration, "unlabelled");
        let spared = unlabelled.and_then(|webhook| named_namespaces(webhook, "NotIn").pop());
        let behind_service = workloads["clientConfig"]["service"]["namespace"].as_str();
        let condition = webhook(configuration, "pods")
            .map_or("", |webhook| webhook["matchConditions"][0]["name"].text());
        let metadata = &configuration["metadata"];
        Some(Self {
            name: metadata["name"].text().into(),
            created: metadata["creationTimestamp"].text().parse().ok(),
            policy: Policy {
                unlabelled_opt_in: unlabelled.is_some(),
                own_namespace: behind_service.map(Name::from).or(spared).unwrap_or_default(),
                namespaces: named_namespaces(workloads, "In"),
                allow_pin: Pin::parse(condition.trim_start_matches("pins-")).unwrap_or_default(),
                ..Policy::default()
            },
        })
    }
}

/// The entry `NAME.restamp.dev` of a MutatingWebhookConfiguration.
pub fn webhook<'a>(configuration: &'a Value, name: &str) -> Option<&'a Value> {
    let name = format!("{name}.restamp.dev");
    configuration["webhooks"].items().iter().find(|webhook| webhook["name"] == *name)
}

fn named_namespaces(webhook: &Value, operator: &str) -> Vec<Name> {
    let expressions = webhook["namespaceSelector"]["matchExpressions"].items().iter();
    let by_name = expressions.filter(|rule| {
        rule["key"] == "kubernetes.io/metadata.name" && rule["operator"] == operator
    });
    by_name.flat_map(|rule| rule["values"].items()).map(|name| name.text().into()).collect()
}

/// The installations that are registered in the cluster.
///
/// Clones share one list, so that the webhook and the controller of a process always agree.
#[derive(Clone, Debug, Default)]
pub struct Installations(Arc<RwLock<Vec<Registration>>>);

impl Installations {
    pub fn set(&self, mut registered: Vec<Registration>) {
        registered.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
        *self.0.write() = registered;
    }

    /// The names of those that serve a namespace. The first is the one that acts.
    pub fn serving(&self, name: &str, namespace: &Namespace) -> Vec<Name> {
        let registered = self.0.read();
        let serving =
            registered.iter().filter(|other| other.policy.mode(name, namespace) != Mode::Off);
        serving.map(|other| other.name.clone()).collect()
    }

    /// The names of those that come before `own` in some namespace that both may work in.
    pub fn ahead_of(&self, own: &Policy) -> Vec<Name> {
        let may_overlap = |other: &&Registration| {
            own.namespaces.is_empty()
                || own.namespaces.iter().any(|name| other.policy.includes(name))
        };
        let registered = self.0.read();
        let older = registered.iter().take_while(|other| other.name != own.installation);
        older.filter(may_overlap).map(|other| other.name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::at;

    /// The policy of an installation, and its creation time in seconds.
    fn installed(name: &str, created: i64, namespaces: &[&str]) -> (Policy, i64) {
        let namespaces = namespaces.iter().map(|name| (*name).into()).collect();
        (Policy { installation: name.into(), namespaces, ..Policy::default() }, created)
    }

    fn registered(all: &[(Policy, i64)]) -> Installations {
        let installations = Installations::default();
        let register = |(policy, created): &(Policy, i64)| Registration {
            name: policy.installation.clone(),
            created: Some(at(*created)),
            policy: policy.clone(),
        };
        installations.set(all.iter().map(register).collect());
        installations
    }

    /// The installations that take a namespace to be on, each by its own policy.
    fn acting(all: &[(Policy, i64)], name: &str, label: Option<Mode>) -> Vec<Name> {
        let namespace = Namespace { label, ..Namespace::default() };
        let policies = all
            .iter()
            .map(|(policy, _)| Policy { installations: registered(all), ..policy.clone() });
        let acting = policies.filter(|policy| policy.mode(name, &namespace) != Mode::Off);
        acting.map(|policy| policy.installation).collect()
    }

    #[test]
    fn the_oldest_of_those_that_serve_a_namespace_acts_there() {
        let all = [
            installed("a", 3, &["shop", "bank"]),
            installed("b", 2, &[]),
            installed("c", 1, &["bank"]),
        ];
        assert_eq!(acting(&all, "bank", Some(Mode::All)), ["c"]);
        assert_eq!(acting(&all, "shop", Some(Mode::OptIn)), ["b"]);
        assert!(acting(&all, "shop", Some(Mode::Off)).is_empty());
    }

    #[test]
    fn the_name_decides_between_two_of_the_same_second() {
        let all = [installed("b", 1, &[]), installed("a", 1, &[])];
        assert_eq!(acting(&all, "shop", Some(Mode::All)), ["a"]);
    }

    #[test]
    fn an_unlabelled_namespace_goes_to_the_one_that_serves_such_namespaces() {
        let mut all = [installed("old", 1, &[]), installed("new", 2, &[])];
        all[1].0.unlabelled_opt_in = true;
        assert_eq!(acting(&all, "shop", None), ["new"]);
        assert_eq!(acting(&all, "shop", Some(Mode::All)), ["old"]);
    }

    #[test]
    fn one_with_no_registration_acts_only_where_no_other_does() {
        let installations = registered(&[installed("other", 1, &["shop"])]);
        let policy = Policy { installations, ..installed("own", 0, &[]).0 };
        let enabled = Namespace { label: Some(Mode::All), ..Namespace::default() };
        assert_eq!(
            ["shop", "bank"].map(|name| policy.mode(name, &enabled)),
            [Mode::Off, Mode::All]
        );
    }
}
