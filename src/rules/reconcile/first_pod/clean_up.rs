//! What is left to do about pods once an attempt has ended.

use super::{Course, is_of_template, is_reverted, orders, report, start::can_put_back};
use crate::{
    model::{
        change::{
            brake::Order,
            first_pod::{FirstPod, Way},
        },
        workload::{
            pod::ordinal,
            vitals::{Role, Vitals},
        },
    },
    rules::{
        pacing::{
            Need,
            first_pod::{can_spare_one_now, is_being_checked},
        },
        pods::Report,
        reconcile::{PodTask, inspection::last_write, situation::Situation},
    },
};

/// Gives back the pod that is aside, and then takes away those that hold what nobody wants.
pub fn course(situation: &Situation, first: &FirstPod) -> Course {
    let facts = situation.facts;
    // Only restamp sets a pod aside, so any check since its last step will do for that.
    let Some(latest) = facts.notes.report.as_deref() else {
        return Course { is_busy: true, ..Course::needing(Need::Now) };
    };
    if latest.pods().any(|pod| pod.role == Role::Aside) {
        return Course::doing(PodTask::GiveBack);
    }
    let is_settled = first.has_passed() || first.has_given_up() || first.is_under_way();
    if is_settled || !is_free(situation, first) {
        return Course::default();
    }
    let is_reverted = is_reverted(situation);
    let Some(report) = report(situation) else {
        let is_awaited = is_reverted && situation.report.is_none();
        let need = if is_awaited { Need::Now } else { Need::Watch };
        return Course { is_busy: is_awaited, ..Course::needing(need) };
    };
    let unwanted =
        |pod: &&Vitals| pod.role == Role::New && is_unwanted(situation, first, report, pod);
    match report.pods().filter(unwanted).min_by_key(|pod| (pod.is_ready(), ordinal(&pod.name))) {
        Some(pod) if !pod.is_ready() => Course::doing(PodTask::Delete(pod.removal())),
        Some(pod) => take_down(situation, first, report, pod),
        // A pod that is down may recover, or show that the values were not to blame. So may an alert.
        None if first.trial.has_failed()
            && (report.pods().any(|it| it.is_down() || it.is_first_pod())
                || (first.trial.alerted.is_some()
                    && is_being_checked(first, facts.now, facts.policy.pacing.timeout))) =>
        {
            Course::needing(Need::Watch)
        }
        None => Course::default(),
    }
}

fn is_free(situation: &Situation, first: &FirstPod) -> bool {
    is_of_template(situation, first) && situation.is_free_to_act()
}

/// A pod that is not ready on the copies of an earlier trial, or on lost ones. Its ReplicaSet may
/// have given up a sick pod in its place, or a scale-up may have taken the offer.
pub fn leftover<'a>(situation: &Situation<'a>, first: &FirstPod) -> Option<&'a Vitals> {
    let began = first.trial.since.unwrap_or(first.trial.at);
    let is_left = |pod: &&Vitals| {
        let has_lost_copy = pod.old_pins.iter().any(|old| situation.has_lost_copy(&old.copies));
        (pod.has_stamp && !pod.is_ready() && pod.created.as_second() >= began.as_second())
            && ((pod.has_other_pins && pod.is_stale) || (pod.lacks_copy() && has_lost_copy))
    };
    let report = report(situation)?;
    let is_spare = |pod: &&Vitals| !is_last_hope(report, pod);
    report.pods().filter(is_left).find(is_spare).filter(|_| is_free(situation, first))
}

/// Whether a pod may yet serve, while all the others are down.
fn is_last_hope(report: &Report, pod: &Vitals) -> bool {
    !pod.is_down() && report.pods().all(|other| other == pod || other.is_down())
}

/// Whether a pod of the trial holds values that were taken back, and its successor would not.
fn is_unwanted(situation: &Situation, first: &FirstPod, report: &Report, pod: &Vitals) -> bool {
    let is_named = first.pod.as_ref().is_some_and(|id| id.uid == pod.uid);
    if is_reverted(situation) {
        let reverted = first.ended.max(Some(last_write(situation.facts, situation.ledger)));
        let is_in_back_off = pod.is_down() && pod.started.is_some() && pod.started <= reverted;
        // Where other pods hold them too, it takes a rollout anyway.
        let stale = report.holdings.as_ref().map_or(0, |holdings| holdings.stale);
        return is_in_back_off || (stale <= 1 && (is_named || pod.is_stale));
    }
    let is_turned_down =
        first.trial.has_failed() || orders(situation, Order::Halt).any(|is_halted| is_halted);
    // The next trial would add an extra pod beside it.
    let is_in_the_way = first.way == Way::Extra && first.config.is_none() && pod.is_down();
    (is_named && (is_in_the_way || (pod.is_pinned && pod.is_stale)) && !is_last_hope(report, pod))
        || (is_turned_down && (is_named || pod.has_other_pins) && can_put_back(situation))
}

/// Evicts a pod that is ready, if the strategy and the budgets allow that within a soak.
fn take_down(situation: &Situation, first: &FirstPod, report: &Report, pod: &Vitals) -> Course {
    let (facts, ended) = (situation.facts, first.ended.unwrap_or_default());
    let (health, deadline) = (facts.workload.health, ended + facts.tracking.settings.canary_soak);
    let is_refused = facts.notes.refused_pod.is_some();
    let pods = report.holdings.as_ref().map(|holdings| holdings.pods as u64);
    // Its ReplicaSet is about to delete it.
    let is_surplus = first.way == Way::Extra && pods > health.desired;
    if is_surplus && report.at < deadline {
        return Course { is_busy: true, ..Course::needing(Need::Now) };
    }
    match can_spare_one_now(health, report) && !is_refused {
        true => Course::doing(PodTask::Evict(pod.removal())),
        false => Course::needing(Need::Watch),
    }
}
