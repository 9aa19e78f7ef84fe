//! Begins a trial of values that reach a workload's pods by no action of restamp's.

use super::{Facts, act, inspection::Inspection, pending, situation::Situation};
use crate::{
    model::change::{
        config::{Config, Reading},
        ledger::{Change, Ledger},
        new_value::NewValue,
        status::{Last, Revision, Status},
    },
    rules::pacing::Fitness,
};

/// The trial for a rollout that a user's write has started, and the values that it carries.
pub fn by_user(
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
    values.retain(|value| {
        value.is_given_by(config)
            && (value.tag.is_some() || carried.values.get(&value.source).is_none_or(Vec::is_empty))
    });
    for change in &mut changes {
        let named =
            values.iter().filter(|value| value.source == change.source && value.tag.is_some());
        change.keys = named.map(|value| value.key.clone()).collect();
        change.keys.sort();
    }
    let situation = unacted(facts, config, ledger, status, changes, values);
    // The pods that its own trial has taken down do not make it look broken already.
    let was_trying = status.last.as_ref().is_some_and(Last::is_under_way)
        || status.first_pod.as_ref().is_some_and(|it| it.trial.proves && !it.trial.has_failed());
    let fitness = if carried.sound || was_trying { Fitness::Sound } else { Fitness::Broken };
    let config_only = carried.alone && facts.workload.health.is_judged;
    let mut last =
        Last { by_user: true, streak: 0, config_only, ..act::unprompted(&situation, fitness) };
    // Pins that were still on trial are no way back, but what that trial had is.
    let before = match status.last.as_ref().filter(|last| last.is_open() && !last.rolled_back) {
        Some(open) => carried.before.as_ref().and(open.before.as_ref()),
        None => carried.before.as_ref(),
    };
    // A later webhook may have added to the template.
    let release = facts.workload.release;
    last.before = (before.filter(|_| last.can_blame() && last.outcome.is_some()))
        .map(|before| Box::new(Revision { release, ..*before.clone() }));
    Some((last, situation.values))
}

/// The trial for pods that have started on later values than those of their open trial: the values
/// of `changes`, or the next ones of its own keys, which an undo has put in the ledger.
pub fn by_pods(
    facts: &Facts,
    config: &Config,
    (ledger, changes): (&Ledger, &[Change]),
    status: &Status,
) -> Option<(Last, Vec<NewValue>)> {
    let of_first_pod = status.first_pod.as_ref().map(|first| &first.trial);
    let of_first_pod = of_first_pod.filter(|trial| trial.is_open() && !changes.is_empty());
    let before = of_first_pod.or(status.last.as_ref().filter(|last| last.is_open()))?;
    let mut values = pending::values(facts, config, changes, ledger.past().seen);
    if changes.is_empty() {
        let is_next = |value: &&NewValue| {
            value.replaces_one_of(before) && value.is_given_by(config) && !before.rolled_back
        };
        values.extend(facts.recent.iter().filter(is_next).cloned());
        values.first()?;
    }
    let situation = unacted(facts, config, ledger, status, changes.into(), values);
    let fitness =
        if before.proves || of_first_pod.is_some() { Fitness::Sound } else { Fitness::Broken };
    let Last { by_user, streak, config_only, .. } = *before;
    let last = Last {
        by_user,
        streak,
        config_only,
        returns: false,
        ..act::unprompted(&situation, fitness)
    };
    Some((last, situation.values))
}

fn unacted<'a>(
    facts: &'a Facts<'a>,
    config: &'a Config,
    ledger: &'a Ledger,
    status: &Status,
    changes: Vec<Change>,
    values: Vec<NewValue>,
) -> Situation<'a> {
    let (inspection, status) = (Inspection::default(), status.clone());
    Situation {
        facts,
        config,
        ledger,
        changes,
        is_lingering: false,
        values,
        inspection,
        report: None,
        status,
    }
}
