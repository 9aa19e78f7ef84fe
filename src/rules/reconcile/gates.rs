//! What a settled change has to pass before restamp acts: brakes, schedules, and its turn in the fleet.

use jiff::{SignedDuration, Timestamp};

use super::{
    Turn, act,
    tracked::{Tracked, Wait},
};
use crate::{
    model::{
        brake::Pause,
        digest::Tag,
        notice::{Notice, Reason},
        settings::OnChange,
        status::{Action, Outcome, WaitReason},
    },
    rules::pacing::{Candidate, Verdict},
};

/// With less than this left on a certificate, windows and intervals give way.
const CERTIFICATE_MARGIN: SignedDuration = SignedDuration::from_hours(24);
/// A wait for a slot that is over sooner is not worth a write.
const TURN_GRACE: SignedDuration = SignedDuration::from_secs(2);

/// The terms on which an action may begin.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub is_repair: bool,
    pub proves: bool,
    pub canary: bool,
}

/// `None` if it has to wait, which is then noted. `due` is when its quiet period ended.
pub(super) fn pass(tracked: &mut Tracked, due: Timestamp) -> Option<Start> {
    let (facts, health) = (tracked.facts, tracked.facts.workload.health);
    let since = tracked.status.waiting.as_ref().map(|waiting| waiting.since);
    let is_released =
        since.is_some_and(|since| facts.brakes.releases_wait(&facts.workload.id, since));
    // Whether the last action began on a healthy workload, and where it stands.
    let last =
        tracked.status.last.as_ref().filter(|last| last.proves).and_then(|last| last.outcome);
    let is_repair = matches!(last, Some(Outcome::Failed | Outcome::Stuck | Outcome::TimedOut))
        && (!health.is_complete || tracked.status.run.is_some());

    let wait = brake(tracked).or_else(|| match is_released {
        true => None,
        false => notify_only(tracked).or_else(|| if is_repair { None } else { schedule(tracked) }),
    });
    if let Some(wait) = wait {
        tracked.wait(wait);
        return None;
    }

    let moves = health.stall.is_none() || act::chosen(tracked).action != Action::Rollout;
    let proves = moves && (health.is_sound() || is_repair || last == Some(Outcome::Running));
    let start = Start { is_repair, proves, canary: false };
    if !facts.policy.pacing.is_on() {
        return Some(start);
    }
    let changes = tracked.change_ids();
    let turn = facts.notes.turn.as_ref().filter(|turn| turn.is_for(&changes, &facts.policy.pacing));
    let since = since.or(tracked.decision.timer.map(|timer| timer.since())).unwrap_or(due);
    let halt = tracked
        .status
        .waiting
        .as_ref()
        .filter(|waiting| waiting.content.is_some_and(|content| content == tracked.content()));
    let (halted_by, is_urgent) =
        (halt.and_then(|waiting| waiting.change), is_repair || is_released);
    tracked.decision.candidate =
        Some(Candidate { since, changes, proves, moves, is_urgent, halted_by });
    match *turn? {
        Turn { verdict: Verdict::Go { canary }, start: at, .. } if facts.now >= at => {
            return Some(Start { canary, ..start });
        }
        Turn { verdict: Verdict::Go { .. }, start: at, .. } => tracked.wake_at(at),
        Turn { verdict: Verdict::Wait(reason, _), .. }
            if reason != WaitReason::Halted && facts.now < due + TURN_GRACE =>
        {
            tracked.wake_at(due + TURN_GRACE);
        }
        Turn { verdict: Verdict::Wait(reason, change), .. } => {
            tracked.wait(for_turn(tracked, reason, change))
        }
    }
    None
}

/// What only a person can lift.
pub(super) fn brake(tracked: &Tracked) -> Option<Wait> {
    let (facts, settings) = (tracked.facts, &tracked.facts.tracking.settings);
    if let Some(problem) = settings.problems.iter().find(|problem| problem.holds) {
        return Some(held(
            tracked,
            WaitReason::BadSetting,
            &format!("the rollout is held: {}", problem.message),
        ));
    }
    if let Some(Pause { description, cure }) = facts.brakes.pause(&facts.workload.id) {
        return Some(held(tracked, WaitReason::Paused, &format!("{description}; run {cure}")));
    }
    (facts.now < settings.held_until).then(|| Wait {
        until: Some(settings.held_until).filter(|until| *until < Timestamp::MAX),
        ..held(tracked, WaitReason::Hold, "restamp.dev/hold is set")
    })
}

fn notify_only(tracked: &Tracked) -> Option<Wait> {
    // Naming the content makes each new value a new announcement.
    (tracked.facts.tracking.settings.on_change == OnChange::Notify).then(|| Wait {
        change: Some(tracked.content()),
        ..held(
            tracked,
            WaitReason::Notify,
            &format!(
                "restamp.dev/on-change is notify; restart it yourself, or run restamp release {}",
                tracked.facts.workload.id.as_arguments()
            ),
        )
    })
}

fn schedule(tracked: &mut Tracked) -> Option<Wait> {
    let (now, settings) = (tracked.facts.now, &tracked.facts.tracking.settings);
    let latest = certificate_deadline(tracked).unwrap_or(Timestamp::MAX);
    let rested = tracked.status.last.as_ref().filter(|_| !settings.min_interval.is_zero());
    let rested = rested
        .map_or(now, |last| now.max(last.at.saturating_add(settings.min_interval).unwrap_or(now)));
    let opening = settings.window.around(rested);
    let until = rested.max(opening.start).min(latest);
    if until <= now {
        tracked.wake_at(opening.end);
        return None;
    }
    let (reason, why) = match rested > now {
        true => (WaitReason::MinInterval, "restamp.dev/min-interval has not passed"),
        false => (WaitReason::Window, "restamp.dev/window is closed"),
    };
    Some(Wait { until: Some(until), ..held(tracked, reason, why) })
}

fn for_turn(tracked: &Tracked, reason: WaitReason, change: Option<Tag>) -> Wait {
    let why = match reason {
        WaitReason::Halted => &format!(
            "the change is halted, because it broke other workloads; fix or revert it, or run restamp release -n {} --halted",
            tracked.facts.workload.id.namespace
        ),
        WaitReason::Canary => "no consumer of the change has rolled out healthy yet",
        WaitReason::DisruptionBudget => {
            "another workload under its PodDisruptionBudget is rolling out"
        }
        _ => "as many rollouts as --max-rollouts allows are in flight",
    };
    Wait { change, ..held(tracked, reason, why) }
}

fn held(tracked: &Tracked, reason: WaitReason, why: &str) -> Wait {
    Wait::new(reason, format!("{} changed, but {why}", tracked.cause()))
}

fn certificate_deadline(tracked: &Tracked) -> Option<Timestamp> {
    let expires = tracked.changes.iter().filter_map(|change| change.expires).min()?;
    expires.checked_sub(CERTIFICATE_MARGIN).ok()
}

/// Raises the alarm if a wait that only a person can end keeps pods from a certificate that they need.
pub(super) fn watch_certificate(tracked: &mut Tracked, reason: WaitReason) {
    use WaitReason::{BadSetting, Halted, Hold, MissingSource, Notify, Paused};
    let needs_person =
        matches!(reason, BadSetting | Halted | Hold | MissingSource | Notify | Paused);
    let Some(deadline) = certificate_deadline(tracked).filter(|_| needs_person) else { return };
    if tracked.facts.now < deadline {
        return tracked.wake_at(deadline);
    }
    let expires = deadline + CERTIFICATE_MARGIN;
    let message = format!(
        "its pods hold a certificate that expires at {expires}, and the newer one waits: {}",
        reason.as_str()
    );
    let notice = Notice::new(Reason::CertificateExpiring, message).about(&tracked.cause());
    tracked.decision.warnings.push(notice);
}
