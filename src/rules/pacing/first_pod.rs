//! The first pod: which workloads can have one, which pod makes room for it, and how its trial stands.

use jiff::{SignedDuration, Timestamp};

use super::{
    Slot, Standing, alerts,
    scene::Scene,
    trial::{SHORT_TIMEOUT, STALL},
    verdict::{Sample, retry_time},
};
use crate::{
    model::{
        change::{
            first_pod::{FirstPod, Way},
            status::{Last, Outcome, to_the_millisecond},
        },
        settings::Settings,
        workload::{
            Workload,
            kinds::{Health, Stall},
            pod::{PodId, ordinal},
            vitals::{Condition, Role, Vitals},
        },
    },
    rules::pods::Report,
};

/// How long after a failure a first pod tries the same values again. It doubles, up to the second.
const RETRY: [SignedDuration; 2] = [SignedDuration::from_mins(10), SignedDuration::from_hours(24)];

/// How a workload's settings and strategy let it have a first pod, or why they do not.
pub fn way(workload: &Workload, settings: &Settings) -> Result<Way, &'static str> {
    let health = workload.health;
    match refusal(workload, settings) {
        Some(why) => Err(why),
        _ if !health.is_gradual => Err("its strategy is not RollingUpdate"),
        _ if health.may_surge && workload.id.is_deployment() => Ok(Way::Extra),
        _ if can_spare_one(health) => Ok(Way::Replace),
        _ => Err("its strategy takes no pod down while another stays ready"),
    }
}

/// Why not even a pod that is down may make room for a first pod.
pub fn refusal(workload: &Workload, settings: &Settings) -> Option<&'static str> {
    let health = workload.health;
    Some(match health.stall {
        _ if !settings.first_pod => "restamp.dev/first-pod is false",
        _ if health.is_judged || workload.referrer.is_some() => {
            "Argo Rollouts or Flagger judges its releases"
        }
        _ if !workload.id.kind.can_have_first_pod() => "its kind has no first pod",
        Some(Stall::NoReplicas) => "it has no replicas",
        Some(Stall::Paused) => "it is paused",
        Some(Stall::Partition) => "its update strategy has a partition",
        _ => return None,
    })
}

/// Why a trial that has begun can have no first pod. A retry may replace one that is down, under any strategy.
pub fn obstacle(
    first: &FirstPod,
    workload: &Workload,
    settings: &Settings,
) -> Option<&'static str> {
    match first.trial.retries > 0 && first.way == Way::Replace {
        true => refusal(workload, settings),
        false => way(workload, settings).err(),
    }
}

/// Whether its rollout would take a pod down while another stays ready, if all were ready.
pub fn can_spare_one(health: Health) -> bool {
    health.desired > Some(health.least_ready.into())
}

/// Whether its rollout would take one more ready pod down now.
pub fn can_spare_one_now(health: Health, report: &Report) -> bool {
    let found = report.holdings.as_ref().map_or(0, |holdings| holdings.pods);
    let unready = report.pods().filter(|pod| !pod.is_ready()).count();
    // Its counts know of `minReadySeconds`, and the check may be the newer.
    health.is_gradual
        && (found - unready).min(health.counts.ready as usize) > health.least_ready as usize
}

/// The pod that makes room for a first pod. `None` if none can now.
pub fn displaced(way: Way, health: Health, report: &Report) -> Option<(Way, PodId)> {
    let own = report.pods().filter(|pod| pod.has_stamp);
    let steadiest =
        own.clone().filter(|pod| pod.is_ready()).min_by_key(|it| (it.crashes, it.since));
    if let (Way::Extra, Some(pod)) = (way, steadiest) {
        return Some((way, pod.id()));
    }
    // An ordered StatefulSet makes no pod again but the first that is not ready.
    let down = own.clone().filter(|pod| pod.is_down()).min_by_key(|pod| ordinal(&pod.name));
    // The pod of an earlier trial has been restarted once already, so the next costs no other.
    let tried = own.clone().find(|pod| pod.role == Role::New && pod.is_ready()).map(Vitals::id);
    let ready = tried.or_else(|| Some(report.cheapest.as_deref()?.1.clone()));
    let pod = down.map(Vitals::id).or(ready.filter(|_| can_spare_one_now(health, report)))?;
    Some((Way::Replace, pod))
}

/// The trial after a check of the pods, and when another could change it though no pod moves.
pub fn weigh(first: FirstPod, scene: &Scene, report: &Report) -> (FirstPod, Timestamp) {
    let sample = Sample::of_first_pod(scene, report);
    let Some(oldest) = sample.tried.iter().min_by_key(|pod| pod.created) else {
        return (FirstPod { soaks_at: None, ..first }, Timestamp::MAX);
    };
    let is_named = |pod: &&&Vitals| first.pod.as_ref().is_some_and(|id| id.uid == pod.uid);
    let pod = sample.tried.iter().find(is_named).unwrap_or(oldest);
    let (mut trial, mut due) = sample.weigh(first.trial);
    if matches!(trial.outcome, Some(Outcome::Running | Outcome::CannotStart)) {
        let late = pod.created + scene.soak.min(SHORT_TIMEOUT);
        let is_unable = pod.condition == Condition::CannotStart && !trial.soaked;
        if is_unable && report.at >= late {
            trial = trial.with_trouble(Outcome::CannotStart, pod.describe());
        } else {
            trial.outcome = Some(Outcome::Running);
            due = if is_unable { due.min(late) } else { due };
        }
    }
    let is_soaking = pod.is_ready() && !trial.is_failing() && !trial.soaked && due < Timestamp::MAX;
    // A node whose clock is ahead would move the time at each check.
    let soaks_at = first.soaks_at.filter(|_| pod.is_ahead).or(Some(due)).filter(|_| is_soaking);
    // A failed pod is taken away. Its successor may get the values too, and must not follow it.
    let named = first.pod.clone().filter(|_| first.ended.is_some()).unwrap_or_else(|| pod.id());
    (FirstPod { trial, pod: Some(named), soaks_at, ..first }, due)
}

/// Whether its failure may yet be overturned. That lasts as long as it does after a rollback.
pub fn is_being_checked(first: &FirstPod, now: Timestamp, timeout: SignedDuration) -> bool {
    first.trial.retry.is_none() && first.ended.is_some_and(|ended| now < ended + timeout)
}

/// Checks a failure against the pods that are pinned to the old config, and against alerts that
/// begin when no pod is left on the values.
pub fn check_verdict(first: &mut FirstPod, scene: &Scene, report: &Report) {
    if !is_being_checked(first, scene.now, scene.timeout) {
        return;
    }
    let old = report.pods().filter(|pod| pod.is_stale).cloned().collect();
    let of_old = Report { at: report.at, pods: Some(old), ..Report::default() };
    first.trial.retry = retry_time(&first.trial, scene, &of_old);
    if let Some(id) = alerts::recurring(first, scene, report) {
        first.trial.excused.push(id);
        first.trial.retry = Some(to_the_millisecond(report.at));
    }
}

/// When values that failed are tried again, if no pod has been left on them `since` then.
pub fn retry_at(failed: Option<&Last>, since: Timestamp) -> Timestamp {
    let (retries, cleared) = failed.map_or((0, None), |it| (it.retries, it.retry));
    cleared.unwrap_or(since + RETRY[0].saturating_mul(1 << retries.min(16)).min(RETRY[1]))
}

/// How it stands, the slot that it holds, and when time alone changes either.
pub fn standing(
    first: &FirstPod,
    now: Timestamp,
    timeout: SignedDuration,
) -> (Standing, Slot, Timestamp) {
    let (trial, stalls) = (&first.trial, first.began + STALL);
    let has_lapsed = first.ended.is_some_and(|ended| now >= ended + timeout);
    let standing = match trial.outcome.unwrap_or(Outcome::Unknown) {
        _ if first.has_passed() => Standing::Passed,
        _ if trial.soaked => Standing::Succeeded,
        Outcome::Failed | Outcome::TimedOut if trial.retry.is_some() => Standing::Cleared,
        // A retry that was withdrawn, or got no pod, adds nothing to the failure that it followed.
        Outcome::Failed if !trial.proves && trial.crash.is_none() && trial.alerted.is_none() => {
            Standing::Absent
        }
        Outcome::Failed | Outcome::TimedOut => Standing::Failed,
        Outcome::Crashing if first.config.is_some() => Standing::Crashing,
        Outcome::Crashing => Standing::Unclear,
        _ if !first.is_under_way() || has_lapsed => Standing::Absent,
        Outcome::CannotStart if now >= stalls => Standing::CannotStart,
        _ if first.soaks_at.is_some() => Standing::Soaking,
        _ => Standing::Rolling,
    };
    match standing {
        Standing::Rolling if now < stalls => (standing, Slot::Held, stalls),
        Standing::Rolling | Standing::CannotStart => (standing, Slot::Stalled, Timestamp::MAX),
        _ => (standing, Slot::Free, Timestamp::MAX),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::workload::kinds::Counts, rules::holdings::Holdings};

    #[test]
    fn the_pod_that_is_replaced_is_one_that_is_down_or_else_that_of_the_last_trial() {
        let pod = |name: &str, role, condition| Vitals {
            name: name.into(),
            has_stamp: true,
            role,
            condition,
            ..Vitals::default()
        };
        let replaced = |pods: [Vitals; 3]| {
            let counts = Counts { ready: 3, ..Counts::default() };
            let (desired, least_ready, is_gradual) = (Some(3), 2, true);
            let health = Health { counts, desired, least_ready, is_gradual, ..Health::default() };
            let report = Report {
                cheapest: Some(Box::new((0, pods[2].id()))),
                holdings: Some(Holdings { pods: 3, ..Holdings::default() }),
                pods: Some(pods.into()),
                ..Report::default()
            };
            displaced(Way::Replace, health, &report).unwrap().1.name
        };
        let well = |name| pod(name, Role::Bystander, Condition::Ready);
        let (tried, down) =
            (pod("a", Role::New, Condition::Ready), pod("b", Role::Bystander, Condition::Crashed));
        assert_eq!(replaced([well("a"), well("b"), well("c")]), "c");
        assert_eq!(replaced([tried.clone(), well("b"), well("c")]), "a");
        assert_eq!(replaced([tried, down, well("c")]), "b");
    }
}
