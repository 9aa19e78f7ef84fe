//! Unregistering the restamps of tests that have ended.
//!
//! The API server matches every write against every webhook and admission policy. Left in place,
//! those of earlier tests would make each test on a shared plane slower than the last. So would
//! their namespaces, in each of which a shared restamp renews a Lease.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Api, ENABLED, path};

const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";

/// Marks a namespace as in use. Every handle that is made from the namespace holds a clone.
pub(super) type InUse = Arc<()>;

/// The namespaces that a plane has named for tests.
#[derive(Default)]
pub(super) struct Namespaces {
    in_use: Mutex<Vec<(String, Weak<()>)>>,
    abandoned: Mutex<HashSet<String>>,
}

impl Namespaces {
    pub fn add(&self, name: &str) -> InUse {
        let mark = InUse::default();
        self.in_use.lock().push((name.to_owned(), Arc::downgrade(&mark)));
        mark
    }

    /// Unlabels abandoned namespaces, and deletes the webhooks and policy bindings of each restamp
    /// that serves no other.
    pub fn remove_leftovers(&self, api: &Api) {
        let Some(mut abandoned) = self.abandoned.try_lock() else { return };
        let is_unused = |(_, mark): &mut (String, Weak<()>)| mark.strong_count() == 0;
        let unused: Vec<_> = self.in_use.lock().extract_if(.., is_unused).collect();
        if unused.is_empty() {
            return;
        }
        for (name, _) in unused {
            let unlabel = json!({"metadata": {"labels": {ENABLED: null}}});
            // Its test may have deleted it.
            _ = api.patch(&path("v1", "Namespace", "", &name), &unlabel);
            abandoned.insert(name);
        }

        let webhooks = api.list(WEBHOOKS);
        let is_finished = |configuration: &&Value| {
            served(configuration).is_some_and(|served| {
                served.iter().filter_map(Value::as_str).all(|name| abandoned.contains(name))
            })
        };
        let finished: Vec<_> = webhooks.iter().filter(is_finished).map(name).collect();
        for (collection, objects) in [(WEBHOOKS, &webhooks), (BINDINGS, &api.list(BINDINGS))] {
            for object in objects.iter().map(name) {
                if finished.iter().any(|restamp| belongs_to(object, restamp)) {
                    api.delete(&format!("{collection}/{object}")).ok();
                }
            }
        }
    }
}

/// The namespaces that a restamp's webhook configuration confines it to, if it does.
fn served(configuration: &Value) -> Option<&Vec<Value>> {
    let mut webhooks = configuration["webhooks"].as_array()?.iter();
    let workloads = webhooks.find(|webhook| webhook["name"] == "workloads.restamp.dev")?;
    let mut terms = workloads["namespaceSelector"]["matchExpressions"].as_array()?.iter();
    let by_name =
        terms.find(|term| term["key"] == "kubernetes.io/metadata.name" && term["operator"] == "In");
    by_name?["values"].as_array()
}

/// An installation's objects are called `NAME` or `NAME-...`, after `0--` if they must sort first.
fn belongs_to(object: &str, restamp: &str) -> bool {
    let rest = object.trim_start_matches("0--").strip_prefix(restamp);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
