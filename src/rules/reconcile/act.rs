//! Acting on a change: by a rollout, or in place.

use super::{
    Motive, Purpose,
    gates::Start,
    tracked::{Tracked, Wait},
};
use crate::{
    model::{
        kinds::Stall,
        ledger::{Change, config_digest},
        notice::{Notice, Reason},
        settings::OnChange,
        source_id::SourceKind,
        status::{Action, Last, Outcome, Run, WaitReason, to_the_millisecond},
        text::listed,
        workload::Workload,
    },
    rules::reload::{self, Mode, Progress},
};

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
    let (action, obstacle) = match (on_change, &workload.reloadable) {
        (OnChange::Rollout | OnChange::Notify, _) => (Action::Rollout, None),
        _ if !allow_reload => (Action::Rollout, Some("restamp runs without --allow-reload".into())),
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

pub(super) fn chosen(tracked: &Tracked) -> Choice {
    let facts = tracked.facts;
    choose(
        facts.workload,
        facts.tracking.settings.on_change,
        facts.policy.allow_reload,
        &tracked.changes,
    )
}

pub(super) fn begin(tracked: &mut Tracked, start: Start) {
    let (facts, Choice { action, fallback }) = (tracked.facts, chosen(tracked));
    if action == Action::Rollout {
        return roll(tracked, start, fallback.as_deref());
    }
    let outcome = facts.policy.pacing.follows_rollouts().then_some(Outcome::Running);
    record(tracked, action, start, facts.records.stamp.clone(), outcome);
    tracked.status.run =
        Some(Run::continued(tracked.status.run, config_digest(tracked.config), facts.now));
    show_progress(tracked, "starting");
    tracked.purpose =
        Purpose::Act(action, if start.is_repair { Motive::Repair } else { Motive::Change });
}

fn roll(tracked: &mut Tracked, start: Start, fallback: Option<&str>) {
    let (facts, health) = (tracked.facts, tracked.facts.workload.health);
    let (stamp, ledger) = tracked.ledger.rolled(tracked.config, facts.records.stamp.as_deref());
    let outcome = match health.stall {
        Some(Stall::Paused | Stall::OnDelete | Stall::Partition) => Some(Outcome::Blocked),
        _ if !facts.policy.pacing.follows_rollouts() => None,
        None if health.is_known => Some(Outcome::Running),
        _ => Some(Outcome::Unproven),
    };
    let cause = tracked.cause();
    let mut message = format!("rolling out: {cause} changed");
    message.extend(fallback.map(|why| format!(", and it cannot be done in place: {why}")));
    message.extend(health.stall.map(|stall| format!("; no pod restarts yet, because {stall}")));
    tracked.notices.push(Notice::new(Reason::RolledOut, message).about(&cause));
    let immutable: Vec<_> =
        tracked.changes.iter().filter(|c| c.was_immutable).map(|c| &c.source).collect();
    if !immutable.is_empty() {
        let sources = listed(immutable);
        let message = format!(
            "{sources} was immutable, so nodes may still serve its old data to new pods; give new data a new name"
        );
        tracked.notices.push(Notice::new(Reason::ImmutableReplaced, message));
    }
    record(
        tracked,
        Action::Rollout,
        Start { proves: start.proves && health.stall.is_none(), ..start },
        stamp.clone(),
        outcome,
    );
    let motive = match (fallback, start.is_repair) {
        (Some(_), _) => Motive::Fallback,
        (None, true) => Motive::Repair,
        (None, false) => Motive::Change,
    };
    (tracked.status.run, tracked.delivered) = (None, Some((stamp, ledger)));
    tracked.purpose = Purpose::Act(Action::Rollout, motive);
}

fn record(
    tracked: &mut Tracked,
    action: Action,
    start: Start,
    stamp: Option<Box<str>>,
    outcome: Option<Outcome>,
) {
    let proves = start.proves && outcome == Some(Outcome::Running);
    tracked.status.last = Some(Last {
        action,
        at: to_the_millisecond(tracked.facts.now),
        cause: tracked.cause(),
        stamp,
        outcome,
        changes: if proves { tracked.change_ids() } else { Vec::new() },
        proves,
        canary: start.canary && proves,
    });
    tracked.status.waiting = None;
}

/// The pods are on their way to the present config. The ledger advances last.
pub(super) fn continue_in_place(tracked: &mut Tracked) {
    let (facts, choice) = (tracked.facts, chosen(tracked));
    let Some(last) = tracked.status.last.clone() else { return };
    let start = Start { is_repair: false, proves: last.proves, canary: last.canary };
    if choice.action == Action::Rollout {
        return roll(tracked, start, choice.fallback.as_deref());
    }
    let (mode, verb) = if choice.action == Action::Evict {
        (Mode::Evict, "evicted")
    } else {
        (Mode::Reload, "reloaded")
    };
    let outcome = match facts.progress {
        None => return tracked.decision.step = Some(mode),
        Some(Progress::FallBack(why)) => return roll(tracked, start, Some(why)),
        Some(Progress::Working { message, .. }) => {
            show_progress(tracked, message);
            last.outcome
                .map(|outcome| if outcome == Outcome::Failed { Outcome::Running } else { outcome })
        }
        Some(Progress::Failed(why)) => {
            show_progress(tracked, why);
            let message =
                format!("stopped after {} changed: {why}; fix or revert the config", last.cause);
            let is_news = last.outcome != Some(Outcome::Failed);
            tracked.notices.extend(
                is_news.then(|| Notice::new(Reason::ReloadFailed, message).about(&last.cause)),
            );
            Some(Outcome::Failed)
        }
        Some(Progress::Done { pods, unverified }) => {
            let mut message = format!(
                "{verb} {pods} pod{}: {} changed",
                if *pods == 1 { "" } else { "s" },
                last.cause
            );
            message.extend((*unverified > 0).then(|| {
                format!("; {unverified} unverified, with no proof that the new files had arrived")
            }));
            tracked.notices.push(Notice::new(Reason::Reloaded, message).about(&last.cause));
            let stamp = facts.records.stamp.clone();
            tracked.delivered =
                Some((stamp.clone(), tracked.ledger.renewed(tracked.config, stamp.as_deref())));
            (tracked.status.run, tracked.status.waiting) = (None, None);
            Some(Outcome::Healthy)
        }
    };
    tracked.status.last = Some(Last { action: choice.action, outcome, ..last });
}

fn show_progress(tracked: &mut Tracked, progress: &str) {
    tracked
        .wait(Wait::new(WaitReason::Reloading, format!("{} changed: {progress}", tracked.cause())));
}
