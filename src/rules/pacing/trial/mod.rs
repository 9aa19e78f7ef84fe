//! Follows a workload's last action: how it stands, whether it holds a slot, and when to look again.

use jiff::{SignedDuration, Timestamp};

use super::{
    Slot, Standing,
    scene::Scene,
    verdict::{Sample, retry_time},
};
use crate::{
    model::{
        change::status::{Action, Last, Outcome, to_the_millisecond},
        workload::{
            kinds::{Promotion, Stall},
            vitals::{Condition, Vitals},
        },
    },
    rules::pods::{Report, soaked_at},
};

/// How long a workload that was already broken keeps a slot, and a pod may be unable to start unreported.
pub(super) const SHORT_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);
/// After this long without progress, a rollout holds a slot only of its own namespace, and one
/// whose pods cannot start lets another reader try.
pub const STALL: SignedDuration = SignedDuration::from_mins(1);

/// How much a decision needs a check of the pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    #[default]
    None,
    /// Now and then, to see them crash.
    Watch,
    /// Before it can go on.
    Now,
}

/// A trial, brought up to date.
pub struct Followed {
    pub last: Last,
    pub standing: Standing,
    pub slot: Slot,
    pub pods: Need,
    pub wake: Timestamp,
}

/// A trial, and what it waits for.
struct Step(Last, Need, Timestamp);

impl From<Last> for Step {
    fn from(last: Last) -> Self {
        Self(last, Need::None, Timestamp::MAX)
    }
}

pub fn follow(last: Last, scene: &Scene) -> Followed {
    let Step(last, pods, wake) = match last.outcome {
        None | Some(Outcome::Unknown) => last.into(),
        _ if last.rolled_back => rolled_back(last, scene),
        _ if last.action != Action::Rollout => in_place(last, scene).into(),
        _ => rollout(last, scene),
    };
    let clock = Clock::of(&last, scene);
    let slot = slot(&last, scene, &clock);
    let standing = standing(&last, scene, &clock, slot);
    let is_open =
        slot != Slot::Free || standing.is_under_way() || standing == Standing::CannotStart;
    let times = [clock.stalls, clock.gives_up_slot, clock.lapses].map(|time| scene.upcoming(time));
    let wake = times.into_iter().filter(|_| is_open).fold(wake, Timestamp::min);
    Followed { last, standing, slot, pods, wake }
}

/// The times at which a trial that gets no further gives way to others. Being slow is not failing,
/// so they count from its last progress.
struct Clock {
    stalls: Timestamp,
    gives_up_slot: Timestamp,
    /// It no longer takes a canary's place.
    lapses: Timestamp,
}

impl Clock {
    fn of(last: &Last, scene: &Scene) -> Self {
        let progressed = last.went_back.unwrap_or(last.at).max(scene.progressed);
        // Argo Rollouts or Flagger takes as long as its steps do.
        let has_steps = scene.workload.health.promotion.is_some_and(Promotion::is_moving);
        let timeout = if has_steps { Timestamp::MAX } else { progressed + scene.timeout };
        let pods = scene.report.iter().flat_map(|report| report.pods());
        let unready = pods.filter(|pod| is_unready_on_trial(last, pod));
        let verdict =
            unready.map(|pod| pod.since + scene.timeout).min().unwrap_or(timeout).max(timeout);
        let lapses = match last.crash {
            Some(crash) => crash.at + scene.timeout + scene.soak * 2,
            None => verdict.saturating_add(scene.soak).unwrap_or(verdict),
        };
        let gives_up_slot =
            if last.can_blame() { timeout } else { last.at + scene.timeout.min(SHORT_TIMEOUT) };
        Self { stalls: progressed + STALL, gives_up_slot, lapses }
    }
}

/// Whether a pod runs on some of the values on trial, and has yet to turn ready.
fn is_unready_on_trial(last: &Last, pod: &Vitals) -> bool {
    pod.condition == Condition::Unready && (pod.has_stamp || last.is_of_earlier_trial(pod.created))
}

fn standing(last: &Last, scene: &Scene, clock: &Clock, slot: Slot) -> Standing {
    let (has_lapsed, is_undone) = (scene.now >= clock.lapses, last.stamp != *scene.stamp);
    let is_blameless_retry = last.retries > 0 && !(last.can_blame() || last.soaked || is_undone);
    match last.outcome.unwrap_or(Outcome::Unknown) {
        Outcome::Failed | Outcome::TimedOut if last.retry.is_some() => Standing::Cleared,
        Outcome::Running | Outcome::Crashing | Outcome::Failed | Outcome::TimedOut
            if is_blameless_retry =>
        {
            Standing::Unclear
        }
        Outcome::Failed | Outcome::TimedOut => Standing::Failed,
        Outcome::Crashing if !has_lapsed => Standing::Crashing,
        Outcome::Crashing | Outcome::Stuck if has_lapsed && last.can_blame() => Standing::Unclear,
        Outcome::Crashing => Standing::Unproven,
        Outcome::Running if last.tried_on.is_some() && slot != Slot::Free => Standing::Passed,
        Outcome::Running if last.soaked && slot != Slot::Free => Standing::Finishing,
        _ if last.has_soaked() => Standing::Succeeded,
        Outcome::Healthy if last.returns => Standing::Returned,
        Outcome::Unproven if last.rolled_back && last.can_blame() => Standing::Unclear,
        Outcome::Unproven if is_undone => Standing::Absent,
        Outcome::Healthy | Outcome::Unproven | Outcome::Unknown => Standing::Unproven,
        Outcome::Blocked => Standing::Absent,
        _ if has_lapsed => Standing::Absent,
        Outcome::CannotStart if scene.now >= clock.stalls => Standing::CannotStart,
        Outcome::Running if last.action == Action::Rollout && scene.is_complete() => {
            Standing::Soaking
        }
        Outcome::Running | Outcome::CannotStart | Outcome::Stuck => Standing::Rolling,
    }
}

/// Watching a pod soak holds no slot. A rollback holds one like any rollout.
fn slot(last: &Last, scene: &Scene, clock: &Clock) -> Slot {
    let is_replacing = match last.outcome {
        _ if last.rolled_back => {
            last.went_back.is_some_and(|at| scene.now < at + scene.timeout) && !scene.is_complete()
        }
        Some(Outcome::Running) if last.action != Action::Rollout => true,
        Some(Outcome::Running | Outcome::CannotStart) => !scene.is_complete(),
        _ => false,
    };
    match is_replacing && scene.now < clock.gives_up_slot {
        true if scene.now < clock.stalls => Slot::Held,
        true => Slot::Stalled,
        false => Slot::Free,
    }
}

/// A reload or an eviction finds its own failures, so a long one is only no longer followed.
fn in_place(last: Last, scene: &Scene) -> Last {
    let is_over = last.stamp != *scene.stamp || scene.now >= Clock::of(&last, scene).gives_up_slot;
    match last.outcome {
        Some(Outcome::Running) if is_over => Last { outcome: Some(Outcome::Unproven), ..last },
        _ => last,
    }
}

/// Its pods have the old config again, and may show that the values were not to blame.
fn rolled_back(mut last: Last, scene: &Scene) -> Step {
    let Some(went_back) = last.went_back else { return abandoned(last).into() };
    if last.retry.is_some() || !last.can_blame() || scene.now >= went_back + scene.timeout {
        return last.into();
    }
    last.retry = scene.report.and_then(|report| retry_time(&last, scene, report));
    let is_settled =
        scene.is_complete() && scene.report.is_some_and(|report| report.pods.is_some());
    Step(last, if is_settled { Need::None } else { Need::Watch }, Timestamp::MAX)
}

/// A trial that can show no more. What it has shown still holds.
fn abandoned(last: Last) -> Last {
    let outcome = match last.outcome {
        Some(Outcome::Crashing) if last.crash.is_some_and(|crash| crash.is_loop) => Outcome::Failed,
        Some(outcome @ (Outcome::Healthy | Outcome::Failed | Outcome::TimedOut)) => outcome,
        _ if last.soaked => Outcome::Healthy,
        _ => Outcome::Unproven,
    };
    Last { outcome: Some(outcome), ..last }
}

fn rollout(mut last: Last, scene: &Scene) -> Step {
    let (workload, health) = (scene.workload, scene.workload.health);
    let has_new_template = last.release.is_some_and(|release| release != workload.release);
    let is_over = match last.outcome {
        // Pods can be ready for a while before they start to crash.
        Some(Outcome::Healthy) => {
            has_new_template
                || last.stamp != *scene.stamp
                || scene.now >= last.ended.unwrap_or(last.at) + scene.timeout
        }
        // An earlier release stored it, and stopped following it for good.
        Some(Outcome::Unproven) => last.images.is_none() || last.changes.is_empty(),
        _ => false,
    };
    // A verdict of Argo Rollouts or Flagger on another image is none on the values.
    let is_anothers = has_new_template && health.is_judged && !last.has_failed();
    if is_over || is_anothers || !health.is_known {
        return abandoned(last).into();
    }
    if last.images.is_some_and(|images| images != workload.images) && !last.is_failing() {
        // A crash from now on may be the new image's.
        last = Last { proves: false, repairs: Vec::new(), images: Some(workload.images), ..last };
    }
    if let Some(promotion) = health.promotion.filter(|_| health.is_observed && !has_new_template) {
        last.analysed |= promotion == Promotion::Analysing;
        if let Some(why) = rejection(promotion, &last, scene).filter(|_| last.stamp == *scene.stamp)
        {
            return if last.has_failed() {
                last
            } else {
                last.with_trouble(Outcome::Failed, why.into())
            }
            .into();
        }
    }
    let no_pods = Report { at: scene.now, pods: Some(Vec::new()), ..Report::default() };
    let is_empty = health.desired == Some(0) && health.counts.total == 0;
    match scene.report.filter(|report| report.pods.is_some()) {
        _ if is_empty => Step::from(checked(last, scene, &no_pods).0),
        Some(report) => checked(last, scene, report),
        None => unchecked(last, scene),
    }
}

/// Why the controller that judges its releases has turned this one down, if it has.
fn rejection(promotion: Promotion, last: &Last, scene: &Scene) -> Option<&'static str> {
    match promotion {
        Promotion::Aborted if scene.workload.id.kind.is_knative_service() => {
            Some("Knative gave up on its new revision")
        }
        Promotion::Aborted => Some("Argo Rollouts aborted it or gave up on it"),
        Promotion::Unpromoted if last.analysed => Some("Flagger rolled it back"),
        _ => None,
    }
}

/// Its pods have moved since they were last checked, or could not be listed.
fn unchecked(last: Last, scene: &Scene) -> Step {
    let quiet_since = last.ended.unwrap_or(last.at.max(scene.progressed));
    let is_quiet = scene.is_complete() && scene.pods_moved <= quiet_since && scene.report.is_none();
    match last.outcome {
        Some(Outcome::Healthy)
            if scene.pods_moved <= quiet_since + SignedDuration::from_millis(1) =>
        {
            last.into()
        }
        // One check at the end of the first pod's soak finds all that there is to find.
        Some(Outcome::Running) if is_quiet && !scene.has_alerts => {
            let waits = !(last.soaked || last.returns);
            let since = last.ended.unwrap_or(last.at.max(scene.first_ready).min(quiet_since));
            let due = soaked_at(since, scene.soak * i32::from(waits));
            Step(last, if scene.now < due { Need::None } else { Need::Now }, scene.upcoming(due))
        }
        _ => Step(last, Need::Watch, Timestamp::MAX),
    }
}

fn checked(last: Last, scene: &Scene, report: &Report) -> Step {
    let sample = Sample::of(&last, scene, report);
    let (mut last, mut due) = sample.weigh(last);
    // A lost node hides a crash, so the watch begins again once a pod is back.
    let is_lost = |pod: &&Vitals| pod.condition == Condition::CannotStart;
    if !(scene.is_complete() || sample.tried.is_empty()) && sample.tried.iter().all(is_lost) {
        last.ended = None;
    }
    // Where its pods cannot be found, or Knative has scaled them away, its own status is all that there is.
    let has_no_pods = report.holdings.is_none() || report.pods().next().is_none();
    if has_no_pods && scene.workload.health.desired != Some(0) && scene.is_complete() {
        due = scene.pods_moved.max(last.at) + scene.soak_for(&last);
        if due <= report.at && !scene.workload.health.is_refused {
            (last, due) = (last.proven(scene.workload.images), Timestamp::MAX);
        }
    }
    if !last.is_failing() {
        last = progress(last, scene, &sample);
    }
    // A check can lag behind the workload's status, and a blue-green switch moves no count.
    let is_behind = !has_no_pods && !sample.tried.iter().any(|pod| pod.is_ready());
    // A pod that is not ready can start to crash, and no count of the workload's moves.
    let is_watched = match last.outcome {
        Some(Outcome::Running) => {
            !scene.is_complete() || scene.workload.health.is_refused || is_behind
        }
        Some(Outcome::Crashing | Outcome::CannotStart | Outcome::Stuck) => true,
        Some(Outcome::Failed | Outcome::TimedOut) => false,
        _ => sample.tried.iter().any(|pod| !pod.is_ready()),
    };
    // Nor does one move for an alert.
    let is_watched = is_watched
        || (scene.has_alerts && (last.outcome == Some(Outcome::Running) || last.alerted.is_some()));
    let is_due = report.at < due && due <= scene.now;
    let need = if is_watched { Need::Watch } else { Need::None };
    Step(last, if is_due { Need::Now } else { need }, scene.upcoming(due))
}

/// How far a rollout whose pods are not failing has come.
fn progress(last: Last, scene: &Scene, sample: &Sample) -> Last {
    let health = scene.workload.health;
    let is_replaced = scene.is_observed && health.is_replaced && health.promotion.is_none();
    // Pods that are sick or have nowhere to run do not keep a rollout from ending, once another serves.
    let is_on_its_way =
        |pod: &&Vitals| matches!(pod.condition, Condition::Starting | Condition::Unready);
    let is_starting = sample.tried.iter().any(is_on_its_way);
    let has_all = health.desired.is_none_or(|desired| desired <= health.counts.updated.into());
    let is_settled = (sample.at >= scene.progressed + scene.timeout || !is_starting)
        && (sample.tried.is_empty() || sample.tried.iter().any(|pod| pod.is_ready()));
    // A revert has found all the old pods still there. They are well, and prove nothing.
    let is_back = last.returns && scene.is_complete() && sample.tried.is_empty();
    let is_back = is_back && sample.others.iter().any(|pod| pod.has_stamp);
    let is_undone = last.stamp != *scene.stamp && sample.tried.is_empty();
    let (outcome, failure) = match health.stall {
        _ if last.ended.is_some() || is_back => (Outcome::Healthy, None),
        _ if last.soaked && (scene.is_complete() || (is_replaced && has_all && is_settled)) => {
            (Outcome::Healthy, None)
        }
        Some(Stall::NoReplicas) => (Outcome::Unproven, None),
        _ if is_replaced && has_all && (is_undone || (scene.has_strays && !is_starting)) => {
            (Outcome::Unproven, None)
        }
        Some(_) if !scene.is_complete() || sample.tried.is_empty() => (Outcome::Blocked, None),
        _ => match obstacle(&last, scene, sample) {
            Some((outcome, why)) => (outcome, Some(why)),
            None => (Outcome::Running, None),
        },
    };
    let now = (outcome == Outcome::Healthy).then(|| to_the_millisecond(scene.now));
    // The first pod that was named stays, so that its successors cost no write.
    let failure = last.failure.clone().filter(|_| last.outcome == Some(outcome)).or(failure);
    let failure = failure.filter(|_| matches!(outcome, Outcome::CannotStart | Outcome::Stuck));
    Last { outcome: Some(outcome), failure, ended: last.ended.or(now), ..last }
}

/// What keeps new pods from running, for reasons that say nothing about the values.
fn obstacle(last: &Last, scene: &Scene, sample: &Sample) -> Option<(Outcome, String)> {
    let (workload, grace) = (scene.workload, scene.soak.min(SHORT_TIMEOUT));
    let is_late = |since: Timestamp, grace| sample.at >= since.max(last.at) + grace;
    let blocker = sample.others.iter().find(|pod| pod.condition == Condition::Crashed);
    if let Some(pod) = blocker.filter(|_| workload.is_ordered)
        && is_late(last.at, SHORT_TIMEOUT.min(scene.timeout))
    {
        return Some((Outcome::Stuck, pod.describe()));
    }
    let has_run = sample.tried.iter().any(|pod| pod.condition >= Condition::Crashed);
    if has_run && !last.soaked {
        return None;
    }
    let unable = sample.tried.iter().find(|pod| {
        let lacks_source = pod.condition == Condition::StartError && scene.lacks_source;
        (pod.condition == Condition::CannotStart || lacks_source) && is_late(pod.created, grace)
    });
    let unready = sample.tried.iter().chain(&sample.others).find(|pod| !pod.is_ready());
    let has_steps = workload.health.promotion.is_some_and(Promotion::is_moving);
    let why = match (unable, unready) {
        (Some(pod), _) => pod.describe(),
        _ if workload.health.is_refused && is_late(last.at, grace) => {
            "its controller cannot create a pod, and says why in its conditions".into()
        }
        _ if has_steps || !is_late(scene.progressed, scene.timeout) => return None,
        _ if sample.others.iter().any(|pod| is_unready_on_trial(last, pod)) => return None,
        (_, Some(pod)) => pod.describe(),
        (_, None) => format!("it has made no progress for {:#}", scene.timeout),
    };
    Some((Outcome::CannotStart, why))
}

#[cfg(test)]
mod tests;
