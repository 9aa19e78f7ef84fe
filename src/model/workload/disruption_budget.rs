//! A PodDisruptionBudget, reduced to which pods it covers.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::model::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct Budget(Option<Selector>);

impl Budget {
    /// With no selector it covers nothing, and with an empty one every pod of its namespace.
    pub fn reduce(object: &Value) -> Self {
        let selector =
            Option::<LabelSelector>::deserialize(&object["spec"]["selector"]).ok().flatten();
        Self(selector.and_then(|selector| selector.try_into().ok()))
    }
}

/// The names of the budgets that cover pods with these labels.
pub fn covering(budgets: &BTreeMap<Name, Budget>, labels: &[(Name, Name)]) -> Vec<Name> {
    let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let covering = budgets.iter().filter(|(_, Budget(selector))| {
        selector.as_ref().is_some_and(|selector| selector.matches(&labels))
    });
    covering.map(|(name, _)| name.clone()).collect()
}
