//! Reading ConfigChanges, the records of changes.

use std::cmp::Reverse;

use super::survey::{Found, Survey};
use crate::{
    cluster::{api::JSON, resource::Resource},
    model::{
        change::config_change::{ANY_KEY, ConfigChange},
        text::listed,
    },
    ops::Result,
};

pub const DEFINITION: &str = "configchanges.restamp.dev";

/// The records in the survey's scope that are `wanted`, newest first. `Absent` without their CRD.
pub async fn read(
    survey: &Survey,
    wanted: impl Fn(&ConfigChange) -> bool,
) -> Result<Found<Vec<ConfigChange>>> {
    let (mut records, mut unreadable) = (Vec::new(), 0);
    let take = |json: &[u8]| match serde_json::from_slice::<ConfigChange>(json) {
        Ok(record) if wanted(&record) => records.push(record),
        Ok(_) => {}
        Err(_) => unreadable += 1,
    };
    let namespace = survey.namespace.as_deref();
    let found = survey.list(&Resource::CONFIG_CHANGES, namespace, None, JSON, take).await?;
    if unreadable > 0 {
        survey.warn(format!(
            "{unreadable} of the ConfigChanges cannot be read, so the answer is partial"
        ));
    }
    records.sort_by_key(|record| Reverse((record.spec.time, record.spec.source_version)));
    Ok(match found {
        Found::Present(()) => Found::Present(records),
        Found::Absent => Found::Absent,
        Found::Unknown => Found::Unknown,
    })
}

/// `configmap/a (keys k, l)`, as statuses and Events write a change.
pub fn change_name(source: &str, keys: &[impl AsRef<str>]) -> String {
    let keys: Vec<&str> = keys.iter().map(AsRef::as_ref).filter(|key| *key != ANY_KEY).collect();
    match keys[..] {
        [] => source.into(),
        [key] => format!("{source} (key {key})"),
        _ => format!("{source} (keys {})", listed(keys)),
    }
}
