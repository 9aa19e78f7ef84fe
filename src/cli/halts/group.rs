//! The namespaces of a group share halts, so a halt's victims may be in any of them.

use std::collections::BTreeSet;

use super::{Halt, victims};
use crate::{
    cli::survey::Survey,
    cluster::{api::JSON, resource::Resource, watch},
    model::change::config_change::ConfigChange,
};

/// Adds the victims in other namespaces, or notes that the user cannot see them.
pub async fn add_victims(survey: &Survey, halts: &mut [Halt]) {
    if halts.iter().all(|halt| halt.group.is_none()) {
        return;
    }
    let mut failed = Vec::new();
    let take = |json: &[u8]| {
        let record = serde_json::from_slice::<ConfigChange>(json).ok();
        failed.extend(record.filter(|record| record.status.counts.failed > 0));
    };
    let everywhere = Resource::CONFIG_CHANGES.collection(None);
    let is_partial = watch::list(&survey.api, &everywhere, JSON, take).await.is_err();
    for halt in halts.iter_mut().filter(|halt| halt.group.is_some()) {
        halt.may_have_hidden_victims = is_partial;
        for record in &failed {
            if record.status.group == halt.group && record.metadata.namespace != halt.namespace {
                add_victims_of(record, halt);
            }
        }
    }
}

fn add_victims_of(record: &ConfigChange, halt: &mut Halt) {
    let mut ids = BTreeSet::new();
    for value in &record.status.values {
        // A value that the victims' namespace has left still halts the others.
        if value.shared.is_some_and(|shared| halt.shared.contains(&shared)) {
            ids.insert(value.id);
        }
    }
    if !ids.is_empty() {
        halt.add_victims(victims(record, &ids));
    }
}
