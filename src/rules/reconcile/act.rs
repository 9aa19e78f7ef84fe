//! Acting on a change: by a rollout, or in place.

use super::{
    Facts, Motive, Purpose,
    effect::{Delivery, Effect},
    follow, rollback,
    situation::Situation,
    wait::Wait,
};
use crate::{
    model::{
        change::{
            ledger::{Change, config_digest, highest_version},
            status::{Action, Last, Outcome, Run, Status, WaitReason},
        },
        notice::{Notice, Reason},
        settings::OnChange,
        source_id::SourceKind,
        text::{clipped, listed},
        workload::{Workload, kinds::Stall},
    },
    rules::{
        gates::is_config_only,
        holdings::Holdings,
        pacing::{Fitness, terms::Terms},
        reload::{self, Mode, Progress},
    },
};

/// How a workload stands as an action begins.
#[derive(Clone, Copy)]
pub struct Start {
    pub fitness: Fitness,
    pub canary: bool,
    pub is_repair: bool,
    /// The change is part of a user's release, which is under way.
    pub by_user: bool,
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
    let pins = workload.annotations.present_pins();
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
    let motive = if start.is_repair { Motive::Repair } else { Motive::Change };
    let outcome = facts.policy.pacing.follows_rollouts().then_some(Outcome::Running);
    let waiting = progress(situation, "starting").stored(situation);
    let status = Status {
        last: Some(last_action(situation, action, start, facts.annotations.stamp.clone(), outcome)),
        run: Some(Run::continued(situation.status.run, config_digest(situation.config), facts.now)),
        waiting: Some(waiting),
        ..Status::default()
    };
    Effect { purpose: Purpose::Act(action, motive), ..Effect::of(status) }
}

fn roll(situation: &Situation, start: Start, fallback: Option<&str>) -> Effect {
    let (facts, ledger) = (situation.facts, situation.ledger);
    let live = facts.annotations.stamp.as_deref();
    let would_keep_stale_pods =
        situation.inspection.holdings().is_some_and(|holdings| holdings.has_stale_predecessor);
    let (stamp, ledger) = if situation.is_lingering || would_keep_stale_pods {
        ledger.rolled_afresh(situation.config, live)
    } else {
        ledger.rolled(situation.config, live)
    };
    let motive = match fallback {
        Some(_) => Motive::Fallback,
        None if start.is_repair => Motive::Repair,
        None => Motive::Change,
    };
    let mut last =
        last_action(situation, Action::Rollout, start, stamp.clone(), first_outcome(facts));
    if last.outcome.is_some() {
        last.returns = ledger.has_earlier_stamp();
        // On a first deploy, the config from before has never worked.
        let has_served = !start.by_user || facts.workload.health.counts.ready > 0;
        last.before = rollback::fallback(situation, &last).filter(|_| has_served);
    }
    if let Some(first) = situation.status.first_pod.as_ref().filter(|first| first.has_passed()) {
        let tried_on = first.pod.as_ref().map(|pod| pod.name.as_str().into());
        let (canary, repairs) = (first.trial.canary, Vec::new());
        let (excused, no_signal) = (first.trial.excused.clone(), first.trial.no_signal);
        last = Last {
            tried_on,
            canary,
            repairs,
            excused,
            no_signal,
            ..last.proven(facts.workload.images)
        };
    }
    let (pins, ledger) = ledger.pinning(&stamp, situation.config.pinning.next_pins());
    Effect {
        delivered: Some(Delivery { stamp, pins, ledger }),
        purpose: Purpose::Act(Action::Rollout, motive),
        notices: rollout_notices(situation, fallback),
        ..Effect::of(Status { last: Some(last), ..Status::default() })
    }
}

fn rollout_notices(situation: &Situation, fallback: Option<&str>) -> Vec<Notice> {
    let (cause, stall) = (situation.cause(), situation.facts.workload.health.stall);
    let mut message = match situation.inspection.holdings().filter(|_| situation.is_lingering) {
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
    message.extend(situation.status.first_pod.as_ref().and_then(|first| match &first.pod {
        Some(pod) if first.has_passed() => Some(format!(", and pod {} has soaked on it", pod.name)),
        _ => {
            let why = first.trial.failure.as_ref().filter(|_| first.has_given_up())?;
            Some(format!(", and the rollout is its trial: {why}"))
        }
    }));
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

/// The trial of a rollout that is under way already, and that takes the values of `situation`.
pub fn unprompted(situation: &Situation, fitness: Fitness) -> Last {
    let (facts, start) =
        (situation.facts, Start { fitness, canary: true, is_repair: false, by_user: false });
    let stamp = facts.annotations.stamp.clone();
    let last = last_action(situation, Action::Rollout, start, stamp, first_outcome(facts));
    Last { returns: situation.ledger.has_earlier_stamp(), ..last }
}

fn last_action(
    situation: &Situation,
    action: Action,
    start: Start,
    stamp: Option<Box<str>>,
    outcome: Option<Outcome>,
) -> Last {
    let Situation { facts, config, values, status, .. } = situation;
    let (workload, is_followed) = (facts.workload, outcome.is_some());
    let is_judged = workload.health.is_judged;
    let last = Last {
        outcome,
        reads: is_followed.then(|| workload.reads()),
        streak: situation.streak(),
        by_user: start.by_user,
        release: (is_followed || is_judged).then_some(workload.release),
        config_only: is_judged && is_config_only(workload, status),
        version: is_followed.then(|| highest_version(config)),
        images: is_followed.then_some(workload.images),
        ..Last::new(action, facts.now, situation.cause(), stamp)
    };
    let fitness = if is_followed { start.fitness } else { Fitness::Broken };
    let (canary, report) = (start.canary && fitness.can_prove(), situation.report);
    let of_first_pod = status.first_pod.as_ref().map(|first| &first.trial);
    let before = (status.last.as_ref().filter(|last| last.is_open()))
        .or(of_first_pod.filter(|trial| trial.is_failing() && !start.fitness.can_prove()));
    let present = &before.map_or(Vec::new(), |last| match config.missing.is_empty() {
        true => follow::present(facts, config, last),
        // A source that lacks a required key is not read at all, and may well hold them still.
        false => last.changes.clone(),
    });
    Terms { workload, fitness, canary, values, present, report }.apply(last, before)
}

/// The pods are on their way to the present config. The ledger advances last.
pub fn continue_in_place(situation: &Situation) -> Effect {
    let (facts, choice) = (situation.facts, chosen(situation));
    let unchanged = || Effect::of(situation.status.clone());
    let Some(last) = &situation.status.last else { return unchanged() };
    let fitness = if last.proves { Fitness::Sound } else { Fitness::Broken };
    let start =
        Start { fitness, canary: last.canary, is_repair: !last.repairs.is_empty(), by_user: false };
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
            let stamp = facts.annotations.stamp.clone();
            let ledger = (situation.ledger.renewed(situation.config, stamp.as_deref()).confirmed())
                .verifying(|source| {
                    situation.changes.iter().all(|change| change.source != *source)
                });
            let effect = Effect {
                delivered: Some(Delivery { stamp, pins: facts.annotations.pins.clone(), ledger }),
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
    let soaked = outcome == Some(Outcome::Healthy);
    effect.status.last =
        Some(Last { action: choice.action, outcome, failure, soaked, ..last.clone() });
    effect
}

fn progress(situation: &Situation, progress: &str) -> Wait {
    Wait::new(WaitReason::Reloading, format!("{} changed: {progress}", situation.cause()))
}
