//! One attempt at getting a first pod, and at keeping it until there is a verdict.

use jiff::{SignedDuration, Timestamp};

use super::{Course, report};
use crate::{
    model::{
        change::{
            first_pod::{FirstPod, Way},
            status::{Outcome, to_the_millisecond},
        },
        workload::{
            pod::ordinal,
            vitals::{Condition, Role, Vitals},
        },
    },
    rules::{
        pacing::{Need, first_pod},
        pods::Report,
        reconcile::{PodTask, Refusal, situation::Situation},
    },
};

/// A trial that has lost its pod this often gives up.
const MAX_ATTEMPTS: u8 = 4;
/// Time for the other replicas to see the pins that they are to offer.
const OFFER_LAG: SignedDuration = SignedDuration::from_millis(250);
/// Kubernetes' times are whole seconds, so a pod is known to be new only in a later one.
const SECOND: SignedDuration = SignedDuration::from_secs(1);
/// The longest wait for that second, in case the clocks differ.
const MAX_DELAY: SignedDuration = SignedDuration::from_secs(3);
/// The time between two attempts at an eviction that a budget refuses.
const EVICTION_RETRY: SignedDuration = SignedDuration::from_secs(3);

/// Begins the next attempt of a trial, if it can have one now.
pub fn begin(situation: &Situation, first: FirstPod) -> (FirstPod, Course) {
    let (facts, health) = (situation.facts, situation.facts.workload.health);
    let deadline = first.ended.unwrap_or(first.began) + facts.policy.pacing.timeout;
    if first.attempts >= MAX_ATTEMPTS {
        return give_up(situation, first, "its first pods kept going before a verdict");
    }
    if let Some(why) = first_pod::obstacle(&first, facts.workload, &facts.tracking.settings) {
        // No retry could overturn a failure, so a crash that was no loop does not become one.
        let is_open = first.trial.proves && first.trial.crash.is_some_and(|crash| !crash.is_loop);
        return if is_open {
            make_way(situation, first, why)
        } else {
            give_up(situation, first, why)
        };
    }
    let found = report(situation).and_then(|report| {
        let holder = holder(situation, report);
        let displaced =
            first_pod::displaced(first.way, health, report).filter(|_| holder.is_none());
        (holder.is_some() || displaced.is_some()).then_some((report, holder, displaced))
    });
    let Some((report, holder, displaced)) = found else {
        let why = "none of its pods can make room for a first pod";
        // A pod that keeps an ordered controller from making room would stop its rollout too.
        let is_blocked = facts.workload.is_ordered && first.trial.proves && !health.is_complete;
        if facts.now >= deadline && !is_blocked {
            return give_up(situation, first, why);
        }
        let mut first = first;
        if report(situation).is_some() && !first.trial.is_failing() {
            first.trial = first.trial.with_trouble(Outcome::CannotStart, why.into());
        }
        return (first, Course::needing(Need::Watch).checking_at(situation, deadline));
    };
    let (way, displaced) = displaced.map_or((first.way, None), |(way, pod)| (way, Some(pod)));
    let mut trial = first.trial;
    // Its earlier restarts are no crashes on the values.
    trial.returns = holder.is_some();
    // It stays if it fails, and the next trial has to know that it is not on the old config.
    trial.since = trial.since.into_iter().chain(holder.map(|pod| pod.created)).min();
    if trial.outcome == Some(Outcome::CannotStart) {
        trial.outcome = Some(Outcome::Running);
    }
    let first = FirstPod {
        trial,
        way,
        attempts: first.attempts + 1,
        began: to_the_millisecond(facts.now),
        ended: None,
        replicas: health.desired.unwrap_or_default(),
        after: report.youngest.min(facts.now + MAX_DELAY),
        displaced,
        pod: holder.map(Vitals::id),
        soaks_at: None,
        ..first
    };
    (first, Course::default())
}

/// A pod that holds the present config already, or is about to start on it.
fn holder<'a>(situation: &Situation, report: &'a Report) -> Option<&'a Vitals> {
    let is_known = situation.timelines().count() == situation.changes.len();
    let is_coming = |pod: &Vitals| {
        pod.crashes == 0 && matches!(pod.condition, Condition::Starting | Condition::Unready)
    };
    let is_left_over = |pod: &Vitals| pod.has_other_pins && pod.condition == Condition::Crashed;
    let holders = report.pods().filter(|pod| is_known && pod.has_stamp && !pod.is_stale);
    holders
        .filter(|pod| pod.is_ready() || is_coming(pod) || is_left_over(pod))
        .min_by_key(|it| (!it.is_ready(), it.since))
}

/// Takes the next step of an attempt that has no verdict yet, or ends it.
pub fn attend(situation: &Situation, first: FirstPod) -> (FirstPod, Course) {
    let (facts, health) = (situation.facts, situation.facts.workload.health);
    let (soak, timeout) = (facts.tracking.settings.canary_soak, facts.policy.pacing.timeout);
    // Every verdict falls within this time, unless the other pods fail too.
    let lapses = first.began + (timeout + soak) * 2;
    let Some(report) = report(situation) else {
        if facts.now >= lapses {
            return give_up(situation, first, "its pods cannot be listed");
        }
        let need = if situation.report.is_some() { Need::Watch } else { Need::Now };
        return (first, Course::needing(need));
    };
    let with_role = |role| report.pods().find(|pod| pod.role == role);
    let aside = with_role(Role::Aside);
    if aside.is_some_and(|pod| !first.keeps_aside(facts.workload, &pod.uid)) {
        return (first, Course::doing(PodTask::GiveBack));
    }
    let is_extra = first.way == Way::Extra && aside.is_some();
    let Some(pod) = report.pods().find(|pod| pod.is_first_pod() && Some(pod.id()) == first.pod)
    else {
        let pods = report.holdings.as_ref().map_or(0, |holdings| holdings.pods as u64);
        let is_whole = Some(pods) >= health.desired.map(|desired| desired + u64::from(is_extra));
        // The pod may have been set aside only now, as by a new leader.
        let asked = first.began.max(facts.notes.pods_moved);
        let is_in_the_way = |pod: &Vitals| {
            pod.is_in_crash_loop()
                && first.displaced.as_ref().is_some_and(|it| ordinal(&pod.name) < ordinal(&it.name))
        };
        return match with_role(Role::Displaced) {
            _ if first.pod.is_some() => end(situation, first),
            Some(displaced) => displace(situation, first, displaced, report),
            // The pod that was made did not get the values, or has gone again.
            None if is_whole => end(situation, first),
            // An ordered controller makes none while a lower pod is down, so that one goes next.
            None if facts.workload.is_ordered && report.pods().any(is_in_the_way) => {
                end(situation, first)
            }
            None if is_extra && report.at >= asked + soak.max(MAX_DELAY * 2) => {
                next_way(situation, first, "its ReplicaSet could not make an extra pod")
            }
            None if report.at >= first.began + timeout => {
                next_way(situation, first, "its controller made no first pod")
            }
            None => (first, Course::needing(Need::Watch)),
        };
    };

    let others = || report.pods().filter(|pod| !pod.is_first_pod());
    let are_others_down = others().next().is_some()
        && others().all(|pod| pod.condition == Condition::Crashed && pod.crashes > 1);
    let has_run = pod.condition >= Condition::StartError;
    if pod.lacks_copy() {
        end(situation, first)
    } else if are_others_down && ((pod.is_ready() && pod.crashes == 0) || report.at >= lapses) {
        make_way(situation, first, "its other pods are down")
    } else if is_extra && pod.reason == "Unschedulable" && report.at >= pod.created + soak {
        next_way(situation, first, "its extra pod found no room")
    } else if !has_run && report.at >= first.began + timeout {
        next_way(situation, first, &pod.describe())
    } else if report.at >= lapses {
        let trial = first.trial.with_trouble(Outcome::TimedOut, pod.describe());
        end(situation, FirstPod { trial, ..first })
    } else {
        // A pod that is ready cannot crash unseen, since the workload's counts would move.
        let is_quiet = first.soaks_at.is_some() && !facts.policy.pacing.has_alerts;
        let need = if is_quiet { Need::None } else { Need::Watch };
        (first, Course::needing(need).checking_at(situation, lapses))
    }
}

/// Sets `pod` aside or evicts it, unless that has been refused.
fn displace(
    situation: &Situation,
    first: FirstPod,
    pod: &Vitals,
    report: &Report,
) -> (FirstPod, Course) {
    let (facts, health) = (situation.facts, situation.facts.workload.health);
    let is_unfit = match first.way {
        Way::Extra => !first.keeps_aside(facts.workload, &pod.uid),
        Way::Replace => !pod.is_down() && !first_pod::can_spare_one_now(health, report),
    };
    if is_unfit {
        return end(situation, first);
    }
    let written = situation.timelines().map(|timeline| timeline.last_change()).max();
    let written = written.and_then(|second| Timestamp::from_second(second).ok());
    let mut due =
        (first.after.max(written.unwrap_or_default()) + SECOND).min(first.began + MAX_DELAY);
    if first.pins.is_some() {
        due = due.max(first.began + OFFER_LAG);
    }
    match facts.notes.refused_pod.as_deref() {
        Some(Refusal { why, since, last, may_pass }) => {
            if !may_pass || *last >= *since + facts.tracking.settings.canary_soak {
                return next_way(situation, first, why);
            }
            due = *last + EVICTION_RETRY;
        }
        None if facts.now < due => return (first, Course { wake: Some(due), ..Course::default() }),
        None => due = Timestamp::MIN,
    }
    let course = match first.way {
        _ if report.at < due => Course::default().checking_at(situation, due),
        Way::Extra => Course::doing(PodTask::SetAside(pod.id(), first.after)),
        // It is stuck on its pins, and a budget could refuse its eviction for ever.
        Way::Replace if pod.is_broken() && pod.old_pins.is_some() && first.trial.retries > 0 => {
            Course::doing(PodTask::Delete(pod.removal()))
        }
        Way::Replace => Course::doing(PodTask::Evict(pod.removal())),
    };
    (first, course)
}

/// Ends the attempt. Unless the trial has a verdict, another follows.
fn end(situation: &Situation, first: FirstPod) -> (FirstPod, Course) {
    let ended = Some(to_the_millisecond(situation.facts.now));
    (FirstPod { ended, soaks_at: None, ..first }, Course::default())
}

/// After an extra pod, a pod is replaced. After that, the rollout is the trial.
fn next_way(situation: &Situation, first: FirstPod, why: &str) -> (FirstPod, Course) {
    let is_safe = first.trial.proves || super::start::is_harmless(situation, Way::Replace);
    if first.way == Way::Extra
        && first_pod::can_spare_one(situation.facts.workload.health)
        && is_safe
    {
        return end(situation, FirstPod { way: Way::Replace, ..first });
    }
    give_up(situation, first, why)
}

/// Leaves the values to a rollout, since the workload has more to lose by waiting.
pub fn make_way(situation: &Situation, first: FirstPod, why: &str) -> (FirstPod, Course) {
    let trial = first.trial.with_trouble(Outcome::Unproven, why.into());
    end(situation, FirstPod { trial, ..first })
}

/// Values on which a pod has crashed do not go to a rollout for want of a verdict.
fn give_up(situation: &Situation, first: FirstPod, why: &str) -> (FirstPod, Course) {
    let trial = match first.trial.failure.clone() {
        failure if first.trial.is_failing() || !first.trial.proves => {
            first.trial.with_trouble(Outcome::Failed, failure.unwrap_or(why.into()))
        }
        _ => first.trial.with_trouble(Outcome::Unproven, why.into()),
    };
    end(situation, FirstPod { trial, ..first })
}
