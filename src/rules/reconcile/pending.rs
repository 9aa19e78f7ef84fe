//! What a workload tells pacing of the changes that it has yet to take.

use jiff::Timestamp;

use super::{Facts, act, first_pod, situation::Situation};
use crate::{
    model::{
        change::{
            config::Config,
            ledger::{Change, Ledger},
            new_value::NewValue,
            status::{Action, Last, Outcome, WaitReason},
        },
        digest::Tag,
    },
    rules::pacing::{Fitness, MAX_ON_TRIAL, Pending, STALL, Stage, Tried, terms},
};

/// Where there are too many to name, the sources with the most count as one value each. A value that
/// was left out could be the bad one, and its fix would then end no halt.
pub fn values(facts: &Facts, config: &Config, changes: &[Change], seen: u64) -> Vec<NewValue> {
    let changed = changes.iter().filter(|change| !change.ids.is_empty());
    let mut sources: Vec<_> =
        changed.map(|change| (change, NewValue::of(change, config, facts.recent, seen))).collect();
    sources.sort_by_key(|(_, values)| values.len());
    let (mut all, mut left) = (Vec::new(), sources.len());
    for (change, values) in sources {
        left -= 1;
        if values.len() <= 1 || all.len() + values.len() + left <= MAX_ON_TRIAL {
            all.extend(values);
        } else {
            all.push(NewValue::unnamed(change, config));
        }
    }
    all.sort_by_key(|value| value.id);
    all.dedup_by_key(|value| value.id);
    all.truncate(MAX_ON_TRIAL);
    all
}

/// The values that a rollout would bring its pods: those of `changes`, and of the `lingering` sources.
pub fn lacking(
    facts: &Facts,
    config: &Config,
    ledger: &Ledger,
    changes: &[Change],
    lingering: &[Change],
    last: Option<&Last>,
) -> Vec<NewValue> {
    let mut all = values(facts, config, changes, ledger.past().seen);
    // A rollout that never started a pod puts a value in the ledger, and no pod has tried it.
    let is_untried = |value: &NewValue| {
        let version = value.written.as_ref().map(|written| written.version);
        let is_later =
            |last: &Last| last.by_user || last.version.is_some_and(|seen| Some(seen) < version);
        value.tag.is_some()
            && version <= Some(ledger.past().seen)
            && last.is_none_or(|last| match last.changes.contains(&value.id) {
                true => last.outcome == Some(Outcome::Unproven),
                false => is_later(last) && !last.has_soaked(),
            })
    };
    let undelivered =
        lingering_values(facts, config, ledger, changes).into_iter().filter(is_untried);
    for value in lingering_values(facts, config, ledger, lingering).into_iter().chain(undelivered) {
        if all.len() < MAX_ON_TRIAL && all.iter().all(|known| known.id != value.id) {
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
    let first = ledger.timelines_of(changes).map(|timeline| timeline.first_version()).min();
    let before = first.unwrap_or_default().saturating_sub(1);
    let unnamed =
        |change: &Change| Change { ids: vec![config.key_id], is_per_key: false, ..change.clone() };
    values(facts, config, &changes.iter().map(unnamed).collect::<Vec<_>>(), before)
}

/// It is taken to be ready for its turn. It was first seen to differ at `seen`.
pub fn pending(situation: &Situation, seen: Timestamp) -> Pending {
    let Situation { facts, status, values, .. } = situation;
    let (workload, last) = (facts.workload, status.last.as_ref());
    let ids_where = |holds: &dyn Fn(&NewValue) -> bool| {
        values.iter().filter(|value| holds(value)).map(|value| value.id).collect::<Vec<_>>()
    };
    let first = status.first_pod.as_deref();
    let has_passed = first.is_some_and(|first| first.has_passed());
    let on_first_pod = first.map(|first| &first.trial).filter(|trial| !trial.soaked);
    let is_victim_by = |trial: Option<&Last>, value: &NewValue| {
        !has_passed && trial.is_some_and(|trial| terms::is_victim(trial, value, workload))
    };
    // A victim that has all its pods up on a repair is in no hurry, and goes on as a canary.
    let is_up = workload.health.is_sound()
        && last.is_some_and(|last| !(last.is_failing() || last.rolled_back));
    // A repair that was overtaken, or could have no first pod, is a repair still.
    let is_failing = on_first_pod.is_some_and(|it| it.is_failing() || !it.repairs.is_empty());
    let repairs = ids_where(&|value| {
        (!is_up && is_victim_by(last, value)) || (is_failing && is_victim_by(on_first_pod, value))
    });
    let keeps_place = |value: &NewValue| {
        is_victim_by(last, value)
            || last.is_some_and(|last| terms::is_canary(last, value))
            || on_first_pod.is_some_and(|trial| {
                (trial.canary || trial.retry.is_some()) && trial.keys.contains(&value.key_id())
            })
    };
    // An undo may have mended it already.
    let is_undone = last.is_some_and(|last| last.stamp != facts.annotations.stamp);
    let fitness = fitness(situation);
    // With no pod ready, there is nothing to lose.
    let has_stake = fitness.can_prove() || last.is_some_and(|last| last.rolled_back);
    let has_stake = has_stake && workload.health.counts.ready > 0;
    Pending {
        since: status.waiting.as_ref().map_or(seen, |waiting| waiting.since),
        values: values.clone(),
        stage: Stage::Ready,
        fitness,
        moves: workload.health.stall.is_none()
            || (workload.health.desired != Some(0)
                && act::chosen(situation).action != Action::Rollout),
        is_released: situation.gates(false).is_released,
        is_cure: situation.may_cure() && !(is_undone && workload.health.is_sound()),
        continues: ids_where(&|value| !repairs.contains(&value.id) && keeps_place(value)),
        repairs,
        halted: ids_where(&|value| is_said_to_be_halted(situation, value)),
        first_pod: (has_stake && !has_passed).then(|| first_pod::start::way(situation)).flatten(),
        tried: if has_passed { Tried::Passed } else { Tried::Never },
        retries: Vec::new(),
    }
}

/// For values that a missing source or a rollback keeps from it. Nobody waits for it to try them,
/// but a higher wave does.
pub fn kept_out(situation: &Situation, reason: WaitReason) -> Option<Pending> {
    let stage = Stage::Gated(reason, String::new());
    let (repairs, first_pod) = (Vec::new(), None);
    let pending = Pending { stage, repairs, first_pod, ..pending(situation, Timestamp::MIN) };
    (!pending.values.is_empty()).then_some(pending)
}

/// For a rollback, which takes a slot like any rollout.
pub fn rollback(situation: &Situation) -> Pending {
    let [repairs, continues, halted] = Default::default();
    let (values, is_released, is_cure) = (Vec::new(), false, false);
    Pending {
        values,
        is_released,
        is_cure,
        repairs,
        continues,
        halted,
        first_pod: None,
        ..pending(situation, Timestamp::MIN)
    }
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
    let (facts, health) = (situation.facts, situation.facts.workload.health);
    // Without pins, the pods that an undo starts go on trying the values.
    let last = (situation.status.last.as_ref()).filter(|last| {
        last.stamp == facts.annotations.stamp || (last.is_under_way() && !last.rolled_back)
    });
    // An earlier check will do while a new one is made, since broken pods keep moving.
    let has_broken_pod = situation.last_seen_pods().any(|pod| pod.is_broken());
    let broken = if health.counts.ready > 0 { Fitness::Broken } else { Fitness::Down };
    match last {
        _ if situation.has_pod_aside(STALL) && !health.is_sound() => Fitness::Short,
        // The pods that its own rollout has taken down do not make it look broken already.
        Some(last) if last.is_under_way() && !health.is_sound() => Fitness::Short,
        // A victim that has all its pods may be recovering, or between two crashes.
        Some(last) if last.is_failing() && health.is_sound() => Fitness::Short,
        // No value is to blame for its failure, and some pods of its template serve.
        Some(last) if last.is_failing() && !last.can_blame() && health.has_new_ready_pod() => {
            Fitness::Short
        }
        Some(last) if last.is_failing() && !(last.is_under_way() || last.soaked) => broken,
        _ if health.is_complete && health.needs_promotion => Fitness::Manual,
        _ if health.is_complete => Fitness::Sound,
        _ if has_broken_pod && (health.counts.ready == 0 || !health.is_replaced) => broken,
        _ if health.counts.ready == 0 && facts.now >= down_from(facts) => Fitness::Down,
        _ => Fitness::Short,
    }
}

/// When a workload with no ready pod has been so for longer than a restart takes.
pub fn down_from(facts: &Facts) -> Timestamp {
    facts.notes.pods_moved + facts.tracking.settings.canary_soak
}

/// Whether only its pods can tell a workload that is short of some from one that is broken.
pub fn needs_pods(situation: &Situation) -> bool {
    let is_known = situation.status.last.as_ref().is_some_and(Last::has_failed);
    !situation.facts.workload.health.is_complete && !is_known && situation.report.is_none()
}
