//! Begins to follow a rollout that a user's write started, and that carries a change.

use super::{
    Facts,
    act::{self, Start},
    evidence::Evidence,
    pending,
    situation::Situation,
};
use crate::model::{
    config::{Config, Reading},
    ledger::{Change, Ledger},
    new_value::NewValue,
    status::{Last, Status},
};

/// The last action that stands for it, and the values that it carries.
pub fn carried(
    facts: &Facts,
    config: &Config,
    ledger: &Ledger,
    status: &Status,
) -> Option<(Last, Vec<NewValue>)> {
    let carried = ledger.past().carried.as_ref()?;
    let mut changes = Vec::new();
    for (source, ids) in &carried.values {
        let is_per_key =
            !ids.is_empty() && matches!(config.readings.get(source), Some(Reading::Data(_)));
        let ids = if is_per_key { ids.clone() } else { vec![config.key_id] };
        changes.push(Change { source: source.clone(), ids, is_per_key, ..Change::default() });
    }
    let mut values = pending::values(facts, config, &changes, carried.since);
    // A value that has been replaced since has no name, and needs no record.
    let is_present = |value: &NewValue| {
        config.readings.iter().any(
            |(source, reading)| matches!(reading, Reading::Data(data) if value.is_in(source, data)),
        )
    };
    values.retain(|value| {
        is_present(value)
            && (value.tag.is_some() || carried.values.get(&value.source).is_none_or(Vec::is_empty))
    });
    for change in &mut changes {
        let named =
            values.iter().filter(|value| value.source == change.source && value.tag.is_some());
        change.keys = named.map(|value| value.key.clone()).collect();
        change.keys.sort();
    }
    let (evidence, status) = (Evidence::default(), status.clone());
    let situation = Situation {
        facts,
        config,
        ledger,
        changes,
        is_lingering: false,
        values,
        evidence,
        report: None,
        status,
    };
    let repairs = pending::pending(&situation, facts.now).repairs;
    let proves = carried.sound || !repairs.is_empty();
    let start = Start { proves, canary: true, repairs, ready: (!carried.sound).then_some(0) };
    Some((act::by_user(&situation, start, carried.alone), situation.values))
}
