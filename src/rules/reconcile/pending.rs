//! What a workload tells pacing of the changes that it has yet to take.

use jiff::Timestamp;

use super::{Facts, act, situation::Situation};
use crate::{
    model::{
        config::{Config, Reading},
        digest::Tag,
        ledger::{Change, Ledger},
        new_value::{NewValue, key_id},
        status::{Action, Outcome, WaitReason},
    },
    rules::pacing::{Fitness, Injury, Pending, RECOVERY_SOAKS, Stage},
};

/// It keeps the status small. Readers choose by id, so those that overlap mostly choose alike.
pub const MAX_VALUES: usize = 64;

pub fn values(facts: &Facts, config: &Config, changes: &[Change], seen: u64) -> Vec<NewValue> {
    let changed = changes.iter().filter(|change| !change.ids.is_empty());
    let mut ranked = Vec::new();
    for change in changed {
        let mut values = NewValue::of(change, config, facts.recent, seen);
        values.sort_by_key(|value| value.id);
        ranked.extend(values.into_iter().enumerate());
    }
    // Each source's first values come first, so that one with many changed keys crowds out no other.
    ranked.sort_by_key(|(rank, value)| (*rank, value.id));
    ranked.dedup_by_key(|(_, value)| value.id);
    ranked.into_iter().take(MAX_VALUES).map(|(_, value)| value).collect()
}

/// The values that a rollout would bring its pods: those of `changes`, and of the `lingering` sources.
pub fn lacking(
    facts: &Facts,
    config: &Config,
    ledger: &Ledger,
    changes: &[Change],
    lingering: &[Change],
) -> Vec<NewValue> {
    let mut all = values(facts, config, changes, ledger.past().seen);
    for value in lingering_values(facts, config, ledger, lingering) {
        if all.len() < MAX_VALUES && all.iter().all(|known| known.id != value.id) {
            all.push(value);
        }
    }
    all
}

/// The values written since the content of these sources was first in doubt.
fn lingering_values(
    facts: &Facts,
    config: &Config,
    ledger: &Ledger,
    changes: &[Change],
) -> Vec<NewValue> {
    let timelines = changes.iter().filter_map(|change| ledger.past().timelines.get(&change.source));
    let before = timelines
        .map(|timeline| timeline.first_version().saturating_sub(1))
        .min()
        .unwrap_or_default();
    let unnamed = |change: &Change| Change { ids: vec![config.key_id], ..change.clone() };
    values(facts, config, &changes.iter().map(unnamed).collect::<Vec<_>>(), before)
}

/// It is taken to be ready for its turn. It was first seen to differ at `seen`.
pub fn pending(situation: &Situation, seen: Timestamp) -> Pending {
    let Situation { facts, status, values, .. } = situation;
    let ids_where = |holds: &dyn Fn(&NewValue) -> bool| {
        values.iter().filter(|value| holds(value)).map(|value| value.id).collect()
    };
    let last = status.last.as_ref().filter(|last| last.proves);
    let is_trying = |value: &NewValue| {
        last.is_some_and(|last| {
            last.canary
                && last.outcome == Some(Outcome::Running)
                && last.keys.contains(&value.key_id())
        })
    };
    let fitness = fitness(situation);
    // A canary can be overtaken before its crash is seen, and is a victim all the same.
    let has_broken_it = |value: &NewValue| {
        is_repair(situation, value) || (is_trying(value) && fitness == Fitness::Broken)
    };
    Pending {
        since: status.waiting.as_ref().map_or(seen, |waiting| waiting.since),
        values: values.clone(),
        stage: Stage::Ready,
        fitness,
        moves: facts.workload.health.stall.is_none()
            || (facts.workload.health.desired != Some(0)
                && act::chosen(situation).action != Action::Rollout),
        is_released: situation.gates(false).is_released,
        repairs: ids_where(&has_broken_it),
        continues: ids_where(&is_trying),
        halted: ids_where(&|value| is_said_to_be_halted(situation, value)),
    }
}

/// Whether an earlier value of the same key has broken this workload.
fn is_repair(situation: &Situation, value: &NewValue) -> bool {
    let mut injuries = situation.facts.notes.injuries.iter();
    if injuries.any(|injury| {
        injury.id != value.id && key_id(&injury.source, &injury.key) == value.key_id()
    }) {
        return true;
    }
    // Its new pods hung on other content than this.
    let has_hung = situation.is_lingering && situation.status.outcome() == Some(Outcome::TimedOut);
    if has_hung || is_retry(situation, value) {
        return true;
    }
    // With no record, its own status still tells. The first release's names no keys but in its cause.
    situation.status.last.as_ref().is_some_and(|last| {
        let is_broken = match last.outcome {
            Some(Outcome::Failed | Outcome::TimedOut) => last.proves,
            Some(Outcome::Running | Outcome::Stuck) => {
                let mut tried = last.keys.iter().zip(&last.changes);
                (last.ready == Some(0) && !last.repairs.is_empty())
                    || tried.any(|(key, id)| *key == value.key_id() && last.repairs.contains(id))
            }
            _ => false,
        };
        let is_same_key = if last.keys.is_empty() {
            last.cause.split([' ', ',']).any(|word| word == value.source)
        } else {
            last.keys.contains(&value.key_id())
        };
        is_broken && is_same_key && !last.changes.contains(&value.id)
    })
}

/// Whether this value was rolled back along with another, which has since been reverted or
/// replaced. Only a rollout without that one can show which was to blame.
fn is_retry(situation: &Situation, value: &NewValue) -> bool {
    let Situation { facts, status, values, .. } = situation;
    let is_gone = |id: &Tag| values.iter().all(|value| value.id != *id);
    let injuries = || facts.notes.injuries.iter().map(|injury| &injury.id);
    status
        .last
        .as_ref()
        .is_some_and(|last| last.rolled_back && injuries().chain(&last.changes).any(is_gone))
        && injuries().any(|id| *id == value.id)
}

fn is_said_to_be_halted(situation: &Situation, value: &NewValue) -> bool {
    let Some(waiting) =
        situation.status.waiting.as_ref().filter(|waiting| waiting.reason == WaitReason::Halted)
    else {
        return false;
    };
    let names = |id: &Tag| waiting.change == Some(*id) || waiting.changes.contains(id);
    if situation.values.iter().any(|value| names(&value.id)) {
        return names(&value.id);
    }
    // A ledger that names no keys knows the same content under another id after a restart.
    let is_its_source = waiting.source.as_ref() == Some(&value.source)
        || situation
            .changes
            .iter()
            .any(|change| change.source == value.source && change.ids.iter().any(names));
    is_its_source && waiting.content == Some(situation.content())
}

fn fitness(situation: &Situation) -> Fitness {
    let Situation { facts, config, status, .. } = situation;
    let (health, report) = (facts.workload.health, facts.notes.report.as_ref());
    // A victim can be ready between two crashes. Only a new value of the same key makes that count.
    let is_replaced = |injury: &Injury| {
        situation.values.iter().any(|value| {
            value.key_id() == key_id(&injury.source, &injury.key) && value.id != injury.id
        })
    };
    let is_victim = facts
        .notes
        .injuries
        .iter()
        .any(|injury| config.readings.contains_key(&injury.source) && !is_replaced(injury))
        || (status.outcome() == Some(Outcome::Failed) && !health.is_complete);
    if is_victim && !status.last.as_ref().is_some_and(|last| last.rolled_back) {
        Fitness::Broken
    } else if health.is_sound() {
        if health.needs_promotion { Fitness::Manual } else { Fitness::Sound }
    } else if health.counts.ready > 0
        && report.is_none_or(|report| report.broken_new.is_none() && report.broken_old.is_none())
    {
        Fitness::Short
    } else {
        Fitness::Broken
    }
}

/// Whether only its pods can tell a workload that is short of some from one that is broken.
pub fn needs_pods(situation: &Situation) -> bool {
    let (health, limits) = (situation.facts.workload.health, &situation.facts.policy.pacing);
    limits.canaries > 0
        && !health.is_sound()
        && health.counts.ready > 0
        && situation.report.is_none()
}

/// The values that broke it and on which all its pods are healthy now, and when that will have lasted.
pub fn recovering(
    facts: &Facts,
    config: &Config,
    ledger: &Ledger,
    changes: &[Change],
) -> Option<(Vec<Tag>, Timestamp)> {
    let injuries = &facts.notes.injuries;
    // Until its controller has seen the write, its status is of the pods from before.
    if injuries.is_empty()
        || !facts.workload.health.is_observed
        || !facts.workload.health.is_sound()
    {
        return None;
    }
    let holds = |id: &Tag| {
        let mut known = facts.recent.iter().filter(|value| value.id == *id);
        known.any(|value| {
            config.readings.iter().any(|(source, reading)| {
                matches!(reading, Reading::Data(data) if value.is_in(source, data))
                    && !changes.iter().any(|change| {
                        change.source == *source && (!change.is_per_key || change.ids.contains(id))
                    })
            })
        })
    };
    let values: Vec<Tag> = injuries.iter().map(|injury| injury.id).filter(holds).collect();
    let due = facts
        .notes
        .pods_moved
        .checked_add(facts.tracking.settings.canary_soak * RECOVERY_SOAKS)
        .ok()?;
    (!values.is_empty() && !ledger.past().undone && !ledger.declines(config))
        .then_some((values, due))
}
