//! What a transition means for one workload, by the controller's own rules.

use std::collections::BTreeSet;

use serde::Serialize;

use super::transition::{Step, Transition};
use crate::{
    cli::{
        commands::status::next_change,
        target::Subject,
        tracking::{self, TrackingState, TrackingView},
    },
    model::{
        Name,
        change::{
            config::{Config, Reading},
            first_pod::Way,
            ledger::{Change, Ledger},
            status::{Action, Status, WaitReason},
        },
        digest::Key,
        settings::{OnFailure, Settings},
        source_id::SourceId,
        text::listed,
        workload::{
            Workload,
            kinds::Stall,
            tracking::{Selection, Untracked},
        },
    },
    rules::{gates::Obstacle, pacing::first_pod, reconcile::choose},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Roll,
    Reload,
    Evict,
    MayRoll,
    /// Until a person lifts a hold or a pause, or supplies what is missing.
    Wait,
    Notify,
    /// It is not tracked, so its pods keep the old config.
    Stale,
    Create,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    #[serde(flatten)]
    pub subject: Subject,
    pub effect: Effect,
    pub pods: Option<u64>,
    pub template_changes: bool,
    /// The first field of the pod template that changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_field: Option<String>,
    pub changes: Vec<Changed>,
    /// Its new pods would lack a required source or key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cannot_start: bool,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Changed {
    pub source: Name,
    /// Empty for a glob.
    pub keys: Vec<Name>,
}

pub struct Forecaster<'a> {
    pub transition: &'a Transition,
    pub view: &'a TrackingView,
    pub key: &'a Key,
}

/// How what a workload reads differs afterwards.
#[derive(Default)]
struct Difference {
    changes: Vec<Change>,
    missing: Option<String>,
    is_newly_missing: bool,
    cannot_start: bool,
    doubts: Vec<String>,
}

impl Forecaster<'_> {
    /// `None` if nothing happens to it.
    pub fn of(&self, step: &Step) -> Option<Forecast> {
        let workload = &step.after;
        let (tracking_state, tracking) = self.view.judge(workload);
        let selection = match &tracking.selection {
            Err(reason) if reason.is_moot() => return None,
            Ok(selection) => Some(selection.clone()),
            Err(_) => tracking::everything_read_by(workload),
        };
        let difference =
            selection.map(|selection| self.difference(step, &selection)).unwrap_or_default();
        let Difference { changes, missing, doubts, .. } = &difference;

        let mut notes = Vec::from_iter(missing.clone());
        let effect = match &tracking_state {
            _ if step.before.is_none() => Effect::Create,
            _ if step.rewrite.is_some() => {
                let is_later = |change: &&Change| {
                    self.transition.positions.get(change.source.as_str()).copied()
                        > step.rewrite.as_ref().map(|rewrite| rewrite.position)
                };
                let late = changes.iter().find(is_later).filter(|_| tracking.selection.is_ok());
                notes.extend(late.map(|change| {
                    format!("it rolls twice if applied in this order; put {} first", change.source)
                }));
                notes.extend(overtaking(step));
                Effect::Roll
            }
            _ if changes.is_empty() && doubts.is_empty() && !difference.is_newly_missing => {
                return None;
            }
            TrackingState::Untracked(why)
                if matches!(tracking.selection, Err(Untracked::LeftToFlagger)) =>
            {
                notes.push(why.clone());
                Effect::MayRoll
            }
            TrackingState::Untracked(why) => {
                notes.push(format!("not tracked: {why}"));
                Effect::Stale
            }
            _ if missing.is_some() => Effect::Wait,
            _ => {
                let effect = self.reaction(workload, &tracking.settings, changes, &mut notes);
                let mut doubts = doubts.clone();
                doubts.retain(|_| changes.is_empty());
                if let TrackingState::Unsure(why) = tracking_state {
                    doubts.push(why.into());
                }
                let is_sure = doubts.is_empty() || matches!(effect, Effect::Wait | Effect::Notify);
                notes.extend(doubts);
                if is_sure { effect } else { Effect::MayRoll }
            }
        };

        // Only a cluster knows how many nodes there are.
        let is_uncounted = workload.id.kind.kind == "DaemonSet"
            && !(self.transition.is_live && step.before.is_some());
        let stall = workload
            .health
            .stall
            .filter(|stall| effect == Effect::Roll && *stall != Stall::NoReplicas);
        notes.extend(stall.map(|stall| format!("no pod restarts yet, because {stall}")));
        if step.before.is_some() && step.rewrite.is_none() {
            notes.extend(
                first_pod_note(workload, &tracking.settings, effect)
                    .filter(|_| self.transition.is_live),
            );
            notes.extend(pin_note(workload, &tracking.settings, effect, &difference));
        }
        let shown = changes.iter().filter(|_| effect != Effect::Create);
        Some(Forecast {
            subject: (&workload.id).into(),
            effect,
            pods: workload.health.desired.filter(|_| !is_uncounted),
            template_changes: step.rewrite.is_some(),
            template_field: step.rewrite.as_ref().map(|rewrite| rewrite.field.clone()),
            changes: shown
                .map(|change| Changed { source: change.source.clone(), keys: change.keys.clone() })
                .collect(),
            cannot_start: difference.cannot_start,
            notes,
        })
    }

    fn difference(&self, step: &Step, selection: &Selection) -> Difference {
        let Transition { before, after, uncompared, is_live, .. } = self.transition;
        let observe =
            |sources| Config::observe(self.key, &step.after.id.namespace, selection, sources);
        let (before, after) = (observe(before), observe(after));
        let mut changes = Ledger::new(&before, None).changes(&after);
        // A ledger cannot name a key that is gone, but from the other side it has arrived.
        for undone in Ledger::new(&after, None).changes(&before) {
            if let Some(change) = changes.iter_mut().find(|change| change.source == undone.source) {
                let keys: BTreeSet<Name> = change.keys.drain(..).chain(undone.keys).collect();
                change.keys.extend(keys);
            }
        }

        let has_data = |source: &str| matches!(after.readings.get(source), Some(Reading::Data(_)));
        let is_read = |id: &SourceId| {
            (selection.named.contains_key(id) && !selection.ignores(id))
                || selection.has_glob_for(id)
        };
        let unread = uncompared.iter().filter(|(id, _)| is_read(id)).map(|(_, why)| why.clone());
        let returning =
            before.missing.iter().filter(|gone| *is_live && has_data(&gone.source.to_string()));
        let returning = returning.map(|gone| {
            format!("{gone} arrives, and counts only if running pods hold other content")
        });
        let is_pinned = step.rewrite.is_none()
            && after.missing.iter().all(|gone| selection.pins.0.contains_key(&gone.source));
        Difference {
            changes,
            doubts: unread.chain(returning).collect(),
            is_newly_missing: after.missing.iter().any(|gone| !before.missing.contains(gone)),
            cannot_start: !(after.missing.is_empty() || is_pinned),
            missing: (!after.missing.is_empty()).then(|| {
                let harm = if is_pinned {
                    "its pods stay on their pinned copies, and nothing rolls"
                } else {
                    "new pods cannot start"
                };
                format!("{harm} without {}", listed(&after.missing))
            }),
        }
    }

    fn reaction(
        &self,
        workload: &Workload,
        settings: &Settings,
        changes: &[Change],
        notes: &mut Vec<String>,
    ) -> Effect {
        match next_change(workload, settings, self.view, changes) {
            None => {}
            Some(Obstacle { reason: WaitReason::Notify, .. }) => return Effect::Notify,
            Some(Obstacle { reason, until: Some(until), .. }) if !reason.needs_person() => {
                notes.push(format!("its window or min-interval delays it until {until:.0}"));
            }
            Some(Obstacle { why, .. }) => {
                notes.push(why);
                return Effect::Wait;
            }
        }

        // Whether the server allows reloading cannot be seen from here.
        let choice = choose(workload, settings.on_change, true, changes);
        notes.extend(choice.fallback.map(|why| format!("it cannot be done in place: {why}")));
        let effect = match choice.action {
            Action::Rollout | Action::Unknown => return Effect::Roll,
            Action::Reload => Effect::Reload,
            Action::Evict => Effect::Evict,
        };
        notes.push("it rolls instead if restamp runs without --allow-reload".into());
        effect
    }
}

/// Says that a new template takes along a change that restamp was keeping from its pods.
fn overtaking(step: &Step) -> Option<String> {
    let waiting = Status::parse(step.before.as_ref()?.annotations.status.as_deref()).waiting?;
    Some(format!(
        "its new pods also take the config that waits, which {}",
        waiting.reason.caution()?
    ))
}

/// Whether a rollout that restamp starts is tried on one pod first. The server's flags cannot be seen
/// from here.
fn first_pod_note(workload: &Workload, settings: &Settings, effect: Effect) -> Option<String> {
    let pod = match first_pod::way(workload, settings).ok()? {
        Way::Extra => "one extra pod",
        Way::Replace => "one replaced pod",
    };
    (effect == Effect::Roll)
        .then(|| format!("{pod} tries it first, unless restamp runs with --first-pod=false"))
}

/// What pins mean for a rollout that restamp starts.
fn pin_note(
    workload: &Workload,
    settings: &Settings,
    effect: Effect,
    difference: &Difference,
) -> Option<String> {
    let pins = workload.annotations.present_pins();
    if pins.is_empty() || effect != Effect::Roll || difference.changes.is_empty() {
        return None;
    }
    let live: Vec<&Name> = difference
        .changes
        .iter()
        .map(|change| &change.source)
        .filter(|source| !pins.has(source))
        .collect();
    match settings.on_failure {
        _ if !live.is_empty() => {
            Some(format!("{} is not pinned, so a failure is not rolled back", listed(live)))
        }
        OnFailure::Rollback => Some("it is pinned, so a failure is rolled back".into()),
        OnFailure::Keep => None,
    }
}
