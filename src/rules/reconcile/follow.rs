//! Brings a workload's last trial up to date, and tells people when its outcome changes.

use super::Facts;
use crate::{
    model::{
        change::{
            config::Config,
            ledger::{Change, Ledger},
            new_value::NewValue,
            status::{Last, Outcome},
        },
        digest::Tag,
        notice::{Notice, Reason},
    },
    rules::{
        pacing::{self, Followed, Scene},
        pods::Report,
    },
};

/// `report` is the last check of its pods, if they have not moved since.
pub fn follow(
    facts: &Facts,
    config: &Config,
    (ledger, changes): (&Ledger, &[Change]),
    mut last: Last,
    report: Option<&Report>,
) -> Followed {
    let (workload, stamp) = (facts.workload, &facts.annotations.stamp);
    let (declines, lacks_source) = (ledger.declines(config), !config.missing.is_empty());
    last.rolled_back |= last.stamp != *stamp && declines;
    if last.rolled_back && last.stamp == *stamp {
        // A person has undone the rollback.
        last = last.resumed(stamp);
    } else if last.rolled_back && changes.is_empty() && !lacks_source && !declines {
        // The source is back at what its pods hold. Only the values that they still have are on trial.
        let rest = if last.is_open() { present(facts, config, &last) } else { Vec::new() };
        last = match rest.is_empty() {
            true => Last { proves: false, repairs: Vec::new(), ..last },
            false => last.resumed(stamp).narrowed(&rest, workload.reads()),
        };
    }
    if !lacks_source && last.reads.is_some_and(|reads| reads != workload.reads()) {
        let rest = present(facts, config, &last);
        last = last.narrowed(&rest, workload.reads());
    }
    let holdings = report.and_then(|report| report.holdings.as_ref());
    // Beside a later change, a check cannot tell strays from the others, so its last finding stands.
    let has_strays = last.stamp == *stamp
        && match changes.is_empty() {
            true => holdings.is_some_and(|found| found.lingering > 0),
            false => last.outcome == Some(Outcome::Unproven),
        };
    let timelines = ledger.past().timelines.values();
    let overtaken = timelines.filter_map(|it| it.change_after(last.version?)).min();
    pacing::follow(last, &Scene { has_strays, overtaken, ..scene(facts, config, report) })
}

pub fn scene<'a>(facts: &Facts<'a>, config: &Config, report: Option<&'a Report>) -> Scene<'a> {
    let (workload, notes) = (facts.workload, facts.notes);
    Scene {
        workload,
        stamp: &facts.annotations.stamp,
        report,
        lacks_source: !config.missing.is_empty(),
        has_strays: false,
        overtaken: None,
        has_alerts: facts.policy.pacing.has_alerts,
        is_observed: workload.health.is_observed || notes.observed == Some(workload.template),
        soak: facts.tracking.settings.canary_soak,
        timeout: facts.policy.pacing.timeout,
        progressed: notes.progressed,
        first_ready: notes.first_ready,
        pods_moved: notes.pods_moved,
        sources_moved: notes.sources_moved,
        now: facts.now,
    }
}

/// The ids of those of a trial's values that a new pod still gets.
pub fn present(facts: &Facts, config: &Config, last: &Last) -> Vec<Tag> {
    NewValue::given(&last.changes, config, facts.recent).iter().map(|value| value.id).collect()
}

/// What people should hear of a trial that has come from `before` to `last`.
pub fn notice(facts: &Facts, before: Option<&Last>, last: &Last) -> Option<Notice> {
    if before.is_some_and(|before| before.outcome == last.outcome) {
        return None;
    }
    let (cause, why) = (&last.cause, last.failure.as_deref()?);
    let (reason, message) = match last.outcome? {
        Outcome::Stuck => (
            Reason::PodStuck,
            format!(
                "{why} with the old config, and its controller waits for it to turn ready; delete that pod"
            ),
        ),
        Outcome::CannotStart => (
            Reason::CannotStart,
            format!(
                "{cause} changed, and its new pods cannot start: {why}; the change goes on by itself once they can"
            ),
        ),
        // A workload that was broken before fails nothing by being broken after.
        _ if !last.can_blame() => return None,
        Outcome::Crashing => (
            Reason::Crashing,
            format!(
                "{why} after {cause} changed; the change spreads no further until that is settled"
            ),
        ),
        Outcome::Failed | Outcome::TimedOut => {
            let mut message = format!(
                "the rollout failed after {cause} changed: {why}; fix or revert the config"
            );
            if last.soaked && !facts.annotations.present_pins().is_empty() {
                let workload = facts.workload.id.as_arguments();
                message += &format!(", or run restamp rollback {workload}");
            }
            (Reason::RolloutFailed, message)
        }
        _ => return None,
    };
    Some(Notice::new(reason, message).about(cause))
}
