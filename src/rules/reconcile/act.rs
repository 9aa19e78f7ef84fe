//! Acting on a change: by a rollout, or in place.

use super::{
    Facts, Motive, Purpose,
    effect::{Delivery, Effect},
    pending::MAX_VALUES,
    rollback,
    situation::Situation,
    wait::Wait,
};
use crate::{
    model::{
        digest::Tag,
        kinds::Stall,
        ledger::{Change, config_digest},
        new_value::NewValue,
        notice::{Notice, Reason},
        pins::Pins,
        settings::OnChange,
        source_id::SourceKind,
        status::{Action, Last, Outcome, Run, Status, WaitReason, to_the_millisecond},
        text::{clipped, listed},
        workload::Workload,
    },
    rules::gates::is_config_only,
    rules::holdings::Holdings,
    rules::pacing::{Fitness, Pending},
    rules::reload::{self, Mode, Progress},
};

/// The terms on which an action begins.
#[derive(Clone, Default)]
pub struct Start {
    pub proves: bool,
    pub canary: bool,
    pub repairs: Vec<Tag>,
    /// How many pods are available, if that is not all. With none, it counts as broken.
    pub ready: Option<u32>,
}

impl Start {
    pub fn of(situation: &Situation, pending: &Pending, canary: bool) -> Self {
        let ready = match pending.fitness {
            Fitness::Sound | Fitness::Manual => None,
            Fitness::Short => Some(situation.facts.workload.health.counts.ready),
            Fitness::Broken => Some(0),
        };
        Self { proves: pending.proves(), canary, repairs: pending.repairs.clone(), ready }
    }
}

/// How a change reaches the pods.
#[derive(Debug, PartialEq, Eq)]
pub struct Choice {
    pub action: Action,
    /// Why it is a rollout, where something else was asked for.
    pub fallback: Option<String>,
}

/// What restamp does when it acts on these changes. Under `notify`, that is only if told to.
pub fn choose(
    workload: &Workload,
    on_change: OnChange,
    allow_reload: bool,
    changes: &[Change],
) -> Choice {
    let pins = Pins::parse(workload.records.pins.as_deref());
    let (action, obstacle) = match (on_change, &workload.reloadable) {
        (OnChange::Rollout | OnChange::Notify, _) => (Action::Rollout, None),
        _ if !allow_reload => (Action::Rollout, Some("restamp runs without --allow-reload".into())),
        _ if changes.iter().any(|change| pins.has(&change.source)) => {
            (Action::Rollout, Some("its pods read a pinned copy, which never changes".into()))
        }
        (OnChange::Evict, _) => (Action::Evict, None),
        _ if changes
            .iter()
            .any(|change| change.source.starts_with(SourceKind::ProviderClass.as_str())) =>
        {
            (
                Action::Reload,
                Some(
                    "restamp cannot see the files of a SecretProviderClass to confirm them".into(),
                ),
            )
        }
        (OnChange::Reload, None) => {
            (Action::Reload, Some("its pod template has no restamp.dev/reload action".into()))
        }
        (OnChange::Reload, Some(template)) => {
            let template = serde_json::from_str(template).unwrap_or_default();
            (Action::Reload, reload::plan(&template, changes).err().map(|why| why.to_string()))
        }
    };
    Choice { action: if obstacle.is_some() { Action::Rollout } else { action }, fallback: obstacle }
}

pub fn chosen(situation: &Situation) -> Choice {
    let Situation { facts, changes, .. } = situation;
    choose(facts.workload, facts.tracking.settings.on_change, facts.policy.allow_reload, changes)
}

pub fn begin(situation: &Situation, start: Start) -> Effect {
    let (facts, Choice { action, fallback }) = (situation.facts, chosen(situation));
    if action == Action::Rollout {
        return roll(situation, start, fallback.as_deref());
    }
    let motive = if start.repairs.is_empty() { Motive::Change } else { Motive::Repair };
    let outcome = facts.policy.pacing.follows_rollouts().then_some(Outcome::Running);
    let waiting = progress(situation, "starting").stored(situation);
    let status = Status {
        last: Some(record(situation, action, start, facts.records.stamp.clone(), outcome)),
        run: Some(Run::continued(situation.status.run, config_digest(situation.config), facts.now)),
        waiting: Some(waiting),
        ..Status::default()
    };
    Effect { purpose: Purpose::Act(action, motive), ..Effect::of(status) }
}

fn roll(situation: &Situation, start: Start, fallback: Option<&str>) -> Effect {
    let (facts, health) = (situation.facts, situation.facts.workload.health);
    let (ledger, live) = (situation.ledger, facts.records.stamp.as_deref());
    let would_keep_stale_pods =
        situation.evidence.holdings().is_some_and(|holdings| holdings.has_stale_predecessor);
    let (stamp, ledger) = if situation.is_lingering || would_keep_stale_pods {
        ledger.rolled_afresh(situation.config, live)
    } else {
        ledger.rolled(situation.config, live)
    };
    let outcome = first_outcome(facts);
    let start = Start { proves: start.proves && health.stall.is_none(), ..start };
    let motive = match fallback {
        Some(_) => Motive::Fallback,
        None if start.repairs.is_empty() => Motive::Change,
        None => Motive::Repair,
    };
    let mut last = record(situation, Action::Rollout, start, stamp.clone(), outcome);
    last.before = rollback::fallback(situation);
    last.changes.extend(rollback::untried(situation, &last));
    Effect {
        delivered: Some(Delivery { stamp, pins: situation.config.pinning.next_pins(), ledger }),
        purpose: Purpose::Act(Action::Rollout, motive),
        notices: rollout_notices(situation, fallback),
        ..Effect::of(Status { last: Some(last), ..Status::default() })
    }
}

fn rollout_notices(situation: &Situation, fallback: Option<&str>) -> Vec<Notice> {
    let (cause, stall) = (situation.cause(), situation.facts.workload.health.stall);
    let mut message = match situation.evidence.holdings().filter(|_| situation.is_lingering) {
        None => format!("rolling out: {cause} changed"),
        Some(Holdings { lingering, pods, is_certain: true, .. }) => {
            format!(
                "rolling out: {lingering} of {pods} pods started while {cause} held other content"
            )
        }
        Some(Holdings { lingering, pods, .. }) => format!(
            "rolling out: {lingering} of {pods} pods may hold other content of {cause}; their start times do not settle it"
        ),
    };
    message.extend(fallback.map(|why| format!(", and it cannot be done in place: {why}")));
    message.extend(stall.map(|stall| format!("; no pod restarts yet, because {stall}")));
    let mut notices = vec![Notice::new(Reason::RolledOut, message).about(&cause)];
    let immutable: Vec<_> =
        situation.changes.iter().filter(|c| c.was_immutable).map(|c| &c.source).collect();
    if !immutable.is_empty() {
        let sources = listed(immutable);
        let message = format!(
            "{sources} was immutable, so nodes may still serve its old data to new pods; give new data a new name"
        );
        notices.push(Notice::new(Reason::ImmutableReplaced, message));
    }
    notices
}

fn first_outcome(facts: &Facts) -> Option<Outcome> {
    let health = facts.workload.health;
    match health.stall {
        Some(Stall::Paused | Stall::OnDelete | Stall::Partition) => Some(Outcome::Blocked),
        _ if !facts.policy.pacing.follows_rollouts() => None,
        None if health.is_known => Some(Outcome::Running),
        _ => Some(Outcome::Unproven),
    }
}

/// The last action for a rollout that a user's write has started, with the changes of `situation`.
pub fn by_user(situation: &Situation, start: Start, is_alone: bool) -> Last {
    let (stamp, outcome) = (situation.facts.records.stamp.clone(), first_outcome(situation.facts));
    let config_only = is_alone && situation.facts.workload.health.is_judged;
    Last {
        by_user: true,
        streak: 0,
        config_only,
        ..record(situation, Action::Rollout, start, stamp, outcome)
    }
}

fn record(
    situation: &Situation,
    action: Action,
    start: Start,
    stamp: Option<Box<str>>,
    outcome: Option<Outcome>,
) -> Last {
    let (facts, reads) = (situation.facts, Some(situation.facts.workload.reads()));
    // The new pods get the values that it was still trying too, so their trial goes on.
    let trial = situation.status.last.as_ref().filter(|before| {
        before.proves && before.outcome == Some(Outcome::Running) && before.reads == reads
    });
    let proves = (start.proves || trial.is_some()) && outcome == Some(Outcome::Running);
    // Whatever it has lost since that trial began is no excuse.
    let ready = match trial {
        Some(before) if start.ready.is_some() && before.ready != Some(0) => before.ready,
        _ => start.ready,
    };
    let is_blamed = |value: &&NewValue| ready != Some(0) || start.repairs.contains(&value.id);
    let is_judged = facts.workload.health.is_judged;
    let mut last = Last {
        action,
        at: to_the_millisecond(facts.now),
        cause: situation.cause(),
        stamp,
        outcome,
        changes: situation.values.iter().map(|value| value.id).collect(),
        proves,
        canary: start.canary && proves,
        keys: situation.values.iter().filter(is_blamed).map(NewValue::key_id).collect(),
        reads: reads.filter(|_| proves),
        streak: situation.streak(),
        repairs: start.repairs.clone(),
        ready: ready.filter(|_| proves),
        by_user: false,
        ended: None,
        failure: None,
        before: None,
        rolled_back: false,
        release: (proves || is_judged).then_some(facts.workload.release),
        config_only: is_judged && is_config_only(facts.workload, &situation.status),
        analysed: false,
    };
    if let Some(before) = trial.filter(|_| proves) {
        let in_force = facts.recent.iter().filter(|value| {
            before.changes.contains(&value.id) && !last.changes.contains(&value.id)
        });
        for value in in_force.take(MAX_VALUES).collect::<Vec<_>>() {
            last.changes.push(value.id);
            last.keys.push(value.key_id());
            last.repairs.extend(before.repairs.iter().filter(|id| **id == value.id));
        }
        last.canary |= before.canary;
    }
    last
}

/// The pods are on their way to the present config. The ledger advances last.
pub fn continue_in_place(situation: &Situation) -> Effect {
    let (facts, choice) = (situation.facts, chosen(situation));
    let unchanged = || Effect::of(situation.status.clone());
    let Some(last) = &situation.status.last else { return unchanged() };
    let start = Start {
        proves: last.proves,
        canary: last.canary,
        repairs: last.repairs.clone(),
        ready: last.ready,
    };
    let (mode, verb) = match choice.action {
        Action::Rollout | Action::Unknown => {
            return roll(situation, start, choice.fallback.as_deref());
        }
        Action::Evict => (Mode::Evict, "evicted"),
        Action::Reload => (Mode::Reload, "reloaded"),
    };
    let (mut effect, outcome) = match facts.progress {
        None => return Effect { in_place: Some(mode), ..unchanged() },
        Some(Progress::FallBack(why)) => return roll(situation, start, Some(why)),
        Some(Progress::Working { message, .. }) => {
            let has_recovered = last.outcome == Some(Outcome::Failed);
            let outcome = if has_recovered { Some(Outcome::Running) } else { last.outcome };
            (progress(situation, message).effect(situation), outcome)
        }
        Some(Progress::Failed(why)) => {
            let mut effect = progress(situation, why).effect(situation);
            if last.outcome != Some(Outcome::Failed) {
                let cause = &last.cause;
                let message =
                    format!("stopped after {cause} changed: {why}; fix or revert the config");
                effect.notices.push(Notice::new(Reason::ReloadFailed, message).about(cause));
            }
            (effect, Some(Outcome::Failed))
        }
        Some(Progress::Done { pods, unverified }) => {
            let plural = if *pods == 1 { "" } else { "s" };
            let mut message = format!("{verb} {pods} pod{plural}: {} changed", last.cause);
            message.extend((*unverified > 0).then(|| {
                format!("; {unverified} unverified, with no proof that the new files had arrived")
            }));
            let stamp = facts.records.stamp.clone();
            let ledger = (situation.ledger.renewed(situation.config, stamp.as_deref()).confirmed())
                .verifying(|source| {
                    situation.changes.iter().all(|change| change.source != *source)
                });
            let effect = Effect {
                delivered: Some(Delivery { stamp, pins: facts.records.pins.clone(), ledger }),
                notices: vec![Notice::new(Reason::Reloaded, message).about(&last.cause)],
                ..Effect::of(Status::default())
            };
            (effect, Some(Outcome::Healthy))
        }
    };
    let failure = match facts.progress {
        Some(Progress::Failed(why)) => Some(clipped(why, 200)),
        _ => None,
    };
    effect.status.last = Some(Last { action: choice.action, outcome, failure, ..last.clone() });
    effect
}

fn progress(situation: &Situation, progress: &str) -> Wait {
    Wait::new(WaitReason::Reloading, format!("{} changed: {progress}", situation.cause()))
}
