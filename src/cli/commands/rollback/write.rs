//! Rolls one workload back. A dry run comes first, so that the webhook says whether the old copies will do.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::revisions::Earlier;
use crate::{
    cluster::{
        api::{Api, Error},
        resource::Resource,
    },
    model::{
        Name,
        change::ledger::Stored,
        json::Lenient,
        names::{LEDGER, PINS, ROLLBACK_MANAGER, STAMP},
        source_id::SourceId,
        text::listed,
        workload::{Workload, pins::Pins},
    },
};

/// A workload in mid-rollout is written to often.
const ATTEMPTS: usize = 5;

#[derive(Serialize)]
pub struct Restored {
    /// The copy that each source went back to.
    pub pins: BTreeMap<String, Name>,
    /// The sources that it reads live, which no rollback reaches.
    pub live: BTreeSet<String>,
}

/// With a `source`, only that one goes back. An error says why it cannot be done.
pub async fn roll_back(
    api: &Api,
    workload: &Workload,
    earlier: &[Earlier],
    source: Option<&SourceId>,
    is_dry_run: bool,
) -> Result<Restored, String> {
    let (stamp, pins, restored) = choose(workload, earlier, source)?;
    let path = Resource::of_workload(&workload.id.kind)
        .object(Some(&workload.id.namespace), &workload.id.name);
    let mut patch = json!({"metadata": {"resourceVersion": workload.resource_version}});
    *workload.id.kind.template.iter().fold(&mut patch, |value, step| &mut value[step.as_str()]) =
        json!({"metadata": {"annotations": {STAMP: stamp, PINS: pins.encode()}}});
    for _ in 0..ATTEMPTS {
        match attempt(api, workload, &patch, &restored, is_dry_run).await {
            Ok(verdict) => return verdict.map(|()| restored),
            Err(error) if error.is(409) => {}
            Err(error) => return Err(error.to_string()),
        }
        let object: Value =
            api.get(&path).await.map_err(|error| error.to_string())?.unwrap_or_default();
        let fresh = Workload::reduce(&workload.id.kind, &object)
            .ok()
            .filter(|fresh| fresh.template == workload.template);
        patch["metadata"]["resourceVersion"] = json!(
            fresh.ok_or("its pod template has just changed; run this again")?.resource_version
        );
    }
    Err("it kept changing; run this again".into())
}

/// The stamp and pins to write.
fn choose(
    workload: &Workload,
    earlier: &[Earlier],
    source: Option<&SourceId>,
) -> Result<(Option<Box<str>>, Pins, Restored), String> {
    let mut pins = workload.annotations.present_pins();
    if pins.is_empty() || source.is_some_and(|source| !pins.0.contains_key(source)) {
        return Err(
            "it is not pinned, so only a revert of the source brings its old config back".into()
        );
    }
    if source.is_none() && !declined(workload.annotations.ledger.as_deref()).is_empty() {
        return Err(
            "it is rolled back already; to go further back, use kubectl rollout undo --to-revision"
                .into(),
        );
    }
    let older_in = |earlier: &Earlier| -> Vec<(SourceId, Name)> {
        let differing = earlier
            .pins
            .differing(&pins)
            .filter(|id| pins.0.contains_key(id) && source.is_none_or(|source| source == *id));
        differing.map(|id| (id.clone(), earlier.pins.0[id].clone())).collect()
    };
    let found = earlier
        .iter()
        .map(|earlier| (earlier.stamp.clone(), older_in(earlier)))
        .find(|(_, older)| !older.is_empty());
    let (stamp, older) = found.ok_or("none of its revisions is pinned to earlier config")?;
    let live = workload
        .references
        .iter()
        .map(|reference| &reference.source)
        .filter(|id| !pins.0.contains_key(id));
    let restored = Restored {
        pins: older.iter().map(|(id, copy)| (id.to_string(), copy.clone())).collect(),
        live: live.map(ToString::to_string).collect(),
    };
    pins.0.extend(older);
    Ok((stamp, pins, restored))
}

async fn attempt(
    api: &Api,
    workload: &Workload,
    patch: &Value,
    restored: &Restored,
    is_dry_run: bool,
) -> Result<Result<(), String>, Error> {
    let rehearsed = api.patch_workload(&workload.id, ROLLBACK_MANAGER, patch, true).await?;
    let declined = declined(Some(rehearsed["metadata"]["annotations"][LEDGER].text()));
    let unusable: Vec<&Name> = restored
        .pins
        .iter()
        .filter(|(source, _)| !declined.contains(source.as_str()))
        .map(|(_, copy)| copy)
        .collect();
    if !unusable.is_empty() {
        return Ok(Err(format!(
            "the copy {} is gone or lacks keys that it reads now, its source is missing, or restamp did not answer",
            listed(unusable)
        )));
    }
    if !is_dry_run {
        api.patch_workload(&workload.id, ROLLBACK_MANAGER, patch, false).await?;
    }
    Ok(Ok(()))
}

/// The sources whose present content a ledger has turned down.
fn declined(ledger: Option<&str>) -> BTreeSet<Name> {
    match Stored::parse(ledger) {
        Stored::Ledger(ledger) => ledger.past().declined.keys().cloned().collect(),
        _ => BTreeSet::new(),
    }
}
