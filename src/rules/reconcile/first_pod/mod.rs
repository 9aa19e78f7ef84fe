//! Tries a change on one pod before its workload rolls.
//!
//! The status says what is to happen before it does, and each step is worked out from the status
//! and the pods. So a new leader goes on where the last one stopped.
//!
//! | file | question |
//! | --- | --- |
//! | [`start`] | may this change have a first pod, and on which terms? |
//! | [`attempt`] | what does it take to get that pod, and when is the attempt lost? |
//! | [`clean_up`] | which pods are given back or taken away afterwards? |
//! | [`tell`] | what do pacing and people hear of it? |

mod attempt;
mod clean_up;
pub mod start;
pub mod tell;

use jiff::Timestamp;

use self::start::CHECK_LAG;
use super::{PodTask, follow::scene, situation::Situation};
use crate::{
    model::change::{
        brake::Order,
        first_pod::{FirstPod, Way},
        status::{Outcome, to_the_millisecond},
    },
    rules::{
        pacing::{Need, first_pod},
        pods::Report,
    },
};

/// What a workload's first pod calls for now.
#[derive(Default)]
pub struct Course {
    pub task: Option<PodTask>,
    /// A pod may have to be given back or taken away, and nothing else starts before that.
    pub is_busy: bool,
    pub need: Need,
    pub wake: Option<Timestamp>,
}

impl Course {
    fn needing(need: Need) -> Self {
        Self { need, ..Self::default() }
    }

    fn doing(task: PodTask) -> Self {
        Self { task: Some(task), is_busy: true, ..Self::default() }
    }

    /// It also looks at the pods again at `time`.
    fn checking_at(self, situation: &Situation, time: Timestamp) -> Self {
        match situation.facts {
            _ if time == Timestamp::MAX => self,
            facts if facts.now < time => {
                Self { wake: Some(self.wake.map_or(time, |wake| wake.min(time))), ..self }
            }
            facts if facts.notes.checked() < time => Self { need: Need::Now, ..self },
            _ => self,
        }
    }
}

/// The trial of its first pod brought up to date, or `None` once nothing is left of it.
pub fn follow(situation: &Situation) -> (Option<Box<FirstPod>>, Course) {
    let Some(mut first) = situation.status.first_pod.as_deref().cloned() else {
        return (None, Course::default());
    };
    if first.config.is_some() && is_moot(situation, &first) {
        first = withdrawn(first, situation.facts.now);
    }
    // The last values came in the same silence, so an alert that follows it may be about those.
    if let Some(last) = situation.status.last.as_ref().filter(|last| last.no_signal && last.soaked)
        && last.alerted.is_none()
        && first.trial.no_signal
        && !first.trial.soaked
    {
        first.trial.since = Some(first.trial.since.map_or(last.at, |since| since.min(last.at)));
    }
    let (mut due, scene) = (Timestamp::MAX, scene(situation.facts, situation.config, None));
    let is_attempted = first.ended.is_none();
    let may_recover = first.trial.has_failed() && !is_reverted(situation);
    if let Some(report) = report(situation).filter(|_| is_attempted || may_recover) {
        (first, due) = first_pod::weigh(first, &scene, report);
        if first.trial.has_failed() {
            first_pod::check_verdict(&mut first, &scene, report);
        }
    }
    if delays_repair(situation, &first) {
        first = attempt::make_way(situation, first, "its other pods are failing").0;
    }
    if !first.is_under_way() {
        first.ended.get_or_insert(to_the_millisecond(situation.facts.now));
    }
    let mut course = Course::default();
    if first.ended.is_none() {
        (first, course) = attempt::attend(situation, first);
    }
    if first.ended.is_some() {
        course = clean_up::course(situation, &first);
    }
    if let Some(pod) = clean_up::leftover(situation, &first).filter(|_| !course.is_busy) {
        course = Course::doing(PodTask::Delete(pod.removal()));
    }
    if first.ended.is_some() && first.is_under_way() && !course.is_busy {
        (first, course) = attempt::begin(situation, first);
    }
    let is_over = !course.is_busy && (is_reverted(situation) || !is_of_template(situation, &first));
    ((!is_over).then(|| first.into()), course.checking_at(situation, due))
}

/// Whether a trial keeps a failing workload from its repair. Values on which the first pod crashes
/// would repair nothing, so they go on only where all the other pods have failed, and pins can go back.
fn delays_repair(situation: &Situation, first: &FirstPod) -> bool {
    let Some(report) = report(situation) else { return false };
    let last = situation.status.last.as_ref();
    let has_nothing_to_lose = last.is_some_and(|last| last.has_failed() && last.before.is_some())
        && report.pods().all(|pod| pod.is_first_pod() || pod.crashes > 1 || !pod.is_ready());
    (first.is_under_way() && first.trial.proves)
        && (has_nothing_to_lose || !first.trial.is_failing())
        && start::needs_repair(situation)
}

/// The last check of its pods, if it found them and they have not moved since.
fn report<'a>(situation: &Situation<'a>) -> Option<&'a Report> {
    situation.report.filter(|report| report.pods.is_some() && report.holdings.is_some())
}

/// Whether the sources are back at what its template was given.
fn is_reverted(situation: &Situation) -> bool {
    let Situation { changes, config, is_lingering, status, .. } = situation;
    (changes.is_empty() || (*is_lingering && !status.is_first_pod_of(config)))
        && config.missing.is_empty()
}

/// A trial that is only in the leader's memory could not be carried on by the next.
fn is_of_template(situation: &Situation, first: &FirstPod) -> bool {
    let facts = situation.facts;
    first.is_of(facts.workload) && *facts.annotations == facts.workload.annotations
}

/// Whether a person has given this order on each of the values that wait.
fn orders<'a>(situation: &'a Situation, order: Order) -> impl Iterator<Item = bool> + 'a {
    let facts = situation.facts;
    let namespace = &facts.workload.id.namespace;
    let values = situation.values.iter();
    values.map(move |value| facts.brakes.order_on(namespace, value, facts.now) == Some(order))
}

/// Whether the trial no longer stands between its workload and a rollout of the present config.
fn is_moot(situation: &Situation, first: &FirstPod) -> bool {
    let Situation { facts, config, .. } = situation;
    let is_overtaken = !situation.status.is_first_pod_of(config)
        || !config.missing.is_empty()
        || is_reverted(situation)
        || !is_of_template(situation, first)
        || orders(situation, Order::Halt).any(|is_halted| is_halted);
    let is_skipped = || {
        situation.gates(false).is_released
            || orders(situation, Order::Release).all(|is_released| is_released)
            || (first_pod::obstacle(first, facts.workload, &facts.tracking.settings).is_some()
                && !first.trial.is_failing())
    };
    is_overtaken || (first.is_under_way() && is_skipped())
}

/// What it has shown still holds, and so does the failure that it was trying to overturn.
fn withdrawn(mut first: FirstPod, now: Timestamp) -> FirstPod {
    if first.is_under_way() {
        first.trial.outcome = Some(match first.trial.outcome {
            _ if !first.trial.proves => Outcome::Failed,
            Some(Outcome::Crashing) => Outcome::Crashing,
            _ => Outcome::Unproven,
        });
    }
    // Its end moves to now, and a pod that is long back must not seem to have been aside till then.
    if !first.has_pod_aside(now - CHECK_LAG) && first.way == Way::Extra {
        first.displaced = None;
    }
    FirstPod { config: None, ended: Some(to_the_millisecond(now)), soaks_at: None, ..first }
}
