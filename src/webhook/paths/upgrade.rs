//! The entries that carry writes through an upgrade from a release that serves only the open path.
//!
//! Applying the manifests takes that path out of the usual entries while the old replicas still
//! run. So the manifests repeat each entry that changes objects, as `NAME-upgrade`, with the open
//! path. restamp switches those off once every replica is of one revision, by a field that the
//! manifests leave out. Going back deletes them, and the switch with them.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    cluster::{
        api::{Api, Error},
        resource::Resource,
        watch::Feed,
    },
    model::{Name, json::Lenient, workload::tracking::Policy},
};

/// The `objectSelector` of an entry that is switched off. No object matches it.
pub(super) fn off() -> Value {
    let term = |operator| json!({"key": "restamp.dev/upgrade", "operator": operator});
    json!({"matchExpressions": [term("Exists"), term("DoesNotExist")]})
}

fn is_for_upgrade(entry: &Value) -> bool {
    entry["name"].text().ends_with("-upgrade.restamp.dev")
}

/// Whether this is an upgrade entry that the API server no longer calls.
pub fn is_switched_off(entry: &Value) -> bool {
    is_for_upgrade(entry) && entry["objectSelector"] == off()
}

pub(super) fn is_switched_on(entry: &Value) -> bool {
    is_for_upgrade(entry) && !is_switched_off(entry)
}

/// Whether every replica that may be called is of one revision, and so of this one.
pub(super) async fn is_over(api: &Api, policy: &Policy) -> Result<bool, Error> {
    // By account, since an overlay may have changed any label.
    let field_selector = Some(format!("spec.serviceAccountName={}", policy.installation));
    let pods = Feed { field_selector, ..Feed::new(Resource::PODS, Some(&policy.own_namespace)) };
    let pods: Value = api.get(&pods.path()).await?.unwrap_or_default();
    Ok(have_one_revision(pods["items"].items(), Timestamp::now()))
}

fn have_one_revision(pods: &[Value], now: Timestamp) -> bool {
    // A pod answers while it terminates. One on a lost node stays long after its deadline.
    let may_answer = |pod: &&Value| {
        let deadline =
            pod["metadata"]["deletionTimestamp"].text().parse().unwrap_or(Timestamp::MAX);
        now < deadline && !matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
    };
    let revision =
        |pod: &Value| pod["metadata"]["labels"]["pod-template-hash"].as_str().map(Name::from);
    let mut revisions = pods.iter().filter(may_answer).filter_map(revision);
    revisions.next().is_none_or(|first| revisions.all(|other| other == first))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::at;

    #[test]
    fn an_old_pod_counts_until_it_has_ended_or_its_grace_has() {
        let pod = |revision, phase, deadline: Option<i64>| {
            let labels = json!({"pod-template-hash": revision});
            json!({"metadata": {"labels": labels, "deletionTimestamp": deadline.map(at)}, "status": {"phase": phase}})
        };
        let beside_new = |old| have_one_revision(&[pod("new", "Running", None), old], at(10));
        assert!(!beside_new(pod("old", "Pending", None)));
        assert!(!beside_new(pod("old", "Running", Some(11))));
        assert!(beside_new(pod("old", "Running", Some(10))));
        assert!(beside_new(pod("old", "Failed", None)));
        assert!(beside_new(pod("new", "Running", None)));
    }
}
